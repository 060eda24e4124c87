"""Turns native frames into calls on the engine, and its answers into frames."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec import Raw

from messaging.engine.session import Consumer, LogIn
from messaging.gateways.gateway import Gateway, Wire
from messaging.gateways.native import xa
from messaging.model import limits
from messaging.model.clock import now_ms
from messaging.model.delivery import Delivery
from messaging.model.errors import NotHeld
from messaging.model.logins import Credentials
from messaging.model.send import Send
from waypost import errors
from waypost.errors import WaypostError
from waypost.wire import frames
from waypost.wire.framing import CLIENT_FRAMES, FrameReader, pack

_SEND_WINDOW = 1024 * 1024
_SHORTEST_BEAT_MS, _LONGEST_BEAT_MS = 50, 300_000
_DELIVER = frames.Deliver.__struct_config__.tag
_PAGE = frames.Page.__struct_config__.tag


def _delivered(deliveries: list[Delivery]) -> list[tuple[int, int, int, bool, Raw]]:
    """The fields of `frames.Delivered`, with each envelope left as it was stored."""
    return [(d.tag, len(d.payload), d.count, d.crashes > 0, Raw(d.payload)) for d in deliveries]


class NativeGateway(Gateway):
    protocol = "native"

    def __init__(self, wire: Wire, log_in: LogIn) -> None:
        super().__init__(wire, log_in)
        self._preamble = frames.PREAMBLE
        self._reader = FrameReader(CLIENT_FRAMES, limits.LOGIN_BYTES)
        self._name = ""
        # For each JMS session of the client: the name in its stamps, and the callback of its sends.
        self._streams: dict[int, tuple[str, Callable[[Send, Any], None]]] = {}
        # While a consumer opens, the frames for it wait in a list.
        self._consumers: dict[int, Consumer | list[Any]] = {}

    def receive(self, data: bytes) -> None:
        if self._preamble:
            start, data = data[: len(self._preamble)], data[len(self._preamble) :]
            if not self._preamble.startswith(start):
                raise errors.ProtocolError("This is not version 1 of Waypost's native protocol.")
            self._preamble = self._preamble[len(start) :]
        for frame in self._reader.feed(data):
            if not self.closed:
                _HANDLERS[type(frame)](self, frame)

    def say_goodbye(self, reason: WaypostError) -> None:
        self.write(
            pack(
                frames.Goodbye(reason.code, str(reason), isinstance(reason, errors.ConnectionLost))
            )
        )

    def beat(self) -> None:
        self.write(pack(frames.Heartbeat()))

    def _answer(self, call: int, work: Callable[[], Awaitable[Any]], *, idle: bool = False) -> None:
        async def answer() -> None:
            try:
                result = await work()
            except errors.ConnectionLost:
                raise  # The outcome is unknown, and only a dropped connection says that.
            except WaypostError as error:
                self._done(call, error)
            else:
                if call:
                    self.write(
                        result if isinstance(result, bytes) else pack(frames.Done(call, result))
                    )

        self.spawn(answer(), idle=idle)

    def _done(self, call: int, error: WaypostError | None) -> None:
        if call:
            self.write(
                pack(frames.Failed(call, error.code, str(error)) if error else frames.Done(call))
            )

    def _settled(self, call: int, found: bool, *steps: Awaitable[bool], result: Any = None) -> None:
        async def all_held() -> Any:
            if not (all(await asyncio.gather(*steps)) and found):
                raise NotHeld()
            return result

        self._answer(call, all_held)

    def _hello(self, frame: frames.Hello) -> None:
        if self._name:
            raise errors.ProtocolError("Hello may be sent only once.")
        if not 0 < len(frame.connection_id) <= limits.NAME_LENGTH:
            raise errors.ProtocolError(f"A connection id has 1 to {limits.NAME_LENGTH} characters.")
        self._name = frame.connection_id
        beat_ms = min(max(frame.heartbeat_ms, _SHORTEST_BEAT_MS), _LONGEST_BEAT_MS)

        def welcome() -> None:
            self._reader.limit = limits.TRANSACTION_BYTES
            self.set_heartbeats(beat_ms / 1000, 3 * beat_ms / 1000)
            node, user = self.session.node_name, self.session.principal.name
            sizes = _SEND_WINDOW, limits.MESSAGE_BYTES, limits.TRANSACTION_BYTES
            self.write(pack(frames.Welcome(node, user, beat_ms, *sizes, now_ms())))

        self.login(
            Credentials(user=frame.user, password=frame.password, token=frame.token),
            connection_id=frame.connection_id,
            client_id=frame.client_id,
            may_repeat=frame.may_repeat,
            then=welcome,
        )

    # Sending.

    def _send(self, frame: frames.Send) -> None:
        name, done = self._streams.get(frame.session) or self._open(frame.session)
        send = Send(frame.envelopes, done, (name, frame.sequence), (), frame.transacted)
        send.one_id = frame.one_id
        if frame.void:
            send.refusal = errors.TransactionRolledBack(
                "The connection was lost before the commit."
            )
        elif frame.receipts:
            send.receipts = self.session.settle.find(frame.receipts)
            if len(send.receipts) < len(frame.receipts):
                send.refusal = NotHeld()
        self.session.send(send, frame.session)

    def _open(self, number: int) -> tuple[str, Callable[[Send, Any], None]]:
        opened = self._streams[number] = f"{self._name}/{number}", partial(self._sent, number)
        return opened

    def _sent(self, session: int, send: Send, error: WaypostError | None) -> None:
        assert send.stamp is not None
        if error:
            self.write(pack(frames.Refused(session, send.stamp[1], error.code, str(error))))
        elif not send.followed:
            self.write(pack(frames.Confirmed(session, send.stamp[1])))

    def _close_session(self, frame: frames.CloseSession) -> None:
        self._streams.pop(frame.session, None)
        self.session.end_stream(frame.session)
        self.session.forget_sender(f"{self._name}/{frame.session}")

    # Receiving.

    def _subscribe(self, frame: frames.Subscribe) -> None:
        number, session = frame.consumer, self.session
        if number in self._consumers:
            raise errors.ProtocolError(f"Consumer {number} is open already.")
        early: list[Any] = []
        self._consumers[number] = early

        def deliver(deliveries: list[Delivery]) -> None:
            consumer = deliveries[0].consumer
            assert isinstance(consumer, Consumer)
            missed, consumer.missed = consumer.missed, 0
            self.write(pack((_DELIVER, number, consumer.epoch, _delivered(deliveries), missed)))

        def ended(reason: WaypostError) -> None:
            self.write(pack(frames.ConsumerEnded(number, reason.code, str(reason))))

        async def subscribe() -> bool:
            try:
                opened = await session.subscribe(frame.spec, deliver, ended, reports_seen=True)
                self._consumers[number] = opened
                return opened.has_subscription
            except WaypostError:
                del self._consumers[number]
                raise
            finally:
                asyncio.get_running_loop().call_soon(self._replay, early)

        self._answer(frame.call, subscribe)

    def _replay(self, early: list[Any]) -> None:
        for frame in early:
            _HANDLERS[type(frame)](self, frame)

    def _consumer(
        self, frame: frames.Credit | frames.Pull | frames.CloseConsumer
    ) -> Consumer | None:
        """The frame's consumer. If there is none the frame is kept for later, or answered."""
        consumer = self._consumers.get(frame.consumer)
        if isinstance(consumer, list):
            if len(consumer) >= limits.RUNNING_CALLS:
                raise errors.ProtocolError("Too many frames came for a consumer that is not open.")
            consumer.append(frame)
            return None
        if consumer is None and not isinstance(frame, frames.Credit):
            self._done(frame.call, None)
        return consumer

    def _credit(self, frame: frames.Credit) -> None:
        if (consumer := self._consumer(frame)) and consumer.epoch == frame.epoch:
            consumer.grant(frame.messages, frame.size)

    def _pull(self, frame: frames.Pull) -> None:
        if consumer := self._consumer(frame):
            pull = consumer.pull(max(frame.wait_ms, 0)) if frame.extra else consumer.catch_up()
            self._answer(frame.call, lambda: pull, idle=True)

    def _acknowledge(self, frame: frames.Acknowledge) -> None:
        settle = self.session.settle
        deliveries = settle.find(frame.tags)
        if not frame.call:
            settle.acknowledge(deliveries)
            return
        unknown = NotHeld() if len(deliveries) < len(frame.tags) else None
        settle.acknowledge(deliveries, lambda e: self._done(frame.call, e or unknown))

    def _seen(self, frame: frames.Seen) -> None:
        for delivery in self.session.settle.find([frame.tag]):
            delivery.seen = True

    def _recover(self, frame: frames.Recover) -> None:
        deliveries, steps = self.session.settle.find(frame.tags), []
        for recall in frame.recalls:
            if isinstance(consumer := self._consumers.get(recall.consumer), Consumer):
                steps.append(consumer.recall(recall.seen))
        dead = [delivery.tag for delivery in deliveries if delivery.is_last]
        steps.append(self.session.settle.fail(deliveries, frame.reason, delay_ms=frame.delay_ms))
        self._settled(frame.call, len(deliveries) == len(frame.tags), *steps, result=dead or None)

    def _discard(self, frame: frames.Discard) -> None:
        settle = self.session.settle
        found = settle.find(frame.tags)
        step = settle.expire(found) if frame.expired else settle.dead_letter(found, frame.reason)
        self._settled(frame.call, len(found) == len(frame.tags), step)

    def _close_consumer(self, frame: frames.CloseConsumer) -> None:
        if consumer := self._consumer(frame):
            del self._consumers[frame.consumer]
            closing = consumer.close(frame.seen, self.session.settle.find(frame.failed))
            self._answer(frame.call, lambda: closing)

    def _browse(self, frame: frames.Browse) -> None:
        async def browse() -> bytes:
            spec = frames.ConsumerSpec(frame.destination, frame.selector)
            page = await self.session.browse(spec, frame.cursor)
            return pack((_PAGE, frame.call, _delivered(page.messages), page.cursor))

        self._answer(frame.call, browse)

    # The rest.

    def _check(self, frame: frames.Check) -> None:
        self._answer(frame.call, partial(self.session.check, frame.destination))

    def _set_client_id(self, frame: frames.SetClientId) -> None:
        self._answer(frame.call, partial(self.session.set_client_id, frame.client_id))

    def _unsubscribe(self, frame: frames.Unsubscribe) -> None:
        self._answer(frame.call, partial(self.session.unsubscribe, frame.subscription))

    def _create_temporary(self, frame: frames.CreateTemporary) -> None:
        self._answer(frame.call, partial(self.session.create_temporary, frame.destination))

    def _delete_temporary(self, frame: frames.DeleteTemporary) -> None:
        self._answer(frame.call, partial(self.session.delete_temporary, frame.destination))

    def _xa(self, frame: frames.Xa) -> None:
        self._answer(frame.call, partial(xa.call, self.session, frame))

    def _close(self, frame: frames.Close) -> None:
        async def close() -> None:
            for name, _ in self._streams.values():
                self.session.forget_sender(name)
            await self.session.close()
            self._done(frame.call, None)
            self.close()

        self.spawn(close())


_HANDLERS: dict[type, Callable[[NativeGateway, Any], None]] = {
    frames.Heartbeat: lambda gateway, frame: None,
    frames.Hello: NativeGateway._hello,
    frames.Send: NativeGateway._send,
    frames.Acknowledge: NativeGateway._acknowledge,
    frames.Credit: NativeGateway._credit,
    frames.Seen: NativeGateway._seen,
    frames.Subscribe: NativeGateway._subscribe,
    frames.Pull: NativeGateway._pull,
    frames.Recover: NativeGateway._recover,
    frames.Discard: NativeGateway._discard,
    frames.CloseConsumer: NativeGateway._close_consumer,
    frames.CloseSession: NativeGateway._close_session,
    frames.Check: NativeGateway._check,
    frames.Browse: NativeGateway._browse,
    frames.SetClientId: NativeGateway._set_client_id,
    frames.Unsubscribe: NativeGateway._unsubscribe,
    frames.CreateTemporary: NativeGateway._create_temporary,
    frames.DeleteTemporary: NativeGateway._delete_temporary,
    frames.Xa: NativeGateway._xa,
    frames.Close: NativeGateway._close,
}
