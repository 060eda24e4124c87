"""The lanes that a consumer takes from, kept in step with definitions, rights and rebinds."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import msgspec

from messaging.engine.cluster import presence
from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.cluster.traffic import Traffic
from messaging.engine.connection import Connection
from messaging.engine.delivery.advice import Advice
from messaging.engine.delivery.consumer import Consumer, OnDeliveries
from messaging.engine.delivery.direct import DirectFeeds
from messaging.engine.delivery.dispatchers import Dispatchers
from messaging.engine.delivery.feed import Feed
from messaging.engine.delivery.interest import Interest, Wanted
from messaging.engine.delivery.settlement import Settlement
from messaging.engine.routing.addresses import Addresses, Member
from messaging.engine.routing.advisor import Advisor
from messaging.engine.routing.sources import Sources, refusal
from messaging.engine.routing.subscriptions import Reopening, Subscriptions, check_spec
from messaging.engine.tasks import Tasks
from messaging.model import lanes, reserved
from messaging.model.clock import Clock
from messaging.model.delivery import Delivery
from messaging.model.entries import ConsumerEntry, SubscriptionEntry
from messaging.model.errors import ShardAway
from messaging.store import ops
from messaging.store.shard import Shard
from messaging.store.store import Store
from registry.definitions import Definition, Right
from waypost.errors import (
    ConnectionLost,
    IllegalState,
    InvalidDestination,
    JMSSecurity,
    WaypostError,
)
from waypost.model.destinations import Name, Queue
from waypost.selectors import compile_selector
from waypost.selectors.headers import may_read_count
from waypost.wire.frames import ConsumerSpec

_LEAVING_SECONDS = 1.0


@dataclass(frozen=True)
class Consumers:
    """What all the consumers of a node use."""

    cluster: Cluster
    addresses: Addresses
    sources: Sources
    subscriptions: Subscriptions
    dispatchers: Dispatchers
    settlement: Settlement
    traffic: Traffic
    advisor: Advisor
    tasks: Tasks
    clock: Clock

    def new(
        self,
        connection: Connection,
        spec: ConsumerSpec,
        on_deliveries: OnDeliveries,
        on_end: Callable[[WaypostError], None],
        *,
        reports_seen: bool,
    ) -> "Feeds | Advice":
        """A consumer that is yet to be opened."""
        check_spec(spec)
        consumer = Consumer(
            connection, on_deliveries, on_end, self.cluster, self.dispatchers, self.settlement,
            self.tasks, self.clock, reports_seen=reports_seen,
        )  # fmt: skip
        if reserved.is_advisory(spec.destination):
            return Advice(
                self.cluster, self.addresses, self.advisor, self.clock, consumer, connection, spec
            )
        return Feeds(self, consumer, connection, spec)


class Feeds:
    def __init__(
        self, shared: Consumers, consumer: Consumer, connection: Connection, spec: ConsumerSpec
    ) -> None:
        self.consumer = consumer
        self.on_closed: Callable[[], object] = lambda: None
        self._feeds = consumer.feeds
        self._connection = connection
        self._spec = spec
        self._traffic = shared.traffic.of_user[connection.principal.name]
        self._cluster, self._addresses = shared.cluster, shared.addresses
        self._sources, self._subscriptions = shared.sources, shared.subscriptions
        self._dispatchers, self._tasks, self._clock = shared.dispatchers, shared.tasks, shared.clock
        self._selector = compile_selector(spec.selector, coerce=spec.coerce)
        self._interest = Interest(
            self._cluster, self._addresses, self._subscriptions, connection, spec
        )
        self._direct = DirectFeeds(
            self._cluster, self._dispatchers, self._tasks, consumer, self._direct_delivery,
            may_miss=spec.direct,
        )  # fmt: skip
        self._opened = False
        self._lock = asyncio.Lock()
        consumer.detach, consumer.on_back_off = self.close, self._note_back_off

    async def open(self) -> None:
        """Once this returns, no later send is missed (TOPIC-12)."""
        connection, spec = self._connection, self._spec
        async with self._lock:
            members = await self._addresses.resolve(
                spec.destination, connection.principal, Right.CONSUME, create=True
            )
            found = await self._subscriptions.examine(connection, spec, members[0])
            try:
                await self._attach_lanes(await self._subscribe(found))
                await self._subscriptions.opened(found)
                await self._check_messages(list(self._feeds.values()))
            except ConnectionLost:
                raise
            except WaypostError:
                await self._detach(list(self._feeds.values()))
                raise
            self._opened = True
            self.review()
            for lane in list(self._feeds):
                await self._subscriptions.replay(lane)

    async def close(self) -> None:
        async with self._lock:
            await self.consumer.idle()
            await self._detach(list(self._feeds.values()))
            self.on_closed()

    async def release(self) -> list[Feed]:
        """Leave the dispatchers; the caller takes the feeds out of the directory."""
        async with self._lock:
            await self.consumer.idle()
            feeds = list(self._feeds.values())
            for feed in feeds:
                self._unhook(feed)
            return feeds

    def review(self) -> None:
        """Take in a change of the catalog or of a subscription."""
        if self.consumer.stopped or not self._opened:
            return
        try:
            for feed in self._feeds.values():
                self._review(feed)
        except WaypostError as error:
            self.consumer.end(error)
            return
        if self._interest.follows and self._wanted_queues().keys() != self._current_queues():
            self._tasks.spawn(self._follow())
        if unchecked := [f for f in self._feeds.values() if f.checked != self._rights_state(f)]:
            self.consumer.hold_until(self._tasks.spawn(self._recheck(unchecked), vital=True))
        self.consumer.reconsider()

    def _direct_delivery(self, lane: str, ticket: str, payload: bytes) -> Delivery:
        delivery = Delivery(self.consumer, lane, ticket, "", payload, self._settings(lane))
        if self._interest.is_mixed:
            self._adjust([delivery])
        return delivery

    def _settings(self, lane: str) -> Definition:
        if feed := self._feeds.get(lane):
            return feed.settings
        member = self._addresses.of_lane(lane)
        return member.definition if member else Definition("", "topic", "")

    def _adjust(self, deliveries: list[Delivery]) -> None:
        """Give each message of a wildcard subscription the settings of its own topic."""
        for delivery in deliveries:
            if not delivery.settings.uid:
                name = delivery.envelope().destination.name
                delivery.settings = self._cluster.catalog.find("topic", name) or delivery.settings

    def _note_back_off(self, its_lanes: set[str], until_ms: int) -> None:
        """Let the console on any node say why nothing moves."""

        directory = self._cluster.directory

        def change(feed_id: str, amendment: Amendment) -> None:
            if isinstance(entry := directory.entries.get(feed_id), ConsumerEntry):
                amendment.put.append(msgspec.structs.replace(entry, backing_off_until_ms=until_ms))

        for feed in filter(None, map(self._feeds.get, its_lanes)):
            shard = self._cluster.store.shards[directory.shards.get(feed.id, 0)]
            self._tasks.spawn(self._cluster.amend(partial(change, feed.id), shard))

    async def _subscribe(self, found: Reopening) -> Wanted:
        """Make any change to the routes. Returns the lanes that the consumer has yet to join."""
        wanted: Wanted = {}

        def change(amendment: Amendment) -> None:
            wanted.clear()
            beside = []
            for lane, entry in self._interest.lanes(found, amendment).items():
                if entry is None or entry.durable:
                    wanted[lane] = entry
                    continue
                beside.append(lane)  # It ends with its last consumer, so those are listed with it.
                if entry.direct:
                    self._direct.listen(lane)
            if beside:
                self._add_entries(amendment, beside, self._cluster.store.home)

        # Most consumers change no route, and so need nothing of the home shard.
        change(trial := Amendment())
        self._direct.keep_only(self._feeds)
        if trial.put:
            store = self._cluster.store
            for entry in trial.put:
                if isinstance(entry, SubscriptionEntry):
                    await store.reach(entry.id)
            await self._attach(change, store.home)
        return wanted

    async def _attach_lanes(self, wanted: Wanted, *, waiting: bool = False) -> None:
        def change(shard: Shard, its_lanes: list[str], amendment: Amendment) -> None:
            for subscription in filter(None, map(wanted.get, its_lanes)):
                self._subscriptions.check_unchanged(subscription)
            self._add_entries(amendment, its_lanes, shard)

        for shard, its_lanes in self._cluster.store.split(wanted, str).items():
            await self._attach(partial(change, shard, its_lanes), shard, waiting=waiting)

    def _add_entries(self, amendment: Amendment, its_lanes: list[str], shard: Shard) -> None:
        spec = self._spec
        if self._connection.closing:
            raise IllegalState("The connection is closed.")
        presence.join(self._cluster, self._connection, amendment)
        amendment.put += [
            ConsumerEntry(
                id=self._cluster.new_id(),
                node=self._cluster.node_id,
                connection=self._connection.id,
                lane=lane,
                order=shard.writer.generation,
                since_ms=self._clock.now_ms(),
                selector=spec.selector or "",
                coerce=spec.coerce,
                exclusive=spec.exclusive,
                priority=spec.priority,
            )
            for lane in its_lanes
        ]

    async def _attach(
        self, change: Callable[[Amendment], None], shard: Shard, *, waiting: bool = False
    ) -> None:
        await shard.reach()
        try:
            amendment, added = await self._cluster.amend(change, shard), []
            for entry in amendment.put:
                if isinstance(entry, ConsumerEntry):
                    lane, state = entry.lane, self._dispatchers.state_of(entry.lane)
                    feed = Feed(
                        entry.id,
                        self.consumer,
                        lane,
                        state,
                        self._settings(lane),
                        self.review,
                        self._connection.note.text(),
                        self._traffic,
                    )
                    feed.adjust = self._adjust if self._interest.is_mixed else None
                    feed.selector = self._selector if lanes.is_queue(lane) else None
                    feed.reads_count = lanes.is_queue(lane) and may_read_count(self._spec.selector)
                    feed.waiting, feed.priority = waiting, entry.priority
                    self._feeds[lane] = feed
                    self._dispatchers.add(feed)
                    added.append(feed)
        finally:
            self._direct.keep_only(self._feeds)
        await self._dispatchers.worth_a_look(added)
        self.consumer.resting += added
        self.review()

    def _unhook(self, feed: Feed) -> None:
        del self._feeds[feed.lane]
        self._direct.keep_only(self._feeds)
        self._dispatchers.remove(feed)

    async def _detach(self, feeds: list[Feed]) -> None:
        for feed in feeds:
            self._unhook(feed)
        await remove_feeds(self._cluster, feeds, [])

    def _review(self, feed: Feed) -> None:
        member = self._addresses.of_lane(feed.lane)
        if member is None:
            if self._interest.follows and (
                feed.leaving or not isinstance(self._spec.destination, Name)
            ):
                feed.open = False
                return
            what = "queue" if lanes.is_queue(feed.lane) else "subscription"
            raise InvalidDestination(f"The {what} has been deleted.")
        principal = self._connection.principal
        subscription = self._cluster.directory.subscriptions.get(feed.lane)
        if subscription and subscription.retired:
            raise InvalidDestination("The subscription has been replaced.")
        try:
            self._addresses.require(principal, Right.CONSUME, member)
        except JMSSecurity:
            if subscription:
                raise refusal(principal, Right.CONSUME, subscription) from None
            if not self._interest.follows or isinstance(self._spec.destination, Name):
                raise
            feed.open = False  # It was renamed out of reach, and the other queues go on.
            return
        feed.settings = member.definition
        feed.open = not (member.definition.paused or (subscription and subscription.replaying))
        if subscription and (withheld := self._withheld(subscription, member)) != feed.withheld:
            feed.withheld = withheld
            feed.selector = (lambda m: m.destination.name not in withheld) if withheld else None
            feed.look_again()
            self._dispatchers.review(feed.lane)

    def _withheld(self, subscription: SubscriptionEntry, topic: Member) -> frozenset[str]:
        """Where one lane holds several topics, the names of those that must wait."""
        catalog, waiting = self._cluster.catalog, []
        if topic.is_pattern:  # Those that are paused (EXT-22).
            pattern = topic.definition.name
            waiting = [
                t for t in catalog.topics.values() if t.paused and catalog.matches(pattern, t)
            ]
        elif subscription.looked_up_as:
            # A program has the topic that it looked up until it looks again. What the name's new
            # topic carries is collected meanwhile, and kept for then.
            bound = self._addresses.bound_topic(subscription)
            waiting = [bound.definition] if bound and bound != topic else []
        return frozenset(name for each in waiting for name in catalog.physical_names(each))

    def _rights_state(self, feed: Feed) -> object:
        """Changes whenever a subscription may have come to hold what this user may not read."""
        catalog, entry = self._cluster.catalog, self._cluster.directory.subscriptions.get(feed.lane)
        reads_all = catalog.allowance(self._connection.principal).everywhere(Right.CONSUME)
        return (
            (catalog.revision, entry) if entry and entry.may_mix_topics and not reads_all else None
        )

    async def _check_messages(self, feeds: list[Feed]) -> None:
        """The user must be allowed to read all that each subscription holds (TOPIC-13)."""
        for feed in feeds:
            feed.checked = self._rights_state(feed)
            if entry := self._cluster.directory.subscriptions.get(feed.lane):
                await self._sources.require(self._connection.principal, Right.CONSUME, entry)

    async def _recheck(self, feeds: list[Feed]) -> None:
        try:
            await self._check_messages(feeds)
        except JMSSecurity as error:
            self.consumer.end(error)

    def _current_queues(self) -> set[str]:
        return {
            lane for lane, feed in self._feeds.items() if lanes.is_queue(lane) and not feed.leaving
        }

    def _wanted_queues(self) -> dict[str, None]:
        try:
            members = self._interest.members()
        except InvalidDestination:
            # An unbound name leaves the consumer where it is (NAME-12).
            return dict.fromkeys(self._current_queues())
        except JMSSecurity as error:
            self.consumer.end(error)
            return dict.fromkeys(self._current_queues())
        if isinstance(self._spec.destination, Name) and not isinstance(
            members[0].destination, Queue
        ):
            self.consumer.end(InvalidDestination(f"{self._spec.destination} now names a topic."))
        return dict.fromkeys(
            lanes.of_queue(m.definition.uid) for m in members if m.definition.kind == "queue"
        )

    async def _follow(self) -> None:
        async with self._lock:
            wanted = self._wanted_queues()
            if self.consumer.stopped:
                return
            for lane, feed in self._feeds.items():
                if lane in wanted:
                    feed.leaving = False
                elif lanes.is_queue(lane) and not feed.leaving:
                    feed.leaving = True
                    self._tasks.spawn(self._leave(feed))
            if new := [lane for lane in wanted if lane not in self._feeds]:
                waiting = isinstance(self._spec.destination, Name) and bool(self._feeds)
                try:
                    await self._attach_lanes(dict.fromkeys(new), waiting=waiting)
                except ShardAway:
                    self._clock.call_later(_LEAVING_SECONDS, self.review)
                except IllegalState:
                    pass  # The connection is closing.

    async def _leave(self, feed: Feed) -> None:
        """Finish the old queue before starting on the new, and stay while it holds anything."""
        consumer = self.consumer

        def over() -> bool:
            return consumer.stopped or not feed.leaving

        async with self._lock:
            self._dispatchers.wake([feed.lane])
            wake = feed.state.wakes
        await consumer.watch(
            [feed], lambda: over() or not (feed.active or feed.waiting) or feed.is_drained(wake)
        )
        # After two quick rebinds, the queues are finished in the order in which they were bound.
        if following := next((other for other in self._feeds.values() if other.waiting), None):
            following.waiting = False
        consumer.reconsider()
        # What other consumers hold there may yet come back, and delayed messages fall due.
        while not over() and self._addresses.of_lane(feed.lane):
            if not (await self._cluster.store.counts_of(feed.lane)).depth:
                break
            await self._clock.sleep(_LEAVING_SECONDS)
        async with self._lock:
            await consumer.idle()
            if not over() and self._feeds.get(feed.lane) is feed:
                await self._detach([feed])


async def remove_feeds(cluster: Cluster, feeds: list[Feed], other_entries: list[str]) -> None:
    """Free the feeds' groups (EXT-2), then take them and `other_entries` out of the directory."""
    await asyncio.gather(*(free_groups(cluster.store, f.lane, f.id + "!") for f in feeds))
    await presence.leave(cluster, [feed.id for feed in feeds] + other_entries)


async def free_groups(store: Store, lane: str, owner_prefix: str) -> None:
    cursor = "0"
    while (cursor := await store.run(ops.disown(lane, owner_prefix, cursor))) != "0":
        pass
