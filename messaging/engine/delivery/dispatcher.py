"""Claims a lane's ready messages for this node's consumers of it."""

import asyncio
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

from messaging.engine.cluster.catalog_copy import CatalogCopy
from messaging.engine.delivery.feed import Feed, LaneState
from messaging.engine.delivery.read_ahead import ReadAhead
from messaging.engine.delivery.selection import choose
from messaging.engine.tasks import Tasks
from messaging.model import strips
from messaging.model.clock import Clock
from messaging.model.delivery import Delivery, Receipt
from messaging.model.errors import SpoolFailed
from messaging.store import ops, reading
from messaging.store.batch import Batch
from messaging.store.store import Store
from messaging.store.writer import CLAIMS

_TAKERS = 32  # the most consumers served by one claim
_SPOOL_RETRY_SECONDS = 1.0
_HEAD_START_SECONDS = 0.1  # that consumers of a higher priority on other nodes get (EXT-27)

# Each feed of a pass, with its consumer's epoch when the pass began.
Takers = list[tuple[Feed, int]]


class Dispatcher:
    """Runs one pass at a time, for the feeds that have room, least recently served first."""

    def __init__(
        self,
        lane: str,
        store: Store,
        catalog_copy: CatalogCopy,
        read_ahead: ReadAhead,
        tasks: Tasks,
        clock: Clock,
    ) -> None:
        self.lane = lane
        self.state = LaneState()
        self.with_credit: dict[Feed, None] = {}  # in the order in which they are served
        self._store, self._shard = store, store.of(lane)
        self._catalog_copy = catalog_copy
        self._tasks = tasks
        self._clock = clock
        self._read_ahead = read_ahead
        self._selective = False
        self._is_ranked = False  # whether the feeds differ in priority
        self._rival: int | None = None  # the highest priority on other nodes, if above any here
        self._is_alone = True  # whether no other node has a consumer
        self._busy = False

    def review(self, owner: str | None, rival: int | None) -> None:
        """Take in a change to the feeds, or to the lane's consumers on other nodes.

        `owner` is the only one that may take, if any. `rival` is the highest priority elsewhere.
        """
        state = self.state
        priorities = {feed.priority for feed in state.feeds}
        self._is_ranked = len(priorities) > 1
        is_outranked = not owner and rival is not None and any(each < rival for each in priorities)
        self._rival, self._is_alone = rival if is_outranked else None, rival is None
        self._selective = any(feed.selector for feed in state.feeds)
        if owner != state.owner:
            state.owner = owner
            for feed in state.feeds:
                feed.consumer.reconsider()

    def want(self, feed: Feed) -> bool:
        """Serve a feed whose consumer has room. Returns whether a pass is under way."""
        self.with_credit[feed] = None
        self._start()
        return self._busy

    def wake(self) -> None:
        self.state.wakes += 1
        self._start()

    def expect(self) -> None:
        """The batch being built sends to this lane, so a claim in it will find something."""
        if self.with_credit and not (self._selective or self.state.grouped):
            self.wake()

    def _start(self) -> None:
        if self._busy or not self.with_credit or self.state.empty_at == self.state.wakes:
            return
        for feed in self.with_credit:
            if feed.drained_at < self.state.wakes:
                self._busy = True
                if (rival := self._rival) is not None and self._top_priority() < rival:
                    self._tasks.spawn(self._give_head_start(), vital=True)
                else:
                    self._begin_pass()
                return

    def _begin_pass(self) -> None:
        if self._selective or self.state.grouped:
            self._tasks.spawn(self._choose(), vital=True)
        else:
            self._shard.writer.schedule(CLAIMS, self._build)

    def _top_priority(self) -> float:
        """Of the feeds that could take a message now."""
        able = (f.priority for f in self.with_credit if f.consumer.has_room and f.active)
        return max(able, default=math.inf)

    async def _give_head_start(self) -> None:
        """Another node's credit is not known here. It has none if it leaves a message waiting."""
        wakes = self.state.wakes
        if not (before := await reading.oldest_ms(self._shard, [self.lane])):
            self.state.empty_at = wakes
        else:
            waited = (self._clock.now_ms() - before[self.lane]) / 1000
            if waited >= _HEAD_START_SECONDS:
                self._begin_pass()
                return
            await self._clock.sleep(_HEAD_START_SECONDS - max(waited, 0))
            if await reading.oldest_ms(self._shard, [self.lane]) == before:
                self._begin_pass()
                return
        self._end([])

    def _takers(self, *, alike: bool = False) -> Takers:
        """With `alike`, only those that have the highest priority."""
        takers, without_credit = [], []
        feeds: Iterable[Feed] = self.with_credit
        if self._is_ranked:
            least = self._top_priority() if alike else -math.inf
            able = (
                f for f in feeds if f.priority >= least or not f.consumer.has_room or not f.active
            )
            feeds = sorted(able, key=lambda feed: -feed.priority)
        for feed in feeds:
            if not (feed.consumer.has_room and feed.active):
                without_credit.append(feed)
            elif feed.drained_at < self.state.wakes:
                feed.consumer.claiming = True
                takers.append((feed, feed.consumer.epoch))
                if len(takers) == _TAKERS:
                    break
        for feed in without_credit:
            del self.with_credit[feed]
            feed.consumer.resting.append(feed)  # Whatever gives it room again asks anew.
        return takers

    def _build(self, batch: Batch) -> None:
        if self._catalog_copy.stale:
            self._catalog_copy.when_current(lambda: self._end([]))
        elif self._selective or not (takers := self._takers(alike=True)):
            self._end([])
        else:
            wanted = [
                ops.Taker(feed.id, *feed.consumer.allowance(), feed.note) for feed, _ in takers
            ]
            waiting = len(takers if self._is_ranked else self.with_credit)
            op = ops.claim(self.lane, wanted, waiting, bool(self.state.owner))
            batch.add(op, partial(self._claimed, takers, self.state.wakes))

    def _claimed(self, takers: Takers, wakes: int, result: Any) -> None:
        if result == "stale":
            self._wait_for_news(takers)
            return
        if isinstance(result, str):
            self.state.grouped = result == "grouped"
            if result == "reserved":  # The store wakes the lane when that is over.
                self.state.empty_at = wakes
            self._end(takers)
            return
        left, holds, ahead = result
        if not left:
            self._read_ahead.forget(self.lane)
        elif ahead is not False:
            fetch = self._read_ahead.keep_up(self.lane, ahead, alone=self._is_alone)
            if fetch and not any(hold[1] for hold in holds):
                self._tasks.spawn(self._wait_for_spool(takers, fetch), vital=True)
                return
        empty_at = self.state.empty_at if left else wakes
        payloads = self._shard.recent.take(self.lane, [hold[1] for hold in holds])
        if all(map(all, payloads)):
            self._deal(takers, holds, payloads, empty_at)
        else:
            self._tasks.spawn(self._read_and_deal(takers, holds, payloads, empty_at), vital=True)

    def _wait_for_news(self, takers: Takers) -> None:
        self._release(takers)
        self._store.after_news(self._shard, lambda: self._end([]))

    async def _wait_for_spool(self, takers: Takers, fetched: "asyncio.Task[bool]") -> None:
        if not await fetched:
            await self._rest(takers)
            return
        # The turn stays with this lane, or a consumer of many would wait for a fetch from each.
        self._busy = False
        self._start()
        self._release(takers)

    async def _rest(self, takers: Takers) -> None:
        """Nothing may overtake what the spool has, so for now there is nothing to deliver."""
        self.state.empty_at = self.state.wakes
        self._end(takers)
        await asyncio.sleep(_SPOOL_RETRY_SECONDS)
        self.wake()

    async def _choose(self) -> None:
        await self._catalog_copy.current()
        takers = self._takers()
        try:
            holds = await choose(self._shard, [feed for feed, _ in takers])
        except SpoolFailed as error:
            self._read_ahead.note_failure(self.lane, error)
            await self._rest(takers)
            return
        if holds is None:
            self._wait_for_news(takers)
            return
        cached = self._shard.recent.take(self.lane, [hold[1] for hold in holds])
        await self._read_and_deal(takers, holds, cached, self.state.empty_at)

    async def _read_and_deal(
        self, takers: Takers, holds: list[ops.Hold], cached: list[list[bytes | None]], empty_at: int
    ) -> None:
        hands = [
            list(zip(strips.tickets_of(hold[1]), some, strict=True))
            for hold, some in zip(holds, cached, strict=True)
        ]
        missing = [ticket for hand in hands for ticket, payload in hand if payload is None]
        try:
            read = await reading.payloads(self._shard, self.lane, missing, whole=True, held=True)
        except SpoolFailed as error:  # Some were lent, and the others must not overtake them.
            self._read_ahead.note_failure(self.lane, error)
            receipts = [Receipt(self.lane, hold[0], strips.tickets_of(hold[1])) for hold in holds]
            await self._shard.writer.run(ops.release(receipts, "unseen"))
            await self._rest(takers)
            return
        payloads = [[payload or read.get(ticket) for ticket, payload in hand] for hand in hands]
        self._deal(takers, holds, payloads, empty_at)

    def _deal(
        self, takers: Takers, holds: list[ops.Hold], payloads: list[Any], empty_at: int
    ) -> None:
        self.state.empty_at = empty_at
        served = [hand for hand in zip(takers, holds, payloads, strict=True) if hand[2]]
        if len(served) > 1:
            served.sort(key=lambda hand: len(hand[2]))
        lane = self.lane
        for (feed, epoch), (holder, held, marks), its_payloads in served:
            if self.with_credit.pop(feed, True) is None:
                self.with_credit[feed] = None  # To the back: consumers take turns (QUEUE-2).
            consumer, settings = feed.consumer, feed.settings
            deliveries = [
                Delivery(consumer, lane, ticket, holder, payload, settings)
                for ticket, payload in zip(strips.tickets_of(held), its_payloads, strict=True)
            ]
            if marks:
                for delivery, mark in zip(deliveries, marks, strict=True):
                    if mark:
                        delivery.read_mark(mark)
            if not all(its_payloads):
                # These have been taken from their holder since, or their lane is deleted.
                deliveries = [delivery for delivery in deliveries if delivery.payload]
            feed.traffic[lane] += len(deliveries)
            if feed.adjust:
                feed.adjust(deliveries)
            consumer.accept(deliveries, epoch)
        self._end(takers)

    def _end(self, takers: Takers) -> None:
        self._release(takers)
        self._busy = False
        self._start()

    def _release(self, takers: Takers) -> None:
        for feed, _ in takers:
            feed.consumer.claiming = False
            feed.consumer.resume()
        for feed in self.state.watched:
            feed.consumer.changed()
