"""The doctor's checks of the spool, and of who takes the room that is left."""

import asyncio
import heapq
import shutil
from dataclasses import replace
from typing import Literal

from config import children
from config.environment import Environment
from messaging.engine.sending.capacity import Capacity
from messaging.model import lanes
from messaging.model.counts import Counts
from messaging.model.storage import SpoolUsage
from messaging.operations.wording import counted, duration, size
from messaging.store import survey
from messaging.store.locator import Locator
from messaging.store.spool.segments import Segments
from registry.loading import load_catalog

Verdict = tuple[Literal["ok", "warn", "fail"], str]

_PATIENCE_S = 60
_SOON_SECONDS = 24 * 3600
_MOST_NAMED = 5
_NOT_YET: Verdict = "ok", "It can be examined once the server has started."


def spool(env: Environment) -> Verdict:
    if env.embedded and not children.is_claimed(env):
        return _NOT_YET
    return asyncio.run(asyncio.wait_for(_spool(env), _PATIENCE_S))


def room(env: Environment) -> Verdict:
    if env.embedded and not children.is_claimed(env):
        return _NOT_YET
    if (found := asyncio.run(asyncio.wait_for(_room(env), _PATIENCE_S))) is None:
        return _NOT_YET
    by_primary, titles = found
    # Where one is full, only what that one holds can help.
    capacities = [each for each in by_primary if each.refusal] or list(by_primary)
    every_lane = {lane: its for each in capacities for lane, its in by_primary[each].items()}
    largest = heapq.nlargest(_MOST_NAMED, every_lane.items(), key=lambda item: item[1].bytes)
    holding = {lane: counts for lane, counts in largest if counts.depth}
    known = load_catalog().by_uid if holding else {}
    words = []
    for lane, counts in holding.items():
        destination = known.get(lanes.uid(lane))
        name = titles.get(lane) or (destination and destination.name) or "(temporary or deleted)"
        words.append(
            f"{name} {size(counts.memory_bytes)} in memory, {size(counts.spooled_bytes)} on disk"
        )
    detail = f"Most is held by: {'; '.join(words)}." if words else "No message waits."
    if refusal := max(capacity.refusal for capacity in capacities):
        return "fail", f"{refusal} {detail}"
    times = (each for capacity in capacities if (each := capacity.seconds_left) is not None)
    if (left := min(times, default=None)) is None:
        return "ok", f"No limit is coming nearer. {detail}"
    detail = f"About {duration(left * 1000)} left at the present rate. {detail}"
    return "warn" if left < _SOON_SECONDS else "ok", detail


async def _room(
    env: Environment,
) -> tuple[dict[Capacity, dict[str, Counts]], dict[str, str]] | None:
    """The room on each primary with its lanes, and the subscriptions' titles."""
    segments, locator, by_primary = Segments(env.spool_url), Locator(env.redis_url), {}
    async with survey.primaries(locator) as primaries:
        if (label := await survey.spool_label(primaries[0])) is None:
            return None
        for primary in primaries:
            found = await survey.take(primary)
            by_primary[capacity := Capacity()] = found.lanes
            capacity.shards = list(primary.shards) if locator.url.is_cluster else []
            capacity.record(
                found.usage if segments.exist else replace(found.usage, spool=None),
                shutil.disk_usage(env.data_dir).free if env.embedded else None,
                await segments.free_bytes() if segments.exist and label else None,
                found.lanes,
            )
        return by_primary, await survey.titles(primaries[0])


async def _spool(env: Environment) -> Verdict:
    segments, locator = Segments(env.spool_url), Locator(env.redis_url)
    async with survey.primaries(locator) as primaries:
        label, listed = (
            await survey.spool_label(primaries[0]),
            await survey.segments_in_use(primaries),
        )
        if not segments.exist:
            if listed:
                return "fail", "Messages wait in a spool, but WAYPOST_SPOOL_URL is not set."
            return "warn", "There is none, so a backlog can fill Redis. Set WAYPOST_SPOOL_URL."
        if not label:
            return _NOT_YET
        usage = SpoolUsage.together([(await survey.take(each)).usage for each in primaries])
        segments.expected_label = label
        sizes = await segments.sizes(*range(locator.url.shards))
        in_use = listed.keys() & (await survey.segments_in_use(primaries)).keys()
    faults = {
        name: "is missing" if name not in sizes else "has the wrong size"
        for name in sorted(in_use)
        if sizes.get(name) != listed[name]
    } | usage.damaged
    if faults:
        named = "; ".join(f"{name} {fault}" for name, fault in list(faults.items())[:_MOST_NAMED])
        return "fail", f"{counted(len(faults), 'damaged segment')} in {segments}: {named}."
    if usage.trouble:
        return "fail", usage.trouble
    return "ok", f"{size(usage.used_bytes)} in {counted(len(in_use), 'segment')}, in {segments}"
