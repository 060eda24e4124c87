"""A message as an application sees it: an envelope whose body is decoded only when read."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

import msgspec

from waypost.envelope import JSON, BodyType, Envelope
from waypost.errors import IllegalArgument, IllegalState, MessageFormat, MessageNotWriteable
from waypost.model.bodies import decode_body, encode_body
from waypost.model.destinations import Destination, Queue, as_destination
from waypost.model.durations import Duration
from waypost.model.properties import Properties, checked_properties

T = TypeVar("T")

_NOWHERE = Queue("")
LOCKED_BODY, LOCKED_PROPERTIES = 1, 2


def check_text_header(name: str, value: str | None) -> str | None:
    """Refuse a correlation id or type that is not text."""
    if value is not None and not isinstance(value, str):
        raise IllegalArgument(f"{name} must be a string, not {type(value).__name__}.")
    return value


def check_priority(priority: int) -> int:
    """Refuse a priority outside 0 to 9 (MSG-4)."""
    if type(priority) is not int or not 0 <= priority <= 9:
        raise IllegalArgument(f"Priority must be a whole number from 0 to 9, not {priority!r}.")
    return priority


class Settler(Protocol):
    """What a received message needs of its session. `run` carries out what the others return."""

    @property
    def front(self) -> Any: ...
    @property
    def run(self) -> Callable[[Any], Any]: ...
    def acknowledge(self, message: "Message") -> object: ...
    def nack(self, message: "Message", reason: str | None, delay: Duration | None) -> object: ...
    def reject(self, message: "Message", reason: str | None) -> object: ...


class Message:
    """Headers, properties and a body of any type. Times are seconds since the epoch.

    Sending sets `id`, `destination`, `persistent`, `priority`, `timestamp`, `expiration` and
    `delivery_time` (MSG-1). A received message is an instance of the subclass for its body type.
    """

    __slots__ = ("_cursor", "_envelope", "_locks", "_receipts", "_tag", "delivery_count")

    _only: ClassVar[BodyType | None] = None  # the one body type that a subclass holds

    if TYPE_CHECKING:
        # Which subclass arrives is known only at run time, so a type checker must allow the
        # readers and writers of each.
        @property
        def body_length(self) -> int: ...
        def read(self, *arguments: Any, **keywords: Any) -> Any: ...
        def read_into(self, buffer: bytearray | memoryview) -> int: ...
        def write(self, *arguments: Any, **keywords: Any) -> None: ...
        def reset(self) -> None: ...

    def __init__(
        self,
        body: Any = None,
        *,
        properties: Mapping[str, Any] | None = None,
        correlation_id: str | None = None,
        reply_to: Destination | str | None = None,
        type: str | None = None,
    ) -> None:
        self._envelope = Envelope("", _NOWHERE, 0, self._only or BodyType.NONE)
        self._envelope.properties = checked_properties(properties or {})
        self._locks = 0
        self._cursor: Any = None  # where a subclass is in reading or writing the body
        self._receipts: Settler | None = None
        self._tag = 0
        self.delivery_count = 0
        self.correlation_id, self.reply_to, self.type = correlation_id, reply_to, type
        if body is not None:
            self.body = body

    @property
    def body(self) -> Any:
        """The body as a plain value. Each read gives a new copy (MSG-16)."""
        envelope = self._sealed()
        return decode_body(envelope.body_type, envelope.body, envelope.content_type)

    @body.setter
    def body(self, value: Any) -> None:
        self._require_writable()
        envelope = self._envelope
        envelope.body_type, envelope.body, envelope.content_type = self._encode(value)
        self._cursor = None

    @property
    def body_type(self) -> BodyType:
        return self._envelope.body_type

    @property
    def content_type(self) -> str | None:
        return self._envelope.content_type

    def body_as(self, cls: type[T]) -> T | None:
        """The body as a `cls`, or None if there is none (MSG-15).

        A map or JSON body can also be read as a dataclass, or any other type that msgspec
        validates. Raises MessageFormat for a stream, and for a body of another type.
        """
        envelope = self._sealed()
        if envelope.body_type is BodyType.STREAM:
            raise MessageFormat("A stream message has no single body: read its fields.")
        try:
            if envelope.content_type == JSON and envelope.body_type is BodyType.OBJECT:
                return msgspec.json.decode(envelope.body, type=cls) if envelope.body else None
            body = self.body
            if body is None or cls is object or type(body) is cls:
                return body  # type: ignore[no-any-return]
            if envelope.body_type is BodyType.MAP:
                return msgspec.convert(body, cls)
        except msgspec.DecodeError as error:
            raise MessageFormat(f"The body cannot be read as {cls}: {error}") from None
        raise MessageFormat(f"A {envelope.body_type.name.lower()} body cannot be read as {cls}.")

    def clear_body(self) -> None:
        """Empty the body and make it writable (MSG-10)."""
        self._envelope.body = self._cursor = None
        self._locks &= ~LOCKED_BODY

    @property
    def properties(self) -> Properties:
        provided: dict[str, Any] = {}
        if self.delivery_count:
            provided["JMSXDeliveryCount"] = self.delivery_count
        if self._envelope.user is not None:
            provided["JMSXUserID"] = self._envelope.user
        writable = not self._locks & LOCKED_PROPERTIES
        return Properties(self._envelope.properties, provided, writable)

    def clear_properties(self) -> None:
        """Remove all properties and make them writable (MSG-10)."""
        self._envelope.properties = {}
        self._locks &= ~LOCKED_PROPERTIES

    @property
    def id(self) -> str | None:
        return self._envelope.id or None

    @id.setter
    def id(self, value: str | None) -> None:
        self._envelope.id = check_text_header("id", value) or ""

    @property
    def destination(self) -> Destination | None:
        destination = self._envelope.destination
        return None if destination is _NOWHERE else destination

    @destination.setter
    def destination(self, value: Destination | str | None) -> None:
        self._envelope.destination = _NOWHERE if value is None else as_destination(value)

    @property
    def persistent(self) -> bool:
        return self._envelope.persistent

    @persistent.setter
    def persistent(self, value: bool) -> None:
        self._envelope.persistent = value

    @property
    def priority(self) -> int:
        return self._envelope.priority

    @priority.setter
    def priority(self, value: int) -> None:
        self._envelope.priority = check_priority(value)

    @property
    def timestamp(self) -> float | None:
        return self._envelope.timestamp_ms / 1000 or None

    @property
    def expiration(self) -> float | None:
        """When the message expires, or None if it never does."""
        return self._envelope.expires_ms / 1000 or None

    @property
    def delivery_time(self) -> float | None:
        """The earliest time at which the message may be delivered."""
        return self._envelope.deliver_ms / 1000 or self.timestamp

    @property
    def correlation_id(self) -> str | None:
        return self._envelope.correlation_id

    @correlation_id.setter
    def correlation_id(self, value: str | None) -> None:
        self._envelope.correlation_id = check_text_header("correlation_id", value)

    @property
    def reply_to(self) -> Destination | None:
        return self._envelope.reply_to

    @reply_to.setter
    def reply_to(self, value: Destination | str | None) -> None:
        self._envelope.reply_to = None if value is None else as_destination(value)

    @property
    def user(self) -> str | None:
        """The login that sent the message, as the broker vouches (JMSXUserID)."""
        return self._envelope.user

    @property
    def redelivered(self) -> bool:
        return self.delivery_count > 1

    @property
    def session(self) -> Any:
        """The session that received the message, for sends that belong to its transaction."""
        return self._source().front

    def acknowledge(self) -> Any:
        """Acknowledge all that a "client" session has handed over, or this message alone in an
        "individual" one. Does nothing in other modes. With `waypost.aio`, await it.

        Raises IllegalState if a lost connection has already returned the message.
        """
        receipts = self._source()
        return receipts.run(receipts.acknowledge(self))

    def nack(self, reason: str | None = None, *, delay: Duration | None = None) -> Any:
        """Return the message as a failed delivery (ACK-12). With `waypost.aio`, await it.

        A `delay` replaces the destination's back-off, and lets later messages pass.
        """
        receipts = self._source()
        return receipts.run(receipts.nack(self, reason, delay))

    def reject(self, reason: str | None = None) -> Any:
        """Move the message to its dead-letter queue (ACK-12). With `waypost.aio`, await it."""
        receipts = self._source()
        return receipts.run(receipts.reject(self, reason))

    def __repr__(self) -> str:
        name = self.__class__.__name__
        try:
            body = repr(self.body)
        except MessageFormat:
            body = "<malformed>"
        shown = body if len(body) <= 80 else f"{body[:77]}..."
        return f"{name}({shown}, id={self.id!r}, properties={self.properties!r})"

    def _source(self) -> Settler:
        if self._receipts is None:
            raise IllegalState("No consumer received this message, so it has no session.")
        return self._receipts

    def _encode(self, value: Any) -> tuple[BodyType, bytes | None, str | None]:
        if self._only is None:
            return encode_body(value)
        if value is None:
            return self._only, None, None
        encoded = encode_body(value)
        if encoded[0] is not self._only:
            name = self.__class__.__name__
            raise MessageFormat(f"A {name} cannot hold this {value.__class__.__name__}.")
        return encoded

    def _sealed(self) -> Envelope:
        """The envelope, with all that has been written to the body so far."""
        return self._envelope

    def _require_writable(self) -> None:
        if self._locks & LOCKED_BODY:
            raise MessageNotWriteable("The body is read-only until clear_body().")

    # Last, because the name hides the builtin from the annotations that follow it.
    @property
    def type(self) -> str | None:
        return self._envelope.type

    @type.setter
    def type(self, value: str | None) -> None:
        self._envelope.type = check_text_header("type", value)
