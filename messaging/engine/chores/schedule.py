"""Repeats a node's chores. None of them needs Celery, and `Node` lists them.

A shard's leader does those that concern all nodes. Each is safe to do twice, so a change of leader
needs no care.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from messaging.engine.chores.membership import Membership
from messaging.engine.tasks import Tasks
from messaging.model.clock import Clock
from messaging.store.shard import Shard
from waypost.errors import WaypostError

logger = logging.getLogger(__name__)


class Chore(NamedTuple):
    name: str
    every_seconds: float
    work: Callable[[], Awaitable[object]]
    leader_of: Shard | None = None  # With none, every node does it.


class Schedule:
    def __init__(self, membership: Membership, tasks: Tasks, clock: Clock) -> None:
        self._membership = membership
        self._tasks = tasks
        self._clock = clock
        self._loops: list[asyncio.Task[None]] = []

    def start(self, chores: Iterable[Chore]) -> None:
        self._loops = [self._tasks.spawn(self._repeat(chore), vital=True) for chore in chores]

    def stop(self) -> None:
        for loop in self._loops:
            loop.cancel()

    async def _repeat(self, chore: Chore) -> None:
        while True:
            if chore.leader_of is None or self._membership.leads(chore.leader_of):
                try:
                    await chore.work()
                except (WaypostError, OSError) as error:
                    logger.warning("The chore of %s failed: %s", chore.name, error)
            await self._clock.sleep(chore.every_seconds)
