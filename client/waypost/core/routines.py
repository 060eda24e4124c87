"""How the core waits without doing I/O.

A call that may have to wait is a *routine*: a generator that yields a signal and a monotonic
deadline. A driver resumes it once the signal fires or the deadline passes, and closes it if the
caller is interrupted. Between two yields a routine has the whole connection to itself.
"""

import time
from collections.abc import Callable, Generator
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Signal:
    """Something to wait for. Waking proves nothing: a routine checks its condition again."""

    __slots__ = ("waiters",)

    def __init__(self) -> None:
        self.waiters: list[Callable[[], None]] = []

    def fire(self) -> None:
        if self.waiters:
            waiters, self.waiters = self.waiters, []
            for wake in waiters:
                wake()

    def forget(self, wake: Callable[[], None]) -> None:
        if wake in self.waiters:
            self.waiters.remove(wake)


Routine = Generator[tuple[Signal, float | None], None, T]
Callback = Callable[[], Any]


def until(
    signal: Signal, holds: Callable[[], object], deadline: float | None = None
) -> Routine[bool]:
    """Wait for a condition. False if the deadline came first."""
    while not holds():
        if deadline is not None and time.monotonic() >= deadline:
            return False
        yield signal, deadline
    return True


class CallbackSource(Protocol):
    """Application code to run, one call at a time, in a thread or task of its own."""

    def next(self, error: BaseException | None) -> Routine[Callback | None]:
        """Record how the last callback ended and wait for another. None ends the runner."""

    def stopped(self) -> None:
        """The runner was cancelled."""


class Host(Protocol):
    """What the core needs from its driver."""

    def run(self, routine: Routine[Any]) -> Any:
        """Carry out a routine for the application: its result, or an awaitable of it."""

    def spawn(self, callbacks: CallbackSource) -> None:
        """Start a runner."""

    def caller(self) -> object:
        """The thread or task that is running."""

    def future(self) -> Any:
        """A new future of the kind that the application expects."""

    def hang_up(self, for_good: bool) -> None:
        """Close the socket, if there is one."""
