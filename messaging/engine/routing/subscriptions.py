"""Opening subscriptions (the TOPIC rules)."""

import secrets
from dataclasses import dataclass

from msgspec.structs import replace

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.cluster.registry_access import RegistryAccess
from messaging.engine.connection import Connection
from messaging.engine.routing.addresses import Addresses, Member
from messaging.engine.routing.replay import Histories
from messaging.engine.routing.retirement import Retirements
from messaging.engine.routing.sources import Sources
from messaging.model import lanes, limits
from messaging.model.clock import Clock
from messaging.model.entries import Direct, SubscriptionEntry
from messaging.model.errors import DatabaseFailed
from registry.definitions import Declaration, Right, placed
from waypost.errors import (
    IllegalArgument,
    IllegalState,
    InvalidDestination,
    JMSError,
    JMSSecurity,
    ResourceAllocation,
)
from waypost.model.destinations import Name
from waypost.selectors import same_selector
from waypost.wire.frames import ConsumerSpec


@dataclass(frozen=True)
class Reopening:
    """What had to be found out about an existing subscription before it could be opened."""

    lane: str = ""
    may_change: bool = False  # the user owns it, or has the right to repair it (TOPIC-13)
    is_successor: bool = False  # a name that led to its topic now leads to the one asked for
    is_predecessor: bool = False  # the reverse: the program has not looked the name up since


def check_spec(spec: ConsumerSpec) -> None:
    named = spec.subscription is not None
    if named != (spec.durable or spec.shared):
        raise IllegalArgument("A subscription has a name if, and only if, it is durable or shared.")
    if named and not 0 < len(spec.subscription or "") <= limits.NAME_LENGTH:
        raise InvalidDestination(f"A subscription name has 1 to {limits.NAME_LENGTH} characters.")
    if len(spec.looked_up_as) > limits.NAME_LENGTH:
        raise InvalidDestination(f"A bound name has at most {limits.NAME_LENGTH} characters.")
    if not -128 <= spec.priority <= 127:
        raise IllegalArgument(f"A consumer's priority is from -128 to 127, not {spec.priority}.")
    if spec.shared and spec.no_local:
        raise IllegalArgument("A shared subscription cannot omit local messages.")
    if spec.direct and (named or spec.replay):
        raise IllegalArgument("Direct delivery is for plain subscriptions, without replay.")


def new_lane(cluster: Cluster, topic: Member) -> str:
    """For a subscription, which lives with its topic."""
    store, uid = cluster.store, topic.definition.uid
    shard = store.layout.shard_of_uid(uid) if uid else store.any_up().number
    return lanes.of_subscription(placed(secrets.token_hex(8), shard))


def is_as_declared(entry: SubscriptionEntry, topic: Member | None, declared: Declaration) -> bool:
    return (
        topic is not None
        and (topic.definition.uid, entry.shared) == (declared.topic_uid, declared.shared)
        and same_selector(entry.selector, declared.selector)
    )


def _taken(entry: SubscriptionEntry) -> JMSError:
    return JMSError(f'Subscription "{entry.name}" already has a consumer.')


class Subscriptions:
    def __init__(
        self,
        cluster: Cluster,
        addresses: Addresses,
        sources: Sources,
        retirements: Retirements,
        histories: Histories,
        registry: RegistryAccess,
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self._addresses = addresses
        self._sources = sources
        self._retirements = retirements
        self._histories = histories
        self._registry = registry
        self._clock = clock

    def existing(self, connection: Connection, spec: ConsumerSpec) -> SubscriptionEntry | None:
        key = spec.durable, connection.scope(spec.is_global), spec.subscription or ""
        return self._cluster.directory.named_subscriptions.get(key)

    async def examine(self, connection: Connection, spec: ConsumerSpec, topic: Member) -> Reopening:
        by = connection.principal
        if not (entry := self.existing(connection, spec)):
            return Reopening()
        if self._cluster.store.is_sharded:
            shard = await self._cluster.store.reach(entry.id)
            await self._cluster.sync([shard])  # for its consumers
        # The name of one that was deleted with its topic is anybody's.
        may_change = entry.owner.user_id == by.user_id or not self._addresses.of_lane(entry.id)
        if not may_change:
            try:
                await self._sources.require(by, Right.REPAIR, entry)
                may_change = True
            except JMSSecurity:
                pass
        present = self._addresses.topic_of(entry)
        old, new = present.definition.uid if present else "", topic.definition.uid
        if not (old and new) or old == new:
            return Reopening(entry.id, may_change)
        try:
            is_successor = await self._registry.was_rebound(old, new)
            is_predecessor = not is_successor and await self._registry.was_rebound(new, old)
        except DatabaseFailed as error:
            raise ResourceAllocation(f"Cannot reopen it now: {error}") from None
        return Reopening(entry.id, may_change, is_successor, is_predecessor)

    def open(
        self,
        connection: Connection,
        spec: ConsumerSpec,
        topic: Member,
        found: Reopening,
        amendment: Amendment,
    ) -> SubscriptionEntry:
        """The subscription for a new consumer: one that exists, or one added to `amendment`."""
        wanted = self._new_entry(connection, spec, topic)
        if entry := self.existing(connection, spec):
            if entry.id != found.lane:  # It has only just been made.
                found = Reopening(entry.id, entry.owner.user_id == wanted.owner.user_id)
            if kept := self._reopened(connection, entry, wanted, topic, found):
                kept = replace(kept, unused_since_ms=0)
                if kept != entry:
                    amendment.put.append(kept)
                return kept
        declared = self._cluster.catalog.declaration(wanted.client_id, wanted.name)
        if wanted.durable and declared and not is_as_declared(wanted, topic, declared):
            raise JMSError(
                f'Subscription "{wanted.name}" is declared with another topic or selector. '
                "Open it as it is declared, or change the declaration."
            )
        if entry:
            amendment.put.append(
                self._retirements.retired(entry, "set_aside", connection.principal)
            )
        amendment.put.append(wanted)
        return wanted

    def check_unchanged(self, opened: SubscriptionEntry) -> None:
        """A durable subscription's consumer is listed in a later step than `open`, with this."""
        entry = self._cluster.directory.subscriptions.get(opened.id)
        if not entry or entry.retired or entry.topic != opened.topic:
            raise JMSError(f'Subscription "{opened.name}" has just been changed by someone else.')
        if not entry.shared and entry.id in self._cluster.directory.consumers:
            raise _taken(entry)

    async def opened(self, found: Reopening) -> None:
        """Call this once the amendment that `open` added to has been applied."""
        await self._retirements.record(found.lane)  # if it has just been replaced

    async def replay(self, lane: str) -> None:
        """Give a subscription its topics' history, if it has asked for that and not had it."""
        if (entry := self._cluster.directory.subscriptions.get(lane)) and entry.replaying:
            await self._histories.fill(entry)

    def _reopened(
        self,
        connection: Connection,
        entry: SubscriptionEntry,
        wanted: SubscriptionEntry,
        topic: Member,
        found: Reopening,
    ) -> SubscriptionEntry | None:
        """The existing subscription as it goes on, or None if it is to be replaced (TOPIC-6)."""
        in_use, present = (
            entry.id in self._cluster.directory.consumers,
            self._addresses.topic_of(entry),
        )
        if not (in_use or self._addresses.of_lane(entry.id)):
            return None
        if entry.shared != wanted.shared:
            kind = "a shared" if entry.shared else "an unshared"
            raise JMSError(f'"{wanted.name}" is already {kind} durable subscription.')
        if in_use and not wanted.shared:
            raise _taken(entry)
        if same_selector(entry.selector, wanted.selector) and entry.no_local == wanted.no_local:
            moved = replace(
                entry,
                topic=wanted.topic,
                topic_uid=wanted.topic_uid,
                looked_up_as=wanted.looked_up_as,
                last_topic_uid=wanted.last_topic_uid,
                last_topic_name=wanted.last_topic_name,
                binding_id=wanted.binding_id,
            )
            if entry.bound_name and entry.durable and wanted.topic_uid and not wanted.bound_name:
                # Its other users may still come by the name, so it goes on collecting for them.
                moved = replace(
                    moved,
                    looked_up_as=entry.bound_name,
                    binding_id=entry.binding_id,
                    last_topic_uid=wanted.topic_uid,
                )
            if present and present.destination == topic.destination:
                # Another way to the same topic is no change of topic.
                return moved if found.may_change and not in_use else entry
            if found.is_predecessor:
                return entry
            if found.is_successor and found.may_change:
                return moved
        if not found.may_change:
            raise JMSSecurity(
                f'The subscription name "{wanted.name}" is taken: another user has it, with '
                "another topic or selector. Choose another name."
            )
        if in_use:
            raise JMSError(
                f'Subscription "{wanted.name}" is in use with another topic or selector.'
            )
        return None

    def _new_entry(
        self, connection: Connection, spec: ConsumerSpec, topic: Member
    ) -> SubscriptionEntry:
        if spec.durable and topic.temporary:
            raise InvalidDestination("A temporary topic cannot have a durable subscription.")
        if spec.durable and not spec.shared and not connection.scope(spec.is_global):
            raise IllegalState("An unshared durable subscription needs a client id.")
        direct: Direct = ""
        if spec.direct:
            direct = "all"
        elif spec.auto_ack and spec.subscription is None and not spec.replay:
            direct = "non_persistent"
        by_name = isinstance(spec.destination, Name)
        origin = connection.client_origin if spec.durable else connection.origin
        looked_up_as = self._looked_up_as(connection, spec, topic)
        bound_name = spec.destination.name if by_name else looked_up_as
        return SubscriptionEntry(
            id=new_lane(self._cluster, topic),
            topic=spec.destination if by_name else topic.destination,
            topic_uid="" if by_name else topic.definition.uid,
            owner=connection.principal,
            since_ms=self._clock.now_ms(),
            name=spec.subscription or "",
            client_id=connection.scope(spec.is_global),
            durable=spec.durable,
            shared=spec.shared,
            selector=spec.selector or "",
            coerce=spec.coerce,
            no_local=origin if spec.no_local else "",
            direct=direct,
            node=self._cluster.node_id if direct else "",
            replaying=spec.replay,
            looked_up_as=looked_up_as,
            binding_id=self._cluster.catalog.binding_id(bound_name),
            last_topic_uid=topic.definition.uid if by_name or spec.looked_up_as else "",
            last_topic_name=topic.definition.name,
            tracks_sources=True,
        )

    def _looked_up_as(self, connection: Connection, spec: ConsumerSpec, topic: Member) -> str:
        """A durable subscriber will look the name up again, and must then have missed nothing."""
        is_physical = not (isinstance(spec.destination, Name) or topic.is_pattern)
        if not (spec.looked_up_as and spec.durable and is_physical):
            return ""
        may_look_up = self._cluster.catalog.permits(
            connection.principal, Right.LOOKUP, spec.looked_up_as
        )
        return spec.looked_up_as if may_look_up else ""
