"""Passes on the advisories that only this node can know of. With no listener it does nothing."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.connection import Connection
from messaging.engine.routing.addresses import Addresses
from messaging.engine.routing.routes import Placement
from messaging.model import advisories, lanes
from messaging.model.advisories import About, Event
from messaging.model.entries import Entry, ListenerEntry
from registry import patterns
from registry.definitions import Right
from waypost.envelope import Envelope, decode, encode
from waypost.errors import WaypostError
from waypost.model.destinations import Destination, Queue, Topic


class Advisor:
    def __init__(self, cluster: Cluster, addresses: Addresses) -> None:
        self.listeners = cluster.directory.listeners  # on all nodes
        self.hearing: dict[str, Callable[[Event], None]] = {}  # this node's listeners, by id
        self._cluster = cluster
        self._addresses = addresses
        self._producers: dict[str, tuple[Connection, Destination]] = {}
        cluster.notices.on_advice = self._hear
        cluster.directory.watchers.append(self._entry_changed)

    def topic_among(self, asked: Iterable[str], event: Event) -> Topic | None:
        """The topic on which these patterns hear an event. A former name is as good (EXT-24)."""
        catalog, spellings = self._cluster.catalog, [event.destination]
        if isinstance(named := event.destination, Queue | Topic) and (
            found := catalog.find(named.kind, named.name)
        ):
            spellings += map(type(named), catalog.physical_names(found))
        topics = (advisories.topic_for(event.about, each) for each in spellings)
        return next((Topic(t) for t in topics if any(patterns.matches(p, t) for p in asked)), None)

    def add_producer(self, connection: Connection, address: Destination) -> str:
        """Returns the id by which to remove it."""
        self._producers[its_id := self._cluster.new_id()] = connection, address
        if self.listeners:
            self._tell_of_producer(its_id, self.listeners.values())
        return its_id

    def remove_producer(self, its_id: str) -> None:
        del self._producers[its_id]
        if self.listeners:
            gone = Event(About.PRODUCER, its_id, is_gone=True)
            self._cluster.notices.advise(self.listeners.values(), gone)

    def buried(self, about: About, source: Destination, message: Envelope) -> None:
        """A message has expired, or become a dead letter."""
        event = Event(about, message.id, source)
        if listeners := self._listening_for(event, self.listeners.values()):
            event.message = encode(replace(message, body=None, amqp=None))
            self._cluster.notices.advise(listeners, event)

    def stored(self, runs: Iterable[tuple[Placement, list[bytes]]]) -> None:
        """As in ActiveMQ, only a message that is not persistent is told of as unheard."""
        unheard: dict[tuple[Destination, str], tuple[bytes, list[ListenerEntry]]] = {}
        heard: set[tuple[Destination, str]] = set()
        for placement, payloads in runs:
            event = Event(About.UNHEARD, "", placement.destination)
            if listeners := self._listening_for(event, self.listeners.values()):
                is_heard = self._is_heard(placement)
                for payload in payloads:
                    key = placement.destination, (message := decode(payload)).id
                    if is_heard or message.persistent or message.deliver_ms:
                        heard.add(key)
                    else:
                        unheard[key] = payload, listeners
        for (source, its_id), (payload, listeners) in unheard.items():
            if (source, its_id) not in heard:
                event = Event(About.UNHEARD, its_id, source, message=payload)
                self._cluster.notices.advise(listeners, event)

    def _is_heard(self, placement: Placement) -> bool:
        if placement.lanes and lanes.is_queue(placement.lanes[0]) and not placement.queue:
            return placement.lanes[0] in self._cluster.directory.consumers
        return bool(placement.direct) or not all(map(lanes.is_history, placement.lanes))

    def _listening_for(self, event: Event, among: Iterable[ListenerEntry]) -> list[ListenerEntry]:
        return [entry for entry in among if self.topic_among(entry.topics, event)]

    def _tell_of_producer(self, its_id: str, among: Iterable[ListenerEntry]) -> None:
        connection, address = self._producers[its_id]
        with suppress(WaypostError):  # It can send nowhere at present.
            for member in self._addresses.members(address, connection.principal, Right.SEND):
                event = Event(About.PRODUCER, its_id, member.destination, connection=connection.id)
                self._cluster.notices.advise(self._listening_for(event, among), event)

    def _entry_changed(self, entry: Entry, exists: bool) -> None:
        if exists and isinstance(entry, ListenerEntry):
            for its_id in list(self._producers):
                self._tell_of_producer(its_id, [entry])

    def _hear(self, listeners: list[str], event: Event) -> None:
        for hear in filter(None, map(self.hearing.get, listeners)):
            hear(event)
