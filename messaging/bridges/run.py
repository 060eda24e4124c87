"""What the two directions of a bridge share, and what its supervisor sees of it."""

import asyncio
import logging
from contextlib import suppress

from msgspec.structs import replace

from messaging.bridges.loops import Loops
from messaging.bridges.remote import Remote
from messaging.engine.admin import Admin
from messaging.model import limits
from messaging.model.clock import now_ms
from messaging.model.entries import Progress
from registry.definitions import BridgeDefinition
from waypost.errors import WaypostError

logger = logging.getLogger(__name__)

BATCH, BATCH_BYTES = 500, 2 * limits.MIB

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0  # between tries, in seconds


class Run:
    """Tries again and again, until it is stopped."""

    def __init__(self, admin: Admin, bridge: BridgeDefinition) -> None:
        self.bridge = bridge
        self.progress = Progress()
        self._admin = admin
        self._loops = Loops(bridge)
        self._remote = Remote(bridge)
        self._stopping = asyncio.Event()
        self._pause = _FIRST_PAUSE

    async def move(self) -> None:
        """Through `_remote`, which is new and not connected. Returns once it is stopping."""
        raise NotImplementedError

    async def keep_moving(self) -> None:
        while not self._stopping.is_set():
            self._remote = Remote(self.bridge)
            try:
                await self.move()
            except WaypostError as error:
                self._failed(str(error))
            except Exception as error:
                logger.exception("The %s failed.", self.bridge.title)
                self._failed(f"The server had an internal error: {type(error).__name__}.")
            finally:
                await self._remote.close()
            await self._rest(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def stop(self) -> None:
        self._stopping.set()
        self._remote.stop()

    @property
    def _subscription(self) -> tuple[str, str]:
        """The client id and the name by which it reads a topic."""
        default = f"waypost-{self._admin.bridging.catalog.registry_id[:8]}-{self.bridge.name}"
        return self.bridge.subscription or (default, self.bridge.name)

    async def _rest(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)

    def _connected(self) -> None:
        """One that has failed says so until it has moved a message, or has had none to move."""

        def recovered(before: Progress, remote: Remote) -> None:
            if self.progress is before and self._remote is remote:
                self._moved(0)

        if self.progress.state == "connecting":
            self._moved(0)
        asyncio.get_running_loop().call_later(1, recovered, self.progress, self._remote)

    def _moved(self, count: int) -> None:
        if self.progress.state == "failing":
            logger.info("The %s runs again.", self.bridge.title, extra={"action": "bridge.resumed"})
        self.progress = replace(self.progress, state="running", moved=self.progress.moved + count)
        self._pause = _FIRST_PAUSE

    def _failed(self, error: str) -> None:
        if self._stopping.is_set():
            return
        if (self.progress.state, self.progress.error) != ("failing", error):
            title = self.bridge.title
            logger.error("The %s fails. %s", title, error, extra={"action": "bridge.failed"})
        self.progress = replace(self.progress, state="failing", error=error, error_ms=now_ms())
