"""The native protocol by hand, for what the real client never does."""

import socket
from contextlib import suppress

from websockets.sync.client import connect

from messaging.model.limits import MIB
from tests.support.naming import unique
from waypost.envelope import BodyType, Envelope
from waypost.wire import frames
from waypost.wire.framing import SERVER_FRAMES, FrameReader, pack


class Raw:
    """A client that does as it is told."""

    def __init__(self, server, transport="tcp", *, log_in=True, name=None):
        self._reader, self._frames = FrameReader(SERVER_FRAMES, 1 << 30), []
        if transport == "tcp":
            self.socket = socket.create_connection(("127.0.0.1", server.openwire_port), 30)
            self._write, self._read = self.socket.sendall, lambda: self.socket.recv(MIB)
        else:
            url = f"ws://127.0.0.1:{server.http_port}{frames.WEBSOCKET_PATH}"
            options = {"max_queue": 1, "ping_interval": None, "compression": None, "proxy": None}
            websocket = connect(url, **options).__enter__()
            self.socket, self._write = websocket.socket, websocket.send
            self._read = lambda: websocket.recv(30)
        self.write(frames.PREAMBLE)
        if log_in:
            self.write(
                pack(frames.Hello(name or unique(), *server.admin.auth, heartbeat_ms=100_000))
            )
            assert isinstance(self.read(), frames.Welcome)

    def write(self, data):
        for start in range(0, len(data), 60_000):
            self._write(data[start : start + 60_000])

    def read(self):
        while not self._frames:
            data = self._read()
            assert data, "The server closed the connection without a word."
            self._frames += self._reader.feed(data)
        return self._frames.pop(0)

    def send(self, *sent):
        self.write(b"".join(map(pack, sent)))

    def ask(self, frame):
        self.send(frame)
        return self.read()

    def receive_one(self, queue):
        """Subscribe, and return the tag of the first delivery."""
        assert isinstance(self.ask(frames.Subscribe(1, 1, frames.ConsumerSpec(queue))), frames.Done)
        return self.ask(frames.Credit(1, 0, 1, MIB)).deliveries[0].tag

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()


def envelope(destination, body=b"", **fields):
    return Envelope("ID:raw", destination, 0, BodyType.BYTES, body, **fields)


def a_send(queue, sequence=1, body=b"", **fields):
    return pack(frames.Send(1, sequence, [envelope(queue, body, **fields)]))
