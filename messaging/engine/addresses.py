"""What a destination, as a client writes it, stands for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from django.db import Error

from messaging import limits
from messaging.engine.definitions import in_sql
from messaging.engine.entries import SubscriptionEntry, TemporaryEntry
from messaging.store import keys
from registry import destinations, patterns
from registry.definitions import Definition, Kind, Principal, Right
from waypost.destinations import (
    Destination,
    Name,
    Queue,
    TemporaryQueue,
    Topic,
    parse_destination,
)
from waypost.errors import InvalidDestination, NamingError, ResourceAllocation

if TYPE_CHECKING:
    from messaging.engine.node import Node


class Missing(InvalidDestination):
    """No destination has this physical name. It may yet be created (NAME-14)."""

    code = InvalidDestination.code

    def __init__(self, kind: Kind, name: str) -> None:
        super().__init__(f'There is no {kind} "{name}".')
        self.kind, self.name = kind, name


@dataclass(frozen=True, slots=True)
class Member:
    """One queue, topic or pattern of an address."""

    destination: Destination
    definition: Definition  # a pattern's has no uid and the default settings
    temporary: TemporaryEntry | None = None

    @property
    def is_pattern(self) -> bool:
        return not self.definition.uid


def physical(definition: Definition) -> Member:
    cls = Queue if definition.kind == "queue" else Topic
    return Member(cls(definition.name), definition)


def temporary(entry: TemporaryEntry) -> Member:
    definition = Definition(
        uid=entry.id,
        kind="queue" if isinstance(entry.destination, TemporaryQueue) else "topic",
        name=entry.destination.name,
        dead_letter_queue="DLQ.temporary",
        drop_expired=True,
    )
    return Member(entry.destination, definition, entry)


class Addresses:
    def __init__(self, node: "Node") -> None:
        self._node = node

    def members(self, address: Destination, principal: Principal, right: Right) -> list[Member]:
        """Resolve an address, which may be composite (EXT-14), for one who needs `right` on it."""
        if isinstance(address, Name):
            self._node.catalog.require(principal, Right.LOOKUP, address.name)
            found = [self.member(address)]
            self.require(principal, right, found[0])
            return found
        parts: list[Destination] = [address]
        if isinstance(address, Queue | Topic) and "," in address.name:
            texts = address.name.split(",", limits.COMPOSITE_MEMBERS)
            if len(texts) > limits.COMPOSITE_MEMBERS:
                raise InvalidDestination(
                    f"A composite destination may have {limits.COMPOSITE_MEMBERS} members."
                )
            parts = [parse_destination(text.strip(), type(address)) for text in texts]
        found = []
        for part in dict.fromkeys(parts):
            if isinstance(part, Name):
                raise InvalidDestination("A composite destination takes only physical names.")
            if isinstance(part, Queue | Topic):
                # First, so that a refusal does not tell what exists.
                self._node.catalog.require(principal, right, part.name)
            found.append(self.member(part))
        return found

    def member(self, destination: Destination) -> Member:
        catalog = self._node.catalog
        if isinstance(destination, Name):
            try:
                return physical(catalog.resolve(destination.name))
            except NamingError as error:
                raise InvalidDestination(str(error)) from None
        if isinstance(destination, Queue | Topic):
            kind: Kind = "queue" if isinstance(destination, Queue) else "topic"
            known = catalog.queues if kind == "queue" else catalog.topics
            if destination.name in known:
                return Member(destination, known[destination.name])
            if patterns.is_wildcard(destination.name):
                patterns.check_pattern(destination.name)
                return Member(destination, Definition("", kind, destination.name))
            raise Missing(kind, destination.name)
        entry = self._node.directory.temporaries.get(destination)
        if entry is None:
            raise InvalidDestination(f"{destination} has been deleted, or never existed.")  # TEMP-3
        return temporary(entry)

    def by_uid(self, uid: str) -> Member | None:
        if definition := self._node.catalog.by_uid.get(uid):
            return physical(definition)
        entry = self._node.directory.entries.get(uid)
        return temporary(entry) if isinstance(entry, TemporaryEntry) else None

    def topic_of(self, subscription: SubscriptionEntry) -> Member | None:
        """What a subscription collects from at present, if anything."""
        if subscription.topic_uid:
            return self.by_uid(subscription.topic_uid)
        try:
            member = self.member(subscription.topic)
        except InvalidDestination:
            return None
        return member if member.definition.kind == "topic" else None

    def of_lane(self, lane: str) -> Member | None:
        """The queue or topic whose settings and rights govern a lane, unless it is gone."""
        if subscription := self._node.directory.subscriptions.get(lane):
            # A name that is unbound for now leaves the subscription waiting for its next binding.
            unbound = Member(subscription.topic, Definition("", "topic", subscription.topic.name))
            return self.topic_of(subscription) or (None if subscription.topic_uid else unbound)
        return self.by_uid(keys.lane_uid(lane))

    def require(self, principal: Principal, right: Right, member: Member) -> None:
        # Anyone may send to a temporary destination, and only its owner gets further (TEMP-2).
        if not member.temporary and not isinstance(member.destination, Name):
            self._node.catalog.require(principal, right, member.definition.name)

    async def create(self, missing: Missing, by: Principal, **settings: object) -> None:
        """Create a destination that was asked for. Raises InvalidDestination without the right."""
        try:
            await in_sql(destinations.ensure, missing.kind, missing.name, by, **settings)
            await self._node.definitions.poll()
        except Error as error:
            raise ResourceAllocation(
                f'Cannot create {missing.kind} "{missing.name}": the database failed: {error}'
            ) from None
        await self._node.definitions.current()

    async def resolve(
        self, address: Destination, principal: Principal, right: Right, *, create: bool
    ) -> list[Member]:
        """Like `members`, after hearing the latest changes and creating what may be created."""
        await self._node.sync()
        created = set()
        while True:
            try:
                return self.members(address, principal, right)
            except Missing as missing:
                if not create or (missing.kind, missing.name) in created:
                    raise
                created.add((missing.kind, missing.name))
                await self.create(missing, principal)
