"""Conventions of ActiveMQ that its OpenWire and STOMP clients share."""

import msgspec

from messaging.model import lanes
from messaging.model.advisories import About, Event
from messaging.model.delivery import Delivery
from registry import patterns
from waypost.envelope import Envelope, dead_origin
from waypost.model.destinations import Destination, Queue, Topic


def event_in(advisory: Envelope) -> Event:
    return msgspec.msgpack.decode(advisory.foreign or b"", type=Event)


def as_shown(delivery: Delivery) -> tuple[Envelope, Destination | None]:
    """A delivery's message, and its original destination if it is not where it was sent.

    A virtual topic's copy has its queue as its destination (EXT-15).
    """
    envelope, source = delivery.envelope(), delivery.settings
    if delivery.lane == lanes.ADVISORIES:
        event = event_in(envelope)
        return envelope, event.destination if event.about is About.UNHEARD else None
    origin = dead_origin(envelope)
    is_fed = type(envelope.destination) is Topic and source.kind == "queue"
    if is_fed and patterns.virtual_topic_of(source.name):
        origin, envelope.destination = envelope.destination, Queue(source.name)
    return envelope, origin
