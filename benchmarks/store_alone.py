"""The ceiling: the store's own Lua on a durable Redis, with no engine, gateway or client."""

import asyncio
import time
from pathlib import Path

import uvloop

from benchmarks.workloads import Workload
from messaging.model import lanes, tickets
from messaging.store import bundles, ops
from messaging.store.store import Store, StoreConfig
from messaging.store.writer import ignore
from tests.support.naming import unique
from tests.support.redis_server import RedisServer


async def _rate(url: str, workload: Workload) -> float:
    config = StoreConfig(url, "benchmark", may_be_new=True)
    store = Store(config, "alone", on_reply=ignore, on_notice=ignore, on_end=ignore)
    await store.open()
    lane, batch, run = lanes.of_queue("benchmark"), workload.batch, store.writer.run
    suffix = tickets.suffix(workload.size, 0, "", False, "")
    size, ranks = batch * workload.size, [tickets.RANKS[4]] * batch
    bundled = bundles.split([bytes(workload.size)] * batch, size)
    send = ops.append(lane, False, [], bundled, ranks, [suffix] * batch, size)
    claim = ops.claim(lane, [("alone.1", batch, size)], 1, False)
    receipts, settled, started = [], 0, time.perf_counter()
    while settled < workload.count:
        steps = run(ops.settle(receipts, "acknowledged")), run(send), run(claim)
        lost, _, (_, [(holder, held, _)]) = await asyncio.gather(*steps)
        if lost or len(held) != batch:
            raise SystemExit("The store lost a message.")
        settled += batch if receipts else 0
        receipts = [(lane, holder, held)]
    seconds = time.perf_counter() - started
    store.close(None)
    return workload.count / seconds


def rate(folder: Path, workload: Workload) -> float:
    with RedisServer(folder / unique("redis"), hash_max_listpack_entries=16) as redis:
        return uvloop.run(_rate(redis.url, workload))
