"""Runs the registry's bridges, each on one of the nodes.

A node takes on any bridge that no other has. When it dies, the others clear its entries away, and
so find its bridges free.
"""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from messaging.bridges.inbound import Inbound
from messaging.bridges.outbound import Outbound
from messaging.bridges.run import Run
from messaging.engine.admin import Admin
from messaging.model.entries import Progress
from waypost.errors import WaypostError

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
_REPORT_SECONDS = 2.0


@dataclass
class _Running:
    run: Run
    task: "asyncio.Task[None]"
    reported: Progress = field(default_factory=Progress)
    reported_at: float = field(default_factory=time.monotonic)
    is_stopping: bool = False


class Supervisor:
    """It lasts as long as the engine that it is given."""

    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._running: dict[str, _Running] = {}  # by uid
        self._watching = asyncio.create_task(self._watch())

    async def stop(self, seconds: float) -> None:
        """Messages that are on their way get so long to arrive and be acknowledged."""
        self._watching.cancel()
        for each in self._running.values():
            each.run.stop()
        if self._running:
            await asyncio.wait([each.task for each in self._running.values()], timeout=seconds)

    async def _watch(self) -> None:
        while True:
            try:
                await self._look()
            except WaypostError as error:
                logger.debug("Bridges cannot be looked after just now: %s", error)
            await asyncio.sleep(_LOOK_SECONDS)

    async def _look(self) -> None:
        bridging = self._admin.bridging
        defined = {bridge.uid: bridge for bridge in bridging.catalog.bridges}
        for uid, each in list(self._running.items()):
            if each.task.done():
                await bridging.give_up(uid)
                if uid not in defined:
                    await bridging.forget(uid)
                del self._running[uid]
            elif each.run.bridge == defined.get(uid):
                await self._report(each)
            elif not each.is_stopping:
                each.is_stopping = True
                each.run.stop()
        for uid, bridge in defined.items():
            if not (bridge.paused or uid in self._running) and await bridging.take_on(uid):
                run = (Outbound if bridge.is_outbound else Inbound)(self._admin, bridge)
                self._running[uid] = _Running(run, asyncio.create_task(run.keep_moving()))

    async def _report(self, each: _Running) -> None:
        uid, now, progress = each.run.bridge.uid, time.monotonic(), each.run.progress
        before, seconds = each.reported, now - each.reported_at
        if seconds >= _REPORT_SECONDS or progress.state != before.state:
            rate = round((progress.moved - before.moved) / seconds, 1)
            each.reported, each.reported_at = progress, now
            await self._admin.bridging.report(uid, replace(progress, rate=rate))
