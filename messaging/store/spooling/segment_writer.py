"""Writes waiting messages to a segment, and only then has Redis swap them for parts."""

import asyncio
import secrets
from collections.abc import Iterator
from itertools import groupby

from messaging.model import strips, tickets
from messaging.model.spooling import SpoolPolicy
from messaging.store import entries
from messaging.store.shard import Shard
from messaging.store.spool import ops
from messaging.store.spool.parts import Contents, Extent, Index, Part, Stowed
from messaging.store.spool.segments import Draft

_WRITING_MS = 300_000  # after which a segment that no part names is taken for a dead node's
_READ_BYTES = 512 * 1024  # from Redis at a time, so that neither it nor the node is kept for long

Item = tuple[str, int]  # a strip, and its due time or 0


async def store_draft(shard: Shard, draft: Draft, part_ids: list[str]) -> None:
    """List a segment and write it. End it once the parts have been made, or have failed."""
    segment = ops.Segment(draft.size, part_ids)
    await shard.writer.run(ops.begin_segment(draft.name, segment, _WRITING_MS))
    await shard.segments.write(draft.name, draft.pieces)


class SegmentWriter:
    """An entry or a blob that several of its lanes hold is written once."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._draft = Draft(shard.number)
        self._stowed: dict[str, dict[int, Stowed]] = {}  # by log and entry
        self._blobs: dict[int, Extent] = {}  # by their numbers in Redis
        self._parts: list[tuple[str, ops.NewPart]] = []

    @property
    def size(self) -> int:
        return self._draft.size

    async def add(self, lane: str, items: list[Item]) -> bool:
        """Add items in their order. Returns whether any queue shares their blobs."""
        stowed = self._stowed.setdefault(self._shard.keys.log(lane), {})
        by_entry = entries.by_entry(strip for strip, _ in items)
        if unread := [entry for entry in by_entry if entry not in stowed]:
            located = await entries.locate(self._shard, lane, unread)
            for portion in _in_portions(unread, by_entry):
                stowed |= await self._stow(lane, {entry: located[entry] for entry in portion})
        kept = [item for item in items if tickets.entry(item[0]) in stowed]
        for index in indexes_of(self._shard.policy, kept, stowed):
            extent = self._draft.add_index(index)
            self._parts.append((lane, new_part(self._shard, lane, self._draft.name, index, extent)))
        return any(stowed[entry].patch for entry in by_entry if entry in stowed)

    async def finish(self) -> int:
        """Returns how many messages have left Redis."""
        if not self._parts:
            return 0
        run = self._shard.writer.run
        try:
            await store_draft(self._shard, self._draft, [part.id for _, part in self._parts])
            return sum(await asyncio.gather(*(run(ops.spill(*each)) for each in self._parts)))
        finally:
            await run(ops.end_segment(self._draft.name))

    async def _stow(self, lane: str, located: dict[int, entries.Location]) -> dict[int, Stowed]:
        """Leaves out the entries that have gone from Redis meanwhile, and those that are lent."""
        shard, draft, blobs = self._shard, self._draft, self._blobs
        logged = await entries.read_logged(
            shard, lane, [e for e in located if located[e].is_logged]
        )
        numbers = [at.blob for at in located.values()] + [at.whole_blob for at in located.values()]
        read = await entries.read_blobs(shard, set(numbers) - blobs.keys() - {0})
        # Heads come first and together, so that they can be read apart from large bodies.
        heads = {entry: draft.add(logged[entry]) for entry in located if entry in logged}
        for number in numbers:
            if number in read and number not in blobs:
                blobs[number] = draft.add(read[number])
        return {
            entry: Stowed(head, blobs.get(at.whole_blob), at.patch)
            for entry, at in located.items()
            if (head := blobs.get(at.blob) if at.blob else heads.get(entry))
            and (not at.whole_blob or at.whole_blob in blobs)
        }


def indexes_of(
    policy: SpoolPolicy, items: list[Item], stowed: dict[int, Stowed]
) -> Iterator[Index]:
    """Divides items, which are in their order, into parts."""
    # A ready part has one rank, so that its range is narrow.
    for _, alike in groupby(items, lambda item: item[1] > 0 or item[0][0]):
        for its in _in_parts(policy, list(alike), stowed):
            its_strips, dues = [strip for strip, _ in its], [due for _, due in its if due]
            yield Index(its_strips, dues, {e: stowed[e] for e in map(tickets.entry, its_strips)})


def new_part(
    shard: Shard, lane: str, segment: str, index: Index, extent: Extent | None
) -> ops.NewPart:
    """`extent` is where the segment has the index. With none, the part's record keeps it."""
    contents = Contents(index)
    part = Part(lane, segment, extent, min(index.entries), contents.everything())
    part.own_index = None if extent else index
    part.survey(contents, shard.policy.near_ms)
    part_id = ("d" if index.dues else "r") + secrets.token_hex(8)
    return ops.NewPart(
        part_id, segment, part.encode(), part.items(part_id), part.attend_ms, index.strips,
        index.dues,
    )  # fmt: skip


def _in_parts(
    policy: SpoolPolicy, items: list[Item], stowed: dict[int, Stowed]
) -> Iterator[list[Item]]:
    """A part is small enough to be brought back at once, whole entries included."""
    start, messages, size, last = 0, 0, 0, None
    for at, (strip, _) in enumerate(items):
        entry, count = stowed[tickets.entry(strip)], strips.count(strip)
        if at > start and (messages + count > policy.part_messages or size > policy.part_bytes):
            yield items[start:at]
            start, messages, size, last = at, 0, 0, None
        if entry is not last:
            size += (entry.whole or entry.head).length
        messages, last = messages + count, entry
    yield items[start:]


def _in_portions(wanted: list[int], by_entry: dict[int, list[str]]) -> Iterator[list[int]]:
    start, size = 0, 0
    for at, entry in enumerate(wanted, 1):
        size += sum(map(strips.rough_size, by_entry[entry]))
        if size >= _READ_BYTES or at == len(wanted):
            yield wanted[start:at]
            start, size = at, 0
