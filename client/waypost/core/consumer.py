"""A consumer: its prefetch buffer, its credit, and its subscription across reconnects."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec

from waypost.core import spans
from waypost.core.callbacks import ErrorListener, describe
from waypost.core.channel import NOW, Call, Channel
from waypost.core.listeners import Listeners
from waypost.core.receipts import Receipts
from waypost.core.routines import Routine, Signal
from waypost.core.state import ConnectionState, SessionState
from waypost.core.xa import Branches
from waypost.envelope import BodyType
from waypost.errors import (
    IllegalState,
    InvalidDestination,
    InvalidSelector,
    JMSSecurity,
    MessageFormat,
    MessagesMissed,
    WaypostError,
    from_code,
)
from waypost.model.destinations import TemporaryQueue
from waypost.model.durations import Duration, deadline_after
from waypost.model.message import Message
from waypost.model.typed_messages import message_of
from waypost.wire import frames

T = TypeVar("T")

_LONGEST_PULL_MS = 30_000
_RESTORE_SECONDS = 30  # by then the broker has dropped a dead node's consumers


class ConsumerScope(NamedTuple):
    """What the consumers of one session share. An open consumer is in both tables, by number."""

    channel: Channel
    connection: ConnectionState
    errors: ErrorListener
    session: SessionState
    receipts: Receipts
    listeners: Listeners
    branches: Branches | None
    of_connection: dict[int, "Consumer"]
    of_session: dict[int, "Consumer"]


class Consumer:
    def __init__(
        self, scope: ConsumerScope, spec: frames.ConsumerSpec, prefetch: int, prefetch_bytes: int
    ) -> None:
        self.number = next(scope.connection.numbers)
        self.destination = spec.destination
        self.buffer: deque[frames.Delivered] = deque()
        self.listener: Callable[[Message], Any] | None = None
        self.attached = False  # the server knows it, on the present socket
        self.closed = False
        self.missed = 0
        self._spec = spec
        self._channel = scope.channel
        self._connection = scope.connection
        self._errors = scope.errors
        self._session = scope.session
        self._receipts = scope.receipts
        self._listeners = scope.listeners
        self._branches = scope.branches
        self._of_connection, self._of_session = scope.of_connection, scope.of_session
        self._changed = Signal()
        self._closing = self._opened = self._subscribing = False
        self._error: WaypostError | None = None
        self._restore_by: float | None = None
        self._epoch = 0  # rises when the buffer is dropped, to tell stale deliveries from new
        self._seen = 0  # the last tag that left the buffer
        self._prefetch, self._prefetch_bytes = prefetch, prefetch_bytes
        self._owed, self._owed_bytes = prefetch, prefetch_bytes  # credit not yet granted
        self._pull: Call | None = None
        self._receivers = 0
        # The message that a `for` loop is handling, and the exception in flight when it got that.
        self._in_loop: tuple[Message, BaseException | None] | None = None

    def open(self) -> Routine[None]:
        """Subscribe, and wait until no later send can be missed (TOPIC-12)."""
        self._of_connection[self.number] = self._of_session[self.number] = self
        try:
            self.subscribe()
            while not self._opened:
                self._require_usable()
                yield self._changed, None
        except BaseException:
            self.detach([])
            raise

    def receive(self, timeout: Duration | None = None) -> Routine[Message | None]:
        self._require_receivable()
        if (self.buffer and self.has_message()) or (yield from self._wait(timeout)):
            return self.take()
        return None

    def receive_next(self) -> Routine[Message | None]:
        """A step of iteration, which a close between two steps ends quietly."""
        if self.closed:
            return None
        self._require_receivable()
        if not ((self.buffer and self.has_message()) or (yield from self._wait(None))):
            return None
        message = self.take(to_handle=True)
        if self._receipts.automatic:
            self._in_loop = message, sys.exception()
        return message

    def settle_loop_message(self) -> None:
        """Settle a `for` loop's message, as the program asks for another or closes (ACK-1).

        A loop is not told that its body raised. But the `with`, `finally` or `except` that closes
        the consumer runs while that exception is in flight.
        """
        if self._in_loop is not None:
            (message, earlier), self._in_loop = self._in_loop, None
            error = sys.exception()
            failed = error is not None and error is not earlier and type(error) is not GeneratorExit
            self._receipts.handled(message, describe(error) if error and failed else None)

    def receive_body(self, cls: type[T], timeout: Duration | None = None) -> Routine[T | None]:
        """The next message's body as a `cls`, or None on timeout.

        Raises MessageFormat for a body of another type, a stream or none. "auto" and "dups_ok"
        sessions then offer the same message next; in others it counts as received (ACK-10).
        """
        self._require_receivable()
        if not (yield from self._wait(timeout)):
            return None
        message = message_of(self.buffer[0].envelope) if self._receipts.automatic else self.take()
        body = message.body_as(cls)
        if body is None or message.body_type is BodyType.NONE:
            raise MessageFormat("The message has no body.")
        if self._receipts.automatic:
            self.take()
        return body

    def listen(self, listener: Callable[[Message], Any] | None) -> None:
        self._require_usable()
        if self._session.ack == "xa":
            raise IllegalState("An XA session has no listeners: receive inside a branch.")
        if listener is not None and not callable(listener):
            raise TypeError(f"A listener must be callable, not {type(listener).__name__}.")
        self.settle_loop_message()
        self._stop_listening()
        if listener is not None:
            self.listener = listener
            self._listeners.consumers.append(self)
            self._listeners.wake()

    def close(self) -> Routine[None]:
        """End blocked receives, wait for a running listener, and return what was prefetched.

        Messages already handed over stay with the session to settle (ACK-9).
        """
        self._closing = True
        self.settle_loop_message()
        self._stop_listening()
        self.wake()
        try:
            if not self._listeners.is_calling():
                yield from self._listeners.until_idle(self)
        finally:
            call = self.detach([])
        if call is not None:
            yield from call.wait()

    def has_message(self) -> bool:
        """Whether `take` may be called. Reports what expired in the buffer (QUEUE-6)."""
        buffer = self.buffer
        if buffer and buffer[0].envelope.expires_ms:
            now_ms, expired = self._channel.clock.now_ms(), []
            while buffer and 0 < buffer[0].envelope.expires_ms <= now_ms:
                expired.append(self._pop().tag)
            if expired:
                self._channel.emit(frames.Discard(0, expired, expired=True))
        if not buffer or not self._connection.started or self._closing or self._session.closing:
            return False
        # Taking may write an acknowledgement or a `Seen`. Stuck behind a full socket, it would be
        # lost if the application then crashed, so wait for room (ACK-1, ACK-13).
        return not (self._channel.congested and (self._session.ack == "auto" or buffer[0].suspect))

    def take(self, to_handle: bool = False) -> Message:
        delivered = self._pop()
        if self._receipts.defers_seen:
            self._receipts.last_was_suspect = delivered.suspect
        elif delivered.suspect:
            self._channel.emit(frames.Seen(delivered.tag), NOW)
        message = message_of(delivered.envelope, delivered.count, delivered.tag, self._receipts)
        self._receipts.hand_over(message, self, to_handle)
        if self.listener is None and spans.tracer():
            spans.received(message, self.destination)
        return message

    def grant(self) -> None:
        """Give the server the credit that it is owed."""
        if self._prefetch and self._owed and self.attached and self._connection.started:
            credit = frames.Credit(self.number, self._epoch, self._owed, self._owed_bytes)
            self._channel.emit(credit, NOW)
            self._owed = self._owed_bytes = 0

    def pull_on_demand(self, deadline: float | None) -> Call | None:
        """With no prefetch, ask for one message unless one is on its way (EXT-13)."""
        if self._prefetch or self.buffer or self._pull or not self._is_flowing():
            return None
        wait_ms = _LONGEST_PULL_MS
        if deadline is not None:
            wait_ms = min(wait_ms, max(0, math.ceil((deadline - time.monotonic()) * 1000)))
        self._pull = self._channel.call(frames.Pull, self.number, wait_ms, then=self._on_pulled)
        return self._pull

    def drop_buffer(self) -> frames.Recall:
        """Forget what was prefetched. The caller sends the recall, then calls `grant`."""
        self._reset(self._epoch + 1)
        self.wake()
        return frames.Recall(self.number, self._seen)

    def subscribe(self) -> None:
        """Tell the server of this consumer, unless it knows or there is no socket."""
        if self._channel.ready and not self.attached and not self._subscribing:
            self._subscribing = True
            self._channel.call(frames.Subscribe, self.number, self._spec, then=self._on_subscribed)

    def detach(self, failed: list[int]) -> Call | None:
        """Close without waiting, and return the `failed` deliveries in the same step."""
        self.closed = self._closing = True
        return self._leave(failed)

    def wake(self) -> None:
        self._changed.fire()
        if self.listener is not None:
            self._listeners.work.fire()

    def on_deliver(self, frame: frames.Deliver) -> None:
        self.missed += frame.missed
        if frame.epoch == self._epoch:
            self.buffer.extend(frame.deliveries)
            self._pull = None  # it is answered, though its `Done` may come a moment later
            self.wake()

    def on_ended(self, error: WaypostError) -> None:
        """The server closed the consumer, or will not restore it."""
        self._error = error
        if self.listener is not None:
            self._errors.report(error)
        self._leave([])

    def on_socket_lost(self) -> None:
        self.attached = False
        self._seen = 0
        self._restore_by = None
        self._reset(0)
        self.wake()

    def _wait(self, timeout: Duration | None) -> Routine[bool]:
        deadline = deadline_after(timeout)
        polling = timeout is not None and not timeout
        asked: Call | None = None
        asked_at: tuple[int, int] | None = None
        self._receivers += 1
        try:
            while not self.has_message():
                if self._closing or self._session.closing:
                    return False
                self._require_usable()
                late = deadline is not None and time.monotonic() >= deadline
                if asked is None or asked.done:
                    asked = None
                    if not late:
                        asked = self.pull_on_demand(deadline)
                    elif polling and asked_at != (self._epoch, self._seen):
                        # Ask again if all that came had expired, or went to another task.
                        asked_at = self._epoch, self._seen
                        asked = self._poll(deadline)
                if late and asked is None and not (self.buffer and self._is_flowing()):
                    return False
                yield self._changed, None if late else deadline
        except GeneratorExit:
            if not self._prefetch and self._receivers == 1 and (self._pull or self.buffer):
                self._receipts.recall([self], [])  # nobody wants what was asked for
            raise
        finally:
            self._receivers -= 1
        return True

    def _poll(self, deadline: float | None) -> Call | None:
        if self._prefetch and self._is_flowing():
            return self._channel.call(frames.Pull, self.number, 0, False, then=self._on_pulled)
        return self.pull_on_demand(deadline)

    def _on_pulled(self, call: Call) -> None:
        if call is self._pull:
            self._pull = None
        if call.error is not None and not call.lost and self.attached:
            self.on_ended(call.error)
        self.wake()

    def _on_subscribed(self, call: Call) -> None:
        self._subscribing = False
        if call.lost or self.closed:
            return
        if call.error is None:
            if self._opened:
                self._report_gap(on_topic=bool(call.answer.result))
            self.attached = self._opened = True
            self._spec = msgspec.structs.replace(self._spec, replay=False)
            self.grant()
            self.wake()
        elif not self._opened:
            self.on_ended(call.error)
        else:
            self._restore_by = self._restore_by or time.monotonic() + _RESTORE_SECONDS
            final = isinstance(call.error, InvalidDestination | InvalidSelector | JMSSecurity)
            if final or time.monotonic() >= self._restore_by:
                text = f"The consumer on {self.destination} was not restored: {call.error}"
                self.on_ended(from_code(call.error.code, text))

    def _report_gap(self, on_topic: bool) -> None:
        if (on_topic and not self._spec.durable) or isinstance(self.destination, TemporaryQueue):
            self._errors.report(
                MessagesMissed(
                    f"The consumer on {self.destination} is restored, but may have missed "
                    "messages while the connection was lost."
                )
            )

    def _pop(self) -> frames.Delivered:
        delivered = self.buffer.popleft()
        self._seen = delivered.tag
        self._owed += 1
        self._owed_bytes += delivered.size
        if self._owed * 2 >= self._prefetch or self._owed_bytes * 2 >= self._prefetch_bytes:
            self.grant()
        return delivered

    def _reset(self, epoch: int) -> None:
        self.buffer.clear()
        self._epoch, self._pull = epoch, None
        self._owed, self._owed_bytes = self._prefetch, self._prefetch_bytes

    def _leave(self, failed: list[int]) -> Call | None:
        self._stop_listening()
        self.buffer.clear()
        self.attached = False
        self.wake()
        if self._of_connection.pop(self.number, None) is None:
            return None
        del self._of_session[self.number]
        self._receipts.flush()
        return self._channel.call(frames.CloseConsumer, self.number, self._seen, failed)

    def _stop_listening(self) -> None:
        if self.listener is not None:
            self.listener = None
            self._listeners.consumers.remove(self)
            self._listeners.work.fire()

    def _is_flowing(self) -> bool:
        return self.attached and self._connection.started

    def _require_usable(self) -> None:
        if self.closed:
            raise IllegalState("The consumer is closed.")
        if self._error is not None:
            raise from_code(self._error.code, str(self._error))
        self._channel.require_alive()

    def _require_receivable(self) -> None:
        self.settle_loop_message()
        self._require_usable()
        if self._listeners.consumers:
            raise IllegalState("A session with listeners cannot also receive: open another.")
        if self._branches is not None:
            self._branches.require_active()
