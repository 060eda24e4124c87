"""Copies a stopped installation's one shard into the shards of a cluster.

Every message keeps its ticket, and so its order, its marks and its place in the trash. Both sides
are marked while this runs, and no node starts on either. It can be run again if it is cut short.
"""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from messaging.model import counts, entries, strips, tickets
from messaging.model.stored import STEP
from messaging.store import health, keys, survey, upgrade
from messaging.store.entries import Location
from messaging.store.keys import HOME, Keys
from messaging.store.layout import Layout
from messaging.store.link import Command, RedisLink, hash_fields
from messaging.store.spool import parts
from messaging.store.spool.ops import Segment
from messaging.store.spool.segments import in_shard
from messaging.store.spooling import loans
from messaging.store.timeline import volumes
from waypost.errors import IllegalState

CopySegment = Callable[[str, str], None]  # from one name to another

_BLOBS_A_CALL = 8
_REPLICA_WAIT_MS = 60_000
_HOME_FIELDS = (  # of the state
    "generation", "routes", "catalog", "spool", "timeline_start", "timeline_end", "volume_bytes",
    "volume_memory",
)  # fmt: skip
# A plain HSET would be refused at the memory limit.
_MARK = "#!lua flags=allow-oom\nreturn redis.call('HSET', KEYS[1], 'moving', ARGV[1])"


@dataclass(frozen=True)
class Target:
    """One shard of the cluster."""

    number: int
    link: RedisLink
    keys: Keys


class Move:
    def __init__(
        self, source: RedisLink, primaries: list[survey.Primary], registry_id: str
    ) -> None:
        self._source = source
        self._primaries = primaries
        self._registry_id = registry_id
        found = (Target(n, each.link, its) for each in primaries for n, its in each.shards.items())
        self._targets = sorted(found, key=lambda target: target.number)

    async def begin(self) -> list[entries.SubscriptionEntry]:
        """Check and mark both sides. Returns the subscriptions, which need places."""
        await self._check_source()
        for primary in self._primaries:
            health.check_version(health.parse_info(await primary.link.ask("INFO", "server")))
        is_unused = await self._was_cut_short() or await self._has_an_unused_copy()
        for target in self._targets:
            if await target.link.ask("HEXISTS", target.keys.state, "format") and not is_unused:
                raise IllegalState(
                    "The cluster holds a Waypost installation already, and nothing was moved. If "
                    "that one is not wanted, delete its keys first."
                )
        await self._mark_source("leaving")
        try:
            await self._fence_all()
            for target in self._targets:
                await target.link.ask("HSET", target.keys.state, "moving", "arriving")
                async for found in _scan(target.link, target.keys.prefix + "*"):
                    if others := [key for key in found if key != target.keys.state]:
                        await target.link.ask("UNLINK", *others)
        except BaseException:
            await self.give_up()
            raise
        listed = (await hash_fields(self._source.ask, HOME.directory)).values()
        found_entries = (entries.decode(text.decode()) for text in listed)
        return [each for each in found_entries if isinstance(each, entries.SubscriptionEntry)]

    async def copy(self, layout: Layout, copy_segment: CopySegment) -> int:
        """Returns how many messages there are."""
        every_lane = await hash_fields(self._source.ask, HOME.lanes)
        for target in self._targets:
            its = {n: c for n, c in every_lane.items() if layout.shard_of(n) == target.number}
            await _ShardCopy(self._source, target, its).run(copy_segment)
            await self._copy_state(target)
        home = self._targets[0]
        for key in (HOME.directory, HOME.senders, HOME.branches, HOME.branch_sends):
            await _copy_key(self._source, key, home)
        await self._copy_timeline(home, copy_segment)
        async for found in _scan(self._source, HOME.prefix + keys.duplicates("*")):
            for key in found:
                uid = key.removeprefix(HOME.prefix + "d").partition(":")[0]
                await _copy_key(self._source, key, self._targets[layout.shard_of_uid(uid)])
        return sum(counts.decode(its).depth for its in every_lane.values())

    async def finish(self) -> None:
        await self._await_replicas()
        await self._mark_source("left")
        for target in reversed(self._targets):
            await target.link.ask("HDEL", target.keys.state, "moving")
        await self._await_replicas()

    async def give_up(self) -> None:
        """Let the installation start where it was."""
        await self._source.ask("HDEL", HOME.state, "moving")

    async def _was_cut_short(self) -> bool:
        return bool(await self._targets[0].link.ask("HGET", HOME.state, "moving"))

    async def _has_an_unused_copy(self) -> bool:
        """From an earlier move that was gone back on. A node's start would have logged a change."""
        home = self._targets[0].link
        is_ours = await home.ask("HGET", HOME.state, "registry") == self._registry_id.encode()
        return is_ours and not await home.ask("EXISTS", HOME.changes)

    async def _check_source(self) -> None:
        stored, owner, moving = await self._source.ask(
            "HMGET", HOME.state, "format", "registry", "moving"
        )
        if stored is None or owner.decode() != self._registry_id:
            raise IllegalState("WAYPOST_REDIS_URL does not hold this registry's messages.")
        if await upgrade.is_needed(self._source) or int(stored) != keys.FORMAT:
            raise IllegalState("Start this release once on the old Redis, then stop it and move.")
        if moving == b"left" and not await self._was_cut_short():
            raise IllegalState("These messages have been moved to a cluster already.")

    async def _fence_all(self) -> None:
        seconds, _ = await self._source.ask("TIME")
        if await self._source.ask("ZCOUNT", HOME.nodes, int(seconds) * 1000, "+inf"):
            raise IllegalState(
                "A node or a worker is still running. Stop them all; after a kill, wait 10 seconds."
            )
        state = await hash_fields(self._source.ask, HOME.state)
        if links := [name for name in state if name.startswith(("link:", "reply:"))]:
            await self._source.ask("HDEL", HOME.state, *links)

    async def _mark_source(self, word: str) -> None:
        await self._source.ask("EVAL", _MARK, 1, HOME.state, word)

    async def _copy_timeline(self, home: Target, copy_file: CopySegment) -> None:
        """A search looks at every shard, so the home shard can keep all of it."""
        for volume in map(volumes.decode, await self._source.ask("ZRANGE", HOME.volumes, 0, -1)):
            if volume.in_spool:
                copy_file(volume.name, volume.name)
        for key in (HOME.volumes, HOME.volume_bytes):
            await _copy_key(self._source, key, home)
        after = b"-"
        while page := await self._source.ask("XRANGE", HOME.timeline, after, "+", "COUNT", STEP):
            await home.link.ask_all([("XADD", home.keys.timeline, at, *its) for at, its in page])
            after = b"(" + page[-1][0]

    async def _copy_state(self, target: Target) -> None:
        names = ("format", "registry", "sequence", *(_HOME_FIELDS if target.number == 0 else ()))
        values = await self._source.ask("HMGET", HOME.state, *names)
        fields = {name: value for name, value in zip(names, values, strict=True) if value}
        await _set(target, target.keys.state, {**fields, "shards": len(self._targets)})
        # The first node to start returns what these held when they were killed.
        for node in await self._source.ask("ZRANGE", HOME.nodes, 0, -1):
            await target.link.ask("ZADD", target.keys.nodes, 0, node)

    async def _await_replicas(self) -> None:
        for primary in self._primaries:
            wanted = sum(replica.is_linked for replica in primary.replicas)
            if await primary.link.ask("WAIT", wanted, _REPLICA_WAIT_MS) < wanted:
                raise IllegalState(f"A replica of {primary.server} does not keep up.")


class _ShardCopy:
    """Some lanes, and all that they need of what the lanes of a shard share."""

    def __init__(self, source: RedisLink, target: Target, its_lanes: dict[str, bytes]) -> None:
        self._source = source
        self._target = target
        self._lanes = its_lanes
        self._blobs: Counter[int] = Counter()  # how many entries name each
        self._parts: dict[str, list[str]] = defaultdict(list)  # by segment
        # Entries, by segment and by a lane of their log.
        self._lent: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))

    async def run(self, copy_segment: CopySegment) -> None:
        source, target = self._source, self._target
        logs: dict[str, list[str]] = defaultdict(list)
        for lane in self._lanes:
            logs[HOME.log(lane)].append(lane)
            for key in HOME.of_lane(lane)[2:]:
                await _copy_key(source, key, target)
            await self._copy_parts(lane)
        for sharers in logs.values():
            await self._copy_log(sharers)
        await self._copy_blobs()
        await self._copy_segments(copy_segment)
        await _set(target, target.keys.lanes, self._lanes)
        for key in (HOME.timers, HOME.leases):  # Each member starts with its lane.
            await _copy_key(source, key, target, lambda m: m.partition("|")[0] in self._lanes)

    async def _copy_log(self, sharers: list[str]) -> None:
        """Other shards may take other subscriptions, so each entry's tickets are counted anew."""
        named: Counter[int] = Counter()
        for lane in sharers:
            for index in ("ready", "delayed", "holds", "trash"):
                async for page in _members(self._source, HOME.of_index(lane, index)):
                    for member, _ in page:
                        strip = member.split("|")[-1 if index == "trash" else 0]
                        named[tickets.entry(strip)] += strips.count(strip)
        lane, target = sharers[0], self._target
        for step in _in_steps(sorted(named), STEP):
            shares, logged = {}, []
            stored = await self._source.ask("HMGET", HOME.shares(lane), *step)
            for entry, field in zip(step, stored, strict=True):
                at = Location.of(field)
                self._blobs.update(filter(None, (at.blob, at.whole_blob)))
                if at.lent:
                    self._lent[at.lent.segment][lane].append(entry)
                    at.lent = replace(at.lent, segment=self._own(at.lent.segment))
                if at != Location() or named[entry] > 1:
                    shares[str(entry)] = at.field(named[entry])
                if at.is_logged:
                    logged.append(f"{entry}-0")
            await _set(target, target.keys.shares(lane), shares)
            await self._copy_entries(HOME.log(lane), logged)

    async def _copy_blobs(self) -> None:
        target, numbers = self._target, sorted(self._blobs)
        for step in _in_steps(numbers, _BLOBS_A_CALL):
            await self._copy_entries(HOME.blobs, [f"0-{number}" for number in step])
        shared = {str(number): count for number, count in self._blobs.items() if count > 1}
        await _set(target, target.keys.blob_shares, shared)
        await _set(target, target.keys.state, {"blob": max(numbers, default=0)})

    async def _copy_entries(self, stream: str, ids: list[str]) -> None:
        pages = await self._source.ask_all([("XRANGE", stream, each, each) for each in ids])
        key = _renamed(stream, self._target)
        adding: list[Command] = [("XADD", key, its_id, *fields) for [(its_id, fields)] in pages]
        await self._target.link.ask_all(adding)

    async def _copy_parts(self, lane: str) -> None:
        async for page in _members(self._source, HOME.of_index(lane, "shelves")):
            ids = [item.rpartition("|")[2] for item, _ in page if item[0] == "o"]
            commands: list[Command] = [("HMGET", HOME.parts, each, each + "-") for each in ids]
            fields = {}
            for part_id, (record, left) in zip(
                ids, await self._source.ask_all(commands), strict=True
            ):
                part = parts.decode(record)
                self._parts[part.segment].append(part_id)
                fields[part_id] = replace(part, segment=self._own(part.segment)).encode().encode()
                if left:
                    fields[part_id + "-"] = left
            await _set(self._target, self._target.keys.parts, fields)

    async def _copy_segments(self, copy_segment: CopySegment) -> None:
        """Each shard has its own copy of a file, and later rewrites it if it needs little of it."""
        target, spool_bytes = self._target, 0
        for name in self._parts.keys() | self._lent.keys():
            copy_segment(name, own := self._own(name))
            part_ids, lent = self._parts[name], self._lent[name]
            for lane, its in lent.items():
                loan = loans.record(own, lane, "moved", its)
                await target.link.ask("ZADD", target.keys.loans, 0, loan)
            record, damage = await self._source.ask_all(
                [("HGET", HOME.segments, name), ("HGET", HOME.damaged, name)]
            )
            segment = Segment(msgspec.json.decode(record, type=Segment).size, part_ids)
            listed = {own: msgspec.json.encode(segment), own + "#": len(part_ids) + len(lent)}
            await _set(target, target.keys.segments, listed)
            await _set(target, target.keys.damaged, {own: damage} if damage else {})
            await target.link.ask("ZADD", target.keys.segment_reviews, 0, own)
            spool_bytes += segment.size
        await _set(target, target.keys.state, {"spool_bytes": spool_bytes})

    def _own(self, segment: str) -> str:
        return in_shard(segment, self._target.number)


def _renamed(key: str, target: Target) -> str:
    return target.keys.prefix + key.removeprefix(HOME.prefix)


def _in_steps(items: Sequence[Any], size: int) -> Iterable[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


async def _set(target: Target, key: str, fields: dict[str, Any]) -> None:
    for step in _in_steps(list(fields.items()), STEP):
        await target.link.ask("HSET", key, *(each for pair in step for each in pair))


async def _scan(link: RedisLink, pattern: str) -> AsyncIterator[list[str]]:
    cursor = None
    while cursor != b"0":
        cursor, found = await link.ask("SCAN", cursor or 0, "MATCH", pattern, "COUNT", STEP)
        yield list(map(bytes.decode, found))


async def _members(link: RedisLink, key: str) -> AsyncIterator[list[tuple[str, bytes]]]:
    """Pages of a sorted set, with the scores."""
    start = 0
    while flat := await link.ask("ZRANGE", key, start, start + STEP - 1, "WITHSCORES"):
        yield list(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
        start += STEP


async def _copy_key(
    source: RedisLink, key: str, target: Target, is_wanted: Callable[[str], bool] = bool
) -> None:
    """A hash, or the wanted members of a sorted set."""
    if (kind := await source.ask("TYPE", key)) == b"hash":
        await _set(target, _renamed(key, target), await hash_fields(source.ask, key))
    elif kind == b"zset":
        async for page in _members(source, key):
            if scored := [each for m, score in page if is_wanted(m) for each in (score, m)]:
                await target.link.ask("ZADD", _renamed(key, target), *scored)
