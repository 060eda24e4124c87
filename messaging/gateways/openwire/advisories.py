"""Advisories of temporary destinations.

The client treats a temporary destination that it was not advised of as deleted, and refuses to
reply to it. Those are the only advisories that Waypost sends.
"""

from collections.abc import Callable

from messaging.engine.clock import now_ms
from messaging.engine.connection import Connection
from messaging.engine.entries import Entry, TemporaryEntry
from messaging.gateways.activemq import ADVISORY_PREFIX
from messaging.gateways.openwire.commands import ConsumerInfo
from messaging.gateways.openwire.dispatch import Dispatcher
from messaging.gateways.openwire.replies import destination_info
from waypost.destinations import Destination, TemporaryQueue, TemporaryTopic, Topic
from waypost.envelope import Envelope

_TOPICS: dict[type[Destination], Topic] = {
    TemporaryQueue: Topic(ADVISORY_PREFIX + "TempQueue"),
    TemporaryTopic: Topic(ADVISORY_PREFIX + "TempTopic"),
}


def is_wanted(info: ConsumerInfo) -> bool:
    """Whether a consumer asks for these advisories and nothing else."""
    asked = {Topic(name) for name in info.destination.name.split(",")}
    return isinstance(info.destination, Topic) and asked <= set(_TOPICS.values())


class Advisories:
    """Tells one consumer of every temporary destination on any node, until it is closed."""

    def __init__(
        self, connection: Connection, info: ConsumerInfo, write: Callable[[bytes], None]
    ) -> None:
        self._connection = connection
        self._write = write
        self._dispatcher = Dispatcher(info.id, info.destination)
        self._names = info.destination.name.split(",")
        self._skips_own = info.no_local
        self._count = 0
        self._untold: dict[Destination, bool] = {}
        directory = connection.node.directory
        for entry in directory.temporaries.values():
            self._changed(entry, True)
        self._watcher = lambda entry, exists: connection.tell(self._changed, entry, exists)
        directory.watchers.append(self._watcher)

    def close(self) -> None:
        self._connection.node.directory.watchers.remove(self._watcher)

    def flush(self) -> None:
        """Call when the client reads again, before any message that may name one of these."""
        for destination, exists in self._untold.items():
            self._count += 1
            source = f"ID:{self._connection.id}"
            topic = _TOPICS[type(destination)]
            advisory = Envelope(
                f"{source}:{self._count}", topic, now_ms(), persistent=False, type="Advisory"
            )
            key = Dispatcher.key(source, self._count)
            info = destination_info(destination, removed=not exists)
            self._write(self._dispatcher.message(advisory, key, 0, 0, info))
        self._untold.clear()

    def _changed(self, entry: Entry, exists: bool) -> None:
        if (
            not isinstance(entry, TemporaryEntry)
            or _TOPICS[type(entry.destination)].name not in self._names
            or (self._skips_own and entry.connection == self._connection.id)
        ):
            return
        # While the client is not reading, a removal and an addition cancel out.
        if self._untold.pop(entry.destination, None) is None:
            self._untold[entry.destination] = exists
        if self._connection.writable:
            self.flush()
