"""What each process spends on a message, on one Redis and on a cluster of three primaries.

    python -m benchmarks.shards [--runs 3]

Both run at once and get the same traffic by turns: 30 queues, each with a sender and a consumer.
The cluster has a second set of queues, each with a shard key of its own, which use all the shards.
"""

import argparse
import asyncio
import os
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil
import uvloop

import waypost
from benchmarks import brokers, drive, report
from benchmarks.workloads import Workload
from tests.support.naming import unique
from tests.support.redis_cluster import RedisCluster
from tests.support.redis_server import RedisServer
from tests.support.server import Server

_QUEUES = 30
_CALLS = 1000
_SETTINGS = {"hash_max_listpack_entries": 16, "zset_max_listpack_entries": 16}

# The count and the rate are each queue's.
_TRAFFIC = (
    Workload("batches", "Batches of 100, as fast as they go", 8000, batch=100),
    Workload("paced", "Batches of 100, 15,000 a second", 4000, batch=100, rate=500),
    Workload("single", "Single sends, as fast as they go", 1000),
    Workload("slow", "Single sends, 1,500 a second", 400, rate=50),
)


@dataclass
class Installation:
    server: Server
    primaries: list[RedisServer]

    def __post_init__(self) -> None:
        self.queues = [self.server.queue() for _ in range(_QUEUES)]
        self.keyed = [self.server.queue(shard_key=unique()) for _ in range(_QUEUES)]
        self.login = self.server.login("application")

    def costs(self, workload: Workload, queues: list[str]) -> list[float]:
        """Messages a second. Then microseconds a message: the node's, and each primary's."""

        async def exchange(run_of: drive.Run, twin: drive.Run) -> None:
            ready = asyncio.Event()
            receiving = asyncio.ensure_future(drive.receive_all(run_of, ready.set))
            await ready.wait()
            await asyncio.gather(drive.send_all(twin), receiving)

        async def all_queues(runs: list[list[drive.Run]]) -> None:
            await asyncio.gather(*(exchange(*pair) for pair in runs))

        os.environ.update(self.server.client_env(self.login))
        runs = [[drive.Run(workload.line(name), "tcp") for _ in "sc"] for name in queues]
        pids = [self.server.pid("node"), *(each.process.pid for each in self.primaries)]
        os.sync()
        before, started = list(map(_cpu_seconds, pids)), time.monotonic()
        uvloop.run(all_queues(runs))
        seconds, messages = time.monotonic() - started, workload.count * _QUEUES
        spent = [_cpu_seconds(pid) - was for pid, was in zip(pids, before, strict=True)]
        return [messages / seconds, *(each / messages * 1e6 for each in spent)]

    def calls(self) -> dict[str, float]:
        """Milliseconds for one message, with one client."""
        key = unique()
        together = [waypost.Queue(self.server.queue(shard_key=key)) for _ in range(2)]
        apart = list(map(waypost.Queue, self.queues[:2]))
        endpoint = f"tcp://127.0.0.1:{self.server.openwire_port}"
        with waypost.ConnectionFactory(endpoint, token=self.login.token).connect() as connection:
            found = {
                f"{what}, {where}": work(connection, *queues) / _CALLS * 1000
                for what, work in (("Receive, send and commit", _relay), ("Pipelined", _alternate))
                for where, queues in (("one shard", together), ("two shards", apart))
            }
        for queue in (*together, *apart):
            self.server.api("POST", f"purge/{queue.name}", {"wait": 30})
        return found


def _cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def _relay(connection: waypost.Connection, source: waypost.Queue, target: waypost.Queue) -> float:
    connection.session().send_batch(source, [os.urandom(1024)] * _CALLS)
    session = connection.session("transacted")
    with session.consumer(source) as consumer:
        started = time.monotonic()
        for _ in range(_CALLS):
            session.send(target, consumer.receive(timeout=20).body)
            session.commit()
        return time.monotonic() - started


def _alternate(connection: waypost.Connection, *queues: waypost.Queue) -> float:
    """One session sends to two queues by turns, without waiting."""
    session, body, started = connection.session(), os.urandom(1024), time.monotonic()
    for sent in [session.send_async(queues[number % 2], body) for number in range(_CALLS)]:
        sent.result()
    return time.monotonic() - started


def _start(stack: ExitStack, folder: Path, url: str, primaries: list[RedisServer]) -> Installation:
    env = {"WAYPOST_REDIS_URL": url, "WAYPOST_SPOOL_URL": str(folder / "spool")}
    folder.mkdir()
    return Installation(stack.enter_context(brokers.waypost(folder, **env)), primaries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs, rows = parser.parse_args().runs, []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(RedisServer(folder / "redis", **_SETTINGS))
        cluster = stack.enter_context(RedisCluster(folder / "redises", **_SETTINGS))
        one = _start(stack, folder / "one", redis.url, [redis])
        three = _start(stack, folder / "three", cluster.url, cluster.servers)
        for workload in _TRAFFIC:
            turns = [
                [one.costs(workload, one.queues), *(three.costs(workload, q) for q in sets)]
                for sets in [(three.queues, three.keyed)] * runs
            ]
            for at, name in enumerate(("One Redis", "Cluster", "Cluster, a key each")):
                figures = [
                    (rate, node, sum(primaries), max(primaries), max(primaries) / turn[0][2])
                    for turn in turns
                    for rate, node, *primaries in [turn[at]]
                ]
                middles = map(median, zip(*figures, strict=True))
                forms = (",.0f", ".1f", ".1f", ".1f", ".2f")
                rows.append([workload.title * (not at), name, *map(format, middles, forms)])
        calls = [[each.calls() for each in (one, three)] for _ in range(runs)]
    header = ["Traffic", "On", "A second", "Node", "All of Redis", "Busiest primary", "Its share"]
    times = [
        [name, *(f"{median(turn[n][name] for turn in calls):.3f}" for n in (0, 1))]
        for name in calls[0][0]
    ]
    tables = report.table(header, rows), report.table(["ms", "One Redis", "Cluster"], times)
    print(report.hardware(), *tables, sep="\n\n")


if __name__ == "__main__":
    main()
