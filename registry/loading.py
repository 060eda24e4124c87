"""Reading the registry into a `Catalog`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from django.contrib.auth.models import Group, User
from django.db import connection

from registry import rights
from registry.catalog import Account, Catalog
from registry.definitions import Principal, Right
from registry.models import (
    CatalogChange,
    ConnectionFactory,
    Destination,
    FormerName,
    Grant,
    Registry,
    Token,
)
from registry.models.bindings import read_entries
from registry.models.destinations import DEFINITION_FIELDS, definition_from

_MOST_INCREMENTAL_CHANGES = 500

_latest: Catalog | None = None


def current_catalog() -> Catalog:
    """The catalog as of now, for a view or a task. It costs one query if nothing has changed."""
    global _latest
    catalog = load_catalog(_latest)
    if not connection.in_atomic_block:  # or it may hold changes that are yet rolled back
        _latest = catalog
    return catalog


def load_catalog(previous: Catalog | None = None) -> Catalog:
    """Read the registry, or only what has changed since `previous` (returned if nothing has)."""
    catalog = previous or Catalog()
    # The reads share no snapshot, so they are repeated until no commit has come between them.
    while True:
        head = Registry.objects.values_list("uid", "revision").first()
        if head is None:
            Registry.get()
        elif head == (catalog.registry_id, catalog.revision):
            return catalog
        else:
            catalog = _advance(catalog, *head)


def _advance(catalog: Catalog, registry_id: str, revision: int) -> Catalog:
    behind = revision - catalog.revision
    if registry_id == catalog.registry_id and 0 < behind <= _MOST_INCREMENTAL_CHANGES:
        changes = CatalogChange.objects.filter(revision__range=(catalog.revision + 1, revision))
        touched = defaultdict(set)
        for part, key in (rows := changes.values_list("part", "key")):
            touched[part].add(key)
        if len(rows) == behind:  # otherwise some have been tidied away
            parts: dict[str, Any] = {}
            for part, keys in touched.items():
                parts |= _READERS[part](catalog, keys)
            return replace(catalog, revision=revision, **parts)
    parts = {}
    for read in _READERS.values():
        parts |= read(Catalog(), None)
    return Catalog(registry_id, revision, **parts)


def _read_destinations(catalog: Catalog, uids: set[str] | None) -> dict[str, Any]:
    by_uid = dict(catalog.by_uid)
    by_name = {"queue": dict(catalog.queues), "topic": dict(catalog.topics)}
    rows = Destination.objects.order_by()
    if uids is not None:
        rows = rows.filter(uid__in=uids)
        for old in filter(None, (by_uid.pop(uid, None) for uid in uids)):
            if by_name[old.kind].get(old.name) is old:
                del by_name[old.kind][old.name]
    for row in rows.values(*DEFINITION_FIELDS):
        definition = definition_from(dict(row))
        by_uid[definition.uid] = by_name[definition.kind][definition.name] = definition
    return {"by_uid": by_uid, "queues": by_name["queue"], "topics": by_name["topic"]}


def _read_former_names(catalog: Catalog, keys: set[str] | None) -> dict[str, Any]:
    rows = FormerName.objects.values_list("kind", "name", "destination__uid")
    return {"former_names": {(kind, name): uid for kind, name, uid in rows}}


def _read_bindings(catalog: Catalog, paths: set[str] | None) -> dict[str, Any]:
    bindings = dict(catalog.bindings)
    for path in paths or ():
        bindings.pop(path, None)
    entries = read_entries() if paths is None else read_entries(path__in=paths)
    return {"bindings": bindings | {entry.path: entry for entry in entries}}


def _read_factories(catalog: Catalog, keys: set[str] | None) -> dict[str, Any]:
    return {"factories": {str(row["id"]): row for row in ConnectionFactory.objects.values()}}


def _read_access(catalog: Catalog, keys: set[str] | None) -> dict[str, Any]:
    of_user: dict[int | None, list[Grant]] = defaultdict(list)
    of_group: dict[int | None, list[Grant]] = defaultdict(list)
    for grant in Grant.objects.all():
        (of_user[grant.user_id] if grant.user_id else of_group[grant.group_id]).append(grant)
    for user_id, group_id in User.objects.values_list("pk", "groups"):
        of_user[user_id] += of_group[group_id]
    credentials = defaultdict(list)
    for user_id, digest in Token.objects.values_list("user_id", "digest"):
        credentials[user_id].append(rights.token_credential(digest))

    accounts = [Account(rights.SYSTEM, rights.ALL)]
    for group in Group.objects.all():
        principal = Principal("anonymous", None, rights.role_credential(group.name))
        accounts.append(Account(principal, _allowance(of_group[group.pk])))
    users = User.objects.filter(is_active=True)
    for user in users:
        allowance = rights.ALL if user.is_superuser else _allowance(of_user[user.pk])
        password = rights.password_credential(user.username, user.password)
        for credential in (password, *credentials[user.pk]):
            accounts.append(Account(Principal(user.username, user.pk, credential), allowance))
    return {
        "accounts": {account.principal.credential: account for account in accounts},
        "passwords": {user.username: user.password for user in users},
    }


def _allowance(grants: Iterable[Grant]) -> rights.Allowance:
    granted: dict[Right, tuple[str, ...]] = {}
    for grant in grants:
        for right in map(Right, grant.rights):
            granted[right] = (*granted.get(right, ()), grant.pattern)
    return rights.Allowance(granted)


_READERS = {
    "destination": _read_destinations,
    "former name": _read_former_names,
    "binding": _read_bindings,
    "factory": _read_factories,
    "access": _read_access,
}
