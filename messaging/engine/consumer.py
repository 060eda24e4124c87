"""Hands messages to one consumer, as far as its credit goes."""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from messaging import limits
from messaging.engine.clock import now_ms
from messaging.engine.delivery import Delivery
from messaging.engine.feed import Feed
from messaging.engine.sources import Sources
from messaging.store import tickets
from messaging.store.tickets import PLAIN_LENGTH
from messaging.store.writer import resolve
from waypost.errors import WaypostError
from waypost.wire.frames import ConsumerSpec

if TYPE_CHECKING:
    from messaging.engine.connection import Connection

UNLIMITED = 1 << 52

_CLAIM_BYTES = limits.MIB
_PATIENCE_SECONDS = 1.0
_NEXT_FEED_SECONDS = 0.005

OnDeliveries = Callable[[list[Delivery]], None]


class Consumer:
    """Starts with no credit.

    Unless `reports_seen`, the gateway cannot tell which message a client was handling when it
    vanished. A message that has outlived two consumers is then handed over alone (ACK-13).
    """

    def __init__(
        self,
        connection: "Connection",
        spec: ConsumerSpec,
        on_deliveries: OnDeliveries,
        on_end: Callable[[WaypostError], None],
        *,
        reports_seen: bool,
    ) -> None:
        self.connection = connection
        self.spec = spec
        self.sources = Sources(self)
        self.epoch = 0
        self.claiming = False  # a dispatcher is claiming against the credit
        self.stopped = False
        self.unsettled = 0
        self.unsettled_bytes = 0  # of direct messages, which only this node has
        self.missed = 0  # direct messages dropped since the gateway last reset this (EXT-20)
        self.backing_off: dict[asyncio.TimerHandle, list[Delivery]] = {}
        self.resting: deque[Feed] = deque()  # feeds whose dispatchers do not know that it has room
        self._inactive: list[Feed] = []
        self._next_feed: asyncio.TimerHandle | None = None
        self._node = connection.node
        self._on_deliveries = on_deliveries
        self._on_end = on_end
        self._reports_seen = reports_seen
        self._messages = 0
        self._bytes = 0
        self._pulls = 0
        self._pulled = 0
        self._holds = 0
        self._buffer: list[tuple[str, int, Delivery]] = []  # a heap, in delivery order
        self._buffer_bytes = 0
        self._alone = False  # a suspect is out by itself
        self._patience: asyncio.TimerHandle | None = None
        self._impatient = False
        self._waiters: list[asyncio.Future[None]] = []

    # For gateways.

    def grant(self, messages: int, size: int = UNLIMITED) -> None:
        """Add credit; a negative count takes some back. Delivery needs both balances above 0."""
        self._messages = min(self._messages + messages, UNLIMITED)
        self._bytes = min(self._bytes + size, UNLIMITED)
        self.resume()

    async def pull(self, wait_ms: int | None) -> bool:
        """Deliver one message beyond the credit, if there is one within `wait_ms` (None: ever)."""
        epoch, wanted = self.epoch, self._pulled + self._pulls + 1
        self._pulls += 1

        def answered() -> bool:
            return self._pulled >= wanted or self.epoch != epoch or self.stopped

        # Looking at every lane costs more than waiting, where there are many.
        looks_first = wait_ms == 0 or len(self.sources.feeds) == 1
        if looks_first:
            await self.catch_up(answered)
        if wait_ms != 0:
            self.resume()
            try:
                async with asyncio.timeout(wait_ms and wait_ms / 1000):
                    await self._until(answered)
            except TimeoutError:
                if not looks_first:
                    await self.catch_up(answered)
                await self._until(lambda: answered() or not self.claiming)
        if not answered() and self._pulls:
            self._pulls -= 1
        return self._pulled >= wanted

    async def catch_up(self, enough: Callable[[], bool] = lambda: False) -> None:
        """Return once all that is ready, and fits the credit, has been delivered."""
        if has_many := len(self.sources.feeds) > 1:
            self.resume()
        await self._node.sync()
        if has_many:
            await self._until(lambda: not self.claiming)
            if enough() or not (self.has_room or self._holds):
                return
        feeds = await self.sources.worth_a_look(list(self.sources.feeds.values()))
        self.resume()
        marks = [(feed, feed.dispatcher.wake()) for feed in feeds]

        def caught_up() -> bool:
            if enough() or self.stopped or self.backing_off or self._patience:
                return True
            if self.claiming or self._holds:
                return False
            drained = all(not feed.active or feed.is_drained(mark) for feed, mark in marks)
            return drained or not self.has_room

        await self.watch([feed for feed, _ in marks], caught_up)

    def recall(self, seen: int) -> "asyncio.Future[Any]":
        """The client has dropped its buffer: take back, uncounted, the tags above `seen`."""
        self.epoch += 1
        self._messages = self._bytes = self._pulls = 0
        unseen = self.connection.take([d for d in self.outstanding() if d.tag > seen])
        buffered, self._buffer, self._buffer_bytes = self._buffer, [], 0
        return self._node.settlement.release(unseen + [item[2] for item in buffered], "unseen")

    def outstanding(self) -> list[Delivery]:
        return [d for d in self.connection.outstanding.values() if d.consumer is self]

    def close(
        self, seen: int | None = None, failed: list[Delivery] | None = None
    ) -> "asyncio.Task[None]":
        """Close, first returning the tags above `seen` uncounted and `failed` counted.

        The other deliveries stay with the connection to settle (ACK-9).
        """
        returning = self.stop(seen)
        failing = self.connection.fail(failed or [], "The session closed.", back_off=False)

        async def close() -> None:
            await asyncio.gather(returning, failing)
            await self.sources.close()

        return self._node.spawn(close(), vital=True)

    # For the engine.

    @property
    def has_room(self) -> bool:
        return (
            ((self._messages > 0 and self._bytes > 0) or self._pulls > 0)
            and not (self.claiming or self._holds or self.stopped or self._buffer or self._alone)
            and not self.backing_off
            and self.connection.writable
        )

    def allowance(self) -> tuple[int, int]:
        """How many messages, and bytes, may be claimed now."""
        if self._messages > 0 and self._bytes > 0:
            return self._messages + self._pulls, min(self._bytes, _CLAIM_BYTES)
        return self._pulls, 1

    def resume(self) -> None:
        """Something that held deliveries back may have changed."""
        if self._buffer:
            self._drain_buffer()
        if self.resting and self.has_room:
            self._ask_for_more()
        if self._waiters:
            self.changed()

    def reconsider(self) -> None:
        """Like `resume`, when a feed may have stopped being paused or standing by."""
        self.resting += self._inactive
        self._inactive = []
        self.resume()

    def _ask_for_more(self) -> None:
        """A consumer claims from one lane at a time, so its lanes take turns at being asked."""
        while self.resting:
            feed = self.resting.popleft()
            if self.sources.feeds.get(feed.lane) is not feed:
                continue
            if not feed.active:
                self._inactive.append(feed)
            elif feed.dispatcher.want(feed) and self.resting:
                # The end of that pass resumes this consumer, unless others get all that there is.
                loop = asyncio.get_running_loop()
                self._next_feed = self._next_feed or loop.call_later(
                    _NEXT_FEED_SECONDS, self._go_on_to_next_feed
                )
                return

    def _go_on_to_next_feed(self) -> None:
        self._next_feed = None
        self.resume()

    def changed(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            resolve(waiter, None)

    def hold_until(self, future: "asyncio.Future[Any]") -> None:
        """Deliver nothing until messages on their way back have regained their place."""

        def let_go(_: object) -> None:
            self._holds -= 1
            self.resume()

        self._holds += 1
        future.add_done_callback(let_go)

    async def watch(self, feeds: list[Feed], condition: Callable[[], bool]) -> None:
        """Wait for a condition that passes of these feeds' dispatchers may bring about."""
        for feed in feeds:
            feed.dispatcher.watched.append(feed)
        try:
            await self._until(condition)
        finally:
            for feed in feeds:
                feed.dispatcher.watched.remove(feed)

    def accept(self, deliveries: list[Delivery], epoch: int) -> None:
        """Take what a dispatcher claimed."""
        if epoch != self.epoch or self.stopped:
            self._node.settlement.release(deliveries, "unseen")
            return
        self.sources.adjust(deliveries)
        suspects = not self._reports_seen and any(d.doubts > 1 for d in deliveries)
        if suspects or self._buffer or self._holds or self.backing_off:
            self.put_back(deliveries)
        else:
            self._hand_over(deliveries)

    def accept_direct(self, lane: str, messages: list[tuple[str, bytes]]) -> None:
        settings = self.sources.settings(lane)
        for ticket, payload in messages:
            if (
                self._buffer_bytes > limits.DIRECT_BUFFER_BYTES
                or len(self._buffer) >= limits.DIRECT_BUFFER_MESSAGES
            ):
                self._drain_buffer()
                if self._buffer and self.spec.direct:
                    self.missed += 1
                    continue
                if self._buffer:
                    self.sources.stop_direct(lane)
            deliveries = [Delivery(self, lane, ticket, "", payload, settings)]
            self.sources.adjust(deliveries)
            self.put_back(deliveries)
        self.resume()

    def put_back(self, deliveries: list[Delivery]) -> None:
        """Keep deliveries in the node until they can be handed over."""
        for delivery in deliveries:
            if delivery.holder or not self.stopped:
                heapq.heappush(self._buffer, (delivery.ticket, id(delivery), delivery))
                self._buffer_bytes += len(delivery.payload)

    def all_settled(self) -> None:
        if self._buffer or self._patience or self._alone or self._impatient:
            self._stop_waiting()
            self._impatient = False
            asyncio.get_running_loop().call_soon(self.resume)

    def stop(self, seen: int | None) -> "asyncio.Future[Any]":
        """Deliver no more, and return all that the application cannot have seen."""
        self.stopped = True
        self._stop_waiting()
        self._node.settlement.end_back_off(self)
        returning = self.recall(UNLIMITED if seen is None else seen)
        self.changed()
        return returning

    async def idle(self) -> None:
        await self._until(lambda: not (self.claiming or self._holds))

    def end(self, reason: WaypostError) -> None:
        """Close from the broker's side, and tell the gateway."""
        if not self.stopped:
            self.close()
            self.connection.tell(self._on_end, reason)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._waiters.append(waiter := self._node.store.writer.future())
            await waiter

    def _drain_buffer(self) -> None:
        if self._holds or self.backing_off or self.stopped or not self.connection.writable:
            return
        messages, size = self.allowance()
        size = min(size, limits.DIRECT_UNSETTLED_BYTES - self.unsettled_bytes)
        deliveries: list[Delivery] = []
        while self._buffer and len(deliveries) < messages and size > 0:
            delivery = self._buffer[0][2]
            suspect = delivery.doubts > 1 and not (self._reports_seen or self._impatient)
            if self._alone or (suspect and (self.unsettled or deliveries)):
                # A client that settles in batches would wait for ever, so this is only for a time.
                loop = asyncio.get_running_loop()
                self._patience = self._patience or loop.call_later(_PATIENCE_SECONDS, self._give_up)
                break
            heapq.heappop(self._buffer)
            self._buffer_bytes -= len(delivery.payload)
            size -= len(delivery.payload)
            deliveries.append(delivery)
            if suspect:
                delivery.seen = self._alone = True
                self._patience = asyncio.get_running_loop().call_later(
                    _PATIENCE_SECONDS, self._give_up
                )
                break
        if deliveries:
            self._hand_over(deliveries)
            if self._buffer and not (self._alone or self._patience):
                asyncio.get_running_loop().call_soon(self.resume)

    def _stop_waiting(self) -> None:
        if self._patience:
            self._patience.cancel()
        self._patience, self._alone = None, False

    def _give_up(self) -> None:
        self._stop_waiting()
        self._impatient = self.unsettled > 0
        self.resume()

    def _hand_over(self, deliveries: list[Delivery]) -> None:
        connection = self.connection
        outstanding, tag, size = connection.outstanding, connection.last_tag, 0
        expired = []
        for delivery in deliveries:
            ticket = delivery.ticket
            if len(ticket) > PLAIN_LENGTH and 0 < tickets.expires_ms(ticket) <= now_ms():
                expired.append(delivery)  # QUEUE-6
            else:
                delivery.tag = tag = tag + 1
                outstanding[tag] = delivery
                size += len(delivery.payload)
        connection.last_tag = tag
        if expired:
            self._node.spawn(self._node.settlement.expire(expired), vital=True)
            deliveries = [d for d in deliveries if outstanding.get(d.tag) is d]
        count = len(deliveries)
        if not count:
            return
        self.unsettled += count
        handed = size
        if self._pulls:
            pulled = min(self._pulls, count)
            self._pulls, self._pulled, count = (
                self._pulls - pulled,
                self._pulled + pulled,
                count - pulled,
            )
            size -= sum(len(delivery.payload) for delivery in deliveries[:pulled])
        self._messages -= count
        self._bytes -= size
        self.unsettled_bytes += handed
        connection.tell(self._on_deliveries, deliveries)
        for delivery in deliveries:
            if delivery.holder:
                if delivery.tag in outstanding:
                    self.unsettled_bytes -= len(delivery.payload)
                delivery.payload = b""
