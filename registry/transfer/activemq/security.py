"""The users, groups and authorization map of an `activemq.xml`. No one gets more than they had."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterator

from django.contrib.auth import password_validation
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError

from registry import access, patterns, rights
from registry.catalog import Catalog
from registry.definitions import Right
from registry.transfer.activemq.destinations import KINDS, patterns_of
from registry.transfer.activemq.elements import Element
from registry.transfer.document import Document, Item, Line
from registry.transfer.properties_file import Properties
from waypost.errors import IllegalArgument

_EVERYONE = "*"
_GROUP_CLASS = "org.apache.activemq.jaas.GroupPrincipal"
_RIGHTS = {
    "queue": {
        "read": {Right.CONSUME, Right.BROWSE},
        "write": {Right.SEND},
        "admin": {Right.CREATE},
    },
    # To browse a topic is to read what waits for others.
    "topic": {"read": {Right.CONSUME}, "write": {Right.SEND}, "admin": {Right.CREATE}},
}
_PLACEHOLDER = "It is a placeholder with no value."
_NEW_PASSWORD = "Give the user a password or a token."

Grants = dict[str, tuple[Line, set[Right]]]  # by pattern


def read(
    document: Document, broker: Element, known: Catalog, users: Properties, groups: Properties
) -> list[str]:
    """`users` and `groups` are those of JAAS's files. Returns notes on what they hold."""
    accounts = [*_simple_users(broker), *(from_jaas := _jaas_users(broker, users, groups))]
    members: dict[str, Item] = {}
    for account in accounts:
        with account.attempt():
            user = _read_user(account, known)
            members[user.name] = user
    granted = _read_map(broker)
    lines = {name: user.line for user in members.values() for name in user.values["groups"]}
    lines |= {name: next(iter(its.values()))[0] for name, its in granted.items()}
    notes = [note for account in from_jaas for note in account.notes()]
    if members and not granted:
        notes.append("No rights are carried over. Give each group its own: waypost grant add.")

    to_all, names = granted.get(_EVERYONE, {}), {}
    for name in sorted(lines.keys() - {_EVERYONE}):
        grants = _together(granted.get(name, {}), to_all)
        names[name] = _free_name(name, grants, known, taken=lines.keys())
        if names[name] != name:
            problem = f"The group {name!r} has other rights here, so it becomes {names[name]!r}."
            notes.append(lines[name].says(problem))
        group = Item(names[name], lines[name], {"grants": _listed(grants)})
        document.items.setdefault("group", {})[group.name] = group
    for user in members.values():
        user.values["groups"] = [names[name] for name in user.values["groups"]]
        user.values["grants"] = [] if user.values["groups"] else _listed(to_all)
        document.items.setdefault("user", {})[user.name] = user
    if (users or groups) and not from_jaas:
        notes.append("No JAAS plugin uses the users' and groups' files, so they are not kept.")
    return notes


def _simple_users(broker: Element) -> Iterator[Element]:
    for plugin in broker.all("plugins", "simpleAuthenticationPlugin"):
        plugin.take_if("anonymousAccessAllowed", "false")
        if plugin.take_if("anonymousAccessAllowed", "true"):
            plugin.remarks.append(
                "For clients with no login, set WAYPOST_ANONYMOUS_ROLE to a group."
            )
        yield from plugin.all("users", "authenticationUser")


def _jaas_users(broker: Element, users: Properties, groups: Properties) -> list[Element]:
    """As the simple plugin would list them."""
    plugins = broker.all("plugins", "jaasAuthenticationPlugin")
    for plugin in plugins:
        plugin.taken.add("configuration")
        if not users:
            plugin.problem = "give users.properties and groups.properties too, or set up sign-on."
    groups_of = defaultdict(list)
    for group, (_, listed) in groups.items():
        for user in _split(listed):
            groups_of[user].append(group)
    return [
        Element(
            "user",
            line,
            {"username": name, "password": password, "groups": ",".join(groups_of[name])},
            is_read=True,
        )
        for name, (line, password) in (users.items() if plugins else ())
    ]


def _read_user(account: Element, known: Catalog) -> Item:
    name, groups = account.take("username"), _groups(account, "groups")
    access.check_user_name(name)
    User(username=name).clean_fields(exclude={"password"})
    user = Item(name, account.line, {"groups": [g for g in groups if g != _EVERYONE]})
    user.lines["groups"] = account.line
    account.taken.add("password")
    if name in known.passwords:
        account.remarks.append(
            f"The user {name!r} exists. It keeps its password, and gains these groups."
        )
        return user
    try:
        if (password := account.take("password")).startswith(("ENC(", "{")):
            raise ValidationError("It is encrypted.")
        password_validation.validate_password(password)
        user.values["password"] = password
    except (ValidationError, IllegalArgument) as error:
        # The words of a placeholder's error might be part of a password.
        why = " ".join(error.messages) if isinstance(error, ValidationError) else _PLACEHOLDER
        account.remarks.append(f"The password of {name!r} is not kept. {why} {_NEW_PASSWORD}")
    return user


def _read_map(broker: Element) -> dict[str, Grants]:
    """By group. As here, ActiveMQ adds up all the entries that match."""
    plugins = broker.all("plugins", "authorizationPlugin")
    for plugin in plugins if plugins[1:] else ():
        plugin.problem = "a right would need every such plugin's consent."
    granted: dict[str, Grants] = defaultdict(dict)
    for its_map in plugins[0].all("map", "authorizationMap") if len(plugins) == 1 else ():
        for holder in ("authorizationEntries", "defaultEntry"):
            for entry in its_map.all(holder, "authorizationEntry"):
                with entry.attempt():
                    _require_plain_groups(its_map, entry)
                    for group, pattern, given in _read_entry(entry, holder == "defaultEntry"):
                        granted[group].setdefault(pattern, (entry.line, set()))[1].update(given)
    return granted


def _require_plain_groups(*elements: Element) -> None:
    if any(each.take("groupClass", _GROUP_CLASS) != _GROUP_CLASS for each in elements):
        raise IllegalArgument("with that groupClass, its names are not those of groups.")


def _read_entry(entry: Element, is_default: bool) -> list[tuple[str, str, set[Right]]]:
    covered = [(kind, patterns.EVERYTHING) for kind in KINDS] if is_default else patterns_of(entry)
    if all(pattern.startswith("ActiveMQ.Advisory.") for _, pattern in covered):
        raise IllegalArgument("advisories need no grant. Each user hears of what they may see.")
    return [
        (group, f"{kind}://{pattern}", given)
        for kind, pattern in covered
        for act, given in _RIGHTS[kind].items()
        for group in _groups(entry, act)
    ]


def _groups(element: Element, attribute: str) -> list[str]:
    found = _split(element.take(attribute))
    for name in found:
        access.check_group_name(name)
        Group(name=name).clean_fields()
    return found


def _split(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(","))))


def _together(own: Grants, others: Grants) -> Grants:
    return others | {
        pattern: (line, given | others.get(pattern, (line, set()))[1])
        for pattern, (line, given) in own.items()
    }


def _listed(grants: Grants) -> list[tuple[Line, str, list[str]]]:
    return [
        (line, pattern, [right.value for right in Right if right in given])
        for pattern, (line, given) in grants.items()
    ]


def _free_name(name: str, grants: Grants, known: Catalog, taken: Container[str]) -> str:
    """A group that exists is used only if joining it gives nothing beyond `grants`."""

    def gives_more(candidate: str) -> bool:
        if not (account := known.accounts.get(rights.role_credential(candidate))):
            return candidate in rights.ROLES
        return bool(account.roles) or any(
            pattern not in grants or right not in grants[pattern][1]
            for right, held in account.allowance.granted.items()
            for pattern in held
        )

    spares = (f"{name[:120]}-activemq{n if n > 1 else ''}" for n in itertools.count(1))
    candidates = itertools.chain([name], (spare for spare in spares if spare not in taken))
    return next(candidate for candidate in candidates if not gives_more(candidate))
