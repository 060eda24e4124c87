"""Physical names, and the wildcards that match them (EXT-4)."""

import re
from functools import lru_cache
from itertools import zip_longest

from waypost.errors import InvalidDestination

MAX_NAME_LENGTH = 200
MAX_DERIVED_LENGTH = 255  # with the prefixes that the broker adds
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")  # in PostgreSQL's text
EVERYTHING = ">"

_DERIVED_PREFIXES = re.compile(r"^(?:DLQ\.|EXPIRED\.)+")
_VIRTUAL_QUEUE = re.compile(r"Consumer\.[^.]+\.(VirtualTopic\..+)")


def is_wildcard(name: str) -> bool:
    return ("*" in name or ">" in name) and not {"*", ">"}.isdisjoint(name.split("."))


def matches(pattern: str, name: str) -> bool:
    """`*` stands for one dot-separated word, and a final `>` for any number, even none.

    If `name` has wildcards too, the pattern has to match all that `name` can.
    """
    wanted, words = pattern.split("."), name.split(".")
    if wanted[-1] == ">":
        del wanted[-1]
        words = words[: len(wanted)]
    return len(wanted) == len(words) and all(
        word != ">" and want in ("*", word) for want, word in zip(wanted, words, strict=True)
    )


def split_kind(pattern: str) -> tuple[str, str]:
    """A grant's or a policy's pattern may be for one kind, as `queue://orders.>` is."""
    kind, _, rest = pattern.partition("://")
    return (kind, rest) if rest and kind in ("queue", "topic") else ("", pattern)


def covers(pattern: str, kind: str, name: str) -> bool:
    """As `matches`, for such a pattern. With no `kind`, it has to be for both."""
    only, pattern = split_kind(pattern)
    return only in ("", kind) and matches(pattern, name)


def matches_bound_name(pattern: str, path: str) -> bool:
    """As `matches`, for a bound name, where `/` also ends a word."""
    return _bound_name_regex(pattern).fullmatch(path) is not None


@lru_cache(maxsize=4096)
def _bound_name_regex(pattern: str) -> re.Pattern[str]:
    if pattern == EVERYTHING:
        return re.compile(".*")
    tail = ""
    if pattern.endswith((".>", "/>")):
        pattern, tail = pattern[:-2], f"(?:{re.escape(pattern[-2])}.*)?"
    words = re.split("([./])", pattern)
    return re.compile("".join("(?!>$)[^./]+" if w == "*" else re.escape(w) for w in words) + tail)


def overlap(one: str, other: str) -> bool:
    """Whether some physical or bound name matches both."""
    return any(
        _words_overlap(re.split(ends, one), re.split(ends, other)) for ends in (r"\.", "[./]")
    )


def _words_overlap(one: list[str], other: list[str]) -> bool:
    for mine, theirs in zip_longest(one, other):
        if EVERYTHING in (mine, theirs):
            return True
        if None in (mine, theirs) or (mine != theirs and "*" not in (mine, theirs)):
            return False
    return True


def specificity(pattern: str) -> tuple[int, ...]:
    """Sorts the patterns that match one name. From the left, a word beats `*`, and that `>`.

    Of two that are otherwise the same, the one for a single kind wins.
    """
    kind, pattern = split_kind(pattern)
    return (*({">": 0, "*": 1}.get(word, 2) for word in pattern.split(".")), 3, bool(kind))


def virtual_topic_of(queue_name: str) -> str | None:
    """The topic that feeds a queue named `Consumer.<app>.VirtualTopic.<T>` (EXT-15)."""
    found = _VIRTUAL_QUEUE.fullmatch(queue_name)
    return found[1] if found else None


def is_virtual_wildcard(name: str) -> bool:
    """Whether this can be one queue for several virtual topics, as `Consumer.A.VirtualTopic.>`."""
    topic = virtual_topic_of(name)
    return topic is not None and is_wildcard(topic) and not is_wildcard(name.removesuffix(topic))


def check_pattern(pattern: str) -> None:
    """Raise InvalidDestination unless this is a physical name or a wildcard over such names."""
    if not pattern:
        raise InvalidDestination("A name cannot be empty.")
    if (
        len(pattern) > MAX_DERIVED_LENGTH
        or len(_DERIVED_PREFIXES.sub("", pattern)) > MAX_NAME_LENGTH
    ):
        raise InvalidDestination(
            f"The name has {len(pattern)} characters; the limit is {MAX_NAME_LENGTH}."
        )
    if UNPRINTABLE.search(pattern):
        problem = "holds a control character"
    elif pattern != pattern.strip():
        problem = "starts or ends with a space"
    elif "," in pattern:
        problem = "holds a comma, which separates the parts of a composite destination"
    elif "://" in pattern:
        problem = 'holds "://", which ends a kind, as in "queue://orders"'
    elif not {".", ".."}.isdisjoint(pattern.split("/")):
        problem = 'has "." or ".." as a path segment, which no URL can carry'
    elif ">" in pattern.split(".")[:-1]:
        problem = 'has ">" before its last word'
    else:
        return
    raise InvalidDestination(f"The name {pattern!r} {problem}.")


def check_physical_name(name: str) -> None:
    """Raise InvalidDestination unless a queue or topic may have this name."""
    check_pattern(name)
    if is_wildcard(name) and not is_virtual_wildcard(_DERIVED_PREFIXES.sub("", name)):
        raise InvalidDestination(f"The name {name!r} holds a wildcard, which only subscribers use.")
