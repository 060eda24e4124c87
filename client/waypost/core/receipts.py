"""The messages that a session has handed over and not yet settled (ACK-1 to ACK-14)."""

from collections.abc import Callable, Iterable, Sized
from typing import Any, Protocol

from waypost.core.channel import NOW, Call, Channel
from waypost.core.routines import Routine
from waypost.core.state import SessionState
from waypost.errors import IllegalState
from waypost.model.durations import Duration, milliseconds
from waypost.model.message import Message, check_text_header
from waypost.wire import frames

# What becomes of a message's tag once it is no longer this session's to settle.
_RETURNED, _LOST = -1, -2
_LAZY_ACKNOWLEDGEMENTS = 100


class Prefetcher(Protocol):
    """What `Receipts` needs of a consumer: to have what it prefetched delivered again."""

    attached: bool

    @property
    def buffer(self) -> Sized: ...
    def drop_buffer(self) -> frames.Recall: ...
    def grant(self) -> None: ...


Held = dict[int, tuple[Message, Prefetcher, str]]  # by tag; the id as delivered comes last


class Receipts:
    def __init__(self, channel: Channel, session: SessionState) -> None:
        self.run = channel.host.run
        self.automatic = session.ack in ("auto", "dups_ok")
        self.held: Held = {}
        self.lost: set[str] = set()  # ids of messages that a lost socket took back
        # A worker tells the server of a suspect only just before its handler runs (ACK-13).
        self.defers_seen = False
        self.last_was_suspect = False  # kept only with `defers_seen`
        # Told of each message that this session sends to a dead-letter queue, with the reason.
        self.on_dead: Callable[[Message, str | None], None] | None = None
        self._session = session
        self._channel = channel
        self._mode = session.ack
        self._lazy: list[int] = []

    @property
    def front(self) -> Any:
        return self._session.front

    def hand_over(self, message: Message, consumer: Prefetcher, to_handle: bool) -> None:
        """Hold a message for the application.

        An automatic session acknowledges it at once, unless it goes to a listener or a loop
        (`to_handle`), which may yet fail.
        """
        if self.automatic and not to_handle:
            self._acknowledge_automatically(message._tag, consumer)
            return
        self.held[message._tag] = message, consumer, message._envelope.id
        if self.lost and self._mode == "client":
            self.lost.discard(message._envelope.id)

    def handled(self, message: Message, failure: str | None) -> None:
        """A listener, or a turn of a loop, has ended (ACK-1, ACK-8).

        It may have settled the message itself, or lost the socket.
        """
        if not self.automatic or not self.holds(message):
            return
        if failure is None:
            self._acknowledge_automatically(message._tag, self.held.pop(message._tag)[1])
        else:
            self.give_back(self.remove([message._tag]), failure)

    def flush(self) -> None:
        """Send the acknowledgements that "dups_ok" has gathered."""
        if self._lazy:
            self._channel.emit(frames.Acknowledge(0, self._lazy), NOW)
            self._lazy = []

    def acknowledge(self, message: Message) -> Routine[None]:
        self._session.require_open()
        if self._mode == "individual":
            self._require_not_taken_back(message)
            tags = [message._tag] if self.holds(message) else []
        elif self._mode == "client":
            if message._tag == _LOST:
                self.lost.clear()
                self._require_not_taken_back(message)
            tags = list(self.held)
        else:
            return
        lost, self.lost = self.lost, set()
        if tags:
            self.remove(tags)
            yield from self._channel.call(frames.Acknowledge, tags).result()
        if lost:
            raise IllegalState(
                f"{len(lost)} earlier messages went back when the connection was lost, and will "
                "be redelivered. The others are acknowledged."
            )

    def nack(self, message: Message, reason: str | None, delay: Duration | None) -> Routine[None]:
        delay_ms = None if delay is None else milliseconds("delay", delay)
        reason = _check_reason(reason)
        call = self.give_back(self._remove_one(message), reason, delay_ms)
        yield from call.wait()
        if not call.lost:  # a lost socket returns the message just the same
            yield from call.result()

    def reject(self, message: Message, reason: str | None) -> Routine[None]:
        reason = _check_reason(reason)
        tags = list(self._remove_one(message))
        message._tag = _RETURNED
        yield from self._channel.call(frames.Discard, tags, reason).result()
        if self.on_dead is not None:
            self.on_dead(message, reason)

    def give_back_all(self, reason: str | None) -> Routine[None]:
        """Return everything unsettled as failed (ACK-5, TX-3)."""
        reason = _check_reason(reason)
        self.lost.clear()
        if self.held:
            yield from self.give_back(self.remove_all(), reason).wait()

    def give_back(self, held: Held, reason: str | None, delay_ms: int | None = None) -> Call:
        """Return messages as failed. Their consumers' buffers go back too, to keep the order."""
        self.flush()
        for message, _, _ in held.values():
            message._tag = _RETURNED
        consumers = {consumer for _, consumer, _ in held.values()} if delay_ms is None else ()

        def answered(call: Call) -> None:
            if self.on_dead is not None and call.error is None:
                for tag in call.answer.result or ():
                    self.on_dead(held[tag][0], reason)

        return self.recall(consumers, list(held), reason, delay_ms, then=answered)

    def recall(
        self,
        consumers: Iterable[Prefetcher],
        failed: list[int],
        reason: str | None = None,
        delay_ms: int | None = None,
        then: Callable[[Call], None] | None = None,
    ) -> Call:
        """Return what `consumers` have prefetched, and ask for it again."""
        live = [consumer for consumer in consumers if consumer.attached]
        recalls = [consumer.drop_buffer() for consumer in live]
        call = self._channel.call(frames.Recover, failed, recalls, reason, delay_ms, then=then)
        for consumer in live:
            consumer.grant()
        return call

    def remove(self, tags: Iterable[int]) -> Held:
        return {tag: self.held.pop(tag) for tag in tags}

    def remove_all(self) -> Held:
        held, self.held = self.held, {}
        return held

    def on_socket_lost(self) -> None:
        self._lazy = []
        for message, _, message_id in self.remove_all().values():
            message._tag = _LOST
            if self._mode in ("client", "transacted"):
                self.lost.add(message_id)

    def _acknowledge_automatically(self, tag: int, consumer: Prefetcher) -> None:
        if self._mode == "auto":
            self._channel.emit(frames.Acknowledge(0, [tag]), NOW)
            return
        self._lazy.append(tag)
        if len(self._lazy) >= _LAZY_ACKNOWLEDGEMENTS or not consumer.buffer:
            self.flush()

    def holds(self, message: Message) -> bool:
        """A message settled on an earlier socket may share its tag with a present one."""
        return message._tag in self.held and self.held[message._tag][0] is message

    @staticmethod
    def was_returned(message: Message) -> bool:
        """Whether the application has returned or rejected it."""
        return message._tag == _RETURNED

    def _remove_one(self, message: Message) -> Held:
        self._session.require_open()
        self._require_not_taken_back(message)
        if not self.holds(message):
            raise IllegalState("The message is already acknowledged.")
        return self.remove([message._tag])

    @staticmethod
    def _require_not_taken_back(message: Message) -> None:
        if message._tag == _LOST:
            raise IllegalState(
                "The message went back when the connection was lost, and will be redelivered."
            )
        if message._tag == _RETURNED:
            raise IllegalState("The message has already been returned or rejected.")


def _check_reason(reason: str | None) -> str | None:
    if check_text_header("reason", reason) is None:
        return None
    return str(reason).encode(errors="backslashreplace").decode()
