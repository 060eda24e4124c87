"""When a message is due and when it expires, from the ways in which other clients say so."""

from messaging.model import limits
from messaging.model.clock import now_ms
from waypost.envelope import Envelope
from waypost.errors import JMSError, MessageFormat, UnsupportedOperation
from waypost.model.conversions import convert

_SCHEDULED_DELAY = "AMQ_SCHEDULED_DELAY"
_REPETITIONS = ("AMQ_SCHEDULED_REPEAT", "AMQ_SCHEDULED_CRON", "AMQ_SCHEDULER_ACTION")
_SCHEDULING = frozenset({_SCHEDULED_DELAY, *_REPETITIONS})
_CLEAR_SKEW_MS = 5000  # less may be the message's time on its way


def by_our_clock(moment_ms: int, timestamp_ms: int) -> int:
    """A client adds a time to live or a delay to its clock. If that is far off, ours counts."""
    skew_ms = now_ms() - timestamp_ms
    is_skewed = abs(skew_ms) > _CLEAR_SKEW_MS and 0 < timestamp_ms < moment_ms
    return moment_ms + skew_ms if is_skewed else moment_ms


def apply_schedule(envelope: Envelope) -> None:
    """Turn ActiveMQ's `AMQ_SCHEDULED_DELAY` into a delivery time, and refuse its repetitions.

    As in ActiveMQ, the property is used up and the time to live starts when the delay ends.
    A period means nothing without a repeat count, so it stays an ordinary property.
    """
    properties = envelope.properties
    if _SCHEDULING.isdisjoint(properties):
        return
    for name in _REPETITIONS:
        if properties.get(name) not in (None, 0, "0", ""):
            raise UnsupportedOperation(f"Waypost does not support {name}, only {_SCHEDULED_DELAY}.")
    try:
        value = properties.get(_SCHEDULED_DELAY)
        delay_ms = 0 if value is None else convert(value, "long")
    except JMSError as error:
        raise MessageFormat(f"{_SCHEDULED_DELAY} must be whole milliseconds. {error}") from None
    properties.pop(_SCHEDULED_DELAY, None)
    if delay_ms > 0:
        envelope.deliver_ms = min(now_ms() + delay_ms, limits.LATEST_TIME_MS)
        if envelope.expires_ms:
            envelope.expires_ms = min(envelope.expires_ms + delay_ms, limits.LATEST_TIME_MS)
