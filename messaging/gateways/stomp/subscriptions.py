"""A STOMP subscription: its headers, and how its messages are written and acknowledged."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from messaging.engine.session import Browser, Session, Window
from messaging.gateways.activemq import as_shown
from messaging.gateways.arrivals import Arrivals
from messaging.gateways.stomp import transformation
from messaging.gateways.stomp.addresses import AddressBook, split_options
from messaging.gateways.stomp.frames import Frame
from messaging.gateways.stomp.messages import write_message
from messaging.model.delivery import Delivery
from waypost.errors import MessageFormat, ProtocolError, UnsupportedOperation, WaypostError
from waypost.model.destinations import Queue, TemporaryQueue
from waypost.wire.frames import ConsumerSpec

BROWSED = "0"  # the ack id of what a browser sends

# ActiveMQ's header, its misspelling that ActiveMQ also takes, and Artemis's two.
_DURABLE_NAMES = (
    "activemq.subscriptionName", "activemq.subcriptionName", "durable-subscription-name",
    "durable-subscriber-name",
)  # fmt: skip
_PREFETCH = 1000
_ARRIVAL_SECONDS = 1.0  # that closing waits for what was sent with ack:auto
_MODES = ("auto", "client", "client-individual")
_OPTIONS = {
    f"activemq.{name}"
    for name in ("prefetchSize", "noLocal", "exclusive", "retroactive", "priority", "dispatchAsync")
}

Send = Callable[[str, dict[str, str], bytes], None]


def durable_name(frame: Frame) -> str | None:
    return next((frame.headers[name] for name in _DURABLE_NAMES if name in frame.headers), None)


def _options_of(address: str) -> dict[str, str]:
    """The options after a destination's name, as the headers that mean the same."""
    headers = {}
    for name, value in split_options(address)[1]:
        header = (
            "selector" if name == "consumer.selector" else name.replace("consumer.", "activemq.")
        )
        if header not in {"selector", *_OPTIONS} or header == name:
            raise UnsupportedOperation(f"Waypost does not support the destination option {name}.")
        headers[header] = value
    return headers


class Subscription:
    window: Window[int]  # by tag, once it is open and unless it browses

    def __init__(
        self,
        session: Session,
        frame: Frame,
        addresses: AddressBook,
        send: Send,
        arrivals: Arrivals,
    ) -> None:
        self._transforms = transformation.wants_json(frame)
        frame = frame._replace(headers=_options_of(frame.required("destination")) | frame.headers)
        headers = frame.headers
        for name in headers:
            if name.startswith("activemq.") and name not in (*_OPTIONS, *_DURABLE_NAMES):
                raise UnsupportedOperation(f"Waypost does not support the header {name}.")
        self.address = frame.required("destination")
        self.browses = frame.flag("browser")
        self._mode = headers.get("ack", "auto")
        if self._mode not in _MODES:
            raise ProtocolError(f"The header 'ack' must be one of {', '.join(_MODES)}.")
        destination = addresses.read(self.address)
        is_topic = not isinstance(destination, Queue | TemporaryQueue)
        self._spec = ConsumerSpec(
            destination,
            headers.get("selector"),
            durable_name(frame),
            durable=durable_name(frame) is not None,
            no_local=(frame.flag("activemq.noLocal") or frame.flag("no-local")) and is_topic,
            replay=frame.flag("activemq.retroactive") and is_topic,
            exclusive=frame.flag("activemq.exclusive"),
            auto_ack=self._mode == "auto",
            coerce=True,
            priority=frame.number("activemq.priority", 0, least=-128),
        )
        self._session = session
        self._addresses = addresses
        self._send = send
        self._named = {"subscription": headers["id"]} if "id" in headers else {}
        self._prefetch = frame.number("activemq.prefetchSize", _PREFETCH, least=1)
        if self._mode == "auto":  # The window is then only what is on its way.
            self._prefetch = max(self._prefetch, _PREFETCH)
        self._arrivals = arrivals
        self._browser: Browser | None = None

    async def open(self, on_end: Callable[[WaypostError], None]) -> None:
        """Nothing is delivered until `start`."""

        def browsed(error: WaypostError | None) -> None:
            if error:
                on_end(error)
            else:
                end = {"destination": self.address, "message-id": BROWSED, "browser": "end"}
                self._send("MESSAGE", self._named | {"ack": BROWSED} | end, b"")

        if self.browses:
            self._browser = await self._session.open_browser(self._spec, self._copy, browsed)
        else:
            self.window = await self._session.open_window(self._spec, self._deliver, on_end)

    def start(self) -> None:
        if self._browser:
            self._browser.grant(self._prefetch)
        else:
            self.window.resize(self._prefetch)

    def tag_of(self, wanted: str) -> int | None:
        """The tag of a delivery that awaits an ACK, by its `ack` header or its message id."""
        if self.browses or self._mode == "auto":
            return None
        unsettled = self.window.unsettled
        if wanted.isascii() and wanted.isdigit() and len(wanted) < 20:
            return int(wanted) if int(wanted) in unsettled else None
        return next((tag for tag, each in unsettled.items() if each.message_id == wanted), None)

    def take(self, tag: int) -> dict[int, Delivery]:
        """What an ACK or NACK of `tag` covers."""
        return self.window.take(self.window.through(tag) if self._mode == "client" else [tag])

    async def close(self) -> None:
        """STOMP cannot tell what the application saw, so the rest goes back flagged (ACK-13)."""
        if self._browser:
            self._browser.close()
            return
        stopping = self.window.consumer.stop(None)
        if self._mode == "auto" and self.window.unsettled:
            arrived = asyncio.Event()
            self._arrivals.when_arrived(lambda _: arrived.set(), None)
            with suppress(TimeoutError):
                await asyncio.wait_for(arrived.wait(), _ARRIVAL_SECONDS)
        await asyncio.gather(stopping, self.window.close(None, self._session.connection.last_tag))

    def _deliver(self, delivery: Delivery) -> int:
        delivery.message_id = self._write(delivery, str(delivery.tag))
        if self._mode == "auto":
            # The client will never say so, so a message is consumed once its machine has it.
            self._arrivals.when_arrived(self._arrived, delivery.tag)
        return delivery.tag

    def _arrived(self, tags: list[int]) -> None:
        self._session.settle.acknowledge(list(self.window.take(tags).values()))

    def _copy(self, copy: Delivery) -> None:
        assert self._browser is not None
        self._browser.grant(1)  # Only the socket holds a browser back.
        try:
            self._write(copy, BROWSED)
        except MessageFormat:
            return  # A STOMP consumer would not get it either.

    def _write(self, delivery: Delivery, ack_id: str) -> str:
        envelope, origin = as_shown(delivery)
        headers, body = write_message(
            envelope, delivery.count, self._addresses, origin, transforms=self._transforms
        )
        ack = {} if self._mode == "auto" else {"ack": ack_id}
        self._send("MESSAGE", self._named | ack | headers, body)
        return envelope.id
