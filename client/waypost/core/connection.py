"""A connection: its sessions, client id and temporaries, which outlive any one socket."""

import os
from typing import get_args

from waypost.core.callbacks import ErrorListener, OnError, logger
from waypost.core.channel import Channel
from waypost.core.consumer import Consumer
from waypost.core.recovery import Recovery
from waypost.core.requests import Requests
from waypost.core.routines import Host, Routine, until
from waypost.core.session import Session
from waypost.core.state import AckMode, ConnectionState
from waypost.core.temporaries import Temporaries
from waypost.errors import (
    IllegalArgument,
    IllegalState,
    InvalidClientID,
    WaypostError,
    from_code,
)
from waypost.model.durations import Duration, deadline_after, milliseconds
from waypost.model.settings import Settings, text_of
from waypost.wire import frames


class Connection:
    def __init__(
        self, host: Host, settings: Settings, started: bool, on_error: OnError | None
    ) -> None:
        self.settings = settings
        self.client_id = settings.client_id
        self.state = ConnectionState(settings, started)
        self.closed = False
        self.errors = ErrorListener(host, on_error)
        self.sessions: dict[int, Session] = {}
        self.consumers: dict[int, Consumer] = {}
        self.channel = Channel(host, self._on_socket_lost)
        self.channel.handlers |= {
            frames.Confirmed: self._on_send_answered,
            frames.Refused: self._on_send_answered,
            frames.Deliver: self._on_deliver,
            frames.ConsumerEnded: self._on_consumer_ended,
        }
        self._temporaries = Temporaries(self.channel)
        self.recovery = Recovery(
            self.channel,
            settings,
            self._temporaries,
            hello=self._hello,
            on_ready=self._resume,
            on_tick=self._on_tick,
        )
        self._requests = Requests(self.channel, self._temporaries, lambda: self.session().scope)
        self._id = os.urandom(16).hex()
        self._used = self._closing = False

    def open(self) -> Routine[None]:
        try:
            yield from self.channel.until_ready()
        except BaseException:
            self.shut()
            raise

    def session(self, ack: AckMode = "auto") -> Session:
        self._use()
        if ack not in get_args(AckMode):
            raise IllegalArgument(f"ack must be one of {get_args(AckMode)}, not {ack!r}.")
        session = Session(
            ack,
            self.channel,
            self.state,
            self.errors,
            self._temporaries,
            self._requests,
            self.sessions,
            self.consumers,
        )
        session.state.closing = self._closing
        self.sessions[session.number] = session
        return session

    def set_client_id(self, client_id: str) -> Routine[None]:
        """Name the connection, for its durable subscriptions, before any other use (TOPIC-11)."""
        self._require_open()
        if self.client_id is not None:
            raise IllegalState(f"The connection already has the client id {self.client_id!r}.")
        if self._used:
            raise IllegalState("A client id must be set before the connection is used.")
        if not isinstance(client_id, str) or not client_id:
            raise InvalidClientID(f"A client id must be a non-empty string, not {client_id!r}.")
        yield from self.channel.ask(frames.SetClientId, client_id)
        self.client_id = client_id

    def start(self) -> Routine[None]:
        """Begin or resume delivery. Connections start by themselves unless told not to."""
        self._use()
        self.state.started = True
        for consumer in self.consumers.values():
            consumer.grant()
            consumer.wake()
        yield from ()

    def stop(self) -> Routine[None]:
        """Pause delivery, and wait for running listeners. Sending still works (LIFE-2)."""
        self._use()
        if any(session.listeners.is_calling() for session in self.sessions.values()):
            raise IllegalState("A listener cannot stop its connection.")
        self.state.started = False
        for session in list(self.sessions.values()):
            yield from session.listeners.until_idle()

    def wait(self, timeout: Duration | None = None) -> Routine[bool]:
        """Let listeners work until the connection is closed. False if `timeout` passes first.

        Raises the error that ended the connection, if one did.
        """
        channel = self.channel
        ended = yield from until(channel.changed, lambda: channel.failure, deadline_after(timeout))
        if not self.closed:
            channel.require_alive()
        return ended

    def close(self) -> Routine[None]:
        """Wait for listeners and pending sends, then close every session (LIFE-4)."""
        for session in self.sessions.values():
            session.refuse_own_callback("close its connection")
        if self._closing:
            yield from until(self.channel.changed, lambda: self.closed)
            return
        self._closing = True
        try:
            for session in self.sessions.values():
                session.begin_closing()
            for session in list(self.sessions.values()):
                yield from session.until_quiet()
            # The server answers `Close` only after every send, even one whose caller gave up.
            all_answered = not any(session.sends.pending for session in self.sessions.values())
            calls = [call for each in list(self.sessions.values()) for call in each.detach()]
            if all_answered:
                calls.append(self.channel.call(frames.Close))
            for call in calls:
                yield from call.wait()
        finally:
            self.shut()

    def shut(self) -> None:
        """Close at once, leaving the server to return what is unacknowledged."""
        if not self.closed:
            self.closed = self._closing = True
            for session in list(self.sessions.values()):
                session.begin_closing()
                session.detach()
            self.channel.lose(IllegalState("The connection is closed."), retry=False)

    def set_congested(self, congested: bool) -> None:
        self.channel.congested = congested
        if not congested:
            for consumer in self.consumers.values():
                consumer.wake()

    def _hello(self) -> frames.Hello:
        settings = self.settings
        heartbeat_ms = milliseconds("heartbeat", settings.heartbeat)
        login = settings.user, settings.password, text_of(settings.token)
        may_repeat = any(session.sends.pending for session in self.sessions.values())
        return frames.Hello(self._id, *login, self.client_id, heartbeat_ms, may_repeat)

    def _resume(self) -> None:
        """The socket is ready: restore the consumers, and repeat what was not answered."""
        self.channel.ready = True
        for consumer in self.consumers.values():
            consumer.subscribe()
        for session in self.sessions.values():
            session.sends.repeat()
        self.channel.changed.fire()

    def _on_tick(self) -> None:
        """Send gathered acknowledgements, and try again to restore consumers that were refused."""
        for session in self.sessions.values():
            session.receipts.flush()
        for consumer in self.consumers.values():
            consumer.subscribe()

    def _on_socket_lost(self, error: WaypostError, retry: bool) -> None:
        for consumer in self.consumers.values():
            consumer.on_socket_lost()
        for session in self.sessions.values():
            session.receipts.on_socket_lost()
        if self.channel.failure is not None:
            return
        failure = self.recovery.after_failure(error, retry)
        if failure is None:
            logger.info("No connection to %s: %s", self.recovery.endpoint, error)
            return
        self.channel.failure = failure
        self.channel.host.hang_up(True)
        for session in self.sessions.values():
            session.sends.fail(failure)
        self._requests.wake()
        if self.recovery.ever_ready and not self._closing:
            self.errors.report(failure)
        self.errors.close()

    def _on_send_answered(self, frame: frames.Confirmed | frames.Refused) -> None:
        if session := self.sessions.get(frame.session):
            session.sends.on_answer(frame)

    def _on_deliver(self, frame: frames.Deliver) -> None:
        if consumer := self.consumers.get(frame.consumer):
            consumer.on_deliver(frame)

    def _on_consumer_ended(self, frame: frames.ConsumerEnded) -> None:
        if consumer := self.consumers.get(frame.consumer):
            consumer.on_ended(from_code(frame.code, frame.message))

    def _use(self) -> None:
        self._require_open()
        self._used = True

    def _require_open(self) -> None:
        if self.closed:
            raise IllegalState("The connection is closed.")
        self.channel.require_alive()
