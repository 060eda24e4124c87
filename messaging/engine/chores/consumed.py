"""The consumed messages that queues keep. Each expires by itself; this frees room sooner."""

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.sending.capacity import Capacities
from messaging.model import lanes, tickets
from messaging.model.stored import STEP
from messaging.store import paging, reading
from messaging.store.shard import Shard
from messaging.store.spooling import removing

_TURNS_TO_LOOK_AT_ALL = 60  # for those of a queue that was told to keep none while no node ran


class Consumed:
    def __init__(self, cluster: Cluster, capacities: Capacities) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._capacities = capacities
        self._watched: dict[Shard, set[str]] = {shard: set() for shard in self._store.shards}
        self._turns = dict.fromkeys(self._store.shards, 0)
        cluster.catalog_copy.watchers.append(self._take_in_catalog)
        self._take_in_catalog()

    async def trim(self, shard: Shard) -> None:
        """Empty the lanes of queues that keep none now. If room is short, trim the fullest."""
        watched, self._turns[shard] = self._watched[shard], self._turns[shard] + 1
        if self._turns[shard] % _TURNS_TO_LOOK_AT_ALL == 0:
            watched.update(filter(lanes.is_consumed, await reading.packed_counts(shard)))
        if not watched:
            return
        counts = await reading.lane_counts(shard, list(watched))
        sizes = {}
        for lane, its in counts.items():
            queue = self._cluster.catalog.by_uid.get(lanes.uid(lane))
            if queue and not queue.keep_consumed_ms:
                await _drop_oldest(shard, lane, its.bytes)
                watched.discard(lane)
            elif its.doomed or not (queue or its.ready):
                watched.discard(lane)
            else:  # That of a deleted queue may yet be restored with it.
                sizes[lane] = its.bytes if shard.segments.exist else its.memory_bytes
        capacity, held = self._capacities.by_shard[shard.number], sum(sizes.values())
        excess = held - capacity.spare_room(held, shards=len(self._store.shards))
        for lane in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if excess > 0 and sizes[lane]:
                await _drop_oldest(shard, lane, counts[lane].bytes * excess / sizes[lane])
                excess -= sizes[lane]

    def _take_in_catalog(self) -> None:
        queues = [each for each in self._cluster.catalog.queues.values() if each.keep_consumed_ms]
        keeping = {lanes.of_queue(each.uid): each.keep_consumed_ms for each in queues}
        for shard in self._store.shards:
            shard.writer.keeping = keeping
        for lane in (lanes.of_consumed(each.uid) for each in queues):
            self._watched[self._store.of(lane)].add(lane)


async def _drop_oldest(shard: Shard, lane: str, size: float) -> None:
    while size > 0 and (page := await paging.ready_after(shard, lane, "", STEP)):
        going = []
        for ticket in page:
            if size > 0:
                going.append(ticket)
                size -= tickets.size(ticket)
        await removing.remove(shard, lane, going, "removed")
