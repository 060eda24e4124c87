"""Java's comparisons and arithmetic on message values (SEL-9 to SEL-14, SEL-22).

None is both NULL and UNKNOWN.
"""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

from waypost.model.values import Byte, Float, Long, Short

NOT_A_NUMBER = object()  # what arithmetic on a string or boolean gives; it compares as FALSE

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
EQUALITIES = ("=", "<>")

_INT, _LONG, _FLOAT, _DOUBLE = range(4)
_RANKS: dict[type, int] = {
    Byte: _INT,
    Short: _INT,
    int: _INT,
    Long: _LONG,
    Float: _FLOAT,
    float: _DOUBLE,
}
_FLOAT_OVERFLOW = 2.0**128 - 2.0**103  # the smallest double that rounds to a float's infinity

_INTEGER_TEXT = re.compile(r"[+-]?[0-9]{1,19}").fullmatch
_DECIMAL_TEXT = re.compile(r"[+-]?([0-9]++\.?[0-9]*+|\.[0-9]++)([eE][+-]?[0-9]++)?").fullmatch


def compare(symbol: str, left: Any, right: Any, coerce: bool) -> bool | None:
    """`left symbol right`, in three-valued logic."""
    if left is None or right is None:
        return None
    if coerce and (type(left) is str) != (type(right) is str):
        left, right = _converted(left, right), _converted(right, left)
    if type(left) in _RANKS and type(right) in _RANKS:
        rank = max(_RANKS[type(left)], _RANKS[type(right)])
        if rank == _DOUBLE:
            left, right = float(left), float(right)
        elif rank == _FLOAT:
            left, right = _single(left), _single(right)
    elif type(left) is not type(right) or symbol not in EQUALITIES or left is NOT_A_NUMBER:
        return False
    return COMPARISONS[symbol](left, right)


def calculate(symbol: str, left: Any, right: Any, coerce: bool) -> Any:
    """`left symbol right`, after binary numeric promotion."""
    if left is None or right is None:
        return None
    if coerce:
        left, right = _converted(left, 0), _converted(right, 0)
    if type(left) not in _RANKS or type(right) not in _RANKS:
        return NOT_A_NUMBER
    rank = max(_rank(left), _rank(right))
    if rank == _DOUBLE:
        return _FLOATING[symbol](float(left), float(right))
    if rank == _FLOAT:
        return _single(_FLOATING[symbol](_single(left), _single(right)))
    if symbol == "/" and right == 0:
        return None
    half = 1 << (63 if rank == _LONG else 31)
    wrapped = (_INTEGRAL[symbol](left, right) + half) % (2 * half) - half
    return Long(wrapped) if rank == _LONG else wrapped


def truth(value: Any, coerce: bool) -> bool | None:
    """A value used as a condition."""
    if coerce:
        value = _converted(value, True)
    return value if type(value) is bool else None


def _converted(value: Any, other: Any) -> Any:
    """A string as the kind of value that it meets, if it spells one."""
    if type(value) is not str:
        return value
    if type(other) is bool:
        return value.lower() == "true"
    text = value.strip()
    if _INTEGER_TEXT(text) and -(1 << 63) <= int(text) < 1 << 63:
        return Long(int(text))
    if _DECIMAL_TEXT(text):
        return _single(float(text)) if type(other) is Float else float(text)
    return value


def _rank(number: Any) -> int:
    if type(number) is int and not -(1 << 31) <= number < 1 << 31:
        return _LONG
    return _RANKS[type(number)]


def _single(number: float) -> Float:
    return Float(math.copysign(math.inf, number) if abs(number) >= _FLOAT_OVERFLOW else number)


def _truncating_division(left: int, right: int) -> int:
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


def _floating_division(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


_SHARED: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
_INTEGRAL = _SHARED | {"/": _truncating_division}
_FLOATING = _SHARED | {"/": _floating_division}
