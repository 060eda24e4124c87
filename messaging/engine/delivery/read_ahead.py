"""Brings lanes' next messages back from the spool, while those before them are delivered."""

import asyncio
import logging

from messaging.engine.sending.capacity import Capacities
from messaging.engine.tasks import Tasks
from messaging.model.errors import SpoolFailed
from messaging.store.spooling import fetching
from messaging.store.store import Store

logger = logging.getLogger(__name__)


class ReadAhead:
    def __init__(self, store: Store, capacities: Capacities, tasks: Tasks) -> None:
        self._store = store
        self._capacities = capacities
        self._tasks = tasks
        self._lanes: set[str] = set()  # that this node's consumers are taking from the spool
        self._failing: set[str] = set()
        self._fetching: dict[str, asyncio.Task[bool]] = {}

    def keep_up(self, lane: str, left_bytes: int) -> "asyncio.Task[bool] | None":
        """So much is left ahead of the spool. Returns any fetch that is under way."""
        self._lanes.add(lane)
        capacity = self._capacities.by_shard[self._store.of(lane).number]
        wanted = capacity.ahead_bytes(self._store.policy.ahead_bytes, len(self._lanes))
        if left_bytes < wanted and lane not in self._fetching:
            # Claims wait while Redis writes what comes back, so fetch little beyond what lacks.
            size = max(wanted - left_bytes, wanted // 8)
            self._fetching[lane] = self._tasks.spawn(self._fetch(lane, size), vital=True)
        return self._fetching.get(lane)

    def forget(self, lane: str) -> None:
        """The lane's backlog is gone, or it has no consumer here."""
        self._lanes.discard(lane)
        self._failing.discard(lane)

    def note_failure(self, lane: str, error: SpoolFailed) -> None:
        if lane not in self._failing:
            logger.warning("Deliveries wait for the spool. %s", error)
        self._failing.add(lane)

    async def _fetch(self, lane: str, size: int) -> bool:
        """Returns whether the spool could be read."""
        try:
            await fetching.fetch_first(self._store.of(lane), lane, size)
        except SpoolFailed as error:
            self.note_failure(lane, error)
            return False
        finally:
            del self._fetching[lane]
        self._failing.discard(lane)
        return True
