"""What deleting a destination does in the store. Its messages stay while that can be undone."""

import asyncio
from collections.abc import Sequence

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.routing.addresses import Addresses
from messaging.engine.transactions.prepared import Prepared
from messaging.model import lanes, limits
from messaging.model.clock import Clock
from messaging.model.entries import CatalogEntry
from messaging.store import ops, reading
from messaging.store.shard import Shard
from registry.definitions import Definition
from waypost.errors import IllegalState

_SEAL_MS = 10_000  # for the registry to commit a deletion


def check_deletion(what: str, depth: int, most: int | None) -> None:
    """A deletion takes no more messages than the one who asked for it had been told of."""
    if most is not None and depth > most:
        holds = f"{what} holds {depth:,} message{'' if depth == 1 else 's'}"
        raise IllegalState(
            f"{holds} by now, not {most:,}. Nothing was deleted."
            if most
            else f"{holds}. Purge it first, or force the deletion."
        )


class Deletions:
    def __init__(
        self, cluster: Cluster, addresses: Addresses, prepared: Prepared, clock: Clock
    ) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._addresses = addresses
        self._prepared = prepared
        self._clock = clock

    def _lanes_going_with(self, definition: Definition) -> list[str]:
        """The lanes that the deletion of a destination takes: its own, and its subscriptions'."""
        entries = self._cluster.directory.subscriptions
        own = [
            lane for lane in self._subscriptions_of(definition.uid) if not entries[lane].is_deleted
        ]
        return [lanes.of_destination(definition), *own]

    async def depths(self, definitions: Sequence[Definition]) -> list[int]:
        """How many messages would go with each destination."""
        await self._cluster.sync()
        going = [self._lanes_going_with(each) for each in definitions]
        counts = await self._store.every_count(lane for its in going for lane in its)
        return [sum(counts[lane].depth for lane in its) for its in going]

    async def seal(self, condemned: Sequence[tuple[Definition, int | None]]) -> list[int]:
        """Let destinations be deleted, and take no more messages for them meanwhile.

        Returns how many each holds. Raises IllegalState if that is more than its number allows.
        """
        await self._cluster.sync()
        branches = await self._prepared.records()
        sealing = []
        for definition, most in condemned:
            going = self._lanes_going_with(definition)
            for record in branches:
                receives = any(lane in record.receipts for lane in going)
                sends = record.state == "prepared" and definition.uid in record.uids.values()
                if receives or sends:
                    raise IllegalState(f'A prepared XA transaction uses "{definition.name}".')
            sealing.append((going, most))
        depths = await asyncio.gather(*(self._seal(*each) for each in sealing))
        try:
            for (definition, most), depth in zip(condemned, depths, strict=True):
                check_deletion(f'{definition.kind.capitalize()} "{definition.name}"', depth, most)
        except IllegalState:
            await asyncio.gather(*(self.unseal(definition) for definition, _ in condemned))
            raise
        return depths

    async def unseal(self, definition: Definition) -> None:
        """The destination's deletion has been refused or undone."""
        by_shard = self._store.split(self._lanes_going_with(definition), str)
        await asyncio.gather(*(self._store.run(ops.unseal(its)) for its in by_shard.values()))

    async def _seal(self, going: list[str], most: int | None) -> int:
        by_shard = self._store.split(going, str)
        sealing = (self._store.run(ops.seal(its, most, _SEAL_MS)) for its in by_shard.values())
        return sum(await asyncio.gather(*sealing))

    async def drop_unlisted(self, shard: Shard) -> None:
        """Drop the lanes whose entries a node removed from the home shard just before it died."""
        counts, home = await reading.all_counts(shard), self._store.home.writer
        if suspects := [
            lane for lane, c in counts.items() if lanes.is_listed(lane) and not c.doomed
        ]:
            await home.run(ops.nothing())
            listed = self._cluster.directory.entries
            if gone := [n for n in suspects if n not in listed and lanes.uid(n) not in listed]:
                effects = ops.Effects("routes", gone, list(map(lanes.uid, gone)))
                await shard.writer.run(ops.heed(home.generation, effects))

    async def drop_deleted(self, shard: Shard) -> None:
        """Erase the messages of destinations whose deletion can no longer be undone.

        Only sealed lanes go: another that the catalog lacks may mean an older database instead.
        """
        for lane, counts in (await reading.all_counts(shard)).items():
            known = lane in self._cluster.directory.subscriptions or self._addresses.of_lane(lane)
            is_due = 0 < counts.sealed_until <= self._clock.now_ms() - limits.KEPT_DELETED_MS
            if is_due and not (counts.doomed or known):
                await self.drop(lanes.uid(lane), is_queue=lanes.is_queue(lane))

    async def drop(self, uid: str, *, is_queue: bool) -> None:
        """Erase the messages and subscriptions of a destination that the registry has deleted."""
        await self._cluster.catalog_copy.poll()

        def change(amendment: Amendment) -> None:
            if uid not in self._cluster.catalog.by_uid:
                amendment.put.append(
                    CatalogEntry(id="catalog", revision=self._cluster.catalog.revision)
                )
                amendment.drop_destination(uid, is_queue=is_queue)
                self._cluster.directory.remove(amendment, self._subscriptions_of(uid))

        await self._cluster.amend(change)

    def _subscriptions_of(self, topic_uid: str) -> list[str]:
        """Not those that have followed a rebind, and so go on with another topic."""
        return [
            lane
            for lane, entry in self._cluster.directory.topic_subscriptions.get(
                topic_uid, {}
            ).items()
            if not (bound := self._addresses.bound_topic(entry))
            or bound.definition.uid == topic_uid
        ]
