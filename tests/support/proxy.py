"""A TCP relay on loopback that loses bytes and connections when told to."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """`swallow("down")` loses what the server sends, and "up" what the client sends, until `cut`.

    While `refusing` is set, new connections are closed at once.
    """

    def __init__(self, port):
        self.refusing = False
        self.accepted = 0
        self.swallowed = threading.Event()
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = []
        self._swallowing = set()
        self._marker = None
        threading.Thread(target=self._accept, daemon=True).start()

    def swallow(self, *directions):
        self.swallowed.clear()
        self._swallowing = {(each, way) for each in self._sockets for way in directions}

    def swallow_answer_to(self, marker):
        """Pass on the next request that holds `marker`, and lose all that comes back."""
        self._marker = marker

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.refusing = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._relay, args=(self._listener.accept()[0],), daemon=True
                ).start()

    def _relay(self, client):
        with client, suppress(OSError):
            if self.refusing:
                return
            with socket.create_connection(self._target) as server:
                self._sockets += [client, server]
                self.accepted += 1
                up = threading.Thread(target=self._copy, args=(client, server, "up"), daemon=True)
                up.start()
                self._copy(server, client, "down")
                up.join()

    def _copy(self, source, sink, way):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if way == "up" and self._marker and self._marker in data:
                    self._marker, self._swallowing = None, {(sink, "down")}
                if (source, way) in self._swallowing:
                    self.swallowed.set()
                else:
                    sink.sendall(data)
        if (source, way) not in self._swallowing:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
