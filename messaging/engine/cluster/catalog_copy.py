"""The node's copy of the registry's catalog."""

import asyncio
import logging
from collections.abc import Callable

from messaging.engine.cluster.registry_access import RegistryAccess
from messaging.model.clock import Clock
from messaging.model.errors import DatabaseFailed
from registry.catalog import Catalog

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


class CatalogCopy:
    """While `stale`, a newer catalog is known to exist, and nothing may be routed or claimed."""

    def __init__(self, first: Catalog, registry: RegistryAccess, clock: Clock) -> None:
        self.catalog = first
        self.stale = False
        self.watchers: list[Callable[[], object]] = []  # called in order after each change
        self._registry = registry
        self._clock = clock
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
        if (loaded := await self._registry.load(known)) is not known and self.catalog is known:
            self.catalog = loaded
            self._tell_watchers()

    def close(self) -> None:
        self.stale = False
        if self._reloading:
            self._reloading.cancel()

    async def _reload(self) -> None:
        while True:
            notices = self._notices
            try:
                self.catalog = await self._registry.load(self.catalog)
            except DatabaseFailed as error:
                logger.warning("Cannot load the changed definitions yet: %s", error)
                await self._clock.sleep(_RETRY_SECONDS)
                continue
            if notices == self._notices:
                break
        self.stale = False
        self._tell_watchers()

    def _tell_watchers(self) -> None:
        for watcher in self.watchers:
            watcher()
