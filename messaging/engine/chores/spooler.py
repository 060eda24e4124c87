"""Decides when to spill and from which lanes, and keeps the spool tidy. The leader does this."""

import logging
from contextlib import suppress

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.sending.capacity import Capacity
from messaging.model.clock import Clock
from messaging.model.errors import SpoolFailed
from messaging.store import ops, reading
from messaging.store.spooling import tidying
from messaging.store.spooling.spilling import Spilling

logger = logging.getLogger(__name__)

_REST_SECONDS = 2.0  # after a round that failed
_REST_SECONDS_A_LANE = 0.0001  # after looking at them all for nothing
_CHECK_SECONDS = 3.0
_SWEEP_SECONDS = 600.0


class Spooler:
    def __init__(self, cluster: Cluster, capacity: Capacity, clock: Clock) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._capacity = capacity
        self._clock = clock
        self._write_trouble = ""
        self._resting_until = self._next_check = self._next_sweep = 0.0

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
            await tidying.collect(self._store)
            if now >= self._next_sweep:
                await tidying.sweep(self._store)
                self._next_sweep = now + _SWEEP_SECONDS

    async def _spill_some(self) -> bool:
        store, capacity = self._store, self._capacity
        start_bytes = capacity.at_most(store.policy.start_bytes, share=4)
        used = (await store.usage()).memory.used_bytes
        if used <= start_bytes or not capacity.can_spill:
            return False
        counts = await reading.all_counts(store)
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
        kept = {lane: front if lane in consumed else 0 for lane in lanes}
        enough = max(held - held * start_bytes // (2 * waiting), held // 2)
        return await Spilling(store, kept, self._clock.now_ms()).run(enough) > 0

    async def _check(self) -> None:
        """See that the spool is there, and whether any damaged segment has been put back."""
        try:
            await self._store.segments.check()
        except SpoolFailed as error:
            await self._note_trouble(str(error))
            return
        await self._note_trouble(self._write_trouble)
        spool = self._capacity.usage.spool
        for name in spool.damaged if spool else ():
            await tidying.mend(self._store, name)

    async def _note_trouble(self, trouble: str) -> None:
        """All nodes read this. While it is set they refuse sends that they would have slowed."""
        spool = (await self._store.usage()).spool
        if spool and spool.trouble != trouble:
            await self._store.writer.run(ops.note_state(spool_trouble=trouble))
            if trouble:
                logger.error("%s", trouble, extra={"action": "spool.failed"})
            else:
                logger.info("The spool can be used again.", extra={"action": "spool.resumed"})
