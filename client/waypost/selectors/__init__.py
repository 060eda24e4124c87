"""Message selectors: the SQL-like conditions of JMS (the SEL rules).

`parser` reads the text, `expressions` checks types and builds closures, and `operators` holds
what those closures do to values. Nothing is ever evaluated as Python.
"""

import functools
from collections.abc import Callable

from waypost.envelope import Envelope
from waypost.errors import InvalidSelector
from waypost.selectors.parser import meaning, parse

__all__ = ["MAX_SELECTOR_BYTES", "Selector", "compile_selector", "same_selector"]

MAX_SELECTOR_BYTES = 16 * 1024
CONVERTING = "convert_string_expressions:"  # ActiveMQ's prefix that asks for `coerce`

Selector = Callable[[Envelope], bool]


@functools.lru_cache(maxsize=256)
def compile_selector(text: str | None, *, coerce: bool = False) -> Selector | None:
    """Turn a selector into a test of messages, which never raises. Blank text gives None.

    With `coerce`, a string that meets a number or a boolean is converted first (SEL-22).
    Raises InvalidSelector, naming the column.
    """
    if text is None:
        return None
    size = len(text.encode(errors="surrogatepass"))
    if size > MAX_SELECTOR_BYTES:
        raise InvalidSelector(f"The selector has {size} bytes; the limit is {MAX_SELECTOR_BYTES}.")
    if text.startswith(CONVERTING):  # Spaces keep the columns of an error true.
        text, coerce = text.removeprefix(CONVERTING).rjust(len(text)), True
    if not text.strip(" \t\f\r\n"):
        return None
    condition = parse(text, coerce=coerce)
    return lambda envelope: condition(envelope) is True


def same_selector(one: str, other: str) -> bool:
    """Whether two valid selectors differ only in spelling: spaces, case, brackets or digits."""
    if one == other:
        return True
    if not (compile_selector(one) and compile_selector(other)):
        return compile_selector(one) is compile_selector(other) is None
    return _meaning(one) == _meaning(other)


def _meaning(text: str) -> object:
    return text.startswith(CONVERTING), meaning(text.removeprefix(CONVERTING))
