"""Bringing messages back from the spool, into the places that they have had all along."""

import asyncio
from collections.abc import Collection

from messaging.model.counts import INDEX_BYTES
from messaging.store import entries, ops
from messaging.store.shard import Shard
from messaging.store.spool import ops as spool_ops
from messaging.store.spool.edits import Edit
from messaging.store.spool.parts import Extent
from messaging.store.spooling import opening

_PARTS_AT_ONCE = 16
_EXPIRY_LEAD_MS = 1000  # so that a part whose messages expire one by one is not read for each


async def fetch(shard: Shard, lane: str, wanted: list[str], also: Collection[str] = ()) -> int:
    """Bring back those of the tickets that are in the spool, and any of `also` in the same parts.

    Returns how many spills the lane had made. While that holds, none of them has gone again.
    """
    while True:
        found = await opening.locate(shard, lane, wanted)
        fetching = []
        for edit, positions in found.spooled:
            near = edit.contents.positions.keys() & also
            waiting = edit.part.waiting.positions() if near else ()
            chosen = {*positions, *(at for at in waiting if edit.contents.tickets[at] in near)}
            fetching.append((edit, sorted(chosen)))
        if await _fetch_all(shard, fetching):
            return found.spills


async def fetch_first(shard: Shard, lane: str, most_bytes: int, *, lend: bool = False) -> None:
    """Bring back the first ready messages: at least one, and about so many bytes.

    `lend` is for those that this node is about to deliver: see loans.py.
    """
    fetching: list[tuple[Edit, list[int]]] = []
    for shelved in await shard.read(spool_ops.shelf(lane, "<r", _PARTS_AT_ONCE)):
        if not (edit := await opening.open_part(shard, shelved)):
            break
        waiting = edit.part.waiting
        size, positions = waiting.bytes + waiting.count * INDEX_BYTES, waiting.positions()
        if size > most_bytes:
            if fetching:
                break
            positions = positions[: max(len(positions) * most_bytes // size, 1)]
        fetching.append((edit, positions))
        if (most_bytes := most_bytes - size) <= 0:
            break
    await _fetch_all(shard, fetching, shard.policy.loan_ms if lend else 0)


async def attend(shard: Shard, shelved: ops.Shelved, now_ms: int) -> int:
    """Do what time asks of a part. Returns how many bytes it has brought back.

    What is about to fall due or expire is dealt with in Redis.
    """
    edit = await opening.look(shard, shelved)
    if not edit.is_readable and edit.part.waiting:
        await opening.set_aside(shard, edit, edit.part.waiting)
        return 0
    edit.empty([name for name in edit.part.bins if int(name[:13]) <= now_ms])
    positions = []
    if edit.part.waiting:
        dues, expiring = edit.contents.index.dues, edit.contents.expiring
        due_by, expired_by = now_ms + shard.policy.near_ms // 2, now_ms + _EXPIRY_LEAD_MS
        positions = [
            at
            for at in edit.part.waiting.positions()
            if (dues and dues[at] <= due_by) or 0 < expiring.get(at, 0) <= expired_by
        ]
    size = edit.part.waiting.bytes
    await _fetch(shard, edit, positions)
    return size - edit.part.waiting.bytes


async def trim(shard: Shard, untrimmed: ops.Untrimmed) -> None:
    """Finish dropping a lane's oldest messages (EXT-12), which a send could not reach."""
    while blocking := await shard.writer.run(ops.trim(untrimmed)):
        if edit := await opening.open_part(shard, blocking[0]):
            await _fetch(shard, edit, edit.part.waiting.positions())


async def _fetch_all(
    shard: Shard, fetching: list[tuple[Edit, list[int]]], loan_ms: int = 0
) -> bool:
    """The parts are read at once, but go to Redis one by one, so that claims come between them."""
    reads = (opening.read_blobs(shard, edit, its, whole=True) for edit, its in fetching)
    read = zip(fetching, await asyncio.gather(*reads), strict=True)
    return all([await _put_back(shard, edit, its, blobs, loan_ms) for (edit, its), blobs in read])


async def _fetch(shard: Shard, edit: Edit, positions: list[int]) -> bool:
    """With no positions, this only brings the part's record up to date."""
    if not positions:
        return bool(await shard.writer.run(edit.operation()))
    return await _fetch_all(shard, [(edit, positions)])


async def _put_back(
    shard: Shard, edit: Edit, positions: list[int], blobs: dict[Extent, bytes] | None, loan_ms: int
) -> bool:
    if blobs is None:
        return False
    edit.fetch(positions, blobs, loan_ms)
    if not edit.contents.index.dues:  # They are likely to be delivered next, and by this node.
        for entry, its in entries.by_entry(edit.contents.strips(positions)).items():
            stored = opening.content(edit, entry, blobs)
            shard.recent.add(edit.part.lane, entry, entries.unpack(stored, its[0]))
    return bool(await shard.writer.run(edit.operation()))
