"""Giving the spool's space back, and looking after damaged segments."""

import logging

import msgspec
from msgspec.structs import replace

from messaging.model.stored import STEP
from messaging.model.timeline import Note
from messaging.store.link import hash_fields
from messaging.store.ops import Shelved
from messaging.store.shard import Shard
from messaging.store.spool import ops, parts
from messaging.store.spool.edits import Edit
from messaging.store.spool.parts import Extent, Some, Stowed
from messaging.store.spool.segments import Draft
from messaging.store.spooling import opening
from messaging.store.spooling.segment_writer import store_draft

logger = logging.getLogger(__name__)

_REVIEWS_A_CALL = 100


async def collect(shard: Shard) -> None:
    """Delete the segments that nothing needs, and rewrite those that are mostly unused."""
    if not await shard.ask("ZRANGE", shard.keys.segment_reviews, 0, 0):
        return
    has_more = True
    while has_more:
        op = ops.review_segments(_REVIEWS_A_CALL, shard.policy.quiet_ms)
        unlisted, thinned = await shard.writer.run(op)
        for name in unlisted:
            await shard.segments.delete(name)
        for name in thinned:
            await _rewrite_if_sparse(shard, name)
        has_more = len(unlisted) + len(thinned) == _REVIEWS_A_CALL


async def sweep(shard: Shard) -> None:
    """Compare the files with the list: delete the orphans, and examine what is missing or cut."""
    sizes = await shard.segments.sizes(shard.number)
    names = list(sizes)
    for start in range(0, len(names), STEP):
        for name in await shard.writer.run(ops.unlisted_segments(names[start : start + STEP])):
            await shard.segments.delete(name)
    for field, record in (await hash_fields(shard.ask, shard.keys.segments)).items():
        if not field.endswith("#") and sizes.get(field) != _decode(record).size:
            await examine(shard, field)


async def mend(shard: Shard, name: str) -> None:
    """Put back in their places those of a damaged segment's messages that can be read again."""
    for shelved in await _parts_of(shard, name):
        if not parts.decode(shelved[1]).unreadable:
            continue
        edit = await opening.look(shard, shelved, afresh=True)
        lost = edit.part.unreadable.positions() if edit.part.unreadable else []
        readable = []
        if edit.is_readable:
            blobs = await shard.segments.read(name, opening.extents(edit, lost))
            readable = [at for at in lost if opening.extents(edit, [at]) <= blobs.keys()]
        if readable:
            edit.mend(readable)
            await shard.writer.run(edit.operation())
    if await shard.writer.run(ops.clear_damage(name)):
        logger.info("The segment %s can be read again.", name, extra={"action": "spool.mended"})


async def unreadable(shard: Shard, name: str) -> dict[str, int]:
    """How many messages each lane has set aside in a segment."""
    found: dict[str, int] = {}
    for shelved in await _parts_of(shard, name):
        if (part := parts.decode(shelved[1])).unreadable:
            found[part.lane] = found.get(part.lane, 0) + part.unreadable.count
    return found


async def give_up(shard: Shard, name: str, note: Note) -> int:
    """Delete for good the messages that were set aside in a segment. Returns how many."""
    count = 0
    while damaged := [p for p in await _parts_of(shard, name) if parts.decode(p[1]).unreadable]:
        for shelved in damaged:
            edit = await opening.look(shard, shelved)
            lost = edit.give_up()
            count += lost if await shard.writer.run(edit.operation(note)) else 0
    await shard.writer.run(ops.clear_damage(name))
    return count


def _decode(record: bytes) -> ops.Segment:
    return msgspec.json.decode(record, type=ops.Segment)


async def _parts_of(shard: Shard, name: str) -> list[Shelved]:
    record = await shard.ask("HGET", shard.keys.segments, name)
    ids, found = _decode(record).parts if record else [], []
    for start in range(0, len(ids), STEP):
        some = ids[start : start + STEP]
        flat = await shard.ask(
            "HMGET", shard.keys.parts, *(f for each in some for f in (each, each + "-"))
        )
        for part_id, its, left in zip(some, flat[::2], flat[1::2], strict=True):
            if its and parts.decode(its).segment == name:
                found.append((part_id, its.decode(), (left or b"").decode()))
    return found


async def examine(shard: Shard, name: str) -> None:
    """Set aside what cannot be read, before any consumer comes to it."""
    for shelved in await _parts_of(shard, name):
        edit = await opening.look(shard, shelved, afresh=True)
        if edit.part.waiting and edit.is_readable:
            await opening.read_blobs(shard, edit, edit.part.waiting.positions(), whole=True)
        elif edit.part.waiting:
            await opening.set_aside(shard, edit, edit.part.waiting)


async def _rewrite_if_sparse(shard: Shard, name: str) -> None:
    edits = [await opening.look(shard, shelved) for shelved in await _parts_of(shard, name)]
    record = await shard.ask("HGET", shard.keys.segments, name)
    if not (record and edits) or any(e.part.unreadable or not e.is_readable for e in edits):
        return
    needed = [opening.extents(edit, _in_use(edit).positions()) for edit in edits]
    extents = set[Extent]().union(*needed)
    old_indexes = {edit.part.index for edit in edits if edit.part.index}
    if 2 * sum(each.length for each in extents | old_indexes) > _decode(record).size:
        return
    if len(blobs := await shard.segments.read(name, extents)) < len(extents):
        await examine(shard, name)
        return

    draft = Draft(shard.number)
    moved = {extent: draft.add(blobs[extent]) for extent in sorted(extents)}
    indexes = {}
    for edit, its in zip(edits, needed, strict=True):
        entries = {
            entry: Stowed(moved[old.head], old.whole and moved[old.whole], old.patch)
            for entry, old in edit.contents.index.entries.items()
            if old.head in its and (old.whole is None or old.whole in its)
        }
        indexes[edit.id] = draft.add_index(replace(edit.contents.index, entries=entries))
    try:
        await store_draft(shard, draft, list(indexes))
        # A part may have lost messages meanwhile, but has gained none.
        for shelved in await _parts_of(shard, name):
            if shelved[0] in indexes and (edit := await opening.look(shard, shelved)).is_readable:
                edit.move(draft.name, indexes[edit.id])
                if not edit.part.unreadable:
                    await shard.writer.run(edit.operation())
    finally:
        await shard.writer.run(ops.end_segment(draft.name))


def _in_use(edit: Edit) -> Some:
    return sum(edit.part.bins.values(), edit.part.waiting)
