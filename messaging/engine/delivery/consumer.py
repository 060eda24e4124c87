"""Hands messages to one consumer, as far as its credit goes."""

import asyncio
import heapq
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.connection import Connection
from messaging.engine.delivery.dispatchers import Dispatchers
from messaging.engine.delivery.feed import Feed
from messaging.engine.delivery.settlement import Settlement
from messaging.engine.tasks import Tasks
from messaging.model import lanes, limits, tickets
from messaging.model.clock import Clock, Timer
from messaging.model.delivery import UNLIMITED, Delivery
from messaging.model.tickets import PLAIN_LENGTH
from messaging.store.writer import resolve
from waypost.errors import WaypostError

_CLAIM_BYTES = limits.MIB
_ISOLATION_SECONDS = 1.0
_NEXT_FEED_SECONDS = 0.005
_CLOSED_TOO_OFTEN = "Consumers closed without acknowledging it, until it reached max_deliveries."

OnDeliveries = Callable[[list[Delivery]], None]


class Consumer:
    """Starts with no credit, and with no feeds: `Feeds` gives it those.

    Unless `reports_seen`, the gateway cannot tell which message a client was handling when it
    vanished. A message that has outlived two consumers is then a suspect, and is handed over in
    isolation, so that another crash counts against it alone (ACK-13).
    """

    # `Feeds` sets these two.
    detach: Callable[[], Awaitable[None]]
    on_back_off: Callable[[set[str], int], None]  # the lanes, and until when

    def __init__(
        self,
        connection: Connection,
        on_deliveries: OnDeliveries,
        on_end: Callable[[WaypostError], None],
        cluster: Cluster,
        dispatchers: Dispatchers,
        settlement: Settlement,
        tasks: Tasks,
        clock: Clock,
        *,
        reports_seen: bool,
    ) -> None:
        self.feeds: dict[str, Feed] = {}  # by lane
        self.epoch = 0  # rises with each recall, which voids the credit and claims from before
        self.claiming = False  # a dispatcher is claiming against the credit
        self.stopped = False
        self.unsettled = 0
        self.unsettled_bytes = 0  # of direct messages, which only this node has
        self.missed = 0  # direct messages dropped since the gateway last reset this (EXT-20)
        self.resting: deque[Feed] = deque()  # feeds whose dispatchers do not know that it has room
        self._connection = connection
        self._on_deliveries = on_deliveries
        self._on_end = on_end
        self._cluster = cluster
        self._dispatchers = dispatchers
        self._settlement = settlement
        self._tasks = tasks
        self._clock = clock
        self._reports_seen = reports_seen
        self._inactive: list[Feed] = []
        self._next_feed: Timer | None = None
        self._messages = self._bytes = 0  # its credit
        self._pulls = self._pulled = 0  # how many are open, and have been answered
        self._holds = 0  # see `hold_until`
        self._backing_off: dict[Timer, list[Delivery]] = {}
        self._buffer: list[tuple[str, int, Delivery]] = []  # a heap, in delivery order
        self._buffer_bytes = 0
        self._suspect_is_out = False
        self._isolation: Timer | None = None  # runs while deliveries wait for a suspect's sake
        self._gave_up_isolating = False
        self._waiters: list[asyncio.Future[None]] = []

    # For gateways.

    @property
    def has_subscription(self) -> bool:
        return not all(map(lanes.is_queue, self.feeds))

    def grant(self, messages: int, size: int = UNLIMITED) -> None:
        """Add credit; a negative count takes some back. Delivery needs both balances above 0."""
        self._messages = min(self._messages + messages, UNLIMITED)
        self._bytes = min(self._bytes + size, UNLIMITED)
        self.resume()

    def pull(self, wait_ms: int | None) -> Awaitable[bool]:
        """Deliver one message beyond the credit, if there is one within `wait_ms` (None: ever).

        The pull counts from this call, so that a recall before it is awaited voids it too.
        """
        self._pulls += 1
        return self._await_pull(wait_ms, self.epoch, wanted=self._pulled + self._pulls)

    async def _await_pull(self, wait_ms: int | None, epoch: int, wanted: int) -> bool:
        def answered() -> bool:
            return self._pulled >= wanted or self.epoch != epoch or self.stopped

        # Looking at every lane costs more than waiting, where there are many.
        looks_first = wait_ms == 0 or len(self.feeds) == 1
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
        if has_many := len(self.feeds) > 1:
            self.resume()
        await self._cluster.sync(map(self._cluster.store.of, self.feeds))
        if has_many:
            await self._until(lambda: not self.claiming)
            if enough() or not (self.has_room or self._holds):
                return
        feeds = await self._dispatchers.worth_a_look(list(self.feeds.values()))
        self.resume()
        self._dispatchers.wake(feed.lane for feed in feeds)
        wakes = {feed: feed.state.wakes for feed in feeds if feed in feed.state.feeds}

        def caught_up() -> bool:
            if enough() or self.stopped or self._backing_off or self._isolation:
                return True
            if self.claiming or self._holds:
                return False
            drained = all(not feed.active or feed.is_drained(wakes[feed]) for feed in wakes)
            return drained or not self.has_room

        await self.watch(list(wakes), caught_up)

    def recall(self, seen: int) -> "asyncio.Future[Any]":
        """The client has dropped its buffer: take back, uncounted, the tags above `seen`."""
        self.epoch += 1
        self._messages = self._bytes = self._pulls = 0
        outstanding = self._connection.outstanding.values()
        unseen = self._connection.take(
            [d for d in outstanding if d.consumer is self and d.tag > seen]
        )
        buffered, self._buffer, self._buffer_bytes = self._buffer, [], 0
        return self._settlement.release(unseen + [item[2] for item in buffered], "unseen")

    def close(
        self, seen: int | None = None, failed: list[Delivery] | None = None
    ) -> "asyncio.Task[None]":
        """Close, first returning the tags above `seen` uncounted and `failed` counted.

        The other deliveries stay with the connection to settle (ACK-9).
        """
        returning = self.stop(seen)
        failing = self._settlement.fail(
            self._connection.take(failed or []),
            "The session closed.",
            back_off=False,
            last_reason=_CLOSED_TOO_OFTEN,
        )

        async def close() -> None:
            await asyncio.gather(returning, failing)
            await self.detach()

        return self._tasks.spawn(close(), vital=True)

    # For the engine.

    @property
    def has_room(self) -> bool:
        return (
            ((self._messages > 0 and self._bytes > 0) or self._pulls > 0)
            and not (
                self.claiming or self._holds or self.stopped or self._buffer or self._suspect_is_out
            )
            and not self._backing_off
            and self._connection.writable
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
            if self.feeds.get(feed.lane) is not feed:
                continue
            if not feed.active:
                self._inactive.append(feed)
            elif self._dispatchers.want(feed) and self.resting:
                # The end of that pass resumes this consumer, unless others get all that there is.
                self._next_feed = self._next_feed or self._clock.call_later(
                    _NEXT_FEED_SECONDS, self._go_on_to_next_feed
                )
                return

    def _go_on_to_next_feed(self) -> None:
        self._next_feed = None
        self.resume()

    def changed(self) -> None:
        """Something that `pull`, `watch` or `idle` waits for may have happened."""
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            resolve(waiter, None)

    def back_off(self, deliveries: list[Delivery], wait_ms: int) -> None:
        """Keep failed deliveries for a time, and take no others meanwhile, so that order holds."""

        def over() -> None:
            self._settlement.release(self._backing_off.pop(timer), "failed")

        timer = self._clock.call_later(wait_ms / 1000, over)
        self._backing_off[timer] = deliveries
        self.on_back_off({d.lane for d in deliveries}, self._clock.now_ms() + wait_ms)

    def hold_until(self, returned: "asyncio.Future[Any]") -> None:
        """Deliver nothing until messages on their way back have regained their place."""

        def let_go(_: object) -> None:
            self._holds -= 1
            self.resume()

        self._holds += 1
        returned.add_done_callback(let_go)

    async def watch(self, feeds: list[Feed], condition: Callable[[], bool]) -> None:
        """Wait for a condition that passes of these feeds' dispatchers may bring about."""
        for feed in feeds:
            feed.state.watched.append(feed)
        try:
            await self._until(condition)
        finally:
            for feed in feeds:
                feed.state.watched.remove(feed)

    def accept(self, deliveries: list[Delivery], epoch: int) -> None:
        """Take what a dispatcher claimed."""
        if epoch != self.epoch or self.stopped:
            self._settlement.release(deliveries, "unseen")
            return
        suspects = not self._reports_seen and any(d.crashes > 1 for d in deliveries)
        if suspects or self._buffer or self._holds or self._backing_off:
            self.put_back(deliveries)
        else:
            self._hand_over(deliveries)

    @property
    def buffered(self) -> int:
        return len(self._buffer)

    def is_overrun(self) -> bool:
        """Whether direct messages have piled up here, and cannot be handed over either."""
        is_full = self._buffer_bytes > limits.DIRECT_BUFFER_BYTES
        if is_full or len(self._buffer) >= limits.DIRECT_BUFFER_MESSAGES:
            self._drain_buffer()
            return bool(self._buffer)
        return False

    def put_back(self, deliveries: list[Delivery]) -> None:
        """Keep deliveries in the node until they can be handed over."""
        for delivery in deliveries:
            if delivery.holder or not self.stopped:
                heapq.heappush(self._buffer, (delivery.ticket, id(delivery), delivery))
                self._buffer_bytes += len(delivery.payload)

    def all_settled(self) -> None:
        if self._buffer or self._isolation or self._suspect_is_out or self._gave_up_isolating:
            self._end_isolation()
            self._gave_up_isolating = False
            asyncio.get_running_loop().call_soon(self.resume)

    def stop(self, seen: int | None) -> "asyncio.Future[Any]":
        """Deliver no more, and return all that the application cannot have seen."""
        self.stopped = True
        self._end_isolation()
        while self._backing_off:
            timer, deliveries = self._backing_off.popitem()
            timer.cancel()
            self._settlement.release(deliveries, "failed")
        returning = self.recall(UNLIMITED if seen is None else seen)
        self.changed()
        return returning

    async def idle(self) -> None:
        await self._until(lambda: not (self.claiming or self._holds))

    def end(self, reason: WaypostError) -> None:
        """Close from the broker's side, and tell the gateway."""
        if not self.stopped:
            self.close()
            self._connection.tell(self._on_end, reason)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._waiters.append(waiter := self._cluster.store.home.writer.future())
            await waiter

    def _drain_buffer(self) -> None:
        if self._holds or self._backing_off or self.stopped or not self._connection.writable:
            return
        messages, size = self.allowance()
        size = min(size, limits.DIRECT_UNSETTLED_BYTES - self.unsettled_bytes)
        deliveries: list[Delivery] = []
        while self._buffer and len(deliveries) < messages and size > 0:
            delivery = self._buffer[0][2]
            suspect = delivery.crashes > 1 and not (self._reports_seen or self._gave_up_isolating)
            if self._suspect_is_out or (suspect and (self.unsettled or deliveries)):
                # A client that settles in batches would wait for ever, so this is only for a time.
                self._isolation = self._isolation or self._time_isolation()
                break
            heapq.heappop(self._buffer)
            self._buffer_bytes -= len(delivery.payload)
            size -= len(delivery.payload)
            deliveries.append(delivery)
            if suspect:
                delivery.seen = self._suspect_is_out = True
                self._isolation = self._time_isolation()
                break
        if deliveries:
            self._hand_over(deliveries)
            if self._buffer and not (self._suspect_is_out or self._isolation):
                asyncio.get_running_loop().call_soon(self.resume)

    def _end_isolation(self) -> None:
        if self._isolation:
            self._isolation.cancel()
        self._isolation, self._suspect_is_out = None, False

    def _time_isolation(self) -> Timer:
        def give_up() -> None:
            self._end_isolation()
            self._gave_up_isolating = self.unsettled > 0
            self.resume()

        return self._clock.call_later(_ISOLATION_SECONDS, give_up)

    def _hand_over(self, deliveries: list[Delivery]) -> None:
        connection = self._connection
        outstanding, tag, size = connection.outstanding, connection.last_tag, 0
        expired = []
        for delivery in deliveries:
            ticket = delivery.ticket
            if (
                len(ticket) > PLAIN_LENGTH
                and 0 < tickets.expires_ms(ticket) <= self._clock.now_ms()
            ):
                expired.append(delivery)
            else:
                delivery.tag = tag = tag + 1
                outstanding[tag] = delivery
                size += len(delivery.payload)
        connection.last_tag = tag
        if expired:
            self._tasks.spawn(self._settlement.expire(expired), vital=True)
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
