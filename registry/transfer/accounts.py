"""Applies a document's groups, users and grants. Only ActiveMQ's files hold passwords."""

from collections.abc import Iterator
from typing import Any

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from django.db.models import Q

from registry import access
from registry.definitions import Principal
from registry.loading import current_catalog
from registry.models import Grant
from registry.transfer.changes import Change
from registry.transfer.document import Document, Item, at_line, unknown


def hash_passwords(document: Document, by: Principal) -> None:
    """That is slow, so it is done before the registry is locked, and not for a dry run."""
    for item in document.items.get("user", {}).values():
        if password := item.values.get("password"):
            current_catalog().require_operator(by)
            item.values["password_hash"] = make_password(password)


def apply_accounts(document: Document, by: Principal, prune: bool) -> list[Change]:
    if not document.items.keys() & {"group", "user"}:
        return []
    made: list[Change] = []
    with access.administering(by):
        groups = {group.name: group for group in access.groups(by)}
        users = {user.username: user for user in access.users(by)}
        for item in document.items.get("group", {}).values():
            if item.name not in groups:
                groups[item.name] = Group(name=item.name)
                with at_line(item.line):
                    access.save_group(groups[item.name], by)
                made.append(Change("create", "group", item.name))
            made += _provider_groups(groups[item.name], item, by, prune)
            made += _grants("group", groups[item.name], item, by, prune)
        for item in document.items.get("user", {}).values():
            user = users.get(item.name) or User(username=item.name)
            made += _user(user, item, groups, by, prune)
            made += _grants("user", user, item, by, prune)
        # Those who sign on are the provider's to remove, and applications their teams'.
        elsewhere = User.objects.filter(
            Q(identity__isnull=False) | Q(memberships__is_application=True)
        )
        for name in elsewhere.values_list("username", flat=True):
            users.pop(name, None)
        kinds: dict[str, dict[str, Any]] = {"user": users, "group": groups}
        for kind, rows in kinds.items():
            for name, row in rows.items():
                if prune and name not in document.items.get(kind, rows):
                    access.delete(row, by)
                    made.append(Change("delete", kind, name))
    return made


def _provider_groups(group: Group, item: Item, by: Principal, prune: bool) -> Iterator[Change]:
    held = sorted(row.name for row in group.provider_groups.all())
    wanted = sorted({*item.values.get("provider_groups", ()), *([] if prune else held)})
    if wanted != held:
        with at_line(item.line):
            access.save_group(group, by, provider_groups=wanted)
        yield Change("change", "group", group.name, {"provider_groups": (held, wanted)})


def _user(
    user: User, item: Item, groups: dict[str, Group], by: Principal, prune: bool
) -> Iterator[Change]:
    is_new = user.pk is None
    member_of = [] if is_new else sorted(group.name for group in user.groups.all())
    listed = item.values.get("groups", [])
    for name in listed:
        if name not in groups:
            raise unknown(item.lines["groups"], "a group", name, groups)
    wanted = sorted({*listed, *([] if prune else member_of)})
    values = {
        "groups": (member_of, wanted),
        "is_active": (user.is_active, item.values.get("is_active", user.is_active)),
    }
    differing = {key: (old, new) for key, (old, new) in values.items() if old != new}
    if is_new and "password" in item.values:
        user.password, differing["password"] = (
            item.values.get("password_hash", ""),
            ("", "(secret)"),
        )
    if is_new or differing:
        user.is_active = item.values.get("is_active", user.is_active)
        with at_line(item.line):
            access.save_user(user, by, groups=[groups[name] for name in wanted])
        yield Change("create" if is_new else "change", "user", item.name, differing)


def _grants(kind: str, holder: Any, item: Item, by: Principal, prune: bool) -> Iterator[Change]:
    stored = list(holder.grants.all())
    held = {(grant.pattern, *grant.rights) for grant in stored}
    wanted: set[tuple[str, ...]] = set()
    for line, pattern, rights in item.values.get("grants", ()):
        if (pattern, *rights) not in held | wanted:
            grant = Grant(pattern=pattern, rights=rights, **{kind: holder})
            with at_line(line):
                access.save_grant(grant, by)
            yield Change("create", "grant", str(grant))
        wanted.add((pattern, *rights))
    for grant in stored:
        if prune and (grant.pattern, *grant.rights) not in wanted:
            access.delete(grant, by)
            yield Change("delete", "grant", str(grant))
