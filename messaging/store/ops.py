"""One function for each Lua operation. The file of the same name in lua/ops has its contract.

Those that only the spool needs are in spool/ops.py, and the timeline's in timeline/ops.py.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Generic, Literal, TypeVar

import msgspec

from messaging.model import strips
from messaging.model.delivery import Outcome, Receipt, Why
from messaging.model.timeline import NOBODY, Note
from messaging.store import keys

R = TypeVar("R")

No = Literal[False]
Stale = Literal["stale"]
Hold = tuple[str, list[str], list[str | No] | No]  # holder, strips, each ticket's mark
Shelved = tuple[str, str, str]  # a part's id, its record, and the strips struck from it
# Items in Redis; whether there are more; the parts among them; where the next part begins.
Page = tuple[list[str], bool, list[Shelved], str | No]
# For each ticket its due time, its holder and its mark, as far as Redis has it. Then the parts that
# may have the others, and how many spills the lane has made.
Located = tuple[list[int | No], list[str | No], list[str | No], list[Shelved], int]


class Op(msgspec.Struct, Generic[R], gc=False):
    """A call whose result is an R, with the lanes, arguments and other keys that it uses."""

    call: tuple[Any, ...]
    lanes: Iterable[str] = ()
    arguments: Sequence[bytes] = ()
    keys: Sequence[str] = ()  # less the shard's prefix
    weight: int = 0  # its work beyond its arguments, as so many bytes
    blobs: Sequence[bytes] = ()  # bytes to store that do not pass through Lua


class Entry(msgspec.Struct, array_like=True, gc=False):
    """An entry of a log. With n messages it uses n + 1 sequences. Positions count from 1."""

    messages: int
    argument: int  # The entry is this argument of the operation,
    blob: int  # or this blob.
    whole_blob: int  # For a large message that is its head, and this is the whole of it.
    strips: list[str]  # less the entry's id


class Write(msgspec.Struct, omit_defaults=True, gc=False):
    """A run of messages that enter the same lanes. With no lanes they are only counted."""

    lanes: Sequence[str]
    entries: list[Entry]
    messages: int
    bytes: int
    skipped: int = 0  # how many of its send's sequences come before its own
    history: str = ""  # the history of the topic that they were sent to, which counts them
    due_ms: int = 0
    check: int = 0  # the duplicate check that they must pass, counted from 1
    patch: str = ""  # see entries.py
    body_of: tuple[str, str] | None = None  # the lane and entry whose whole blob it shares
    arrival: str = ""  # for the timeline, as is each `note` below


class Holding(msgspec.Struct, gc=False):
    """A receipt. With no holder, its strips are single tickets that wait."""

    lane: str
    holder: str
    strips: list[str]


class Removal(msgspec.Struct, gc=False):
    receipts: list[Holding]
    outcome: Outcome = "acknowledged"
    bin: str = ""
    spills: int | None = None
    to_holder: str = ""
    is_prepared: bool = False
    note: str = ""


class BranchChange(msgspec.Struct, omit_defaults=True, gc=False):
    xid: str
    record: str
    argument: int = 0  # which of the operation's has the sends of a branch that is being prepared


class Check(msgspec.Struct, gc=False):
    """That a destination has not seen a duplicate id (EXT-10)."""

    key: int  # which of the operation's keys has the destination's ids, from 1; 0 if another shard
    id: str
    has_failed: bool = False  # on that other shard


class Limit(msgspec.Struct, gc=False):
    """What a send adds to a lane, and the most that the lane may hold. 0 sets no bound (EXT-12)."""

    lane: str
    max_depth: int
    max_bytes: int
    drops_oldest: bool
    source: str  # the topic whose limit it is, where the lane may hold other topics too
    messages: int = 0
    bytes: int = 0
    newest: int = 0  # which of the send's sequences its last message has


class Send(msgspec.Struct, omit_defaults=True, gc=False):
    writes: list[Write]
    # Its stamp, or those of all the sends that were merged into it.
    senders: Sequence[str] | None = None
    numbers: Sequence[int] | None = None
    merged: bool = False
    sequences: int = 0  # that it uses
    refusal: str = ""  # the node has refused it with this code; only record that
    removal: Removal | None = None
    checks: list[Check] | None = None
    transacted: bool = False  # a duplicate fails the whole send
    limits: list[Limit] | None = None
    is_trial: bool = False
    branch: BranchChange | None = None


class Source(msgspec.Struct, frozen=True, gc=False):
    """A topic that has fed a subscription."""

    lane: str
    topic_uid: str
    topic_name: str
    drops_oldest: bool = False  # If not, no other topic's limit drops its messages either.


class Taker(msgspec.Struct, gc=False):
    """A consumer that takes anything, and how much."""

    consumer: str
    messages: int
    bytes: int
    note: str = ""


class Choice(msgspec.Struct, gc=False):
    consumer: str
    tickets: list[str]
    note: str = ""


class Adoption(msgspec.Struct, gc=False):
    """A retained message's ticket in the history, and the one that a subscription is to have."""

    in_history: str
    ticket: str
    due_ms: int


class Seen(msgspec.Struct, gc=False):
    """A lane's counters when a consumer last scanned it."""

    epoch: int = -1  # rises when all scans have to start afresh
    returns: int = 0
    frees: int = 0  # of groups
    spills: int = 0


class Scanned(msgspec.Struct, array_like=True):
    seen: Seen
    is_afresh: bool
    is_grouped: bool
    is_spooled: bool
    returned: list[str]  # tickets that have gone back behind the cursors
    has_more_returns: bool
    freed: list[str] | bool  # groups; true if too many to list
    pages: list[tuple[str, tuple[list[str], bool, list[Shelved], str | bool]]]  # each after a place
    is_complete: bool


Untrimmed = tuple[dict[str, Any], int]  # a Limit's fields, and the sequence of its newest message
Outcomes = list[str | list[int]]  # one for each send that was tried: see send.lua
Stored = tuple[int, Outcomes, list[Untrimmed]]
SendResult = Stale | Stored


class Sends(msgspec.Struct, gc=False):
    """All that `send` takes, or one shard's share of a crossing."""

    sends: list[Send]
    arguments: list[bytes]
    blobs: list[bytes]
    lanes: set[str]
    sources: set[Source]
    checked: dict[str, int]  # the destinations of the duplicate checks, each with its key's number
    uses_routes: bool = False
    weight: int = 0


class Staged(msgspec.Struct, frozen=True):
    """What any node needs to know of a staged share in order to finish it."""

    decider: int  # the shard
    lanes: list[str]
    checked: list[str]
    origin: str  # of the connection that sent it, if one did


def _lanes(receipts: Iterable[Receipt]) -> list[str]:
    return [receipt.lane for receipt in receipts]


def holdings(receipts: Iterable[Receipt]) -> list[Holding]:
    return [
        Holding(r.lane, r.holder, strips.of_tickets(r.tickets) if r.holder else r.tickets)
        for r in receipts
    ]


def send(it: Sends) -> Op[SendResult]:
    id_keys = list(map(keys.duplicates, it.checked)) if it.checked else ()
    call = ("send", it.uses_routes, it.sends, it.sources)
    return Op(call, it.lanes, it.arguments, id_keys, it.weight, it.blobs)


def _crossing_keys(checked: Iterable[str] = ()) -> list[str]:
    return [keys.CROSSINGS, keys.CROSSING_SENDS, *map(keys.duplicates, checked)]


def stage(crossing: str, record: Staged, it: Sends, planned_at: int) -> Op[Stale | Outcomes]:
    text = msgspec.json.encode(record).decode()
    call = (
        "stage",
        crossing,
        text,
        len(it.blobs),
        it.uses_routes,
        it.sends,
        it.sources,
        planned_at,
    )
    return Op(call, it.lanes, (), _crossing_keys(it.checked), it.weight, it.blobs)


def decide(crossing: str, others: list[int], it: Sends, planned_at: int) -> Op[SendResult]:
    call = ("decide", crossing, others, it.uses_routes, it.sends, it.sources, planned_at)
    return Op(call, it.lanes, it.arguments, _crossing_keys(it.checked), it.weight, it.blobs)


def finish(
    crossing: str, record: Staged, outcomes: Outcomes, *, is_abandoned: bool, weight: int = 0
) -> Op[Stored | No]:
    call = ("finish", crossing, outcomes, is_abandoned)
    return Op(call, record.lanes, (), _crossing_keys(record.checked), weight)


def verdict(crossing: str) -> Op[str | No]:
    return Op(("verdict", crossing), keys=_crossing_keys())


def forget_decision(crossing: str) -> Op[No]:
    return Op(("forget_decision", crossing), keys=_crossing_keys())


def abandoned() -> Op[list[tuple[str, str]]]:
    return Op(("abandoned",), keys=_crossing_keys())


def recall(name: str, *record: int | str) -> Op[tuple[int, str]]:
    return Op(("recall", name, *record))


def trim(untrimmed: Untrimmed) -> Op[list[Shelved]]:
    return Op(("trim", *untrimmed), (untrimmed[0]["lane"],))


def note_sources(lane: str, sources: Collection[Source]) -> Op[No]:
    return Op(("note_sources", sources), (lane,))


def sources(lane: str) -> Op[list[tuple[str, str]]]:
    return Op(("sources", lane), (lane,))


def claim(
    lane: str, takers: list[Taker], waiting: int, exclusive: bool
) -> Op[Stale | Literal["grouped", "reserved"] | tuple[int, list[Hold], int | No]]:
    return Op(("claim", lane, takers, waiting, exclusive), (lane,))


def scan(lane: str, seen: Seen, cursors: dict[str, str], below: str, limit: int) -> Op[list[Any]]:
    """The result converts to a `Scanned`."""
    return Op(("scan", lane, seen, cursors, below or False, limit), (lane,))


def others_groups(lane: str, consumer: str, tickets: list[str]) -> Op[list[str]]:
    return Op(("others_groups", lane, consumer, tickets), (lane,))


def claim_chosen(
    lane: str, seen: Seen, takers: list[Choice], exclusive: bool
) -> Op[Stale | Literal["reserved"] | list[Hold]]:
    return Op(("claim_chosen", lane, seen, takers, exclusive), (lane,))


def settle(receipts: list[Receipt], outcome: Outcome) -> Op[list[str]]:
    return Op(("settle", holdings(receipts), outcome), _lanes(receipts))


def release(receipts: list[Receipt], why: Why, due_ms: int = 0, note: Note = NOBODY) -> Op[int]:
    return Op(("release", holdings(receipts), why, due_ms, note.text()), _lanes(receipts))


def note_failure(receipts: list[Receipt], note: Note) -> Op[No]:
    return Op(("note_failure", holdings(receipts), note.text()), _lanes(receipts))


def reclaim(lane: str, prefix: str, cursor: str) -> Op[str]:
    return Op(("reclaim", lane, prefix, cursor), (lane,))


def disown(lane: str, prefix: str, cursor: str) -> Op[str]:
    return Op(("disown", lane, prefix, cursor), (lane,))


def tend(lane: str, at_ms: int, *, postponed_ms: int = 0) -> Op[tuple[list[str], list[Shelved]]]:
    return Op(("tend", lane, at_ms, postponed_ms), (lane,))


def remove(
    lane: str, tickets: Iterable[str], outcome: Outcome, bin_: str | None, note: Note
) -> Op[int]:
    return Op(("remove", lane, set(tickets), outcome, bin_ or False, note.text()), (lane,))


def note_restoring(lane: str, for_ms: int) -> Op[No]:
    return Op(("note_restoring", lane, for_ms), (lane,))


def restore(lane: str, bin_: str, note: Note) -> Op[int]:
    return Op(("restore", lane, bin_, note.text()), (lane,))


def empty_bin(lane: str, bin_: str | None) -> Op[int]:
    return Op(("empty_bin", lane, bin_ or False), (lane,))


def hasten(lane: str, tickets: Iterable[str]) -> Op[int]:
    return Op(("hasten", lane, set(tickets)), (lane,))


def adopt(lane: str, history: str, items: list[Adoption], spills: int) -> Op[Stale | No]:
    return Op(("adopt", lane, history, items, spills), (lane, history))


def replay(lane: str, *, ends: bool) -> Op[int]:
    return Op(("replay", lane, ends), (lane,))


def seal(lanes: list[str], most: int | None, for_ms: int) -> Op[int]:
    return Op(("seal", lanes, most is not None and most, for_ms), lanes)


def unseal(lanes: list[str]) -> Op[No]:
    return Op(("unseal", lanes), lanes)


class Effects(msgspec.Struct):
    """What a change to the home shard's directory does on one shard."""

    affects: Literal["routes", "catalog"] | No
    doomed: list[str] = []
    dropped_uids: list[str] = []


def amend(changes: list[tuple[str, str | No]], it: Effects) -> Op[Literal["stale", "ok"]]:
    call = ("amend", changes, it.affects, it.doomed, len(it.dropped_uids))
    return Op(call, it.doomed, keys=list(map(keys.duplicates, it.dropped_uids)))


def heed(generation: int, it: Effects) -> Op[No]:
    call = ("heed", generation, it.affects, it.doomed, len(it.dropped_uids))
    return Op(call, it.doomed, keys=list(map(keys.duplicates, it.dropped_uids)))


def nothing() -> Op[No]:
    return Op(("nothing",))


def confirm() -> Op[No]:
    return Op(("confirm",))


def snapshot() -> Op[tuple[int, list[str], int]]:
    return Op(("snapshot",))


def renew(lease_ms: int, horizon_ms: int) -> Op[tuple[list[str], list[str], list[str]]]:
    return Op(("renew", lease_ms, horizon_ms))


def fence(node: str, *, force: bool = False, cleared: bool = False) -> Op[bool]:
    return Op(("fence", node, force, cleared))


def forget_senders(
    names: Collection[str] = (),
    cursor: str | None = None,
    before_ms: int = 0,
    kept: Iterable[str] = (),
) -> Op[str]:
    return Op(("forget_senders", names, cursor or False, before_ms, dict.fromkeys(kept, True)))


def note(name: str) -> Op[No]:
    return Op(("note", name))


def lease(lane: str, ticket: str, holder: str, lease_holder: str, for_ms: int) -> Op[int | No]:
    return Op(("lease", lane, ticket, holder, lease_holder, for_ms), (lane,))


def end_leases(names: list[str]) -> Op[list[str]]:
    return Op(("end_leases", names))


def forget_branch(xid: str) -> Op[No]:
    return Op(("forget_branch", xid))


def note_state(**fields: str | int) -> Op[No]:
    return Op(("note_state", fields))


def locate(lane: str, tickets: list[str]) -> Op[Located]:
    return Op(("locate", lane, tickets), (lane,))


def page_ready(lane: str, place: str, limit: int, *, backwards: bool) -> Op[Page]:
    return Op(("page_ready", lane, place, limit, backwards), (lane,))


def page_delayed(lane: str, place: str, limit: int) -> Op[Page]:
    return Op(("page_delayed", lane, place, limit), (lane,))


def skip_ready(lane: str, place: str, most: int) -> Op[tuple[int, str | No, list[Shelved]]]:
    return Op(("skip_ready", lane, place, most), (lane,))


def oldest(lanes: list[str]) -> Op[list[str | No]]:
    return Op(("oldest", lanes), lanes)
