"""The one door for gateways. A session is a logged-in client, and all that ends with it.

Gateways import the engine's other types from here too.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

from messaging.engine.cluster import presence
from messaging.engine.cluster.cluster import Cluster
from messaging.engine.connection import Connection, sender_prefix
from messaging.engine.delivery import browsing
from messaging.engine.delivery.advice import Advice
from messaging.engine.delivery.browser import Browser
from messaging.engine.delivery.browsing import Page
from messaging.engine.delivery.consumer import Consumer, OnDeliveries
from messaging.engine.delivery.feeds import Consumers, Feeds, remove_feeds
from messaging.engine.delivery.settler import Settler
from messaging.engine.delivery.window import Key, Window
from messaging.engine.routing.retirement import Retirements
from messaging.engine.routing.temporaries import Temporaries
from messaging.engine.sending.producer import Producer, Producers
from messaging.engine.tasks import Tasks
from messaging.engine.transactions.branches import Branches
from messaging.engine.transactions.local import Transaction
from messaging.engine.transactions.prepared import Prepared
from messaging.engine.transactions.xa import XaResource
from messaging.model import limits, tickets
from messaging.model.clock import Clock, Timer
from messaging.model.delivery import Delivery, Why
from messaging.model.entries import Entry, TemporaryEntry
from messaging.model.errors import Missing
from messaging.model.logins import Credentials, Hello
from messaging.model.send import Done, Send
from messaging.store import ops, reading
from messaging.store.shard import Shard
from messaging.store.writer import ignore
from registry.catalog import Catalog
from registry.definitions import Kind, Principal, Right
from waypost import errors
from waypost.errors import WaypostError
from waypost.model.destinations import Destination, Name, Temporary
from waypost.wire.frames import ConsumerSpec

__all__ = ["Browser", "Consumer", "LogIn", "Session", "Transaction", "Window", "XaResource"]

OnEnd = Callable[[WaypostError], None]
LogIn = Callable[[Credentials, Hello, OnEnd], Awaitable["Session"]]

_UNLISTED_SECONDS = 0.1  # at most; see `presence.enter`


@dataclass(frozen=True)
class Parts:
    """What all the sessions of a node use."""

    node_name: str
    cluster: Cluster
    producers: Producers
    consumers: Consumers
    retirements: Retirements
    branches: Branches
    prepared: Prepared
    tasks: Tasks
    clock: Clock


class Session:
    """Its coroutines must run to their end: never cancel one.

    `on_end` is called if the broker ends the session. An exception in that, or in any other
    callback of the gateway, ends this session and harms nothing else.
    """

    def __init__(self, parts: Parts, principal: Principal, hello: Hello, on_end: OnEnd) -> None:
        cluster, settlement = parts.cluster, parts.consumers.settlement
        self.id = cluster.new_id()
        self.principal = principal
        self.node_id, self.node_name = cluster.node_id, parts.node_name
        self.on_closed: Callable[[], object] = lambda: None
        # A failing gateway counts as a crashing client, so a message that causes it is found out.
        self.connection = connection = Connection(
            self.id, principal, hello, parts.clock.now_ms(), partial(self.end, why="crashed"),
            lambda deliveries: settlement.release(deliveries, self._why_closed),
        )  # fmt: skip
        self.settle = Settler(connection, settlement, parts.tasks, parts.clock)
        self.xa = XaResource(connection, cluster, parts.producers, parts.branches, parts.prepared)
        self.transactions: dict[Hashable, Transaction] = {}  # the open ones, by name
        self._parts = parts
        self._cluster = cluster
        self._on_end = on_end
        self._prefix = sender_prefix(principal)
        self._producers: dict[int, Producer] = {}
        self._consumers: set[Feeds | Advice] = set()
        self._announced: dict[Hashable, str] = {}  # producers, by the gateway's name for each
        self._browsers: set[Browser] = set()
        self._watchers: set[Callable[[Entry, bool], None]] = set()
        self._temporaries = Temporaries(connection, cluster, parts.consumers.addresses)
        self._used = False
        self._unlisted: Timer | None = None  # runs until it is in the directory
        self._lock = asyncio.Lock()
        self._why_closed: Why = "crashed"
        self._closing: asyncio.Task[None] | None = None

    async def enter(self) -> None:
        if await presence.enter(self._cluster, self.connection):
            self._unlisted = self._parts.clock.call_later(
                _UNLISTED_SECONDS, lambda: self.spawn(self.be_listed())
            )

    async def be_listed(self) -> None:
        """Enter the directory now, if that was put off. A refusal ends the session."""
        if self._unlisted:
            self._stop_being_unlisted()
            async with self._lock:
                try:
                    await presence.register(self._cluster, self.connection)
                except WaypostError as error:
                    self.end(error)

    def _stop_being_unlisted(self) -> None:
        if self._unlisted:
            self._unlisted.cancel()
            self._unlisted = None

    async def set_client_id(self, client_id: str) -> None:
        await self.be_listed()
        async with self._lock:
            if self.connection.client_id or self._used or self.connection.closing:
                raise errors.IllegalState(
                    "A client id can be set only once, before the connection is used."
                )
            await presence.set_client_id(self._cluster, self.connection, client_id)

    def set_writable(self, writable: bool) -> None:
        """Deliver nothing while the client is not reading."""
        self.connection.writable = writable
        if writable:
            for feeds in list(self._consumers):
                feeds.consumer.resume()
            for browser in self._browsers:
                browser.grant(0)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run a gateway's work in the background. Its failure is only logged."""
        self._parts.tasks.spawn(work)

    # Addresses, for protocols that do not say what kind of thing one names.

    async def catch_up(self) -> None:
        """Hear of the latest destinations and names."""
        await self._cluster.sync()

    def interpret(self, name: str, kind: Kind | None) -> Destination | None:
        """See `Addresses.interpret`."""
        return self._parts.consumers.addresses.interpret(name, kind, self.principal)

    # Sending.

    def send(self, send: Send, stream: int = 0) -> None:
        """Submit a send. Those of one `stream`, such as a JMS session, keep their order."""
        if (producer := self._producers.get(stream)) is None:
            if len(self._producers) >= limits.PRODUCERS:
                raise errors.ResourceAllocation(
                    f"A connection may have {limits.PRODUCERS} sessions."
                )
            connection, self._used = self.connection, True
            producer = self._parts.producers.new(
                self.principal, connection, origins=connection.origins
            )
            self._producers[stream] = producer
        producer.submit(send)

    def end_stream(self, stream: int) -> None:
        self._producers.pop(stream, None)

    async def check(self, destination: Destination) -> None:
        """Fail as a send would for want of a right or of the destination, which this may create."""
        await self._parts.producers.router.check(destination, self.principal)

    def add_producer(self, name: Hashable, destination: Destination) -> None:
        """Only for advisories: a send needs no producer."""
        if name not in self._announced and not self.connection.closing:
            if len(self._announced) >= limits.PRODUCERS:
                raise errors.ResourceAllocation(
                    f"A connection may have {limits.PRODUCERS} producers."
                )
            advisor = self._parts.producers.advisor
            self._announced[name] = advisor.add_producer(self.connection, destination)

    def remove_producers(self, is_gone: Callable[[Any], bool]) -> None:
        for name in list(filter(is_gone, self._announced)):
            self.remove_producer(name)

    def remove_producer(self, name: Hashable) -> None:
        if its_id := self._announced.pop(name, None):
            self._parts.producers.advisor.remove_producer(its_id)

    async def destroy(self, destination: Destination) -> None:
        """See `Addresses.destroy`."""
        await self.connection.all_sent()
        await self._parts.consumers.addresses.destroy(destination, self.principal)

    def note(self, name: str) -> None:
        """Leave a note for this user's later sessions, for as long as a stamp is remembered."""
        self._shard_of_note(name).writer.submit(ops.note(self._prefix + name), ignore)

    async def has_noted(self, name: str) -> bool:
        """False too while the note's shard is away."""
        shard = self._shard_of_note(name)
        return bool(await shard.unless_away(reading.knows_sender(shard, self._prefix + name)))

    def forget_note(self, name: str) -> None:
        self._shard_of_note(name).writer.submit(ops.forget_senders([self._prefix + name]), ignore)

    def forget_sender(self, name: str) -> None:
        """The stamps with this name will never be repeated."""
        store = self._cluster.store
        for number in self.connection.stamped_shards if store.is_sharded else (0,):
            store.shards[number].writer.submit(ops.forget_senders([self._prefix + name]), ignore)

    # Local transactions, for clients that send their work piece by piece.

    def begin(self, name: Hashable) -> None:
        if name in self.transactions:
            raise errors.IllegalState(f"Transaction {name!r} has begun already.")
        if len(self.transactions) >= limits.PRODUCERS:
            raise errors.ResourceAllocation(
                f"A connection may have {limits.PRODUCERS} open transactions."
            )
        self.transactions[name] = Transaction(self.connection, self.settle)

    def transaction(self, name: Hashable) -> Transaction:
        if name not in self.transactions:
            raise errors.IllegalState(f"Transaction {name!r} has not begun, or has ended.")
        return self.transactions[name]

    def commit(self, name: Hashable, done: Done) -> None:
        transaction = self.transaction(name)
        del self.transactions[name]
        transaction.commit(self.send, done)

    def rollback(self, name: Hashable) -> None:
        self.transaction(name).roll_back()
        del self.transactions[name]

    # Receiving. `settle` has the ways to end a delivery.

    async def subscribe(
        self,
        spec: ConsumerSpec,
        on_deliveries: OnDeliveries,
        on_end: OnEnd,
        *,
        reports_seen: bool = False,
    ) -> Consumer:
        """Open a consumer, which needs credit. `on_end` is called if the broker closes it."""
        self._used = True
        feeds = self._parts.consumers.new(
            self.connection, spec, on_deliveries, on_end, reports_seen=reports_seen
        )
        feeds.on_closed = partial(self._consumers.discard, feeds)
        await self.be_listed()
        async with self._lock:
            self._check_room_for_consumer()
            await feeds.open()
            self._consumers.add(feeds)
            if isinstance(address := spec.destination, Name):
                self._parts.producers.name_uses.note(self.principal, self.connection, address.name)
            return feeds.consumer

    async def open_window(
        self, spec: ConsumerSpec, write: Callable[[Delivery], Key], on_end: OnEnd
    ) -> Window[Key]:
        """Like `subscribe`, where acknowledgements are what gives credit."""
        window = Window(self.settle, write)
        window.consumer = await self.subscribe(spec, window.deliver, on_end)
        return window

    async def unsubscribe(self, name: str, *, is_global: bool = False) -> None:
        self._used = True
        client_id = self.connection.scope(is_global)
        await self._parts.retirements.unsubscribe(self.principal, client_id, name)

    async def durable_subscription(self, name: str, *, is_global: bool) -> ConsumerSpec:
        """What would open it as it is, for one who may read it."""
        addresses, sources = self._parts.consumers.addresses, self._parts.consumers.sources
        entry = await self._parts.retirements.find(self.connection.scope(is_global), name)
        await sources.require(self.principal, Right.CONSUME, entry)
        return ConsumerSpec(
            addresses.governing(entry).destination if entry.topic_uid else entry.topic,
            entry.selector, name, True, entry.shared, bool(entry.no_local),
            coerce=entry.coerce, looked_up_as=entry.looked_up_as, is_global=is_global,
        )  # fmt: skip

    async def browse(self, spec: ConsumerSpec, cursor: str) -> Page:
        self._used = True
        store, addresses = self._cluster.store, self._parts.consumers.addresses
        return await browsing.page(
            store, addresses, self._parts.clock, self.connection, spec, cursor
        )

    async def open_browser(
        self, spec: ConsumerSpec, on_copy: Callable[[Delivery], None], on_end: Done
    ) -> Browser:
        """Like `browse`, for copies that are pushed as far as there is credit."""
        self._check_room_for_consumer()
        try:
            await self.browse(spec, "")  # only to fail now
        except Missing as missing:
            # To ActiveMQ's clients, a queue that a send would create is an empty one.
            if not self._cluster.catalog.permits(
                self.principal, Right.CREATE, missing.name, missing.kind
            ):
                raise
        browser = Browser(self.connection, partial(self.browse, spec), on_copy, on_end)
        if not self.connection.closing:
            self._browsers.add(browser)
            browser.on_closed = partial(self._browsers.discard, browser)
            self._parts.tasks.spawn(browser.run())
        return browser

    # Temporary destinations.

    async def create_temporary(self, destination: Temporary) -> None:
        self._used = True
        await self.be_listed()
        async with self._lock:
            await self._temporaries.create(destination)

    async def delete_temporary(self, destination: Temporary) -> None:
        def is_consumed(lane: str) -> bool:
            consumers = (feeds.consumer for feeds in self._consumers)
            return any(lane in each.feeds for each in consumers if not each.stopped)

        async with self._lock:
            await self._temporaries.delete(destination, is_consumed)

    def watch_temporaries(
        self, on_change: Callable[[TemporaryEntry, bool], None]
    ) -> Callable[[], None]:
        """Hear of all that exist on any node, and then of each one that comes (True) or goes.

        Returns the function that ends this.
        """

        def watcher(entry: Entry, exists: bool) -> None:
            if isinstance(entry, TemporaryEntry):
                self.connection.tell(on_change, entry, exists)

        self._check_room_for_consumer()
        for entry in self._cluster.directory.temporaries.values():
            watcher(entry, True)
        self._watchers.add(watcher)
        self._cluster.directory.watchers.append(watcher)
        return partial(self._stop_watching, watcher)

    # Ending.

    def close(self, why: Why = "crashed") -> "asyncio.Task[None]":
        """Return what is still outstanding, flagged (ACK-7), and clear the session away.

        Sends that were submitted are still made, unless they have to wait for room while their
        outcome is awaited elsewhere.
        """
        if self._closing is None:
            self._why_closed = why
            self.connection.begin_closing()
            self._stop_being_unlisted()
            for browser in list(self._browsers):
                browser.close()
            self.remove_producers(lambda _: True)
            for watcher in list(self._watchers):
                self._stop_watching(watcher)
            returning: list[Any] = [feeds.consumer.stop(None) for feeds in self._consumers]
            self._parts.branches.abandon(self.connection)
            left = list(self.connection.outstanding.values())
            if why == "crashed":
                seen = [delivery for delivery in left if delivery.seen]
                cause = "Its consumer vanished while handling it."
                returning.append(self.settle.fail(seen, cause, back_off=False))
            returning.append(self.settle.release(left, why))
            self._closing = self._parts.tasks.spawn(self._clear(returning), vital=True)
        return self._closing

    def end(self, reason: WaypostError, why: Why = "orphaned") -> None:
        """Close from the broker's side, and tell the gateway."""
        if not self.connection.closing:
            self.close(why)
            self.connection.tell(self._on_end, reason)

    @property
    def catalog(self) -> Catalog:
        return self._cluster.catalog

    def review(self) -> None:
        """Take in a change of the catalog."""
        if not self._cluster.catalog.is_valid(self.principal):
            self.end(presence.revoked())
        for feeds in list(self._consumers):
            feeds.review()

    def _shard_of_note(self, name: str) -> Shard:
        store = self._cluster.store
        return store.shards[store.layout.shard_of_uid(tickets.digest(name))]

    def _check_room_for_consumer(self) -> None:
        if len(self._consumers) + len(self._browsers) + len(self._watchers) >= limits.CONSUMERS:
            raise errors.ResourceAllocation(f"A connection may have {limits.CONSUMERS} consumers.")

    def _stop_watching(self, watcher: Callable[[Entry, bool], None]) -> None:
        if watcher in self._watchers:
            self._watchers.remove(watcher)
            self._cluster.directory.watchers.remove(watcher)

    async def _clear(self, returning: list[Any]) -> None:
        await asyncio.gather(*returning)
        await self.connection.none_awaited_elsewhere()
        async with self._lock:
            left = []
            for feeds in list(self._consumers):
                await feeds.consumer.stop(None)
                left += await feeds.release()
            leaving = remove_feeds(self._cluster, left, [*self._temporaries.ids.values(), self.id])
            listed = self._cluster.directory.shards.get(self.id, 0)
            await self._cluster.store.shards[listed].unless_away(leaving)
        self.on_closed()
