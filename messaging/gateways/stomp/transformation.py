"""ActiveMQ's `transformation:jms-map-json`: a map message as XStream writes it in JSON.

    {"map": {"entry": [{"string": ["city", "Oslo"]}, {"string": "count", "int": 5}]}}

Only the types of a map message are read. No object is ever built from a name in the text.
"""

import base64
from typing import Any

from messaging.gateways.fields import check_count
from messaging.gateways.stomp.frames import Frame
from waypost.errors import JMSError, MessageFormat, UnsupportedOperation
from waypost.model.conversions import convert, to_string
from waypost.model.values import Char, type_name

HEADER, MAP_JSON = "transformation", "jms-map-json"

_NUMBERS: tuple[Any, ...] = ("boolean", "byte", "short", "int", "long", "float", "double")


def wants_json(frame: Frame) -> bool:
    """A subscriber may also ask for every body in JSON, which changes only maps."""
    if HEADER not in frame.headers:
        return False
    asked = frame.headers[HEADER].lower().replace("_", "-")
    if asked not in ("jms-byte", MAP_JSON, *["jms-json"] * (frame.command == "SUBSCRIBE")):
        raise UnsupportedOperation(
            f"Waypost does not support the transformation {asked[:40]}, only {MAP_JSON}."
        )
    return asked != "jms-byte"


def read(document: Any) -> Any:
    """The fields. A plain JSON object, as some clients send under this name, is its own fields."""
    content = document.get("map") if isinstance(document, dict) and len(document) == 1 else None
    if not (isinstance(content, dict | list) or content == ""):
        return document
    try:
        parts = filter(None, _several(content))
        entries = [entry for part in parts for entry in _several(part["entry"])]
        check_count(len(entries))
        return dict(map(_read_entry, entries))
    except (KeyError, TypeError, ValueError, AttributeError, JMSError) as error:
        raise MessageFormat(f"The body is not a map in the form of {MAP_JSON}: {error}") from None


def write(fields: dict[str, Any]) -> dict[str, Any]:
    entries = [_write_entry(name, value) for name, value in fields.items()]
    return {"map": [{"entry": entries}] if entries else [""]}


def _several(value: Any) -> list[Any]:
    """XStream's JSON has a list only where there is more than one, or always, by its release."""
    return value if isinstance(value, list) else [value]


def _read_entry(entry: dict[Any, Any]) -> tuple[str, Any]:
    (_, name), (kind, value) = sorted(
        ((kind, each) for kind, its in entry.items() for each in _several(its)),
        key=lambda pair: pair[0] != "string",
    )
    name, text = str(to_string(name)), to_string(value) or ""
    if kind in _NUMBERS:
        return name, convert(text, kind)
    if kind == "byte-array":
        return name, base64.b64decode(text)
    return name, None if kind == "null" else {"string": str, "char": Char}[kind](text)


def _write_entry(name: str, value: Any) -> dict[str, Any]:
    if value is None:
        return {"string": name, "null": ""}
    if isinstance(value, dict | list):
        raise MessageFormat(f"{MAP_JSON} cannot carry the nested value of {name!r}.")
    if (kind := type_name(value)) == "string":
        return {"string": [name, value]}
    return {"string": name, "byte-array" if kind == "bytes" else kind: value}
