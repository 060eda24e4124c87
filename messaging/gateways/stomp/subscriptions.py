"""A STOMP subscription: its window, and what it has yet to acknowledge."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from messaging.engine.connection import Connection
from messaging.engine.consumer import Consumer
from messaging.engine.delivery import Delivery
from messaging.gateways.activemq import refuse_advisories
from messaging.gateways.arrivals import Arrivals
from messaging.gateways.browser import Browser
from messaging.gateways.stomp.addresses import Addresses
from messaging.gateways.stomp.frames import Frame
from messaging.gateways.stomp.messages import refuse_transformation, write_message
from waypost.errors import MessageFormat, ProtocolError, UnsupportedOperation, WaypostError
from waypost.model.destinations import Queue, TemporaryQueue
from waypost.wire.frames import ConsumerSpec

DURABLE_NAME = "activemq.subscriptionName"
BROWSED = "0"  # the ack id of what a browser sends

_PREFETCH = 1000
_ARRIVAL_SECONDS = 1.0  # that closing waits for what was sent with ack:auto
_MODES = ("auto", "client", "client-individual")
_OPTIONS = {DURABLE_NAME} | {
    f"activemq.{name}"
    for name in ("prefetchSize", "noLocal", "exclusive", "retroactive", "dispatchAsync")
}

Send = Callable[[str, dict[str, str], bytes], None]


class Held(NamedTuple):
    delivery: Delivery
    message_id: str


class Subscription:
    def __init__(
        self,
        connection: Connection,
        frame: Frame,
        addresses: Addresses,
        send: Send,
        arrivals: Arrivals,
    ) -> None:
        refuse_transformation(frame)
        headers = frame.headers
        for name in headers:
            if name.startswith("activemq.") and name not in _OPTIONS:
                raise UnsupportedOperation(f"Waypost does not support the header {name}.")
        self.address = frame.required("destination")
        self.held: dict[int, Held] = {}  # by tag
        self.browser: Browser | None = None
        self._mode = headers.get("ack", "auto")
        if self._mode not in _MODES:
            raise ProtocolError(f"The header 'ack' must be one of {', '.join(_MODES)}.")
        destination = addresses.read(self.address)
        refuse_advisories(destination)
        is_topic = not isinstance(destination, Queue | TemporaryQueue)
        self._spec = ConsumerSpec(
            destination,
            headers.get("selector"),
            headers.get(DURABLE_NAME),
            durable=DURABLE_NAME in headers,
            no_local=frame.flag("activemq.noLocal") and is_topic,
            replay=frame.flag("activemq.retroactive") and is_topic,
            exclusive=frame.flag("activemq.exclusive"),
            auto_ack=self._mode == "auto",
            coerce=True,
        )
        self._connection = connection
        self._addresses = addresses
        self._send = send
        self._named = {"subscription": headers["id"]} if "id" in headers else {}
        self._prefetch = frame.number("activemq.prefetchSize", _PREFETCH, least=1)
        if self._mode == "auto":  # The window is then only what is on its way.
            self._prefetch = max(self._prefetch, _PREFETCH)
        self._arrivals = arrivals
        self._on_the_way: dict[int, Delivery] = {}  # with ack:auto, by tag
        self._browses = frame.flag("browser")
        self._consumer: Consumer | None = None

    async def open(self, on_end: Callable[[WaypostError], None]) -> None:
        """Nothing is delivered until `start`."""

        def browsed(error: WaypostError | None) -> None:
            if error:
                on_end(error)
            else:
                end = {"destination": self.address, "message-id": BROWSED, "browser": "end"}
                self._send("MESSAGE", self._named | {"ack": BROWSED} | end, b"")

        if self._browses:
            self.browser = Browser(self._connection, self._spec, self._copy, browsed)
            await self.browser.open()
        else:
            self._consumer = await self._connection.subscribe(self._spec, self._deliver, on_end)

    def start(self) -> None:
        if source := self.browser or self._consumer:
            source.grant(self._prefetch)

    def tag_of(self, message_id: str) -> int | None:
        return next((tag for tag, held in self.held.items() if held.message_id == message_id), None)

    def take(self, tag: int) -> dict[int, Held]:
        """Remove what an ACK or NACK of `tag` covers, which frees that much of the window."""
        tags = list(takewhile(tag.__ge__, self.held)) if self._mode == "client" else [tag]
        return {each: self.held.pop(each) for each in tags}

    def free(self, count: int) -> None:
        if self._consumer:
            self._consumer.grant(count)

    def restore(self, taken: dict[int, Held]) -> None:
        """Their transaction aborted. As in ActiveMQ they are not sent again, but await an ACK."""
        if self._consumer is None:
            self._connection.fail([held.delivery for held in taken.values()], back_off=False)
        else:
            self.held = dict(sorted((self.held | taken).items(), key=lambda item: item[0]))
            self.free(-len(taken))

    async def close(self) -> None:
        """STOMP cannot tell what the application saw, so the rest goes back flagged (ACK-13)."""
        consumer, self._consumer = self._consumer, None
        if self.browser:
            self.browser.close()
        if consumer:
            stopping = consumer.stop(None)
            if self._on_the_way:
                arrived = asyncio.Event()
                self._arrivals.when_arrived(lambda _: arrived.set(), None)
                with suppress(TimeoutError):
                    await asyncio.wait_for(arrived.wait(), _ARRIVAL_SECONDS)
            left = [*self._on_the_way.values(), *(held.delivery for held in self.held.values())]
            await asyncio.gather(
                stopping, self._connection.release(left, "orphaned"), consumer.close()
            )

    def _deliver(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            try:
                message_id = self._write(delivery, str(delivery.tag))
            except Exception as error:
                self._connection.undeliverable(delivery, error)
                self.free(1)
                continue
            if self._mode == "auto":
                # The client will never say so, so a message is consumed once its machine has it.
                self._on_the_way[delivery.tag] = delivery
                self._arrivals.when_arrived(self._arrived, delivery)
            else:
                self.held[delivery.tag] = Held(delivery, message_id)

    def _arrived(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            del self._on_the_way[delivery.tag]
        self._connection.acknowledge(deliveries)
        self.free(len(deliveries))

    def _copy(self, copy: Delivery) -> None:
        assert self.browser is not None
        self.browser.grant(1)  # Only the socket holds a browser back.
        try:
            self._write(copy, BROWSED)
        except MessageFormat:
            return  # A STOMP consumer would not get it either.

    def _write(self, delivery: Delivery, ack_id: str) -> str:
        envelope = delivery.envelope()
        headers, body = write_message(envelope, delivery.count, self._addresses)
        ack = {} if self._mode == "auto" else {"ack": ack_id}
        self._send("MESSAGE", self._named | ack | headers, body)
        return envelope.id
