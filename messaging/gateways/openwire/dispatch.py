"""Envelopes, written as deliveries to a client's consumer."""

import functools
import struct

from messaging.gateways.openwire.bodies import BARE, pack_body
from messaging.gateways.openwire.dialects import Dialect
from messaging.gateways.openwire.identifiers import (
    MESSAGE_ID,
    PRODUCER_ID,
    Id,
    pack_destination,
    pack_id,
)
from messaging.gateways.openwire.primitives import ABSENT, I32, I64, blob, pack_map, string
from messaging.gateways.openwire.replies import command
from messaging.model.clock import now_ms
from waypost.envelope import (
    DEAD_REASON,
    GROUP_ID,
    GROUP_SEQUENCE,
    JAVA_OBJECT,
    BodyType,
    Envelope,
    dead_origin,
)
from waypost.errors import MessageFormat
from waypost.model.bodies import decode_body
from waypost.model.destinations import Destination

NO_TIMES = bytes(17)  # A message ends with when it came and went, and whether it starts a group.

_ENDING = struct.Struct(">qq?i")  # those, and then the dispatch's own count of redeliveries
_MESSAGE_DISPATCH = 21
_MESSAGE_ID = bytes([1, MESSAGE_ID])
_NO_GROUP = ABSENT + I32.pack(0)
_DELIVERY = struct.Struct(">?qb")
_FRAME_START = struct.Struct(">iB5x")
_MESSAGE_START = {kind: bytes([1, kind]) + bytes(5) + ABSENT for kind in range(BARE, BARE + 6)}


class DispatchWriter:
    """Writes frames for one consumer, whose unchanging fields it encodes once."""

    def __init__(
        self, consumer: Id, destination: Destination, dialect: Dialect = Dialect.EARLIER
    ) -> None:
        self._dialect = dialect
        self._start = pack_id(consumer) + pack_destination(destination)

    @staticmethod
    def key(source: str, position: int) -> bytes:
        """A message's identity on the wire, which acknowledgements echo.

        It is not the message id, which copies share: JMSMessageID travels beside it, as text.
        """
        return _producer(source) + I64.pack(position)

    def message(
        self,
        envelope: Envelope,
        key: bytes,
        number: int,
        redeliveries: int,
        attachment: bytes = ABSENT,
        origin: Destination | None = None,
        stored_ms: int = 0,
        starts_group: bool = False,
    ) -> bytes:
        """A delivery. Raises MessageFormat if Java could not read the message."""
        kind, fields = pack_message(
            envelope,
            self._dialect,
            key + I64.pack(number),
            ABSENT,
            origin,
            attachment,
            redeliveries,
        )
        ending = _ENDING.pack(stored_ms, now_ms(), starts_group, redeliveries)
        pieces = (self._start, _MESSAGE_START[kind], *fields, ending)
        return b"".join((_FRAME_START.pack(6 + sum(map(len, pieces)), _MESSAGE_DISPATCH), *pieces))

    def nothing(self) -> bytes:
        """The end of a browse, or the answer to a pull that found no message."""
        return command(_MESSAGE_DISPATCH, self._start + ABSENT + I32.pack(0))


def pack_message(
    envelope: Envelope,
    dialect: Dialect,
    identity: bytes,
    transaction: bytes = ABSENT,
    origin: Destination | None = None,
    attachment: bytes = ABSENT,
    redeliveries: int = 0,
) -> tuple[int, tuple[bytes, ...]]:
    """Java's type of message, and its fields after the producer and before `NO_TIMES`.

    `identity` is the rest of its MessageId: a producer, that one's sequence and the broker's.
    """
    kind, content = pack_body(envelope, dialect)
    group, properties = _NO_GROUP, ABSENT
    try:
        if envelope.properties or envelope.foreign or envelope.content_type:
            group, properties = _properties(envelope, dialect)
        return kind, (
            pack_destination(envelope.destination),
            transaction,
            pack_destination(origin) if origin else ABSENT,
            _MESSAGE_ID,
            string(envelope.id),
            identity,
            ABSENT,
            group,
            string(envelope.correlation_id),
            _DELIVERY.pack(envelope.persistent, envelope.expires_ms, envelope.priority),
            pack_destination(envelope.reply_to),
            I64.pack(envelope.timestamp_ms),
            string(envelope.type),
            ABSENT if content is None else b"\1" + I32.pack(len(content)),
            content or b"",  # apart, so that a large one is copied only once
            properties,
            attachment,
            _after_attachment(redeliveries, envelope.user),
        )
    except (struct.error, UnicodeError) as error:
        raise MessageFormat(f"OpenWire cannot carry the message: {error}") from None


@functools.lru_cache(maxsize=1024)
def _producer(source: str) -> bytes:
    return pack_id(Id(PRODUCER_ID, source))


@functools.lru_cache(maxsize=1024)
def _after_attachment(redeliveries: int, user: str | None) -> bytes:
    return bytes(2) + I32.pack(redeliveries) + bytes(1 + 8) + string(user) + bytes(3)


def _properties(envelope: Envelope, dialect: Dialect) -> tuple[bytes, bytes]:
    """The group and the properties, which Java keeps apart."""
    properties = decode_body(BodyType.MAP, envelope.foreign) | envelope.properties
    if envelope.content_type not in (None, JAVA_OBJECT):
        properties["content-type"] = envelope.content_type  # where ActiveMQ puts STOMP's
    group = sequence = None
    if type(properties.get(GROUP_ID)) is str:
        group = properties.pop(GROUP_ID)
    if type(properties.get(GROUP_SEQUENCE)) is int:
        sequence = properties.pop(GROUP_SEQUENCE)
    if dead_origin(envelope):
        properties["dlqDeliveryFailureCause"] = properties.get(DEAD_REASON)
    return (
        string(group) + I32.pack(sequence or 0),
        blob(pack_map(properties, dialect) if properties else None),
    )
