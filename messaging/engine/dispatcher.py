"""Claims a lane's ready messages for this node's consumers of it."""

from functools import partial
from typing import TYPE_CHECKING, Any

from messaging.engine.choosing import choose
from messaging.engine.delivery import Delivery
from messaging.engine.feed import Feed
from messaging.store import keys, ops, reading
from messaging.store.batch import Batch
from messaging.store.writer import CLAIMS

if TYPE_CHECKING:
    from messaging.engine.node import Node

_TAKERS = 32  # the most consumers served by one claim

# Each feed of a pass, with its consumer's epoch when the pass began.
Takers = list[tuple[Feed, int]]


class Dispatcher:
    """Runs one pass at a time, for the feeds that have room, least recently served first."""

    def __init__(self, node: "Node", lane: str) -> None:
        self.lane = lane
        self.feeds: set[Feed] = set()
        self.hungry: dict[Feed, None] = {}
        self.watched: list[Feed] = []  # whose consumers wait to hear that they are drained
        self.owner: str | None = None  # the one consumer that may take, if any (EXT-1)
        self.wakes = 1
        self.empty_at = 0  # the wake-up since which the lane has had nothing ready
        self.grouped = False
        self._node = node
        self._at_hand = node.recent.take if keys.is_queue_lane(lane) else node.recent.get
        self._selective = False
        self._busy = False

    def review(self) -> None:
        """Take in a change to the feeds, the lane's consumers on any node, or its settings."""
        member, earlier = self._node.addresses.of_lane(self.lane), self.owner
        self.owner = self._node.directory.sole_consumer(
            self.lane, member.definition if member else None
        )
        self._selective = any(feed.selector for feed in self.feeds)
        if self.owner != earlier:
            for feed in self.feeds:
                feed.consumer.reconsider()

    def want(self, feed: Feed) -> bool:
        """Serve a feed whose consumer has room. Returns whether a pass is under way."""
        self.hungry[feed] = None
        self._start()
        return self._busy

    def wake(self) -> int:
        self.wakes += 1
        self._start()
        return self.wakes

    def expect(self) -> None:
        """The batch being built sends to this lane, so a claim in it will find something."""
        if self.hungry and not (self._selective or self.grouped):
            self.wake()

    def _start(self) -> None:
        if self._busy or not self.hungry or self.empty_at == self.wakes:
            return
        for feed in self.hungry:
            if feed.drained_at < self.wakes:
                self._busy = True
                if self._selective or self.grouped:
                    self._node.spawn(self._choose(), vital=True)
                else:
                    self._node.store.writer.schedule(CLAIMS, self._build)
                return

    def _takers(self) -> Takers:
        takers, sated = [], []
        for feed in self.hungry:
            if not (feed.consumer.has_room and feed.active):
                sated.append(feed)
            elif feed.drained_at < self.wakes:
                feed.consumer.claiming = True
                takers.append((feed, feed.consumer.epoch))
                if len(takers) == _TAKERS:
                    break
        for feed in sated:
            del self.hungry[feed]
            feed.consumer.resting.append(feed)  # Whatever gives it room again asks anew.
        return takers

    def _build(self, batch: Batch) -> None:
        if self._node.definitions.stale:
            self._node.definitions.when_current(lambda: self._end([]))
        elif self._selective or not (takers := self._takers()):
            self._end([])
        else:
            wanted = [(feed.id, *feed.consumer.allowance()) for feed, _ in takers]
            op = ops.claim(self.lane, wanted, len(self.hungry), bool(self.owner))
            batch.add(op, partial(self._claimed, takers, self.wakes))

    def _claimed(self, takers: Takers, wakes: int, result: Any) -> None:
        if isinstance(result, str):
            self.grouped = result == "grouped"
            if result == "reserved":  # Redis wakes the lane when the last holder is done.
                self.empty_at = wakes
            self._end(takers)
            return
        left, holds = result
        empty_at = self.empty_at if left else wakes
        payloads = [self._at_hand(hold[1]) for hold in holds]
        if all(map(all, payloads)):
            self._deal(takers, holds, payloads, empty_at)
        else:
            self._node.spawn(self._read_and_deal(takers, holds, payloads, empty_at), vital=True)

    async def _choose(self) -> None:
        await self._node.definitions.current()
        takers = self._takers()
        holds = await choose(self._node, self, [feed for feed, _ in takers])
        cached = [self._at_hand(hold[1]) for hold in holds]
        await self._read_and_deal(takers, holds, cached, self.empty_at)

    async def _read_and_deal(
        self, takers: Takers, holds: list[ops.Hold], cached: list[list[bytes | None]], empty_at: int
    ) -> None:
        missing = [
            ticket
            for hold, some in zip(holds, cached, strict=True)
            for ticket, payload in zip(hold[1], some, strict=True)
            if payload is None
        ]
        read = await reading.payloads(self._node.store, self.lane, missing, whole=True)
        payloads = [
            [payload or read.get(ticket) for ticket, payload in zip(hold[1], some, strict=True)]
            for hold, some in zip(holds, cached, strict=True)
        ]
        self._deal(takers, holds, payloads, empty_at)

    def _deal(
        self, takers: Takers, holds: list[ops.Hold], payloads: list[Any], empty_at: int
    ) -> None:
        self.empty_at = empty_at
        served = [hand for hand in zip(takers, holds, payloads, strict=True) if hand[2]]
        if len(served) > 1:
            served.sort(key=lambda hand: len(hand[2]))
        lane = self.lane
        for (feed, epoch), (holder, tickets, marks), its_payloads in served:
            if self.hungry.pop(feed, True) is None:
                self.hungry[feed] = None  # To the back: consumers take turns (QUEUE-2).
            consumer, settings = feed.consumer, feed.settings
            deliveries = [
                Delivery(consumer, lane, ticket, holder, payload, settings)
                for ticket, payload in zip(tickets, its_payloads, strict=True)
            ]
            if marks:
                for delivery, mark in zip(deliveries, marks, strict=True):
                    if mark:
                        delivery.read_mark(mark)
            if not all(its_payloads):
                # Only a deleted lane loses held messages, and its consumers are about to end.
                deliveries = [delivery for delivery in deliveries if delivery.payload]
            consumer.accept(deliveries, epoch)
        self._end(takers)

    def _end(self, takers: Takers) -> None:
        for feed, _ in takers:
            feed.consumer.claiming = False
            feed.consumer.resume()
        for feed in self.watched:
            feed.consumer.changed()
        self._busy = False
        self._start()
