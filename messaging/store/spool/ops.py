"""The Lua operations that only the spool needs. Their files in lua/ops have the contracts."""

from typing import Literal

import msgspec

from messaging.store import keys
from messaging.store.ops import No, Op, Shelved

Changed = bool | Literal["newly damaged"]


class NewPart(msgspec.Struct, gc=False):
    id: str
    segment: str
    record: str
    items: list[str]
    attend_ms: int
    strips: list[str]
    dues: list[int]


class FetchedEntry(msgspec.Struct, array_like=True, gc=False):
    id: str
    tickets: int  # that come back and name it
    is_shared: bool  # whether other tickets could have kept it in Redis
    blob: int | str  # among the operation's, counted from 1; or the Pointer of one that is lent
    whole_blob: int
    patch: str


class Fetched(msgspec.Struct, gc=False):
    strips: list[str]
    dues: list[int]
    entries: list[FetchedEntry]
    loan_ms: int


class PartChange(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    old_record: str
    old_left: str
    old_items: list[str]
    counts: dict[str, int]  # what to add to each of the lane's
    record: str | None = None  # None deletes the part
    items: list[str] | None = None
    attend_ms: int = 0
    new_segment: str = ""
    # Strips that stop being part of the lane, that are gone for good, and that are restored.
    leaving: list[str] | None = None
    erased: list[str] | None = None
    entering: list[str] | None = None
    # Strips that cannot be read, and that can be again. No last value replaces the former.
    unreadable: list[str] | None = None
    mended: list[str] | None = None
    damage: str = ""  # what is wrong with its segment
    restarts_scans: bool = False
    fetched: Fetched | None = None
    note: str = ""  # for the timeline, of those that leave or are restored


class Segment(msgspec.Struct):
    """A segment's record."""

    size: int
    parts: list[str]  # all that have been made of it


def spillable(
    lane: str, front: str, after: int, last: int, limit: int
) -> Op[tuple[list[str], int]]:
    return Op(("spillable", lane, front, after, last, limit), (lane,))


def spill(lane: str, part: NewPart) -> Op[int]:
    return Op(("spill", lane, part), (lane,), weight=1000 * len(part.strips))


def change_part(lane: str, change: PartChange, blobs: list[bytes]) -> Op[Changed]:
    its_keys = keys.DAMAGED, keys.LOANS
    return Op(("change_part", lane, change), (lane,), keys=its_keys, blobs=blobs)


def due_loans(limit: int) -> Op[list[str]]:
    return Op(("due_loans", limit), keys=(keys.LOANS,))


def repay(
    lane: str, loan: str, repaid: list[tuple[str, str]], blobs: list[bytes], postponed_ms: int
) -> Op[No]:
    return Op(("repay", lane, loan, repaid, postponed_ms), (lane,), keys=(keys.LOANS,), blobs=blobs)


def list_part(segment: str, part_id: str) -> Op[No]:
    return Op(("list_part", segment, part_id))


def shelf(lane: str, prefix: str, limit: int) -> Op[list[Shelved]]:
    return Op(("shelf", lane, prefix, limit), (lane,))


def begin_segment(name: str, segment: Segment, review_ms: int) -> Op[No]:
    record = msgspec.json.encode(segment).decode()
    return Op(("begin_segment", name, record, segment.size, review_ms))


def end_segment(name: str) -> Op[No]:
    return Op(("end_segment", name))


def review_segments(limit: int, quiet_ms: int) -> Op[tuple[list[str], list[str]]]:
    return Op(("review_segments", limit, quiet_ms), keys=(keys.KEEP_SPOOL, keys.DAMAGED))


def unlisted_segments(names: list[str]) -> Op[list[str]]:
    return Op(("unlisted_segments", names))


def clear_damage(name: str) -> Op[bool]:
    return Op(("clear_damage", name), keys=(keys.DAMAGED,))
