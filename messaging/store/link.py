"""One connection to Redis.

This is hiredis on a bare asyncio protocol rather than redis-py's client, for two reasons: a reply
reaches its callback with no task switch, which a lone confirmed send depends on, and nothing is
ever sent again behind our back.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, cast

import hiredis

from waypost.errors import ConnectionLost

Command = tuple[Any, ...]

_UNCOPIED_BYTES = 8192  # A last argument that is longer goes to the socket as it is.
_FIELDS_A_CALL = 2000
_EMPTY = b"$0\r\n\r\n"  # an argument, in Redis's protocol


@dataclass(frozen=True)
class Server:
    """Where one Redis or Sentinel listens, and how to log in to it."""

    host: str = "localhost"
    port: int = 6379
    path: str | None = None
    db: int = 0
    username: str | None = None
    password: str | None = None
    tls: ssl.SSLContext | None = None

    def __str__(self) -> str:
        return self.path or f"{self.host}:{self.port}"


class RedisLink(asyncio.Protocol):
    def __init__(self) -> None:
        self.on_lost: Callable[[], None] | None = None
        self.on_push: Callable[[list[bytes]], None] | None = None
        self.replies = 0
        self._reader = hiredis.Reader()
        self._waiting: deque[Callable[[Any], None]] = deque()
        self._transport: asyncio.Transport | None = None

    @classmethod
    async def open(cls, server: Server) -> "RedisLink":
        loop, link = asyncio.get_running_loop(), cls()
        if server.path:
            await loop.create_unix_connection(lambda: link, server.path)
        else:
            await loop.create_connection(lambda: link, server.host, server.port, ssl=server.tls)
        try:
            if server.password:
                await link.ask("AUTH", server.username or "default", server.password)
            if server.db:
                await link.ask("SELECT", server.db)
        except BaseException:
            link.close()
            raise
        return link

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def send(self, commands: list[Command], callbacks: list[Callable[[Any], None]]) -> None:
        """Write commands. A callback gets its reply or an exception, which is not raised."""
        if self._transport is None:
            for callback in callbacks:
                callback(ConnectionLost("The connection to Redis was lost."))
            return
        pieces: list[bytes] = []
        for command in commands:  # If this raises, no reply is due.
            if type(last := command[-1]) is bytes and len(last) > _UNCOPIED_BYTES:
                emptied: Command = (*command[:-1], b"")
                start = hiredis.pack_command(emptied).removesuffix(_EMPTY)
                pieces += (b"%b$%d\r\n" % (start, len(last)), last, b"\r\n")
            else:
                pieces.append(hiredis.pack_command(command))
        self._waiting += callbacks
        self._transport.writelines(pieces)

    async def ask_all(self, commands: list[Command]) -> list[Any]:
        """The replies to a pipeline. Raises ConnectionLost, or the first error from Redis."""
        replies: list[Any] = []
        done = asyncio.get_running_loop().create_future()

        def collect(reply: Any) -> None:
            replies.append(reply)
            if len(replies) == len(commands) and not done.done():
                done.set_result(None)

        if commands:
            self.send(commands, [collect] * len(commands))
            await done
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    async def ask(self, *command: Any) -> Any:
        return (await self.ask_all([command]))[0]

    def close(self) -> None:
        self.on_lost = None
        if self._transport is not None:
            self._transport.abort()
        self.connection_lost(None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        while self._transport is not None and (reply := self._reader.gets()) is not False:
            self.replies += 1
            if self._waiting:
                self._waiting.popleft()(reply)
            elif self.on_push:
                self.on_push(reply)

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        while self._waiting:
            self._waiting.popleft()(ConnectionLost("The connection to Redis was lost."))
        if self.on_lost:
            self.on_lost()


async def hash_fields(ask: Callable[..., Awaitable[Any]], key: str) -> dict[str, bytes]:
    """All of a hash, read a step at a time."""
    found: dict[str, bytes] = {}
    cursor = None
    while cursor != b"0":
        cursor, flat = await ask("HSCAN", key, cursor or 0, "COUNT", _FIELDS_A_CALL)
        found.update(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
    return found
