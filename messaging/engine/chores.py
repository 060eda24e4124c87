"""What time asks of a node: its lease, due and expired messages, and clearing up after others.

None of it needs Celery. The oldest live node does the chores that concern all; each is safe to do
twice, so a change of leader needs no care.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import hiredis
from django.db import Error

from messaging.engine import origins, replay, retirement
from messaging.engine.capacity import INDEX_BYTES
from messaging.engine.clock import now_ms
from messaging.engine.sources import free_groups
from messaging.store import keys, ops, reading
from messaging.store.writer import LEASE_MS
from waypost.errors import WaypostError

if TYPE_CHECKING:
    from messaging.engine.node import Node

logger = logging.getLogger(__name__)

SENDER_MEMORY_MS = 24 * 3600 * 1000  # how long a repeated send is recognised (EXT-23)

_TICK_SECONDS = 1.0
_STALL_SECONDS = 3.0
_POSTPONED_MS = 10_000  # between looks at a deleted lane that may yet be restored
_HORIZON_MS = 2500  # timers nearer than this are kept in the node


class Chores:
    def __init__(self, node: "Node") -> None:
        self.leads = False
        self._node = node
        self._dead: list[str] = []
        self._renewed = self._steady_since = time.monotonic()
        self._loops: list[asyncio.Task[None]] = []
        self._timers: dict[str, tuple[int, asyncio.TimerHandle]] = {}
        self._tending: dict[str, bool] = {}  # lane -> whether it needs another round
        self._measuring = False

    def start(self) -> None:
        node = self._node
        node.capacity.on_low = self._measure_soon
        chores: list[tuple[float, Callable[[], Awaitable[object]], bool]] = [
            (_TICK_SECONDS, self.renew, False),
            (2.0, self.measure, False),
            (5.0, node.definitions.poll, False),
        ]
        if node.config.addresses:
            chores += [
                (2.0, self.wake_missed, False),
                (5.0, node.xa.time_out, False),
                (0.5, self.clear_dead_nodes, True),
                (1.0, node.leases.return_ended, True),
                (10.0, self.trim_histories, True),
                (60.0, self.clear_deleted, True),
                (600.0, self.forget_old_senders, True),
            ]
        self._loops = [node.spawn(self._every(*chore), vital=True) for chore in chores]

    def stop(self) -> None:
        for loop in self._loops:
            loop.cancel()
        for _, timer in self._timers.values():
            timer.cancel()

    async def renew(self) -> None:
        node = self._node
        dead, timers = await node.store.writer.run(ops.renew(LEASE_MS, now_ms() + _HORIZON_MS))
        earlier, self._renewed, self._dead = self._renewed, time.monotonic(), dead
        if self._renewed - earlier > _STALL_SECONDS:
            self._steady_since = self._renewed
        self.leads = node.id == next((other for other in node.servers if other not in dead), None)
        if self.leads:
            for lane, at_ms in zip(timers[::2], timers[1::2], strict=True):
                self.tend_at(lane, int(at_ms))

    def tend_at(self, lane: str, at_ms: int) -> None:
        wait_ms, earlier = at_ms - now_ms(), self._timers.get(lane)
        if wait_ms > _HORIZON_MS or (earlier and earlier[0] <= at_ms):
            return
        if earlier:
            earlier[1].cancel()
        if self._node.config.addresses:
            timer = asyncio.get_running_loop().call_later((wait_ms + 1) / 1000, self._due, lane)
            self._timers[lane] = at_ms, timer

    async def tend(self, lane: str, at_ms: int) -> None:
        """One step of making a lane's due messages ready, and moving its expired ones."""
        node = self._node
        await node.definitions.current()
        postponed_ms = 0 if node.addresses.of_lane(lane) else _POSTPONED_MS
        if expired := await node.store.writer.run(ops.tend(lane, at_ms, postponed_ms=postponed_ms)):
            await node.definitions.current()
            if node.addresses.of_lane(lane):
                await node.settlement.expire(node.settlement.orphans(lane, "", expired))

    async def measure(self) -> None:
        node = self._node
        node.capacity.record(await node.store.info("memory", "persistence"))
        if node.capacity.wants_rewrite and node.config.addresses:
            with suppress(hiredis.ReplyError):  # It has just begun one by itself.
                await node.store.ask("BGREWRITEAOF")
        if node.capacity.temporaries:
            await self._measure_temporaries()

    async def clear_deleted(self, at_ms: int | None = None) -> None:
        """Erase the destinations and subscriptions whose deletion can no longer be undone."""
        await origins.follow_rebinds(self._node)
        await retirement.tidy(self._node, at_ms or now_ms())
        await self._node.repair.drop_deleted(at_ms or now_ms())

    async def wake_missed(self) -> None:
        """Make up for wake-ups that pub/sub lost, or that a dying node never sent."""
        node = self._node
        if lanes := [lane for lane, dispatcher in node.dispatchers.items() if dispatcher.hungry]:
            for lane, counts in (await reading.lane_counts(node.store, lanes)).items():
                if counts.ready and lane in node.dispatchers:
                    node.dispatchers[lane].wake()

    async def clear_dead_nodes(self) -> None:
        # Whatever kept this node from Redis may have kept the others too: give them time to renew.
        if self._renewed - self._steady_since > _STALL_SECONDS:
            dead, self._dead = self._dead, []
            for other in dead:
                await self.clear_node(other, force=False)

    async def clear_node(self, other: str, *, force: bool) -> None:
        """Fence a node, return what it held, and remove all that ends with it."""
        node, run = self._node, self._node.store.writer.run
        if other != node.id and not await run(ops.fence(other, force=force)):
            return
        for lane, counts in (await reading.all_counts(node.store)).items():
            cursor = "0" if counts.held else None
            while cursor and (cursor := await run(ops.reclaim(lane, other + ".", cursor))) != "0":
                pass
        # Only now may standby consumers and new owners of groups go ahead.
        for lane, consumers in list(node.directory.consumers.items()):
            if any(entry.node == other for entry in consumers.values()):
                await free_groups(node, lane, other + ".")
        await node.amend(lambda a: node.directory.remove(a, node.directory.of_node(other)))
        await run(ops.fence(other, force=True, cleared=True))

    async def trim_histories(self) -> None:
        node = self._node
        topics = {keys.history_lane(topic.uid): topic for topic in node.catalog.topics.values()}
        for lane, counts in (await reading.lane_counts(node.store, list(topics))).items():
            if counts.ready:
                await replay.trim(node, topics[lane], counts.ready)

    async def forget_old_senders(self) -> None:
        cursor, run = "0", self._node.store.writer.run
        before_ms = now_ms() - SENDER_MEMORY_MS
        while (cursor := await run(ops.forget_senders((), cursor, before_ms))) != "0":
            pass

    async def _every(
        self, seconds: float, chore: Callable[[], Awaitable[object]], leader_only: bool
    ) -> None:
        while True:
            if self.leads or not leader_only:
                try:
                    await chore()
                except (WaypostError, Error, OSError) as error:
                    logger.warning("The chore %s failed: %s", chore.__name__, error)
            await asyncio.sleep(seconds)

    async def _measure_temporaries(self) -> None:
        directory, capacity = self._node.directory, self._node.capacity
        used = dict.fromkeys(capacity.temporaries, 0)
        owners: dict[str, int | None] = {}  # by lane
        for entry in directory.temporaries.values():
            owner = directory.connections.get(entry.connection)
            if owner and owner.user_id in used:
                lanes = [
                    keys.queue_lane(entry.id),
                    *directory.topic_subscriptions.get(entry.id, ()),
                ]
                owners.update(dict.fromkeys(lanes, owner.user_id))
        for lane, counts in (await reading.lane_counts(self._node.store, list(owners))).items():
            used[owners[lane]] += counts.bytes + counts.depth * INDEX_BYTES
        for user_id, size in used.items():
            if size:
                capacity.record_temporaries(user_id, size)
            else:
                capacity.temporaries.pop(user_id, None)

    def _due(self, lane: str) -> None:
        del self._timers[lane]
        if lane not in self._tending:
            self._node.spawn(self._tend_while_due(lane))
        self._tending[lane] = True

    async def _tend_while_due(self, lane: str) -> None:
        try:
            while self._tending[lane]:
                self._tending[lane] = False
                await self.tend(lane, now_ms())
        finally:
            del self._tending[lane]

    def _measure_soon(self) -> None:
        async def measure() -> None:
            try:
                await self.measure()
            finally:
                self._measuring = False

        if not self._measuring:
            self._measuring = True
            self._node.spawn(measure())
