"""Running the application's callbacks in the background: send completions and `on_error`."""

import contextlib
import functools
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from waypost.core.routines import Callback, Host, Routine, Signal, until
from waypost.errors import IllegalState, WaypostError
from waypost.model.message import Message

logger = logging.getLogger("waypost")

_LINGER_SECONDS = 1.0

OnError = Callable[[WaypostError], Any]
# The first argument is the message, which a type checker sees as another class in each client.
OnCompletion = Callable[[Any], Any]
OnException = Callable[[Any, WaypostError], Any]


def describe(error: BaseException) -> str:
    """An exception as the reason for a failed delivery."""
    text = type(error).__name__
    with contextlib.suppress(Exception):  # its __str__ is the application's code too
        text += f": {error}" if str(error) else ""
    return text[:500].encode(errors="backslashreplace").decode()


def complete_send(
    future: Any,
    message: Message,
    error: WaypostError | None,
    on_completion: OnCompletion | None,
    on_exception: OnException | None,
) -> Any:
    """The callback that ends an asynchronous send (LIFE-8)."""
    if error is None:
        if not future.cancelled():
            future.set_result(message)
        return on_completion(message) if on_completion else None
    if not future.cancelled():
        future.set_exception(error)
        future.exception()  # it is reported below, so asyncio need not do that too
    if on_exception is not None:
        return on_exception(message, error)
    logger.warning("An asynchronous send to %s failed: %s", message.destination, error)
    return None


class Runner:
    """A thread or task that exists only while it has something to wait for."""

    def __init__(self, host: Host) -> None:
        self.work = Signal()
        self.idle = Signal()
        self.busy = False
        self._host = host
        self._identity: object = None
        self._spawned = False

    def is_calling(self) -> bool:
        """Whether the present call comes from inside one of this runner's callbacks."""
        return self.busy and self._identity == self._host.caller()

    def wake(self) -> None:
        if self._spawned:
            self.work.fire()
        else:
            self._spawned = True
            self._host.spawn(self)

    def next(self, error: BaseException | None) -> Routine[Callback | None]:
        if self.busy:
            self.busy = False
            self._finished(error)
            self.idle.fire()
        else:
            self._identity = self._host.caller()
        callback = yield from self._wait_for_callback()
        self._spawned = self.busy = callback is not None
        return callback

    def stopped(self) -> None:
        self._spawned = self.busy = False
        self.idle.fire()

    def _finished(self, error: BaseException | None) -> None:
        raise NotImplementedError

    def _wait_for_callback(self) -> Routine[Callback | None]:
        raise NotImplementedError


class Callbacks(Runner):
    """Runs callbacks in the order in which they were put (LIFE-7, LIFE-9)."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._expected = 0
        self._callbacks: deque[Callback] = deque()
        self._closed = False

    def expect(self) -> None:
        """Announce a `put`. The runner starts now, so that someone is reading the socket."""
        self._expected += 1
        if not self._spawned:
            self.wake()

    def put(self, callback: Callback) -> None:
        self._callbacks.append(callback)
        self.work.fire()

    def refuse_from_inside(self, action: str) -> None:
        """`action` waits for the callbacks, so one of them would wait for itself (LIFE-10)."""
        if self.is_calling():
            raise IllegalState(f"A completion callback cannot {action}.")

    def until_done(self) -> Routine[None]:
        while self._expected and self._spawned:
            yield self.idle, None

    def close(self) -> None:
        self._closed = True
        self.work.fire()

    def _finished(self, error: BaseException | None) -> None:
        self._expected -= 1
        if error is not None:
            logger.error("A callback raised an exception.", exc_info=error)

    def _wait_for_callback(self) -> Routine[Callback | None]:
        if not self._expected:
            leave_at = time.monotonic() + _LINGER_SECONDS
            yield from until(self.work, lambda: self._callbacks or self._closed, leave_at)
        while self._expected and not self._callbacks:
            yield self.work, None
        return self._callbacks.popleft() if self._callbacks else None


class ErrorListener:
    """Tells the application of failures that no call can raise (LIFE-7)."""

    def __init__(self, host: Host, on_error: OnError | None) -> None:
        self.on_error = on_error
        self._callbacks = Callbacks(host)

    def report(self, error: WaypostError) -> None:
        if self.on_error is None:
            logger.warning("%s", error)
        else:
            self._callbacks.expect()
            self._callbacks.put(functools.partial(self.on_error, error))

    def close(self) -> None:
        self._callbacks.close()
