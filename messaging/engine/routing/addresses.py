"""What a destination, as a client writes it, stands for."""

from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.registry_access import RegistryAccess
from messaging.model import lanes, limits
from messaging.model.entries import SubscriptionEntry, TemporaryEntry
from messaging.model.errors import DatabaseFailed, Missing, NoRoom
from registry import patterns
from registry.definitions import TEMPORARY_DEAD_LETTERS, Definition, Kind, Principal, Right
from waypost.errors import IllegalState, InvalidDestination, JMSSecurity, NamingError
from waypost.model.destinations import (
    Destination,
    Name,
    Queue,
    TemporaryQueue,
    Topic,
    parse_destination,
)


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
        dead_letter_queue=TEMPORARY_DEAD_LETTERS,
        drop_expired=True,
    )
    return Member(entry.destination, definition, entry)


class Addresses:
    def __init__(self, cluster: Cluster, registry: RegistryAccess) -> None:
        self._cluster = cluster
        self._registry = registry

    def members(self, address: Destination, principal: Principal, right: Right) -> list[Member]:
        """Resolve an address, which may be composite (EXT-14), for one who needs `right` on it."""
        if isinstance(address, Name):
            self._cluster.catalog.require(principal, Right.LOOKUP, address.name)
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
            # The right comes first, so that a refusal does not tell what exists.
            if isinstance(part, Queue | Topic):
                self._require_by_name(principal, right, part)
            else:
                self.require_use_of_temporaries(principal)
            found.append(self.member(part))
        return found

    def member(self, destination: Destination) -> Member:
        catalog = self._cluster.catalog
        if isinstance(destination, Name):
            try:
                return physical(catalog.resolve(destination.name))
            except NamingError as error:
                raise InvalidDestination(str(error)) from None
        if isinstance(destination, Queue | Topic):
            kind: Kind = "queue" if isinstance(destination, Queue) else "topic"
            if definition := catalog.find(kind, destination.name):
                return physical(definition)
            if patterns.is_wildcard(destination.name):
                patterns.check_pattern(destination.name)
                if kind == "queue" and self._is_a_missing_queue(destination.name):
                    raise Missing(kind, destination.name)
                return Member(destination, Definition("", kind, destination.name))
            raise Missing(kind, destination.name)
        entry = self._cluster.directory.temporaries.get(destination)
        if entry is None:
            raise InvalidDestination(f"{destination} has been deleted, or never existed.")
        return temporary(entry)

    def _is_a_missing_queue(self, wildcard: str) -> bool:
        """A consumer of virtual topics needs a queue that collects for it, if it has none yet."""
        catalog = self._cluster.catalog
        return patterns.is_virtual_wildcard(wildcard) and not any(
            catalog.matches(wildcard, queue) for queue in catalog.queues.values()
        )

    def interpret(self, name: str, kind: Kind | None, principal: Principal) -> Destination | None:
        """The queue, else the topic, else the bound name that is called so, if it is of `kind`."""
        catalog = self._cluster.catalog
        for cls in (Queue, Topic):
            if kind in (None, cls.kind) and catalog.find(cls.kind, name):
                return cls(name)
        with suppress(InvalidDestination, NamingError):
            # One who may not look it up learns nothing of it, unless they would create a rival.
            if kind in (None, catalog.resolve(name).kind) and any(
                catalog.permits(principal, right, name) for right in (Right.LOOKUP, Right.CREATE)
            ):
                return Name(name)
        return None

    def by_uid(self, uid: str) -> Member | None:
        if definition := self._cluster.catalog.by_uid.get(uid):
            return physical(definition)
        entry = self._cluster.directory.entries.get(uid)
        return temporary(entry) if isinstance(entry, TemporaryEntry) else None

    def bound_topic(self, subscription: SubscriptionEntry) -> Member | None:
        """Where a subscription's bound name leads, or else the name that this was renamed to.

        Unbinding it changes nothing (NAME-12).
        """
        if subscription.bound_name and not subscription.retired:
            renamed = self._cluster.catalog.binding_paths.get(subscription.binding_id, "")
            for name in filter(None, (subscription.bound_name, renamed)):
                with suppress(InvalidDestination):
                    if (member := self.member(Name(name))).definition.kind == "topic":
                        return member
        return self.by_uid(subscription.last_topic_uid)

    def topic_of(self, subscription: SubscriptionEntry) -> Member | None:
        """The topic or pattern that a subscription is on at present, if any."""
        topic = subscription.topic
        if isinstance(topic, Topic) and patterns.is_wildcard(topic.name):
            return self.member(topic)
        return self.by_uid(subscription.topic_uid) or self.bound_topic(subscription)

    def governing(self, subscription: SubscriptionEntry) -> Member:
        """Like `topic_of`, but with no topic it gives a stand-in to check rights against."""
        # Where not even a name is known, it takes the right on every name.
        name = subscription.last_topic_name or patterns.EVERYTHING
        return self.topic_of(subscription) or Member(Topic(name), Definition("", "topic", name))

    def of_lane(self, lane: str) -> Member | None:
        """The queue or topic whose settings and rights govern a lane, unless it is deleted."""
        if not (subscription := self._cluster.directory.subscriptions.get(lane)):
            return self.by_uid(lanes.uid(lane))
        if subscription.is_deleted:
            return None
        # One on a physical topic goes with that. Any other outlives its topics.
        return (self.topic_of if subscription.topic_uid else self.governing)(subscription)

    def sole_consumer(self, lane: str) -> str | None:
        """See `Directory.sole_consumer`."""
        member = self.of_lane(lane)
        return self._cluster.directory.sole_consumer(lane, member.definition if member else None)

    def require(self, principal: Principal, right: Right, member: Member) -> None:
        if member.temporary:
            self.require_use_of_temporaries(principal)
        else:
            self._cluster.catalog.require(
                principal, right, member.definition.name, member.definition.kind
            )

    def require_use_of_temporaries(self, principal: Principal) -> None:
        """Only its owner gets further than sending to one (TEMP-2)."""
        if not self._cluster.catalog.may_use_temporaries(principal):
            raise JMSSecurity(
                f"User {principal.name!r} may neither send nor consume anywhere, and so may not "
                "use temporary destinations."
            )

    def _require_by_name(self, principal: Principal, right: Right, asked: Queue | Topic) -> None:
        """Rights go by a destination's present name, whichever name led to it."""
        catalog = self._cluster.catalog
        found = catalog.find(asked.kind, asked.name)
        if not catalog.permits(principal, right, found.name if found else asked.name, asked.kind):
            catalog.require(principal, right, asked.name, asked.kind)
            raise JMSSecurity(
                f"The {asked.kind} {asked.name!r} has been renamed, and user {principal.name!r} "
                f"lacks the {right} right on its new name."
            )

    async def create(self, missing: Missing, by: Principal) -> None:
        """Create a destination that was asked for. Raises InvalidDestination without the right."""
        await self._create(missing, self._registry.create(missing.kind, missing.name, by))

    async def create_companion(self, name: str, shard: int, **settings: Any) -> None:
        """Create a dead-letter or expiry queue, beside the lane that first needs it."""
        creating = self._registry.create_companion(name, shard, settings)
        await self._create(Missing("queue", name), creating)

    async def destroy(self, address: Destination, by: Principal) -> None:
        """Delete a destination with its messages, as an operator would, unless it is in use."""
        await self._cluster.sync_all()
        if isinstance(address, Name) or "," in address.name or patterns.is_wildcard(address.name):
            raise InvalidDestination(f"Only one queue or topic can be destroyed, not {address}.")
        try:
            [member] = self.members(address, by, Right.CONFIGURE)
        except Missing:
            return
        directory, uid = self._cluster.directory, member.definition.uid
        its_lanes = [lanes.of_queue(uid), *directory.topic_subscriptions.get(uid, ())]
        if any(lane in directory.consumers for lane in its_lanes):
            raise IllegalState(f"{address} still has an active subscription.")
        await self._registry.delete(uid, by)

    async def _create(self, missing: Missing, creating: Awaitable[None]) -> None:
        try:
            await creating
            await self._cluster.catalog_copy.poll()
        except DatabaseFailed as error:
            raise NoRoom(f'Cannot create {missing.kind} "{missing.name}": {error}') from None
        await self._cluster.catalog_copy.current()

    async def resolve(
        self, address: Destination, principal: Principal, right: Right, *, create: bool
    ) -> list[Member]:
        """Like `members`, after hearing the latest changes and creating what may be created."""
        await self._cluster.sync()
        tried = set()
        while True:
            try:
                return self.members(address, principal, right)
            except Missing as missing:
                if (missing.kind, missing.name) in tried:
                    raise
                tried.add((missing.kind, missing.name))
                if create:
                    await self.create(missing, principal)
                    continue
            # A lookup can find a new destination a moment before the nodes are told of it.
            with suppress(DatabaseFailed):
                await self._cluster.catalog_copy.poll()
