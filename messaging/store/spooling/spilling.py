"""Chooses what is far from delivery in the lanes that it is given, and spills it."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping

from messaging.model import lanes, strips, tickets
from messaging.model.counts import INDEX_BYTES
from messaging.model.stored import STEP
from messaging.store import ops
from messaging.store.shard import Shard
from messaging.store.spool import ops as spool_ops
from messaging.store.spool import parts
from messaging.store.spooling.segment_writer import Item, SegmentWriter

_DUE_DIGITS = 13


async def ready_pages(
    shard: Shard, lane: str, front: str, after: int, last: int
) -> AsyncIterator[list[Item]]:
    """The ready strips beyond the place `front`, whose entries are after `after`, up to `last`."""
    while after < last:
        found, after = await shard.read(spool_ops.spillable(lane, front, after, last, STEP))
        page = [(strip, 0) for strip in found if tickets.entry(strip) <= after]
        yield sorted(page, key=lambda item: item[0][1 : tickets.INDEX_END])


class Spilling:
    """One round. `kept` has the lanes, fullest first, each with the bytes to leave at its front.

    Whatever a lane gives up, the others that hold the same entries give up with it. So a message
    is written once, and its memory is really freed.
    """

    def __init__(self, shard: Shard, kept: Mapping[str, int], now_ms: int) -> None:
        self._shard = shard
        self._kept = kept
        self._far_ms = now_ms + shard.policy.near_ms
        self._far = f"{self._far_ms:0{_DUE_DIGITS}}{tickets.place_of('')}"
        self._last_entry = 0  # Later ones are for the next round.
        self._fronts: dict[str, str] = {}
        self._holders: dict[int, list[str]] | None = None
        self._taken: dict[str, set[str]] = {lane: set() for lane in kept}  # strips
        self._writer = SegmentWriter(shard)
        self._writing: asyncio.Task[int] | None = None
        self._freed = self._spilled = 0

    async def run(self, enough_bytes: int) -> int:
        """Go on until lanes' `memory_bytes` have fallen by so much. Returns how many messages."""
        self._last_entry = await self._shard.last_sequence()
        try:
            for lane in self._kept:
                for source in (self._delayed, self._ready):
                    if self._freed < enough_bytes:
                        await self._spill_all(lane, source(lane), enough_bytes)
            await self._write()
        finally:
            await self._finish_writing()
        return self._spilled

    async def _spill_all(
        self, lane: str, pages: AsyncIterator[list[Item]], enough_bytes: int
    ) -> None:
        async for page in pages:
            items = self._spillable(lane, page)
            while items:
                count = self._how_many_fit(items)
                await self._add_with_sharers(lane, items[:count])
                items = items[count:]
                if self._writer.size >= self._shard.policy.segment_bytes:
                    await self._write()
                    if self._freed >= enough_bytes:
                        return

    def _spillable(self, lane: str, items: Iterable[Item]) -> list[Item]:
        """One that is about to expire would only have to come back for that."""
        return [
            (strip, due_ms)
            for strip, due_ms in items
            if strip not in self._taken[lane]
            and tickets.entry(strip) <= self._last_entry
            and not (":" in strip and 0 < tickets.expires_ms(strip) < self._far_ms)
        ]

    def _how_many_fit(self, items: list[Item]) -> int:
        """In the segment, without parting the items of one entry."""
        room = self._shard.policy.segment_bytes - self._writer.size
        for at, (strip, _) in enumerate(items):
            if at and room <= 0 and tickets.entry(strip) != tickets.entry(items[at - 1][0]):
                return at
            room -= strips.rough_size(strip)
        return len(items)

    async def _add_with_sharers(self, lead: str, items: list[Item]) -> None:
        if not await self._add(lead, items) and lanes.is_queue(lead):
            return
        its_entries = {tickets.entry(strip) for strip, _ in items}
        (first, first_due), (last, last_due) = items[0], items[-1]
        if self._holders is None:
            self._holders = await self._holders_after(lead)
        sharers = {lane for entry in its_entries for lane in self._holders.get(entry, ())}
        for lane in sorted(sharers - {lead}):
            if first_due:
                start, end = (
                    f"{first_due:0{_DUE_DIGITS}}{first}",
                    f"{last_due:0{_DUE_DIGITS}}{last}",
                )
                pages = self._delayed(lane, tickets.beside(start[: len(self._far)], -1), end + "~")
            else:
                pages = self._ready(lane, min(its_entries) - 1, max(its_entries))
            async for page in pages:
                shared = (item for item in page if tickets.entry(item[0]) in its_entries)
                await self._add(lane, self._spillable(lane, shared))

    async def _holders_after(self, lead: str) -> dict[int, list[str]]:
        """Which of the lanes still to come hold each entry. Asking each every time is quadratic."""
        holders: dict[int, list[str]] = {}
        order = list(self._kept)
        for lane in order[order.index(lead) + 1 :]:
            for source in (self._delayed, self._ready):
                async for page in source(lane):
                    for entry in {tickets.entry(strip) for strip, _ in page}:
                        holders.setdefault(entry, []).append(lane)
        return holders

    async def _add(self, lane: str, items: list[Item]) -> bool:
        for strip, _ in items:
            self._taken[lane].add(strip)
            self._freed += strips.rough_size(strip) + strips.count(strip) * INDEX_BYTES
        in_order = items if items and items[0][1] else sorted(items)
        return await self._writer.add(lane, in_order)

    async def _ready(self, lane: str, after: int = 0, last: int = 0) -> AsyncIterator[list[Item]]:
        """Pages of the ready strips beyond the lane's front, in the order of their entries."""
        if lane not in self._fronts:
            self._fronts[lane] = await self._front(lane)
        last = last or self._last_entry
        async for page in ready_pages(self._shard, lane, self._fronts[lane], after, last):
            yield page

    async def _delayed(
        self, lane: str, start: str = "", end: str = "~"
    ) -> AsyncIterator[list[Item]]:
        """Pages of the tickets that are not due for some time, in the order of that."""
        start, has_more = start or self._far, True
        while has_more and start < end:
            found, has_more, _, _ = await self._shard.read(ops.page_delayed(lane, start, STEP))
            yield [(item[_DUE_DIGITS:], int(item[:_DUE_DIGITS])) for item in found if item < end]
            start = found[-1][: len(start)] if found else end

    async def _front(self, lane: str) -> str:
        """The place up to which ready messages stay. None does behind one that is in the spool."""
        place, room, has_more = tickets.place_of(""), self._kept[lane], True
        while room > 0 and has_more:
            op = ops.page_ready(lane, place, STEP, backwards=False)
            found, has_more, shelved, _ = await self._shard.read(op)
            spooled = min((parts.decode(each[1]).places[0] for each in shelved), default="~")
            for strip in found:
                if room <= 0 or strip > spooled:
                    return place
                if tickets.place(strip) > place:
                    place = tickets.place(strip)
                    room -= strips.rough_size(strip) + strips.count(strip) * INDEX_BYTES
        return place

    async def _write(self) -> None:
        """The next segment is read from Redis while this one is written."""
        await self._finish_writing()
        self._writing = asyncio.create_task(self._writer.finish())
        self._writer = SegmentWriter(self._shard)

    async def _finish_writing(self) -> None:
        if writing := self._writing:
            self._writing = None
            self._spilled += await writing
