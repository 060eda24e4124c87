"""A queue browser for protocols that push its copies under a window, as they do deliveries."""

import asyncio
from collections.abc import Awaitable, Callable

from messaging.engine.connection import Connection
from messaging.engine.delivery.browsing import Page
from messaging.model.delivery import Delivery
from messaging.model.errors import Missing
from waypost.errors import WaypostError


class Browser:
    """Calls `on_copy` for each message that has credit, then `on_end`, with an error or None."""

    def __init__(
        self,
        connection: Connection,
        page: Callable[[str], Awaitable[Page]],
        on_copy: Callable[[Delivery], None],
        on_end: Callable[[WaypostError | None], None],
    ) -> None:
        self.on_closed: Callable[[], object] = lambda: None
        self._connection = connection
        self._page = page
        self._on_copy = on_copy
        self._on_end = on_end
        self._credit = 0
        self._closed = False
        self._changed = asyncio.Event()

    def grant(self, messages: int) -> None:
        self._credit += messages
        self._changed.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()
        self.on_closed()

    async def run(self) -> None:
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
