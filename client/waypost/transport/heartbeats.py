"""One thread that sends the heart-beats of every connection in the process.

It shares no lock with application code, so neither a slow listener nor a blocked event loop
makes a connection look dead.
"""

import heapq
import itertools
import threading
import time
import weakref

from waypost.transport.client_socket import ClientSocket


class _Heartbeats:
    def __init__(self) -> None:
        self._order = itertools.count()
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._due: list[tuple[float, int, float, weakref.ref[ClientSocket]]] = []
        self._running = False

    def keep_alive(self, sock: ClientSocket, heartbeat: float) -> None:
        """Let at most `heartbeat` seconds pass between writes, until the socket is closed."""
        with self._changed:
            self._schedule(weakref.ref(sock), heartbeat / 2)
            self._changed.notify()
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="waypost-heartbeats", daemon=True).start()

    def _schedule(self, sock: weakref.ref[ClientSocket], period: float) -> None:
        heapq.heappush(self._due, (time.monotonic() + period, next(self._order), period, sock))

    def _run(self) -> None:
        with self._changed:
            while self._due:
                remaining = self._due[0][0] - time.monotonic()
                if remaining > 0:
                    self._changed.wait(remaining)
                    continue
                _, _, period, reference = heapq.heappop(self._due)
                sock = reference()
                if sock is not None and not sock.closed:
                    sock.beat_if_idle()
                    self._schedule(reference, period)
            self._running = False


_heartbeats = _Heartbeats()
keep_alive = _heartbeats.keep_alive
reset = _heartbeats.reset
