"""The node's copy of the registry's catalog, and its only use of SQL."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from django.db import Error, connection

from registry import catalog
from registry.catalog import Catalog

logger = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")

_RETRY_SECONDS = 1.0

# Apart, because a write waits for the reload that it causes.
_loading = ThreadPoolExecutor(1, "waypost-catalog")
_writing = ThreadPoolExecutor(2, "waypost-sql")


async def in_threads(threads: ThreadPoolExecutor, function: Callable[[], R]) -> R:
    """Call a function that uses the database, on a connection that the thread keeps for itself.

    Requests wait for these threads in the middle of their transactions. Were those to hold all of
    the pool's connections, and these threads to need one, neither could ever go on.
    """

    def call() -> R:
        connection.uses_pool = False  # type: ignore[attr-defined]
        was_connected = connection.connection is not None
        try:
            return function()
        except Error:
            connection.close()
            if not was_connected:
                raise
        return call()  # The thread's connection may date from before a restart of the database.

    return await asyncio.get_running_loop().run_in_executor(threads, call)


async def in_sql(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Call a function that uses the database, off the event loop."""
    return await in_threads(_writing, lambda: function(*args, **kwargs))


async def load(previous: Catalog | None = None) -> Catalog:
    return await in_threads(_loading, lambda: catalog.load(previous))


class Definitions:
    """While `stale`, a newer catalog is known to exist, and nothing may be routed or claimed."""

    def __init__(self, first: Catalog, on_change: Callable[[], None]) -> None:
        self.catalog = first
        self.stale = False
        self._on_change = on_change
        self._notices = 0
        self._reloading: asyncio.Task[None] | None = None

    def announce(self, revision: int) -> None:
        if revision != self.catalog.revision:
            self._notices += 1
            if not self.stale:
                self.stale = True
                self._reloading = asyncio.create_task(self._reload())

    async def current(self) -> Catalog:
        while self.stale:
            assert self._reloading is not None
            await asyncio.wait([self._reloading])
        return self.catalog

    def when_current(self, callback: Callable[[], None]) -> None:
        assert self._reloading is not None
        self._reloading.add_done_callback(lambda _: callback())

    async def poll(self) -> None:
        """Pick up a change whose notice was lost."""
        known = self.catalog
        if (loaded := await load(known)) is not known and self.catalog is known:
            self.catalog = loaded
            self._on_change()

    def close(self) -> None:
        self.stale = False
        if self._reloading:
            self._reloading.cancel()

    async def _reload(self) -> None:
        while True:
            notices = self._notices
            try:
                self.catalog = await load(self.catalog)
            except Error as error:
                logger.warning("Cannot load the changed definitions yet: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if notices == self._notices:
                break
        self.stale = False
        self._on_change()
