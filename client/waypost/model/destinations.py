"""Addresses of queues and topics. Making one only wraps a name (NAME-13)."""

from typing import ClassVar

import msgspec

from waypost.errors import InvalidDestination


class _Address(msgspec.Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    name: str

    kind: ClassVar[str]

    def __str__(self) -> str:
        return f"{self.kind}://{self.name}"


class Queue(_Address, frozen=True, tag=0):
    """A queue, by its physical name."""

    kind = "queue"


class Topic(_Address, frozen=True, tag=1):
    """A topic, by its physical name. A subscriber may use the wildcards `*` and `>`."""

    kind = "topic"


class TemporaryQueue(_Address, frozen=True, tag=2):
    """A queue that ends with the connection that made it."""

    kind = "temp-queue"


class TemporaryTopic(_Address, frozen=True, tag=3):
    """A topic that ends with the connection that made it."""

    kind = "temp-topic"


class Name(_Address, frozen=True, tag=4):
    """Whatever a registry name is bound to at the time: senders and consumers follow a rebind."""

    kind = "name"


Temporary = TemporaryQueue | TemporaryTopic
Destination = Queue | Topic | TemporaryQueue | TemporaryTopic | Name

# The bound name from which this program last got each topic. A durable subscription tells the
# broker, which then knows that the program will follow a rebind of that name when it restarts.
LOOKED_UP: dict[Destination, str] = {}

_BY_KIND: dict[str, type[Destination]] = {
    cls.kind: cls for cls in (Queue, Topic, TemporaryQueue, TemporaryTopic, Name)
}


def parse_destination(text: str, default: type[Destination] = Queue) -> Destination:
    """Read the `kind://name` form that `str()` gives. A bare name takes the `default` type."""
    kind, separator, name = text.partition("://")
    if separator and kind in _BY_KIND:
        return _BY_KIND[kind](name)
    return default(text)


def as_destination(value: Destination | str) -> Destination:
    """What a caller gave as a destination: a `str` is a registry name."""
    if isinstance(value, _Address) and isinstance(value.name, str):
        return value
    if isinstance(value, str):
        return Name(value)
    raise InvalidDestination(f"{value!r} is not a queue, a topic or a bound name.")
