"""A spool so small that most messages pass through it. TINY_SPOOL=1 gives it to every test server.

Most tests take a message within a moment of sending it, sooner than any spooler could act. So a
node also spills all that waits whenever a consumer is opened or an operator looks. And it lends
what it reads ahead, however slow its consumers are.
"""

import os
from contextlib import suppress

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.delivery.read_ahead import ReadAhead
from messaging.model.clock import now_ms
from messaging.model.errors import SpoolFailed
from messaging.store import reading
from messaging.store.spooling.spilling import Spilling

VARIABLE = "TINY_SPOOL"
POLICY = {
    "start_bytes": 0,
    "ahead_bytes": 64 * 1024,
    "loan_ms": 100,
    "near_ms": 200,
    "part_messages": 40,
    "part_bytes": 64 * 1024,
    "segment_bytes": 1024 * 1024,
    "quiet_ms": 300,
    "look_seconds": 0.05,
}


def is_wanted():
    return bool(os.environ.get(VARIABLE))


async def spill_all(store, at_ms):
    """Returns how many messages it has moved."""

    async def spill(shard):
        counts = await reading.all_counts(shard)
        lanes = [lane for lane, its in counts.items() if its.waiting_in_memory and not its.doomed]
        return await Spilling(shard, dict.fromkeys(lanes, 0), at_ms).run(2**62) if lanes else 0

    return sum((await store.ask_each(spill)).values())


def install():
    sync = Cluster.sync

    async def sync_and_spill(cluster, *shards):
        await sync(cluster, *shards)
        if cluster.store.segments.exist:
            with suppress(SpoolFailed):
                await spill_all(cluster.store, now_ms())

    Cluster.sync = sync_and_spill
    ReadAhead._should_lend = lambda *_: True
