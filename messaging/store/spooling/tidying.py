"""Giving the spool's space back, and looking after damaged segments."""

import logging

import msgspec
from msgspec.structs import replace

from messaging.model.stored import STEP
from messaging.store import keys
from messaging.store.ops import Shelved
from messaging.store.spool import ops, parts
from messaging.store.spool.edits import Edit
from messaging.store.spool.parts import Extent, Some, Stowed
from messaging.store.spool.segments import Draft
from messaging.store.spooling import opening
from messaging.store.spooling.segment_writer import store_draft
from messaging.store.store import Store

logger = logging.getLogger(__name__)

_REVIEWS_A_CALL = 100


async def collect(store: Store) -> None:
    """Delete the segments that nothing needs, and rewrite those that are mostly unused."""
    if not await store.ask("ZRANGE", keys.SEGMENT_REVIEWS, 0, 0):
        return
    has_more = True
    while has_more:
        op = ops.review_segments(_REVIEWS_A_CALL, store.policy.quiet_ms)
        unlisted, thinned = await store.writer.run(op)
        for name in unlisted:
            await store.segments.delete(name)
        for name in thinned:
            await _rewrite_if_sparse(store, name)
        has_more = len(unlisted) + len(thinned) == _REVIEWS_A_CALL


async def sweep(store: Store) -> None:
    """Compare the files with the list: delete the orphans, and examine what is missing or cut."""
    sizes = await store.segments.sizes()
    names = list(sizes)
    for start in range(0, len(names), STEP):
        for name in await store.writer.run(ops.unlisted_segments(names[start : start + STEP])):
            await store.segments.delete(name)
    cursor = None
    while cursor != b"0":
        cursor, flat = await store.ask("HSCAN", keys.SEGMENTS, cursor or 0, "COUNT", STEP)
        for field, record in zip(flat[::2], flat[1::2], strict=True):
            if not field.endswith(b"#") and sizes.get(field.decode()) != _decode(record).size:
                await _examine(store, field.decode())


async def mend(store: Store, name: str) -> None:
    """Put back in their places those of a damaged segment's messages that can be read again."""
    for shelved in await _parts_of(store, name):
        if not parts.decode(shelved[1]).unreadable:
            continue
        edit = await opening.look(store, shelved, afresh=True)
        lost = edit.part.unreadable.positions() if edit.part.unreadable else []
        readable = []
        if edit.is_readable:
            blobs = await store.segments.read(name, opening.extents(edit, lost))
            readable = [at for at in lost if opening.extents(edit, [at]) <= blobs.keys()]
        if readable:
            edit.mend(readable)
            await store.writer.run(edit.operation())
    if await store.writer.run(ops.clear_damage(name)):
        logger.info("The segment %s can be read again.", name, extra={"action": "spool.mended"})


async def unreadable(store: Store, name: str) -> dict[str, int]:
    """How many messages each lane has set aside in a segment."""
    found: dict[str, int] = {}
    for shelved in await _parts_of(store, name):
        if (part := parts.decode(shelved[1])).unreadable:
            found[part.lane] = found.get(part.lane, 0) + part.unreadable.count
    return found


async def give_up(store: Store, name: str) -> int:
    """Delete for good the messages that were set aside in a segment. Returns how many."""
    count = 0
    while damaged := [p for p in await _parts_of(store, name) if parts.decode(p[1]).unreadable]:
        for shelved in damaged:
            edit = await opening.look(store, shelved)
            lost = edit.give_up()
            count += lost if await store.writer.run(edit.operation()) else 0
    await store.writer.run(ops.clear_damage(name))
    return count


def _decode(record: bytes) -> ops.Segment:
    return msgspec.json.decode(record, type=ops.Segment)


async def _parts_of(store: Store, name: str) -> list[Shelved]:
    record = await store.ask("HGET", keys.SEGMENTS, name)
    ids, found = _decode(record).parts if record else [], []
    for start in range(0, len(ids), STEP):
        some = ids[start : start + STEP]
        flat = await store.ask(
            "HMGET", keys.PARTS, *(f for each in some for f in (each, each + "-"))
        )
        for part_id, its, left in zip(some, flat[::2], flat[1::2], strict=True):
            if its and parts.decode(its).segment == name:
                found.append((part_id, its.decode(), (left or b"").decode()))
    return found


async def _examine(store: Store, name: str) -> None:
    """Set aside what cannot be read, before any consumer comes to it."""
    for shelved in await _parts_of(store, name):
        edit = await opening.look(store, shelved, afresh=True)
        if edit.part.waiting and edit.is_readable:
            await opening.read_blobs(store, edit, edit.part.waiting.positions(), whole=True)
        elif edit.part.waiting:
            await opening.set_aside(store, edit, edit.part.waiting)


async def _rewrite_if_sparse(store: Store, name: str) -> None:
    edits = [await opening.look(store, shelved) for shelved in await _parts_of(store, name)]
    record = await store.ask("HGET", keys.SEGMENTS, name)
    if not (record and edits) or any(e.part.unreadable or not e.is_readable for e in edits):
        return
    needed = [opening.extents(edit, _in_use(edit).positions()) for edit in edits]
    extents = set[Extent]().union(*needed)
    if 2 * sum(e.length for e in extents | {e.part.index for e in edits}) > _decode(record).size:
        return
    if len(blobs := await store.segments.read(name, extents)) < len(extents):
        await _examine(store, name)
        return

    draft = Draft()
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
        await store_draft(store, draft, list(indexes))
        # A part may have lost messages meanwhile, but has gained none.
        for shelved in await _parts_of(store, name):
            if shelved[0] in indexes and (edit := await opening.look(store, shelved)).is_readable:
                edit.move(draft.name, indexes[edit.id])
                if not edit.part.unreadable:
                    await store.writer.run(edit.operation())
    finally:
        await store.writer.run(ops.end_segment(draft.name))


def _in_use(edit: Edit) -> Some:
    return sum(edit.part.bins.values(), edit.part.waiting)
