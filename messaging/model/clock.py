"""The time by which messages expire and fall due."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The engine's time. Its parts are given one, so that a test can move theirs."""

    ahead_ms = 0  # of the machine's clock; the store runs as far ahead of Redis's

    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000 + self.ahead_ms

    def monotonic(self) -> float:
        """Seconds since some moment. Setting the machine's clock does not change it."""
        return time.monotonic() + self.ahead_ms / 1000

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        over = asyncio.Event()
        timer = self.call_later(seconds, over.set)
        try:
            await over.wait()
        finally:
            timer.cancel()
