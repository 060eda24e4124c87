"""Advisories of temporary destinations.

The client treats a temporary destination that it was not advised of as deleted, and refuses to
reply to it. Those are the only advisories that Waypost sends.
"""

from collections.abc import Callable

from messaging.engine.session import Session
from messaging.gateways.activemq import ADVISORY_PREFIX
from messaging.gateways.openwire.commands import ConsumerInfo
from messaging.gateways.openwire.dispatch import DispatchWriter
from messaging.gateways.openwire.replies import destination_info
from messaging.model.clock import now_ms
from messaging.model.entries import TemporaryEntry
from waypost.envelope import Envelope
from waypost.model.destinations import Destination, TemporaryQueue, TemporaryTopic, Topic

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
        self, session: Session, info: ConsumerInfo, write: Callable[[bytes], None]
    ) -> None:
        self._connection = session.connection
        self._write = write
        self._frames = DispatchWriter(info.id, info.destination)
        self._names = info.destination.name.split(",")
        self._skips_own = info.no_local
        self._count = 0
        self._untold: dict[Destination, bool] = {}
        self.close = session.watch_temporaries(self._changed)

    def flush(self) -> None:
        """Call when the client reads again, before any message that may name one of these."""
        for destination, exists in self._untold.items():
            self._count += 1
            source = f"ID:{self._connection.id}"
            topic = _TOPICS[type(destination)]
            advisory = Envelope(
                f"{source}:{self._count}", topic, now_ms(), persistent=False, type="Advisory"
            )
            key = DispatchWriter.key(source, self._count)
            info = destination_info(destination, removed=not exists)
            self._write(self._frames.message(advisory, key, 0, 0, info))
        self._untold.clear()

    def _changed(self, entry: TemporaryEntry, exists: bool) -> None:
        is_wanted = _TOPICS[type(entry.destination)].name in self._names
        if not is_wanted or (self._skips_own and entry.connection == self._connection.id):
            return
        # While the client is not reading, a removal and an addition cancel out.
        if self._untold.pop(entry.destination, None) is None:
            self._untold[entry.destination] = exists
        if self._connection.writable:
            self.flush()
