"""A node's background work."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from waypost.errors import ConnectionLost, WaypostError

logger = logging.getLogger(__name__)

R = TypeVar("R")

_PATIENCE_SECONDS = 1.0


async def for_a_moment(work: "asyncio.Future[Any]") -> bool:
    """Wait for work that a shard may hold up. Returns whether it is done. If not, it goes on."""
    await asyncio.wait([work], timeout=_PATIENCE_SECONDS)
    return work.done()


class Tasks:
    """`end_node` is called when vital work fails, which frees the messages that the node held."""

    def __init__(self, end_node: Callable[[WaypostError], None]) -> None:
        self.is_over = False  # The node has ended, so failures are to be expected.
        self._end_node = end_node
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, R], *, vital: bool = False) -> "asyncio.Task[R]":
        def finished(task: "asyncio.Task[R]") -> None:
            self._running.discard(task)
            error = None if task.cancelled() else task.exception()
            if error and not self.is_over:
                logger.error("Background work failed", exc_info=error)
                if vital:
                    self._end_node(ConnectionLost(f"Internal error: {error!r}"))

        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(finished)
        return task
