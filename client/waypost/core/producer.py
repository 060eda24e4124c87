"""A producer: a session's sends, with a destination and options chosen once (MSG-4, MSG-18)."""

from typing import Any, Unpack

from waypost.core.callbacks import OnCompletion, OnException
from waypost.core.composing import Composer, SendOptions
from waypost.core.routines import Routine
from waypost.core.session import Session
from waypost.errors import IllegalState, UnsupportedOperation
from waypost.model.destinations import Destination, Queue
from waypost.model.message import Message


class Producer:
    def __init__(
        self, session: Session, destination: Destination | None, defaults: SendOptions
    ) -> None:
        self.destination = destination
        self._session = session
        self._defaults = defaults
        self._closed = False

    @classmethod
    def open(
        cls, session: Session, destination: Destination | str | None, defaults: SendOptions
    ) -> Routine["Producer"]:
        session.require_open()
        Composer().compose(Queue(""), None, **defaults)  # refuses bad options now
        defaults["properties"] = dict(defaults.get("properties") or {})
        target = None if destination is None else session.resolve(destination)
        if target is not None:
            yield from session.check(target)
        return cls(session, target, defaults)

    @property
    def closed(self) -> bool:
        return self._closed or self._session.state.closed

    def send(
        self,
        body: Any = None,
        *,
        destination: Destination | str | None = None,
        **options: Unpack[SendOptions],
    ) -> Routine[Message]:
        """As `Session.send`. Give a `destination` if, and only if, the producer has none."""
        target = self._target(destination)
        return (yield from self._session.send(target, body, **self._merge(options)))

    def send_async(
        self,
        body: Any = None,
        *,
        destination: Destination | str | None = None,
        on_completion: OnCompletion | None = None,
        on_exception: OnException | None = None,
        **options: Unpack[SendOptions],
    ) -> Routine[Any]:
        """As `Session.send_async`."""
        return (
            yield from self._session.send_async(
                self._target(destination),
                body,
                on_completion=on_completion,
                on_exception=on_exception,
                **self._merge(options),
            )
        )

    def close(self) -> Routine[None]:
        """Wait for the session's pending sends and their callbacks (LIFE-10)."""
        self._session.completions.refuse_from_inside("close its producer")
        yield from self._session.until_sent()
        self._closed = True

    def _target(self, destination: Destination | str | None) -> Destination | str:
        if self._closed:
            raise IllegalState("The producer is closed.")
        if destination is None:
            if self.destination is None:
                raise UnsupportedOperation("This producer has no destination: give one to send.")
            return self.destination
        if self.destination is not None:
            raise UnsupportedOperation(f"This producer sends only to {self.destination}.")
        return destination

    def _merge(self, options: SendOptions) -> SendOptions:
        merged = self._defaults | options
        shared, own = self._defaults["properties"], options.get("properties")
        if shared and "properties" in options:
            merged["properties"] = {**shared, **(own or {})}
        return merged
