"""Which topics feed a subscription, and whose rights therefore guard its messages (TOPIC-13).

One backlog can hold the messages of several topics: through a wildcard, or because a bound name
was rebound. The store notes each topic that feeds it, and reading takes the right on all of them.
"""

from msgspec.structs import replace

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.routing.addresses import Addresses, Member
from messaging.model.entries import SubscriptionEntry
from messaging.store import ops
from registry import patterns
from registry.definitions import Definition, Principal, Right
from waypost.errors import JMSSecurity


def refusal(by: Principal, right: Right, entry: SubscriptionEntry) -> JMSSecurity:
    """It does not name the topic, which the user may have no right to know of."""
    return JMSSecurity(
        f'User {by.name!r} lacks the {right} right on a topic whose messages "{entry.title}" holds.'
    )


class Sources:
    def __init__(self, cluster: Cluster, addresses: Addresses) -> None:
        self._cluster = cluster
        self._addresses = addresses

    def subscriptions_fed_by(self, topic: Member) -> list[SubscriptionEntry]:
        directory, definition = self._cluster.directory, topic.definition
        candidates = directory.topic_subscriptions.get(definition.uid, {})
        if not topic.temporary:
            candidates = (
                candidates | directory.topic_subscriptions.get("", {}) | directory.looked_up
            )
        return [entry for entry in candidates.values() if self.collects(entry, definition)]

    def collects(self, entry: SubscriptionEntry, topic: Definition) -> bool:
        """Neither a rebind nor a rename may bring a subscription what its owner may not read."""
        if entry.retired:
            return False
        if entry.topic_uid == topic.uid:
            return True
        if entry.bound_name:
            bound = self._addresses.bound_topic(entry)
            if bound is None or bound.definition.uid != topic.uid:
                return False
            return topic.uid == entry.last_topic_uid or self._owner_may_read(entry, topic)
        if entry.topic_uid or not self._cluster.catalog.matches(entry.topic.name, topic):
            return False
        return patterns.matches(entry.topic.name, topic.name) or self._owner_may_read(entry, topic)

    def _owner_may_read(self, entry: SubscriptionEntry, topic: Definition) -> bool:
        return self._cluster.catalog.permits(
            self._cluster.catalog.today(entry.owner), Right.CONSUME, topic.name, "topic"
        )

    async def follow_rebinds(self) -> None:
        """Note where each subscription's bound name leads, for the time when it leads nowhere."""

        def moved() -> list[SubscriptionEntry]:
            following = (e for e in self._cluster.directory.subscriptions.values() if e.bound_name)
            return [new for entry in following if (new := self._followed(entry)) != entry]

        if moved():
            await self._cluster.amend(lambda amendment: amendment.put.extend(moved()))

    def _followed(self, entry: SubscriptionEntry) -> SubscriptionEntry:
        bound = self._addresses.bound_topic(entry)
        if bound is None or not self.collects(entry, topic := bound.definition):
            return entry
        if entry.topic_uid and not self._addresses.by_uid(entry.topic_uid):
            # The topic that its program had looked up is deleted, and only the new one is left.
            entry = replace(entry, topic=bound.destination, topic_uid=topic.uid)
        binding_id = self._cluster.catalog.binding_id(entry.bound_name) or entry.binding_id
        return replace(
            entry, last_topic_uid=topic.uid, last_topic_name=topic.name, binding_id=binding_id
        )

    async def guarding_names(self, entry: SubscriptionEntry) -> set[str]:
        """The present names of its topic, and of every other whose messages it may hold."""
        names = {self._addresses.governing(entry).definition.name}
        if entry.may_mix_topics:
            for uid, name in await self._cluster.store.run(ops.sources(entry.id)):
                topic = self._addresses.by_uid(uid)
                if not (topic and topic.temporary):
                    names.add(topic.definition.name if topic else name)
        return names

    async def require(self, by: Principal, right: Right, entry: SubscriptionEntry) -> None:
        """Check a right on all that a subscription holds, and on what it is collecting."""
        governing = self._addresses.governing(entry)
        if governing.temporary or self._cluster.catalog.allowance(by).everywhere(right):
            return
        names = await self.guarding_names(entry)
        if governing.is_pattern:
            renamed = self._cluster.catalog.renamed_out_of("topic", governing.definition.name)
            names.update(topic.name for topic in renamed if self.collects(entry, topic))
        if not all(self._cluster.catalog.permits(by, right, name, "topic") for name in names):
            raise refusal(by, right, entry)
