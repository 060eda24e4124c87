"""Moves a shard's records from its stream into volumes, and drops the oldest."""

from contextlib import suppress
from dataclasses import dataclass

import msgspec

from messaging.model.errors import SpoolFailed
from messaging.model.timeline import Record
from messaging.store.shard import Shard
from messaging.store.timeline import ops, volumes

_DROPPED_A_CALL = 100
_WRITING_MS = 300_000  # after which a file that is not listed is taken for a dead node's

_decode = msgspec.msgpack.Decoder(Record).decode


@dataclass(frozen=True)
class Extent:
    """How much a shard's timeline holds."""

    start: int  # of the records in the stream
    end: int
    volume_bytes: int

    @property
    def stream_bytes(self) -> int:
        return self.end - self.start


async def extent(shard: Shard) -> Extent:
    fields = "timeline_start", "timeline_end", "volume_bytes"
    return Extent(*(int(each or 0) for each in await shard.ask("HMGET", shard.keys.state, *fields)))


async def records_after(shard: Shard, offset: int, size: int) -> tuple[int, list[bytes]]:
    """About `size` bytes of the stream's records, at least one if any is left, and their start."""
    key = shard.keys.timeline
    found = await shard.ask("XRANGE", key, offset + 1, offset + size) or await shard.ask(
        "XRANGE", key, offset + 1, "+", "COUNT", 1
    )
    stored = [fields[1] for _, fields in found]
    return (int(found[0][0][:-2]) - len(stored[0]) if found else offset), stored


async def oldest_in_stream_ms(shard: Shard) -> int | None:
    found = await shard.ask("XRANGE", shard.keys.timeline, "-", "+", "COUNT", 1)
    return _decode(found[0][1][1]).at_us // 1000 if found else None


async def newest_in_stream(shard: Shard, count: int) -> list[Record]:
    found = await shard.ask("XREVRANGE", shard.keys.timeline, "+", "-", "COUNT", count)
    return [_decode(fields[1]) for _, fields in found]


async def add_volume(shard: Shard, offset: int, size: int) -> bool:
    """Put about `size` bytes of records in a volume. Returns whether it did."""
    draft = None
    for _ in range(volumes.PAGES):
        start, stored = await records_after(shard, offset, size // volumes.PAGES + 1)
        if not stored or (draft and start != offset):  # The stream was cut meanwhile.
            break
        draft = draft or volumes.Draft(start)
        draft.add(stored)
        offset = draft.end
    if not draft:
        return False
    volume = draft.finish(shard.number, in_spool=shard.segments.exist)
    if volume.in_spool:
        await shard.segments.write(volume.name, draft.pieces)
    data = None if volume.in_spool else b"".join(draft.pieces)
    return await shard.writer.run(ops.add_volume(volume.encode(), volume.start, volume.end, data))


async def drop_oldest(shard: Shard, excess_bytes: int, before_ms: int) -> None:
    """Drop volumes until so many bytes have gone, and any that has nothing since `before_ms`."""
    count = 1
    while listed := await shard.ask("ZRANGE", shard.keys.volumes, 0, count - 1):
        going = {}
        for record in listed:
            volume = volumes.decode(record)
            if excess_bytes <= 0 and volume.last_ms >= before_ms:
                break
            going[record.decode()], excess_bytes = volume, excess_bytes - volume.size
        if going:
            await shard.writer.run(ops.drop_volumes(list(going), 0))
        with suppress(SpoolFailed):  # A later sweep finds them.
            for volume in going.values():
                if volume.in_spool:
                    await shard.segments.delete(volume.name)
        if len(going) < len(listed):
            return
        count = _DROPPED_A_CALL


async def empty_stream(shard: Shard, end: int) -> None:
    await shard.writer.run(ops.drop_volumes([], end))


async def sweep(shard: Shard, now_ms: int) -> None:
    """Delete the files of volumes that are not listed."""
    names = await shard.segments.names()
    listed = {each.name for each in await listing(shard)}
    for name in set(names) - listed:
        number, written_ms = volumes.parse_name(name) or (None, 0)
        if number == shard.number and written_ms < now_ms - _WRITING_MS:
            await shard.segments.delete(name)


async def listing(shard: Shard) -> list[volumes.Volume]:
    """Oldest first."""
    return list(map(volumes.decode, await shard.ask("ZRANGE", shard.keys.volumes, 0, -1)))
