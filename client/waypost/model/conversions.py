"""Reading a stored value as another JMS type (CONV-2 to CONV-6)."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Literal

from waypost.errors import IllegalArgument, MessageFormat, NullPointer, NumberFormat
from waypost.model.values import Byte, Char, Float, Long, Short, Value, type_name

TypeName = Literal[
    "boolean", "byte", "short", "int", "long", "float", "double", "char", "string", "bytes"
]

_INTEGER_BITS = {"byte": 8, "short": 16, "int": 32, "long": 64}
_READABLE_FROM = {
    "boolean": {"boolean", "string"},
    "byte": {"byte", "string"},
    "short": {"byte", "short", "string"},
    "int": {"byte", "short", "int", "string"},
    "long": {"byte", "short", "int", "long", "string"},
    "float": {"float", "string"},
    "double": {"float", "double", "string"},
    "char": {"char"},
    "string": {"boolean", "byte", "short", "int", "long", "float", "double", "char", "string"},
    "bytes": {"bytes"},
}
_MAKE: dict[str, Callable[[Any], Value]] = {
    "boolean": bool,
    "byte": Byte,
    "short": Short,
    "int": int,
    "long": Long,
    "float": Float,
    "double": float,
    "char": Char,
    "bytes": bytes,
}
_INTEGER = re.compile(r"([+-]?)0*(\d{1,19})")
_DECIMAL = re.compile(
    r"([+-]?(?:NaN|Infinity))|([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)[fFdD]?", re.ASCII
)
_JAVA_BLANKS = "".join(map(chr, range(0x21)))


def convert(value: Value, wanted: TypeName) -> Any:
    """`value` as the type `wanted`. Raises MessageFormat, NumberFormat or NullPointer."""
    if wanted not in _READABLE_FROM:
        raise IllegalArgument(f"{wanted!r} is not one of {', '.join(_READABLE_FROM)}.")
    if value is None:
        return _convert_null(wanted)
    stored = type_name(value)
    if stored not in _READABLE_FROM[wanted]:
        raise MessageFormat(f"A value of type {stored} cannot be read as {wanted}.")
    if wanted == "string":
        return to_string(value)
    if stored == "string":
        return _parse(str(value), wanted)
    return _MAKE[wanted](value)


def to_string(value: Value) -> str:
    """A value as Java spells it (CONV-6)."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return _spell_float(value)
    return str(value)


def _convert_null(wanted: TypeName) -> Value:
    if wanted in _INTEGER_BITS:
        raise NumberFormat(f"A null or missing value cannot be read as {wanted}.")
    if wanted in ("float", "double", "char"):
        raise NullPointer(f"A null or missing value cannot be read as {wanted}.")
    return False if wanted == "boolean" else None


def _parse(text: str, wanted: TypeName) -> Value:
    if wanted == "boolean":
        return text.lower() == "true"
    if wanted in _INTEGER_BITS:
        bound = 1 << _INTEGER_BITS[wanted] - 1
        match = _INTEGER.fullmatch(text)
        if match and -bound <= (whole := int(match[1] + match[2])) < bound:
            return _MAKE[wanted](whole)
    elif match := _DECIMAL.fullmatch(text.strip(_JAVA_BLANKS)):
        number = float(match[1] or match[2])
        return number if wanted == "double" else _narrow(number)
    raise NumberFormat(f"{text[:40]!r} cannot be read as {wanted}.")


def _narrow(number: float) -> Float:
    try:
        return Float(number)
    except MessageFormat:
        return Float(math.copysign(math.inf, number))


def _spell_float(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    shortest = repr(float(value))
    if isinstance(value, Float):
        spellings = (f"{value:.{precision}e}" for precision in range(1, 9))
        shortest = next(text for text in spellings if _narrow(float(text)) == value)
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(float(shortest))
    number = Decimal(shortest)
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    return f"{'-' if value < 0 else ''}{digits[0]}.{digits[1:] or '0'}E{number.adjusted()}"
