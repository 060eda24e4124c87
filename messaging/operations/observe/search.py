"""Reading and finding messages, in short steps that go on from a cursor. Nothing is changed."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from messaging.hosting import runtime
from messaging.model import tickets
from messaging.model.counts import Counts
from messaging.model.stored import STEP, Listing, State, Stored
from messaging.model.typed_ids import spellings
from messaging.operations import backlogs, dead_letters, documents
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from registry.catalog import Catalog
from registry.definitions import Right
from registry.loading import current_catalog
from waypost.envelope import BodyType, Envelope
from waypost.errors import NameNotFound
from waypost.selectors import compile_selector

STATES: tuple[State, ...] = ("delayed", "ready", "held")  # as a message passes through them
STEP_BYTES = 4 * 1024 * 1024
STEP_SECONDS = 0.3
MOST_TALLIED = 50_000

_LISTING_BYTES = 8 * STEP_BYTES
_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_PUNCTUATION = re.compile(r"([{}\[\]:,<>])")
# Most AMQP clients send every number as a long, and its type would only be in a reader's way.
_TYPED_NUMBER = re.compile(r'\{"(?<=[ \[]..)(?:byte|short|long|float)": (-?[0-9][^}]*)\}')
_WORDS = re.compile(r"[^\s{}\[\]:,<>]+")


class Filter(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A message matches if it meets each part that is not empty."""

    selector: str = ""
    text: str = ""  # anywhere in the body, in any case
    id: str = ""
    correlation_id: str = ""
    origin: str = ""  # of a dead letter, as the module dead_letters gives these two
    cause: str = ""

    def __post_init__(self) -> None:
        compile_selector(self.selector)

    def __bool__(self) -> bool:
        return any(msgspec.structs.astuple(self))

    def matches_headers(self, envelope: Envelope) -> bool:
        selector = compile_selector(self.selector) if self.selector else None
        return (
            (self.id in ("", envelope.id.removeprefix("ID:")) or envelope.id in spellings(self.id))
            and (
                not self.correlation_id or envelope.correlation_id in spellings(self.correlation_id)
            )
            and (not self.cause or self.cause == dead_letters.cause_of(envelope))
            and (selector is None or selector(envelope))
        )

    def matches_origin(self, known: Catalog, envelope: Envelope) -> bool:
        its = dead_letters.lane_of(known, dead_letters.origin_of(known, envelope))
        return its == dead_letters.lane_of(known, self.origin)

    def matches_body(self, envelope: Envelope) -> bool:
        """JSON and XML also match as a page shows them: indented, and JSON without escapes."""
        if not self.text:
            return True
        wanted, text = self.text.casefold(), body_text(envelope)
        if wanted in text.casefold():
            return True
        if (first := text[:256].lstrip()[:1]) not in ("{", "[", '"', "<"):
            return False
        if first != "<" and "\\" in text:
            text = _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
        text = text.casefold()
        # The first test is the quick one, and decides for nearly all.
        return all(word in text for word in _WORDS.findall(wanted)) and _tight(wanted) in _tight(
            text
        )


def _tight(text: str) -> str:
    """Without the space around punctuation."""
    return "".join(part.strip() for part in _PUNCTUATION.split(text))


EVERYTHING = Filter()


def body_text(envelope: Envelope) -> str:
    """A body as it is previewed and searched."""
    if envelope.body_type in (BodyType.MAP, BodyType.STREAM):
        fields = documents.readable_body(envelope.body_type, envelope.body, None)
        if fields is not None:
            return _TYPED_NUMBER.sub(r"\1", json.dumps(fields, ensure_ascii=False))
    return (envelope.body or b"").decode(errors="replace")


@dataclass
class Found:
    messages: list[Stored] = field(default_factory=list)
    cursor: str | None = None  # None once the end is reached
    searched: int = 0


def listing(lane: str, state: State, cursor: str, limit: int = STEP) -> Listing:
    return runtime.run(lambda admin: admin.inspector.listing(lane, state, cursor, limit))


def light_listing(lane: str, state: State, cursor: str, limit: int = STEP) -> Listing:
    """As `listing`, but cut short where reading the whole messages would take too long."""
    listed = listing(lane, state, cursor, limit)
    first = next(in_portions(listed.tickets, _LISTING_BYTES), [])
    if state != "held" and len(first) < len(listed.tickets):
        for last in read(lane, first[-1:]):
            if last.state == state:
                return Listing(first, _cursor_after(last))
    return listed


def _cursor_after(stored: Stored) -> str:
    return (f"{stored.due_ms}-" if stored.state == "delayed" else "") + stored.ticket


def counts(backlog: Backlog) -> Counts:
    return runtime.run(lambda admin: admin.inspector.counts([backlog.lane]))[backlog.lane]


def read(lane: str, wanted: list[str], *, whole: bool = False) -> list[Stored]:
    return runtime.run(lambda admin: admin.inspector.messages(lane, wanted, whole=whole))


def in_portions(wanted: Sequence[str], most_bytes: int = STEP_BYTES) -> Iterator[list[str]]:
    """Runs of tickets whose whole messages are few enough bytes to hold at once."""
    portion: list[str] = []
    size = 0
    for ticket in wanted:
        if portion and size + tickets.size(ticket) > most_bytes:
            yield portion
            portion, size = [], 0
        portion.append(ticket)
        size += tickets.size(ticket)
    if portion:
        yield portion


def matching(
    lane: str, wanted: list[str], only: Filter, *, whole: bool = False
) -> Iterator[Stored]:
    """The messages that match. A large body is read only if the filter or `whole` asks for it."""
    known = current_catalog() if only.origin else None
    for portion in in_portions(wanted) if whole or only.text else [wanted]:
        for stored in read(lane, portion, whole=whole or bool(only.text)):
            if known and not only.matches_origin(known, stored.envelope):
                continue
            if only.matches_headers(stored.for_selectors) and only.matches_body(stored.envelope):
                yield stored


def page(
    caller: Caller,
    backlog: Backlog,
    state: State = "ready",
    only: Filter = EVERYTHING,
    cursor: str = "",
    *,
    limit: int,
    whole: bool = False,
) -> Found:
    """Up to `limit` matches, or as many as a moment's search finds: go on from the cursor.

    A page of held messages ends only where a listing does, so it may run a little over `limit`.
    """
    backlog.require(caller, Right.BROWSE)
    found, size = Found(cursor=cursor), 0
    deadline = time.monotonic() + STEP_SECONDS
    while found.cursor is not None and not (found.searched and time.monotonic() > deadline):
        listed = (light_listing if only.text else listing)(
            backlog.lane, state, found.cursor, STEP if only else limit
        )
        for stored in matching(backlog.lane, listed.tickets, only, whole=whole):
            if stored.state != state:
                continue
            found.messages.append(stored)
            size += stored.size if stored.whole else 0
            is_full = len(found.messages) >= limit or size > STEP_BYTES
            if is_full and state != "held" and stored.ticket != listed.tickets[-1]:
                found.searched += listed.tickets.index(stored.ticket) + 1
                found.cursor = _cursor_after(stored)
                return found
        found.searched += len(listed.tickets)
        found.cursor = listed.cursor
        if len(found.messages) >= limit or size > STEP_BYTES:
            break
    return found


def cursor_at(backlog: Backlog, position: int) -> str:
    """The cursor of the ready messages from `position` on, counted from 0."""
    if not position:
        return ""
    return runtime.run(lambda admin: admin.inspector.cursor_at(backlog.lane, position))


def one(caller: Caller, backlog: Backlog, ticket: str, *, whole: bool = False) -> Stored:
    backlog.require(caller, Right.BROWSE)
    for stored in read(backlog.lane, [ticket], whole=whole):
        return stored
    raise NameNotFound(f"The message has left {backlog.name}: it was consumed, moved or deleted.")


def by_sequence(caller: Caller, backlog: Backlog, sequence: int) -> str | None:
    """The ticket of a ready or held message that the timeline knows, at any depth for one cost."""
    backlog.require(caller, Right.BROWSE)
    states: tuple[State, ...] = ("ready", "held")
    for state in states:
        for rank in tickets.HISTORY_RANK + tickets.RANKS:
            # Its entry lies less than 100 before it, and a sequence has at most one message.
            before = f"{rank}{max(sequence - 100, 0):0{tickets.ENTRY_END - 1}}"
            for ticket in listing(backlog.lane, state, before, 100).tickets:
                if tickets.sequence(ticket) == sequence:
                    return ticket
    return None


@dataclass
class Hunt:
    """One step of a search for a message id in everything that the caller may browse."""

    hit: tuple[Backlog, Stored] | None = None
    cursor: str | None = None
    searched: int = 0
    total: int = 0


def hunt(caller: Caller, message_id: str, cursor: str = "") -> Hunt:
    used = runtime.run(lambda admin: admin.inspector.all_counts())
    every = (*backlogs.destinations(caller.unfocused), *backlogs.subscriptions(caller.unfocused))
    places = {
        f"{backlog.lane} {number}": (backlog, state, depth)
        for backlog in every
        if backlog.lane in used and backlog.allows(caller, Right.BROWSE)
        for number, state in enumerate(STATES)
        if (depth := getattr(used[backlog.lane], state))
    }
    result = Hunt(total=sum(depth for _, _, depth in places.values()))
    start, _, within = cursor.partition("|")
    deadline = time.monotonic() + STEP_SECONDS
    for place in sorted(place for place in places if place >= start):
        if time.monotonic() > deadline:
            result.cursor = place
            break
        backlog, state, _ = places[place]
        only = Filter(id=message_id)
        found = page(caller, backlog, state, only, within if place == start else "", limit=1)
        result.searched += found.searched
        if found.messages:
            result.hit = backlog, found.messages[0]
            break
        if found.cursor is not None:
            result.cursor = f"{place}|{found.cursor}"
            break
    if not (
        result.hit or result.cursor
    ):  # It is nowhere, unless this fails for a shard that is away.
        unseen = [b.lane for b in every if b.lane not in used and b.allows(caller, Right.BROWSE)]
        runtime.run(lambda admin: admin.inspector.counts(unseen))
    return result


@dataclass
class Cause:
    origin: str
    cause: str
    destination: str  # where the messages had been sent
    reason: str  # the one reason that they all give, or else the cause
    count: int = 0


def causes(caller: Caller, backlog: Backlog) -> tuple[list[Cause], int]:
    """The dead letters among a queue's first MOST_TALLIED, grouped, and how many were looked at."""
    backlog.require(caller, Right.BROWSE)
    groups: dict[tuple[str, str], Cause] = {}
    cursor: str | None = ""
    searched = 0
    while cursor is not None and searched < MOST_TALLIED:
        listed = listing(backlog.lane, "ready", cursor)
        for envelope in (stored.envelope for stored in read(backlog.lane, listed.tickets)):
            if origin := dead_letters.origin_of(caller.catalog, envelope):
                key = origin, dead_letters.cause_of(envelope)
                reason = dead_letters.reason_of(envelope)
                sent_to = dead_letters.sent_to(caller.catalog, envelope)
                group = groups.setdefault(key, Cause(*key, str(sent_to), reason))
                group.count += 1
                if not reason or group.reason != reason:
                    group.reason = group.cause
        cursor, searched = listed.cursor, searched + len(listed.tickets)
    return sorted(groups.values(), key=lambda group: -group.count), searched
