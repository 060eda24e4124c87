"""Conventions of ActiveMQ that its OpenWire and STOMP clients share."""

from messaging.model.delivery import Delivery
from registry import patterns
from waypost.envelope import Envelope, dead_origin
from waypost.errors import UnsupportedOperation
from waypost.model.destinations import Destination, Queue, Topic

ADVISORY_PREFIX = "ActiveMQ.Advisory."


def refuse_advisories(destination: Destination) -> None:
    """A consumer of one of ActiveMQ's advisory topics would otherwise wait for ever."""
    if ADVISORY_PREFIX in destination.name:
        raise UnsupportedOperation(f"Waypost does not publish {destination.name}.")


def as_shown(delivery: Delivery) -> tuple[Envelope, Destination | None]:
    """A delivery's message, and its original destination if it is not where it was sent.

    A virtual topic's copy has its queue as its destination (EXT-15).
    """
    envelope, source = delivery.envelope(), delivery.settings
    origin = dead_origin(envelope)
    is_fed = type(envelope.destination) is Topic and source.kind == "queue"
    if is_fed and patterns.virtual_topic_of(source.name):
        origin, envelope.destination = envelope.destination, Queue(source.name)
    return envelope, origin
