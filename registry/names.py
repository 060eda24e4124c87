"""The syntax of bound names, and the walk through contexts and links. No SQL here.

A *path* is a name in its one canonical spelling, from the root, which is the empty path.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from registry.patterns import UNPRINTABLE
from waypost.errors import InvalidName, LinkLoop, NameNotFound, NotContext, OperationNotSupported

MAX_LENGTH = 500
MAX_HOPS = 16

Type = Literal["queue", "topic", "connection_factory", "context", "link"]

_COMPONENT = re.compile(
    r"""(?: "((?:\\.|[^"\\])*)" | '((?:\\.|[^'\\])*)' | (?!["'])((?:\\.|[^/\\])*) ) (/|\Z)""",
    re.VERBOSE,
)
_ESCAPED = re.compile(r"""\\([/\\'"])""")
_NEEDS_ESCAPE = re.compile(r"""[/\\]|^['"]""")


@dataclass(frozen=True, slots=True)
class Entry:
    """One binding. `target` is a destination's uid, a factory's id or the name a link holds."""

    path: str
    type: Type
    target: str = ""
    parent: str = ""
    id: int = field(default=0, compare=False)  # its row, which a rename and a rebind keep

    @property
    def leaf(self) -> str:
        """The last component, unescaped."""
        return _components(self.path)[-1]


ROOT = Entry("", "context")
Reader = Callable[[str], Entry | None]


def split(name: str) -> list[str]:
    """The components of a name (NAME-1), without a `java:` prefix (NAME-11)."""
    parts = _components(name)
    for prefix in (["java:comp", "env"], ["java:"]):
        if parts[: len(prefix)] == prefix:
            return parts[len(prefix) :]
    return [] if parts == ["java:comp"] else parts


def split_for_writing(name: str) -> list[str]:
    if _components(name)[:1] == ["java:comp"]:
        raise OperationNotSupported(f"{name!r} is read-only, as is all of java:comp.")
    parts = split(name)
    if parts[:1] in (["java:"], ["java:comp"]):
        raise InvalidName(f"{name!r} has two java: prefixes.")
    if not parts:
        raise InvalidName("The empty name is the context itself, and cannot be written to.")
    return parts


def _components(name: str) -> list[str]:
    return list(_parsed(name))


@lru_cache(maxsize=4096)  # One call reads its name several times.
def _parsed(name: str) -> tuple[str, ...]:
    if len(name) > MAX_LENGTH:
        raise InvalidName(f"The name has {len(name)} characters; the limit is {MAX_LENGTH}.")
    if UNPRINTABLE.search(name):
        raise InvalidName(f"{name!r} holds a control character.")
    parts: list[str] = []
    position, more = 0, bool(name)
    while more:
        found = _COMPONENT.match(name, position)
        if found is None:
            raise InvalidName(f"{name!r} has an unclosed quote, text after one, or a last '\\'.")
        part = _ESCAPED.sub(r"\1", found[1] or found[2] or found[3] or "")
        if not part:
            raise InvalidName(f"{name!r} has an empty component.")
        if part in (".", ".."):
            raise InvalidName(f"{name!r} has {part!r} as a component, which no URL can carry.")
        parts.append(part)
        position, more = found.end(), bool(found[4])
    return tuple(parts)


def join(parts: Iterable[str], context: str = "") -> str:
    """The path of these components below the path `context`."""
    escaped = [_NEEDS_ESCAPE.sub(_escape, part) for part in parts]
    return "/".join([context, *escaped] if context else escaped)


def _escape(special: re.Match[str]) -> str:
    return "\\" + special[0]


@lru_cache(maxsize=4096)
def canonical(name: str) -> str:
    return join(split(name))


def link_path(target: str, context: str) -> str:
    """Where a link in `context` points: from there if it starts with `.`, else from the root."""
    if target == "." or target.startswith("./"):
        return join(_components(target[2:]), context)
    return canonical(target)


def walk(read: Reader, parts: list[str], *, follow_last: bool = True) -> Entry:
    """Follow components from the root, through links (NAME-2, NAME-9, NAME-10)."""
    entry, ahead, hops = ROOT, parts[::-1], 0
    while ahead:
        if entry.type != "context":
            raise NotContext(f"{entry.path!r} is a {entry.type.replace('_', ' ')}, not a context.")
        path = join([ahead.pop()], entry.path)
        found = read(path)
        if found is None:
            asked = join(parts)
            raise NameNotFound(
                f"Nothing is bound to {path!r}"
                + ("." if path == asked else f", on the way to {asked!r}.")
            )
        entry = found
        if entry.type == "link" and (ahead or follow_last):
            hops += 1
            if hops > MAX_HOPS:
                raise LinkLoop(f"{join(parts)!r} leads through more than {MAX_HOPS} links.")
            ahead += split(link_path(entry.target, entry.parent))[::-1]
            entry = ROOT
    return entry


def walk_to_context(read: Reader, parts: list[str]) -> Entry:
    entry = walk(read, parts)
    if entry.type != "context":
        raise NotContext(f"{entry.path!r} is a {entry.type.replace('_', ' ')}, not a context.")
    return entry
