"""What every gateway shares, over TCP or WebSocket: login, heart-beats and back-pressure."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar, Protocol

from messaging.engine.session import LogIn, Session
from messaging.model import limits
from messaging.model.logins import Credentials, Hello
from waypost.errors import ConnectionLost, JMSSecurity, ResourceAllocation, WaypostError

logger = logging.getLogger(__name__)

_LINGER_SECONDS = 5.0  # for a client to read why it is being dropped

_unflushed: list["Gateway"] = []  # those that have written in this turn of the loop
_unused: dict["Gateway", None] = {}  # those that wait for a login with no time limit, oldest first


class Wire(Protocol):
    """A byte stream to one client. It calls the gateway's `on_` methods."""

    peer: str
    is_websocket: bool
    certificate: bytes  # the client's, as DER, if TLS has verified one

    def write(self, pieces: list[bytes]) -> None: ...
    def set_reading(self, reading: bool) -> None: ...
    def on_the_way(self) -> float:
        """At least as many bytes as were written and have not reached the client's machine."""

    def close(self) -> None:
        """End the stream once what was written has gone out."""

    def abort(self) -> None: ...


def peer_name(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Gateway:
    """One client's connection. A subclass turns its protocol into calls on `session`."""

    protocol: ClassVar[str]

    def __init__(self, wire: Wire, log_in: LogIn) -> None:
        self.wire = wire
        self._log_in = log_in
        self.closed = False
        self._session: Session | None = None
        self._loop = asyncio.get_running_loop()
        self._output: list[bytes] = []
        self._calls: set[asyncio.Task[None]] = set()
        self._idle_calls: set[asyncio.Task[None]] = set()
        self._logging_in = False
        self._early = bytearray()  # what came before the login was checked
        self._login_bytes = 0
        self._reading = True
        self._unread: int | None = None  # bytes written since the client stopped reading
        self._heard = self._spoke = self._loop.time()
        self._beat_every = self._silence_limit = 0.0
        self._timer = self._loop.call_later(limits.LOGIN_SECONDS, self._login_too_late)

    # A subclass provides these.

    def receive(self, data: bytes) -> None:
        """Act on bytes from the client. A WaypostError closes the connection, with its reason."""
        raise NotImplementedError

    def say_goodbye(self, reason: WaypostError) -> None:
        """Write why the connection is being closed."""
        raise NotImplementedError

    def beat(self) -> None:
        """Write a heart-beat."""
        raise NotImplementedError

    def after_close(self) -> None:
        """Let go of whatever the subclass has registered."""

    # A subclass calls these.

    @property
    def session(self) -> Session:
        if self._session is None:
            raise JMSSecurity("Log in first.")
        return self._session

    @property
    def logged_in(self) -> bool:
        return self._session is not None

    def login(
        self,
        credentials: Credentials,
        *,
        connection_id: str | None = None,
        client_id: str | None = None,
        may_repeat: bool = False,
        shares_client_id: bool = False,
        has_generated_id: bool = False,
        then: Callable[[], object],
        failed: Callable[[WaypostError], object] | None = None,
    ) -> None:
        """Log in and call `then`; no more bytes are passed on meanwhile.

        On a refusal, `failed` may answer in the protocol's way; then the connection is closed.
        """

        async def log_in() -> None:
            protocol = self.protocol + ("+ws" if self.wire.is_websocket else "")
            hello = Hello(
                protocol, self.wire.peer, connection_id, client_id, may_repeat, shares_client_id,
                has_generated_id,
            )  # fmt: skip
            try:
                session = await self._connect(credentials, hello)
            except WaypostError as error:
                if failed:
                    failed(error)
                self.close(None if failed else error)
                return
            if self.closed:
                await session.close()
                return
            self._session, self._logging_in = session, False
            session.connection.on_congestion = self._adjust_reading
            session.connection.on_confirmed = self._flush
            self._timer.cancel()
            then()
            early = bytes(self._early)
            self._early.clear()
            self._adjust_reading()
            if early:
                self.on_data(early)

        self._logging_in = True
        _unused.pop(self, None)
        self._timer.cancel()
        self.spawn(log_in())

    def wait_for_login(self) -> None:
        """Lift the time limit on the login. There is one on how many connections may wait so."""
        self._timer.cancel()
        _unused[self] = None
        if len(_unused) > limits.UNUSED_CONNECTIONS:
            next(iter(_unused)).close(
                ResourceAllocation(
                    f"This node keeps {limits.UNUSED_CONNECTIONS} connections that have not logged "
                    "in, and this was the oldest."
                )
            )

    def discount_login_bytes(self, size: int) -> None:
        """For heart-beats, which leave nothing behind."""
        self._login_bytes = max(self._login_bytes - size, 0)

    async def check_login(self, credentials: Credentials) -> None:
        """Raise what a login would for these credentials, and stay logged out."""
        hello = Hello(self.protocol, self.wire.peer, is_call=True)
        await (await self._connect(credentials, hello)).close()

    async def log_out(self) -> None:
        """End the session but keep the stream, on which a login may follow."""
        await self.session.close()
        self._session, self._login_bytes = None, 0
        if not self.closed:
            self._timer.cancel()
            self._timer = self._loop.call_later(limits.LOGIN_SECONDS, self._login_too_late)

    def set_heartbeats(self, beat_every: float, silence_limit: float) -> None:
        """In seconds; 0 turns either off. A login stops them."""
        self._beat_every, self._silence_limit = beat_every, silence_limit
        self._heard = self._loop.time()
        self._timer.cancel()
        self._check_pulse()

    def write(self, data: bytes) -> None:
        """All that is written in one turn of the loop goes out together."""
        if not self._output:
            if not _unflushed:
                self._loop.call_soon(Gateway._flush_all)
            _unflushed.append(self)
        self._output.append(data)

    def on_the_way(self) -> float:
        return sum(map(len, self._output)) + self.wire.on_the_way()

    def spawn(self, work: Coroutine[Any, Any, None], *, idle: bool = False) -> None:
        """Run a call to its end, even if the client goes. An error closes the connection.

        An `idle` call only waits for a message, and is no reason to stop reading.
        """

        async def run() -> None:
            try:
                await work
            except Exception as error:
                self._fail(error)
            finally:
                calls.discard(task)
                self._adjust_reading()

        calls = (
            self._idle_calls if idle and len(self._idle_calls) < limits.CONSUMERS else self._calls
        )
        task = self._loop.create_task(run())
        calls.add(task)
        self._adjust_reading()

    def close(self, reason: WaypostError | None = None) -> None:
        if self.closed:
            return
        if reason:
            logger.info(
                "Closing the %s connection of %s: %s", self.protocol, self.wire.peer, reason
            )
            self.say_goodbye(reason)
        self._flush()
        self.on_lost()
        self.wire.set_reading(True)  # Closing on unread bytes would discard our last words.
        self.wire.close()
        self._timer = self._loop.call_later(_LINGER_SECONDS, self.wire.abort)

    # The wire calls these.

    def on_data(self, data: bytes) -> None:
        if self.closed:
            return
        self._heard = self._loop.time()
        try:
            if self._session is None:
                self._receive_before_login(data)
                self._adjust_reading()
            else:
                self.receive(data)
        except Exception as error:
            self._fail(error)

    def on_end_of_input(self) -> None:
        """The client has closed its side. The socket is still there, for a moment."""

    def on_writable(self, writable: bool) -> None:
        self._unread = None if writable else 0
        if self._session:
            self._session.set_writable(writable)
        self._adjust_reading()

    def on_lost(self) -> None:
        self._timer.cancel()
        if not self.closed:
            self.closed = True
            _unused.pop(self, None)
            self.after_close()
            if self._session:
                self._session.close()

    async def _connect(self, credentials: Credentials, hello: Hello) -> Session:
        credentials = credentials or Credentials(certificate=self.wire.certificate)
        if self.wire.is_websocket and not credentials:
            raise JMSSecurity("A WebSocket needs a user name and password, or a token.")
        return await self._log_in(credentials, hello, self.close)

    def _receive_before_login(self, data: bytes) -> None:
        if not self._logging_in:
            allowed = limits.LOGIN_BYTES - self._login_bytes
            self._login_bytes += len(data)
            self.receive(data[:allowed])
            data = data[allowed:]
        if self._logging_in:
            self._early += data
        elif data:
            raise ResourceAllocation(f"Log in within the first {limits.LOGIN_BYTES} bytes.")

    def _login_too_late(self) -> None:
        self.close(JMSSecurity(f"Log in within {limits.LOGIN_SECONDS:g} seconds of connecting."))

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, WaypostError):
            logger.error("The %s gateway failed", self.protocol, exc_info=error)
            error = ConnectionLost("The server had an internal error.")
        self.close(error)

    @staticmethod
    def _flush_all() -> None:
        gateways = _unflushed.copy()
        _unflushed.clear()
        for gateway in gateways:
            if gateway._output:
                try:
                    gateway._flush()
                except Exception as error:
                    gateway._fail(error)

    def _flush(self) -> None:
        output, self._output = self._output, []
        if output and not self.closed:
            self._spoke = self._loop.time()
            if self._unread is not None:
                self._unread += sum(map(len, output))
                self._adjust_reading()
            self.wire.write(output)

    def _is_behind(self) -> bool:
        """Whether the node has yet to work through what this client has sent.

        Whoever changes the answer calls `_adjust_reading`.
        """
        return (
            bool(self._early)
            or len(self._calls) > limits.RUNNING_CALLS
            or (self._session is not None and self._session.connection.congested)
        )

    def _adjust_reading(self) -> None:
        reading = not self._is_behind() and (self._unread or 0) <= limits.UNREAD_BYTES
        if reading != self._reading and not self.closed:
            self._reading, self._heard = reading, self._loop.time()
            self.wire.set_reading(reading)

    def _check_pulse(self) -> None:
        now, due = self._loop.time(), []
        if self._silence_limit:
            if self._is_behind():
                self._heard = now  # It is we who are not listening.
            if now - self._heard >= self._silence_limit:
                self.close(ConnectionLost(f"No heart-beat came for {self._silence_limit:g} s."))
                return
            due.append(self._heard + self._silence_limit)
        if self._beat_every:
            if now - self._spoke >= 0.9 * self._beat_every:
                self._spoke = now
                self.beat()
            due.append(self._spoke + self._beat_every)
        if due and not self.closed:
            self._timer = self._loop.call_later(max(min(due) - now, 0.01), self._check_pulse)
