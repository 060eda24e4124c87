"""Advisories as ActiveMQ's client takes them: bare messages, each with a command attached."""

from collections.abc import Callable

from msgspec.structs import replace

from messaging.engine.session import Session
from messaging.gateways.activemq import event_in
from messaging.gateways.openwire import identifiers, infos
from messaging.gateways.openwire.commands import ConsumerInfo
from messaging.gateways.openwire.dialects import Dialect
from messaging.gateways.openwire.dispatch import NO_TIMES, DispatchWriter, pack_message
from messaging.gateways.openwire.identifiers import Id
from messaging.gateways.openwire.primitives import ABSENT
from messaging.gateways.openwire.replies import nested
from messaging.model.advisories import About, Event
from messaging.model.clock import now_ms
from messaging.model.entries import TemporaryEntry
from messaging.model.reserved import ADVISORY
from waypost.envelope import BodyType, Envelope, decode
from waypost.model.destinations import Destination, TemporaryQueue, TemporaryTopic, Topic

_TOPICS: dict[type[Destination], Topic] = {
    TemporaryQueue: Topic(ADVISORY + "TempQueue"),
    TemporaryTopic: Topic(ADVISORY + "TempTopic"),
}


def for_java(advisory: Envelope, dialect: Dialect) -> tuple[Envelope, bytes]:
    """One of the engine's advisories, and its attachment."""
    event, plain = event_in(advisory), replace(advisory, foreign=None)
    if event.about is About.UNHEARD:
        return plain, ABSENT
    bare = replace(plain, body_type=BodyType.NONE, body=None, content_type=None)
    return bare, nested(*_command_for(event, dialect))


def _command_for(event: Event, dialect: Dialect) -> tuple[int, bytes]:
    if event.message:
        kind, fields = pack_message(
            decode(event.message), dialect, DispatchWriter.key("", 0) + bytes(8)
        )
        return kind, b"".join((ABSENT, *fields, NO_TIMES))
    if event.about is About.DESTINATION and event.destination:
        return infos.DESTINATION, infos.destination(event.destination, is_gone=event.is_gone)
    if event.destination is None:
        it = Id(identifiers.CONNECTION_ID, event.id)
        added = infos.CONNECTION, infos.connection(it, event.client_id, event.user, peer=event.peer)
    elif event.about is About.CONSUMER:
        it = Id(identifiers.CONSUMER_ID, event.connection, 0, int(event.id.partition(".")[2]))
        added = infos.CONSUMER, infos.consumer(it, event.destination)
    else:
        it = Id(identifiers.PRODUCER_ID, event.connection, 0, int(event.id.partition(".")[2]))
        added = infos.PRODUCER, infos.producer(it, event.destination)
    return (infos.REMOVE, infos.removal(it)) if event.is_gone else added


def is_of_temporaries(info: ConsumerInfo) -> bool:
    """Whether a consumer asks for nothing else, as the client's own does on each connection."""
    asked = {Topic(name) for name in info.destination.name.split(",")}
    return isinstance(info.destination, Topic) and asked <= set(_TOPICS.values())


class TemporariesFeed:
    """Tells one consumer of every temporary destination on any node, until it is closed.

    The client refuses to reply to one that it was not advised of. So these advisories wait for no
    credit, and go ahead of any message that may name one.
    """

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
            info = nested(infos.DESTINATION, infos.destination(destination, is_gone=not exists))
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
