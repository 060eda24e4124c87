"""How STOMP spells destinations."""

import re
from collections.abc import Callable
from urllib.parse import parse_qsl

from waypost.errors import InvalidDestination, UnsupportedOperation
from waypost.model.destinations import (
    Destination,
    Name,
    Queue,
    Temporary,
    TemporaryQueue,
    TemporaryTopic,
    Topic,
)

_PREFIXES: dict[type[Destination], str] = {
    Queue: "/queue/",
    Topic: "/topic/",
    Name: "/name/",
    TemporaryQueue: "/remote-temp-queue/",
    TemporaryTopic: "/remote-temp-topic/",
}
_ALIASES: dict[str, type[Temporary]] = {
    "/temp-queue/": TemporaryQueue,
    "/temp-topic/": TemporaryTopic,
}


def split_options(address: str) -> tuple[str, list[tuple[str, str]]]:
    """ActiveMQ's options for consumers follow a "?". Any other "?" is part of the name."""
    name, mark, options = address.partition("?consumer.")
    return name, parse_qsl(mark[1:] + options, keep_blank_values=True) if mark else []


def spell(destination: Destination) -> str:
    """The address by which any connection can reach `destination`."""
    return _PREFIXES[type(destination)] + destination.name


class AddressBook:
    """One connection's view: `/temp-queue/x` is its private alias for a temporary destination.

    `on_new` hears of each temporary at its first mention, and must see that it is created.
    """

    def __init__(self, connection_id: str, on_new: Callable[[Temporary], None]) -> None:
        self._connection_id = connection_id
        self._on_new = on_new
        self._temporaries: dict[str, Temporary] = {}
        self._aliases: dict[Destination, str] = {}
        self._last: tuple[str, Destination] = "", Queue("")  # Most senders keep to one address.

    def read(self, address: str) -> Destination:
        """The destination that an address names. One with no prefix is a queue."""
        if address != self._last[0]:
            self._last = address, self._read(address)
        return self._last[1]

    def _read(self, address: str) -> Destination:
        address = split_options(address)[0].strip()
        if option := re.search(r"\?(producer\.\w+)=", address):
            raise UnsupportedOperation(
                f"Waypost does not support the destination option {option[1]}."
            )
        if "," not in address or address.startswith(_PREFIXES[Name]):
            return self._read_one(address)
        first, *others = (self._read_one(part.strip()) for part in address.split(","))
        if not isinstance(first, Queue | Topic):
            raise InvalidDestination("A list of destinations must start with a queue or a topic.")
        names = (part.name if type(part) is type(first) else str(part) for part in (first, *others))
        return type(first)(",".join(names))

    def write(self, destination: Destination) -> str:
        """The address that this connection knows `destination` by."""
        return self._aliases.get(destination) or spell(destination)

    def _read_one(self, address: str) -> Destination:
        for cls, prefix in _PREFIXES.items():
            if address.startswith(prefix):
                return cls(address.removeprefix(prefix))
        for prefix, kind in _ALIASES.items():
            if address.startswith(prefix):
                return self._temporaries.get(address) or self._add_temporary(address, kind)
        return Queue(address)

    def _add_temporary(self, alias: str, kind: type[Temporary]) -> Temporary:
        temporary = kind(f"{self._connection_id}:{len(self._temporaries) + 1}")
        self._temporaries[alias], self._aliases[temporary] = temporary, alias
        self._on_new(temporary)
        return temporary
