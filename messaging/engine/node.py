"""One running engine. It keeps nothing that matters: if in doubt it ends, and another starts."""

import asyncio
import itertools
import logging
import secrets
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from messaging import limits
from messaging.engine import origins
from messaging.engine.addresses import Addresses
from messaging.engine.capacity import Capacity
from messaging.engine.chores import Chores
from messaging.engine.clock import now_ms
from messaging.engine.connection import Connection
from messaging.engine.definitions import Definitions
from messaging.engine.directory import Amendment, Directory
from messaging.engine.dispatcher import Dispatcher
from messaging.engine.entries import (
    CatalogEntry,
    ConsumerEntry,
    Entry,
    NodeEntry,
    SubscriptionEntry,
    TemporaryEntry,
)
from messaging.engine.express import Express
from messaging.engine.inspector import Inspector
from messaging.engine.leases import Leases
from messaging.engine.notices import Notices
from messaging.engine.producer import Producer
from messaging.engine.recent import Recent
from messaging.engine.repair import Repair
from messaging.engine.routing import Router
from messaging.engine.send import Send
from messaging.engine.settlement import Settlement
from messaging.engine.xa import Xa
from messaging.store import ops
from messaging.store.batch import Batch, Reply
from messaging.store.store import Store, StoreConfig
from messaging.store.writer import AMENDMENTS, Fenced, resolve
from registry.catalog import Catalog
from registry.definitions import Principal
from waypost.envelope import Envelope
from waypost.errors import ConnectionLost, ResourceAllocation, WaypostError

logger = logging.getLogger(__name__)

R = TypeVar("R")

_STOP_SECONDS = 5.0


@dataclass(frozen=True)
class NodeConfig:
    store: StoreConfig
    name: str
    # Empty for a worker or a command, which takes no clients and does no chores.
    addresses: dict[str, str] = field(default_factory=dict)
    # Set where Redis is this machine's own, and this its only serving node.
    data_dir: Path | None = None


class Node:
    def __init__(self, config: NodeConfig, catalog: Catalog) -> None:
        self.id = secrets.token_hex(4)
        self.config = config
        self.ended: asyncio.Future[WaypostError] = asyncio.get_running_loop().create_future()
        self.connections: dict[str, Connection] = {}
        self.dispatchers: dict[str, Dispatcher] = {}
        self.servers: list[str] = []  # the nodes that take clients, oldest first
        self.directory = Directory()
        self.definitions = Definitions(catalog, self._catalog_changed)
        self.notices = Notices(self)
        self.store = Store(
            config.store,
            self.id,
            on_reply=self._replied,
            on_notice=self.notices.hear,
            on_end=self.end,
        )
        self.capacity = Capacity(config.data_dir)
        self.recent = Recent()
        self.addresses = Addresses(self)
        self.router = Router(self)
        self.express = Express(self)
        self.settlement = Settlement(self)
        self.chores = Chores(self)
        self.xa = Xa(self)
        self.leases = Leases(self)
        self.inspector = Inspector(self)
        self.repair = Repair(self)
        self._numbers = itertools.count(1)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._amending = asyncio.Lock()
        self._loaded = False
        self._stopping = False

    @property
    def catalog(self) -> Catalog:
        return self.definitions.catalog

    def new_id(self) -> str:
        return f"{self.id}.{next(self._numbers)}"

    async def start(self, is_predecessor: Callable[[NodeEntry], bool] = lambda _: False) -> None:
        """Join the other nodes. A predecessor is known dead, so its lease is not waited out."""
        config = self.config
        entry = NodeEntry(
            id=self.id, name=config.name, since_ms=now_ms(), addresses=config.addresses
        )
        try:
            await self.store.open()
            loading = self.store.writer.future()
            self.store.writer.submit(ops.snapshot(), lambda found: self._load(loading, *found))
            await loading
            await self.definitions.poll()
            await self.chores.measure()
            await self.amend(lambda amendment: amendment.put.append(entry))
            self.chores.start()
            for other in list(self.directory.nodes.values()):
                if other.id != self.id and is_predecessor(other):
                    await self.chores.clear_node(other.id, force=True)
        except BaseException:
            self.end(ConnectionLost("The node did not start."))
            raise

    async def stop(self) -> None:
        """Return what clients hold and leave, as far as Redis answers in time."""
        self._stopping = True
        reason = ConnectionLost("The server is stopping.")
        try:
            async with asyncio.timeout(_STOP_SECONDS if self.store.is_up else 0):
                for connection in list(self.connections.values()):
                    connection.end(reason)
                await asyncio.gather(*(c.close() for c in self.connections.values()))
                await self.chores.clear_node(self.id, force=True)
        except (TimeoutError, ConnectionLost):
            logger.warning("Stopping without Redis: the next node returns what this one held.")
        self.end(reason)

    def end(self, reason: WaypostError) -> None:
        """Drop everything at once. Other nodes, or the next, return what this one held."""
        if self.ended.done():
            return
        self.ended.set_result(reason)
        lost = reason if self._stopping else ConnectionLost(f"The message store was lost: {reason}")
        self.store.close(lost)
        self.definitions.close()
        self.chores.stop()
        for connection in list(self.connections.values()):
            connection.end(lost)

    def spawn(self, work: Coroutine[Any, Any, R], *, vital: bool = False) -> "asyncio.Task[R]":
        """Run `work` in the background. If `vital` work fails the node ends, freeing messages."""

        def finished(task: "asyncio.Task[R]") -> None:
            self._tasks.discard(task)
            error = None if task.cancelled() else task.exception()
            if error and not self.ended.done():
                logger.error("Background work failed", exc_info=error)
                if vital:
                    self.end(Fenced(f"Internal error: {error!r}"))

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    async def connect(
        self,
        principal: Principal,
        *,
        protocol: str,
        peer: str,
        connection_id: str | None = None,
        client_id: str | None = None,
        on_end: Callable[[WaypostError], None] = lambda reason: None,
    ) -> Connection:
        """Open a connection. One of the same user with the same `connection_id` is ended first."""
        if len(self.connections) >= limits.CONNECTIONS:
            raise ResourceAllocation(f"This node takes {limits.CONNECTIONS} connections.")
        connection = Connection(self, principal, connection_id, on_end)
        await connection.open(protocol, peer, client_id)
        if self._stopping:
            raise ConnectionLost("The server is stopping.")
        self.connections[connection.id] = connection
        return connection

    async def send(
        self,
        principal: Principal,
        envelopes: Sequence[Envelope],
        *,
        stamp: tuple[str, int] | None = None,
        verbatim: bool = False,
    ) -> None:
        """Store messages, all or none, with no connection. See `Send` and `Producer`."""
        await Producer(self, principal, verbatim=verbatim).send(Send(envelopes, stamp=stamp))

    async def sync(self) -> None:
        """Hear of every change to the directory and the catalog that was made before this call."""
        await self.store.writer.run(ops.oldest([]))
        await self.definitions.current()

    async def amend(self, plan: Callable[[Amendment], None]) -> Amendment:
        """Change the directory. `plan` runs against the latest one, perhaps more than once."""
        writer, synced = self.store.writer, False

        def build(batch: Batch, amendment: Amendment, outcome: "asyncio.Future[Any]") -> None:
            try:
                if not self.definitions.stale:
                    plan(amendment)
                    batch.add(amendment.as_op(), lambda result: resolve(outcome, result))
                    return
                resolve(outcome, "stale")
            except WaypostError as error:
                resolve(outcome, error)

        async with self._amending:
            while True:
                await self.definitions.current()
                amendment, outcome = Amendment(), writer.future()
                writer.schedule(AMENDMENTS, lambda b, a=amendment, o=outcome: build(b, a, o))  # type: ignore[misc]
                if (result := await outcome) == "ok":
                    break
                if isinstance(result, WaypostError):
                    if synced:
                        raise result
                    await self.sync()  # It may have been refused on old news.
                    synced = True
        self.notices.changed(self.servers)
        return amendment

    async def announce(self, revision: int) -> None:
        """Make every node load the catalog before it sends or delivers again."""
        await self.amend(lambda a: a.put.append(CatalogEntry(id="catalog", revision=revision)))
        await self.definitions.current()

    def expect(self, lanes: Iterable[str]) -> bool:
        """Messages for these lanes are in the batch being built. Returns whether any has a feed."""
        found = False
        for lane in lanes:
            if dispatcher := self.dispatchers.get(lane):
                dispatcher.expect()
                found = True
        return found

    def _load(self, loading: "asyncio.Future[None]", generation: int, flat: list[str]) -> None:
        self.directory.load(flat)
        self.directory.watchers.append(self._entry_changed)
        self.store.writer.generation, self._loaded = generation, True
        self._list_servers()
        resolve(loading, None)

    def _replied(self, reply: Reply) -> None:
        if reply.changes and self._loaded:
            writer = self.store.writer
            for generation, changes in reply.changes:
                if generation != writer.generation + 1:
                    raise Fenced("This node has missed changes to the directory.")
                writer.generation = generation
                self.directory.apply(changes)
        if reply.woken:
            self.notices.wake(reply.woken)
        for lane, at_ms in reply.timers:
            self.chores.tend_at(lane, at_ms)

    def _entry_changed(self, entry: Entry, exists: bool) -> None:
        match entry:
            case CatalogEntry():
                self.definitions.announce(entry.revision)
            case NodeEntry():
                self._list_servers()
            case ConsumerEntry() if entry.lane in self.dispatchers:
                self.dispatchers[entry.lane].review()
            case SubscriptionEntry():
                # A named one may just have left another topic, or follow a name to one.
                self.router.forget("" if entry.name else entry.topic_uid)
                if dispatcher := self.dispatchers.get(entry.id):
                    for feed in list(dispatcher.feeds):
                        feed.consumer.sources.review()
            case TemporaryEntry():
                self.router.forget(entry.id)

    def _list_servers(self) -> None:
        serving = [entry for entry in self.directory.nodes.values() if entry.addresses]
        self.servers = [entry.id for entry in sorted(serving, key=lambda e: (e.since_ms, e.id))]

    def _catalog_changed(self) -> None:
        self.router = Router(self)
        for dispatcher in list(self.dispatchers.values()):
            dispatcher.review()
        for connection in list(self.connections.values()):
            connection.review()
        if self.chores.leads:
            self.spawn(origins.follow_rebinds(self))
