"""The names that a selector reads from a message's headers (SEL-4, SEL-23)."""

import operator
from collections.abc import Callable
from typing import Any

import msgspec

from waypost.envelope import Envelope, dead_origin
from waypost.model.values import Long

Getter = Callable[[Envelope], Any]

# ActiveMQ's names for what Waypost does not know when it selects.
UNSUPPORTED = frozenset(
    {
        "JMSActiveMQBrokerInTime", "JMSActiveMQBrokerOutTime", "JMSActiveMQBrokerPath",
        "JMSXGroupFirstForConsumer", "JMSXProducerTXID",
    }
)  # fmt: skip


class _Redelivered(Envelope, gc=False):
    delivery_count: int = 1


def as_delivered(envelope: Envelope, count: int) -> Envelope:
    """A message as a selector has to see it for its `count`th delivery."""
    if count == 1:
        return envelope
    return _Redelivered(**msgspec.structs.asdict(envelope), delivery_count=count)


def may_read_count(selector: str | None) -> bool:
    """If not, nobody need find out how often a message has been delivered."""
    return any(name in (selector or "") for name in ("JMSRedelivered", "JMSXDeliveryCount"))


def _count(message: Envelope) -> int:
    return message.delivery_count if isinstance(message, _Redelivered) else 1


HEADERS: dict[str, Getter] = {
    "JMSDeliveryMode": lambda message: "PERSISTENT" if message.persistent else "NON_PERSISTENT",
    "JMSPriority": operator.attrgetter("priority"),
    "JMSTimestamp": lambda message: Long(message.timestamp_ms),
    "JMSMessageID": operator.attrgetter("id"),
    "JMSCorrelationID": operator.attrgetter("correlation_id"),
    "JMSType": operator.attrgetter("type"),
    "JMSXUserID": operator.attrgetter("user"),
    "JMSDestination": lambda message: str(dead_origin(message) or message.destination),
    "JMSReplyTo": lambda message: message.reply_to and str(message.reply_to),
    "JMSExpiration": lambda message: Long(message.expires_ms),
    "JMSRedelivered": lambda message: _count(message) > 1,
    "JMSXDeliveryCount": _count,
}
