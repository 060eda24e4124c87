"""How a durable subscription ends without losing its messages (TOPIC-6, TOPIC-9).

It first only stops collecting and gives up its name. One that was replaced stays, set aside, until
someone deletes it. One that was deleted stays for as long as that can be undone.
"""

import logging

from msgspec.structs import replace

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.cluster.registry_access import RegistryAccess
from messaging.engine.routing.addresses import Addresses
from messaging.engine.routing.sources import Sources
from messaging.model import limits
from messaging.model.clock import Clock
from messaging.model.entries import Retired, Retirement, SubscriptionEntry
from messaging.model.errors import DatabaseFailed
from registry.definitions import Principal, Right
from waypost.errors import IllegalState, InvalidDestination, JMSError

logger = logging.getLogger(__name__)


class Retirements:
    def __init__(
        self,
        cluster: Cluster,
        addresses: Addresses,
        sources: Sources,
        registry: RegistryAccess,
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self._addresses = addresses
        self._sources = sources
        self._registry = registry
        self._clock = clock

    def retired(
        self, entry: SubscriptionEntry, how: Retirement, by: Principal
    ) -> SubscriptionEntry:
        """The entry as it is to be from now on. Call `record` once that has been applied."""
        topic = self._addresses.topic_of(entry)
        if topic and not topic.is_pattern:
            uid, name = topic.definition.uid, topic.definition.name
            entry = replace(entry, last_topic_uid=uid, last_topic_name=name)
            if how == "set_aside":
                entry = replace(entry, topic_uid="")  # so that it does not go with the topic
        return replace(
            entry,
            declared="",
            retired=Retired(how, by, self._clock.now_ms(), was_set_aside=bool(entry.retired)),
        )

    async def find(self, client_id: str, name: str) -> SubscriptionEntry:
        """The durable subscription that has this name now."""
        await self._cluster.sync()
        entry = self._cluster.directory.named_subscriptions.get((True, client_id, name))
        if entry is None or self._addresses.of_lane(entry.id) is None:
            raise InvalidDestination(f'There is no durable subscription "{name}".')
        return entry

    async def unsubscribe(self, by: Principal, client_id: str, name: str) -> None:
        """Delete a client's subscription (TOPIC-9).

        Its owner must be able to read it all, and anyone else to repair it (TOPIC-13).
        """
        entry = await self.find(client_id, name)
        is_owner = entry.owner.user_id == by.user_id
        await self._sources.require(by, Right.CONSUME if is_owner else Right.REPAIR, entry)
        if (await self._cluster.store.counts_of(entry.id)).held:
            raise JMSError(f'Subscription "{name}" has messages that are not acknowledged yet.')
        await self.delete(entry.id, "unsubscribed", by)

    async def delete(self, lane: str, how: Retirement, by: Principal) -> None:
        """Delete a subscription that has no consumer, so that it can be restored for a time."""

        def change(amendment: Amendment) -> None:
            entry = self._cluster.directory.subscriptions.get(lane)
            if entry is None or entry.is_deleted:
                raise InvalidDestination("The subscription no longer exists.")
            if lane in self._cluster.directory.consumers:
                raise JMSError("The subscription has an open consumer.")
            if entry.declared:
                raise IllegalState(
                    "The subscription is declared. Purge it, or remove its declaration first."
                )
            amendment.put.append(self.retired(entry, how, by))

        shard = await self._cluster.store.reach(lane)
        await self._cluster.sync([shard])
        await self._cluster.amend(change)
        await self.record(lane)

    async def restore(self, lane: str, by: Principal) -> str:
        """Undo a deletion, and give its title. If its name is taken by now, it is set aside."""

        def change(amendment: Amendment) -> None:
            entry = self._cluster.directory.subscriptions.get(lane)
            if entry is None or not (entry.retired and entry.is_deleted):
                raise IllegalState("The subscription can no longer be restored.")
            if entry.topic_uid and not self._addresses.topic_of(entry):
                raise IllegalState("The subscription's topic has been deleted. Undo that first.")
            if (
                entry.retired.was_set_aside
                or entry.key in self._cluster.directory.named_subscriptions
            ):
                amendment.put.append(self.retired(entry, "set_aside", by))
            else:
                amendment.put.append(replace(entry, retired=None, unused_since_ms=0))

        await self._cluster.amend(change)
        title = self._cluster.directory.subscriptions[lane].title
        await self.record(lane)
        return title

    async def erase(self, lane: str) -> None:
        """Give up a retired subscription, and its messages, for good."""

        def change(amendment: Amendment) -> None:
            if (entry := self._cluster.directory.subscriptions.get(lane)) and entry.retired:
                self._cluster.directory.remove(amendment, [lane])

        await self._cluster.amend(change)

    async def record(self, lane: str) -> None:
        """Put a retirement in the audit log, unless it is a client's own and leaves no message."""
        entry = self._cluster.directory.subscriptions.get(lane)
        if entry is None or entry.retired is None or entry.retired.recorded:
            return
        was = entry.retired
        counts = await self._cluster.store.counts_of(lane)
        if was.how != "deleted" and not (counts.depth or counts.trashed or counts.staged):
            await self.erase(lane)
            return
        try:
            topic = self._addresses.governing(entry).definition
            await self._registry.record_retirement(entry, topic, counts.depth)
        except DatabaseFailed as error:
            logger.warning("The end of a subscription will be recorded later: %s", error)
            return

        def change(amendment: Amendment) -> None:
            if (
                latest := self._cluster.directory.subscriptions.get(lane)
            ) and latest.retired == was:
                recorded = replace(
                    was, recorded=True, at_ms=self._clock.now_ms()
                )  # The time to undo starts now.
                amendment.put.append(replace(latest, retired=recorded))

        await self._cluster.amend(change)

    async def tidy(self) -> None:
        """Record what a crash left unrecorded, and erase what can no longer be restored."""
        for entry in list(self._cluster.directory.subscriptions.values()):
            if entry.retired is None:
                continue
            if not entry.retired.recorded:
                await self.record(entry.id)
            elif (
                entry.is_deleted
                and entry.retired.at_ms + limits.KEPT_DELETED_MS <= self._clock.now_ms()
            ):
                await self.erase(entry.id)
