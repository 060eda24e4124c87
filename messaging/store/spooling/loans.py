"""Entries that are back in Redis while their bytes are still only in the spool.

Writing and syncing a message's bytes once more is a waste when it is acknowledged a moment later.
So a fetch for a fast consumer only *lends* its entries: each points into its segment, which a
*loan* keeps from being collected, and the node delivers what it has just read. When the loan falls
due, any entry that is left gets its bytes after all. Nothing depends on a segment for long, then.

If lent bytes cannot be read, their messages are *recalled* into a part of that segment. From there
on the rules for a damaged spool, or one that is out of reach, apply to them as to any others.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

from messaging.model import tickets
from messaging.model.delivery import Receipt, Why
from messaging.model.errors import SpoolFailed
from messaging.model.stored import is_prepared
from messaging.store import entries, ops
from messaging.store.entries import Content, Location
from messaging.store.shard import Shard
from messaging.store.spool import ops as spool_ops
from messaging.store.spool.parts import Stowed
from messaging.store.spooling import tidying
from messaging.store.spooling.segment_writer import indexes_of, new_part
from messaging.store.spooling.spilling import ready_pages
from messaging.store.writer import ignore

_LOANS_A_CALL = 100
_POSTPONED_MS = 3000  # between tries at a loan whose bytes cannot be read


def record(segment: str, lane: str, name: str, lent: Iterable[int]) -> str:
    """As loans.lua has it."""
    return " ".join((segment, lane, name, *map(str, lent)))


async def read(
    shard: Shard, lane: str, located: dict[int, Location], wanted: Sequence[str], *, claimed: bool
) -> dict[int, Content]:
    """Those of the entries that are lent, for the `wanted` tickets. Leaves out the unreadable.

    `claimed` says that the caller holds them, and has shown them to nobody yet.
    """
    if not (lent := {entry: at for entry, at in located.items() if at.lent}):
        return {}
    try:
        found = await _read(shard, lent)
    except SpoolFailed:
        # Other holders have the bytes already, and may well acknowledge them.
        await _recall(shard, lane, lent, wanted, "unseen" if claimed else None)
        raise
    if unread := [entry for entry in lent if entry not in found]:
        # A loan that was repaid meanwhile may have let its segment go.
        now = await entries.locate(shard, lane, unread)
        if damaged := {entry: at for entry, at in now.items() if at == lent[entry]}:
            await _recall(shard, lane, damaged, wanted, "unseen" if claimed else "orphaned")
            for segment in _by_segment(damaged):
                await tidying.examine(shard, segment)
        changed = {entry: at for entry, at in now.items() if entry not in damaged}
        found |= await entries.read(shard, lane, changed, whole=True)
        found |= await read(shard, lane, changed, wanted, claimed=claimed)
    return found


async def repay_due(shard: Shard) -> None:
    has_more = True
    while has_more:
        due = await shard.read(spool_ops.due_loans(_LOANS_A_CALL))
        has_more, ending = len(due) == _LOANS_A_CALL, []
        for loan in due:
            _, lane, _, *listed = loan.split()
            located = await entries.locate(shard, lane, list(map(int, listed)))
            lent = {entry: at for entry, at in located.items() if at.lent}
            found = await read(shard, lane, lent, (), claimed=False)
            repaid = [(str(entry), str(lent[entry].lent)) for entry in found]
            blobs = [content.head for content in found.values()]
            op = spool_ops.repay(lane, loan, repaid, blobs, _POSTPONED_MS)
            if blobs:  # One at a time, so that claims come between them.
                await shard.writer.run(op)
            else:
                ending.append(op)
        await asyncio.gather(*map(shard.writer.run, ending))


def _by_segment(lent: dict[int, Location]) -> dict[str, dict[int, Stowed]]:
    found: dict[str, dict[int, Stowed]] = defaultdict(dict)
    for entry, at in lent.items():
        assert at.lent
        found[at.lent.segment][entry] = Stowed(at.lent.extent, None, at.patch)
    return found


async def _read(shard: Shard, lent: dict[int, Location]) -> dict[int, Content]:
    found: dict[int, Content] = {}
    for segment, its in _by_segment(lent).items():
        blobs = await shard.segments.read(segment, (stowed.head for stowed in its.values()))
        found |= {
            e: Content(blobs[s.head], None, s.patch) for e, s in its.items() if s.head in blobs
        }
    return found


async def _recall(
    shard: Shard, lane: str, lent: dict[int, Location], wanted: Sequence[str], why: Why | None
) -> None:
    """Make parts of the entries' ready messages, and of those `wanted` that are delayed.

    With `why`, those `wanted` that are held are taken from their holders to go with them.
    """
    pages = ready_pages(shard, lane, "", min(lent) - 1, max(lent))
    items = [item async for page in pages for item in page]
    wanted = [ticket for ticket in wanted if tickets.entry(ticket) in lent]
    dues, holders, *_ = await shard.read(ops.locate(lane, wanted))
    receipts = []
    for ticket, due_ms, holder in zip(wanted, dues, holders, strict=True):
        if due_ms:
            items.append((ticket, due_ms))
        elif why and holder and not is_prepared(holder):
            receipts.append(Receipt(lane, holder, [ticket]))
            items.append((ticket, 0))
    items = sorted(set(items), key=lambda item: item[::-1])
    # These go to Redis together, so that nobody claims a message between them.
    steps = [shard.writer.run(ops.release(receipts, why))] if why and receipts else []
    for segment, stowed in _by_segment(lent).items():
        its = [item for item in items if tickets.entry(item[0]) in stowed]
        for index in indexes_of(shard.policy, its, stowed):
            part = new_part(shard, lane, segment, index, None)
            shard.writer.submit(spool_ops.list_part(segment, part.id), ignore)
            steps.append(shard.writer.run(spool_ops.spill(lane, part)))
    await asyncio.gather(*steps)
