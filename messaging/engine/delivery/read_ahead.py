"""Brings lanes' next messages back from the spool, while those before them are delivered."""

import asyncio
import logging
import math

from messaging.engine.sending.capacity import Capacities
from messaging.engine.tasks import Tasks
from messaging.model.clock import Clock
from messaging.model.errors import SpoolFailed
from messaging.store.spooling import fetching
from messaging.store.store import Store

logger = logging.getLogger(__name__)


class ReadAhead:
    def __init__(self, store: Store, capacities: Capacities, tasks: Tasks, clock: Clock) -> None:
        self._store = store
        self._capacities = capacities
        self._tasks = tasks
        self._clock = clock
        self._lanes: set[str] = set()  # that this node's consumers are taking from the spool
        self._failing: set[str] = set()
        self._fetched_at: dict[str, float] = {}
        self._fetching: dict[str, asyncio.Task[bool]] = {}

    def keep_up(self, lane: str, left_bytes: int, *, alone: bool) -> "asyncio.Task[bool] | None":
        """So much is left ahead of the spool. Returns any fetch that is under way.

        `alone` says that no other node has a consumer of the lane.
        """
        self._lanes.add(lane)
        capacity = self._capacities.by_shard[self._store.of(lane).number]
        wanted = capacity.ahead_bytes(self._store.policy.ahead_bytes, len(self._lanes))
        if left_bytes < wanted and lane not in self._fetching:
            # Claims wait while Redis writes what comes back, so fetch little beyond what lacks.
            size = max(wanted - left_bytes, wanted // 8)
            # About `size` has been taken since the last fetch.
            now, last = self._clock.monotonic(), self._fetched_at.get(lane, -math.inf)
            lend = self._should_lend((now - last) * wanted / size, alone)
            self._fetched_at[lane] = now
            self._fetching[lane] = self._tasks.spawn(self._fetch(lane, size, lend), vital=True)
        return self._fetching.get(lane)

    def forget(self, lane: str) -> None:
        """The lane's backlog is gone, or it has no consumer here."""
        self._lanes.discard(lane)
        self._failing.discard(lane)
        self._fetched_at.pop(lane, None)

    def note_failure(self, lane: str, error: SpoolFailed) -> None:
        if lane not in self._failing:
            logger.warning("Deliveries wait for the spool. %s", error)
        self._failing.add(lane)

    def _should_lend(self, seconds_to_take: float, alone: bool) -> bool:
        """A loan costs a second read if it is not over in time, or if another node delivers."""
        return alone and seconds_to_take * 1000 < self._store.policy.loan_ms

    async def _fetch(self, lane: str, size: int, lend: bool) -> bool:
        """Returns whether the spool could be read."""
        try:
            await fetching.fetch_first(self._store.of(lane), lane, size, lend=lend)
        except SpoolFailed as error:
            self.note_failure(lane, error)
            return False
        finally:
            del self._fetching[lane]
        self._failing.discard(lane)
        return True
