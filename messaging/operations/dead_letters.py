"""Where a dead letter came from. It holds its origin by id, so renames do not mislead (EXT-24)."""

import re

from messaging.model import lanes
from messaging.operations import backlogs
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from registry.catalog import Catalog
from waypost.envelope import (
    DEAD_QUEUE,
    DEAD_REASON,
    DEAD_SUBSCRIPTION,
    DEAD_TOPIC,
    Envelope,
    dead_origin,
)
from waypost.model.destinations import Destination, Queue, Topic

_VARYING = re.compile(r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4,12})+\b|\b[0-9a-fA-F]{16,}\b|\d+")


def sent_to(known: Catalog, envelope: Envelope) -> Destination:
    """Where a message was sent, before any move to a dead-letter queue, by its present name."""
    origin, properties = dead_origin(envelope), envelope.properties
    if not isinstance(origin, Queue | Topic):
        return origin or envelope.destination
    uid = str(properties.get(DEAD_TOPIC) or str(properties.get(DEAD_QUEUE, ""))[1:])
    # By name only if the destination is gone, or the message came from another broker.
    found = known.by_uid.get(uid) or known.find(origin.kind, origin.name)
    return Backlog(found).destination if found else origin


def origin_of(known: Catalog, envelope: Envelope) -> str:
    """Where a dead letter failed: a subscription's id, or `queue://name`. Empty for others."""
    if dead_origin(envelope) is None:
        return ""
    return str(envelope.properties.get(DEAD_SUBSCRIPTION) or sent_to(known, envelope))


def lane_of(known: Catalog, origin: str) -> str:
    """A queue's address as its lane, which a rename leaves alone. Other origins stay."""
    kind, _, name = origin.partition("://")
    queue = known.find("queue", name) if kind == "queue" else None
    return lanes.of_queue(queue.uid) if queue else origin


def place_of(caller: Caller, origin: str) -> Backlog:
    """The queue or subscription that `origin_of` names."""
    kind, _, name = origin.partition("://")
    if kind == "queue":
        return backlogs.find(caller, name, "queue")
    return backlogs.by_key(caller, origin)


def reason_of(envelope: Envelope) -> str:
    return str(envelope.properties.get(DEAD_REASON) or "").strip().partition("\n")[0][:200].strip()


def cause_of(envelope: Envelope) -> str:
    """The first line of a dead letter's reason, with `#` for the numbers and ids in it."""
    return _VARYING.sub("#", reason_of(envelope)) or "No reason was given."
