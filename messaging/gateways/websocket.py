"""Runs a gateway in a Channels consumer.

Daphne makes the handshake. The frames then go straight between the socket and the gateway, since
Twisted, Autobahn and an ASGI event for each would cost more than all else that a message needs.
"""

import asyncio
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar

from channels.consumer import get_handler_name
from channels.exceptions import StopConsumer
from channels.generic.websocket import AsyncWebsocketConsumer
from websockets.frames import DATA_OPCODES, CloseCode
from websockets.protocol import OPEN, SERVER, Protocol

from messaging.engine.session import LogIn
from messaging.gateways import daphne_internals
from messaging.gateways.gateway import Gateway, peer_name
from messaging.gateways.tcp import TcpWire
from messaging.model import limits
from waypost.wire.frames import WEBSOCKET_CHUNK

_PING_SECONDS = 20.0  # so that no proxy takes a quiet connection for dead


class GatewayConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    """A subclass names its `gateway`, and may offer `subprotocols`, best first."""

    gateway: ClassVar[type[Gateway]]
    subprotocols: ClassVar[tuple[str, ...]] = ()

    def __init__(self, log_in: LogIn) -> None:
        super().__init__()
        self.log_in = log_in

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
        await daphne_internals.take_over(self.scope, _WebSocketWire(self))


class _WebSocketWire(TcpWire):
    is_websocket = True
    _gateway: Gateway

    def __init__(self, consumer: GatewayConsumer) -> None:
        super().__init__(lambda _: consumer.gateway, consumer.log_in)
        self._consumer = consumer
        self._frames = Protocol(SERVER, max_size=4 * limits.LOGIN_BYTES)
        self._is_limited = True
        self._is_writable = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        scope = self._consumer.scope
        self.peer = peer_name(*scope["client"])  # which a proxy may have named
        self.certificate = scope.get("client_certificate", b"")
        self._begin(0)
        self._pinging = asyncio.get_running_loop().call_later(_PING_SECONDS, self._ping)

    def data_received(self, data: bytes) -> None:
        frames = self._frames
        frames.receive_data(data)
        events: list[Any] = frames.events_received()
        if received := b"".join([each.data for each in events if each.opcode in DATA_OPCODES]):
            self._gateway.on_data(received)
        if self._is_writable or frames.state is not OPEN:
            self._send()
        else:
            frames.data_to_send()  # Pongs would pile up for a client that does not read.

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._pinging.cancel()
        daphne_internals.give_back(self._consumer.scope)

    def pause_writing(self) -> None:
        self._is_writable = False
        super().pause_writing()

    def resume_writing(self) -> None:
        self._is_writable = True
        super().resume_writing()

    def write(self, pieces: list[bytes]) -> None:
        frames = self._frames
        if self._is_limited and self._gateway.logged_in:
            self._is_limited, frames.max_message_size = False, self._consumer.max_message_bytes
        if frames.state is OPEN:
            for message in self._consumer.messages(pieces):
                if isinstance(message, str):
                    frames.send_text(message.encode())
                else:
                    frames.send_binary(message)
            self._send()

    def on_the_way(self) -> float:
        return super().on_the_way() if self._frames.state is OPEN else math.inf

    def close(self) -> None:
        if self._frames.state is OPEN:
            self._frames.send_close(CloseCode.NORMAL_CLOSURE)
            self._send()

    def _send(self) -> None:
        if not (pieces := self._frames.data_to_send()):
            return
        super().write(pieces)
        if not pieces[-1]:  # The client has closed the WebSocket, or broken its rules.
            self._gateway.close()
            super().close()

    def _ping(self) -> None:
        self._pinging = asyncio.get_running_loop().call_later(_PING_SECONDS, self._ping)
        if self._frames.state is OPEN and self._is_writable:
            self._frames.send_ping(b"")
            self._send()
