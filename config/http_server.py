"""Daphne, as a node needs it: TLS from a certificate chain, a deep backlog, and bounded bodies."""

import asyncio
import json
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from daphne.server import Server  # isort: skip  (it installs Twisted's reactor, so it is first)

from cryptography.hazmat.primitives.serialization import Encoding
from daphne.http_protocol import HTTPFactory, WebRequest
from django.conf import settings
from twisted.internet import reactor
from twisted.internet.error import CannotListenError

from config import listening
from config.environment import Environment, StartError
from config.tls import Tls
from messaging.gateways import daphne_internals

_reactor: Any = reactor
_BACKLOG = 4096
_BODY_WITHOUT_LOGIN = 64 * 1024
_BODY_IN_MEMORY = 1024 * 1024  # A larger one is in a temporary file until it is complete.


class HttpServer(Server):  # type: ignore[misc]
    """Runs the event loop at once, and opens its port only when told to."""

    def __init__(self, application: Any, on_running: Callable[[], object]) -> None:
        super().__init__(
            application,
            endpoints=["opened by listen()"],
            signal_handlers=False,
            websocket_timeout=-1,  # Daphne would cut every WebSocket after a day
            request_buffer_size=_BODY_IN_MEMORY,
            ready_callable=on_running,
            server_name="waypost",
        )
        self.endpoints: list[str] = []

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        daphne_internals.offer_socket(scope, protocol)
        scope["client_certificate"] = _client_certificate(protocol.transport)
        return super().create_application(protocol, scope)

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        if not (message.get("body") and isinstance(protocol, _BoundedRequest)):
            await super().handle_reply(protocol, message)
            return
        with daphne_internals.writing_at_once(protocol):
            await super().handle_reply(protocol, message | {"more_body": True})
        if message.get("more_body"):
            await protocol.drained()
        elif protocol.channel and not protocol.finished:
            protocol.finish()  # The client reads its answer while Twisted and Daphne tidy up.

    def listen(self, env: Environment, tls: Tls | None) -> None:
        factory = _Factory(self)
        _, address = listening.addresses(env)[0]
        try:
            if tls:
                _reactor.listenSSL(env.http_port, factory, tls, _BACKLOG, address)
            else:
                _reactor.listenTCP(env.http_port, factory, _BACKLOG, address)
        except CannotListenError as error:
            raise StartError(f"{error} Check WAYPOST_HTTP_PORT.") from error


def _client_certificate(transport: Any) -> bytes:
    """As DER. There is one only where the node asks for it, and then TLS has verified it."""
    tls = transport.getHandle() if settings.WAYPOST_TLS and transport else None
    certificate = tls and tls.get_peer_certificate(as_cryptography=True)
    return certificate.public_bytes(Encoding.DER) if certificate else b""


class _Valve:
    """Twisted's push-producer interface, as an event to await."""

    def __init__(self) -> None:
        self.open = asyncio.Event()
        self.open.set()

    def pauseProducing(self) -> None:
        self.open.clear()

    def resumeProducing(self) -> None:
        self.open.set()

    stopProducing = resumeProducing


class _BoundedRequest(WebRequest):  # type: ignore[misc]
    """Twisted and Daphne take in a whole body before Django sees a header, so the caps are here.

    A large body is read on only once the application has accepted the request's login.
    """

    _received = 0
    _refused = _complete = False
    _vetting: asyncio.Task[None] | None = None

    async def drained(self) -> None:
        """Hold a streamed response, such as an export, until the client has read what it got."""
        if self.channel and not self.finished:
            self.registerProducer(valve := _Valve(), True)
            # The channel tells a producer only of changes, and the write just made may be one.
            if daphne_internals.client_is_not_reading(self):
                valve.pauseProducing()
            try:
                await valve.open.wait()
            finally:
                if self.channel:
                    self.unregisterProducer()

    def handle_exception(self, exception: BaseException) -> None:
        """Break off a response that has begun, so that the client knows it is incomplete.

        Daphne would try to begin another, and the error from that ends its reaping of requests.
        """
        if not daphne_internals.response_has_begun(self):
            super().handle_exception(exception)
        elif self.channel and not self.finished:
            self.channel.transport.abortConnection()

    def gotLength(self, length: int | None) -> None:
        super().gotLength(0 if length and length <= _BODY_IN_MEMORY else length)
        self._check(length or 0)

    def handleContentChunk(self, data: bytes) -> None:
        self._received += len(data)
        self._check(self._received)
        if not self._refused:
            super().handleContentChunk(data)

    def requestReceived(self, *line: bytes) -> None:
        self._complete = True
        daphne_internals.leave_body_unparsed(self)
        if not self._refused:
            super().requestReceived(*line)

    def _check(self, size: int) -> None:
        if size > (limit := settings.DATA_UPLOAD_MAX_MEMORY_SIZE):
            message = f"The request is over the limit of {limit} bytes."
            self._refuse(413, json.dumps({"code": "MessageTooLarge", "message": message}).encode())
        elif size > _BODY_WITHOUT_LOGIN and self._vetting is None:
            transport = self.channel.transport
            transport.pauseProducing()
            self._vetting = asyncio.get_event_loop().create_task(self._vet(transport))

    async def _vet(self, transport: Any) -> None:
        pairs = self.requestHeaders.getAllRawHeaders()
        peer, own = transport.getPeer(), transport.getHost()
        scope = {
            "type": "http",
            "method": "GET",
            "path": "/api/v1/whoami",
            "scheme": "https" if settings.WAYPOST_TLS else "http",
            "client": [peer.host, peer.port],
            "server": [own.host, own.port],
            "client_certificate": _client_certificate(transport),
            "headers": [
                (name.lower(), value)
                for name, values in pairs
                for value in values
                if b"_" not in name and name.lower() != b"accept"
            ],
        }
        events: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        answer: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        events.put_nowait({"type": "http.request"})
        try:
            await self.server.application(scope, events.get, answer.put)
            if (status := answer.get_nowait()["status"]) != HTTPStatus.OK:
                self._refuse(status, answer.get_nowait().get("body", b""))
        finally:
            transport.resumeProducing()

    def _refuse(self, status: int, body: bytes) -> None:
        if self._refused or self._complete or self.channel is None:
            return
        self._refused = True
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        self.channel.transport.write(head.encode() + body)
        # Closing at once would reset the connection before a client that is sending has read this.
        _reactor.callLater(2, self.channel.transport.abortConnection)


class _Factory(HTTPFactory):  # type: ignore[misc]
    def log(self, request: Any) -> None:
        """Twisted would make a line of an access log that goes nowhere."""

    def buildProtocol(self, addr: Any) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = _BoundedRequest
        return protocol
