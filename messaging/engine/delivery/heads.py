"""The headers and properties of waiting messages, for selectors to judge."""

from messaging.model.delivery import next_count
from messaging.store import ops, reading
from messaging.store.shard import Shard
from waypost.envelope import Envelope, decode
from waypost.selectors.headers import as_delivered


async def read_heads(
    shard: Shard, lane: str, wanted: list[str], *, with_counts: bool
) -> dict[str, Envelope]:
    """By ticket, and without those that are gone."""
    payloads = {t: p for t, p in zip(wanted, shard.recent.get(lane, wanted), strict=True) if p}
    missing = [ticket for ticket in wanted if ticket not in payloads]
    payloads |= await reading.payloads(shard, lane, missing, whole=False)
    heads = {ticket: decode(payload) for ticket, payload in payloads.items()}
    if with_counts and heads:
        marks = (await shard.read(ops.locate(lane, list(heads))))[2]
        for ticket, mark in zip(list(heads), marks, strict=True):
            heads[ticket] = as_delivered(heads[ticket], next_count(mark or ""))
    return heads
