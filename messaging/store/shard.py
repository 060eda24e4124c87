"""A node's links to one shard, kept up through restarts, failovers and resharding."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import hiredis

from messaging.model.clock import Clock
from messaging.model.errors import ShardAway
from messaging.model.spooling import SpoolPolicy
from messaging.model.timeline import TimelineLimits
from messaging.store import health, layout, upgrade
from messaging.store.batch import Batch, Header, decode_reply
from messaging.store.keys import Keys
from messaging.store.link import Command, RedisLink, Server
from messaging.store.locator import Locator
from messaging.store.ops import Op
from messaging.store.recent import Recent
from messaging.store.replicas import Replicas
from messaging.store.scripts import BATCH, BATCH_LIBRARY
from messaging.store.spool.segments import Segments
from messaging.store.writer import Fenced, Writer, ignore
from waypost.errors import ConnectionLost, WaypostError

logger = logging.getLogger(__name__)

R = TypeVar("R")

_CONNECT_SECONDS = 5.0
_SILENCE_SECONDS = 15.0  # a link that owes a reply for this long is replaced
_AWAY_SECONDS = 2.0  # and from this long on, what can do without the shard does
_BRIEF_SECONDS = 4.0  # for someone who is looking at a page
OUTAGE_SECONDS = 30.0  # then nothing new waits for it
_RETRY_SECONDS = 0.1
_WATCH_SECONDS = 1.0
_POLL_SECONDS = 0.1
# While its slot moves, Redis answers ASK or TRYAGAIN. A call needs all of a shard's keys in one
# place, so it cannot follow ASK: it waits for the move to end, and finds the new primary then.
_PASSING_ERRORS = (
    "ERR Function not found", "LOADING", "READONLY", "BUSY", "MOVED", "ASK", "TRYAGAIN",
    "CLUSTERDOWN",
)  # fmt: skip


@dataclass(frozen=True)
class StoreConfig:
    url: str
    registry_id: str
    may_be_new: bool = False
    allow_weak_durability: bool = False
    spool_url: str = ""  # a folder or a bucket; with none, all stays in Redis
    spool_policy: SpoolPolicy = field(default_factory=SpoolPolicy)
    moved: Mapping[str, int] = field(default_factory=dict)  # see `Layout`
    timeline: TimelineLimits = field(default_factory=TimelineLimits)


@dataclass(frozen=True)
class Common:
    """What all the shards of a node have in common."""

    config: StoreConfig
    node: str
    clock: Clock
    locator: Locator
    segments: Segments
    recent: Recent
    on_trouble: Callable[[WaypostError], None]  # A shard is lost for good, or has been for long.


class Shard:
    """Writes go through `writer`. Reads use a link of their own, so they never delay a write."""

    def __init__(self, number: int, common: Common, home: "Shard | None") -> None:
        count = common.locator.url.shards
        self.number = number
        self.slot = layout.slot_of(tag := layout.tags(count)[number])
        self.keys = Keys(tag)
        self.writer: Writer = Writer(
            common.node, self.keys, common.clock, self._trouble, home.writer if home else None
        )
        self.recent, self.segments = common.recent, common.segments
        self.policy = common.config.spool_policy
        self.on_notice: Callable[[bytes], None] = ignore
        self.server: Server | None = None  # its primary, when it was last reached
        self.version = ""
        self.weaknesses: list[str] = []
        self.trouble = ""  # why it is not up
        self._common = common
        self._is_alone = count == 1
        self._links: list[RedisLink] = []
        self._up = asyncio.Event()
        self._down = asyncio.Event()
        self._down_since = time.monotonic()
        self._silent_seconds = 0.0
        self._closed: WaypostError | None = None
        self._keeper: asyncio.Task[None] | None = None

    def __str__(self) -> str:
        return "Redis" if self._is_alone else f"shard {self.number}"

    @property
    def is_up(self) -> bool:
        return self._up.is_set() and not self._closed

    @property
    def is_away(self) -> bool:
        """Whether to go on without it. With one shard there would be no point."""
        if self._is_alone or self._closed:
            return False
        return not self._up.is_set() or self._seconds_unanswered() >= _AWAY_SECONDS

    @property
    def is_lost(self) -> bool:
        """Whether it has not answered for longer than a failover takes."""
        return self._seconds_unanswered() > OUTAGE_SECONDS

    def absence(self) -> ShardAway:
        return ShardAway(f"Shard {self.number} of the store is away. The Health page says why.")

    async def open(self, *, may_be_away: bool) -> None:
        """Raises UnfitStore, or ConnectionLost if it has to answer and does not."""
        try:
            await self._connect()
        except ConnectionLost as error:
            if not may_be_away:
                raise
            logger.warning("Starting without %s: %s", self, error)
            self.trouble = str(error)
        self._keeper = asyncio.create_task(self._keep())

    def close(self, reason: WaypostError) -> None:
        self._closed = reason
        self.writer.close(reason)
        self._drop_links()
        self._up.set()
        if self._keeper:
            self._keeper.cancel()

    async def reach(self, *, briefly: bool = False) -> None:
        """Wait out a failover, or only a moment, before starting something. Or raise ShardAway."""
        while self.is_away:
            if self.is_lost or (briefly and self._seconds_unanswered() > _BRIEF_SECONDS):
                raise self.absence()
            await asyncio.sleep(_POLL_SECONDS)

    async def unless_away(self, work: Awaitable[R]) -> R | None:
        """Wait for work only while this shard answers. If not, it goes on in the background."""
        if self._is_alone:
            return await work
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        while not (task.done() or self.is_away):
            await asyncio.wait([task], timeout=_POLL_SECONDS)
        return task.result() if task.done() else None

    async def ask_all(self, commands: list[Command]) -> list[Any]:
        """Run commands that only read, waiting out a short outage."""
        while True:
            while not self._up.is_set():  # It may be down again by the time that this wakes.
                await self._up.wait()
            if self._closed:
                raise self._closed
            try:
                return await self._links[1].ask_all(commands)
            except ConnectionLost as error:
                self._trouble(error)
            except hiredis.ReplyError as error:
                if not str(error).startswith(_PASSING_ERRORS):
                    raise
                self._trouble(error)

    async def ask(self, *command: Any) -> Any:
        return (await self.ask_all([command]))[0]

    async def read_all(self, ops: list[Op[R]]) -> list[R]:
        """Run operations that change nothing."""
        batch = Batch(self.keys)
        for op in ops:
            batch.add(op, ignore)
        header = Header(self._common.node, self._common.clock.ahead_ms)
        reply = decode_reply(await self.ask(*batch.command(header)))
        if reply.failures:
            raise RuntimeError(f"An operation failed in Redis: {reply.failures}")
        return cast(list[R], reply.results)

    async def read(self, op: Op[R]) -> R:
        return (await self.read_all([op]))[0]

    def notify(self, node: str, notice: bytes) -> None:
        """Tell another node something that it can afford to miss."""
        if self.is_up:
            self._links[1].send([("SPUBLISH", self.keys.channel(node), notice)], [ignore])

    async def last_sequence(self) -> int:
        """No ticket of this shard has a higher sequence so far, and each later one will."""
        return int(await self.ask("HGET", self.keys.state, "sequence") or 0)

    async def compact(self) -> None:
        """Have Redis write its journal anew, without what has been deleted since."""
        with suppress(hiredis.ReplyError):  # It has just begun to by itself.
            await self.ask("BGREWRITEAOF")

    @asynccontextmanager
    async def visit(self) -> AsyncIterator[RedisLink]:
        """A checked link, for what is done once before the shard is opened."""
        async with self._explaining() as reached:
            async with asyncio.timeout(_CONNECT_SECONDS):
                server, _ = await self._common.locator.locate(self.slot)
                reached.append(server)
                self._links.append(link := await RedisLink.open(server))
                await self._check(server, link, may_be_new=self._common.config.may_be_new)
            yield link
        self._drop_links()

    @asynccontextmanager
    async def _explaining(self) -> AsyncIterator[list[Server]]:
        """Drops the links on any failure. The error names the server that is put in the list."""
        reached: list[Server] = []
        try:
            yield reached
        except (OSError, hiredis.ReplyError) as error:
            self._drop_links()
            where, cause = reached[0] if reached else "its Sentinel", str(error) or "no answer"
            if cause.startswith("MOVED") and not self._common.locator.url.is_cluster:
                cause = "it is a node of a cluster. Give WAYPOST_REDIS_URL as cluster://host:port"
            raise ConnectionLost(f"Cannot use Redis at {where}: {cause}") from None
        except BaseException:
            self._drop_links()
            raise

    async def _connect(self) -> None:
        async with self._explaining() as reached, asyncio.timeout(_CONNECT_SECONDS):
            server, replicas = await self._common.locator.locate(self.slot)
            reached.append(server)
            for _ in range(3):
                self._links.append(await RedisLink.open(server))
            writing, reading, listening = self._links
            await self._check(server, reading, may_be_new=False)
            if self._is_alone and await upgrade.is_needed(reading):
                raise Fenced("Redis has gone back to before its upgrade.")
            await writing.ask("MULTI")  # Were it refused later, blobs could be mixed up.
            await writing.ask("DISCARD")
            if not await reading.ask("FUNCTION", "LIST", "LIBRARYNAME", BATCH):
                await reading.ask("FUNCTION", "LOAD", "REPLACE", BATCH_LIBRARY)
            listening.on_push = self._pushed
            await listening.ask("SSUBSCRIBE", self.keys.channel(self._common.node))
            if server != self.server and self._common.locator.url.is_cluster:
                self.writer.replicas = Replicas(are_all_listed=True)
            self.server = server
            self.writer.replicas.update(replicas)
            self._down.clear()
            for link in self._links:
                link.on_lost = lambda: self._trouble(ConnectionLost("Redis closed the link."))
            await self.writer.attach(writing)
        if self._links:
            self._up.set()

    def _seconds_unanswered(self) -> float:
        now = time.monotonic()
        since = min(self.writer.sent_at or now, now if self._up.is_set() else self._down_since)
        return max(now - since, self._silent_seconds)

    def _pushed(self, push: list[bytes] | Exception) -> None:
        if isinstance(push, list) and push[0] == b"smessage":
            self.on_notice(push[2])
        else:  # Redis ends the subscriptions of a slot that it gives up.
            self._trouble(ConnectionLost("Its slot has moved to another primary."))

    async def _check(self, server: Server, link: RedisLink, *, may_be_new: bool) -> None:
        fields = health.parse_info(await link.ask("INFO", "server", "replication", "persistence"))
        if fields["role"] != "master" or fields["loading"] != "0":
            raise ConnectionLost("Redis is a replica, or is still loading its data.")
        self.version = health.check_version(fields)
        self.weaknesses = await health.weaknesses(link)
        if self.weaknesses and not self._common.config.allow_weak_durability:
            raise health.UnfitStore(
                f"{'Redis' if self._is_alone else f'Redis at {server}'} could lose confirmed "
                f"messages: {'; '.join(self.weaknesses)}. Fix that, or "
                "accept the risk with WAYPOST_ALLOW_WEAK_DURABILITY=true."
            )
        registry_id, count = self._common.config.registry_id, self._common.locator.url.shards
        await health.check_identity(link, self.keys, registry_id, count, may_be_new=may_be_new)

    def _drop_links(self) -> None:
        links, self._links, self._silent_seconds = self._links, [], 0.0
        if self._up.is_set():
            self._down_since = time.monotonic()
        self._up.clear()
        self.writer.detach()
        for link in links:
            link.close()

    def _trouble(self, error: Exception) -> None:
        if self._closed:
            return
        if isinstance(error, Fenced):
            self._common.on_trouble(error)
        elif self._links:
            if self._up.is_set() and str(error) != self.trouble:
                logger.warning("Reconnecting to %s: %s", self, error)
            self.trouble = str(error)
            self._drop_links()
            self._down.set()

    async def _keep(self) -> None:
        try:
            while True:
                await self._watch()
                await self._reconnect()
                logger.info("Reconnected to %s at %s.", self, self.server)
        except WaypostError as error:
            self._common.on_trouble(error)
        except Exception as error:
            logger.exception("Keeping the links to Redis failed")
            self._common.on_trouble(Fenced(f"Internal error: {error!r}"))

    async def _watch(self) -> None:
        """Returns when the links are down."""
        heard = [0, 0]
        while self._links:
            try:
                async with asyncio.timeout(_WATCH_SECONDS):
                    await self._down.wait()
            except TimeoutError:
                links = self._links[:2]
                stuck = any(k.busy and k.replies == n for k, n in zip(links, heard, strict=False))
                heard, self.trouble = [k.replies for k in links], ""
                self._silent_seconds = self._silent_seconds + _WATCH_SECONDS if stuck else 0
                if self._silent_seconds >= _SILENCE_SECONDS:
                    self._trouble(ConnectionLost("Redis does not answer."))
                elif self._common.locator.may_change:
                    await self._follow()

    async def _follow(self) -> None:
        try:
            server, replicas = await self._common.locator.locate(self.slot)
        except ConnectionLost:
            return  # If nothing tells of a failover, the link that there is has to do.
        if server == self.server:
            self.writer.replicas.update(replicas)
        else:
            self._trouble(ConnectionLost(f"Its primary is now {server}."))

    async def _reconnect(self) -> None:
        while not self._links:
            await asyncio.sleep(_RETRY_SECONDS)
            try:
                await self._connect()
            except Fenced:
                raise
            except (ConnectionLost, health.UnfitStore) as error:
                if self._is_alone and isinstance(error, health.UnfitStore):
                    raise
                self.trouble = str(error)  # Even an unfit shard must not stop the others.
                if time.monotonic() - self._down_since > OUTAGE_SECONDS:
                    self._common.on_trouble(ConnectionLost(self.trouble))
