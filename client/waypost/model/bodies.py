"""Python values to message bodies and back (MSG-8). Nothing is ever unpickled."""

from collections.abc import Iterable
from typing import Any

import msgspec

from waypost.envelope import JSON, BodyType, encode
from waypost.errors import IllegalArgument, MessageFormat
from waypost.model.values import Byte, Char, Float, Long, Short, Value, type_name, unpack_extension

_PLAIN: dict[type, type] = {Byte: int, Short: int, Long: int, Float: float, Char: str}
_FLAT = frozenset({type(None), bool, int, float, str, bytes, bytearray, *_PLAIN})
_BYTES, _TEXT = BodyType.BYTES, BodyType.TEXT  # Looking up an enum's member is slow.


def _plain(value: Any) -> Any:
    if type(value) not in _PLAIN:
        raise MessageFormat(f"A message cannot hold a {type(value).__name__}.")
    return _PLAIN[type(value)](value)


_to_json = msgspec.json.Encoder(enc_hook=_plain).encode
_from_map = msgspec.msgpack.Decoder(dict[str, Any], ext_hook=unpack_extension).decode
_from_stream = msgspec.msgpack.Decoder(list[Any], ext_hook=unpack_extension).decode


def encode_body(value: Any) -> tuple[BodyType, bytes | None, str | None]:
    """The body type, bytes and content type that carry `value`.

    A `str` is text, `bytes` are bytes, a flat `dict` is a map, a flat `list` is a stream and
    `None` is no body. Anything else is an object, as JSON, or raises MessageFormat.
    """
    if type(value) is bytes:
        return _BYTES, value, None
    if isinstance(value, str):
        return _TEXT, value.encode("utf-8", "surrogatepass"), None
    if isinstance(value, bytes | bytearray | memoryview):
        return _BYTES, bytes(value), None
    if value is None:
        return BodyType.NONE, None, None
    if isinstance(value, dict):
        for name in value:
            check_field_name(name)
        if _FLAT.issuperset(map(type, value.values())):
            return BodyType.MAP, _pack(value, value.values()), None
    elif isinstance(value, list | tuple) and _FLAT.issuperset(map(type, value)):
        return BodyType.STREAM, _pack(value, value), None
    return BodyType.OBJECT, encode_object(value), JSON


def encode_object(value: Any) -> bytes:
    """The JSON of an object message."""
    try:
        return _to_json(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise MessageFormat(f"The body cannot be written as JSON: {error}") from None


def decode_body(body_type: BodyType, data: bytes | None, content_type: str | None = None) -> Any:
    """A new Python value for a body. An object that is not JSON stays opaque, as bytes."""
    try:
        if body_type is _BYTES:
            return data or b""
        if body_type is BodyType.MAP:
            return _from_map(data) if data else {}
        if body_type is BodyType.STREAM:
            return _from_stream(data) if data else []
        if data is None or body_type is BodyType.NONE:
            return None
        if body_type is BodyType.TEXT:
            return data.decode("utf-8", "surrogatepass")
        return msgspec.json.decode(data) if content_type == JSON else data
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MessageFormat(f"The {body_type.name.lower()} body is malformed: {error}") from None


def check_field_name(name: object) -> None:
    """Refuse what cannot name an entry of a map body (MSG-6)."""
    if not isinstance(name, str) or not name:
        raise IllegalArgument(f"A map entry's name must be a non-empty string, not {name!r}.")


def check_field(value: Any) -> Value:
    """A private copy of a value that a map or stream may hold (CONV-1)."""
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    type_name(value)
    return value  # type: ignore[no-any-return]


def _pack(container: Any, values: Iterable[Any]) -> bytes:
    for value in values:
        if type(value) is int:
            type_name(value)  # CONV-7: at most 64 bits
    try:
        return encode(container)
    except UnicodeEncodeError as error:
        raise MessageFormat(f"A string in the body is not valid Unicode: {error}") from None
