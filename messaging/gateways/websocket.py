"""Runs a gateway in a Channels consumer."""

import asyncio
import math
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar

from channels.consumer import get_handler_name
from channels.exceptions import StopConsumer
from channels.generic.websocket import AsyncWebsocketConsumer

from messaging.engine.session import LogIn
from messaging.gateways.daphne_internals import Socket
from messaging.gateways.gateway import Gateway, peer_name
from messaging.model import limits
from waypost.wire.frames import WEBSOCKET_CHUNK


class GatewayConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    """A subclass names its `gateway`, and may offer `subprotocols`, best first."""

    gateway: ClassVar[type[Gateway]]
    subprotocols: ClassVar[tuple[str, ...]] = ()

    def __init__(self, log_in: LogIn) -> None:
        super().__init__()
        self._log_in = log_in

    @property
    def max_message_bytes(self) -> int:
        """The most that one WebSocket message may hold, once the client has logged in."""
        return WEBSOCKET_CHUNK

    def messages(self, pieces: list[bytes]) -> Iterable[bytes | str]:
        """The WebSocket messages that carry what the gateway wrote."""
        data = b"".join(pieces)
        return (data[at : at + WEBSOCKET_CHUNK] for at in range(0, len(data), WEBSOCKET_CHUNK))

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        # For every event Channels' own loop makes a task, and hops to a thread to tidy up SQL.
        self.scope, self.base_send = scope, send
        with suppress(StopConsumer):
            while True:
                event = await receive()
                await getattr(self, get_handler_name(event))(event)

    async def connect(self) -> None:
        offered = self.scope["subprotocols"]
        await self.accept(next((name for name in self.subprotocols if name in offered), None))
        self._wire = _WebSocketWire(self)
        self._gateway = self._wire.gateway = self.gateway(self._wire, self._log_in)
        self._pushing = asyncio.create_task(self._wire.push())

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        self._gateway.on_data(bytes_data or (text_data or "").encode())

    async def disconnect(self, code: int) -> None:
        if hasattr(self, "_gateway"):
            self._gateway.on_lost()
            self._pushing.cancel()


class _WebSocketWire:
    """Also Twisted's push producer, which is how it hears that the socket is full."""

    is_websocket = True
    gateway: Gateway

    def __init__(self, consumer: GatewayConsumer) -> None:
        host, port = consumer.scope["client"]
        self.certificate = consumer.scope.get("client_certificate", b"")
        self.peer = peer_name(host, port)
        self._consumer = consumer
        self._socket = Socket(consumer.scope, self)
        self._outbox: deque[list[bytes] | None] = deque()
        self._wanted = asyncio.Event()
        self._socket.limit_messages(4 * limits.LOGIN_BYTES)
        self._limited = True

    def write(self, pieces: list[bytes]) -> None:
        if self._limited and self.gateway.logged_in:
            self._limited = False
            self._socket.limit_messages(self._consumer.max_message_bytes)
        self._outbox.append(pieces)
        self._wanted.set()

    def on_the_way(self) -> float:
        return math.inf if self._outbox else self._socket.on_the_way()

    def set_reading(self, reading: bool) -> None:
        self._socket.set_reading(reading)

    def close(self) -> None:
        self._outbox.append(None)
        self._wanted.set()

    def abort(self) -> None:
        self._socket.abort()

    async def push(self) -> None:
        consumer = self._consumer
        while await self._wanted.wait():
            self._wanted.clear()
            while self._outbox and self._socket.is_open:
                if (pieces := self._outbox.popleft()) is None:
                    await consumer.close()
                    return
                for message in consumer.messages(pieces):
                    await consumer.send(
                        *((message,) if isinstance(message, str) else (None, message))
                    )

    def pauseProducing(self) -> None:
        self.gateway.on_writable(False)

    def resumeProducing(self) -> None:
        self.gateway.on_writable(True)

    def stopProducing(self) -> None:
        """The consumer hears of the disconnect too, after what had been received."""
