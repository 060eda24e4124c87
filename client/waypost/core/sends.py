"""A session's ordered stream of Sends, kept until answered so they can be repeated (EXT-23)."""

from collections import deque
from collections.abc import Callable
from typing import Any

from waypost.core.channel import SOON, Channel
from waypost.core.routines import Routine, Signal
from waypost.errors import ConnectionLost, WaypostError, from_code
from waypost.wire import frames
from waypost.wire.framing import pack

FRAME_OVERHEAD = 1024  # more than a Send needs around its envelopes


class Pending(Signal):
    """A Send that awaits its answer."""

    __slots__ = ("abandoned", "data", "done", "error", "has_receipts", "sequence", "then")

    def __init__(
        self, sequence: int, data: bytes, then: Callable[[WaypostError | None], None] | None
    ) -> None:
        self.waiters = []
        self.sequence = sequence
        self.data = data
        self.then = then
        self.done = self.abandoned = self.has_receipts = False
        self.error: WaypostError | None = None


class SendStream:
    def __init__(self, channel: Channel, session: int) -> None:
        self.pending: deque[Pending] = deque()
        self._channel = channel
        self._session = session
        self._sequence = 0
        self._pending_bytes = 0
        self._progress = Signal()

    def is_full(self) -> bool:
        return self._pending_bytes >= self._channel.welcome.send_window

    def until_room(self) -> Routine[None]:
        while self.is_full():
            yield self._progress, None

    def submit(
        self,
        envelopes: list[Any],
        receipts: list[int] | None = None,
        *,
        then: Callable[[WaypostError | None], None] | None = None,
        urgency: int = SOON,
        one_id: bool = False,
    ) -> Pending:
        """Send encoded envelopes. With a list of `receipts`, even empty, this is a commit."""
        self._sequence += 1
        frame = frames.Send(self._session, self._sequence, envelopes, one_id=one_id)
        if receipts is not None:
            frame.transacted, frame.receipts = True, receipts
        pending = Pending(self._sequence, pack(frame), then)
        pending.has_receipts = bool(receipts)
        self.pending.append(pending)
        self._pending_bytes += len(pending.data)
        if self._channel.ready:
            self._channel.write(pending.data, urgency)
        return pending

    def wait(self, pending: Pending) -> Routine[WaypostError | None]:
        """Wait for the answer, and give the error if it is a refusal."""
        try:
            while not pending.done:
                yield pending, None
        except GeneratorExit:
            pending.abandoned = True
            self._progress.fire()
            raise
        return pending.error

    def until_answered(self) -> Routine[None]:
        """Wait for every Send whose caller still wants the answer."""
        while any(not pending.abandoned for pending in self.pending):
            yield self._progress, None

    def on_answer(self, frame: frames.Confirmed | frames.Refused) -> None:
        while self.pending and self.pending[0].sequence <= frame.sequence:
            if isinstance(frame, frames.Refused) and self.pending[0].sequence == frame.sequence:
                self._finish(from_code(frame.code, frame.message))
            else:
                self._finish(None)
        self._progress.fire()

    def repeat(self) -> None:
        """Write every unanswered Send to the new socket."""
        for pending in self.pending:
            data = pending.data
            if pending.has_receipts:  # its tags died with the socket: only ask for the outcome
                data = pack(frames.Send(self._session, pending.sequence, [], True, void=True))
            self._channel.write(data)

    def fail(self, cause: WaypostError) -> None:
        while self.pending:
            self._finish(ConnectionLost(f"The outcome is unknown. {cause}"))
        self._progress.fire()

    def _finish(self, error: WaypostError | None) -> None:
        pending = self.pending.popleft()
        self._pending_bytes -= len(pending.data)
        pending.done, pending.error = True, error
        if pending.then is not None:
            pending.then(error)
        pending.fire()
