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
from messaging.operations.wording import counted, duration, size
from messaging.store import survey
from messaging.store.link import RedisLink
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
    found, capacity = asyncio.run(asyncio.wait_for(_room(env), _PATIENCE_S))
    if found is None:
        return _NOT_YET
    largest = heapq.nlargest(_MOST_NAMED, found.lanes.items(), key=lambda item: item[1].bytes)
    holding = {lane: counts for lane, counts in largest if counts.depth}
    known = load_catalog().by_uid if holding else {}
    words = []
    for lane, counts in holding.items():
        destination = known.get(lanes.uid(lane))
        name = (
            found.titles.get(lane) or (destination and destination.name) or "(temporary or deleted)"
        )
        words.append(
            f"{name} {size(counts.memory_bytes)} in memory, {size(counts.spooled_bytes)} on disk"
        )
    detail = f"Most is held by: {'; '.join(words)}." if words else "No message waits."
    if capacity.refusal:
        return "fail", f"{capacity.refusal} {detail}"
    if (left := capacity.seconds_left) is None:
        return "ok", f"No limit is coming nearer. {detail}"
    detail = f"About {duration(left * 1000)} left at the present rate. {detail}"
    return "warn" if left < _SOON_SECONDS else "ok", detail


async def _link(env: Environment) -> RedisLink:
    server, _ = await Locator(env.redis_url).locate()
    return await RedisLink.open(server)


async def _room(env: Environment) -> tuple[survey.Survey | None, Capacity]:
    link, capacity, segments = await _link(env), Capacity(), Segments(env.spool_url)
    try:
        if found := await survey.take(link):
            capacity.record(
                found.usage if segments.exist else replace(found.usage, spool=None),
                shutil.disk_usage(env.data_dir).free if env.embedded else None,
                await segments.free_bytes() if segments.exist and found.label else None,
                found.lanes,
            )
        return found, capacity
    finally:
        link.close()


async def _spool(env: Environment) -> Verdict:
    link, segments = await _link(env), Segments(env.spool_url)
    try:
        found = await survey.take(link)
        if not segments.exist:
            if found and found.segments:
                return "fail", "Messages wait in a spool, but WAYPOST_SPOOL_URL is not set."
            return "warn", "There is none, so a backlog can fill Redis. Set WAYPOST_SPOOL_URL."
        if not (found and found.label and (usage := found.usage.spool)):
            return _NOT_YET
        segments.expected_label = found.label
        sizes = await segments.sizes()
        in_use = found.segments.keys() & (await survey.segments_in_use(link)).keys()
    finally:
        link.close()
    faults = {
        name: "is missing" if name not in sizes else "has the wrong size"
        for name in sorted(in_use)
        if sizes.get(name) != found.segments[name]
    } | usage.damaged
    if faults:
        named = "; ".join(f"{name} {fault}" for name, fault in list(faults.items())[:_MOST_NAMED])
        return "fail", f"{counted(len(faults), 'damaged segment')} in {segments}: {named}."
    if usage.trouble:
        return "fail", usage.trouble
    return "ok", f"{size(usage.used_bytes)} in {counted(len(in_use), 'segment')}, in {segments}"
