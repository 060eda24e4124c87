"""The JSON Schema of a YAML file of definitions, for editors and for checks in CI."""

from typing import Any

from django.db import models

from registry import units
from registry.definitions import Right
from registry.rights import ROLES
from registry.transfer import variables
from registry.transfer.sections import COLUMNS, KINDS, OTHERS

Schema = dict[str, Any]

_SHARED: Schema = {
    # YAML gives a name such as 007 or no a type, but the file's reader takes it as it is written.
    "text": {"type": ["string", "number", "boolean"]},
    "variable": {"type": "string", "pattern": r"\$\{"},
    "with_unit": {"type": "string", "pattern": r"^(\s*\d+(\.\d+)?\s*[A-Za-z]*)+$"},
}
_TEXT, _VARIABLE, _WITH_UNIT = ({"$ref": f"#/$defs/{name}"} for name in _SHARED)
_NOTHING: Schema = {"type": "null"}


def build() -> Schema:
    named = {section: kind for section, kind in KINDS.items() if kind in COLUMNS}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Waypost definitions",
        "type": "object",
        "properties": {
            variables.SECTION: _mapping(_any(_TEXT, _NOTHING)),
            **{section: _section(kind) for section, kind in named.items()},
            "links": _mapping(_TEXT),
            "contexts": _one_or_more(_TEXT),
        },
        "patternProperties": {"^x-": {}},
        "additionalProperties": False,
        "$defs": _SHARED | {kind: _member(kind) for kind in named.values()},
    }


def _any(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)}


def _mapping(values: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": values}


def _one_or_more(member: Schema) -> Schema:
    return _any({"type": ["array", "null"], "items": member}, member)


def _object(properties: Schema, *required: str) -> Schema:
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    return closed | ({"required": list(required)} if required else {})


def _section(kind: str) -> Schema:
    member = {"$ref": f"#/$defs/{kind}"}
    listed = {"type": "array", "items": _any(_TEXT, member | {"required": ["name"]})}
    return _any(_mapping(_any(member, _NOTHING)), listed)


def _member(kind: str) -> Schema:
    model, columns = COLUMNS[kind]
    role = _any({"enum": list(ROLES)}, _VARIABLE)
    right = {"enum": [right.value for right in Right]}
    grant = {"pattern": _TEXT, "rights": _one_or_more(right), "role": _one_or_more(role)}
    forms = {
        "text": _TEXT,
        "names": _one_or_more(_TEXT),
        "list": _one_or_more(_TEXT),
        "grants": _one_or_more(_object(grant, "pattern")),
        "roles": _mapping(role),
        "texts": _mapping(_TEXT),
    }
    properties = {
        "name": _TEXT | {"description": "Only where the section is a list."},
        **{key: forms[form] for key, form in OTHERS.get(kind, {}).items()},
        **{key: _column(model._meta.get_field(key)) for key in columns},
    }
    return _object(properties, *(["topic"] if kind == "subscription" else []))


def _column(column: "models.Field[Any, Any]") -> Schema:
    described = {"description": str(column.help_text)} if column.help_text else {}
    if isinstance(column, models.JSONField):
        route = _object(
            {"kind": {"enum": ["queue", "topic"]}, "name": _TEXT, "selector": _TEXT}, "name"
        )
        is_routes = column.name in ("forward_to", "subscribes_to")
        return described | _one_or_more(_any(_TEXT, route) if is_routes else _TEXT)
    forms: list[Schema]
    if column.choices:
        forms = [{"enum": [value for value, _ in column.flatchoices]}]
    elif isinstance(column, models.BooleanField):
        forms = [{"enum": [True, False, "yes", "no", "on", "off"]}]
    elif isinstance(column, models.IntegerField | models.FloatField):
        type = "integer" if isinstance(column, models.IntegerField) else "number"
        forms = [{"type": type, "minimum": 0}, *[_WITH_UNIT] * units.has_unit(column.name)]
    else:
        return described | _any(_TEXT, _NOTHING)
    return described | _any(*forms, _VARIABLE, _NOTHING)
