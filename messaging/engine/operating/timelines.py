"""Opens the timeline for a search."""

from messaging.model.clock import Clock
from messaging.model.timeline import Record, TimelineLimits
from messaging.store.store import Store
from messaging.store.timeline import keeping
from messaging.store.timeline.finding import Snapshot


class Timelines:
    def __init__(self, store: Store, clock: Clock) -> None:
        self.limits: TimelineLimits = store.timeline
        self._store = store
        self._clock = clock

    async def open(self) -> Snapshot:
        """Of all the shards that answer."""
        snapshot, store = Snapshot(self._clock.now_ms()), self._store
        answered = await store.ask_each(snapshot.add)
        if away := [shard for shard in store.shards if shard not in answered]:
            snapshot.trouble = str(away[0].absence())
        return snapshot

    async def newest(self, count: int) -> list[Record]:
        """Up to `count` records from each shard that answers, newest first."""
        answered = await self._store.ask_each(lambda each: keeping.newest_in_stream(each, count))
        records = (record for its in answered.values() for record in its)
        return sorted(records, key=lambda record: record.at_us, reverse=True)
