"""Which topics feed a subscription, and whose rights therefore guard its messages (TOPIC-13).

One backlog can hold the messages of several topics: through a wildcard, or because a bound name
was rebound. Redis notes each topic that feeds it, and reading takes the right on all of them.
"""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from messaging.engine.addresses import Member
from messaging.engine.directory import Amendment
from messaging.engine.entries import SubscriptionEntry
from messaging.store import ops, reading
from registry import patterns
from registry.definitions import Definition, Principal, Right
from waypost.envelope import decode
from waypost.errors import JMSSecurity

if TYPE_CHECKING:
    from messaging.engine.inspector import State
    from messaging.engine.node import Node


def subscriptions_fed_by(node: "Node", topic: Member) -> list[SubscriptionEntry]:
    directory, definition = node.directory, topic.definition
    candidates = directory.topic_subscriptions.get(definition.uid, {})
    if not topic.temporary:
        candidates = candidates | directory.topic_subscriptions.get("", {}) | directory.looked_up
    return [entry for entry in candidates.values() if collects(node, entry, definition)]


def collects(node: "Node", entry: SubscriptionEntry, topic: Definition) -> bool:
    """Neither a rebind nor a rename may bring a subscription what its owner may not read."""
    if entry.retired:
        return False
    if entry.topic_uid == topic.uid:
        return True
    if entry.bound_name:
        bound = node.addresses.bound_topic(entry)
        if bound is None or bound.definition.uid != topic.uid:
            return False
        return topic.uid == entry.last_topic_uid or _owner_may_read(node, entry, topic)
    if entry.topic_uid or not node.catalog.matches(entry.topic.name, topic):
        return False
    return patterns.matches(entry.topic.name, topic.name) or _owner_may_read(node, entry, topic)


def _owner_may_read(node: "Node", entry: SubscriptionEntry, topic: Definition) -> bool:
    return node.catalog.permits(node.catalog.today(entry.owner), Right.CONSUME, topic.name)


async def follow_rebinds(node: "Node") -> None:
    """Note where each subscription's bound name leads, for the time when it leads nowhere."""

    def moved() -> list[SubscriptionEntry]:
        following = (e for e in node.directory.subscriptions.values() if e.bound_name)
        return [new for entry in following if (new := _followed(node, entry)) != entry]

    if moved():
        await node.amend(lambda amendment: amendment.put.extend(moved()))


def _followed(node: "Node", entry: SubscriptionEntry) -> SubscriptionEntry:
    bound = node.addresses.bound_topic(entry)
    if bound is None or not collects(node, entry, topic := bound.definition):
        return entry
    if entry.topic_uid and not node.addresses.by_uid(entry.topic_uid):
        # The topic that its program had looked up is deleted, and only the new one is left.
        entry = replace(entry, topic=bound.destination, topic_uid=topic.uid)
    return replace(entry, last_topic_uid=topic.uid, last_topic_name=topic.name)


async def guarding_names(node: "Node", entry: SubscriptionEntry) -> set[str]:
    """The present names of its topic, and of every other whose messages it may hold."""
    names = {node.addresses.governing(entry).definition.name}
    if entry.may_mix_topics:
        await track(node, entry)
        for uid, name in await node.store.writer.run(ops.sources(entry.id)):
            topic = node.addresses.by_uid(uid)
            if not (topic and topic.temporary):
                names.add(topic.definition.name if topic else name)
    return names


async def require(node: "Node", by: Principal, right: Right, entry: SubscriptionEntry) -> None:
    """Check a right on all that a subscription holds, and on what it is collecting."""
    governing = node.addresses.governing(entry)
    if governing.temporary or node.catalog.allowance(by).everywhere(right):
        return
    names = await guarding_names(node, entry)
    if governing.is_pattern:
        renamed = node.catalog.renamed_out_of("topic", governing.definition.name)
        names.update(topic.name for topic in renamed if collects(node, entry, topic))
    if not all(node.catalog.permits(by, right, name) for name in names):
        raise refusal(by, right, entry)


def refusal(by: Principal, right: Right, entry: SubscriptionEntry) -> JMSSecurity:
    """It does not name the topic, which the user may have no right to know of."""
    return JMSSecurity(
        f'User {by.name!r} lacks the {right} right on a topic whose messages "{entry.title}" holds.'
    )


async def track(node: "Node", entry: SubscriptionEntry) -> None:
    """Find the sources of a subscription from before Redis noted them. This happens once."""
    if entry.tracks_sources:
        return
    if entry.topic_uid:
        found = {(entry.topic_uid, node.addresses.governing(entry).definition.name)}
    else:
        names = set()
        async for tickets in _all_tickets(node, entry.id):
            heads = await reading.payloads(node.store, entry.id, tickets, whole=False)
            names |= {decode(head).destination.name for head in heads.values()}
        topics = ((name, node.catalog.find("topic", name)) for name in names)
        found = {(topic.uid if topic else name, name) for name, topic in topics}
    await node.store.writer.run(ops.note_sources(entry.id, [(entry.id, *each) for each in found]))

    def plan(amendment: Amendment) -> None:
        if latest := node.directory.subscriptions.get(entry.id):
            amendment.put.append(replace(latest, tracks_sources=True))

    await node.amend(plan)


async def _all_tickets(node: "Node", lane: str) -> AsyncIterator[list[str]]:
    """Ready ones come last, since that is what the others turn into meanwhile."""
    after = ""
    while entries := await reading.trashed(node.store, lane, after, ops.STEP):
        after = entries[-1]
        yield [each.rpartition("|")[2] for each in entries]
    states: tuple[State, ...] = ("held", "delayed", "ready")
    for state in states:
        cursor: str | None = ""
        while cursor is not None:
            listing = await node.inspector.listing(lane, state, cursor, ops.STEP)
            cursor = listing.cursor
            yield listing.tickets
