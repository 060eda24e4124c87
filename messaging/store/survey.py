"""A look at the store from outside any node, for `waypost doctor`. It changes nothing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import msgspec

from messaging.model import counts, entries
from messaging.model.counts import Counts
from messaging.model.storage import Usage
from messaging.store import health, layout, upgrade
from messaging.store.keys import HOME, Keys
from messaging.store.link import RedisLink, Server, hash_fields
from messaging.store.locator import Locator
from messaging.store.replicas import Replica
from messaging.store.spool.ops import Segment
from waypost.errors import ConnectionLost


@dataclass
class Primary:
    server: Server
    link: RedisLink
    replicas: list[Replica]
    shards: dict[int, Keys] = field(default_factory=dict)  # by number


@dataclass(frozen=True)
class Survey:
    """Of one primary."""

    usage: Usage
    lanes: dict[str, Counts]


@asynccontextmanager
async def primaries(
    locator: Locator, away: list[int] | None = None
) -> AsyncIterator[list[Primary]]:
    """Each Redis that has shards, the home shard's first.

    Shards that have none are added to `away`. Without that list, they raise ConnectionLost.
    """
    found: dict[Server, Primary] = {}
    try:
        for number, tag in enumerate(layout.tags(locator.url.shards)):
            try:
                server, replicas = await locator.locate(layout.slot_of(tag))
            except ConnectionLost:
                if away is None or not (locator.topology and await locator.topology.reports()):
                    raise
                away.append(number)
                continue
            if server not in found:
                found[server] = Primary(server, await RedisLink.open(server), replicas)
            found[server].shards[number] = Keys(tag)
        yield list(found.values())
    finally:
        locator.close()
        for primary in found.values():
            primary.link.close()


async def spool_label(home: Primary) -> str | None:
    """The one that the spool should have. None if the store has yet to be upgraded."""
    if await upgrade.is_needed(home.link):
        return None
    return (await home.link.ask("HGET", HOME.state, "spool") or b"").decode()


async def titles(home: Primary) -> dict[str, str]:
    """Of the subscriptions, by lane."""
    fields = await hash_fields(home.link.ask, HOME.directory)
    listed = (entries.decode(each.decode()) for each in fields.values())
    return {each.id: each.title for each in listed if isinstance(each, entries.SubscriptionEntry)}


async def take(primary: Primary) -> Survey:
    link, shards = primary.link, primary.shards.values()
    replies = [await link.ask_all(health.usage_commands(keys)) for keys in shards]
    usage = health.usage(await link.ask(*health.MEMORY_COMMAND), replies, has_spool=True)
    lanes: dict[str, bytes] = {}
    for keys in shards:
        lanes |= await hash_fields(link.ask, keys.lanes)
    return Survey(usage, {lane: counts.decode(its) for lane, its in lanes.items()})


async def segments_in_use(found: list[Primary]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for primary in found:
        for keys in primary.shards.values():
            sizes |= in_use(await hash_fields(primary.link.ask, keys.segments))
    return sizes


def in_use(fields: dict[str, bytes]) -> dict[str, int]:
    """Of the list of segments, the size of each that holds messages."""
    return {
        name: msgspec.json.decode(record, type=Segment).size
        for name, record in fields.items()
        if int(fields.get(name + "#", 0))
    }
