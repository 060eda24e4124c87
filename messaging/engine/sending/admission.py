"""The checks and stamps that every message gets on its way in."""

from messaging.model import limits
from messaging.model.scheduling import apply_schedule
from waypost.envelope import (
    BROKER_PREFIX,
    DEAD_DELIVERIES,
    Envelope,
    encode,
)
from waypost.errors import (
    IllegalArgument,
    MessageFormat,
    MessageTooLarge,
    ResourceAllocation,
)
from waypost.model.values import type_name

_PLAIN_TYPES = frozenset({str, bool, float, type(None)})


def admit(envelope: Envelope, user: str | None, by_amqp: bool = False) -> None:
    """Check a message. With `user`, stamp it (MSG-7) and strip what only the broker may set."""
    if not 0 <= envelope.priority <= 9:
        raise IllegalArgument(f"Priority must be from 0 to 9, not {envelope.priority}.")
    if not envelope.id.startswith("ID:"):
        raise IllegalArgument('A message id must start with "ID:".')
    if not -(1 << 63) <= envelope.timestamp_ms < 1 << 63:
        raise IllegalArgument("A message's timestamp must fit a JMS long.")
    if envelope.expires_ms or envelope.deliver_ms:
        if envelope.expires_ms < 0 or envelope.deliver_ms < 0:
            raise IllegalArgument("Expiry and delivery times cannot be negative.")
        envelope.expires_ms = min(envelope.expires_ms, limits.LATEST_TIME_MS)
        envelope.deliver_ms = min(envelope.deliver_ms, limits.LATEST_TIME_MS)
    if user is not None:
        envelope.user = user
        if not by_amqp:  # AMQP consumers get this unread, so only their gateway can vouch for it.
            envelope.amqp = None
    if envelope.properties:
        reserved = False
        for name, value in envelope.properties.items():
            if type(value) not in _PLAIN_TYPES and (kind := type_name(value)) in ("char", "bytes"):
                raise MessageFormat(f"Property {name!r} cannot hold a value of type {kind}.")
            if name.startswith(BROKER_PREFIX):
                reserved = True
                if user is None:
                    _check_broker_property(name, value)
        if user is not None:
            if reserved:
                envelope.properties = own_properties(envelope)
            apply_schedule(envelope)


def _check_broker_property(name: str, value: object) -> None:
    """An import brings these along, and whatever reads them relies on their types."""
    wanted = "int" if name == DEAD_DELIVERIES else "string"
    if type_name(value) != wanted:
        raise MessageFormat(f"Property {name!r} is the broker's own, and must be of type {wanted}.")


def own_properties(envelope: Envelope) -> dict[str, object]:
    return {k: v for k, v in envelope.properties.items() if not k.startswith(BROKER_PREFIX)}


def pack(envelope: Envelope) -> bytes:
    try:
        return encode(envelope)
    except (UnicodeEncodeError, OverflowError) as error:
        raise MessageFormat(f"A header or property cannot be stored: {error}.") from None


def check_size(envelope: Envelope, size: int) -> None:
    if size > limits.MESSAGE_BYTES:
        raise MessageTooLarge(f"The message is {size} bytes; the limit is {limits.MESSAGE_BYTES}.")
    headers = size - len(envelope.body or b"") - len(envelope.amqp or b"")
    if headers > limits.HEADER_BYTES:
        raise MessageTooLarge(
            f"Headers and properties are {headers} bytes; the limit is {limits.HEADER_BYTES}."
        )


def check_transaction(messages: int, size: int) -> None:
    if messages > limits.TRANSACTION_MESSAGES or size > limits.TRANSACTION_BYTES:
        raise ResourceAllocation(
            f"A transaction may hold {limits.TRANSACTION_MESSAGES} messages and "
            f"{limits.TRANSACTION_BYTES} bytes."
        )


def check_fan_out(copies: int, offers: int) -> None:
    """The store serves nobody else during one send, however many lanes its messages reach."""
    if copies > limits.COPIES or offers > limits.OFFERS:
        raise ResourceAllocation(
            f"One batch or transaction may make {limits.COPIES:,} copies of messages in queues and "
            f"subscriptions, out of {limits.OFFERS:,} that selectors are asked about. Send fewer "
            "messages at a time."
        )
