"""One thread that sends the heart-beats of every connection in the process.

It shares no lock with application code, so neither a slow listener nor a blocked event loop
makes a connection look dead.
"""

import heapq
import itertools
import threading
import time
import weakref

from waypost.transport.link import Link


class _Pacemaker:
    def __init__(self) -> None:
        self._order = itertools.count()
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._due: list[tuple[float, int, float, weakref.ref[Link]]] = []
        self._running = False

    def keep_alive(self, link: Link, heartbeat: float) -> None:
        """Let at most `heartbeat` seconds pass between writes, until the link is closed."""
        with self._changed:
            self._schedule(weakref.ref(link), heartbeat / 2)
            self._changed.notify()
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="waypost-pacemaker", daemon=True).start()

    def _schedule(self, link: weakref.ref[Link], period: float) -> None:
        heapq.heappush(self._due, (time.monotonic() + period, next(self._order), period, link))

    def _run(self) -> None:
        with self._changed:
            while self._due:
                remaining = self._due[0][0] - time.monotonic()
                if remaining > 0:
                    self._changed.wait(remaining)
                    continue
                _, _, period, reference = heapq.heappop(self._due)
                link = reference()
                if link is not None and not link.closed:
                    link.pulse()
                    self._schedule(reference, period)
            self._running = False


_pacemaker = _Pacemaker()
keep_alive = _pacemaker.keep_alive
reset = _pacemaker.reset
