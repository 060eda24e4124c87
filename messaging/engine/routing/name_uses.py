"""Tells the registry who sends and consumes through a bound name, as it hears who looks one up."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from messaging.engine.connection import Connection
from registry.definitions import Principal

_MOST_NAMES = 1000  # of one connection


class NameUses:
    def __init__(self, record: Callable[[str, Principal, str], None]) -> None:
        self._record = record
        self._names: WeakKeyDictionary[Connection, set[str]] = WeakKeyDictionary()

    def note(self, by: Principal, connection: Connection | None, name: str) -> None:
        self._record(name, by, connection.hello.peer if connection else "")
        if connection and len(names := self._names.setdefault(connection, set())) < _MOST_NAMES:
            names.add(name)

    async def repeat(self) -> None:
        """A program counts as using a name for as long as its connection lasts."""
        for connection, names in list(self._names.items()):
            for name in () if connection.closing else names:
                self._record(name, connection.principal, connection.hello.peer)
