"""OpenWire's fields and typed values, in the loose encoding."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from messaging.gateways.fields import check_count
from messaging.gateways.openwire.dialects import Dialect
from messaging.gateways.openwire.text import from_java, modified, to_java
from waypost.errors import MessageFormat
from waypost.model.values import Byte, Char, Float, Long, Short, type_name

MAX_NESTING = 32

ABSENT = b"\0"

I16, U16, I32, I64 = (struct.Struct(f">{code}") for code in "hHiq")

_NULL, _STRING, _BYTES, _MAP, _LIST, _BIG_STRING = 0, 9, 10, 11, 12, 13
_BIG_BYTES = 1 << 15  # from which a string is written with a 32-bit length
_SCALARS: dict[str, tuple[int, struct.Struct, Any]] = {
    "boolean": (1, struct.Struct(">?"), bool),
    "byte": (2, struct.Struct(">b"), Byte),
    "char": (3, U16, lambda unit: Char(chr(unit))),
    "short": (4, I16, Short),
    "int": (5, I32, int),
    "long": (6, I64, Long),
    "double": (7, struct.Struct(">d"), float),
    "float": (8, struct.Struct(">f"), Float),
}
_SCALAR_TAGS = {tag: (layout, make) for tag, layout, make in _SCALARS.values()}

# What reading past the end, or reading bad text, raises. Whoever starts a read catches these.
MALFORMED = (struct.error, IndexError, ValueError)
_TOO_LONG = "a field is longer than what holds it"


def blob_at(data: bytes, position: int) -> tuple[bytes | None, int]:
    """A field of bytes that may be absent, and where it ends."""
    if not data[position]:
        return None, position + 1
    end = position + 5 + I32.unpack_from(data, position + 1)[0]
    if not position + 5 <= end <= len(data):
        raise ValueError(_TOO_LONG)
    return data[position + 5 : end], end


class Reader:
    """Reads fields in order. Raises one of MALFORMED if the bytes do not hold them."""

    __slots__ = ("_values", "data", "position")

    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data = data
        self.position = position
        self._values = 0

    def byte(self) -> int:
        """One unsigned byte, which also serves as a boolean and as a presence mark."""
        self.position += 1
        return self.data[self.position - 1]

    def unpack(self, layout: struct.Struct) -> tuple[Any, ...]:
        self.position += layout.size
        return layout.unpack_from(self.data, self.position - layout.size)

    def int32(self) -> int:
        return self.unpack(I32)[0]  # type: ignore[no-any-return]

    def int64(self) -> int:
        return self.unpack(I64)[0]  # type: ignore[no-any-return]

    def sized(self, length: struct.Struct) -> bytes:
        """A length, then that many bytes."""
        start = self.position + length.size
        self.position = end = start + length.unpack_from(self.data, self.position)[0]
        if not start <= end <= len(self.data):
            raise ValueError(_TOO_LONG)
        return self.data[start:end]

    def string(self) -> str | None:
        return from_java(self.sized(U16)) if self.byte() else None

    def blob(self) -> bytes | None:
        data, self.position = blob_at(self.data, self.position)
        return data

    def object_type(self) -> int:
        """The type code that opens a nested object, or 0 if it is absent."""
        return self.byte() and self.byte()

    def map(self, depth: int = 0) -> dict[str, Any]:
        return {from_java(self.sized(U16)): self.value(depth) for _ in range(self.int32())}

    def stream(self) -> list[Any]:
        """Values up to the end of the data."""
        values = []
        while self.position < len(self.data):
            values.append(self.value(0))
        return values

    def value(self, depth: int) -> Any:
        self._values += 1
        check_count(self._values)
        tag = self.byte()
        if tag in (_STRING, _BIG_STRING):
            return from_java(self.sized(U16 if tag == _STRING else I32))
        if tag in _SCALAR_TAGS:
            layout, make = _SCALAR_TAGS[tag]
            return make(*self.unpack(layout))
        if tag == _NULL:
            return None
        if tag == _BYTES:
            return self.sized(I32)
        _check_nesting(depth)
        if tag == _MAP:
            return self.map(depth + 1)
        if tag == _LIST:
            return [self.value(depth + 1) for _ in range(self.int32())]
        raise ValueError(f"value type {tag} is unknown")


def string(text: str | None) -> bytes:
    """A field that may be absent."""
    return ABSENT if text is None else b"\1" + _short_text(text)


def blob(data: bytes | None) -> bytes:
    """A field that may be absent."""
    return ABSENT if data is None else b"\1" + I32.pack(len(data)) + data


def pack_map(
    values: Mapping[str, Any], dialect: Dialect = Dialect.EARLIER, depth: int = 0
) -> bytes:
    """A map of properties, or a map body. The dialect matters only for characters such as emoji."""
    encode = to_java if dialect.has_modified_keys else str.encode
    entries = (
        _short_text(name, encode) + _value(value, dialect, depth) for name, value in values.items()
    )
    return I32.pack(len(values)) + b"".join(entries)


def pack_stream(values: Sequence[Any]) -> bytes:
    """A stream body. Every release reads its strings as modified UTF-8."""
    return b"".join(
        _text(to_java(value)) if type(value) is str else _value(value, Dialect.EARLIER, 0)
        for value in values
    )


def _value(value: Any, dialect: Dialect, depth: int) -> bytes:
    if type(value) is str:
        data = value.encode()
        if dialect.has_modified_value(nested=depth > 0, big=len(data) >= _BIG_BYTES):
            data = modified(data)
        return _text(data)
    if value is None:
        return bytes([_NULL])
    if type(value) is bytes:
        return bytes([_BYTES]) + I32.pack(len(value)) + value
    if type(value) is dict:
        _check_nesting(depth)
        return bytes([_MAP]) + pack_map(value, dialect, depth + 1)
    if type(value) is list:
        _check_nesting(depth)
        items = b"".join(_value(item, dialect, depth + 1) for item in value)
        return bytes([_LIST]) + I32.pack(len(value)) + items
    tag, layout, _ = _SCALARS[type_name(value)]
    return bytes([tag]) + layout.pack(ord(value) if type(value) is Char else value)


def _text(data: bytes) -> bytes:
    tag, length = (_STRING, I16) if len(data) < _BIG_BYTES else (_BIG_STRING, I32)
    return bytes([tag]) + length.pack(len(data)) + data


def _short_text(text: object, encode: Callable[[str], bytes] = to_java) -> bytes:
    if not isinstance(text, str):
        raise MessageFormat("A map's keys must be strings.")
    data = encode(text)
    if len(data) > 0xFFFF:
        raise MessageFormat(f"OpenWire cannot carry a name or header of {len(data)} bytes.")
    return U16.pack(len(data)) + data


def _check_nesting(depth: int) -> None:
    if depth >= MAX_NESTING:
        raise MessageFormat(f"Maps and lists may nest at most {MAX_NESTING} deep.")
