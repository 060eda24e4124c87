"""Conventions of ActiveMQ that its OpenWire and STOMP clients share."""

from messaging.engine.clock import now_ms
from waypost.conversions import convert
from waypost.destinations import Destination
from waypost.envelope import Envelope
from waypost.errors import JMSError, MessageFormat, UnsupportedOperation

ADVISORY_PREFIX = "ActiveMQ.Advisory."
SCHEDULED_DELAY = "AMQ_SCHEDULED_DELAY"

_REPETITIONS = ("AMQ_SCHEDULED_REPEAT", "AMQ_SCHEDULED_CRON", "AMQ_SCHEDULER_ACTION")
_MAX_MS = 2**53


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


def refuse_advisories(destination: Destination) -> None:
    """A consumer of one of ActiveMQ's advisory topics would otherwise wait for ever."""
    if ADVISORY_PREFIX in destination.name:
        raise UnsupportedOperation(f"Waypost does not publish {destination.name}.")
