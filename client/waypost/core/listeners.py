"""Runs a session's message listeners one at a time, its consumers taking turns (LIFE-3)."""

import functools
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from waypost.core import spans
from waypost.core.callbacks import Runner, describe, logger
from waypost.core.channel import Call, Channel
from waypost.core.receipts import Receipts
from waypost.core.routines import Callback, Routine
from waypost.core.state import SessionState
from waypost.model.destinations import Destination
from waypost.model.message import Message


class ListeningConsumer(Protocol):
    """What `Listeners` needs of a consumer."""

    destination: Destination
    listener: Callable[[Message], Any] | None

    def has_message(self) -> bool: ...
    def take(self, to_handle: bool) -> Message: ...
    def pull_on_demand(self, deadline: float | None) -> Call | None: ...


class Listeners(Runner):
    def __init__(self, channel: Channel, session: SessionState, receipts: Receipts) -> None:
        super().__init__(channel.host)
        self.consumers: deque[ListeningConsumer] = deque()
        self._channel = channel
        self._session = session
        self._receipts = receipts
        self._current: tuple[ListeningConsumer, Message] | None = None

    def until_idle(self, consumer: ListeningConsumer | None = None) -> Routine[None]:
        """Wait for the running listener, if it is `consumer`'s or none is given."""
        while self.busy and self._current and consumer in (None, self._current[0]):
            yield self.idle, None

    def _finished(self, error: BaseException | None) -> None:
        if self._current is not None:
            consumer, message = self._current
            self._current = None
            reason = None
            if error is not None:
                logger.error("The listener on %s raised.", consumer.destination, exc_info=error)
                reason = describe(error)
            self._receipts.handled(message, reason)

    def _wait_for_callback(self) -> Routine[Callback | None]:
        consumers = self.consumers
        while consumers and not self._session.closing and self._channel.failure is None:
            for _ in range(len(consumers)):
                consumer = consumers[0]
                consumers.rotate(-1)
                if consumer.listener is not None and consumer.has_message():
                    message = consumer.take(to_handle=True)
                    self._current = consumer, message
                    if spans.tracer():
                        listener, source = consumer.listener, consumer.destination
                        return functools.partial(spans.process, listener, message, source)
                    return functools.partial(consumer.listener, message)
            for consumer in consumers:
                consumer.pull_on_demand(None)
            yield self.work, None
        return None
