"""Receiving and asking for a reply in one call, for callers that keep no connection."""

import dataclasses
import secrets

from msgspec.structs import replace

from messaging.engine.delivery.leases import Leased, Leases
from messaging.engine.routing.subscriptions import Subscriptions
from messaging.engine.sending.producer import Producers
from messaging.engine.session import OnEnd, Session
from messaging.engine.sessions import Sessions
from messaging.model.delivery import Delivery
from messaging.model.logins import Hello
from messaging.model.send import Send
from registry.definitions import Principal
from waypost.envelope import REQUEST_ERROR, Envelope
from waypost.errors import RequestFailed, RequestTimeout, WaypostError
from waypost.model.destinations import TemporaryQueue
from waypost.wire.frames import ConsumerSpec


class Calls:
    """Each has a session for as long as it lasts."""

    def __init__(
        self, sessions: Sessions, producers: Producers, subscriptions: Subscriptions, leases: Leases
    ) -> None:
        self._sessions = sessions
        self._producers = producers
        self._subscriptions = subscriptions
        self._leases = leases

    async def receive(
        self, by: Principal, hello: Hello, spec: ConsumerSpec, *, wait_ms: int, lease_ms: int
    ) -> Leased | None:
        """Take one message under a lease, if one comes in time."""
        received: list[tuple[Delivery, Envelope]] = []
        failures: list[WaypostError] = []
        session = await self._open(by, hello, failures.append)
        try:
            if entry := self._subscriptions.existing(session.connection, spec):
                # Each call names the subscription anew, and what it leaves out stays as it is.
                spec = replace(spec, no_local=spec.no_local or bool(entry.no_local))
                if spec.selector is None:
                    spec = replace(spec, selector=entry.selector or None, coerce=entry.coerce)
            consumer = await session.subscribe(
                spec,
                lambda deliveries: received.extend((d, d.envelope()) for d in deliveries),
                failures.append,
                reports_seen=True,
            )
            await consumer.pull(wait_ms)
            if failures:
                raise failures[0]
            if not received:
                return None
            delivery, envelope = received[0]
            session.connection.take([delivery])
            return await self._leases.begin(delivery, envelope, lease_ms)
        finally:
            await session.close()

    async def request(
        self, by: Principal, hello: Hello, envelope: Envelope, timeout_s: float
    ) -> Envelope:
        """Send, and return the first reply (EXT-21)."""
        envelope.reply_to = replies = TemporaryQueue(f"ID:{secrets.token_hex(16)}")
        received: list[tuple[Delivery, Envelope]] = []
        failures: list[WaypostError] = []
        session = await self._open(by, hello, failures.append)
        try:
            await session.create_temporary(replies)
            consumer = await session.subscribe(
                ConsumerSpec(replies),
                lambda deliveries: received.extend((d, d.envelope()) for d in deliveries),
                failures.append,
            )
            await self._producers.new(by).send(Send([envelope], note=session.connection.note))
            await consumer.pull(int(timeout_s * 1000))
            if not received:
                raise (
                    failures[0]
                    if failures
                    else RequestTimeout(f"No reply came in {timeout_s:g} s.")
                )
            delivery, reply = received[0]
            session.settle.acknowledge([delivery])
        finally:
            await session.close("unseen")
        if reason := reply.properties.get(REQUEST_ERROR):
            raise RequestFailed(f"The request failed: {reason}")
        return reply

    async def _open(self, by: Principal, hello: Hello, on_end: OnEnd) -> Session:
        return await self._sessions.open(by, dataclasses.replace(hello, is_call=True), on_end)
