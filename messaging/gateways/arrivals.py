"""Finding out when written bytes have reached the client's machine, for clients that never say."""

import asyncio
import fcntl
import math
import socket
import struct
import sys
import termios
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.1  # between looks, in seconds
_SO_NWRITE = 0x1024  # macOS's counterpart of TIOCOUTQ, which the socket module does not name


class Socket(Protocol):
    def fileno(self) -> int: ...
    def getsockopt(self, level: int, option: int, /) -> int: ...


def unacknowledged_bytes(connected: Socket) -> float:
    """What the kernel has taken, and the other end's has not confirmed. Infinite once closed."""
    try:
        if sys.platform == "darwin":
            return connected.getsockopt(socket.SOL_SOCKET, _SO_NWRITE)
        answer = fcntl.ioctl(connected.fileno(), termios.TIOCOUTQ, bytes(4))
    except (OSError, ValueError):
        return math.inf
    return int(struct.unpack("i", answer)[0])


class Arrivals:
    """`on_the_way` gives at least as many bytes as have been written and have not arrived."""

    def __init__(self, on_the_way: Callable[[], float]) -> None:
        self.written = 0
        self._on_the_way = on_the_way
        self._waiting: deque[tuple[int, Callable[[list[Any]], object], Any]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._pause = _FIRST_PAUSE

    def when_arrived(self, callback: Callable[[list[T]], object], item: T) -> None:
        """Once all that has been written so far is there, pass `item` on, with others like it."""
        self._waiting.append((self.written, callback, item))
        self._look_again()

    def look(self) -> None:
        arrived = self.written - self._on_the_way() if self._waiting else 0
        items: dict[Callable[[list[Any]], object], list[Any]] = {}
        while self._waiting and self._waiting[0][0] <= arrived:
            _, callback, item = self._waiting.popleft()
            items.setdefault(callback, []).append(item)
        self._pause = _FIRST_PAUSE if items else min(2 * self._pause, _LONGEST_PAUSE)
        for callback, its in items.items():
            callback(its)

    def close(self) -> None:
        self._waiting.clear()

    def _look_again(self) -> None:
        def look() -> None:
            self._timer = None
            self.look()
            self._look_again()

        if self._waiting and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self._pause, look)
