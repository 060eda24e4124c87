"""What the literals of a selector mean: strings, numbers and LIKE patterns."""

import math
import re
from collections.abc import Callable

from lark import Token

from waypost.errors import InvalidSelector, MessageFormat
from waypost.model.values import Float, Long

_REGEX_BYTES = 64 * 1024  # for one compiled expression, which also bounds its cost for each byte


def invalid(line: int | None, column: int | None, reason: str) -> InvalidSelector:
    """The error for a fault at a place in the text."""
    place = f"column {column}" if line == 1 else f"line {line}, column {column}"
    return InvalidSelector(f"Invalid selector at {place}: {reason}.")


def invalid_at(token: Token, reason: str) -> InvalidSelector:
    """The error for a fault in `token`."""
    return invalid(token.line, token.column, reason)


def read_string(token: Token) -> str:
    """The text between the quotes, in which two quotes stand for one (SEL-5)."""
    return token[1:-1].replace("''", "'")


def read_number(token: Token, sign: int) -> Long | float:
    """A number as Java writes it: decimal, octal, hex or floating (SEL-6, SEL-7)."""
    text = token.lower()
    try:
        if text.startswith("0x"):
            return Long(sign * int(text.removesuffix("l"), 16))
        digits = text.removesuffix("l")
        if digits.isdigit():
            return Long(sign * int(digits, 8 if digits.startswith("0") else 10))
        value = sign * float(text.rstrip("fd"))
        if math.isfinite(value):
            return Float(value) if text.endswith("f") else value
    except (ValueError, MessageFormat):
        if text.startswith("0") and text.removesuffix("l").isdigit() and {"8", "9"} & set(text):
            raise invalid_at(token, "a leading 0 makes a number octal, with no 8 or 9") from None
    raise invalid_at(token, "this number is out of range")


def read_pattern(pattern: str, escape: str | None) -> Callable[[str], object]:
    """A whole-string matcher for LIKE (SEL-17, SEL-18)."""
    runs: list[list[str]] = [[]]
    position = 0
    while position < len(pattern):
        character, following = pattern[position], pattern[position + 1 : position + 2]
        if character == escape and following in ("_", "%", escape):
            runs[-1].append(re.escape(following))
            position += 1
        elif character == "%":
            runs.append([])
        else:
            runs[-1].append("." if character == "_" else re.escape(character))
        position += 1
    first, *rest = ("".join(run) for run in runs)
    # The leftmost match of a run between two % is always as good as any, so an atomic group can
    # keep it. That leaves nothing to backtrack over.
    middle = "".join(f"(?>.*?{run})" for run in rest[:-1] if run)
    last = f".*{rest[-1]}" if rest else ""
    return re.compile(first + middle + last, re.DOTALL).fullmatch


def read_regex(token: Token) -> Callable[[str], bool]:
    """A search for a regular expression. RE2 takes time in proportion to the text (SEL-23)."""
    import re2  # Few programs need it.

    options = re2.Options()
    options.log_errors, options.max_mem = False, _REGEX_BYTES
    try:
        search = re2.compile(read_string(token).encode(errors="replace"), options).search
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")[:100]
        raise invalid_at(token, f"this is no regular expression of RE2 ({reason})") from None
    return lambda text: search(text.encode(errors="replace")) is not None
