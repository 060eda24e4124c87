"""One function for each Lua operation. The file of the same name in lua/ops has its contract."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Generic, Literal, TypeVar

import msgspec

from messaging.store.bundles import pack

STEP = 1000  # the most tickets that one bounded operation handles

R = TypeVar("R")

Receipt = tuple[str, str, list[str]]  # lane, holder, tickets
Hold = tuple[str, list[str], list[str | Literal[False]] | Literal[False]]  # holder, tickets, marks
Outcome = Literal["acknowledged", "expired", "dead", "removed"]
Why = Literal["unseen", "failed", "crashed", "orphaned", "excused"]
Source = tuple[str, str, str]  # a subscription's lane, and the uid and name of a topic that fed it
Stale = Literal["stale"]
No = Literal[False]


class Op(msgspec.Struct, Generic[R], gc=False):
    """A call whose result is an R, with the lanes, arguments and other keys that it uses."""

    call: tuple[Any, ...]
    lanes: Iterable[str] = ()
    arguments: Sequence[bytes] = ()
    keys: Sequence[str] = ()
    weight: int = 0  # its work beyond its arguments, as so many bytes


def _lanes(receipts: Iterable[Receipt]) -> list[str]:
    return [receipt[0] for receipt in receipts]


def send(
    sends: list[Any],
    uses_routes: bool,
    sources: Collection[Source],
    lanes: set[str],
    payloads: list[bytes],
    keys: list[str],
    weight: int,
) -> Op[Stale | tuple[int, list[str | list[int]]]]:
    return Op(("send", uses_routes, sends, sources), lanes, payloads, keys, weight)


def note_sources(lane: str, sources: Collection[Source]) -> Op[No]:
    return Op(("note_sources", sources), (lane,))


def sources(lane: str) -> Op[list[tuple[str, str]]]:
    return Op(("sources", lane), (lane,))


def append(
    lane: str,
    uses_routes: bool,
    stamps: list[str | int],
    bundles: list[list[bytes]],
    ranks: list[str],
    suffixes: list[str],
    size: int,
) -> Op[int | No]:
    names, numbers, counts = stamps[::2], stamps[1::2], list(map(len, bundles))
    call = ("append", lane, uses_routes, names, numbers, counts, ranks, suffixes, size)
    return Op(call, (lane,), list(map(pack, bundles)))


def claim(
    lane: str, takers: list[tuple[str, int, int]], waiting: int, exclusive: bool
) -> Op[Stale | Literal["grouped", "reserved"] | tuple[int, list[Hold]]]:
    return Op(("claim", lane, takers, waiting, exclusive), (lane,))


def scan(
    lane: str,
    consumer: str,
    epoch: int,
    cursors: dict[str, str],
    mark: int,
    below: str | None,
    limit: int,
) -> Op[tuple[int, bool, bool, list[str], str | No, list[str], int, bool]]:
    return Op(("scan", lane, consumer, epoch, cursors, mark, below or False, limit), (lane,))


def claim_chosen(
    lane: str, epoch: int, takers: list[tuple[str, list[str]]], exclusive: bool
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


def adopt(lane: str, history: str, items: list[tuple[str, str, int]]) -> Op[No]:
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
    deleted_keys: list[str],
) -> Op[Literal["stale", "ok"]]:
    call = ("amend", changes, affects or False, replaying, doomed, len(deleted_keys))
    return Op(call, replaying + doomed, keys=deleted_keys)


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
