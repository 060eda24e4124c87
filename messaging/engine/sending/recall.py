"""Finding out, on a cluster, what became of the sends that a reconnected client repeats (EXT-23).

A send's outcome is recorded on the shard that decided it. The routes may have changed since, and a
repeated commit names no destination at all, so every shard has to be asked.
"""

import asyncio

from messaging.engine.cluster import presence
from messaging.engine.cluster.cluster import Cluster
from messaging.engine.connection import Connection
from messaging.store import ops, reading


async def outwait_earlier_selves(cluster: Cluster, connection: Connection) -> None:
    """Return once all that its earlier connections sent is whole or absent, on every shard."""
    shards, origin = cluster.store.shards, connection.origin
    while True:
        await asyncio.gather(*(shard.writer.run(ops.nothing()) for shard in shards))
        if cluster.directory.connection_keys.get(origin, set()) <= {connection.id}:
            break
        await presence.evict_earlier_selves(cluster, connection)
    staged = (reading.outwait_staged(shard, lambda its: its.origin == origin) for shard in shards)
    await asyncio.gather(*staged)
    connection.may_overtake = False


async def recall(cluster: Cluster, connection: Connection, name: str) -> int:
    """Gather a sender's records on the home shard, which can then answer for all of them.

    Returns the last number that has an outcome. A stream's sends are made in order, so every
    lower one has too.
    """
    shards = cluster.store.shards
    records = await asyncio.gather(*(shard.writer.run(ops.recall(name)) for shard in shards))
    last = max(its_last for its_last, _ in records)
    if last >= 0:
        runs = {run for _, its in records for run in its.split()}
        merged = "".join(f" {run}" for run in sorted(runs, key=lambda r: int(r.partition("-")[0])))
        await cluster.store.home.writer.run(ops.recall(name, last, merged))
        connection.stamped_shards.update(n for n, (its, _) in enumerate(records) if its >= 0)
        connection.stamped_shards.add(cluster.store.home.number)
    return last
