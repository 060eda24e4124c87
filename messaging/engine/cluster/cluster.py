"""This node's place among the others: its copies of what they share, and how it changes that."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from messaging.engine.cluster.catalog_copy import CatalogCopy
from messaging.engine.cluster.directory import Amendment, Directory
from messaging.engine.cluster.notices import Notices
from messaging.model.entries import CatalogEntry, Entry, SubscriptionEntry
from messaging.store import ops
from messaging.store.batch import Batch, Reply
from messaging.store.shard import Shard
from messaging.store.store import Store
from messaging.store.writer import AMENDMENTS, Fenced, ignore, resolve
from registry.catalog import Catalog
from waypost.errors import WaypostError


class Cluster:
    def __init__(self, node_id: str, store: Store, catalog_copy: CatalogCopy) -> None:
        self.node_id = node_id
        self.store = store
        self.catalog_copy = catalog_copy
        self.directory = Directory()
        self.notices = Notices(node_id, store, self.directory)
        self._numbers = itertools.count(1)
        self._amending = {shard: asyncio.Lock() for shard in store.shards}
        self._loaded: set[Shard] = set()
        self.notices.on_changed = lambda shard: shard.writer.submit(ops.nothing(), ignore)
        self.directory.watchers.append(self._entry_changed)
        for shard in store.shards:
            shard.writer.reply_watchers += [
                partial(self._apply_changes, shard),
                partial(self.notices.wake, shard),
            ]

    @property
    def catalog(self) -> Catalog:
        return self.catalog_copy.catalog

    def new_id(self) -> str:
        return f"{self.node_id}.{next(self._numbers)}"

    async def load(self) -> None:
        """Read the directory and the catalog. From then on, each reply brings the changes."""
        await self._load(self.store.home)
        await asyncio.gather(
            *(each.unless_away(self._load(each)) for each in self.store.shards[1:])
        )
        await self.catalog_copy.poll()

    async def sync(self, shards: Iterable[Shard] = ()) -> None:
        """Hear of every change to the catalog and the routes that was made before this call.

        Also of those to the consumers on `shards`. A shard that is away is not waited for.
        """
        store = self.store
        await store.ask_each(lambda shard: shard.writer.run(ops.nothing()), {store.home, *shards})
        await self.catalog_copy.current()

    async def sync_all(self) -> None:
        await self.sync(self.store.shards)

    async def amend(
        self, change: Callable[[Amendment], None], on: Shard | None = None
    ) -> Amendment:
        """Change a shard's part of the directory, by default the home shard's.

        `change` runs against the latest state of that part, perhaps more than once.
        """
        shard, synced = on or self.store.home, False
        writer = shard.writer

        def build(batch: Batch, amendment: Amendment, outcome: "asyncio.Future[Any]") -> None:
            try:
                if not self.catalog_copy.stale:
                    change(amendment)
                    op = ops.amend(amendment.changes(), self._effects(amendment, shard))
                    batch.add(op, lambda result: resolve(outcome, result))
                    return
                resolve(outcome, "stale")
            except WaypostError as error:
                resolve(outcome, error)

        async with self._amending[shard]:
            while True:
                await self.catalog_copy.current()
                amendment, outcome = Amendment(), writer.future()
                writer.schedule(AMENDMENTS, partial(build, amendment=amendment, outcome=outcome))
                if (result := await outcome) == "ok":
                    break
                if isinstance(result, WaypostError):
                    if synced:
                        raise result
                    await self.sync_all()  # It may have been refused on old news.
                    synced = True
        self.notices.changed(shard)
        if self.store.is_sharded and shard is self.store.home:
            await self._tell_other_shards(amendment)
        return amendment

    async def announce(self, revision: int) -> None:
        """Make every node load the catalog before it sends or delivers again."""
        entry, home = CatalogEntry(id="catalog", revision=revision), self.store.home
        if not await home.unless_away(self.amend(lambda amendment: amendment.put.append(entry))):
            await self.catalog_copy.poll()  # The others do so within seconds.
        await self.catalog_copy.current()

    async def _load(self, shard: Shard) -> None:
        writer, home = shard.writer, self.store.home.writer
        loaded = writer.future()

        def load(snapshot: tuple[int, list[str], int]) -> None:
            writer.generation, entries, needed = snapshot
            self.directory.load(shard.number, entries)
            self._loaded.add(shard)
            resolve(loaded, needed)

        writer.submit(ops.snapshot(), load)
        if (needed := await loaded) > home.generation:
            await home.run(ops.nothing())
        if needed > home.generation:  # The home shard has been restored from an older backup.
            await writer.run(ops.note_state(routes=home.generation, catalog=home.generation))

    def _effects(self, amendment: Amendment, shard: Shard) -> ops.Effects:
        shard_of = self.store.layout.shard_of_uid
        return amendment.effects(lambda uid: shard_of(uid) == shard.number)

    async def _tell_other_shards(self, amendment: Amendment) -> None:
        """A shard turns back the sends of a node that has not heard of a change which concerns it.

        If this is cut short, nodes hear within a second anyway, and a chore drops the lanes.
        """
        generation, telling = self.store.home.writer.generation, list[Awaitable[object]]()
        needed, wished = self._concerned(amendment)
        for shard in self.store.shards[1:]:
            effects = self._effects(amendment, shard)
            if shard in needed:
                telling.append(shard.writer.run(ops.heed(generation, effects)))
            elif shard in wished or effects.doomed or effects.affects == "catalog":
                telling.append(shard.unless_away(shard.writer.run(ops.heed(generation, effects))))
        await asyncio.gather(*telling)

    def _concerned(self, amendment: Amendment) -> tuple[set[Shard], set[Shard]]:
        """The shards whose topics feed its subscriptions (TOPIC-12), and those that may."""
        store, needed, wished = self.store, set[Shard](), set[Shard]()
        for entry in amendment.put:
            if isinstance(entry, SubscriptionEntry):
                needed.add(store.of(entry.id))
                if entry.retired:
                    continue
                uids = filter(None, (entry.topic_uid, entry.last_topic_uid))
                needed.update(store.shards[store.layout.shard_of_uid(uid)] for uid in uids)
                if not (entry.topic_uid or entry.bound_name):  # It is on a pattern.
                    needed.update(store.shards)
                elif entry.looked_up_as:  # The name may lead elsewhere by now.
                    wished.update(store.shards)
        return needed, wished

    def _apply_changes(self, shard: Shard, reply: Reply) -> None:
        if reply.changes and shard in self._loaded:
            writer = shard.writer
            for generation, changes in reply.changes:
                if generation != writer.generation + 1:
                    raise Fenced("This node has missed changes to the directory.")
                writer.generation = generation
                self.directory.apply(shard.number, changes)

    def _entry_changed(self, entry: Entry, exists: bool) -> None:
        if isinstance(entry, CatalogEntry):
            self.catalog_copy.announce(entry.revision)
