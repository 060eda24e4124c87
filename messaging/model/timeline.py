"""The timeline as it is stored. Each batch that changes messages adds one record of events.

Lua writes the records, in store/lua/includes/timeline.lua. What only the node knows reaches it as
JSON text, which it passes on unread. Add fields at the end, with a default.
"""

import os
import re
from collections.abc import Collection, Iterator, Set
from dataclasses import dataclass
from typing import Literal, cast

import msgspec

from messaging.model.limits import MIB
from waypost.envelope import GROUP_ID, Envelope
from waypost.model.destinations import Destination
from waypost.model.values import Float

KEY_LENGTH = 256  # A longer value is kept, and found, by its start.
MOST_PAGES = 400  # that a search reads for one question; on a busy broker each may have one step
REASON_LENGTH = 300

# What an operator or the broker was doing. It is empty for a client's own send or receipt.
Act = Literal[
    "", "dead", "expired", "moved", "copied", "retried", "replayed", "imported", "edited", "history"
]
_TRACE_ID = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-")


@dataclass(frozen=True)
class TimelineLimits:
    """Of the whole installation. With either at 0 there is no timeline."""

    max_age_ms: int = 7 * 86_400_000
    max_bytes: int = 1024 * MIB
    volume_bytes: int = 2 * MIB  # of records, before they are compressed

    def __bool__(self) -> bool:
        return bool(self.max_age_ms and self.max_bytes)


class Note(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Who made a change, from where, and why."""

    user: str = ""
    peer: str = ""
    protocol: str = ""
    act: Act = ""
    reason: str = ""
    commit: str = ""  # shared by what one transaction sent and what it acknowledged

    def text(self) -> str:
        return _encode(self).decode()


def because(reason: str | None, act: Act = "", user: str = "") -> Note:
    return Note(
        user, act=act, reason=(reason or "")[:REASON_LENGTH].encode(errors="replace").decode()
    )


class Tags(msgspec.Struct, array_like=True, gc=False):
    """What a message can be found by, where that is more than its id."""

    id: str
    correlation_id: str = ""
    group: str = ""
    trace_id: str = ""
    cause: str = ""
    reply_to: Destination | None = None
    properties: dict[str, str] | None = None

    def keys(self) -> list[str]:
        own = (self.id, self.correlation_id, self.group, self.trace_id, self.cause)
        return [key for key in (*own, *(self.properties or {}).values()) if key]

    def named(self) -> dict[str, str]:
        """Those that its sender chose, each by what it is."""
        own = {
            "correlation_id": self.correlation_id,
            "group": self.group,
            "trace_id": self.trace_id,
        }
        return {name: value for name, value in own.items() if value} | (self.properties or {})


def tags_of(envelope: Envelope, named: Collection[str]) -> str | Tags:
    """`named` are the properties that its destinations have chosen to be found by."""
    group = trace_id = ""
    kept = None
    if properties := envelope.properties:
        if (value := properties.get(GROUP_ID)) is not None:
            group = _as_key(value)
        if isinstance(parent := properties.get("traceparent"), str):
            trace_id = found[1] if (found := _TRACE_ID.match(parent)) else ""
        if named:
            kept = {n: _as_key(properties[n]) for n in named if properties.get(n) is not None}
    correlation_id, cause = envelope.correlation_id or "", envelope.cause or ""
    if not (group or trace_id or kept or correlation_id or cause or envelope.reply_to):
        return envelope.id
    return Tags(
        envelope.id, correlation_id.strip()[:KEY_LENGTH], group, trace_id, cause[:KEY_LENGTH],
        envelope.reply_to, kept or None,
    )  # fmt: skip


def _as_key(value: object) -> str:
    """As a person would type it. A typed number is a subclass of int or float."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, float):
        return float.__repr__(float(f"{value:.7g}") if isinstance(value, Float) else value)
    return str(value).strip()[:KEY_LENGTH]


class Sending(msgspec.Struct, array_like=True, gc=False):
    """Messages that one sender gave the same address."""

    note: Note
    address: Destination
    messages: list[str | Tags]
    prefix: str = ""  # that each id has left out. There is one only if no message has tags.

    def shorten(self) -> None:
        """Ids of one sender mostly differ in a few digits, and Lua hashes each byte it is given."""
        if len(self.messages) > 2 and set(map(type, self.messages)) == {str}:
            ids = cast(list[str], self.messages)
            self.prefix = os.path.commonprefix(ids)[:-1]  # noqa: RUF071
            start = len(self.prefix)  # which leaves each id at least its last character
            self.messages = [each[start:] for each in ids]

    def with_any(self, keys: Set[str] | None) -> Iterator[tuple[int, Tags]]:
        """The messages that have one of the keys, or else all, each with its position."""
        prefix, takes_all = self.prefix, keys is None or self.note.commit in keys
        ends = {key[len(prefix) :] for key in keys or () if key.startswith(prefix)}
        if prefix and not takes_all and ends.isdisjoint(self.messages):
            return
        for at, each in enumerate(self.messages):
            if isinstance(each, str):
                if takes_all or each in ends:
                    yield at, Tags(prefix + each)
            elif takes_all or not ends.isdisjoint(each.keys()):
                yield at, each


class Arrival(msgspec.Struct, array_like=True, gc=False):
    """The messages of one write, in their order. Names are those of that time."""

    sendings: list[Sending]
    destination: Destination
    history: str  # a topic's lane
    queue: str  # its name, if it is fed by the destination
    due_ms: int
    has_direct: bool  # whether a subscriber got them without the store


class Event(msgspec.Struct, array_like=True, gc=False):
    what: str  # timeline.lua lists these
    lanes: str | list[str]  # a list, and perhaps an empty one, only where messages arrive
    runs: list[int]  # for each strip, its first message's sequence and how many it has
    detail: str = ""  # an Arrival where messages arrive, a lane for "adopted", else a Note

    @property
    def is_arrival(self) -> bool:
        return isinstance(self.lanes, list)

    def arrival(self) -> Arrival:
        return _decode_arrival(self.detail)

    def note(self) -> Note:
        return _decode_note(self.detail) if self.detail.startswith("[") else NOBODY

    def spans(self) -> Iterator[range]:
        runs = self.runs
        return (range(runs[at], runs[at] + runs[at + 1]) for at in range(0, len(runs), 2))


class Record(msgspec.Struct, array_like=True, gc=False):
    at_us: int
    events: list[Event]


@dataclass(frozen=True)
class Wanted:
    """What to look for. A page that is found may turn out to have none of it."""

    keys: Collection[str] = ()  # ids, other tags, commits, and the lanes that have been dropped
    sequences: Collection[int] = ()


NOBODY = Note()
_encode = msgspec.json.Encoder().encode
_decode_arrival = msgspec.json.Decoder(Arrival).decode
_decode_note = msgspec.json.Decoder(Note).decode
encode_arrival = _encode
