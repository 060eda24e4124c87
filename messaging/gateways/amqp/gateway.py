"""An AMQP connection: its greeting and login, and then its sessions."""

import asyncio
import enum
import re
from collections.abc import Callable
from typing import Any

from messaging.engine.session import LogIn
from messaging.gateways.amqp import sasl
from messaging.gateways.amqp.codec import frames
from messaging.gateways.amqp.codec import performatives as p
from messaging.gateways.amqp.codec.composites import Composite, several
from messaging.gateways.amqp.codec.conditions import FRAMING_ERROR, Violation
from messaging.gateways.amqp.codec.frames import Frame
from messaging.gateways.amqp.peer import Peer
from messaging.gateways.amqp.session import AmqpSession
from messaging.gateways.gateway import Wire
from messaging.gateways.sequential import SequentialGateway
from messaging.model import limits
from messaging.model.logins import Credentials
from waypost.errors import IllegalArgument, JMSSecurity, ProtocolError, WaypostError

_SOLE = "sole-connection-for-container"
_CAPABILITIES = [_SOLE, "ANONYMOUS-RELAY", "DELAYED_DELIVERY", "SHARED-SUBS"]
_SILENCE_SECONDS = 60.0  # The client is told half of this, as the standard advises.
_SHORTEST_IDLE_MS = 100
# How the id ends that Qpid JMS makes up for a connection, and keeps when it fails over.
_GENERATED_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}:[0-9]+\Z")


class Phase(enum.Enum):
    """What the client has to send next."""

    FIRST_HEADER = "the protocol header of AMQP 1.0"
    SASL_INIT = "sasl-init"
    SASL_RESPONSE = "sasl-response"
    SECOND_HEADER = "the protocol header that follows SASL"
    OPEN = "open"
    ANYTHING = "a frame of an open connection"


class AmqpGateway(SequentialGateway[Frame]):
    protocol = "amqp"

    _peer: Peer

    def __init__(self, wire: Wire, log_in: LogIn) -> None:
        super().__init__(wire, log_in, frames.Decoder())
        self._phase = Phase.FIRST_HEADER
        self._credentials = Credentials()
        self._sessions: dict[int, AmqpSession] = {}  # by channel

    def handle(self, frame: Frame) -> None:
        channel, given, payload = frame
        kind = type(given)
        if kind in _OF_SESSIONS and channel in self._sessions:
            if kind is p.Transfer:
                self._sessions[channel].on_transfer(given, payload)
            else:
                _OF_SESSIONS[kind](self._sessions[channel], given)
        elif handler := _HANDLERS.get((self._phase, kind)):
            handler(self, channel, given)
        elif kind in _OF_SESSIONS and self._phase is Phase.ANYTHING:
            raise ProtocolError(f"No session has begun on channel {channel}.")
        else:
            raise ProtocolError(f"The client should have sent {self._phase.value}.")

    def say_goodbye(self, reason: WaypostError) -> None:
        if self._phase is Phase.FIRST_HEADER:
            self.write(frames.SASL_HEADER)  # which tells a client of another version ours
            return
        if self._phase in (Phase.SASL_INIT, Phase.SASL_RESPONSE):
            self._write_sasl(sasl.outcome(reason))
            return
        if self._phase is Phase.SECOND_HEADER:
            self.write(frames.AMQP_HEADER)
        if self._phase is not Phase.ANYTHING:
            failed = {"amqp:connection-establishment-failed": True}
            self.write(frames.pack(0, p.Open("Waypost", properties=failed)))
        self.write(frames.pack(0, p.Close(p.Error.of(reason))))

    def beat(self) -> None:
        self.write(frames.HEARTBEAT)

    def after_close(self) -> None:
        for session in self._sessions.values():
            session.on_lost()

    # The greeting.

    def _on_header(self, _: int, header: bytes) -> None:
        if header == frames.AMQP_HEADER:
            self.write(header)
            self._phase = Phase.OPEN
        elif header == frames.SASL_HEADER and self._phase is Phase.FIRST_HEADER:
            self.write(header)
            self._write_sasl(p.SaslMechanisms(sasl.mechanisms(bool(self.wire.certificate))))
            self._phase = Phase.SASL_INIT
        else:
            raise ProtocolError(f"Waypost speaks AMQP 1.0, and the client opened with {header!r}.")

    def _on_sasl_init(self, _: int, init: p.SaslInit) -> None:
        if init.mechanism not in sasl.mechanisms(bool(self.wire.certificate)):
            raise JMSSecurity(f"The SASL mechanism {init.mechanism[:40]!r} was not offered.")
        if init.mechanism == "PLAIN" and not init.initial_response:
            self._write_sasl(p.SaslChallenge(b""))
            self._phase = Phase.SASL_RESPONSE
        else:
            self._check(sasl.credentials(init.mechanism, init.initial_response or b""))

    def _on_sasl_response(self, _: int, answer: p.SaslResponse) -> None:
        self._check(sasl.credentials("PLAIN", answer.response or b""))

    def _check(self, credentials: Credentials) -> None:
        """SASL needs its answer now, but the login needs the container's id, which comes later."""

        def checked(error: WaypostError | None) -> None:
            if error:
                self.close(error)
            else:
                self._write_sasl(sasl.outcome(None))
                self._credentials, self._phase = credentials, Phase.SECOND_HEADER

        self.in_turn(lambda: self.check_login(credentials), checked)

    def _write_sasl(self, performative: Composite) -> None:
        self.write(frames.pack(0, performative, kind=frames.SASL))

    def _on_open(self, _: int, opening: p.Open) -> None:
        if opening.max_frame_size is not None and opening.max_frame_size < frames.MIN_BYTES:
            raise IllegalArgument(f"max-frame-size must be at least {frames.MIN_BYTES}.")
        if 0 < (idle_ms := opening.idle_time_out or 0) < _SHORTEST_IDLE_MS:
            raise IllegalArgument(f"idle-time-out must be 0, or at least {_SHORTEST_IDLE_MS} ms.")

        def welcome() -> None:
            self._peer, self._phase = Peer(self, opening), Phase.ANYTHING
            answer = p.Open(
                f"Waypost {self.session.node_id}", None, frames.MAX_BYTES, limits.PRODUCERS - 1,
                int(_SILENCE_SECONDS * 500), offered_capabilities=_CAPABILITIES,
                properties={"product": "Waypost"},
            )  # fmt: skip
            self._peer.write(0, answer)
            self.set_heartbeats(idle_ms / 2000, _SILENCE_SECONDS)
            self.after_login()

        # The container's id is the client id. Most clients give one to several connections.
        container = opening.container_id or None
        is_sole = _SOLE in several(opening.desired_capabilities)
        is_generated = is_sole and _GENERATED_ID.search(container or "") is not None
        self.login(
            self._credentials,
            connection_id=container if is_generated else None,
            client_id=container,
            shares_client_id=is_generated or not is_sole,
            then=welcome,
        )

    # An open connection.

    def _on_begin(self, channel: int, begin: p.Begin) -> None:
        if channel >= limits.PRODUCERS:
            raise Violation(FRAMING_ERROR, f"Channel {channel} is over channel-max.")
        if channel in self._sessions or begin.remote_channel is not None:
            raise ProtocolError(f"A session cannot begin on channel {channel} now.")
        self._sessions[channel] = AmqpSession(self._peer, channel, begin)

    def _on_end(self, channel: int, _: p.End) -> None:
        if channel not in self._sessions:
            raise ProtocolError(f"No session has begun on channel {channel}.")

        def ended(error: WaypostError | None) -> None:
            self._peer.write(channel, p.End(p.Error.of(error) if error else None))

        self.in_turn(self._sessions.pop(channel).close, ended)

    def _on_close(self, _: int, closing: p.Close) -> None:
        async def close() -> None:
            await self.session.connection.all_sent()
            await asyncio.gather(*(session.close() for session in self._sessions.values()))
            await self.session.close()

        def closed(error: WaypostError | None) -> None:
            if error is None:
                self._peer.write(0, p.Close())
            self.close(error)

        if closing.error:  # It has failed, so what it held counts as it would after a crash.
            closed(None)
        else:
            self.in_turn(close, closed)


_OF_SESSIONS: dict[type, Callable[..., None]] = {
    p.Attach: AmqpSession.on_attach,
    p.Flow: AmqpSession.on_flow,
    p.Transfer: AmqpSession.on_transfer,
    p.Disposition: AmqpSession.on_disposition,
    p.Detach: AmqpSession.on_detach,
}
_HANDLERS: dict[tuple[Phase, type], Callable[[AmqpGateway, int, Any], None]] = {
    (Phase.FIRST_HEADER, bytes): AmqpGateway._on_header,
    (Phase.SASL_INIT, p.SaslInit): AmqpGateway._on_sasl_init,
    (Phase.SASL_RESPONSE, p.SaslResponse): AmqpGateway._on_sasl_response,
    (Phase.SECOND_HEADER, bytes): AmqpGateway._on_header,
    (Phase.OPEN, p.Open): AmqpGateway._on_open,
    (Phase.ANYTHING, p.Begin): AmqpGateway._on_begin,
    (Phase.ANYTHING, p.End): AmqpGateway._on_end,
    (Phase.ANYTHING, p.Close): AmqpGateway._on_close,
}
