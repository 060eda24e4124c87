"""One function for each Lua operation. The file of the same name in lua/ops has its contract.

Those that only the spool needs are in spool/ops.py.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Generic, Literal, TypeVar

import msgspec

from messaging.model import strips
from messaging.model.delivery import Outcome, Receipt, Why
from messaging.model.send import BranchEnd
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
    keys: Sequence[str] = ()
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


class Check(msgspec.Struct, gc=False):
    """That a destination has not seen a duplicate id (EXT-10)."""

    key: int  # which of the operation's keys has the destination's ids, counted from 1
    id: str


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
    branch: BranchEnd | None = None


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


class Choice(msgspec.Struct, gc=False):
    consumer: str
    tickets: list[str]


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
SendResult = Stale | tuple[int, list[str | list[int]], list[Untrimmed]]


def _lanes(receipts: Iterable[Receipt]) -> list[str]:
    return [receipt.lane for receipt in receipts]


def holdings(receipts: Iterable[Receipt]) -> list[Holding]:
    return [
        Holding(r.lane, r.holder, strips.of_tickets(r.tickets) if r.holder else r.tickets)
        for r in receipts
    ]


def send(
    sends: list[Send],
    arguments: list[bytes],
    blobs: list[bytes],
    lanes: Iterable[str],
    uses_routes: bool = False,
    sources: Collection[Source] = (),
    checked_uids: Collection[str] = (),
    weight: int = 0,
) -> Op[SendResult]:
    """`checked_uids` are the destinations of the duplicate checks, in the order of their keys."""
    id_keys = list(map(keys.duplicates, checked_uids)) if checked_uids else ()
    return Op(("send", uses_routes, sends, sources), lanes, arguments, id_keys, weight, blobs)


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


def release(receipts: list[Receipt], why: Why, due_ms: int = 0) -> Op[int]:
    return Op(("release", holdings(receipts), why, due_ms), _lanes(receipts))


def reclaim(lane: str, prefix: str, cursor: str) -> Op[str]:
    return Op(("reclaim", lane, prefix, cursor), (lane,))


def disown(lane: str, prefix: str, cursor: str) -> Op[str]:
    return Op(("disown", lane, prefix, cursor), (lane,))


def tend(lane: str, at_ms: int, *, postponed_ms: int = 0) -> Op[tuple[list[str], list[Shelved]]]:
    return Op(("tend", lane, at_ms, postponed_ms), (lane,))


def remove(lane: str, tickets: Iterable[str], outcome: Outcome, bin_: str | None = None) -> Op[int]:
    return Op(("remove", lane, set(tickets), outcome, bin_ or False), (lane,))


def note_restoring(lane: str, for_ms: int) -> Op[No]:
    return Op(("note_restoring", lane, for_ms), (lane,))


def restore(lane: str, bin_: str) -> Op[int]:
    return Op(("restore", lane, bin_), (lane,))


def empty_bin(lane: str, bin_: str | None) -> Op[int]:
    return Op(("empty_bin", lane, bin_ or False), (lane,))


def hasten(lane: str, tickets: Iterable[str]) -> Op[int]:
    return Op(("hasten", lane, set(tickets)), (lane,))


def adopt(lane: str, history: str, items: list[Adoption], spills: int) -> Op[Stale | No]:
    return Op(("adopt", lane, history, items, spills), (lane, history))


def end_replay(lane: str) -> Op[No]:
    return Op(("adopt", lane, False), (lane,))


def seal(lanes: list[str], most: int | None, for_ms: int) -> Op[int]:
    return Op(("seal", lanes, most is not None and most, for_ms), lanes)


def unseal(lanes: list[str]) -> Op[No]:
    return Op(("unseal", lanes), lanes)


def amend(
    changes: list[tuple[str, str | No]],
    affects: Literal["routes", "catalog"] | None,
    replaying: list[str],
    doomed: list[str],
    dropped_uids: list[str],
) -> Op[Literal["stale", "ok"]]:
    call = ("amend", changes, affects or False, replaying, doomed, len(dropped_uids))
    return Op(call, replaying + doomed, keys=list(map(keys.duplicates, dropped_uids)))


def snapshot() -> Op[tuple[int, list[str]]]:
    return Op(("snapshot",))


def renew(lease_ms: int, horizon_ms: int) -> Op[tuple[list[str], list[str]]]:
    return Op(("renew", lease_ms, horizon_ms))


def fence(node: str, *, force: bool, cleared: bool = False) -> Op[bool]:
    return Op(("fence", node, force, cleared))


def forget_senders(
    names: Collection[str] = (), cursor: str | None = None, before_ms: int = 0
) -> Op[str]:
    return Op(("forget_senders", names, cursor or False, before_ms))


def note(name: str) -> Op[No]:
    return Op(("note", name))


def lease(lane: str, ticket: str, holder: str, lease_holder: str, for_ms: int) -> Op[int | No]:
    return Op(("lease", lane, ticket, holder, lease_holder, for_ms), (lane,))


def end_leases(names: list[str]) -> Op[list[str]]:
    return Op(("end_leases", names))


def prepare(
    xid: str, record: str, sends: bytes, receipts: list[Receipt], holder: str
) -> Op[Literal["ok", "known", "not_held"]]:
    return Op(("prepare", xid, record, holdings(receipts), holder), _lanes(receipts), (sends,))


def undo_branch(
    xid: str, record: str, receipts: list[Receipt], holder: str | None
) -> Op[Literal["ok", "no_branch"]]:
    return Op(("undo_branch", xid, record, holdings(receipts), holder or False), _lanes(receipts))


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
