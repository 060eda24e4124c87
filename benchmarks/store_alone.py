"""The ceiling: the store's own Lua on a durable Redis, with no engine, gateway or client."""

import asyncio
import time
from pathlib import Path

import uvloop

from benchmarks.workloads import Workload
from messaging.model import lanes, tickets
from messaging.model.clock import Clock
from messaging.model.delivery import Receipt
from messaging.store import bundles, ops
from messaging.store.store import Store, StoreConfig
from tests.support.naming import unique
from tests.support.redis_server import RedisServer
from waypost import Queue
from waypost.envelope import Envelope


async def _rate(url: str, workload: Workload) -> float:
    config = StoreConfig(url, "benchmark", may_be_new=True)
    store = Store(config, "alone", Clock())
    await store.open()
    lane, batch, run = lanes.of_queue("benchmark"), workload.batch, store.writer.run
    suffix = tickets.suffix(Envelope("ID:1", Queue("benchmark"), 0), workload.size)
    size, ranks = batch * workload.size, [tickets.RANKS[4]] * batch
    bundled = bundles.split([bytes(workload.size)] * batch, size)
    write = ops.Write([lane], ranks, [suffix] * batch, size, list(map(len, bundled)), 0)
    send = ops.send([ops.Send([write])], list(map(bundles.pack, bundled)), [lane])
    claim = ops.claim(lane, [ops.Taker("alone.1", batch, size)], 1, exclusive=False)
    receipts, settled, started = [], 0, time.perf_counter()
    while settled < workload.count:
        steps = run(ops.settle(receipts, "acknowledged")), run(send), run(claim)
        lost, _, (_, [(holder, held, _)]) = await asyncio.gather(*steps)
        if lost or len(held) != batch:
            raise SystemExit("The store lost a message.")
        settled += batch if receipts else 0
        receipts = [Receipt(lane, holder, held)]
    seconds = time.perf_counter() - started
    store.close(None)
    return workload.count / seconds


def rate(folder: Path, workload: Workload) -> float:
    with RedisServer(folder / unique("redis"), hash_max_listpack_entries=16) as redis:
        return uvloop.run(_rate(redis.url, workload))
