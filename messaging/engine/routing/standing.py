"""Durable subscriptions without their consumers: those that are declared, and those that expire."""

from contextlib import suppress

from msgspec.structs import replace

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.routing.addresses import Addresses, Member
from messaging.engine.routing.retirement import Retirements
from messaging.engine.routing.subscriptions import is_as_declared, new_lane
from messaging.model.clock import Clock
from messaging.model.entries import SubscriptionEntry
from registry.definitions import Declaration
from registry.rights import SYSTEM
from waypost.errors import IllegalState, JMSError

# While no node ran, no consumer could come. They get this long, at most, to return.
_GRACE_MS = 10 * 60_000


class Standing:
    def __init__(
        self, cluster: Cluster, addresses: Addresses, retirements: Retirements, clock: Clock
    ) -> None:
        self._cluster = cluster
        self._addresses = addresses
        self._retirements = retirements
        self._clock = clock

    def fulfilling(self, wanted: Declaration) -> SubscriptionEntry | None:
        """The subscription of that name, if it collects what the declaration says."""
        entry = self._named(wanted)
        if entry is None or entry.declared == wanted.terms:  # It may since have followed a rebind.
            return entry
        return entry if is_as_declared(entry, self._addresses.topic_of(entry), wanted) else None

    def require_name(self, wanted: Declaration) -> None:
        """Refuse a declaration that would collect nothing."""
        entry = self._named(wanted)
        if entry and self._is_clients(entry) and not self.fulfilling(wanted):
            raise IllegalState(
                f'The subscription name "{wanted.name}" is taken: a client has it, with another '
                "topic or selector. Choose another name, or delete that subscription."
            )

    def _is_clients(self, entry: SubscriptionEntry) -> bool:
        """What a client has made is not the registry's to replace, unless its topic is gone."""
        return not entry.declared and self._addresses.of_lane(entry.id) is not None

    async def declare(self) -> None:
        """Make the subscriptions that the registry declares."""
        if self._to_declare():
            amendment = await self._cluster.amend(lambda a: a.put.extend(self._to_declare()))
            for entry in amendment.put:
                await self._retirements.record(entry.id)  # if it has been set aside

    def _to_declare(self) -> list[SubscriptionEntry]:
        named, keys = self._cluster.directory.named_subscriptions, self._declared_keys()
        # One that is no longer declared is as a client's, which no new declaration replaces.
        changed = [
            replace(entry, declared="")
            for key, entry in named.items()
            if entry.declared and key not in keys
        ]
        for wanted in self._cluster.catalog.declarations:
            if not (topic := self._addresses.by_uid(wanted.topic_uid)):
                continue
            if entry := self.fulfilling(wanted):
                if entry.declared != wanted.terms:
                    changed.append(replace(entry, declared=wanted.terms))
                continue
            if entry := self._named(wanted):
                if self._is_clients(entry) or entry.id in self._cluster.directory.consumers:
                    continue
                changed.append(self._retirements.retired(entry, "set_aside", wanted.owner))
            changed.append(self._new_entry(wanted, topic))
        return changed

    def _declared_keys(self) -> set[tuple[bool, str, str]]:
        return {(True, each.client_id, each.name) for each in self._cluster.catalog.declarations}

    def _named(self, wanted: Declaration) -> SubscriptionEntry | None:
        key = True, wanted.client_id, wanted.name
        return self._cluster.directory.named_subscriptions.get(key)

    def _new_entry(self, wanted: Declaration, topic: Member) -> SubscriptionEntry:
        return SubscriptionEntry(
            id=new_lane(self._cluster, topic),
            topic=topic.destination,
            topic_uid=wanted.topic_uid,
            owner=wanted.owner,
            since_ms=self._clock.now_ms(),
            name=wanted.name,
            client_id=wanted.client_id,
            durable=True,
            shared=wanted.shared,
            selector=wanted.selector,
            last_topic_name=topic.definition.name,
            tracks_sources=True,
            declared=wanted.terms,
        )

    async def expire_unused(self) -> None:
        """Delete, as an operator would, those that have had no consumer for their topic's time."""
        directory, now_ms = self._cluster.directory, self._clock.now_ms()

        def marked() -> list[SubscriptionEntry]:
            return [
                replace(entry, unused_since_ms=now_ms if lifetime_ms else 0)
                for entry, lifetime_ms in self._unused()
                if bool(lifetime_ms) != bool(entry.unused_since_ms)
            ]

        def mark(amendment: Amendment) -> None:
            amendment.put.extend(marked())

        if marked():
            await self._cluster.amend(mark)
        served_ms = now_ms - directory.nodes[directory.servers[0]].since_ms
        for entry, lifetime_ms in self._unused():
            since_ms = directory.subscriptions.get(entry.id, entry).unused_since_ms
            is_due = since_ms and 0 < lifetime_ms <= now_ms - since_ms
            if is_due and served_ms >= min(lifetime_ms, _GRACE_MS):
                with suppress(JMSError):  # A consumer has come after all.
                    await self._retirements.delete(entry.id, "deleted", SYSTEM)

    def _unused(self) -> list[tuple[SubscriptionEntry, int]]:
        """Each durable subscription, with how long it may stay as it is: 0 for ever."""
        directory, catalog = self._cluster.directory, self._cluster.catalog
        found = []
        for entry in directory.named_subscriptions.values():
            if entry.durable and (topic := self._addresses.of_lane(entry.id)):
                lifetime_ms = topic.definition.unused_subscription_ms
                if topic.is_pattern:
                    inherited = catalog.policies.values("topic", topic.definition.name)
                    lifetime_ms = inherited.get("unused_subscription_ms", 0)
                is_needed = entry.id in directory.consumers or entry.declared
                is_unknown = self._cluster.store.of(entry.id).is_away
                found.append((entry, 0 if is_needed or is_unknown else lifetime_ms))
        return found
