"""What the broker tells of its own doings, on ActiveMQ's advisory topics."""

import enum
from collections.abc import Iterable

import msgspec

from messaging.model.reserved import ADVISORY
from registry import patterns
from waypost.errors import InvalidDestination, UnsupportedOperation
from waypost.model.destinations import Destination, Queue, TemporaryQueue, TemporaryTopic, Topic


class About(enum.StrEnum):
    """Each value is the word that ActiveMQ has in the topic's name."""

    CONNECTION = "Connection"
    DESTINATION = "Destination"
    CONSUMER = "Consumer"
    PRODUCER = "Producer"
    EXPIRED = "Expired"
    DEAD = "MessageDLQd"
    UNHEARD = "NoConsumer"


OF_MESSAGES = frozenset({About.EXPIRED, About.DEAD, About.UNHEARD})
# Only the node where one of these happens knows of it. The directory and the catalog show the rest.
PASSED_ON = OF_MESSAGES | {About.PRODUCER}

_KINDS = {Queue: "Queue", Topic: "Topic", TemporaryQueue: "TempQueue", TemporaryTopic: "TempTopic"}
_TOPICS = {
    About.CONNECTION: [ADVISORY + About.CONNECTION],
    About.DESTINATION: [ADVISORY + kind for kind in _KINDS.values()],
    **{
        about: [f"{ADVISORY}{about}.{kind}.>" for kind in ("Queue", "Topic")]
        for about in (About.CONSUMER, *PASSED_ON)
    },
}


class Event(msgspec.Struct, omit_defaults=True):
    """Something has come or gone, or something has happened to a message."""

    about: About
    id: str
    destination: Destination | None = None
    is_gone: bool = False
    connection: str = ""
    user: str = ""
    client_id: str = ""
    peer: str = ""
    message: bytes = b""  # encoded


def topic_for(about: About, destination: Destination | None) -> str:
    if destination is None:
        return ADVISORY + about
    kind = _KINDS[type(destination)]
    if about is About.DESTINATION:
        return ADVISORY + kind
    return f"{ADVISORY}{about}.{kind.removeprefix('Temp')}.{destination.name}"


def patterns_in(address: Destination) -> list[str]:
    """The topics that a consumer asks for. Raises unless it can hear something on each."""
    asked = [part.strip().removeprefix("topic://") for part in address.name.split(",")]
    for pattern in asked:
        if not pattern.startswith(ADVISORY):
            raise InvalidDestination("One consumer cannot have both advisories and other messages.")
        if not subjects([pattern]):
            raise UnsupportedOperation(f"Waypost does not publish {pattern}.")
    return asked


def subjects(asked: Iterable[str]) -> set[About]:
    return {
        about
        for pattern in asked
        for about, topics in _TOPICS.items()
        if any(patterns.overlap(pattern, topic) for topic in topics)
    }
