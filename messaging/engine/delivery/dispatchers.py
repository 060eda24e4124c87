"""This node's dispatchers, one for each lane that it consumes from, and the news that they need."""

from collections.abc import Callable, Iterable

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.delivery.dispatcher import Dispatcher
from messaging.engine.delivery.feed import Feed, LaneState
from messaging.engine.delivery.read_ahead import ReadAhead
from messaging.engine.routing.addresses import Addresses
from messaging.engine.sending.capacity import Capacities
from messaging.engine.tasks import Tasks
from messaging.model.clock import Clock
from messaging.model.entries import ConsumerEntry, Entry, SubscriptionEntry

OnDirect = Callable[[str, list[tuple[str, bytes]]], None]  # a lane, and tickets with payloads


class Dispatchers:
    def __init__(
        self,
        cluster: Cluster,
        addresses: Addresses,
        capacities: Capacities,
        tasks: Tasks,
        clock: Clock,
    ) -> None:
        self.direct: dict[str, OnDirect] = {}  # by lane, who takes what bypasses the store
        self._cluster = cluster
        self._addresses = addresses
        self._read_ahead = ReadAhead(cluster.store, capacities, tasks, clock)
        self._tasks = tasks
        self._clock = clock
        self._by_lane: dict[str, Dispatcher] = {}
        cluster.notices.on_wake, cluster.notices.on_direct = self.wake, self._pass_direct
        cluster.directory.watchers.append(self._entry_changed)
        cluster.catalog_copy.watchers.append(self._catalog_changed)

    def state_of(self, lane: str) -> LaneState:
        """For a feed that is about to be added."""
        if lane not in self._by_lane:
            store, catalog_copy = self._cluster.store, self._cluster.catalog_copy
            self._by_lane[lane] = Dispatcher(
                lane, store, catalog_copy, self._read_ahead, self._tasks, self._clock
            )
        return self._by_lane[lane].state

    def add(self, feed: Feed) -> None:
        feed.state.feeds.add(feed)
        self.review(feed.lane)
        self.wake([feed.lane])  # No wake-up came before this node was known to consume here.

    def remove(self, feed: Feed) -> None:
        feed.state.feeds.remove(feed)
        self._by_lane[feed.lane].with_credit.pop(feed, None)
        if feed.state.feeds:
            self.review(feed.lane)
        else:
            del self._by_lane[feed.lane]
            self._read_ahead.forget(feed.lane)

    def review(self, lane: str) -> None:
        listed, own = self._cluster.directory.consumers.get(lane, {}), self._cluster.node_id
        elsewhere = (entry.priority for entry in listed.values() if entry.node != own)
        self._by_lane[lane].review(
            self._addresses.sole_consumer(lane), max(elsewhere, default=None)
        )

    def want(self, feed: Feed) -> bool:
        return self._by_lane[feed.lane].want(feed)

    def wake(self, lanes: Iterable[str]) -> None:
        for lane in lanes:
            if dispatcher := self._by_lane.get(lane):
                dispatcher.wake()

    def expect(self, lanes: Iterable[str]) -> bool:
        """Messages for these lanes are in the batch being built. Returns whether any has a feed."""
        found = False
        for lane in lanes:
            if dispatcher := self._by_lane.get(lane):
                dispatcher.expect()
                found = True
        return found

    async def worth_a_look(self, feeds: list[Feed]) -> list[Feed]:
        """Of several feeds, those whose lanes have anything ready. One read tells for them all."""
        if len(feeds) < 2:
            return feeds
        wakes = [feed.state.wakes for feed in feeds]
        counts = await self._cluster.store.counts(feed.lane for feed in feeds)
        for feed, wake in zip(feeds, wakes, strict=True):
            if feed.lane in counts and not counts[feed.lane].ready and feed.state.wakes == wake:
                feed.state.empty_at = wake
        return [feed for feed in feeds if feed.lane in counts and counts[feed.lane].ready]

    async def wake_missed(self) -> None:
        """Make up for wake-ups that were lost on their way, or that a dying node never sent."""
        if lanes := [lane for lane, each in self._by_lane.items() if each.with_credit]:
            counts = await self._cluster.store.counts(lanes)
            self.wake(lane for lane, its in counts.items() if its.ready)

    def _pass_direct(self, lane: str, messages: list[tuple[str, bytes]]) -> None:
        if on_direct := self.direct.get(lane):
            on_direct(lane, messages)

    def _entry_changed(self, entry: Entry, exists: bool) -> None:
        if isinstance(entry, ConsumerEntry) and entry.lane in self._by_lane:
            self.review(entry.lane)
        elif isinstance(entry, SubscriptionEntry) and entry.id in self._by_lane:
            for feed in list(self._by_lane[entry.id].state.feeds):
                feed.review()

    def _catalog_changed(self) -> None:
        for lane in list(self._by_lane):
            self.review(lane)
