"""Limits how fast one address can guess passwords."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable

from waypost.errors import JMSSecurity


class TooManyFailures(JMSSecurity):
    """The login was not tried. Clients see a plain JMSSecurity."""

    def __init__(self, wait_s: float) -> None:
        self.wait_s = math.ceil(wait_s)
        super().__init__(f"Too many failed logins. Try again in {self.wait_s} s.")


TooManyFailures.code = JMSSecurity.code


class Throttle:
    """Allows each key `limit` different wrong guesses in any `window_s`.

    A repeated guess counts once, so a program that retries an old password locks nobody out.
    """

    _MOST_KEYS = 10_000

    def __init__(
        self, limit: int, window_s: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._limit, self._window_s, self._clock = limit, window_s, clock
        self._failures: OrderedDict[Hashable, dict[bytes, float]] = OrderedDict()
        self._lock = threading.Lock()

    def check(self, key: Hashable) -> None:
        with self._lock:
            recent = self._recent(key)
        if len(recent) >= self._limit:
            raise TooManyFailures(min(recent.values()) + self._window_s - self._clock())

    def has_failed(self, key: Hashable, guess: bytes) -> bool:
        with self._lock:
            return guess in self._recent(key)

    def fail(self, key: Hashable, guess: bytes) -> None:
        with self._lock:
            self._failures[key] = {guess: self._clock()} | self._recent(key)
            self._failures.move_to_end(key)
            if len(self._failures) > self._MOST_KEYS:
                self._failures.popitem(last=False)

    def _recent(self, key: Hashable) -> dict[bytes, float]:
        since = self._clock() - self._window_s
        return {guess: at for guess, at in self._failures.get(key, {}).items() if at > since}
