"""This node's place among the others: its copies of what they share, and how it changes that."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

from messaging.engine.cluster.catalog_copy import CatalogCopy
from messaging.engine.cluster.directory import Amendment, Directory
from messaging.engine.cluster.notices import Notices
from messaging.engine.tasks import Tasks
from messaging.model.entries import CatalogEntry, Entry
from messaging.store import ops
from messaging.store.batch import Batch, Reply
from messaging.store.store import Store
from messaging.store.writer import AMENDMENTS, Fenced, resolve
from registry.catalog import Catalog
from waypost.errors import WaypostError


class Cluster:
    def __init__(self, node_id: str, store: Store, catalog_copy: CatalogCopy, tasks: Tasks) -> None:
        self.node_id = node_id
        self.store = store
        self.catalog_copy = catalog_copy
        self.directory = Directory()
        self.notices = Notices(node_id, store, self.directory)
        self._numbers = itertools.count(1)
        self._amending = asyncio.Lock()
        self._loaded = False
        self.notices.on_changed = lambda: tasks.spawn(self.sync())
        self.directory.watchers.append(self._entry_changed)
        store.writer.reply_watchers += [self._apply_changes, self.notices.wake]

    @property
    def catalog(self) -> Catalog:
        return self.catalog_copy.catalog

    def new_id(self) -> str:
        return f"{self.node_id}.{next(self._numbers)}"

    async def load(self) -> None:
        """Read the directory and the catalog. From then on, each reply brings the changes."""
        writer = self.store.writer
        loaded = writer.future()

        def load(snapshot: tuple[int, list[str]]) -> None:
            writer.generation, entries = snapshot
            self.directory.load(entries)
            self._loaded = True
            resolve(loaded, None)

        writer.submit(ops.snapshot(), load)
        await loaded
        await self.catalog_copy.poll()

    async def sync(self) -> None:
        """Hear of every change to the directory and the catalog that was made before this call."""
        await self.store.writer.run(ops.oldest([]))
        await self.catalog_copy.current()

    async def amend(self, change: Callable[[Amendment], None]) -> Amendment:
        """Change the directory. `change` runs against the latest one, perhaps more than once."""
        writer, synced = self.store.writer, False

        def build(batch: Batch, amendment: Amendment, outcome: "asyncio.Future[Any]") -> None:
            try:
                if not self.catalog_copy.stale:
                    change(amendment)
                    batch.add(amendment.as_op(), lambda result: resolve(outcome, result))
                    return
                resolve(outcome, "stale")
            except WaypostError as error:
                resolve(outcome, error)

        async with self._amending:
            while True:
                await self.catalog_copy.current()
                amendment, outcome = Amendment(), writer.future()
                writer.schedule(AMENDMENTS, lambda b, a=amendment, o=outcome: build(b, a, o))  # type: ignore[misc]
                if (result := await outcome) == "ok":
                    break
                if isinstance(result, WaypostError):
                    if synced:
                        raise result
                    await self.sync()  # It may have been refused on old news.
                    synced = True
        self.notices.changed()
        return amendment

    async def announce(self, revision: int) -> None:
        """Make every node load the catalog before it sends or delivers again."""
        await self.amend(lambda a: a.put.append(CatalogEntry(id="catalog", revision=revision)))
        await self.catalog_copy.current()

    def _apply_changes(self, reply: Reply) -> None:
        if reply.changes and self._loaded:
            writer = self.store.writer
            for generation, changes in reply.changes:
                if generation != writer.generation + 1:
                    raise Fenced("This node has missed changes to the directory.")
                writer.generation = generation
                self.directory.apply(changes)

    def _entry_changed(self, entry: Entry, exists: bool) -> None:
        if isinstance(entry, CatalogEntry):
            self.catalog_copy.announce(entry.revision)
