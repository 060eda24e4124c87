"""One function for each Lua operation. The file of the same name in lua/ops has its contract."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Generic, Literal, TypeVar

import msgspec

from messaging.model.delivery import Outcome, Receipt, Why
from messaging.model.send import BranchEnd, Removal
from messaging.store import keys

R = TypeVar("R")

Hold = tuple[str, list[str], list[str | Literal[False]] | Literal[False]]  # holder, tickets, marks
Stale = Literal["stale"]
No = Literal[False]


class Op(msgspec.Struct, Generic[R], gc=False):
    """A call whose result is an R, with the lanes, arguments and other keys that it uses."""

    call: tuple[Any, ...]
    lanes: Iterable[str] = ()
    arguments: Sequence[bytes] = ()
    keys: Sequence[str] = ()
    weight: int = 0  # its work beyond its arguments, as so many bytes


class Write(msgspec.Struct, omit_defaults=True, gc=False):
    """A run of messages that enter the same lanes. With no lanes they are only counted."""

    lanes: Sequence[str]
    ranks: list[str]  # the start of each message's ticket
    suffixes: list[str]  # and its end
    bytes: int
    # How many of the messages each entry of the log holds. An entry of n uses n + 1 sequences.
    counts: list[int]
    argument: int  # the entries are the operation's arguments after this one
    history: str = ""  # the history of the topic that they were sent to, which counts them
    due_ms: int = 0
    check: int = 0  # the duplicate check that they must pass, counted from 1
    # A large message is a run by itself, and its entry has only its head. The whole of it is:
    body: int = 0  # this argument,
    body_entry: str = ""  # or this entry of the topics' log.
    shares_body: bool = False  # That is stored in the topics' log, for other queues too.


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


class Send(msgspec.Struct, omit_defaults=True, gc=False):
    writes: list[Write]
    # Its stamp, or those of all the sends that were merged into it.
    senders: Sequence[str] | None = None
    numbers: Sequence[int] | None = None
    merged: bool = False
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


SendResult = Stale | tuple[int, list[str | list[int]]]


def _lanes(receipts: Iterable[Receipt]) -> list[str]:
    return [receipt.lane for receipt in receipts]


def send(
    sends: list[Send],
    arguments: list[bytes],
    lanes: Iterable[str],
    uses_routes: bool = False,
    sources: Collection[Source] = (),
    checked_uids: Collection[str] = (),
    weight: int = 0,
) -> Op[SendResult]:
    """`checked_uids` are the destinations of the duplicate checks, in the order of their keys."""
    id_keys = list(map(keys.duplicates, checked_uids)) if checked_uids else ()
    return Op(("send", uses_routes, sends, sources), lanes, arguments, id_keys, weight)


def note_sources(lane: str, sources: Collection[Source]) -> Op[No]:
    return Op(("note_sources", sources), (lane,))


def sources(lane: str) -> Op[list[tuple[str, str]]]:
    return Op(("sources", lane), (lane,))


def claim(
    lane: str, takers: list[Taker], waiting: int, exclusive: bool
) -> Op[Stale | Literal["grouped", "reserved"] | tuple[int, list[Hold]]]:
    return Op(("claim", lane, takers, waiting, exclusive), (lane,))


def scan(
    lane: str,
    consumer: str,
    epoch: int,
    cursors: dict[str, str],
    returns_seen: int,
    below: str | None,
    limit: int,
) -> Op[tuple[int, bool, bool, list[str], str | No, list[str], int, bool]]:
    return Op(
        ("scan", lane, consumer, epoch, cursors, returns_seen, below or False, limit), (lane,)
    )


def claim_chosen(
    lane: str, epoch: int, takers: list[Choice], exclusive: bool
) -> Op[Stale | Literal["reserved"] | list[Hold]]:
    return Op(("claim_chosen", lane, epoch, takers, exclusive), (lane,))


def settle(receipts: list[Receipt], outcome: Outcome) -> Op[list[str]]:
    return Op(("settle", receipts, outcome), _lanes(receipts))


def release(receipts: list[Receipt], why: Why, due_ms: int = 0) -> Op[int]:
    return Op(("release", receipts, why, due_ms), _lanes(receipts))


def reclaim(lane: str, prefix: str, cursor: str) -> Op[str]:
    return Op(("reclaim", lane, prefix, cursor), (lane,))


def disown(lane: str, prefix: str, cursor: str) -> Op[str]:
    return Op(("disown", lane, prefix, cursor), (lane,))


def tend(lane: str, at_ms: int, *, postponed_ms: int = 0) -> Op[list[str]]:
    return Op(("tend", lane, at_ms, postponed_ms), (lane,))


def remove(lane: str, tickets: Iterable[str], outcome: Outcome, bin_: str | None = None) -> Op[int]:
    return Op(("remove", lane, set(tickets), outcome, bin_ or False), (lane,))


def restore(lane: str, bin_: str) -> Op[int]:
    return Op(("restore", lane, bin_), (lane,))


def empty_bin(lane: str, bin_: str | None) -> Op[int]:
    return Op(("empty_bin", lane, bin_ or False), (lane,))


def hasten(lane: str, tickets: Iterable[str]) -> Op[int]:
    return Op(("hasten", lane, set(tickets)), (lane,))


def adopt(lane: str, history: str, items: list[Adoption]) -> Op[No]:
    return Op(("adopt", lane, history, items), (lane, history))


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
    return Op(("prepare", xid, record, receipts, holder), _lanes(receipts), (sends,))


def undo_branch(
    xid: str, record: str, receipts: list[Receipt], holder: str | None
) -> Op[Literal["ok", "no_branch"]]:
    return Op(("undo_branch", xid, record, receipts, holder or False), _lanes(receipts))


def locate(
    lane: str, tickets: list[str]
) -> Op[tuple[list[int | No], list[str | No], list[str | No]]]:
    return Op(("locate", lane, tickets), (lane,))


def page_delayed(lane: str, due_ms: int, ticket: str, limit: int) -> Op[list[str]]:
    return Op(("page_delayed", lane, due_ms, ticket, limit), (lane,))


def oldest(lanes: list[str]) -> Op[list[str | No]]:
    return Op(("oldest", lanes), lanes)
