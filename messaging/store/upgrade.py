"""Brings a store of format 1 to format 2. That had one shard. lua/upgrade.lua has the steps."""

import logging

from messaging.model import counts
from messaging.store.keys import HOME
from messaging.store.link import RedisLink
from messaging.store.scripts import UPGRADE

logger = logging.getLogger(__name__)

_LANES_A_CALL = 100


async def is_needed(link: RedisLink) -> bool:
    stored_format, upgrading = await link.ask("HMGET", HOME.state, "format", "upgrading")
    return stored_format == b"1" or upgrading is not None


async def run(link: RedisLink) -> None:
    """Several nodes may do this at once, and the next goes on where a killed one left off."""
    logger.info("Upgrading the stored messages to format 2.", extra={"action": "store.upgrading"})
    await link.ask("EVAL", UPGRADE, 1, HOME.state)
    cursor = None
    while cursor != b"0":
        cursor, flat = await link.ask("HSCAN", HOME.lanes, cursor or 0, "COUNT", _LANES_A_CALL)
        unfinished = [lane.decode() for lane in flat[::2]]
        while unfinished:
            has_more = await link.ask_all(list(map(_step, unfinished)))
            unfinished = [lane for lane, more in zip(unfinished, has_more, strict=True) if more]
    await link.ask("HDEL", HOME.state, "upgrading")


def _step(lane: str) -> tuple[object, ...]:
    its_keys = (
        HOME.state, HOME.lanes, HOME.blobs, HOME.of_index(lane, "held"), HOME.holds(lane),
        HOME.of_log(lane, "large"), HOME.shares(lane),
    )  # fmt: skip
    return ("EVAL", UPGRADE, len(its_keys), *its_keys, lane, counts.FIELDS)
