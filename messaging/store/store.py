"""All the shards of a node. One Redis is one shard, and a cluster has a fixed number of them."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from messaging.model.clock import Clock
from messaging.model.counts import Counts
from messaging.model.storage import Usage
from messaging.store import health, ops, reading, upgrade
from messaging.store.layout import Layout
from messaging.store.link import RedisLink
from messaging.store.locator import Locator
from messaging.store.recent import Recent
from messaging.store.shard import Common, Shard, StoreConfig
from messaging.store.spool.segments import Segments, shard_of_segment
from messaging.store.writer import Fenced, ignore
from waypost.errors import ConnectionLost, WaypostError

R = TypeVar("R")
T = TypeVar("T")

_NEWS_SECONDS = 0.1  # between tries without the home shard. A claim can be stale for other reasons.


class Store:
    """The first shard is `home`: beside its lanes, it has the routes and the unique names."""

    def __init__(self, config: StoreConfig, node: str, clock: Clock) -> None:
        self.on_end: Callable[[WaypostError], None] = ignore  # Redis is lost for good.
        self.segments = Segments(config.spool_url)
        self.policy = config.spool_policy
        self.timeline = config.timeline
        self._config = config
        self._locator = locator = Locator(config.url)
        self.layout = Layout(locator.url.shards, config.moved)
        self.is_sharded = self.layout.count > 1
        recent = Recent(self.layout.shard_of)
        common = Common(config, node, clock, locator, self.segments, recent, self._trouble)
        self.home = home = Shard(0, common, None)
        self.shards = [home, *(Shard(n, common, home) for n in range(1, self.layout.count))]

    @property
    def is_up(self) -> bool:
        return any(shard.is_up for shard in self.shards)

    async def open(self) -> None:
        """Raises UnfitStore, or ConnectionLost if the home shard does not answer."""
        may_be_away = not self._config.may_be_new
        async with self.home.visit() as link:
            others = (self._uses_spool(shard, may_be_away) for shard in self.shards[1:])
            uses = [await _has_spooled(self.home, link), *await asyncio.gather(*others)]
            is_in_use = any(uses) or (None if None in uses else False)
            registry_id = self._config.registry_id
            await health.check_spool(link, self.segments, registry_id, is_in_use=is_in_use)
            if await upgrade.is_needed(link):
                await upgrade.run(link)
        await self.home.open(may_be_away=False)
        await asyncio.gather(*(shard.open(may_be_away=may_be_away) for shard in self.shards[1:]))

    def close(self, reason: WaypostError) -> None:
        for shard in self.shards:
            shard.close(reason)
        self.segments.close()
        self._locator.close()

    # Finding a shard.

    def of(self, lane: str) -> Shard:
        return self.shards[self.layout.shard_of(lane)]

    async def reach(self, lane: str, *, briefly: bool = False) -> Shard:
        """A lane's shard, once it answers."""
        await (shard := self.of(lane)).reach(briefly=briefly)
        return shard

    def of_segment(self, name: str) -> Shard | None:
        number = shard_of_segment(name)
        return next((shard for shard in self.shards if shard.number == number), None)

    def any_up(self) -> Shard:
        """For what may live anywhere: a primary's first shard, which has writes for it to share."""
        suspects = {shard.server for shard in self.shards if shard.is_away}  # soon all its shards
        firsts = [group[0] for group in self.by_primary()]
        fit = [shard for shard in firsts if shard.server not in suspects]
        return random.choice(fit or firsts or self.shards)

    def home_or_other(self) -> Shard:
        return self.any_up() if self.home.is_away else self.home

    def split(self, items: Iterable[T], lane_of: Callable[[T], str]) -> dict[Shard, list[T]]:
        """Sort things by the shards of their lanes."""
        if not self.is_sharded:
            return {self.home: found} if (found := list(items)) else {}
        by_lane: dict[str, list[T]] = {}
        for item in items:
            by_lane.setdefault(lane_of(item), []).append(item)
        by_shard: dict[Shard, list[T]] = {}
        for lane, its in by_lane.items():
            by_shard.setdefault(self.of(lane), []).extend(its)
        return by_shard

    def by_primary(self) -> list[list[Shard]]:
        """The shards that answer, in groups that share one Redis."""
        groups: dict[object, list[Shard]] = {}
        for shard in self.shards:
            if not shard.is_away:
                groups.setdefault(shard.server, []).append(shard)
        return list(groups.values())

    def led_by(self, shard: Shard) -> list[Shard]:
        """A shard's group if it is the first of that, so that one does what concerns them all."""
        return next((group for group in self.by_primary() if group[0] is shard), [])

    # Working on them.

    def run(self, op: ops.Op[R]) -> "asyncio.Future[R]":
        """Write to the shard of an operation's lanes."""
        return self.of(next(iter(op.lanes))).writer.run(op)

    async def reach_all(self) -> None:
        for shard in self.shards:
            await shard.reach(briefly=True)

    async def ask_each(
        self, ask: Callable[[Shard], Awaitable[R]], shards: Iterable[Shard] | None = None
    ) -> dict[Shard, R]:
        """Ask shards at once, by default all. Those that are away are left out."""
        asked = [each for each in (self.shards if shards is None else shards) if not each.is_away]

        async def answer(shard: Shard) -> tuple[Shard, R]:
            return shard, await ask(shard)

        if len(asked) == 1:
            return dict(filter(None, [await asked[0].unless_away(answer(asked[0]))]))
        return dict(filter(None, await asyncio.gather(*(s.unless_away(answer(s)) for s in asked))))

    async def counts(self, lanes: Iterable[str]) -> dict[str, Counts]:
        """Of the lanes whose shards are not away."""
        wanted = self.split(lanes, str)
        found = await self.ask_each(lambda s: reading.lane_counts(s, wanted[s]), wanted)
        return {lane: counts for its in found.values() for lane, counts in its.items()}

    async def sizes(self, lanes: Iterable[str]) -> dict[str, int]:
        """Only the bytes of `counts`, which is quicker for many lanes."""
        wanted = self.split(lanes, str)
        found = await self.ask_each(lambda s: reading.lane_sizes(s, wanted[s]), wanted)
        return {lane: size for its in found.values() for lane, size in its.items()}

    async def every_count(self, lanes: Iterable[str]) -> dict[str, Counts]:
        """Like `counts`, but raises ShardAway."""
        found: dict[str, Counts] = {}
        for shard, its in self.split(lanes, str).items():
            await shard.reach(briefly=True)
            found |= await reading.lane_counts(shard, its)
        return found

    async def counts_of(self, lane: str) -> Counts:
        return (await reading.lane_counts(self.of(lane), [lane]))[lane]

    async def all_counts(self, shards: Iterable[Shard] | None = None) -> dict[str, Counts]:
        found = await self.ask_each(reading.all_counts, shards)
        return {lane: counts for its in found.values() for lane, counts in its.items()}

    async def usage(self, group: list[Shard]) -> Usage:
        """Of one of the groups that `by_primary` gives."""
        info, *shards = await asyncio.gather(
            group[0].ask_all([health.MEMORY_COMMAND]),
            *(shard.ask_all(health.usage_commands(shard.keys)) for shard in group),
        )
        return health.usage(info[0], shards, has_spool=self.segments.exist)

    def after_news(self, shard: Shard, callback: Callable[[], None]) -> None:
        """A shard has said that this node's routes are stale. Only the home shard has the new."""
        if shard is self.home:
            callback()
        elif self.home.is_away:
            asyncio.get_running_loop().call_later(_NEWS_SECONDS, callback)
        else:
            self.home.writer.submit(ops.nothing(), lambda _: callback())

    async def _uses_spool(self, shard: Shard, may_be_away: bool) -> bool | None:
        """None if it is away."""
        try:
            async with shard.visit() as link:
                return await _has_spooled(shard, link)
        except ConnectionLost:
            if may_be_away:
                return None
            raise

    def _trouble(self, error: WaypostError) -> None:
        """While any shard is left, the node serves its destinations."""
        is_absence = isinstance(error, ConnectionLost) and not isinstance(error, Fenced)
        if not is_absence or all(each.is_lost and not each.is_up for each in self.shards):
            self.on_end(error)


async def _has_spooled(shard: Shard, link: RedisLink) -> bool:
    return bool(int(await link.ask("HGET", shard.keys.state, "spool_bytes") or 0))
