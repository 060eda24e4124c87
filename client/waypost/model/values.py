"""The JMS value types that Python lacks, and how typed values are packed (CONV-1, CONV-7).

A plain `int` is a JMS int, or a long beyond 32 bits; a plain `float` is a double. The classes
here mark the other types. Each is packed as a MessagePack extension, so it survives transit.
"""

import struct
from typing import Any, ClassVar, Self

from msgspec.msgpack import Ext

from waypost.errors import MessageFormat


class _Integer(int):
    bits: ClassVar[int]

    def __new__(cls, value: int) -> Self:
        if not -(1 << cls.bits - 1) <= value < 1 << cls.bits - 1:
            raise MessageFormat(f"{value} does not fit a JMS {cls.__name__.lower()}.")
        return super().__new__(cls, value)


class Byte(_Integer):
    """An 8-bit signed integer."""

    bits = 8


class Short(_Integer):
    """A 16-bit signed integer."""

    bits = 16


class Long(_Integer):
    """A 64-bit signed integer, however small its value."""

    bits = 64


class Float(float):
    """A 32-bit floating-point number."""

    def __new__(cls, value: float) -> Self:
        try:
            return super().__new__(cls, struct.unpack(">f", struct.pack(">f", value))[0])
        except OverflowError:
            raise MessageFormat(f"{value} does not fit a JMS float.") from None


class Char(str):
    """One UTF-16 code unit. Map and stream bodies may hold it; properties may not."""

    def __new__(cls, value: str) -> Self:
        if len(value) != 1 or ord(value) > 0xFFFF:
            raise MessageFormat(f"{value!r} is not a single JMS char.")
        return super().__new__(cls, value)


Value = bool | int | float | str | bytes | None

_TYPE_NAMES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    Byte: "byte",
    Short: "short",
    Long: "long",
    Float: "float",
    float: "double",
    Char: "char",
    str: "string",
    bytes: "bytes",
}


def type_name(value: object) -> str:
    """The JMS type of a value, such as "int". Raises MessageFormat if it has none."""
    if type(value) is int:
        if not -(1 << 63) <= value < 1 << 63:
            raise MessageFormat(f"{value} does not fit a JMS long.")
        return "int" if -(1 << 31) <= value < 1 << 31 else "long"
    try:
        return _TYPE_NAMES[type(value)]
    except KeyError:
        raise MessageFormat(f"A message cannot hold a {type(value).__name__} here.") from None


# Extension codes are part of the stored format.
_EXTENSIONS: dict[int, tuple[type, struct.Struct]] = {
    1: (Byte, struct.Struct(">b")),
    2: (Short, struct.Struct(">h")),
    3: (Long, struct.Struct(">q")),
    4: (Float, struct.Struct(">f")),
    5: (Char, struct.Struct(">H")),
}
_CODES = {cls: (code, layout) for code, (cls, layout) in _EXTENSIONS.items()}


def pack_extension(value: Any) -> Ext:
    """The `enc_hook` of every MessagePack encoder that may meet typed values."""
    if type(value) not in _CODES:
        raise MessageFormat(f"A message cannot hold a {type(value).__name__} here.")
    code, layout = _CODES[type(value)]
    return Ext(code, layout.pack(ord(value) if type(value) is Char else value))


def unpack_extension(code: int, data: memoryview) -> Any:
    """The `ext_hook` of every MessagePack decoder that may meet typed values."""
    if code not in _EXTENSIONS or len(data) != _EXTENSIONS[code][1].size:
        raise MessageFormat(f"Value type {code} of {len(data)} bytes is unknown.")
    cls, layout = _EXTENSIONS[code]
    (value,) = layout.unpack(data)
    return cls(chr(value) if cls is Char else value)
