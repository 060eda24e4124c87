"""Keeps one shard's timeline within its limits, and out of the way of messages."""

from contextlib import suppress

from messaging.engine.sending.capacity import Capacities
from messaging.model.clock import Clock
from messaging.model.errors import SpoolFailed
from messaging.store.shard import Shard
from messaging.store.store import Store
from messaging.store.timeline import keeping

_TRIM_SECONDS = 2.0
_SWEEP_SECONDS = 600.0
_REST_SECONDS = 2.0  # after the spool has failed


class TimelineKeeper:
    """The shard's leader runs it."""

    def __init__(self, store: Store, shard: Shard, capacities: Capacities, clock: Clock) -> None:
        self._store = store
        self._limits = store.timeline
        self._shard = shard
        self._capacities = capacities
        self._clock = clock
        self._next_trim = self._next_sweep = self._resting_until = 0.0

    async def keep(self) -> None:
        shard, now = self._shard, self._clock.monotonic()
        # A search reads all that is still in the streams, so many shards each leave less there.
        size = min(
            self._limits.volume_bytes * min(len(self._store.shards), 4) // len(self._store.shards),
            shard.writer.timeline_limit // 4,
        )
        extent = await keeping.extent(shard)
        if now >= self._next_trim:
            self._next_trim = now + _TRIM_SECONDS
            await self._trim(extent)
            if size and await self._is_overdue():
                extent = await self._add_volume(extent, size) or extent
        while (
            size and extent.stream_bytes >= size and (grown := await self._add_volume(extent, size))
        ):
            await self._trim(extent := grown)
        if now >= self._next_sweep and shard.segments.exist:
            self._next_sweep = now + _SWEEP_SECONDS
            with suppress(SpoolFailed):  # The spooler reports such trouble.
                await keeping.sweep(shard, self._clock.now_ms())

    async def _add_volume(self, extent: keeping.Extent, size: int) -> keeping.Extent | None:
        capacity = self._capacities.by_shard[self._shard.number]
        if self._clock.monotonic() < self._resting_until or not capacity.can_spill:
            return None
        try:
            if await keeping.add_volume(self._shard, extent.start, size):
                return await keeping.extent(self._shard)
        except SpoolFailed:
            self._resting_until = self._clock.monotonic() + _REST_SECONDS
        return None

    async def _is_overdue(self) -> bool:
        """Only a volume is dropped for its age, so a quiet stream's records go into one too."""
        oldest_ms = await keeping.oldest_in_stream_ms(self._shard)
        return bool(oldest_ms and oldest_ms < self._clock.now_ms() - self._limits.max_age_ms // 8)

    async def _trim(self, extent: keeping.Extent) -> None:
        shard, limits = self._shard, self._limits
        capacity = self._capacities.by_shard[shard.number]
        most = limits.max_bytes // len(self._store.shards) - extent.stream_bytes if limits else 0
        room = capacity.timeline_room(extent.volume_bytes, shards=len(self._store.shards))
        if extent.volume_bytes:
            excess = extent.volume_bytes - int(min(most, room))
            await keeping.drop_oldest(shard, excess, self._clock.now_ms() - limits.max_age_ms)
        if extent.stream_bytes and not limits:
            await keeping.empty_stream(shard, extent.end)
