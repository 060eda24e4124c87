"""Measures what the store holds, so that `Capacity` knows how much room is left."""

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.sending.capacity import INDEX_BYTES, Capacity
from messaging.engine.tasks import Tasks
from messaging.store import reading


class Meter:
    def __init__(self, cluster: Cluster, capacity: Capacity, tasks: Tasks) -> None:
        self._cluster = cluster
        self._capacity = capacity
        self._tasks = tasks
        self._measuring = False
        capacity.on_low = self._measure_soon

    async def measure(self) -> None:
        cluster, capacity = self._cluster, self._capacity
        capacity.record(await cluster.store.usage())
        if capacity.wants_compacting and cluster.node_id in cluster.directory.servers:
            await cluster.store.compact()
        if capacity.temporaries:
            await self._measure_temporaries()

    async def _measure_temporaries(self) -> None:
        directory, capacity = self._cluster.directory, self._capacity
        used = dict.fromkeys(capacity.temporaries, 0)
        owners: dict[str, int | None] = {}  # by lane
        for entry in directory.temporaries.values():
            owner = directory.connections.get(entry.connection)
            if owner and owner.user_id in used:
                owners.update(dict.fromkeys(directory.lanes_of_temporary(entry.id), owner.user_id))
        for lane, counts in (await reading.lane_counts(self._cluster.store, list(owners))).items():
            used[owners[lane]] += counts.bytes + counts.depth * INDEX_BYTES
        for user_id, size in used.items():
            if size:
                capacity.record_temporaries(user_id, size)
            else:
                capacity.temporaries.pop(user_id, None)

    def _measure_soon(self) -> None:
        async def measure() -> None:
            try:
                await self.measure()
            finally:
                self._measuring = False

        if not self._measuring:
            self._measuring = True
            self._tasks.spawn(measure())
