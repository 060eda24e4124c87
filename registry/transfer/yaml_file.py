"""The YAML form of the definitions. docs/definitions.md describes it."""

from collections.abc import Iterable, Iterator
from typing import Any

import yaml
from django.contrib.auth.models import User
from django.db import models
from yaml import MappingNode, Node, SequenceNode

from registry import access, destinations, factories, rights
from registry.catalog import Catalog
from registry.definitions import Principal, Right
from registry.models import Grant
from registry.transfer import yaml_nodes as nodes
from registry.transfer.document import (
    MODELS,
    SETTINGS,
    Document,
    Item,
    Name,
    mistake,
    typed,
    unknown,
)
from waypost.errors import IllegalArgument

_SECTIONS = {
    "connection_factories": "connection_factory",
    "queues": "queue",
    "topics": "topic",
    "links": "link",
    "contexts": "context",
    "groups": "group",
    "users": "user",
}
_ACCOUNT_KEYS = {"group": ("grants",), "user": ("groups", "grants", "is_active")}


def read(content: bytes) -> Document:
    document = Document()
    for root in nodes.compose(content):
        for section, line, node in nodes.pairs(root, "The file"):
            if section.startswith("x-"):  # a place for anchors
                continue
            if section not in _SECTIONS:
                raise unknown(line, "a section", section, _SECTIONS)
            _read_section(document, section, node)
    if not document.items:
        raise IllegalArgument(f"The file has none of the sections {', '.join(_SECTIONS)}.")
    return document


def _read_section(document: Document, section: str, node: Node) -> None:
    kind = _SECTIONS[section]
    items = document.items.setdefault(kind, {})
    if kind == "context":
        for member in nodes.each(node):
            document.bind(nodes.text(member, section), Name("context", "", nodes.line_of(member)))
    elif kind == "link":
        for name, line, target in nodes.pairs(node, section):
            document.bind(name, Name("link", nodes.text(target, name), line))
    else:
        for name, line, settings in _named(node, section):
            if name in items:
                raise mistake(line, f"{name!r} is on line {items[name].line} already.")
            item = items[name] = Item(name, line)
            for key, key_line, value in settings:
                item.lines[key] = key_line
                if kind in MODELS:
                    _read_setting(document, kind, item, key, value)
                else:
                    _read_account(kind, item, key, value)


def _named(node: Node, section: str) -> Iterator[tuple[str, int, Iterable[tuple[str, int, Node]]]]:
    """A section's members: a mapping by name, or a list of names or of mappings with `name`."""
    if not isinstance(node, SequenceNode):
        for name, line, settings in nodes.pairs(node, section):
            yield name, line, nodes.pairs(settings, repr(name))
        return
    for member in node.value:
        line = nodes.line_of(member)
        if not isinstance(member, MappingNode):
            yield nodes.text(member, section), line, ()
            continue
        pairs = {pair[0]: pair for pair in nodes.pairs(member, section)}
        if "name" not in pairs:
            raise mistake(line, f"In a list, each of the {section} needs a `name:`.")
        yield nodes.text(pairs.pop("name")[2], "name"), line, pairs.values()


def _read_setting(document: Document, kind: Any, item: Item, key: str, node: Node) -> None:
    line = item.lines[key]
    if key == "bind":
        item.lists_names = True
        for name in nodes.each(node):
            document.bind(nodes.text(name, key), Name(kind, item.name, nodes.line_of(name)))
        return
    if key not in SETTINGS[kind]:
        what = f"a setting of a {kind.replace('_', ' ')}"
        raise unknown(line, what, key, ("bind", *SETTINGS[kind]))
    column = MODELS[kind]._meta.get_field(key)
    if isinstance(column, models.JSONField):
        item.values[key] = [_text_or_mapping(member, key) for member in nodes.each(node)]
    elif nodes.is_empty(node):
        item.values[key] = column.get_default()
    else:
        item.values[key] = typed(column, nodes.text(node, key), line)


def _text_or_mapping(node: Node, what: str) -> str | dict[str, str]:
    if isinstance(node, MappingNode):
        return {key: nodes.text(value, key) for key, _, value in nodes.pairs(node, what)}
    return nodes.text(node, what)


def _read_account(kind: str, item: Item, key: str, node: Node) -> None:
    line = item.lines[key]
    if key not in _ACCOUNT_KEYS[kind]:
        raise unknown(line, f"a setting of a {kind}", key, _ACCOUNT_KEYS[kind])
    if key == "is_active":
        item.values[key] = typed(User._meta.get_field("is_active"), nodes.text(node, key), line)
    elif key == "groups":
        item.values[key] = [nodes.text(member, key) for member in nodes.each(node)]
    else:
        item.values[key] = [_read_grant(member) for member in nodes.each(node)]


def _read_grant(node: Node) -> tuple[int, str, list[str]]:
    pattern, granted = "", set()
    for key, line, value in nodes.pairs(node, "A grant"):
        if key == "pattern":
            pattern = nodes.text(value, key)
        elif key in ("rights", "role"):
            known = rights.ROLES if key == "role" else {right.value: (right,) for right in Right}
            for word in (nodes.text(member, key) for member in nodes.each(value)):
                if word not in known:
                    raise unknown(line, f"a {key.rstrip('s')}", word, known)
                granted |= {*known[word]}
        else:
            raise unknown(line, "part of a grant", key, ("pattern", "rights", "role"))
    if not pattern:
        raise mistake(nodes.line_of(node), "A grant needs a pattern. Put > in quotes: '>'.")
    return nodes.line_of(node), pattern, [right.value for right in Right if right in granted]


def write(known: Catalog, by: Principal) -> str:
    def may_see(path: str) -> bool:
        return known.permits(by, Right.LOOKUP, path)

    def section(kind: str, rows: Iterable[Any]) -> dict[str, Any]:
        defaults = MODELS[kind]()
        return {
            row.name: {
                "bind": [*filter(may_see, known.names_of(row))],
                **{
                    key: getattr(row, key)
                    for key in SETTINGS[kind]
                    if getattr(row, key) != getattr(defaults, key)
                },
            }
            for row in rows
        }

    entries = [entry for path, entry in sorted(known.bindings.items()) if may_see(path)]
    sections: dict[str, Any] = {
        "connection_factories": section("connection_factory", factories.visible(by)),
        "queues": section("queue", destinations.visible("queue", by)),
        "topics": section("topic", destinations.visible("topic", by)),
        "links": {entry.path: entry.target for entry in entries if entry.type == "link"},
        "contexts": [
            e.path for e in entries if e.type == "context" and e.path not in known.children
        ],
    }
    if known.is_operator(by):
        groups = access.groups(by).prefetch_related("grants")
        users = access.users(by).prefetch_related("grants")
        sections["groups"] = {group.name: _grants(group.grants.all()) for group in groups}
        sections["users"] = {user.username: _user(user) for user in users}
    return yaml.dump(sections, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)


def _user(user: User) -> dict[str, Any]:
    groups = sorted(group.name for group in user.groups.all())
    inactive = {} if user.is_active else {"is_active": False}
    return {"groups": groups, **_grants(user.grants.all()), **inactive}


def _grants(grants: Iterable[Grant]) -> dict[str, Any]:
    return {"grants": [{"pattern": grant.pattern, "rights": grant.rights} for grant in grants]}
