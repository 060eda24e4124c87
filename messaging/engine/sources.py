"""The lanes that a consumer takes from, kept in step with definitions, rights and rebinds."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from messaging.engine import choosing, origins, replay, retirement, subscriptions
from messaging.engine.addresses import Member, physical
from messaging.engine.clock import now_ms
from messaging.engine.delivery import Delivery
from messaging.engine.directory import Amendment
from messaging.engine.dispatcher import Dispatcher
from messaging.engine.entries import ConsumerEntry, SubscriptionEntry
from messaging.engine.feed import Feed
from messaging.store import keys, ops, reading
from registry import patterns
from registry.definitions import Definition, Right
from waypost.errors import IllegalState, InvalidDestination, JMSSecurity, WaypostError
from waypost.model.destinations import Name, Queue
from waypost.selectors import compile_selector

if TYPE_CHECKING:
    from messaging.engine.consumer import Consumer
    from messaging.engine.node import Node

_LEAVING_SECONDS = 1.0


class Sources:
    def __init__(self, consumer: "Consumer") -> None:
        spec = consumer.spec
        self.feeds: dict[str, Feed] = {}
        self._consumer = consumer
        self._connection = consumer.connection
        self._node = consumer.connection.node
        self._selector = compile_selector(spec.selector, coerce=spec.coerce)
        self._direct_lanes: set[str] = set()
        self._stopping_direct: set[str] = set()
        self._follows = False  # whether its queues are given by a bound name or a pattern
        self._mixed = False  # whether a lane may hold the messages of several topics
        self._opened = False
        self._lock = asyncio.Lock()

    @property
    def has_subscription(self) -> bool:
        return not all(map(keys.is_queue_lane, self.feeds))

    async def open(self) -> None:
        """Once this returns, no later send is missed (TOPIC-12)."""
        node, spec = self._node, self._consumer.spec
        async with self._lock:
            principal = self._connection.principal
            members = await node.addresses.resolve(
                spec.destination, principal, Right.CONSUME, create=True
            )
            found = await subscriptions.examine(self._connection, spec, members[0])
            await self._attach(partial(self._plan_all, found))
            await retirement.record(node, found.lane)  # if it has just been replaced
            try:
                await self._check_messages(list(self.feeds.values()))
            except JMSSecurity:
                await self._detach(list(self.feeds.values()))
                raise
            self._opened = True
            self.review()
            for feed in list(self.feeds.values()):
                entry = node.directory.subscriptions.get(feed.lane)
                if entry and entry.replaying:
                    await replay.run(node, entry)

    async def close(self) -> None:
        async with self._lock:
            await self._consumer.idle()
            await self._detach(list(self.feeds.values()))
            self._connection.consumers.discard(self._consumer)

    async def release(self) -> list[Feed]:
        """Leave the dispatchers; the caller takes the feeds out of the directory."""
        async with self._lock:
            await self._consumer.idle()
            feeds = list(self.feeds.values())
            for feed in feeds:
                self._unhook(feed)
            return feeds

    def review(self) -> None:
        """Take in a change of the catalog or of a subscription."""
        if self._consumer.stopped or not self._opened:
            return
        try:
            for feed in self.feeds.values():
                self._review(feed)
        except WaypostError as error:
            self._consumer.end(error)
            return
        if self._follows and self._wanted_queues().keys() != self._current_queues():
            self._node.spawn(self._follow())
        if unchecked := [f for f in self.feeds.values() if f.checked != self._rights_state(f)]:
            self._consumer.hold_until(self._node.spawn(self._recheck(unchecked), vital=True))
        self._consumer.reconsider()

    async def worth_a_look(self, feeds: list[Feed]) -> list[Feed]:
        """Of several feeds, those whose lanes have anything ready. One read tells for them all."""
        if len(feeds) < 2:
            return feeds
        wakes = [feed.dispatcher.wakes for feed in feeds]
        counts = await reading.lane_counts(self._node.store, [feed.lane for feed in feeds])
        for feed, mark in zip(feeds, wakes, strict=True):
            if not counts[feed.lane].ready and feed.dispatcher.wakes == mark:
                feed.dispatcher.empty_at = mark
        return [feed for feed in feeds if counts[feed.lane].ready]

    def settings(self, lane: str) -> Definition:
        if feed := self.feeds.get(lane):
            return feed.settings
        member = self._node.addresses.of_lane(lane)
        return member.definition if member else Definition("", "topic", "")

    def adjust(self, deliveries: list[Delivery]) -> None:
        """Give each message of a wildcard subscription the settings of its own topic."""
        if self._mixed:
            for delivery in deliveries:
                if not delivery.settings.uid:
                    name = delivery.envelope().destination.name
                    delivery.settings = self._node.catalog.find("topic", name) or delivery.settings

    def stop_direct(self, lane: str) -> None:
        """The subscriber has fallen behind, so from now on its messages are stored (EXT-20)."""

        def plan(amendment: Amendment) -> None:
            if entry := self._node.directory.subscriptions.get(lane):
                amendment.put.append(msgspec.structs.replace(entry, direct=""))

        if lane not in self._stopping_direct:
            self._stopping_direct.add(lane)
            self._node.spawn(self._node.amend(plan))

    def note_back_off(self, lanes: set[str], until_ms: int) -> None:
        """Let the console on any node say why nothing moves."""

        def plan(amendment: Amendment) -> None:
            for feed in filter(None, map(self.feeds.get, lanes)):
                if isinstance(entry := self._node.directory.entries.get(feed.id), ConsumerEntry):
                    amendment.put.append(
                        msgspec.structs.replace(entry, backing_off_until_ms=until_ms)
                    )

        self._node.spawn(self._node.amend(plan))

    def _members(self) -> list[Member]:
        spec, principal = self._consumer.spec, self._connection.principal
        members: list[Member] = []
        for member in self._node.addresses.members(spec.destination, principal, Right.CONSUME):
            if member.temporary and member.temporary.connection != self._connection.id:
                raise InvalidDestination(f"{member.destination} is another connection's.")  # TEMP-2
            if member.definition.kind == "queue" and member.is_pattern:
                self._follows = True
                members += map(physical, self._queues_matching(member.definition.name))
            else:
                members.append(member)
        return members

    def _queues_matching(self, pattern: str) -> list[Definition]:
        catalog, principal = self._node.catalog, self._connection.principal
        renamed = catalog.renamed_out_of("queue", pattern)
        return [
            *(queue for name, queue in catalog.queues.items() if patterns.matches(pattern, name)),
            *(queue for queue in renamed if catalog.permits(principal, Right.CONSUME, queue.name)),
        ]

    def _plan_all(self, found: subscriptions.Reopening, amendment: Amendment) -> None:
        spec, members = self._consumer.spec, self._members()
        if self._connection.closing:
            raise IllegalState("The connection is closed.")
        if spec.subscription is not None and (
            len(members) != 1 or members[0].definition.kind != "topic"
        ):
            raise InvalidDestination("A named subscription needs exactly one topic or pattern.")
        lanes = []
        for member in members:
            if member.definition.kind == "queue":
                self._follows = self._follows or isinstance(spec.destination, Name)
                lanes.append(keys.queue_lane(member.definition.uid))
                continue
            entry = subscriptions.plan_open(self._connection, spec, member, found, amendment)
            self._mixed = self._mixed or member.is_pattern
            lanes.append(entry.id)
            if entry.direct:
                self._direct_lanes.add(entry.id)
                self._node.notices.direct_consumers[entry.id] = self._consumer
        self._plan_entries(amendment, list(dict.fromkeys(lanes)))

    def _plan_entries(self, amendment: Amendment, lanes: list[str]) -> None:
        node, spec = self._node, self._consumer.spec
        amendment.put += [
            ConsumerEntry(
                id=node.new_id(),
                node=node.id,
                connection=self._connection.id,
                lane=lane,
                order=node.store.writer.generation,
                since_ms=now_ms(),
                selector=spec.selector or "",
                coerce=spec.coerce,
                exclusive=spec.exclusive,
            )
            for lane in lanes
        ]

    async def _attach(self, plan: Callable[[Amendment], None], *, waiting: bool = False) -> None:
        node = self._node
        try:
            amendment, added = await node.amend(plan), []
            for entry in amendment.put:
                if isinstance(entry, ConsumerEntry):
                    if entry.lane not in node.dispatchers:
                        node.dispatchers[entry.lane] = Dispatcher(node, entry.lane)
                    dispatcher = node.dispatchers[entry.lane]
                    feed = Feed(entry.id, self._consumer, dispatcher, self.settings(entry.lane))
                    feed.selector = self._selector if keys.is_queue_lane(entry.lane) else None
                    feed.waiting = waiting
                    self.feeds[entry.lane] = feed
                    dispatcher.feeds.add(feed)
                    dispatcher.review()
                    # Wake-ups from before this node was known to consume here never came.
                    dispatcher.wake()
                    added.append(feed)
        finally:
            for lane in self._direct_lanes - self.feeds.keys():  # of tries that did not apply
                self._direct_lanes.remove(lane)
                del node.notices.direct_consumers[lane]
        await self.worth_a_look(added)
        self._consumer.resting += added
        self.review()

    def _unhook(self, feed: Feed) -> None:
        del self.feeds[feed.lane]
        self._node.notices.direct_consumers.pop(feed.lane, None)
        self._direct_lanes.discard(feed.lane)
        dispatcher = feed.dispatcher
        dispatcher.feeds.remove(feed)
        dispatcher.hungry.pop(feed, None)
        if dispatcher.feeds:
            dispatcher.review()
        else:
            del self._node.dispatchers[feed.lane]

    async def _detach(self, feeds: list[Feed]) -> None:
        for feed in feeds:
            self._unhook(feed)
        await remove_feeds(self._connection.node, feeds, [])

    def _review(self, feed: Feed) -> None:
        node = self._node
        member = node.addresses.of_lane(feed.lane)
        if member is None:
            if self._follows and (feed.leaving or not isinstance(self._address, Name)):
                feed.open = False
                return
            what = "queue" if keys.is_queue_lane(feed.lane) else "subscription"
            raise InvalidDestination(f"The {what} has been deleted.")
        principal, subscription = (
            self._connection.principal,
            node.directory.subscriptions.get(feed.lane),
        )
        try:
            node.addresses.require(principal, Right.CONSUME, member)
        except JMSSecurity:
            if subscription:
                raise origins.refusal(principal, Right.CONSUME, subscription) from None
            if not self._follows or isinstance(self._address, Name):
                raise
            feed.open = False  # It was renamed out of reach, and the other queues go on.
            return
        feed.settings = member.definition
        feed.open = not (member.definition.paused or (subscription and subscription.replaying))
        if subscription and (withheld := self._withheld(subscription, member)) != feed.withheld:
            feed.withheld = withheld
            feed.selector = (lambda m: m.destination.name not in withheld) if withheld else None
            choosing.restart(feed)
            feed.dispatcher.review()

    def _withheld(self, subscription: SubscriptionEntry, topic: Member) -> frozenset[str]:
        """Where one lane holds several topics, the names of those that must wait."""
        catalog, waiting = self._node.catalog, []
        if topic.is_pattern:  # EXT-22
            pattern = topic.definition.name
            waiting = [
                t for t in catalog.topics.values() if t.paused and catalog.matches(pattern, t)
            ]
        elif subscription.looked_up_as:
            # A program has the topic that it looked up until it looks again. What the name's new
            # topic carries is collected meanwhile, and kept for then.
            bound = self._node.addresses.bound_topic(subscription)
            waiting = [bound.definition] if bound and bound != topic else []
        return frozenset(name for each in waiting for name in catalog.physical_names(each))

    def _rights_state(self, feed: Feed) -> object:
        """Changes whenever a subscription may have come to hold what this user may not read."""
        catalog, entry = self._node.catalog, self._node.directory.subscriptions.get(feed.lane)
        reads_all = catalog.allowance(self._connection.principal).everywhere(Right.CONSUME)
        return (
            (catalog.revision, entry) if entry and entry.may_mix_topics and not reads_all else None
        )

    async def _check_messages(self, feeds: list[Feed]) -> None:
        """TOPIC-13"""
        for feed in feeds:
            feed.checked = self._rights_state(feed)
            if entry := self._node.directory.subscriptions.get(feed.lane):
                await origins.require(self._node, self._connection.principal, Right.CONSUME, entry)

    async def _recheck(self, feeds: list[Feed]) -> None:
        try:
            await self._check_messages(feeds)
        except JMSSecurity as error:
            self._consumer.end(error)

    @property
    def _address(self) -> object:
        return self._consumer.spec.destination

    def _current_queues(self) -> set[str]:
        return {
            lane
            for lane, feed in self.feeds.items()
            if keys.is_queue_lane(lane) and not feed.leaving
        }

    def _wanted_queues(self) -> dict[str, None]:
        try:
            members = self._members()
        except InvalidDestination:
            # An unbound name leaves the consumer where it is (NAME-12).
            return dict.fromkeys(self._current_queues())
        except JMSSecurity as error:
            self._consumer.end(error)
            return dict.fromkeys(self._current_queues())
        if isinstance(self._address, Name) and not isinstance(members[0].destination, Queue):
            self._consumer.end(InvalidDestination(f"{self._address} now names a topic."))
        return dict.fromkeys(
            keys.queue_lane(m.definition.uid) for m in members if m.definition.kind == "queue"
        )

    async def _follow(self) -> None:
        async with self._lock:
            wanted = self._wanted_queues()
            if self._consumer.stopped:
                return
            for lane, feed in self.feeds.items():
                if lane in wanted:
                    feed.leaving = False
                elif keys.is_queue_lane(lane) and not feed.leaving:
                    feed.leaving = True
                    self._node.spawn(self._leave(feed))
            if new := [lane for lane in wanted if lane not in self.feeds]:
                waiting = isinstance(self._address, Name) and bool(self.feeds)
                await self._attach(lambda a: self._plan_entries(a, new), waiting=waiting)

    async def _leave(self, feed: Feed) -> None:
        """Finish the old queue before starting on the new, and stay while it holds anything."""
        consumer, node = self._consumer, self._node

        def over() -> bool:
            return consumer.stopped or not feed.leaving

        async with self._lock:
            mark = feed.dispatcher.wake()
        await consumer.watch(
            [feed], lambda: over() or not (feed.active or feed.waiting) or feed.is_drained(mark)
        )
        # After two quick rebinds, the queues are finished in the order in which they were bound.
        if following := next((other for other in self.feeds.values() if other.waiting), None):
            following.waiting = False
        consumer.reconsider()
        # What other consumers hold there may yet come back, and delayed messages fall due.
        while not over() and node.addresses.of_lane(feed.lane):
            if not (await reading.lane_counts(node.store, [feed.lane]))[feed.lane].depth:
                break
            await asyncio.sleep(_LEAVING_SECONDS)
        async with self._lock:
            await consumer.idle()
            if not over() and self.feeds.get(feed.lane) is feed:
                await self._detach([feed])


async def remove_feeds(node: "Node", feeds: list[Feed], other_entries: list[str]) -> None:
    """Free the feeds' groups (EXT-2), then take them and `other_entries` out of the directory."""
    await asyncio.gather(*(free_groups(node, feed.lane, feed.id + "!") for feed in feeds))
    if names := [feed.id for feed in feeds] + other_entries:
        await node.amend(lambda amendment: node.directory.remove(amendment, names))


async def free_groups(node: "Node", lane: str, owner_prefix: str) -> None:
    cursor = "0"
    while (cursor := await node.store.writer.run(ops.disown(lane, owner_prefix, cursor))) != "0":
        pass
