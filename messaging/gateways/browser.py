"""A queue browser for protocols that push its copies under a window, as they do deliveries."""

import asyncio
from collections.abc import Callable

from messaging.engine.addresses import Missing
from messaging.engine.browsing import Page
from messaging.engine.connection import Connection
from messaging.engine.delivery import Delivery
from registry.definitions import Right
from waypost.errors import WaypostError
from waypost.wire.frames import ConsumerSpec


class Browser:
    """Calls `on_copy` for each message that has credit, then `on_end`, with an error or None."""

    def __init__(
        self,
        connection: Connection,
        spec: ConsumerSpec,
        on_copy: Callable[[Delivery], None],
        on_end: Callable[[WaypostError | None], None],
    ) -> None:
        self._connection = connection
        self._spec = spec
        self._on_copy = on_copy
        self._on_end = on_end
        self._credit = 0
        self._closed = False
        self._changed = asyncio.Event()

    async def open(self) -> None:
        """Raises if the queue cannot be browsed. Copies follow once this has returned."""
        connection = self._connection
        try:
            # Only to fail now: until there is credit, the browser should hold no messages.
            await self._page("")
        except Missing as missing:
            # To ActiveMQ's clients, a queue that a send would create is an empty one.
            if not connection.node.catalog.permits(
                connection.principal, Right.CREATE, missing.name
            ):
                raise
        connection.node.spawn(self._run())

    def grant(self, messages: int) -> None:
        """Add credit. Call it with 0 when the connection is writable again."""
        self._credit += messages
        self._changed.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    async def _run(self) -> None:
        cursor: str | None = ""
        error = None
        try:
            while cursor is not None and await self._may_go_on():
                page = await self._page(cursor)
                cursor = page.cursor
                for copy in page.messages:
                    if not await self._may_go_on():
                        return
                    self._credit -= 1
                    self._connection.tell(self._on_copy, copy)
        except Missing:
            pass
        except WaypostError as raised:
            error = raised
        if not self._closed:
            self._connection.tell(self._on_end, error)

    async def _may_go_on(self) -> bool:
        while not self._closed and not (self._credit > 0 and self._connection.writable):
            self._changed.clear()
            await self._changed.wait()
        return not self._closed

    async def _page(self, cursor: str) -> Page:
        spec = self._spec
        return await self._connection.browse(
            spec.destination, spec.selector, cursor, coerce=spec.coerce
        )
