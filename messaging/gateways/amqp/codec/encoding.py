"""Values to bytes, each in its shortest form. A plain `int` is a JMS int or long (CONV-7)."""

import struct
from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

from messaging.gateways.amqp.codec.values import (
    Described,
    Encoded,
    Symbol,
    Timestamp,
    UInt,
    ULong,
)
from waypost.model.values import Byte, Char, Float, Long, Short

NULL = b"\x40"
LIST, MAP = 0xC0, 0xC1
BINARY, STRING, SYMBOL = 0xA0, 0xA1, 0xA3
_WIDE = 0x10  # turns each of those into the form with 32-bit sizes

_SHORT_START = struct.Struct(">BB").pack
_LONG_START = struct.Struct(">BI").pack
_SHORT_COMPOUND = struct.Struct(">BBB").pack
_LONG_COMPOUND = struct.Struct(">BII").pack


def encode(value: Any) -> bytes:
    return _ENCODERS[type(value)](value)


def start_of(code: int, size: int) -> bytes:
    """What precedes so many bytes of a binary, a string or a symbol."""
    return _SHORT_START(code, size) if size < 256 else _LONG_START(code + _WIDE, size)


def compound(code: int, elements: Sequence[bytes]) -> bytes:
    """A list or map of elements that have been encoded."""
    data = b"".join(elements)
    if len(data) < 255:
        return _SHORT_COMPOUND(code, len(data) + 1, len(elements)) + data
    return _LONG_COMPOUND(code + _WIDE, len(data) + 4, len(elements)) + data


def descriptor(code: int) -> bytes:
    """What precedes a value of one of the standard's own described types."""
    return bytes((0x00, 0x53, code))


def composite(code: int, fields: list[bytes]) -> bytes:
    """A described list, less the null fields at its end."""
    while fields and fields[-1] == NULL:
        fields.pop()
    return descriptor(code) + (compound(LIST, fields) if fields else b"\x45")


def fixed(code: int, layout: str) -> Callable[[Any], bytes]:
    pack = struct.Struct(">B" + layout).pack
    return lambda value: pack(code, value)


def string(text: str) -> bytes:
    data = text.encode()
    return start_of(STRING, len(data)) + data


def symbol(text: str) -> bytes:
    data = text.encode()
    return start_of(SYMBOL, len(data)) + data


def symbols(names: Sequence[str]) -> bytes:
    """An array of symbols, for a field that may have several."""
    data = b"".join(struct.pack(">I", len(each := name.encode())) + each for name in names)
    return _LONG_COMPOUND(0xF0, len(data) + 5, len(names)) + bytes((SYMBOL + _WIDE,)) + data


def binary(data: bytes) -> bytes:
    return start_of(BINARY, len(data)) + data


def uint(value: int) -> bytes:
    return _LONG_START(0x70, value) if value > 255 else _SHORT_START(0x52, value)


def _ulong(value: int) -> bytes:
    return struct.pack(">BQ", 0x80, value) if value > 255 else _SHORT_START(0x53, value)


def _long(value: int) -> bytes:
    return (
        struct.pack(">Bb", 0x55, value) if -128 <= value < 128 else struct.pack(">Bq", 0x81, value)
    )


def _int(value: int) -> bytes:
    if -128 <= value < 128:
        return struct.pack(">Bb", 0x54, value)
    return struct.pack(">Bi", 0x71, value) if -(1 << 31) <= value < 1 << 31 else _long(value)


_ENCODERS: dict[type, Callable[[Any], bytes]] = {
    type(None): lambda _: NULL,
    bool: lambda value: b"\x41" if value else b"\x42",
    int: _int,
    float: fixed(0x82, "d"),
    str: string,
    bytes: binary,
    list: lambda values: compound(LIST, list(map(encode, values))),
    dict: lambda values: compound(MAP, [encode(x) for item in values.items() for x in item]),
    Byte: fixed(0x51, "b"),
    Short: fixed(0x61, "h"),
    Long: _long,
    Float: fixed(0x72, "f"),
    Char: lambda value: _LONG_START(0x73, ord(value)),
    UInt: uint,
    ULong: _ulong,
    Symbol: symbol,
    Timestamp: fixed(0x83, "q"),
    UUID: lambda value: b"\x98" + value.bytes,
    Described: lambda it: b"\x00" + encode(it.descriptor) + encode(it.value),
    Encoded: bytes,
}
