"""Frames in and out of whichever socket the connection has at the moment."""

import itertools
from collections.abc import Callable
from typing import Any

from waypost.core.clock import BrokerClock
from waypost.core.routines import Host, Routine, Signal
from waypost.errors import ConnectionLost, IllegalArgument, WaypostError, from_code
from waypost.wire import frames
from waypost.wire.framing import SERVER_FRAMES, FrameReader, pack

# How urgent the output is: it may wait for the next answer from the server, it should be written
# before the driver waits, or it must be written before the application gets control back.
LAZY, SOON, NOW = 0, 1, 2

_COALESCE_BYTES = 64 * 1024
_LOGIN_BYTES = 64 * 1024
_LARGEST_FRAME = 1 << 30


def checked_pack(frame: Any) -> bytes:
    """Pack a frame that holds the application's text."""
    try:
        return pack(frame)
    except UnicodeEncodeError as error:
        raise IllegalArgument(f"{error.object[:80]!r} is not valid Unicode.") from None


class Call(Signal):
    """A request that awaits its answer. `lost` says that the socket died first."""

    __slots__ = ("answer", "done", "error", "lost", "then")

    def __init__(self, then: Callable[["Call"], None] | None) -> None:
        super().__init__()
        self.then = then
        self.done = self.lost = False
        self.answer: Any = None
        self.error: WaypostError | None = None

    def finish(self) -> None:
        self.done = True
        if self.then is not None:
            self.then(self)
        self.fire()

    def wait(self) -> Routine[None]:
        while not self.done:
            yield self, None

    def result(self) -> Routine[Any]:
        """The answering frame. Raises the server's error, or ConnectionLost."""
        yield from self.wait()
        if self.error is not None:
            raise self.error
        return self.answer


class Channel:
    """The state of the socket, the bytes to write to it, and the calls in flight on it."""

    welcome: frames.Welcome  # the latest; there is one before the application gets the connection

    def __init__(self, host: Host, on_lost: Callable[[WaypostError, bool], None]) -> None:
        self.host = host
        self.clock = BrokerClock()
        self.attached = False  # there is a socket
        self.logged_in = False  # and the server has accepted the login on it
        self.ready = False  # and what the connection owned has been restored
        self.congested = False  # the socket has not taken all that was written
        self.generation = 0  # counts lost sockets; a delivery's tag is valid on one socket only
        self.silent_ticks = 0
        self.failure: WaypostError | None = None  # why there will be no more sockets
        self.changed = Signal()
        self.urgency = LAZY
        self.handlers: dict[type, Callable[[Any], None]] = {
            frames.Heartbeat: lambda frame: None,
            frames.Welcome: self._on_welcome,
            frames.Goodbye: self._on_goodbye,
            frames.Done: self._on_answer,
            frames.Page: self._on_answer,
            frames.Failed: self._on_answer,
        }
        self._on_lost = on_lost
        self._output: list[bytes] = []
        self._output_bytes = 0
        self._reader = FrameReader(SERVER_FRAMES, _LOGIN_BYTES)
        self._calls: dict[int, Call] = {}
        self._call_numbers = itertools.count(1)

    def log_in(self, hello: frames.Hello) -> None:
        """Start on a new socket."""
        self.attached = True
        self.silent_ticks = 0
        self._reader = FrameReader(SERVER_FRAMES, _LOGIN_BYTES)
        self.write(frames.PREAMBLE + pack(hello), NOW)

    def feed(self, data: bytes) -> None:
        """Act on bytes from the server."""
        self.silent_ticks = 0
        try:
            received = self._reader.feed(data)
        except WaypostError as error:
            if self.logged_in:
                self.lose(error, retry=False)
            else:
                self.lose(ConnectionLost("it does not speak Waypost's protocol"))
            return
        for frame in received:
            if self.attached:
                self.handlers[type(frame)](frame)
        if self._output and not self.urgency:
            self.urgency = SOON

    def take_output(self) -> bytes:
        data = b"".join(self._output)
        self._output.clear()
        self._output_bytes = 0
        self.urgency = LAZY
        return data

    def write(self, data: bytes, urgency: int = SOON) -> None:
        self._output.append(data)
        self._output_bytes += len(data)
        if self._output_bytes >= _COALESCE_BYTES:
            self.urgency = NOW
        elif urgency > self.urgency:
            self.urgency = urgency

    def emit(self, frame: Any, urgency: int = SOON) -> None:
        """Send a frame that means nothing on any later socket."""
        if self.logged_in:
            self.write(pack(frame), urgency)

    def call(
        self, kind: Callable[..., Any], *fields: Any, then: Callable[[Call], None] | None = None
    ) -> Call:
        """Send a request on the present socket. Without one it is lost at once."""
        call = Call(then)
        if self.logged_in:
            number = next(self._call_numbers)
            self.write(checked_pack(kind(number, *fields)))
            self._calls[number] = call
        else:
            self._abandon(call)
        return call

    def ask(self, kind: Callable[..., Any], *fields: Any) -> Routine[Any]:
        """Make a request that is safe to repeat, on as many sockets as it takes."""
        while True:
            yield from self.until_ready()
            call = self.call(kind, *fields)
            yield from call.wait()
            if not call.lost:
                return (yield from call.result())

    def until_ready(self) -> Routine[None]:
        while not self.ready:
            self.require_alive()
            yield self.changed, None

    def require_alive(self) -> None:
        if self.failure is not None:
            raise from_code(self.failure.code, str(self.failure))

    def lose(self, error: WaypostError, *, retry: bool = True) -> None:
        """Give up the socket, or the attempt to get one."""
        self.host.hang_up(False)
        self.attached = self.logged_in = self.ready = self.congested = False
        self.generation += 1
        self.take_output()
        calls, self._calls = self._calls, {}
        for call in calls.values():
            self._abandon(call)
        self._on_lost(error, retry)
        self.changed.fire()

    @staticmethod
    def _abandon(call: Call) -> None:
        call.lost = True
        call.error = ConnectionLost(
            "The connection was lost before the server answered: the outcome is unknown."
        )
        call.finish()

    def _on_welcome(self, frame: frames.Welcome) -> None:
        self.welcome = frame
        self.clock.set(frame.now_ms)
        self.logged_in = True
        self._reader.limit = _LARGEST_FRAME
        self.changed.fire()

    def _on_goodbye(self, frame: frames.Goodbye) -> None:
        self.lose(from_code(frame.code, frame.message), retry=frame.retry)

    def _on_answer(self, frame: frames.Done | frames.Page | frames.Failed) -> None:
        call = self._calls.pop(frame.call, None)
        if call is not None:
            call.answer = frame
            if isinstance(frame, frames.Failed):
                call.error = from_code(frame.code, frame.message)
            call.finish()
