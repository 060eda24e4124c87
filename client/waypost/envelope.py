"""A message as it travels and as it is stored.

The field order is the stored format: add fields at the end, with a default, and never reorder.
"""

import enum
from typing import Any

import msgspec

from waypost.model.destinations import Destination, parse_destination
from waypost.model.values import pack_extension, unpack_extension


class BodyType(enum.IntEnum):
    """What `Envelope.body` holds."""

    NONE = 0
    TEXT = 1  # UTF-8, with the "surrogatepass" handler because Java strings may be ill-formed
    BYTES = 2
    MAP = 3  # a MessagePack map of typed values
    STREAM = 4  # a MessagePack array of typed values
    OBJECT = 5  # opaque; `content_type` says what it is


JSON = "application/json"
JAVA_OBJECT = "application/x-java-serialized-object"

GROUP_ID = "JMSXGroupID"
GROUP_SEQUENCE = "JMSXGroupSeq"
DUPLICATE_ID = "_AMQ_DUPL_ID"
REQUEST_ERROR = "WaypostError"  # marks a reply as a worker's report of why a request failed

# The broker sets these on a dead or expired message, and strips them from what clients send.
BROKER_PREFIX = "JMS_Waypost"
DEAD_ORIGIN = "JMS_WaypostOrigin"  # where it was sent, as "queue://orders"
DEAD_SUBSCRIPTION = "JMS_WaypostSubscription"  # the id of the subscription where it failed
DEAD_QUEUE = "JMS_WaypostQueue"  # or the id of the queue, which a rename leaves alone
DEAD_TOPIC = "JMS_WaypostTopic"  # beside a subscription's id, that of the topic it was sent to
DEAD_REASON = "JMS_WaypostReason"
DEAD_DELIVERIES = "JMS_WaypostDeliveries"


class Envelope(msgspec.Struct, array_like=True, gc=False):
    """Headers, properties and an encoded body. Times are epoch milliseconds; 0 means unset."""

    id: str
    destination: Destination
    timestamp_ms: int
    body_type: BodyType = BodyType.NONE
    body: bytes | None = None
    properties: dict[str, Any] = {}
    persistent: bool = True
    priority: int = 4
    expires_ms: int = 0
    deliver_ms: int = 0
    correlation_id: str | None = None
    reply_to: Destination | None = None
    type: str | None = None
    content_type: str | None = None
    user: str | None = None  # JMSXUserID; the broker overwrites it
    foreign: bytes | None = None  # what a gateway keeps to give its own clients the message intact
    cause: str | None = None  # the id of the message that was being handled when this one was sent
    amqp: bytes | None = None  # what it takes, with `body`, to restore an AMQP sender's encoding


def dead_origin(envelope: Envelope) -> Destination | None:
    """Where a dead or expired message had been sent, by the name of that time."""
    origin = envelope.properties.get(DEAD_ORIGIN)
    return parse_destination(origin) if isinstance(origin, str) else None


encode = msgspec.msgpack.Encoder(enc_hook=pack_extension).encode
decode = msgspec.msgpack.Decoder(Envelope, ext_hook=unpack_extension).decode
