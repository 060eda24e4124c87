"""Makes delayed messages ready when they fall due, fires schedules, and moves expired ones."""

import asyncio
import logging
from functools import partial

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.delivery.settlement import Settlement
from messaging.engine.routing.addresses import Addresses
from messaging.engine.scheduling.jobs import Jobs
from messaging.engine.sending.meter import Meter
from messaging.engine.tasks import Tasks, for_a_moment
from messaging.model import lanes
from messaging.model.clock import Clock, Timer
from messaging.model.errors import SpoolFailed
from messaging.store import ops
from messaging.store.batch import Reply
from messaging.store.shard import Shard
from messaging.store.spooling import fetching, removing

logger = logging.getLogger(__name__)

HORIZON_MS = 2500  # The store keeps every timer. Those nearer than this are in the node too.

_POSTPONED_MS = 10_000  # between looks at a deleted lane that may yet be restored
_SPOOL_RETRY_SECONDS = 1.0


class Timers:
    def __init__(
        self,
        cluster: Cluster,
        addresses: Addresses,
        settlement: Settlement,
        meter: Meter,
        jobs: Jobs,
        tasks: Tasks,
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self._addresses = addresses
        self._settlement = settlement
        self._meter = meter
        self._jobs = jobs
        self._tasks = tasks
        self._clock = clock
        self._timers: dict[str, tuple[int, Timer]] = {}
        self._tending: dict[str, bool] = {}  # lane -> whether it needs another round
        self._expiring: dict[str, asyncio.Task[bool]] = {}  # by lane
        self._attending = {shard: asyncio.Lock() for shard in cluster.store.shards}

    def start(self) -> None:
        for shard in self._cluster.store.shards:
            shard.writer.reply_watchers.append(self._take_in)

    def stop(self) -> None:
        for _, timer in self._timers.values():
            timer.cancel()

    def tend_at(self, lane: str, at_ms: int) -> None:
        wait_ms, earlier = at_ms - self._clock.now_ms(), self._timers.get(lane)
        if wait_ms > HORIZON_MS or (earlier and earlier[0] <= at_ms):
            return
        if earlier:
            earlier[1].cancel()
        timer = self._clock.call_later((wait_ms + 1) / 1000, partial(self._due, lane))
        self._timers[lane] = at_ms, timer

    def _take_in(self, reply: Reply) -> None:
        for lane, at_ms in reply.timers:
            self.tend_at(lane, at_ms)

    def _due(self, lane: str) -> None:
        del self._timers[lane]
        if lane not in self._tending:
            self._tasks.spawn(self._tend_while_due(lane))
        self._tending[lane] = True

    async def _tend_while_due(self, lane: str) -> None:
        try:
            while self._tending[lane]:
                self._tending[lane] = False
                await self._tend(lane, self._clock.now_ms())
        finally:
            del self._tending[lane]

    async def _tend(self, lane: str, at_ms: int) -> None:
        """One step of making a lane's due messages ready, and moving its expired ones."""
        await self._cluster.catalog_copy.current()
        postponed_ms = 0 if self._addresses.of_lane(lane) else _POSTPONED_MS
        op = ops.tend(lane, at_ms, postponed_ms=postponed_ms)
        expired, parts = await self._cluster.store.run(op)
        if expired and lanes.is_consumed(lane):
            await removing.remove(self._cluster.store.of(lane), lane, expired, "expired")
        elif expired:
            await self._cluster.catalog_copy.current()
            if self._addresses.of_lane(lane):
                await self._expire(lane, expired)
        if parts:
            await self._attend(self._cluster.store.of(lane), parts, at_ms)
        if lanes.is_schedules(lane) and not postponed_ms:
            await self._jobs.fire(lane)

    async def _expire(self, lane: str, expired: list[str]) -> None:
        """While its expiry queue's shard is away, the lane's delayed messages still fall due."""
        if lane not in self._expiring:
            expiring = self._settlement.expire(self._settlement.orphans(lane, "", expired))
            self._expiring[lane] = self._tasks.spawn(expiring)
            self._expiring[lane].add_done_callback(lambda _: self._expiring.pop(lane))
        await for_a_moment(self._expiring[lane])

    async def _attend(self, shard: Shard, parts: list[ops.Shelved], at_ms: int) -> None:
        try:
            async with self._attending[shard]:  # or many lanes together could fill Redis
                await self._meter.let_spool_catch_up(shard)
                capacity = self._meter.capacities.by_shard[shard.number]
                room = capacity.ahead_bytes(shard.policy.ahead_bytes)
                for part in parts:
                    if (room := room - await fetching.attend(shard, part, at_ms)) <= 0:
                        break
        except SpoolFailed as error:
            logger.debug("Messages that are due or expired wait for the spool. %s", error)
            await self._clock.sleep(_SPOOL_RETRY_SECONDS)
