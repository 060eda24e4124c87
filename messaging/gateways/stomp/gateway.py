"""Turns STOMP frames into calls on the engine, and its answers into frames."""

import asyncio
import itertools
import re
import secrets
from collections.abc import Awaitable, Callable
from functools import partial

from messaging.engine.session import LogIn
from messaging.gateways.arrivals import Arrivals
from messaging.gateways.gateway import Wire
from messaging.gateways.sequential import SequentialGateway
from messaging.gateways.stomp import frames
from messaging.gateways.stomp.addresses import AddressBook
from messaging.gateways.stomp.frames import Frame
from messaging.gateways.stomp.messages import read_message
from messaging.gateways.stomp.subscriptions import BROWSED, Subscription, durable_name
from messaging.model import limits
from messaging.model.errors import NotHeld
from messaging.model.logins import Credentials
from messaging.model.send import Send
from waypost.errors import (
    IllegalState,
    JMSSecurity,
    ProtocolError,
    WaypostError,
)
from waypost.model.destinations import Temporary

_SERVER = "Waypost (ActiveMQ dialect)"  # stomp-php chooses its headers by the name in here
_SHORTEST_BEAT_MS = 100
_BEATS_OF_GRACE = 3
_HEART_BEAT = re.compile(r"\s*([0-9]{1,9})\s*,\s*([0-9]{1,9})\s*")


class StompGateway(SequentialGateway[Frame]):
    """Any failure is answered with ERROR and ends the connection, as STOMP 1.2 requires."""

    protocol = "stomp"

    def __init__(self, wire: Wire, log_in: LogIn) -> None:
        self._frames = frames.Decoder(limits.MESSAGE_BYTES)
        super().__init__(wire, log_in, self._frames)
        self._id = f"ID:{secrets.token_hex(12)}"
        self._numbers = itertools.count(1)
        self._uncreated: list[Temporary] = []
        self._addresses = AddressBook(self._id, self._uncreated.append)
        self._subscriptions: dict[str, Subscription] = {}
        self._error_headers: dict[str, str] = {}
        self._arrivals = Arrivals(self.on_the_way)

    def handle(self, frame: Frame) -> None:
        try:
            if frame.command not in _HANDLERS:
                raise ProtocolError(f"{frame.command[:40]!r} is not a STOMP command.")
            if not self.logged_in and frame.command not in ("CONNECT", "STOMP"):
                raise JMSSecurity("Log in first, with a CONNECT frame.")
            _HANDLERS[frame.command](self, frame)
        except WaypostError as error:
            self._answer(frame, error)

    def say_goodbye(self, reason: WaypostError) -> None:
        headers = {"message": str(reason), "code": reason.code, "content-type": "text/plain"}
        body = str(reason).replace("\0", "").encode(errors="replace")
        self._write("ERROR", headers | self._error_headers, body)

    def beat(self) -> None:
        self.write(frames.HEARTBEAT)

    def on_end_of_input(self) -> None:
        self._arrivals.look()

    def after_close(self) -> None:
        self._arrivals.look()
        self._arrivals.close()

    def _write(self, command: str, headers: dict[str, str], body: bytes = b"") -> None:
        data = frames.pack(command, headers, body, version=self._frames.version)
        self._arrivals.written += len(data)
        self.write(data)

    def _answer(self, frame: Frame, error: WaypostError | None = None) -> None:
        receipt = {"receipt-id": frame.headers["receipt"]} if "receipt" in frame.headers else {}
        if error:
            self._error_headers |= receipt
            self.close(error)
        elif receipt:
            self._write("RECEIPT", receipt)

    async def _prepare(self) -> None:
        """Let earlier sends land, and create the temporary destinations just mentioned."""
        await self.session.connection.all_sent()
        while self._uncreated:
            await self.session.create_temporary(self._uncreated.pop())

    def _in_turn(
        self,
        frame: Frame,
        work: Callable[[], Awaitable[object]],
        then: Callable[[], object] = lambda: None,
    ) -> None:
        async def prepared() -> None:
            await self._prepare()
            await work()

        def done(error: WaypostError | None) -> None:
            self._answer(frame, error)
            if not self.closed:
                then()

        self.in_turn(prepared, done)

    # The connection.

    def _greet(self, frame: Frame) -> None:
        if self.logged_in:
            raise ProtocolError("CONNECT may be sent only once.")
        headers = frame.headers
        offered = {each.strip() for each in headers.get("accept-version", "1.0").split(",")}
        if offered.isdisjoint(frames.VERSIONS):
            self._error_headers["version"] = ",".join(frames.VERSIONS)
            raise ProtocolError(f"Waypost speaks STOMP {', '.join(frames.VERSIONS)}.")
        version = self._frames.version = max(offered.intersection(frames.VERSIONS))
        beats = _HEART_BEAT.fullmatch(headers.get("heart-beat", "0,0"))
        if beats is None:
            raise ProtocolError("The header 'heart-beat' must be two numbers, such as 5000,5000.")
        theirs_ms, ours_ms = (
            max(int(ms), _SHORTEST_BEAT_MS) if int(ms) and version != "1.0" else 0
            for ms in beats.groups()
        )

        def welcome() -> None:
            agreed = {"version": version, "heart-beat": f"{ours_ms},{theirs_ms}"}
            agreed |= {"response-id": headers["request-id"]} if "request-id" in headers else {}
            self._write("CONNECTED", agreed | {"session": self._id, "server": _SERVER})
            self.set_heartbeats(ours_ms / 1000, _BEATS_OF_GRACE * theirs_ms / 1000)
            self.after_login()

        credentials = Credentials(user=headers.get("login"), password=headers.get("passcode"))
        self.login(credentials, client_id=headers.get("client-id"), then=welcome)

    def _disconnect(self, frame: Frame) -> None:
        async def disconnect() -> None:
            for name in list(self.session.transactions):
                self.session.rollback(name)
            await asyncio.gather(*(each.close() for each in self._subscriptions.values()))
            await self.session.close()

        self._in_turn(frame, disconnect, self.close)

    # Sending.

    def _send(self, frame: Frame) -> None:
        envelope = read_message(frame, f"{self._id}-{next(self._numbers)}", self._addresses)

        def send() -> None:
            if "transaction" in frame.headers:
                self.session.transaction(frame.headers["transaction"]).send(envelope)
                self._answer(frame)
            else:
                self.submit(Send((envelope,)), partial(self._answer, frame))

        if self._uncreated:
            self.in_turn(self._prepare, lambda e: self._answer(frame, e) if e else send())
        else:
            send()

    def _begin(self, frame: Frame) -> None:
        self.session.begin(frame.required("transaction"))
        self._answer(frame)

    def _commit(self, frame: Frame) -> None:
        self.commit(frame.required("transaction"), partial(self._answer, frame))

    def _abort(self, frame: Frame) -> None:
        self.session.rollback(frame.required("transaction"))
        self._answer(frame)

    # Receiving.

    def _subscription_name(self, frame: Frame) -> str:
        """In 1.0 a subscription with no id goes by its destination."""
        if self._frames.version == "1.0" and "id" not in frame.headers:
            return frame.required("destination")
        return frame.required("id")

    def _subscribe(self, frame: Frame) -> None:
        name = self._subscription_name(frame)
        if name in self._subscriptions:
            raise IllegalState(f"Subscription {name!r} is open already.")
        subscription = Subscription(
            self.session, frame, self._addresses, self._write, self._arrivals
        )
        self._subscriptions[name] = subscription
        self._in_turn(frame, partial(subscription.open, self.close), subscription.start)

    def _unsubscribe(self, frame: Frame) -> None:
        if (durable := durable_name(frame)) is not None:
            self._in_turn(frame, partial(self.session.unsubscribe, durable))
            return
        name = self._subscription_name(frame)
        if name not in self._subscriptions and "id" not in frame.headers:
            name = next((k for k, v in self._subscriptions.items() if v.address == name), name)
        if name not in self._subscriptions:
            raise IllegalState(f"Subscription {name!r} is not open.")
        self._in_turn(frame, self._subscriptions.pop(name).close)

    def _settle(self, frame: Frame) -> None:
        """ACK and NACK. A NACK is a failed delivery, which the destination's policy handles."""
        name = frame.headers.get("transaction")
        transaction = None if name is None else self.session.transaction(name)
        found = self._find(frame)
        if found is None:
            self._answer(frame)
            return
        subscription, tag = found
        taken, settle = subscription.take(tag), self.session.settle
        deliveries = list(taken.values())
        if transaction:
            restore = partial(subscription.window.restore, taken, fills=True)
            if frame.command == "ACK":
                transaction.acknowledge(deliveries, restore)
            else:
                transaction.fail(deliveries, _REJECTED, restore)
            self._answer(frame)
        elif frame.command == "ACK":
            done = partial(self._answer, frame) if "receipt" in frame.headers else None
            settle.acknowledge(deliveries, done)
        else:
            failing = settle.fail(deliveries, frame.headers.get("reason", _REJECTED))
            self.spawn(self.report(lambda: failing, partial(self._answer, frame)))

    def _find(self, frame: Frame) -> tuple[Subscription, int] | None:
        """The delivery that an ACK names, by its `ack` header or else its message id.

        Clients do acknowledge late, after UNSUBSCRIBE or a cumulative ACK. That is an error only
        if they would otherwise be told that it had worked.
        """
        wanted = frame.headers.get("id") or frame.required("message-id")
        named = self._subscriptions.get(frame.headers.get("subscription", ""))
        if wanted == BROWSED or (named and named.browses):
            return None
        for subscription in [named] if named else self._subscriptions.values():
            if (tag := subscription.tag_of(wanted)) is not None:
                return subscription, tag
        if "receipt" in frame.headers or "transaction" in frame.headers:
            raise NotHeld()
        return None


_REJECTED = "A STOMP client sent NACK."
_HANDLERS: dict[str, Callable[[StompGateway, Frame], None]] = {
    "CONNECT": StompGateway._greet,
    "STOMP": StompGateway._greet,
    "DISCONNECT": StompGateway._disconnect,
    "SEND": StompGateway._send,
    "BEGIN": StompGateway._begin,
    "COMMIT": StompGateway._commit,
    "ABORT": StompGateway._abort,
    "SUBSCRIBE": StompGateway._subscribe,
    "UNSUBSCRIBE": StompGateway._unsubscribe,
    "ACK": StompGateway._settle,
    "NACK": StompGateway._settle,
}
