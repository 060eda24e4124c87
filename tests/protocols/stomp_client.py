"""stomp.py, with waits."""

import itertools
import queue

import stomp

PATIENCE = 20


class Refused(Exception):
    """The server sent ERROR."""


class StompClient(stomp.ConnectionListener):
    """Every call waits for its receipt. Bodies are bytes; headers are keywords or a dict."""

    def __init__(self, server, version="1.2", login=None, heartbeats=(0, 0), **headers):
        kind = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}
        options = {} if version == "1.0" else {"heartbeats": heartbeats}
        self.connection = kind[version](
            [("127.0.0.1", server.stomp_port)],
            auto_decode=False,
            auto_content_length=False,
            **options,
        )
        self.messages, self._answers = queue.Queue(), queue.Queue()
        self._receipts = itertools.count()
        self.connection.set_listener("test", self)
        self.connection.connect(*(login or server.admin).auth, headers=headers)
        self.connected = self.answer()

    def on_message(self, frame):
        self.messages.put(frame)

    def on_receipt(self, frame):
        self._answers.put(frame)

    on_connected = on_error = on_receipt

    def answer(self):
        frame = self._answers.get(timeout=PATIENCE)
        if frame.cmd == "ERROR":
            raise Refused(f"{frame.headers.get('code')}: {frame.headers['message']}")
        return frame.headers

    def call(self, command, headers=(), body="", **more):
        receipt = str(next(self._receipts))
        self.connection.send_frame(command, dict(headers, **more, receipt=receipt), body)
        assert self.answer() == {"receipt-id": receipt}

    def send(self, destination, body, headers=(), **more):
        self.call("SEND", headers, body, destination=destination, **more)

    def subscribe(self, destination, headers=(), id="1", **more):
        self.call("SUBSCRIBE", headers, destination=destination, id=id, **more)

    def next(self):
        return self.messages.get(timeout=PATIENCE)

    def expect(self, *bodies):
        """Receive these in order, and give the last."""
        frames = [self.next() for _ in bodies]
        assert [frame.body.decode() for frame in frames] == list(bodies)
        return frames[-1]

    def settle(self, frame, command="ACK", **more):
        if self.connection.version == "1.2":
            self.call(command, id=frame.headers["ack"], **more)
        else:
            self.call(
                command, {n: frame.headers[n] for n in ("message-id", "subscription")}, **more
            )

    def close(self):
        if self.connection.is_connected():
            self.call("DISCONNECT")

    def drop(self):
        self.connection.transport.disconnect_socket()
