"""Conventions of ActiveMQ that its OpenWire and STOMP clients share."""

import time

from waypost.conversions import convert
from waypost.destinations import Destination, Queue, Topic, parse_destination
from waypost.envelope import Envelope
from waypost.errors import InvalidDestination, JMSError, MessageFormat, UnsupportedOperation

ADVISORY_PREFIX = "ActiveMQ.Advisory."
SCHEDULED_DELAY = "AMQ_SCHEDULED_DELAY"

_REPETITIONS = ("AMQ_SCHEDULED_REPEAT", "AMQ_SCHEDULED_CRON", "AMQ_SCHEDULER_ACTION")
_MAX_MS = 2**53


def now_ms() -> int:
    """The time, for a message whose sender gave none."""
    return time.time_ns() // 1_000_000


def apply_schedule(envelope: Envelope) -> None:
    """Turn `AMQ_SCHEDULED_DELAY` into a delivery time, and refuse the rest of the scheduler.

    As in ActiveMQ, the property is used up and the time to live starts when the delay ends.
    A period means nothing without a repeat count, so it stays an ordinary property.
    """
    properties = envelope.properties
    for name in _REPETITIONS:
        if properties.get(name) not in (None, 0, "0", ""):
            raise UnsupportedOperation(f"Waypost does not support {name}, only {SCHEDULED_DELAY}.")
    value = properties.pop(SCHEDULED_DELAY, None)
    if value is None:
        return
    try:
        delay_ms = convert(value, "long")
    except JMSError as error:
        raise MessageFormat(f"{SCHEDULED_DELAY} must be whole milliseconds. {error}") from None
    if delay_ms > 0:
        envelope.deliver_ms = min(now_ms() + delay_ms, _MAX_MS)
        if envelope.expires_ms:
            envelope.expires_ms = min(envelope.expires_ms + delay_ms, _MAX_MS)


def members(destination: Destination) -> list[Destination]:
    """What a consumer of `destination` listens to: itself, or each part of `A,topic://B`."""
    if not isinstance(destination, Queue | Topic):
        return [destination]
    names = filter(None, map(str.strip, destination.name.split(",")))
    parts = list(dict.fromkeys(parse_destination(name, type(destination)) for name in names))
    if not parts:
        raise InvalidDestination("A destination needs a name.")
    return parts
