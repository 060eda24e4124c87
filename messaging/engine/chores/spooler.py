"""Decides when to spill and from which lanes, and keeps the spool tidy. The leader does this."""

import logging
from contextlib import suppress

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.sending.capacity import Capacities, Capacity
from messaging.model.clock import Clock
from messaging.model.errors import SpoolFailed
from messaging.store import ops
from messaging.store.shard import Shard
from messaging.store.spooling import loans, tidying
from messaging.store.spooling.spilling import Spilling

logger = logging.getLogger(__name__)

_REST_SECONDS = 2.0  # after a round that failed
_REST_SECONDS_A_LANE = 0.0001  # after looking at them all for nothing
_CHECK_SECONDS = 3.0
_SWEEP_SECONDS = 600.0


class Spooler:
    """Each shard has one. Memory is a primary's, so its first shard's spills for them all."""

    def __init__(
        self, cluster: Cluster, shard: Shard, capacities: Capacities, clock: Clock
    ) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._shard = shard
        self._capacities = capacities
        self._clock = clock
        self._write_trouble = ""
        self._resting_until = self._next_check = self._next_sweep = 0.0

    @property
    def _capacity(self) -> Capacity:
        return self._capacities.by_shard[self._shard.number]

    async def spill(self) -> None:
        """Go on for as long as waiting messages take too much of Redis."""
        if self._clock.monotonic() < self._resting_until:
            return
        try:
            while await self._spill_some():
                self._write_trouble = ""
        except SpoolFailed as error:
            self._write_trouble = str(error)
            self._resting_until = self._clock.monotonic() + _REST_SECONDS
            await self._note_trouble(self._write_trouble)
        else:
            self._write_trouble = ""

    async def tidy(self) -> None:
        now = self._clock.monotonic()
        with suppress(SpoolFailed):  # which the next check reports
            if now >= self._next_check:
                self._next_check = now + _CHECK_SECONDS
                await self._check()
            await loans.repay_due(self._shard)
            await tidying.collect(self._shard)
            if now >= self._next_sweep:
                await tidying.sweep(self._shard)
                self._next_sweep = now + _SWEEP_SECONDS

    async def _spill_some(self) -> bool:
        store, capacity = self._store, self._capacity
        if not (group := store.led_by(self._shard)):
            return False
        start_bytes = capacity.at_most(store.policy.start_bytes, share=4)
        used = (await store.usage(group[:1])).memory.used_bytes
        if used <= start_bytes or not capacity.can_spill:
            return False
        counts = await store.all_counts(group)
        self._resting_until = self._clock.monotonic() + len(counts) * _REST_SECONDS_A_LANE
        # Lanes that share a body each count it, and Redis holds other things too.
        held = sum(each.memory_bytes for each in counts.values())
        if (waiting := min(held, used)) <= (
            start_bytes // 8 if capacity.memory_is_tight else start_bytes
        ):
            return False
        lanes = [lane for lane, c in counts.items() if c.waiting_in_memory and not c.doomed]
        lanes.sort(key=lambda lane: -counts[lane].memory_bytes)
        # A job, or a limit that drops the oldest, takes from a lane's front as a consumer does.
        since_ms, consumers = (
            self._clock.now_ms() - store.policy.near_ms,
            self._cluster.directory.consumers,
        )
        consumed = {
            each for each in lanes if each in consumers or counts[each].fetched_ms > since_ms
        }
        front = min(
            2 * capacity.ahead_bytes(store.policy.ahead_bytes),
            start_bytes // 4 // (len(consumed) or 1),
        )
        enough, spilled = max(held - held * start_bytes // (2 * waiting), held // 2), 0
        for shard, its in store.split(lanes, str).items():
            kept = {lane: front if lane in consumed else 0 for lane in its}
            its_held = sum(c.memory_bytes for lane, c in counts.items() if store.of(lane) is shard)
            spilling = Spilling(shard, kept, self._clock.now_ms())
            spilled += await shard.unless_away(spilling.run(enough * its_held // held)) or 0
        return spilled > 0

    async def _check(self) -> None:
        """See that the spool is there, and whether any damaged segment has been put back."""
        try:
            await self._store.segments.check()
        except SpoolFailed as error:
            await self._note_trouble(str(error))
            return
        await self._note_trouble(self._write_trouble)
        spool = self._capacity.usage.spool
        for name in sorted(spool.damaged) if spool else ():  # The oldest first.
            if self._store.of_segment(name) is self._shard:
                await tidying.mend(self._shard, name)

    async def _note_trouble(self, trouble: str) -> None:
        """All nodes read this. While it is set they refuse sends that they would have slowed."""
        spool = (await self._store.usage([self._shard])).spool
        if spool and spool.trouble != trouble:
            await self._shard.writer.run(ops.note_state(spool_trouble=trouble))
            if trouble:
                logger.error("%s", trouble, extra={"action": "spool.failed"})
            else:
                logger.info("The spool can be used again.", extra={"action": "spool.resumed"})
