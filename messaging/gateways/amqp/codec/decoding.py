"""Bytes to values (part 1 of the standard).

Signed numbers keep their JMS types. An array is read as a list, and a decimal as its bytes.
"""

import struct
from collections.abc import Callable
from typing import Any
from uuid import UUID

from messaging.gateways.amqp.codec.conditions import Malformed, TooComplex
from messaging.gateways.amqp.codec.values import Described, Timestamp
from messaging.model import limits
from waypost.model.values import Byte, Char, Float, Long, Short

MAX_DEPTH = 64
_FREE_VALUES = 1000
# What reading raises where bytes end early or make no sense.
MALFORMED = (IndexError, ValueError, TypeError, OverflowError, struct.error)

_U32 = struct.Struct(">I").unpack_from
_SIZE_AND_COUNT = struct.Struct(">II").unpack_from
# By the high half of a format code: the bytes of a fixed-width value, or of a value's size.
_WIDTHS = {0x4: 0, 0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16}
_SIZE_WIDTHS = {0xA: 1, 0xB: 4, 0xC: 1, 0xD: 4, 0xE: 1, 0xF: 4}


def _char(point: int) -> str:
    text = chr(point).encode().decode()  # refuses half of a surrogate pair
    return text if point > 0xFFFF else Char(text)


_CONSTANTS = {0x40: None, 0x41: True, 0x42: False, 0x43: 0, 0x44: 0}
_NUMBERS: dict[int, tuple[str, Callable[[Any], Any] | None]] = {
    0x50: ("B", None), 0x51: ("b", Byte), 0x54: ("b", None), 0x55: ("b", Long), 0x56: ("?", None),
    0x60: ("H", None), 0x61: ("h", Short),
    0x70: ("I", None), 0x71: ("i", None), 0x72: ("f", Float), 0x73: ("I", _char),
    0x80: ("Q", None), 0x81: ("q", Long), 0x82: ("d", None), 0x83: ("q", Timestamp),
    0x74: ("4s", None), 0x84: ("8s", None), 0x94: ("16s", None),
    0x98: ("16s", lambda data: UUID(bytes=data)),
}  # fmt: skip
_FIXED = {
    code: (struct.Struct(">" + layout).unpack_from, _WIDTHS[code >> 4], make)
    for code, (layout, make) in _NUMBERS.items()
}


def budget_for(data: bytes) -> list[int]:
    """An array of nulls takes no bytes for its elements, and must not take much time either."""
    return [min(len(data) + _FREE_VALUES, limits.FIELDS)]


def read(data: bytes, at: int = 0, budget: list[int] | None = None) -> tuple[Any, int]:
    """The value that starts at `at`, and where it ends. Raises Malformed.

    `budget` holds how many values this may hold, and is left with how many more.
    """
    try:
        (value,), at = _read_values(data, at, 1, None, budget or budget_for(data), MAX_DEPTH)
    except MALFORMED as error:
        raise Malformed(f"An AMQP value is malformed: {error}.") from None
    if at > len(data):
        raise Malformed("An AMQP value is cut short.")
    return value, at


def _read_values(
    data: bytes, at: int, count: int, array_code: int | None, budget: list[int], depth: int
) -> tuple[list[Any], int]:
    """One loop for all types, since a call for each value would double the time.

    The elements of an array share one format code.
    """
    values: list[Any] = []
    add = values.append
    for _ in range(count):
        if array_code is None:
            code = data[at]
            at += 1
        else:
            code = array_code
        if code in _CONSTANTS:
            add(_CONSTANTS[code])
        elif code == 0x52 or code == 0x53:
            add(data[at])
            at += 1
        elif code == 0xA1 or code == 0xA3:
            start = at + 1
            at = start + data[at]
            add(data[start:at].decode())
        elif code in _FIXED:
            unpack, width, make = _FIXED[code]
            add(make(*unpack(data, at)) if make else unpack(data, at)[0])
            at += width
        elif code == 0xA0:
            start = at + 1
            at = start + data[at]
            add(data[start:at])
        elif code == 0x45:
            add([])
        elif code == 0xB0 or code == 0xB1 or code == 0xB3:
            start = at + 4
            at = start + _U32(data, at)[0]
            add(data[start:at] if code == 0xB0 else data[start:at].decode())
        elif not depth:
            raise TooComplex(f"An AMQP value may be nested {MAX_DEPTH} deep.")
        elif code == 0x00:
            _spend(budget, 2)
            pair, at = _read_values(data, at, 2, None, budget, depth - 1)
            add(Described(*pair))
        else:
            value, at = _read_compound(data, at, code, budget, depth - 1)
            add(value)
    return values, at


def _read_compound(
    data: bytes, at: int, code: int, budget: list[int], depth: int
) -> tuple[Any, int]:
    if code in (0xC0, 0xC1, 0xE0):
        end, count, at = at + 1 + data[at], data[at + 1], at + 2
    elif code in (0xD0, 0xD1, 0xF0):
        size, count = _SIZE_AND_COUNT(data, at)
        end, at = at + 4 + size, at + 8
    else:
        raise ValueError(f"no type has the code {code:#04x}")
    _spend(budget, count // 2 if code & 1 else count)
    if code < 0xE0:
        values, at = _read_values(data, at, count, None, budget, depth)
    elif at == end and not count:
        values = []  # Some clients give an empty array no type.
    elif data[at]:
        values, at = _read_values(data, at + 1, count, data[at], budget, depth)
    else:
        (descriptor,), at = _read_values(data, at + 1, 1, None, budget, depth)
        values, at = _read_values(data, at + 1, count, data[at], budget, depth)
        values = [Described(descriptor, value) for value in values]
    if at != end:
        raise ValueError("a list, map or array is not as long as it says")
    if not code & 1:
        return values, at
    if count % 2:
        raise ValueError("a map has a key with no value")
    try:
        return dict(zip(values[::2], values[1::2], strict=True)), at
    except TypeError:
        raise TooComplex("A map's key is itself a list or a map.") from None


def _spend(budget: list[int], values: int) -> None:
    budget[0] -= values
    if budget[0] < 0:
        raise TooComplex("An AMQP value holds too many others.")


def skip(data: bytes, at: int) -> int:
    """Where the value at `at` ends, found without reading what it holds. May raise MALFORMED."""
    left = 1
    for _ in range(2 * MAX_DEPTH):
        kind = data[at] >> 4
        if data[at] == 0x00:  # a descriptor follows, and then its value
            at, left = at + 1, left + 1
            continue
        if kind in _WIDTHS:
            at += 1 + _WIDTHS[kind]
        elif kind in _SIZE_WIDTHS:
            at += 2 + data[at + 1] if _SIZE_WIDTHS[kind] == 1 else 5 + _U32(data, at + 1)[0]
        else:
            raise ValueError(f"no type has the code {data[at]:#04x}")
        if not (left := left - 1):
            return at
    raise ValueError("a value has too many descriptors")


def elements(compound: bytes) -> list[bytes]:
    """Each element of a list, or each key and value of a map, as it was encoded."""
    at, found = {0xC: 3, 0xD: 9}.get(compound[0] >> 4, 1), []
    while at < len(compound):
        found.append(compound[at : (at := skip(compound, at))])
    return found
