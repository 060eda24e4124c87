"""The ceiling: the store's own Lua on a durable Redis, with no engine, gateway or client.

    python -m benchmarks.store_alone [--runs 5]

This compares it with format 1, by turns, through the same benchmark of release 0.1.0, and with
what no format could beat: one XADD of a batch's bytes, and its sync.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import uvloop

from benchmarks import report
from benchmarks.workloads import WORKLOADS, Workload
from messaging.model import lanes, strips, tickets
from messaging.model.clock import Clock
from messaging.model.delivery import Receipt
from messaging.store import bundles, ops
from messaging.store.link import RedisLink, Server
from messaging.store.shard import StoreConfig
from messaging.store.store import Store
from tests.support import release
from tests.support.naming import unique
from tests.support.redis_server import RedisServer
from waypost import Queue
from waypost.envelope import Envelope

_HEAD_BYTES = 600  # of a large message
_SCALES = {"batches": 2, "large": 1}

_ONE_RUN = """
import pathlib, sys
from benchmarks import store_alone, workloads
[workload] = [each for each in workloads.WORKLOADS if each.key == sys.argv[2]]
if workload.size > 4096:  # The benchmark of 0.1.0 left it to its engine to keep these apart.
    store_alone.bundles.split = lambda payloads, size: [[each] for each in payloads]
print(store_alone.rate(pathlib.Path(sys.argv[1]), workload.scaled(float(sys.argv[3]))))
"""


def _send(lane: str, workload: Workload) -> ops.Op[ops.SendResult]:
    payloads = [os.urandom(workload.size) for _ in range(workload.batch)]
    suffix = tickets.suffix(Envelope("ID:1", Queue("benchmark"), 0), workload.size)
    size, is_large = workload.batch * workload.size, workload.size > tickets.LARGE_BYTES
    bundled = [[each] for each in payloads] if is_large else bundles.split(payloads, size)
    entries = []
    for number, bundle in enumerate(bundled, 1):
        its = strips.of_entry(["f"] * len(bundle), [suffix] * len(bundle), joined=True)
        where = (number, 0, number) if is_large else (0, number, 0)
        entries.append(ops.Entry(len(bundle), *where, its))
    write = ops.Write([lane], entries, workload.batch, size)
    heads = [each[:_HEAD_BYTES] for each in payloads if is_large]
    send = ops.Send([write], sequences=workload.batch + len(entries))
    return ops.send(ops.Sends([send], heads, list(map(bundles.pack, bundled)), {lane}, set(), {}))


async def _rate(url: str, workload: Workload) -> float:
    config = StoreConfig(url, "benchmark", may_be_new=True)
    store = Store(config, "alone", Clock())
    await store.open()
    lane, batch, run = lanes.of_queue("benchmark"), workload.batch, store.home.writer.run
    send = _send(lane, workload)
    claim = ops.claim(lane, [ops.Taker("alone.1", batch, batch * workload.size)], 1, False)
    receipts, settled, started = [], 0, time.perf_counter()
    while settled < workload.count:
        steps = run(ops.settle(receipts, "acknowledged")), run(send), run(claim)
        lost, _, (_, [(holder, held, _)], _) = await asyncio.gather(*steps)
        held = strips.tickets_of(held)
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


def _bare_rate(workload: Workload) -> float:
    async def measure(port: int) -> float:
        link, data = await RedisLink.open(Server("127.0.0.1", port)), os.urandom(size)
        started = time.perf_counter()
        for _ in range(workload.count // workload.batch):
            await link.ask("XADD", "bare", "MAXLEN", 1, "*", "m", data)
        link.close()
        return workload.count / (time.perf_counter() - started)

    size = workload.batch * workload.size
    os.sync()
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as redis:
        return uvloop.run(measure(redis.port))


def _rate_of(checkout: Path, key: str) -> float:
    """In a process of its own, and with a folder that is deleted afterwards."""
    os.sync()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _ONE_RUN, folder, key, str(_SCALES[key])]
        env = os.environ | {"PYTHONPATH": release.python_path(checkout)}
        return float(subprocess.check_output(command, cwd=checkout, env=env))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs, rows = parser.parse_args().runs, []
    with tempfile.TemporaryDirectory() as folder:
        checkouts = release.unpack(Path(folder)), Path(__file__).parents[1]
        for workload in (each for each in WORKLOADS if each.key in _SCALES):
            turns = [
                [*(_rate_of(each, workload.key) for each in checkouts), _bare_rate(workload)]
                for _ in range(runs)
            ]
            rates = [f"{median(its):,.0f}" for its in zip(*turns, strict=True)]
            ratios = [f"{median(turn[n] / turn[0] for turn in turns):.2f}" for n in (1, 2)]
            rows.append([workload.title, rates[0], *map("{} ({}x)".format, rates[1:], ratios)])
    header = ["Messages a second", "Format 1", "Format 2", "A bare XADD"]
    print(report.hardware(), report.table(header, rows), sep="\n\n")


if __name__ == "__main__":
    main()
