"""Deleting waiting messages, and undoing that. Those in the spool stay there meanwhile."""

from messaging.model.delivery import Outcome
from messaging.model.stored import STEP
from messaging.model.timeline import NOBODY, Note
from messaging.store import ops
from messaging.store.shard import Shard
from messaging.store.spool import ops as spool_ops
from messaging.store.spooling import opening
from waypost.errors import IllegalState

_RESTORING_MS = 20_000  # after its last step, time enough for another runner to take an undo over


async def remove(
    shard: Shard,
    lane: str,
    wanted: list[str],
    outcome: Outcome,
    bin_: str | None = None,
    note: Note = NOBODY,
) -> int:
    """Delete those of at most STEP distinct tickets that wait. Returns how many there were."""
    run, count = shard.writer.run, 0
    while wanted:
        count += (removed := await run(ops.remove(lane, wanted, outcome, bin_, note)))
        if removed == len(wanted):
            break
        found = await opening.locate(shard, lane, wanted)
        left = set(found.dues)
        for edit, positions in found.spooled:
            edit.remove(positions, outcome, bin_)
            if await run(edit.operation(note)):
                count += len(positions)
                left.difference_update(edit.contents.tickets[at] for at in positions)
        wanted = list(left)
    return count


async def restore(shard: Shard, lane: str, bin_: str, note: Note = NOBODY) -> int:
    """One step of putting a bin's messages back in their places. Returns how many; 0 at the end.

    Parts return in no particular order, so the lane's consumers wait until the last is back.
    """
    run, first_part = shard.writer.run, spool_ops.shelf(lane, f"b{bin_}|", 1)
    if not await shard.read(first_part):
        return await run(ops.restore(lane, bin_, note))
    await run(ops.note_restoring(lane, _RESTORING_MS))
    count = await run(ops.restore(lane, bin_, note)) or await _restore_part(shard, lane, bin_, note)
    if not await shard.read(first_part):
        await run(ops.note_restoring(lane, 0))
    return count


async def _restore_part(shard: Shard, lane: str, bin_: str, note: Note) -> int:
    limit = 1
    while listed := await shard.read(spool_ops.shelf(lane, f"b{bin_}|", limit)):
        for shelved in listed:
            if (edit := await opening.look(shard, shelved)).is_readable:
                count = edit.restore(bin_)
                if await shard.writer.run(edit.operation(note)):
                    return count
                break
        else:
            if len(listed) < limit or limit > STEP:
                raise IllegalState(
                    f"The rest cannot be restored: the segment {edit.part.segment} is damaged."
                )
            limit *= 10
    return 0


async def empty(shard: Shard, lane: str, bin_: str | None) -> int:
    """One step of deleting a bin, or with None all the trash, for good. Returns how many went."""
    if count := await shard.writer.run(ops.empty_bin(lane, bin_)):
        return count
    while listed := await shard.read(spool_ops.shelf(lane, f"b{bin_}|" if bin_ else "b", 1)):
        edit = await opening.look(shard, listed[0])
        count = edit.empty([bin_] if bin_ else list(edit.part.bins))
        if await shard.writer.run(edit.operation()):
            return count
    return 0
