"""Sizes and spans of time as people write them. A plain number is in the setting's own unit.

What cannot be read raises ValueError, with a sentence for the user.
"""

import re
from decimal import Decimal

# As in Redis's own settings: k is a thousand, and kb is 1,024.
_BYTES = {
    "b": 1,
    **{letter: 1000**power for power, letter in enumerate("kmgt", 1)},
    **{letter + end: 1024**power for power, letter in enumerate("kmgt", 1) for end in ("b", "ib")},
}
_MILLISECONDS = {
    "ms": 1,
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1000),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60_000),
    **dict.fromkeys(("h", "hour", "hours"), 3_600_000),
    **dict.fromkeys(("d", "day", "days"), 86_400_000),
    **dict.fromkeys(("w", "week", "weeks"), 604_800_000),
}
_TERM = re.compile(r"(\d{1,15}(?:\.\d{1,9})?)\s*([a-z]+)\s*", re.ASCII)
_IN_SECONDS = ("connect_timeout", "reconnect_timeout", "heartbeat")


def size_bytes(text: str) -> int:
    return _amount(text, _BYTES, 1, "a size such as 500mb or 5gb")


def span_ms(text: str) -> int:
    return _amount(text, _MILLISECONDS, 4, "a span such as 500ms, 30s, 1h30m or 7d")


def has_unit(setting: str) -> bool:
    return setting.endswith(("_bytes", "_ms")) or setting in _IN_SECONDS


def plain(setting: str, value: object) -> object:
    """A setting's value, with any unit worked out. What has no letter in it is left as it is."""
    if not (isinstance(value, str) and has_unit(setting) and value.strip()[-1:].isalpha()):
        return value
    if setting.endswith("_bytes"):
        return size_bytes(value)
    return span_ms(value) / 1000 if setting in _IN_SECONDS else span_ms(value)


def spelt(setting: str, value: object) -> object:
    """The reverse of `plain`: in the largest unit that gives a whole number."""
    if not (isinstance(value, int) and value and setting.endswith(("_bytes", "_ms"))):
        return value
    units, table = (
        (("tb", "gb", "mb", "kb"), _BYTES)
        if setting.endswith("_bytes")
        else (("d", "h", "min", "s", "ms"), _MILLISECONDS)
    )
    return next((f"{value // table[u]}{u}" for u in units if not value % table[u]), value)


def _amount(text: str, units: dict[str, int], most_terms: int, example: str) -> int:
    text = text.strip()[:100]
    if text.isascii() and text.isdigit():
        return int(text)
    terms = _TERM.findall(text.lower())
    if _TERM.sub("", text.lower()) or not 0 < len(terms) <= most_terms:
        raise ValueError(f"{text!r} is not {example}.")
    if unknown := [unit for _, unit in terms if unit not in units]:
        raise ValueError(f"{text!r} is not {example}: there is no unit {unknown[0]!r}.")
    exact = sum(Decimal(number) * units[unit] for number, unit in terms)
    return max(round(exact), 1 if exact else 0)  # 0 would mean no limit
