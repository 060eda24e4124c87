"""Finding out, on a cluster, what became of the sends that a reconnected client repeats (EXT-23).

A send's outcome is recorded on the shard that decided it. The routes may have changed since, and a
repeated commit names no destination at all, so every shard has to be asked.
"""

import asyncio

from messaging.engine.cluster import presence
from messaging.engine.cluster.cluster import Cluster
from messaging.engine.connection import Connection
from messaging.store import ops, reading
from messaging.store.shard import Shard


async def recall(cluster: Cluster, connection: Connection, name: str) -> int:
    """Gather a sender's records on the home shard, which can then answer for all of them.

    Returns the last number that has an outcome. A stream's sends are made in order, so every
    lower one has too.
    """
    shards = cluster.store.shards
    while True:
        await asyncio.gather(*(shard.writer.run(ops.nothing()) for shard in shards))
        if cluster.directory.connection_keys.get(connection.origin, set()) <= {connection.id}:
            break
        await presence.evict_earlier_selves(cluster, connection)

    async def record(shard: Shard) -> tuple[int, str]:
        # A later send must not overtake one whose node died before it had finished.
        await reading.outwait_staged(shard, lambda staged: name in staged.senders)
        return await shard.writer.run(ops.recall(name))

    records = await asyncio.gather(*map(record, shards))
    last = max(its_last for its_last, _ in records)
    if last >= 0:
        runs = {run for _, its in records for run in its.split()}
        merged = "".join(f" {run}" for run in sorted(runs, key=lambda r: int(r.partition("-")[0])))
        await cluster.store.home.writer.run(ops.recall(name, last, merged))
        connection.stamped_shards.update(n for n, (its, _) in enumerate(records) if its >= 0)
        connection.stamped_shards.add(cluster.store.home.number)
    return last
