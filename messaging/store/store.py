"""A node's links to Redis, kept up through restarts and failovers."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import hiredis

from messaging.model.clock import Clock
from messaging.model.spooling import SpoolPolicy
from messaging.model.storage import Usage
from messaging.store import health, keys, upgrade
from messaging.store.batch import Batch, Header, decode_reply
from messaging.store.link import Command, RedisLink, Server
from messaging.store.locator import Locator
from messaging.store.ops import Op
from messaging.store.recent import Recent
from messaging.store.scripts import BATCH, BATCH_LIBRARY
from messaging.store.spool.segments import Segments
from messaging.store.writer import Fenced, Writer, ignore
from waypost.errors import ConnectionLost, WaypostError

logger = logging.getLogger(__name__)

R = TypeVar("R")

_CONNECT_SECONDS = 5.0
_SILENCE_SECONDS = 15.0  # a link that owes a reply for this long is replaced
_OUTAGE_SECONDS = 30.0  # then the node gives up its clients rather than keep them waiting
_RETRY_SECONDS = 0.1
_WATCH_SECONDS = 1.0
_PASSING_ERRORS = ("ERR Function not found", "LOADING", "READONLY", "BUSY")


@dataclass(frozen=True)
class StoreConfig:
    url: str
    registry_id: str
    may_be_new: bool = False
    allow_weak_durability: bool = False
    spool_url: str = ""  # a folder or a bucket; with none, all stays in Redis
    spool_policy: SpoolPolicy = field(default_factory=SpoolPolicy)


class Store:
    """Writes go through `writer`. Reads use a link of their own, so they never delay a write."""

    def __init__(self, config: StoreConfig, node: str, clock: Clock) -> None:
        self.writer = Writer(node, clock, self._trouble)
        self.recent = Recent()
        self.segments = Segments(config.spool_url)
        self.policy = config.spool_policy
        self.on_notice: Callable[[bytes], None] = ignore
        self.on_end: Callable[[WaypostError], None] = ignore  # Redis is lost for good.
        self.version = ""
        self.weaknesses: list[str] = []
        self._config = config
        self._node = node
        self._clock = clock
        self._locator = Locator(config.url)
        self._server: Server | None = None
        self._links: list[RedisLink] = []
        self._up = asyncio.Event()
        self._down = asyncio.Event()
        self._closed: WaypostError | None = None
        self._keeper: asyncio.Task[None] | None = None

    @property
    def is_up(self) -> bool:
        return self._up.is_set() and not self._closed

    async def open(self) -> None:
        """Raises UnfitStore, or ConnectionLost if Redis does not answer."""
        await self._prepare()
        await self._connect()
        self._keeper = asyncio.create_task(self._keep())

    def close(self, reason: WaypostError) -> None:
        self._closed = reason
        self.writer.close(reason)
        self._drop_links()
        self.segments.close()
        self._up.set()
        if self._keeper:
            self._keeper.cancel()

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
        batch = Batch()
        for op in ops:
            batch.add(op, ignore)
        header = Header(self._node, self._clock.ahead_ms)
        reply = decode_reply(await self.ask(*batch.command(header)))
        if reply.failures:
            raise RuntimeError(f"An operation failed in Redis: {reply.failures}")
        return cast(list[R], reply.results)

    async def read(self, op: Op[R]) -> R:
        return (await self.read_all([op]))[0]

    def notify(self, node: str, notice: bytes) -> None:
        """Tell another node something that it can afford to miss."""
        if self.is_up:
            self._links[1].send([("PUBLISH", keys.channel(node), notice)], [ignore])

    async def usage(self) -> Usage:
        replies = await self.ask_all(health.USAGE_COMMANDS)
        return health.usage_from(replies, has_spool=self.segments.exist)

    async def compact(self) -> None:
        """Have Redis write its journal anew, without what has been deleted since."""
        with suppress(hiredis.ReplyError):  # It has just begun to by itself.
            await self.ask("BGREWRITEAOF")

    async def _prepare(self) -> None:
        """What is done once, and may take long: checking the spool, and upgrading the store."""
        async with self._explaining() as reached:
            async with asyncio.timeout(_CONNECT_SECONDS):
                server, _ = await self._locator.locate()
                reached.append(server)
                self._links.append(link := await RedisLink.open(server))
                await self._check(link, may_be_new=self._config.may_be_new)
            await health.check_spool(link, self.segments, self._config.registry_id)
            if await upgrade.is_needed(link):
                await upgrade.run(link)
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
            raise ConnectionLost(f"Cannot use Redis at {where}: {cause}") from None
        except BaseException:
            self._drop_links()
            raise

    async def _connect(self) -> None:
        async with self._explaining() as reached, asyncio.timeout(_CONNECT_SECONDS):
            server, replicas = await self._locator.locate()
            reached.append(server)
            for _ in range(3):
                self._links.append(await RedisLink.open(server))
            writing, reading, listening = self._links
            await self._check(reading, may_be_new=False)
            if await upgrade.is_needed(reading):
                raise Fenced("Redis has gone back to before its upgrade.")
            await writing.ask("MULTI")  # Were it refused later, blobs could be mixed up.
            await writing.ask("DISCARD")
            if not await reading.ask("FUNCTION", "LIST", "LIBRARYNAME", BATCH):
                await reading.ask("FUNCTION", "LOAD", "REPLACE", BATCH_LIBRARY)
            listening.on_push = lambda push: self.on_notice(push[2])
            await listening.ask("SUBSCRIBE", keys.channel(self._node))
            self._server = server
            self.writer.follow(replicas)
            self._down.clear()
            for link in self._links:
                link.on_lost = lambda: self._trouble(ConnectionLost("Redis closed the link."))
            await self.writer.attach(writing)
        if self._links:
            self._up.set()

    async def _check(self, link: RedisLink, *, may_be_new: bool) -> None:
        fields = health.parse_info(await link.ask("INFO", "server", "replication", "persistence"))
        if fields["role"] != "master" or fields["loading"] != "0":
            raise ConnectionLost("Redis is a replica, or is still loading its data.")
        self.version = health.check_version(fields)
        self.weaknesses = await health.weaknesses(link)
        if self.weaknesses and not self._config.allow_weak_durability:
            raise health.UnfitStore(
                f"Redis could lose confirmed messages: {'; '.join(self.weaknesses)}. Fix that, or "
                "accept the risk with WAYPOST_ALLOW_WEAK_DURABILITY=true."
            )
        await health.check_identity(link, self._config.registry_id, may_be_new=may_be_new)

    def _drop_links(self) -> None:
        links, self._links = self._links, []
        self._up.clear()
        self.writer.detach()
        for link in links:
            link.close()

    def _trouble(self, error: Exception) -> None:
        if self._closed:
            return
        if isinstance(error, Fenced):
            self.on_end(error)
        elif self._links:
            logger.warning("Reconnecting to Redis: %s", error)
            self._drop_links()
            self._down.set()

    async def _keep(self) -> None:
        try:
            while True:
                await self._watch()
                await self._reconnect()
                logger.info("Reconnected to Redis at %s.", self._server)
        except WaypostError as error:
            self.on_end(error)
        except Exception as error:
            logger.exception("Keeping the links to Redis failed")
            self.on_end(Fenced(f"Internal error: {error!r}"))

    async def _watch(self) -> None:
        """Returns when the links are down."""
        heard, silent = [0, 0], 0.0
        while self._links:
            try:
                async with asyncio.timeout(_WATCH_SECONDS):
                    await self._down.wait()
            except TimeoutError:
                links = self._links[:2]
                stuck = any(k.busy and k.replies == n for k, n in zip(links, heard, strict=False))
                heard, silent = [k.replies for k in links], silent + _WATCH_SECONDS if stuck else 0
                if silent >= _SILENCE_SECONDS:
                    self._trouble(ConnectionLost("Redis does not answer."))
                elif self._locator.service:
                    await self._follow_sentinel()

    async def _follow_sentinel(self) -> None:
        try:
            server, replicas = await self._locator.locate()
        except ConnectionLost:
            return  # With no Sentinel there is no failover either.
        if server == self._server:
            self.writer.follow(replicas)
        else:
            self._trouble(ConnectionLost(f"Sentinel has promoted {server}."))

    async def _reconnect(self) -> None:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while not self._links:
            await asyncio.sleep(_RETRY_SECONDS)
            try:
                await self._connect()
            except ConnectionLost as error:
                if isinstance(error, Fenced) or time.monotonic() > deadline:
                    raise
