"""Request and reply over one temporary queue for the whole connection (EXT-21)."""

import time
from collections.abc import Callable

from waypost.core.channel import Channel
from waypost.core.consumer import Consumer, ConsumerScope
from waypost.core.routines import Routine, Signal, until
from waypost.core.temporaries import Temporaries
from waypost.envelope import REQUEST_ERROR
from waypost.errors import IllegalArgument, RequestFailed, RequestTimeout
from waypost.model.destinations import Destination, TemporaryQueue
from waypost.model.durations import Duration, deadline_after
from waypost.model.message import Message
from waypost.model.typed_messages import message_of
from waypost.wire import frames

_PREFETCH, _PREFETCH_BYTES = 1000, 1 << 24


class _Awaited(Signal):
    __slots__ = ("reply",)

    def __init__(self) -> None:
        super().__init__()
        self.reply: Message | None = None


class _ReplyConsumer(Consumer):
    """Hands each reply to its request as it comes. One that nobody awaits is dropped."""

    awaited: dict[str, _Awaited]

    @property
    def ended(self) -> bool:
        return self.number not in self._of_connection

    def on_deliver(self, frame: frames.Deliver) -> None:
        super().on_deliver(frame)
        tags = []
        while self.buffer:
            delivered = self._pop()
            tags.append(delivered.tag)
            awaited = self.awaited.get(delivered.envelope.correlation_id or "")
            if awaited is not None and awaited.reply is None:
                awaited.reply = message_of(delivered.envelope, delivered.count, 0, self._receipts)
                awaited.fire()
        self._channel.emit(frames.Acknowledge(0, tags))

    def _report_gap(self, on_topic: bool) -> None:
        """A request whose reply was lost reports that itself, by timing out."""


class Requests:
    def __init__(
        self, channel: Channel, temporaries: Temporaries, new_scope: Callable[[], ConsumerScope]
    ) -> None:
        """`new_scope` opens an "auto" session for the consumer of replies."""
        self._channel = channel
        self._temporaries = temporaries
        self._new_scope = new_scope
        self._awaited: dict[str, _Awaited] = {}
        self._consumer: _ReplyConsumer | None = None
        self._opening = False
        self._opened = Signal()

    def reply_queue(self) -> Routine[Destination]:
        yield from until(self._opened, lambda: not self._opening)
        if self._consumer is None or self._consumer.ended:
            self._opening = True
            try:
                queue = yield from self._temporaries.create(TemporaryQueue)
                spec = frames.ConsumerSpec(queue, auto_ack=True)
                consumer = _ReplyConsumer(self._new_scope(), spec, _PREFETCH, _PREFETCH_BYTES)
                consumer.awaited = self._awaited
                yield from consumer.open()
                self._consumer = consumer
            finally:
                self._opening = False
                self._opened.fire()
        return self._consumer.destination

    def send_and_wait(
        self,
        destination: Destination,
        correlation_ids: set[str | None],
        sending: Routine[None],
        timeout: Duration | None,
    ) -> Routine[Message]:
        """Carry out `sending`, and wait for a reply with any of `correlation_ids`."""
        channel = self._channel
        deadline, generation = deadline_after(timeout), channel.generation
        keys, awaited = [key for key in correlation_ids if key], _Awaited()
        if any(key in self._awaited for key in keys):
            raise IllegalArgument("Another request with this correlation id is in flight.")
        self._awaited.update(dict.fromkeys(keys, awaited))
        try:
            for signal, _ in sending:  # the timeout also covers a send that is held up
                if deadline is not None and time.monotonic() >= deadline:
                    break
                yield signal, deadline
            else:
                yield from until(awaited, lambda: awaited.reply or channel.failure, deadline)
        finally:
            sending.close()
            for key in keys:
                del self._awaited[key]
        if awaited.reply is not None:
            if reason := awaited.reply.properties.get(REQUEST_ERROR):
                raise RequestFailed(f"The request to {destination} failed: {reason}")
            return awaited.reply
        channel.require_alive()
        hint = "" if generation == channel.generation else " The connection was lost meanwhile."
        raise RequestTimeout(f"No reply came from {destination} in time.{hint}")

    def wake(self) -> None:
        for awaited in self._awaited.values():
            awaited.fire()
