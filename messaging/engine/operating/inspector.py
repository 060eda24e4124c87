"""What operators can see. Looking changes nothing."""

from collections.abc import Iterable, Iterator

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.routing.addresses import Addresses, physical
from messaging.engine.routing.sources import Sources
from messaging.engine.sending.capacity import Capacities
from messaging.engine.sending.meter import Meter
from messaging.model import counts
from messaging.model.counts import Counts
from messaging.model.entries import ConnectionEntry, ConsumerEntry, NodeEntry, SubscriptionEntry
from messaging.model.storage import Memory, ShardHealth, SpoolUsage, StorageHealth
from messaging.model.stored import Listing, State, Stored
from messaging.store import reading
from messaging.store.shard import Shard
from messaging.store.spooling import tidying
from registry.definitions import Definition
from registry.rights import SYSTEM


class Inspector:
    """Entries come from this node's copy of the directory: `Admin.sync` brings the very latest."""

    def __init__(
        self,
        cluster: Cluster,
        addresses: Addresses,
        sources: Sources,
        capacities: Capacities,
        meter: Meter,
    ) -> None:
        self._store, self._directory = cluster.store, cluster.directory
        self._addresses = addresses
        self._sources = sources
        self._capacities = capacities
        self._meter = meter

    # Messages. The functions of the same names in store/reading.py have the details.

    async def counts(self, lanes: Iterable[str]) -> dict[str, Counts]:
        return await self._store.every_count(lanes)

    async def known_counts(self, lanes: Iterable[str]) -> dict[str, Counts]:
        """At once, without the lanes whose shards are away. So are the next three."""
        return await self._store.counts(lanes)

    async def all_counts(self) -> dict[str, Counts]:
        return await self._store.all_counts()

    async def fullest(self) -> Iterator[tuple[str, Counts]]:
        """Lanes with their counts, those that hold the most bytes first."""
        by_shard = await self._store.ask_each(reading.packed_counts)
        found = [item for its in by_shard.values() for item in its.items()]
        found.sort(key=lambda item: -counts.decode_bytes(item[1]))
        return ((lane, counts.decode(its)) for lane, its in found)

    async def oldest_ms(self, lanes: Iterable[str]) -> dict[str, int]:
        wanted = self._store.split(lanes, str)
        found = await self._store.ask_each(lambda s: reading.oldest_ms(s, wanted[s]), wanted)
        return {lane: ms for its in found.values() for lane, ms in its.items()}

    async def last_sequence(self, lane: str) -> int:
        return await (await self._shard(lane)).last_sequence()

    async def listing(self, lane: str, state: State, cursor: str, limit: int) -> Listing:
        return await reading.listing(await self._shard(lane), lane, state, cursor, limit)

    async def cursor_at(self, lane: str, position: int) -> str:
        return await reading.cursor_at(await self._shard(lane), lane, position)

    async def messages(self, lane: str, wanted: list[str], *, whole: bool = False) -> list[Stored]:
        return await reading.messages(await self._shard(lane), lane, wanted, whole=whole)

    async def _shard(self, lane: str) -> Shard:
        return await self._store.reach(lane, briefly=True)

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

    def team_connections(self, team_id: int) -> int:
        return len(self._directory.team_connections.get(team_id, ()))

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

        An entry's id is its lane. An operator's tail, which takes nothing from anyone, is left out.
        """
        listed = self._subscriptions(topic)
        return [e for e in listed if not (e.direct and e.owner.credential == SYSTEM.credential)]

    def _subscriptions(self, topic: Definition | None) -> list[SubscriptionEntry]:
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

    def primaries(self) -> list[list[int]]:
        """The numbers of each one's shards, but for those that are away."""
        return [[shard.number for shard in group] for group in self._store.by_primary()]

    def shard_of(self, lane: str) -> int | None:
        """None for a single Redis."""
        return self._store.of(lane).number if self._store.is_sharded else None

    async def storage(self, *, afresh: bool) -> StorageHealth:
        if afresh:
            await self._meter.measure()
        store, primaries = self._store, self._capacities.distinct()
        shards = store.shards if store.is_sharded else []
        lanes = await store.ask_each(reading.all_counts, shards if afresh else ())
        spool = SpoolUsage.together([each.usage for each in primaries])
        limits = [each.memory.limit_bytes for each in primaries]
        times = [left for each in primaries if (left := each.seconds_left) is not None]
        return StorageHealth(
            store.home.version,
            Memory(
                sum(each.memory.used_bytes for each in primaries),
                sum(limits) if all(limits) else 0,
            ),
            primaries[0].disk_free_bytes,
            sorted({weakness for shard in store.shards for weakness in shard.weaknesses}),
            min(len(shard.writer.replicas.awaited) for shard in store.shards),
            max(each.refusal for each in primaries),
            spool if store.segments.exist else None,
            str(store.segments),
            primaries[0].spool_free_bytes,
            min(times, default=None),
            [self._health(shard, lanes.get(shard)) for shard in shards],
        )

    async def unreadable(self, segment: str) -> dict[str, int]:
        """How many messages of each lane a damaged segment keeps from delivery."""
        shard = self._store.of_segment(segment)
        return (shard and await shard.unless_away(tidying.unreadable(shard, segment))) or {}

    def _health(self, shard: Shard, lanes: dict[str, Counts] | None) -> ShardHealth:
        return ShardHealth(
            shard.number,
            shard.slot,
            str(shard.server or ""),
            (shard.trouble or "It does not answer.") if shard.is_away else "",
            len(shard.writer.replicas.awaited),
            self._capacities.by_shard[shard.number].memory,
            None if lanes is None else sum(each.depth for each in lanes.values()),
        )
