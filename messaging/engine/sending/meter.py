"""Measures what the store holds, so that `Capacity` knows how much room is left."""

import asyncio
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.sending.capacity import Capacities
from messaging.engine.tasks import Tasks
from messaging.model.clock import Clock
from messaging.model.counts import INDEX_BYTES
from messaging.model.errors import SpoolFailed
from messaging.store import ops
from messaging.store.shard import Shard

GROWTH_SECONDS = 5  # between the samples that give the rate of growth

_GROWTH_SAMPLES = 13
_SPOOL_SECONDS = 0.5  # A share that hangs must not keep memory from being measured.
_CATCH_UP_SECONDS, _CATCH_UP_LOOKS = 0.05, 20


class Meter:
    """`data_dir` is set where the store is this machine's own."""

    def __init__(
        self,
        cluster: Cluster,
        capacities: Capacities,
        data_dir: Path | None,
        tasks: Tasks,
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self.capacities = capacities
        self._data_dir = data_dir
        self._tasks = tasks
        self._clock = clock
        self._measuring = False
        self._spool_free_bytes: int | None = None
        self._samples: dict[tuple[Shard, ...], deque[tuple[float, int, int]]] = {}  # by primary
        capacities.on_low = self._measure_soon

    async def measure(self) -> None:
        store = self._cluster.store
        if store.segments.exist:
            with suppress(SpoolFailed, TimeoutError):  # The spooler reports such trouble.
                async with asyncio.timeout(_SPOOL_SECONDS):
                    self._spool_free_bytes = await store.segments.free_bytes()
        groups = {group[0]: group for group in store.by_primary()}
        await store.ask_each(lambda first: self._measure_primary(groups[first]), groups)
        if self.capacities.temporaries:
            await self._measure_temporaries()

    async def let_spool_catch_up(self, shard: Shard) -> None:
        """Before bringing much back from the spool. What has to move waits a second at most."""
        for _ in range(_CATCH_UP_LOOKS if shard.segments.exist else 0):
            await self.measure()
            if not self.capacities.by_shard[shard.number].memory_is_tight:
                return
            await self._clock.sleep(_CATCH_UP_SECONDS)

    async def note_growth(self, shard: Shard) -> None:
        """Tell all nodes how fast a Redis is filling, if this is the first shard on it.

        The lanes count a shared body many times, and the store's own figures wander, so the
        slower of the two is nearer the truth.
        """
        store = self._cluster.store
        if not (group := store.led_by(shard)):
            return
        held = sum(counts.bytes for counts in (await store.all_counts(group)).values())
        usage = await store.usage(group)
        stored = usage.memory.used_bytes + (usage.spool.used_bytes if usage.spool else 0)
        samples = self._samples.setdefault(tuple(group), deque(maxlen=_GROWTH_SAMPLES))
        samples.append((now := self._clock.monotonic(), held, stored))
        then, held_then, stored_then = samples[0]
        grown = max(min(held - held_then, stored - stored_then), 0)
        if (growth := int(grown / max(now - then, 1))) != usage.growth:
            await shard.writer.run(ops.note_state(growth=growth))

    async def _measure_primary(self, group: list[Shard]) -> None:
        cluster = self._cluster
        capacity = self.capacities.assign(group[0].server, [shard.number for shard in group])
        for _ in range(2):  # The first time may show that the lanes are needed.
            was_short = capacity.is_short
            lanes = await cluster.store.all_counts(group) if was_short else {}
            usage = await cluster.store.usage(group)
            disk_free_bytes = shutil.disk_usage(self._data_dir).free if self._data_dir else None
            capacity.record(usage, disk_free_bytes, self._spool_free_bytes, lanes)
            if was_short or not capacity.is_short:
                break
        timeline = cluster.store.timeline
        share = timeline.max_bytes // 2 // len(cluster.store.shards) if timeline else 0
        for shard in group:
            shard.writer.timeline_limit = min(capacity.timeline_stream_bytes, share)
        if capacity.wants_compacting and cluster.node_id in cluster.directory.servers:
            await group[0].compact()

    async def _measure_temporaries(self) -> None:
        directory, capacities = self._cluster.directory, self.capacities
        used = dict.fromkeys(capacities.temporaries, 0)
        owners: dict[str, int | None] = {}  # by lane
        for entry in directory.temporaries.values():
            owner = directory.connections.get(entry.connection)
            if owner and owner.user_id in used:
                owners.update(dict.fromkeys(directory.lanes_of_temporary(entry.id), owner.user_id))
        for lane, counts in (await self._cluster.store.counts(owners)).items():
            used[owners[lane]] += counts.bytes + counts.depth * INDEX_BYTES
        for user_id, size in used.items():
            if size:
                capacities.record_temporaries(user_id, size)
            else:
                capacities.temporaries.pop(user_id, None)

    def _measure_soon(self) -> None:
        async def measure() -> None:
            try:
                await self.measure()
            finally:
                self._measuring = False

        if not self._measuring:
            self._measuring = True
            self._tasks.spawn(measure())
