"""The part of the upgrade from format 1 that needs the catalog. A node does it before it serves."""

from msgspec.structs import replace

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.routing.addresses import Addresses
from messaging.model.entries import SubscriptionEntry
from messaging.store import ops, reading
from waypost.envelope import decode


async def note_sources(cluster: Cluster, addresses: Addresses) -> None:
    """Format 1 did not note which topics have fed a subscription (TOPIC-13)."""
    untracked = [e for e in cluster.directory.subscriptions.values() if not e.tracks_sources]
    for entry in (each for each in untracked if each.may_mix_topics):
        sources = [ops.Source(entry.id, *each) for each in await _topics(cluster, addresses, entry)]
        await cluster.store.run(ops.note_sources(entry.id, sources))

    def change(amendment: Amendment) -> None:
        latest = filter(None, (cluster.directory.subscriptions.get(e.id) for e in untracked))
        amendment.put += (replace(entry, tracks_sources=True) for entry in latest)

    if untracked:
        await cluster.amend(change)


async def _topics(
    cluster: Cluster, addresses: Addresses, entry: SubscriptionEntry
) -> set[tuple[str, str]]:
    """The uid and the name of each."""
    if entry.topic_uid:
        return {(entry.topic_uid, addresses.governing(entry).definition.name)}
    shard, names = cluster.store.of(entry.id), set()
    async for tickets in reading.all_tickets(shard, entry.id):
        heads = await reading.payloads(shard, entry.id, tickets, whole=False)
        names |= {decode(head).destination.name for head in heads.values()}
    topics = ((name, cluster.catalog.find("topic", name)) for name in names)
    return {(topic.uid if topic else name, name) for name, topic in topics}
