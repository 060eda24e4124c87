"""A look at the store from outside any node, for `waypost doctor`. It changes nothing."""

from dataclasses import dataclass

import msgspec

from messaging.model import counts, entries
from messaging.model.counts import Counts
from messaging.model.storage import Usage
from messaging.model.stored import STEP
from messaging.store import health, keys, upgrade
from messaging.store.link import RedisLink
from messaging.store.spool.ops import Segment


@dataclass(frozen=True)
class Survey:
    usage: Usage
    label: str  # that the spool should have
    lanes: dict[str, Counts]
    titles: dict[str, str]  # of the subscriptions, by lane
    segments: dict[str, int]  # the size of each that holds messages


async def take(link: RedisLink) -> Survey | None:
    """None if the store has yet to be upgraded."""
    if await upgrade.is_needed(link):
        return None
    usage = health.usage_from(await link.ask_all(health.USAGE_COMMANDS), has_spool=True)
    label = await link.ask("HGET", keys.STATE, "spool") or b""
    lanes = {lane: counts.decode(its) for lane, its in (await _all(link, keys.LANES)).items()}
    listed = (entries.decode(each.decode()) for each in (await _all(link, keys.DIRECTORY)).values())
    titles = {e.id: e.title for e in listed if isinstance(e, entries.SubscriptionEntry)}
    return Survey(usage, label.decode(), lanes, titles, await segments_in_use(link))


async def segments_in_use(link: RedisLink) -> dict[str, int]:
    return in_use(await _all(link, keys.SEGMENTS))


def in_use(fields: dict[str, bytes]) -> dict[str, int]:
    """Of the list of segments, the size of each that holds messages."""
    return {
        name: msgspec.json.decode(record, type=Segment).size
        for name, record in fields.items()
        if int(fields.get(name + "#", 0))
    }


async def _all(link: RedisLink, key: str) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    cursor = None
    while cursor != b"0":
        cursor, flat = await link.ask("HSCAN", key, cursor or 0, "COUNT", STEP)
        found |= {field.decode(): value for field, value in zip(flat[::2], flat[1::2], strict=True)}
    return found
