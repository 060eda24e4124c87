"""One non-blocking socket to the server."""

import contextlib
import functools
import socket
import ssl
import threading
from typing import TYPE_CHECKING

from waypost.model.settings import Settings, parse_endpoint
from waypost.wire.frames import Heartbeat
from waypost.wire.framing import pack

if TYPE_CHECKING:
    from waypost.transport.websocket import WebSocketLayer

_READ_BYTES = 256 * 1024
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_HEARTBEAT = pack(Heartbeat())


class ClientSocket:
    """Reads and writes never wait, and raise OSError once the socket is dead.

    The lock lets the heart-beat thread write between a driver's calls.
    """

    def __init__(self, sock: socket.socket, websocket: "WebSocketLayer | None") -> None:
        self.raw = sock
        self.descriptor = sock.fileno()
        self.closed = False
        self._websocket = websocket
        self._secure = isinstance(sock, ssl.SSLSocket)
        self._unsent = bytearray()
        self._quiet = False
        self._lock = threading.RLock()

    def read(self) -> bytes | None:
        """What has arrived, or None if nothing has."""
        with self._lock:
            try:
                data = self.raw.recv(_READ_BYTES)
            except _WOULD_BLOCK:
                return None
            if not data:
                raise ConnectionError("the server closed the connection")
            if self._secure:  # TLS gives one record at a time; any error shows at the next read
                with contextlib.suppress(OSError):
                    while len(data) < _READ_BYTES and (more := self.raw.recv(_READ_BYTES)):
                        data += more
            if self._websocket is not None:
                data = self._websocket.unwrap(data)
                if answer := self._websocket.wrap(b""):
                    self._unsent += answer
                    with contextlib.suppress(OSError):
                        self.write(b"")
            return data

    def write(self, data: bytes) -> bool:
        """Write whole frames, or nothing to go on with the last. True if some has to wait."""
        with self._lock:
            self._quiet = False
            if self._websocket is not None:
                data = self._websocket.wrap(data)
            unsent = self._unsent
            try:
                if data and not unsent:  # Mostly the socket takes it all, and it is not copied.
                    data = data[self.raw.send(data) :]
            except _WOULD_BLOCK:
                pass
            unsent += data
            try:
                while unsent:
                    del unsent[: self.raw.send(unsent)]
            except _WOULD_BLOCK:
                return True
            return False

    def beat_if_idle(self) -> None:
        """Send a heart-beat if nothing has been written since the last call."""
        with self._lock, contextlib.suppress(OSError):  # the driver meets the same error
            if self._quiet or self._unsent:
                self.write(b"" if self._unsent else _HEARTBEAT)
            self._quiet = True

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self.raw.close()


def dial(url: str, settings: Settings) -> ClientSocket:
    """Connect, and finish the TLS and WebSocket handshakes. This blocks, and raises OSError."""
    _keep_freed_memory()
    endpoint = parse_endpoint(url)
    sock = socket.create_connection((endpoint.host, endpoint.port), settings.connect_timeout)
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if endpoint.secure:
            context = settings.ssl_context or ssl.create_default_context()
            sock = context.wrap_socket(sock, server_hostname=endpoint.host)
        websocket = _upgrade(sock, url) if endpoint.transport == "websocket" else None
        sock.setblocking(False)
    except BaseException:
        sock.close()
        raise
    return ClientSocket(sock, websocket)


@functools.cache
def _keep_freed_memory() -> None:
    """glibc keeps as much freed memory as twice the largest block that it has seen freed.

    With less than a few frames' worth, every large one is paid for in page faults: see mallopt(3).
    """
    bytes(4 << 20)


def _upgrade(sock: socket.socket, url: str) -> "WebSocketLayer":
    from waypost.transport.websocket import WebSocketLayer  # slow to import

    websocket = WebSocketLayer(url)
    sock.sendall(websocket.wrap(b""))
    while not websocket.is_open:
        data = sock.recv(_READ_BYTES)
        if not data:
            raise ConnectionError("the server closed the connection during the handshake")
        websocket.unwrap(data)
    return websocket
