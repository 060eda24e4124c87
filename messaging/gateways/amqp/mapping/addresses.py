"""What an AMQP address stands for, and how a destination is spelt as one."""

from collections.abc import Callable
from typing import Any

from registry import patterns
from registry.definitions import Kind
from waypost.model.destinations import (
    Destination,
    Queue,
    TemporaryQueue,
    TemporaryTopic,
    Topic,
    parse_destination,
)

# The annotations in which JMS clients give the kind of `to` and of `reply-to`, by these numbers.
TO_KIND, REPLY_KIND = "x-opt-jms-dest", "x-opt-jms-reply-to"
KIND_NUMBERS: dict[type, int] = {Queue: 0, Topic: 1, TemporaryQueue: 2, TemporaryTopic: 3}

_SEPARATOR = "::"  # in Artemis's `address::queue`


def kind_by_annotation(number: Any) -> Kind | None:
    return "queue" if number in (0, 2) else "topic" if number in (1, 3) else None


def kind_by_capabilities(capabilities: list[str]) -> Kind | None:
    if "topic" in capabilities or "temporary-topic" in capabilities:
        return "topic"
    return "queue" if "queue" in capabilities or "temporary-queue" in capabilities else None


class Addresses:
    """`interpret` gives what exists under a name, of a kind if one is asked for."""

    def __init__(self, interpret: Callable[[str, Kind | None], Destination | None]) -> None:
        self._interpret = interpret

    def read(self, address: str, kind: Kind | None) -> Destination:
        """One that names nothing is a queue, unless `kind` or a wildcard says otherwise."""
        if (spelt := parse_destination(address)).name != address:
            return spelt
        if found := self._interpret(address, kind):
            return found
        if address.startswith(("/queue/", "/topic/")):  # as STOMP writes them
            return (Queue if address.startswith("/queue/") else Topic)(address.split("/", 2)[2])
        if address == "#" or address.endswith(".#"):  # Artemis's wildcard
            address = address[:-1] + ">"
        if kind == "topic" or (kind is None and patterns.is_wildcard(address)):
            return Topic(address)
        return Queue(address.rpartition(_SEPARATOR)[2])

    def read_subscription(self, address: str, kind: Kind | None) -> tuple[Destination, str] | None:
        """The topic and the subscription, if this is Artemis's `topic::subscription`."""
        topic, separator, name = address.partition(_SEPARATOR)
        if not separator or self._interpret(address, None):
            return None
        if kind == "topic" or (self._interpret(topic, "topic") and not self._is_queue(name)):
            return self.read(topic, "topic"), name
        return None

    def write(self, destination: Destination) -> str:
        """The bare name, wherever a client that knows no kinds would get back here by it."""
        name, kind = destination.name, type(destination)
        is_plain = kind is Queue or (kind is Topic and not self._is_queue(name))
        return name if is_plain else str(destination)

    def _is_queue(self, name: str) -> bool:
        return isinstance(self._interpret(name, "queue"), Queue)
