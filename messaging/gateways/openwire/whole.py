"""Between two Waypost brokers a message travels whole, as the body of a bytes message.

OpenWire's own form has no place for some of it, such as that a body is a JSON object.
"""

import msgspec
from msgspec.structs import replace

from waypost.envelope import BodyType, Envelope, decode, encode
from waypost.errors import MessageFormat
from waypost.model.destinations import Destination

# Options of the handshake: a server's, and a bridge's.
IS_OFFERED, IS_WANTED = "WaypostServesWholeMessages", "WaypostWantsWholeMessages"


def wrap(message: Envelope, destination: Destination) -> Envelope:
    body = encode(replace(message, amqp=None))
    return Envelope(message.id, destination, message.timestamp_ms, BodyType.BYTES, body)


def unwrap(wrapped: Envelope) -> Envelope:
    try:
        message: Envelope = decode(wrapped.body or b"")
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MessageFormat(f"The message is malformed: {error}") from None
    return replace(message, destination=wrapped.destination, amqp=None)
