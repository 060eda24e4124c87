"""A logged-in client, and all that ends with it."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVarTuple

import msgspec

from messaging import limits
from messaging.engine import browsing, intake, retirement, subscriptions
from messaging.engine.clock import now_ms
from messaging.engine.consumer import Consumer, OnDeliveries
from messaging.engine.delivery import Delivery
from messaging.engine.directory import Amendment
from messaging.engine.entries import ConnectionEntry, TemporaryEntry
from messaging.engine.producer import NotHeld, Producer, sender_prefix
from messaging.engine.send import Send
from messaging.engine.settlement import Done
from messaging.engine.sources import remove_feeds
from messaging.store import keys, ops, reading, tickets
from messaging.store.writer import ignore
from registry.definitions import Principal, Right
from waypost import errors
from waypost.envelope import Envelope
from waypost.errors import WaypostError
from waypost.model.destinations import Destination, Temporary
from waypost.wire.frames import ConsumerSpec

if TYPE_CHECKING:
    from messaging.engine.node import Node

logger = logging.getLogger(__name__)

Arguments = TypeVarTuple("Arguments")

_CLOCK_TOLERANCE_MS = 2000
_EVICTION_SECONDS = 15.0  # longer than a dead node's lease
_POLL_SECONDS = 0.02


class Connection:
    """Made by `Node.connect`. Its coroutines must run to their end: never cancel one.

    `on_end` is called if the broker ends the connection. `on_congestion` is called when `congested`
    changes, and `on_confirmed` when it is worth answering sends without delay.
    """

    def __init__(
        self,
        node: "Node",
        principal: Principal,
        connection_id: str | None,
        on_end: Callable[[WaypostError], None],
    ) -> None:
        self.node = node
        self.principal = principal
        self.sender_prefix = sender_prefix(principal)
        self.id = node.new_id()
        self.client_id = ""
        self.origin = "connection " + tickets.digest(
            f"{principal.user_id}:{connection_id or self.id}"
        )
        self.origins = {self.origin}
        self.consumers: set[Consumer] = set()
        self.outstanding: dict[int, Delivery] = {}  # by tag
        self.last_tag = 0
        self.writable = True
        self.congested = False  # the gateway should stop reading until some sends are answered
        self.on_congestion: Callable[[], None] = lambda: None
        self.on_confirmed: Callable[[], None] = lambda: None
        self._on_end = on_end
        self._unconfirmed = 0
        self._in_transactions = 0  # bytes of messages that wait here for a commit
        self._binding = 0  # how many unanswered sends are
        self._used = False
        self._temporaries: dict[Destination, str] = {}
        self._lock = asyncio.Lock()
        self._closing: asyncio.Task[None] | None = None
        self._abandoned: ops.Why | None = None

    @property
    def client_origin(self) -> str:
        return "client " + self.client_id

    @property
    def closing(self) -> bool:
        return self._abandoned is not None

    async def open(self, protocol: str, peer: str, client_id: str | None) -> None:
        node = self.node
        await self._evict_earlier_self()
        entry = ConnectionEntry(
            id=self.id,
            node=node.id,
            key=self.origin,
            user=self.principal.name,
            protocol=protocol,
            peer=peer,
            since_ms=now_ms(),
            user_id=self.principal.user_id,
        )
        await self._register(entry, client_id)

    async def set_client_id(self, client_id: str) -> None:
        """TOPIC-11"""
        async with self._lock:
            if self.client_id or self._used or self.closing:
                raise errors.IllegalState(
                    "A client id can be set only once, before the connection is used."
                )
            await self._register(self.node.directory.connections[self.id], client_id)

    def tell(self, callback: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        """Call a gateway back. Whatever goes wrong in there ends this connection, and no more."""
        try:
            callback(*arguments)
        except Exception:
            logger.exception("A gateway failed, and its connection is closed")
            self.writable = False
            # As for a client that crashes, so that a message which does this again is found out.
            reason = errors.ConnectionLost("The server had an internal error.")
            asyncio.get_running_loop().call_soon(self.end, reason, "crashed")

    # Sending.

    def producer(self) -> Producer:
        """A stream of sends that keep their order: make one for each session."""
        self._used = True
        return Producer(self.node, self.principal, self, origins=self.origins)

    async def check(self, destination: Destination) -> None:
        """Fail as a send would for want of a right or of the destination, which this may create."""
        await self.node.addresses.resolve(destination, self.principal, Right.SEND, create=True)
        self.node.router.route(destination, self.principal)

    def note(self, name: str) -> None:
        """Leave a mark for this user's later connections, for as long as a stamp is remembered."""
        self.node.store.writer.submit(ops.note(self.sender_prefix + name), ignore)

    async def has_noted(self, name: str) -> bool:
        return await reading.knows_sender(self.node.store, self.sender_prefix + name)

    def forget_sender(self, name: str) -> None:
        """The stamps with this name will never be repeated, or the note is no longer needed."""
        self.node.store.writer.submit(ops.forget_senders([self.sender_prefix + name]), ignore)

    def keep_for_commit(self, envelope: Envelope, messages: int, size: int) -> int:
        """Check that an open transaction of so many messages and bytes may take one more.

        Returns its size. Pass the total to `forget_uncommitted` when the transaction ends.
        """
        own = len(intake.pack(envelope))
        intake.check_size(envelope, own)
        intake.check_transaction(messages + 1, size + own)
        if self._in_transactions + own > limits.OPEN_TRANSACTION_BYTES:
            raise errors.ResourceAllocation(
                f"A connection's open transactions may hold {limits.OPEN_TRANSACTION_BYTES} bytes "
                "together."
            )
        self._in_transactions += own
        return own

    def forget_uncommitted(self, size: int) -> None:
        self._in_transactions -= size

    def sending(self, send: Send) -> None:
        send.weight = weight = intake.weight(send)
        self._unconfirmed += weight
        if self._unconfirmed > limits.UNCONFIRMED_BYTES and not self.congested:
            self.congested = True
            self.tell(self.on_congestion)
        if send.receipts:
            wanted, send.receipts = send.receipts, self.take(send.receipts)
            if len(send.receipts) < len(wanted):
                send.refusal = NotHeld()
        if send.stamp or send.receipts:
            send.binding = True
            self._binding += 1

    def sent(self, send: Send, applied: bool) -> None:
        self._unconfirmed -= send.weight
        self._binding -= send.binding
        if send.receipts and not applied:
            self.give_back(send.receipts)
        if self.congested and self._unconfirmed <= limits.UNCONFIRMED_BYTES:
            self.congested = False
            self.tell(self.on_congestion)

    # Receiving.

    async def subscribe(
        self,
        spec: ConsumerSpec,
        on_deliveries: OnDeliveries,
        on_end: Callable[[WaypostError], None],
        *,
        reports_seen: bool = False,
    ) -> Consumer:
        """Open a consumer. `on_end` is called if the broker closes it."""
        self._used = True
        subscriptions.check_spec(spec)
        async with self._lock:
            if len(self.consumers) >= limits.CONSUMERS:
                raise errors.ResourceAllocation(
                    f"A connection may have {limits.CONSUMERS} consumers."
                )
            consumer = Consumer(self, spec, on_deliveries, on_end, reports_seen=reports_seen)
            await consumer.sources.open()
            self.consumers.add(consumer)
            return consumer

    def set_writable(self, writable: bool) -> None:
        """Deliver nothing while the client is not reading."""
        self.writable = writable
        if writable:
            for consumer in list(self.consumers):
                consumer.resume()

    def find(self, tags: Iterable[int]) -> list[Delivery]:
        """The deliveries with these tags that are outstanding."""
        return list(filter(None, map(self.outstanding.get, tags)))

    def acknowledge(self, deliveries: list[Delivery], done: Done | None = None) -> None:
        """`done` gets None once this is durable, or IllegalState if one was taken back (ACK-14)."""
        guarded = None if done is None else lambda error: self.tell(done, error)
        self.node.settlement.acknowledge(self.take(deliveries), guarded)

    def fail(
        self,
        deliveries: list[Delivery],
        reason: str | None = None,
        *,
        back_off: bool = True,
        delay_ms: int | None = None,
    ) -> "asyncio.Future[bool]":
        """Return deliveries, counted. Gives whether all were still held, as do the next three."""
        taken = self.take(deliveries)
        return self.node.settlement.fail(taken, reason, back_off=back_off, delay_ms=delay_ms)

    def release(self, deliveries: list[Delivery], why: ops.Why) -> "asyncio.Future[bool]":
        """Return deliveries: "unseen" ones uncounted, "orphaned" ones flagged and no more."""
        return self.node.settlement.release(self.take(deliveries), why)

    def dead_letter(
        self, deliveries: list[Delivery], reason: str | None = None
    ) -> "asyncio.Future[bool]":
        return self.node.settlement.dead_letter(self.take(deliveries), reason)

    def give_up(self, deliveries: list[Delivery], reason: str) -> None:
        """A client that counts failures by itself has had enough of these.

        It counts commits that the broker refused too, so such messages go back (ACK-15).
        """
        self.fail([delivery for delivery in deliveries if delivery.refused], reason)
        self.dead_letter(deliveries, reason)

    def undeliverable(self, delivery: Delivery, error: Exception) -> None:
        """A gateway cannot put a message in its protocol's form. That fails this one alone."""
        reason = str(error)
        if not isinstance(error, WaypostError):
            logger.error("A gateway could not encode a message", exc_info=error)
            reason = f"The server could not encode it for its consumer: {type(error).__name__}."
        self.dead_letter([delivery], reason)

    def expire(self, deliveries: list[Delivery]) -> "asyncio.Future[bool]":
        """The client has found these expired. It is the broker's clock that decides."""
        by_ms = now_ms() + _CLOCK_TOLERANCE_MS
        if early := [d for d in deliveries if not 0 < tickets.expires_ms(d.ticket) <= by_ms]:
            self.fail(early, "A consumer whose clock is ahead took it for expired.")
        return self.node.spawn(self.node.settlement.expire(self.take(deliveries)), vital=True)

    def take(self, deliveries: Iterable[Delivery]) -> list[Delivery]:
        """Stop listing deliveries as outstanding. Returns those that were."""
        taken, pop = [], self.outstanding.pop
        for delivery in deliveries:
            if pop(delivery.tag, None) is not None:
                taken.append(delivery)
                consumer = delivery.consumer
                assert consumer is not None
                consumer.unsettled -= 1
                consumer.unsettled_bytes -= len(delivery.payload)
                if not consumer.unsettled:
                    consumer.all_settled()
        return taken

    def give_back(self, deliveries: Iterable[Delivery]) -> None:
        """The reverse of `take`, for receipts whose transaction did not commit."""
        if self._abandoned:
            self.node.settlement.release(list(deliveries), self._abandoned)
            return
        for delivery in deliveries:
            assert delivery.consumer is not None
            self.outstanding[delivery.tag] = delivery
            delivery.consumer.unsettled += 1
            delivery.consumer.unsettled_bytes += len(delivery.payload)

    async def browse(
        self, destination: Destination, selector: str | None, cursor: str, *, coerce: bool = False
    ) -> browsing.Page:
        self._used = True
        return await browsing.page(self, destination, selector, cursor, coerce=coerce)

    async def unsubscribe(self, name: str) -> None:
        self._used = True
        await retirement.unsubscribe(self, name)

    # Temporary destinations.

    async def create_temporary(self, destination: Temporary) -> None:
        """TEMP-1"""
        self._used = True
        entry = TemporaryEntry(id=self.node.new_id(), destination=destination, connection=self.id)

        def plan(amendment: Amendment) -> None:
            if self.closing:
                raise errors.IllegalState("The connection is closed.")
            self.node.addresses.require_use_of_temporaries(self.principal)
            if destination in self.node.directory.temporaries:
                raise errors.InvalidDestination(f"{destination} exists already.")
            amendment.put.append(entry)

        async with self._lock:
            if not 0 < len(destination.name) <= limits.NAME_LENGTH:
                raise errors.InvalidDestination(
                    f"A temporary destination's name has 1 to {limits.NAME_LENGTH} characters."
                )
            if len(self._temporaries) >= limits.TEMPORARIES:
                raise errors.ResourceAllocation(
                    f"A connection may have {limits.TEMPORARIES} temporary destinations."
                )
            if destination not in self._temporaries:
                await self.node.amend(plan)
                self._temporaries[destination] = entry.id

    async def delete_temporary(self, destination: Temporary) -> None:
        """TEMP-3"""
        directory = self.node.directory

        def plan(amendment: Amendment) -> None:
            uid = self._temporaries[destination]
            lanes = [keys.queue_lane(uid), *directory.topic_subscriptions.get(uid, ())]
            if any(
                lane in c.sources.feeds for c in self.consumers if not c.stopped for lane in lanes
            ):
                raise errors.JMSError(f"{destination} has an open consumer.")
            directory.remove(amendment, [uid])

        async with self._lock:
            if destination not in self._temporaries:
                raise errors.InvalidDestination(f"{destination} is not this connection's.")
            await self.node.amend(plan)
            del self._temporaries[destination]

    # Ending.

    def close(self, why: ops.Why = "crashed") -> "asyncio.Task[None]":
        """Return what is still outstanding, flagged (ACK-7), and clear the connection away.

        Sends that were submitted are still made, except binding ones that have to wait for room.
        """
        if self._closing is None:
            self._abandoned = why
            returning: list[Any] = [consumer.stop(None) for consumer in self.consumers]
            self.node.xa.abandon(self)
            left = list(self.outstanding.values())
            if why == "crashed":
                seen = [delivery for delivery in left if delivery.seen]
                cause = "Its consumer vanished while handling it."
                returning.append(self.fail(seen, cause, back_off=False))
            returning.append(self.release(left, why))
            self._closing = self.node.spawn(self._clear(returning), vital=True)
        return self._closing

    def end(self, reason: WaypostError, why: ops.Why = "orphaned") -> None:
        """Close from the broker's side, and tell the gateway."""
        if not self.closing:
            self.close(why)
            self.tell(self._on_end, reason)

    def review(self) -> None:
        """Take in a change of the catalog."""
        if not self.node.catalog.is_valid(self.principal):
            self.end(errors.JMSSecurity("This login has been changed or revoked."))
        for consumer in list(self.consumers):
            consumer.sources.review()

    async def _clear(self, returning: list[Any]) -> None:
        await asyncio.gather(*returning)
        while self._binding and not self.node.ended.done():
            await asyncio.sleep(_POLL_SECONDS)
        async with self._lock:
            feeds = []
            for consumer in list(self.consumers):
                await consumer.stop(None)
                feeds += await consumer.sources.release()
            await remove_feeds(self.node, feeds, [*self._temporaries.values(), self.id])
        self.node.connections.pop(self.id, None)

    async def _register(self, entry: ConnectionEntry, client_id: str | None) -> None:
        if client_id is not None and not 0 < len(client_id) <= limits.NAME_LENGTH:
            raise errors.InvalidClientID(f"A client id has 1 to {limits.NAME_LENGTH} characters.")

        def plan(amendment: Amendment) -> None:
            if not self.node.catalog.is_valid(self.principal):
                raise errors.JMSSecurity("This login has been changed or revoked.")
            if client_id in self.node.directory.client_ids:
                raise errors.InvalidClientID(f'Another connection has the client id "{client_id}".')
            amendment.put.append(msgspec.structs.replace(entry, client_id=client_id or ""))

        await self.node.amend(plan)
        if client_id:
            self.client_id = client_id
            self.origins.add(self.client_origin)

    async def _evict_earlier_self(self) -> None:
        """A client that reconnects may still look connected, here or on another node."""
        node = self.node
        await node.sync()
        try:
            async with asyncio.timeout(_EVICTION_SECONDS):
                while earlier := node.directory.connection_keys.get(self.origin):
                    node.notices.disconnect(earlier.id, "The client has connected again.")
                    await asyncio.sleep(_POLL_SECONDS)
                    await node.sync()
        except TimeoutError:
            raise errors.ConnectionLost("This client's earlier connection has not ended.") from None
