"""Reading the YAML form of the definitions. docs/definitions.md describes it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from django.db import models
from yaml import MappingNode, Node, SequenceNode

from registry import rights
from registry.definitions import Right
from registry.inheritance import EVERY_SETTING
from registry.transfer import variables
from registry.transfer import yaml_nodes as nodes
from registry.transfer.document import Document, Item, Line, Name, mistake, typed, unknown
from registry.transfer.sections import COLUMNS, KINDS, OTHERS
from waypost.errors import IllegalArgument


def read(files: Sequence[tuple[str, bytes]], given: Mapping[str, str] | None = None) -> Document:
    """Files, each with its name, as one document. `given` has the values of variables."""
    roots = [
        root for name, content in files for root in nodes.compose(content, name * (len(files) > 1))
    ]
    document = Document(notes=variables.substitute(roots, given))
    for root in roots:
        for section, line, node in nodes.pairs(root, "The file"):
            if section.startswith("x-") or section == variables.SECTION:  # x- is for anchors
                continue
            if section not in KINDS:
                raise unknown(line, "a section", section, (*KINDS, variables.SECTION))
            _read_section(document, section, node)
    if not document.items:
        raise IllegalArgument(f"The file has none of the sections {', '.join(KINDS)}.")
    return document


def _read_section(document: Document, section: str, node: Node) -> None:
    kind = KINDS[section]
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
                raise mistake(line, f"{name!r} is on {items[name].line} already.")
            item = items[name] = Item(name, line)
            for key, key_line, value in settings:
                item.lines[key] = key_line
                _read_key(document, kind, item, key, value)


def _named(
    node: Node, section: str
) -> Iterator[tuple[str, Line, Iterable[tuple[str, Line, Node]]]]:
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


def _read_key(document: Document, kind: Any, item: Item, key: str, node: Node) -> None:
    (model, columns), others = COLUMNS[kind], OTHERS.get(kind, {})
    if key in columns:
        item.values[key] = _read_column(model._meta.get_field(key), node, item.lines[key])
        return
    match others.get(key):
        case "names":
            item.lists_names = True
            for name in nodes.each(node):
                document.bind(nodes.text(name, key), Name(kind, item.name, nodes.line_of(name)))
        case "text":
            item.values[key] = nodes.text(node, key)
        case "list":
            item.values[key] = [nodes.text(member, key) for member in nodes.each(node)]
        case "texts":
            item.values[key] = {k: nodes.text(v, k) for k, _, v in nodes.pairs(node, key)}
        case "grants":
            item.values[key] = [_read_grant(member) for member in nodes.each(node)]
        case "roles":
            item.values[key] = dict(_read_roles(node, key))
        case _:
            what = f"a setting of a {kind.replace('_', ' ')}"
            raise unknown(item.lines[key], what, key, (*others, *columns))


def _read_column(column: "models.Field[Any, Any]", node: Node, line: Line) -> Any:
    """A destination's setting that is left empty is None, which means inherited."""
    if nodes.is_empty(node):
        is_inherited = column.name in EVERY_SETTING and hasattr(column.model, "pinned")
        return None if is_inherited else column.get_default()
    if isinstance(column, models.JSONField):
        return [_text_or_mapping(member, column.name) for member in nodes.each(node)]
    return typed(column, nodes.text(node, column.name), line)


def _read_roles(node: Node, what: str) -> Iterator[tuple[str, str]]:
    for name, line, value in nodes.pairs(node, what):
        if (role := nodes.text(value, name)) not in rights.ROLES:
            raise unknown(line, "a role", role, rights.ROLES)
        yield name, role


def _text_or_mapping(node: Node, what: str) -> str | dict[str, str]:
    if isinstance(node, MappingNode):
        return {key: nodes.text(value, key) for key, _, value in nodes.pairs(node, what)}
    return nodes.text(node, what)


def _read_grant(node: Node) -> tuple[Line, str, list[str]]:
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
