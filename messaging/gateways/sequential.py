"""A gateway whose client sends commands without waiting, and counts on their order."""

import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Generic, Protocol, TypeVar

from messaging.engine.session import LogIn
from messaging.gateways.gateway import Gateway, Wire
from messaging.model.send import Done, Send
from waypost.errors import ConnectionLost, WaypostError

C = TypeVar("C")
C_co = TypeVar("C_co", covariant=True)

_TURN_SECONDS = 0.02


class Decoder(Protocol[C_co]):
    def feed(self, data: bytes) -> None: ...
    def next(self) -> C_co | None: ...


class SequentialGateway(Gateway, Generic[C]):
    """Handles commands one by one. Sends and acknowledgements take no task and no wait.

    While commands are held up nothing more is read, so the end of the stream cannot overtake them.
    """

    def __init__(self, wire: Wire, log_in: LogIn, decoder: Decoder[C]) -> None:
        super().__init__(wire, log_in)
        self._decoder = decoder
        self._held_up = False

    def handle(self, command: C) -> None:
        """Act on one command. A WaypostError closes the connection, with its reason."""
        raise NotImplementedError

    def receive(self, data: bytes) -> None:
        decoder, end_of_turn = self._decoder, time.monotonic() + _TURN_SECONDS
        decoder.feed(data)
        while not (self._held_up or self.closed or self._logging_in):
            if self._session and self._session.connection.congested:
                return  # A few compressed bytes may be many messages' worth.
            if (command := decoder.next()) is None:
                return
            self.handle(command)
            if time.monotonic() > end_of_turn and not self._held_up:
                self._held_up = True
                self._adjust_reading()
                self._loop.call_soon(self._go_on)

    def after_login(self) -> None:
        """Go on with the commands that came with the login. Call this last in its `then`."""
        self.session.connection.on_congestion = self._congestion_changed
        self._catch_up()

    def in_turn(self, work: Callable[[], Awaitable[object]], done: Done) -> None:
        """Hold later commands up until `work` has ended and `done` has its outcome."""

        async def run() -> None:
            await self.report(work, done)
            self._go_on()

        self._held_up = True
        self.spawn(run())

    async def report(self, work: Callable[[], Awaitable[object]], done: Done) -> None:
        try:
            await work()
        except ConnectionLost:
            raise  # The outcome is unknown, and only a dropped connection says that.
        except WaypostError as error:
            done(error)
        else:
            done(None)

    def submit(self, send: Send, done: Done, stream: int = 0) -> None:
        send.done = partial(self._sent, done)
        self.session.send(send, stream)

    def commit(self, transaction: Hashable, done: Done) -> None:
        self.session.commit(transaction, partial(self._sent, done, None))

    def _sent(self, done: Done, _send: Send | None, error: WaypostError | None) -> None:
        if isinstance(error, ConnectionLost):
            self.close(error)  # The outcome is unknown, and only a dropped connection says that.
        else:
            done(error)

    def _congestion_changed(self) -> None:
        if self._session and self._session.connection.congested:
            self._adjust_reading()
        else:
            self._loop.call_soon(self._catch_up)

    def _go_on(self) -> None:
        self._held_up = False
        self._catch_up()

    def _catch_up(self) -> None:
        self.on_data(b"")
        self._adjust_reading()

    def _is_behind(self) -> bool:
        return self._held_up or self._logging_in or super()._is_behind()
