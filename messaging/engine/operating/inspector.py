"""What operators can see. Looking changes nothing."""

from collections.abc import Iterable, Iterator

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.routing.addresses import Addresses, physical
from messaging.engine.routing.sources import Sources
from messaging.engine.sending.capacity import Capacity
from messaging.engine.sending.meter import Meter
from messaging.model.counts import Counts
from messaging.model.entries import ConnectionEntry, ConsumerEntry, NodeEntry, SubscriptionEntry
from messaging.model.storage import StorageHealth
from messaging.model.stored import Listing, State, Stored
from messaging.store import reading
from messaging.store.spooling import tidying
from registry.definitions import Definition


class Inspector:
    """Entries come from this node's copy of the directory: `Admin.sync` brings the very latest."""

    def __init__(
        self,
        cluster: Cluster,
        addresses: Addresses,
        sources: Sources,
        capacity: Capacity,
        meter: Meter,
    ) -> None:
        self._store, self._directory = cluster.store, cluster.directory
        self._addresses = addresses
        self._sources = sources
        self._capacity = capacity
        self._meter = meter

    # Messages. The functions of the same names in store/reading.py have the details.

    async def counts(self, lanes: Iterable[str]) -> dict[str, Counts]:
        return await reading.lane_counts(self._store, list(lanes))

    async def all_counts(self) -> dict[str, Counts]:
        return await reading.all_counts(self._store)

    async def fullest(self) -> Iterator[tuple[str, Counts]]:
        return await reading.fullest(self._store)

    async def oldest_ms(self, lanes: Iterable[str]) -> dict[str, int]:
        return await reading.oldest_ms(self._store, list(lanes))

    async def last_sequence(self) -> int:
        return await reading.last_sequence(self._store)

    async def listing(self, lane: str, state: State, cursor: str, limit: int) -> Listing:
        return await reading.listing(self._store, lane, state, cursor, limit)

    async def cursor_at(self, lane: str, position: int) -> str:
        return await reading.cursor_at(self._store, lane, position)

    async def messages(self, lane: str, wanted: list[str], *, whole: bool = False) -> list[Stored]:
        return await reading.messages(self._store, lane, wanted, whole=whole)

    # Who and what exists.

    def destination(self, uid: str) -> Definition | None:
        member = self._addresses.by_uid(uid)
        return member.definition if member else None

    def governing(self, lane: str) -> Definition | None:
        """The queue or topic whose settings and rights govern a lane, unless it is deleted."""
        member = self._addresses.of_lane(lane)
        return member.definition if member else None

    def is_temporary(self, lane: str) -> bool:
        member = self._addresses.of_lane(lane)
        return bool(member and member.temporary)

    def subscription(self, lane: str) -> SubscriptionEntry | None:
        """Also one that is deleted and can still be restored."""
        return self._directory.subscriptions.get(lane)

    def connection(self, connection_id: str) -> ConnectionEntry | None:
        return self._directory.connections.get(connection_id)

    def consumer(self, consumer_id: str) -> ConsumerEntry | None:
        entry = self._directory.entries.get(consumer_id)
        return entry if isinstance(entry, ConsumerEntry) else None

    def consumed_lanes(self) -> list[str]:
        return list(self._directory.consumers)

    def nodes(self) -> list[NodeEntry]:
        """The nodes that take clients, oldest first. The first does the periodic chores."""
        return [self._directory.nodes[node] for node in self._directory.servers]

    def connections(self) -> list[ConnectionEntry]:
        return list(self._directory.connections.values())

    def consumers(self, lane: str | None = None) -> list[ConsumerEntry]:
        """Oldest first within a lane."""
        by_lane = self._directory.consumers
        lanes = by_lane if lane is None else [lane]
        return [entry for name in lanes for entry in by_lane.get(name, {}).values()]

    def standing_by(self, lane: str) -> set[str]:
        """The ids of the consumers that get nothing while another is exclusive."""
        sole = self._addresses.sole_consumer(lane)
        return self._directory.consumers[lane].keys() - {sole} if sole else set()

    def subscriptions(self, topic: Definition | None = None) -> list[SubscriptionEntry]:
        """All of them, or those that `topic` feeds or fed until they were set aside.

        An entry's id is its lane.
        """
        if topic is None:
            return [e for e in self._directory.subscriptions.values() if not e.is_deleted]
        by_topic = self._directory.topic_subscriptions
        others = (*by_topic.get(topic.uid, {}).values(), *by_topic.get("", {}).values())
        return self._sources.subscriptions_fed_by(physical(topic)) + [
            entry
            for entry in others
            if entry.retired
            and not entry.is_deleted
            and topic.uid in (entry.topic_uid, entry.last_topic_uid)
        ]

    # The store.

    @property
    def store_is_up(self) -> bool:
        return self._store.is_up

    async def storage(self, *, afresh: bool) -> StorageHealth:
        store, capacity = self._store, self._capacity
        if afresh:
            await self._meter.measure()
        return StorageHealth(
            store.version,
            capacity.memory,
            capacity.disk_free_bytes,
            store.weaknesses,
            store.writer.replicas,
            capacity.refusal,
            capacity.usage.spool,
            str(store.segments),
            capacity.spool_free_bytes,
            capacity.seconds_left,
        )

    async def unreadable(self, segment: str) -> dict[str, int]:
        """How many messages of each lane a damaged segment keeps from delivery."""
        return await tidying.unreadable(self._store, segment)
