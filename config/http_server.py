"""Daphne, as a node needs it: TLS from a certificate chain, a deep backlog, and bounded bodies."""

import asyncio
from collections.abc import Callable
from typing import Any

from daphne.server import Server  # isort: skip  (it installs Twisted's reactor, so it is first)

from daphne.http_protocol import HTTPFactory, WebRequest
from django.conf import settings
from OpenSSL import SSL
from twisted.internet import reactor
from twisted.internet.error import CannotListenError
from twisted.internet.ssl import ContextFactory

from config import listening
from config.environment import Environment, StartError

_reactor: Any = reactor
_BACKLOG = 4096
_BODY_WITHOUT_LOGIN = 64 * 1024


class HttpServer(Server):  # type: ignore[misc]
    """Runs the event loop at once, and opens its port only when told to."""

    def __init__(self, application: Any, on_running: Callable[[], object]) -> None:
        super().__init__(
            application,
            endpoints=["opened by listen()"],
            signal_handlers=False,
            websocket_timeout=-1,  # Daphne would cut every WebSocket after a day
            ready_callable=on_running,
            server_name="waypost",
        )
        self.endpoints: list[str] = []

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        if scope["type"] == "websocket":
            scope["waypost.protocol"] = protocol  # for messaging/gateways/websocket.py
        return super().create_application(protocol, scope)

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        await super().handle_reply(protocol, message)
        if message.get("more_body") and isinstance(protocol, _BoundedRequest):
            await protocol.drained()

    def listen(self, env: Environment) -> None:
        factory = _Factory(self)
        _, address = listening.addresses(env)[0]
        try:
            if env.tls_cert:
                _reactor.listenSSL(env.http_port, factory, _Tls(env), _BACKLOG, address)
            else:
                _reactor.listenTCP(env.http_port, factory, _BACKLOG, address)
        except CannotListenError as error:
            raise StartError(f"{error} Check WAYPOST_HTTP_PORT.") from error


class _Tls(ContextFactory):
    def __init__(self, env: Environment) -> None:
        self._env = env

    def getContext(self) -> SSL.Context:
        context = SSL.Context(SSL.TLS_SERVER_METHOD)
        context.set_min_proto_version(SSL.TLS1_2_VERSION)
        context.use_certificate_chain_file(self._env.tls_cert)
        context.use_privatekey_file(self._env.tls_key or self._env.tls_cert)
        return context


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
    """Twisted and Daphne take in a whole body before Django sees a header, so the cap is here."""

    _received = 0
    _refused = False

    async def drained(self) -> None:
        """Hold a streamed response, such as an export, until the client has read what it was sent."""
        if self.channel and not self.finished:
            self.registerProducer(valve := _Valve(), True)
            # The channel tells a producer only of changes, and the write just made may be one.
            if self.channel._waitingForTransport:
                valve.pauseProducing()
            try:
                await valve.open.wait()
            finally:
                if self.channel:
                    self.unregisterProducer()

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        self._check(length or 0)

    def handleContentChunk(self, data: bytes) -> None:
        self._received += len(data)
        self._check(self._received)
        if not self._refused:
            super().handleContentChunk(data)

    def requestReceived(self, *line: bytes) -> None:
        if not self._refused:
            super().requestReceived(*line)

    def _check(self, size: int) -> None:
        has_login = any(map(self.requestHeaders.hasHeader, (b"authorization", b"cookie")))
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE if has_login else _BODY_WITHOUT_LOGIN
        if size <= limit or self._refused:
            return
        self._refused = True
        if has_login:
            status, code = "413 Content Too Large", "MessageTooLarge"
            message = f"The request is over the limit of {limit} bytes."
        else:
            status, code, message = "401 Unauthorized", "JMSSecurity", "Log in first."
        body = f'{{"code": "{code}", "message": "{message}"}}'
        head = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close"
        self.channel.transport.write(f"HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}".encode())
        # Closing at once would reset the connection before a client that is sending has read this.
        _reactor.callLater(2, self.channel.transport.abortConnection)


class _Factory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, addr: Any) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = _BoundedRequest
        return protocol
