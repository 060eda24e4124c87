"""All that Waypost uses of Daphne, Twisted and Autobahn beyond their documented interfaces.

ASGI has no word for back-pressure, and Daphne would buffer without limit in both directions.
tests/server/test_daphne_internals.py fails, and names the part, if an upgrade moves one of these.
"""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SCOPE_KEY = "waypost.protocol"


def offer_socket(scope: dict[str, Any], protocol: Any) -> None:
    """Call this from `Server.create_application`, so that `take_over` can find the protocol."""
    if scope["type"] == "websocket":
        scope[_SCOPE_KEY] = protocol


def response_has_begun(request: Any) -> bool:
    return bool(request._response_started)


def client_is_not_reading(request: Any) -> bool:
    return bool(request.channel._waitingForTransport)


@contextmanager
def writing_at_once(request: Any) -> Iterator[None]:
    """Twisted would wait until the loop has found the socket writable. A failure shows then."""
    if not request.channel:
        yield
        return
    tcp = getattr(request.channel.transport, "transport", request.channel.transport)  # beneath TLS
    tcp.startWriting = lambda: None
    try:
        yield
    finally:
        del tcp.startWriting
        if tcp.connected and (tcp.doWrite() or tcp.dataBuffer or tcp._tempDataLen):
            tcp.startWriting()


def leave_body_unparsed(request: Any) -> None:
    """Twisted would parse a form, which Django does anyway, and refuse a malformed one unasked."""
    request._parsePOSTFormSubmission = False


async def take_over(scope: dict[str, Any], wire: asyncio.Protocol) -> None:
    """Give `wire` the bytes of a WebSocket that has just been accepted, in place of Autobahn.

    A plain socket leaves Twisted too. One with TLS cannot, since Twisted has its keys.
    """
    autobahn = scope[_SCOPE_KEY]
    if autobahn.state != autobahn.STATE_OPEN:  # The client has gone.
        return
    autobahn.state, twisted = autobahn.STATE_CLOSED, autobahn.transport
    if autobahn.autoPingPendingCall:
        autobahn.autoPingPendingCall.cancel()
    twisted.unregisterProducer()
    if hasattr(twisted, "wrappedProtocol"):
        twisted.wrappedProtocol = transport = _OverTwisted(twisted, wire)
        twisted.registerProducer(transport, True)
        wire.connection_made(transport)
        return
    handshake = bytes(twisted.dataBuffer[twisted.offset :]) + b"".join(twisted._tempDataBuffer)
    twisted.stopReading()
    twisted.stopWriting()
    twisted.connected = 0
    plain = socket.socket(fileno=twisted.getHandle().detach())
    try:
        plain.sendall(handshake)
        await asyncio.get_running_loop().connect_accepted_socket(lambda: wire, plain)
    except OSError:
        plain.close()
        give_back(scope)


def give_back(scope: dict[str, Any]) -> None:
    """Tell Daphne, and so the consumer, that a WebSocket which was taken over has ended."""
    scope[_SCOPE_KEY].onClose(True, 1000, "")


class _OverTwisted(asyncio.Transport):
    """Twisted's TLS transport as asyncio's. To Twisted it is the protocol, and a push producer."""

    def __init__(self, tls: Any, wire: asyncio.Protocol) -> None:
        super().__init__({"socket": tls.transport.getHandle()})
        self._tls, self._tcp = tls, tls.transport
        self.dataReceived = wire.data_received
        self.connectionLost = lambda reason: wire.connection_lost(None)
        self.pauseProducing, self.resumeProducing = wire.pause_writing, wire.resume_writing

    def stopProducing(self) -> None:
        """`connectionLost` follows."""

    def write(self, data: Any) -> None:
        self._tls.write(data)

    def close(self) -> None:
        self._tls.unregisterProducer()  # or it would wait for that
        self._tls.loseConnection()

    def abort(self) -> None:
        self._tls.abortConnection()

    def is_closing(self) -> bool:
        return bool(self._tls.disconnecting or not self._tcp.connected)

    def can_write_eof(self) -> bool:
        return False

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        """Twisted has its own."""

    def get_write_buffer_size(self) -> int:
        return int(len(self._tcp.dataBuffer) - self._tcp.offset + self._tcp._tempDataLen)

    def pause_reading(self) -> None:
        self._tls.pauseProducing()

    def resume_reading(self) -> None:
        self._tls.resumeProducing()
