"""A consumer of advisory topics (EXT-25). It hears only of what its user may see."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from messaging.engine.cluster import presence
from messaging.engine.cluster.cluster import Cluster
from messaging.engine.connection import Connection
from messaging.engine.delivery.consumer import Consumer
from messaging.engine.delivery.feed import Feed
from messaging.engine.routing.addresses import Addresses, physical
from messaging.engine.routing.advisor import Advisor
from messaging.model import advisories, lanes, limits, tickets
from messaging.model.advisories import About, Event
from messaging.model.clock import Clock
from messaging.model.delivery import Delivery
from messaging.model.entries import (
    ConnectionEntry,
    ConsumerEntry,
    Entry,
    ListenerEntry,
    SubscriptionEntry,
    TemporaryEntry,
)
from registry.definitions import Definition, Right
from waypost.envelope import JSON, BodyType, Envelope, decode, encode
from waypost.errors import ResourceAllocation, UnsupportedOperation
from waypost.model.destinations import Destination, Temporary, Topic
from waypost.selectors import compile_selector
from waypost.wire.frames import ConsumerSpec

_SETTINGS = Definition("", "topic", "ActiveMQ.Advisory", max_deliveries=0)
_COUNTS = {About.CONSUMER: "consumerCount", About.PRODUCER: "producerCount"}


class Advice:
    """To its session it is as `Feeds` is. What exists when it opens is told first."""

    def __init__(
        self,
        cluster: Cluster,
        addresses: Addresses,
        advisor: Advisor,
        clock: Clock,
        consumer: Consumer,
        connection: Connection,
        spec: ConsumerSpec,
    ) -> None:
        if spec.subscription is not None or connection.hello.is_call:
            raise UnsupportedOperation(
                "Advisories are not stored, so they take a plain subscriber that stays connected."
            )
        self.consumer = consumer
        self.on_closed: Callable[[], object] = lambda: None
        self._cluster, self._addresses, self._advisor = cluster, addresses, advisor
        self._clock, self._connection = clock, connection
        self._id = cluster.new_id()
        self._topics = advisories.patterns_in(spec.destination)
        self._subjects = advisories.subjects(self._topics)
        self._selector = compile_selector(spec.selector, coerce=spec.coerce)
        self._told: dict[str, list[tuple[Topic, Event]]] = {}  # of what exists, by id
        self._producers: dict[str, list[Event]] = {}  # on all nodes, visible or not
        self._counts: Counter[Topic] = Counter()
        self._number = clock.now_ms() * 1000
        self._is_open = False
        consumer.detach, consumer.on_back_off = self.close, lambda *_: None

    async def open(self) -> None:
        cluster = self._cluster
        await cluster.sync_all()
        self._advisor.hearing[self._id] = self._hear
        cluster.directory.watchers.append(self._entry_changed)
        self._is_open = True
        self.review()
        if self._subjects & {About.CONNECTION, *advisories.PASSED_ON}:
            entry = ListenerEntry(id=self._id, node=cluster.node_id, topics=tuple(self._topics))
            await cluster.amend(lambda amendment: amendment.put.append(entry))

    async def close(self) -> None:
        await self.release()
        self.on_closed()

    async def release(self) -> list[Feed]:
        if self._is_open:
            self._is_open = False
            del self._advisor.hearing[self._id]
            self._cluster.directory.watchers.remove(self._entry_changed)
            await self._cluster.store.home.unless_away(presence.leave(self._cluster, [self._id]))
        return []

    def review(self) -> None:
        """Take in a change of the catalog: of its destinations, or of the user's rights."""
        existing = {its[0].id: its for its in self._all_that_exists() if its}
        for its_id in [*(self._told.keys() - existing.keys()), *existing]:
            self._update(its_id, existing.get(its_id, []))

    def _all_that_exists(self) -> Iterator[list[Event]]:
        if About.DESTINATION in self._subjects:
            for each in self._cluster.catalog.by_uid.values():
                yield [Event(About.DESTINATION, each.uid, physical(each).destination)]
        yield from map(self._events_of, self._cluster.directory.entries.values())
        yield from self._producers.values()

    def _events_of(self, entry: Entry) -> list[Event]:
        match entry:
            case ConnectionEntry() if About.CONNECTION in self._subjects:
                who = {"user": entry.user, "client_id": entry.client_id, "peer": entry.peer}
                return [replace(Event(About.CONNECTION, entry.id), **who)]
            case TemporaryEntry() if About.DESTINATION in self._subjects:
                return [Event(About.DESTINATION, entry.id, entry.destination)]
            case ConsumerEntry() if About.CONSUMER in self._subjects:
                if member := self._addresses.of_lane(entry.lane):
                    return [
                        Event(About.CONSUMER, entry.id, member.destination, False, entry.connection)
                    ]
        return []

    def _entry_changed(self, entry: Entry, exists: bool) -> None:
        self._update(entry.id, self._events_of(entry) if exists else [])
        if exists and isinstance(entry, SubscriptionEntry):  # Another shard may have been quicker.
            for consumer in self._cluster.directory.consumers.get(entry.id, {}).values():
                self._update(consumer.id, self._events_of(consumer))
        elif not exists and isinstance(entry, ConnectionEntry):  # Its node may have died.
            for first, *_ in list(self._producers.values()):
                if first.connection == entry.id:
                    self._hear(replace(first, is_gone=True))

    def _hear(self, event: Event) -> None:
        if event.about in advisories.OF_MESSAGES:
            if self._may_read(event) and (topic := self._topic_of(event)):
                self._tell(topic, event)
            return
        known = self._producers.pop(event.id, [])
        if not event.is_gone:
            self._producers[event.id] = known if event in known else [*known, event]
        self._update(event.id, self._producers.get(event.id, []))

    def _update(self, its_id: str, events: list[Event]) -> None:
        """Tell how something differs from what the consumer has been told of it."""
        before = self._told.pop(its_id, [])
        seen = ((self._topic_of(event), event) for event in events if self._may_see(event))
        if now := [(topic, event) for topic, event in seen if topic]:
            self._told[its_id] = now
        was, stays = ({event.destination for _, event in each} for each in (before, now))
        for topic, event in before:
            if event.destination not in stays:
                self._tell(topic, replace(event, is_gone=True))
        for topic, event in now:
            if event.destination not in was:
                self._tell(topic, event)

    def _topic_of(self, event: Event) -> Topic | None:
        return self._advisor.topic_among(self._topics, event)

    def _may_see(self, event: Event) -> bool:
        catalog, by, named = self._cluster.catalog, self._connection.principal, event.destination
        if named is None:
            return catalog.sees_connection(by, *self._owner_of(event.id))
        if isinstance(named, Temporary):
            return catalog.may_use_temporaries(by)
        stand_in = Definition("", "topic", named.name)  # for a wildcard
        return catalog.sees(by, catalog.find(named.kind, named.name) or stand_in)

    def _owner_of(self, connection: str) -> tuple[int | None, int]:
        entry = self._cluster.directory.connections[connection]
        return entry.user_id, entry.team_id

    def _may_read(self, event: Event) -> bool:
        catalog, by, named = self._cluster.catalog, self._connection.principal, event.destination
        assert named is not None
        if isinstance(named, Temporary):  # No grant can name one.
            return catalog.allowance(by).everywhere(Right.BROWSE)
        name = found.name if (found := catalog.find(named.kind, named.name)) else named.name
        return any(catalog.permits(by, r, name, named.kind) for r in (Right.CONSUME, Right.BROWSE))

    def _tell(self, topic: Topic, event: Event) -> None:
        self._number += 1
        consumer, message = self.consumer, self._message(topic, event)
        if consumer.stopped or (self._selector and not self._selector(message)):
            return
        # What exists is told all at once, however much that is.
        if consumer.buffered > limits.DIRECT_BUFFER_MESSAGES + 2 * len(self._told) or (
            event.message and consumer.is_overrun()
        ):
            reason = ResourceAllocation("This consumer has fallen too far behind its advisories.")
            asyncio.get_running_loop().call_soon(consumer.end, reason)
            return
        payload = encode(message)
        ticket = tickets.unstored(self._number, len(payload))
        consumer.put_back([Delivery(consumer, lanes.ADVISORIES, ticket, "", payload, _SETTINGS)])
        consumer.resume()

    def _message(self, topic: Topic, event: Event) -> Envelope:
        if event.about is About.UNHEARD:
            unheard = decode(event.message)
            described = msgspec.msgpack.encode(replace(event, message=b""))
            return replace(unheard, destination=topic, foreign=described, expires_ms=0, amqp=None)
        properties: dict[str, object] = {"originBrokerName": "Waypost"}
        if name := _COUNTS.get(event.about):
            self._counts[topic] += -1 if event.is_gone else 1
            properties[name] = self._counts[topic] or self._counts.pop(topic)
        elif event.message:
            properties["orignalMessageId"] = event.id  # as ActiveMQ spells it
        return Envelope(
            f"ID:{self._id}:{self._number}", topic, self._clock.now_ms(), BodyType.OBJECT,
            _as_json(event), properties, persistent=False, type="Advisory", content_type=JSON,
            foreign=msgspec.msgpack.encode(event),
        )  # fmt: skip


def _as_json(event: Event) -> bytes:
    where: Destination | None = event.destination
    fields = msgspec.structs.asdict(event) | {"destination": where and str(where), "message": ""}
    gone = fields.pop("is_gone")
    stated = {name: value for name, value in fields.items() if value}
    return msgspec.json.encode(stated | ({} if event.message else {"exists": not gone}))
