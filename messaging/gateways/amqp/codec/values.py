"""The AMQP types that neither Python nor JMS has.

Only writing needs the unsigned ones and symbols: they are read as plain `int` and `str`.
"""

from typing import Any

import msgspec


class Symbol(str):
    """A name from a fixed vocabulary, in ASCII."""


class UInt(int):
    pass


class ULong(int):
    pass


class Timestamp(int):
    """Epoch milliseconds."""


class Described(msgspec.Struct, frozen=True):
    """A value with a descriptor, a number or a symbol that says what it means."""

    descriptor: Any
    value: Any


class Encoded(bytes):
    """A value that has been encoded already."""
