"""The open sessions of a node."""

import asyncio
from functools import partial

from messaging.engine.session import OnEnd, Parts, Session
from messaging.model import limits
from messaging.model.logins import Hello
from registry.definitions import Principal
from waypost.errors import ConnectionLost, ResourceAllocation, WaypostError


class Sessions:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._open: dict[str, Session] = {}
        self._ended: WaypostError | None = None
        parts.cluster.notices.on_disconnect = self._disconnect
        parts.cluster.catalog_copy.watchers.append(self._review)

    async def open(self, principal: Principal, hello: Hello, on_end: OnEnd) -> Session:
        if len(self._open) >= limits.CONNECTIONS:
            raise ResourceAllocation(f"This node takes {limits.CONNECTIONS} connections.")
        session = Session(self._parts, principal, hello, on_end)
        await session.enter()
        if self._ended:
            raise self._ended
        self._open[session.id] = session
        session.on_closed = partial(self._open.pop, session.id)
        return session

    async def list_all(self) -> None:
        """Make sure that the directory has every one, so that a listing is exact for this node."""
        unlisted = self._open.keys() - self._parts.cluster.directory.connections.keys()
        await asyncio.gather(*(self._open[each].be_listed() for each in unlisted))

    async def close(self, reason: WaypostError) -> None:
        """End them all, and wait until what they held has gone back."""
        self._ended = reason
        sessions = list(self._open.values())
        for session in sessions:
            session.end(reason)
        await asyncio.gather(*(session.close() for session in sessions))

    def drop(self, reason: WaypostError) -> None:
        """End them all, now that the store is out of reach."""
        self._ended = reason
        for session in list(self._open.values()):
            session.end(reason)
            session.connection.forget_sends()

    def _disconnect(self, session_id: str, reason: str) -> None:
        if session := self._open.get(session_id):
            session.end(ConnectionLost(reason))

    def _review(self) -> None:
        for session in list(self._open.values()):
            session.review()
