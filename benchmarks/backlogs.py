"""Backlogs far larger than memory: python -m benchmarks.backlogs [deep] [peers] [neighbour]"""

import argparse
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil

from benchmarks import brokers, contenders, report
from benchmarks.contenders import Contender
from benchmarks.costs import timed
from benchmarks.workloads import PEERS, TCP, WEBSOCKET, Workload
from messaging.store import keys
from tests.console.driving import address_of, http_session, status
from tests.support import stored
from tests.support.server import Server
from tests.support.waiting import wait_until

SMALL_REDIS = {"WAYPOST_REDIS_MAXMEMORY": "256mb"}
IN_MEMORY, FEW = 100_000, 1000
Rows = Iterator[list[str]]


def fill(contender: Contender, count: int) -> tuple[str, float]:
    """A new queue with so many waiting, and how many a second were sent to it."""
    workload = Workload("fill", "Filling", count, batch=100, only="send")
    queue = contender.prepare(workload)
    os.sync()
    return queue, contender.run(workload, queue)


def drain(contender: Contender, queue: str, count: int) -> float:
    os.sync()
    return contender.run(Workload("drain", "Draining", count, batch=100, only="receive"), queue)


def start(stack: ExitStack, names: list[str], **env: str) -> tuple[Server, dict[str, Contender]]:
    return contenders.start(
        stack, Path(stack.enter_context(tempfile.TemporaryDirectory())), names, **env
    )


@contextmanager
def peak_memory(server: Server) -> Iterator[list[int]]:
    """Samples the resident memory of all of a server's processes together."""
    samples, over = [0], threading.Event()

    def sample() -> None:
        while not over.wait(0.5):
            with suppress(psutil.Error):
                processes = [psutil.Process(server.process.pid), *server.processes()]
                samples.append(sum(process.memory_info().rss for process in processes))

    with ThreadPoolExecutor() as threads:
        threads.submit(sample)
        try:
            yield samples
        finally:
            over.set()


def in_memory_rates(server: Server, contender: Contender) -> list[tuple[float, float]]:
    turns = []
    for _ in range(4):
        queue, filling = fill(contender, IN_MEMORY)
        if status(server, queue)["spooled_bytes"]:
            raise SystemExit("This machine has too little memory to keep 100,000 messages in it.")
        turns.append((filling, drain(contender, queue, IN_MEMORY)))
    return turns[1:]


def by_turns(title: str, actions: list[Callable[[], float]], rounds: int) -> list[str]:
    few, many = map(median, zip(*([act() for act in actions] for _ in range(rounds)), strict=True))
    return [title, f"{few * 1000:,.1f} ms; {many * 1000:,.1f} ms ({many / few:.2f}x)"]


def looking(backlogs: list[tuple[Server, str, int]]) -> Rows:
    """The same acts on a short backlog and a long one."""
    label = "with {:,} waiting; with {:,}".format(*(depth for _, _, depth in backlogs))

    def restart(server: Server) -> float:
        server.stop()
        return timed(server.start)

    yield by_turns(f"Start {label}", [lambda s=s: restart(s) for s, _, _ in backlogs], 3)
    depths = [lambda s=s, q=q: timed(lambda: status(s, q)) for s, q, _ in backlogs]
    yield by_turns("Depth, over REST", depths, 50)
    with ExitStack() as stack:
        sessions = [stack.enter_context(closing(http_session(s))) for s, _, _ in backlogs]
        for title, first in (("first", lambda depth: 1), ("last", lambda depth: depth - 19)):
            pages = []
            for session, (_, queue, depth) in zip(sessions, backlogs, strict=True):
                path = f"{address_of(session, queue)}?from={first(depth)}"
                pages.append(lambda s=session, p=path: timed(lambda: s.get(p).raise_for_status()))
            yield by_turns(f"The console's {title} page", pages, 50)


def deep(count: int) -> Rows:
    with ExitStack() as stack:
        roomy, on_roomy = start(stack, [TCP])
        small, on_small = start(stack, [TCP], **SMALL_REDIS)
        turns = in_memory_rates(roomy, on_roomy[TCP])
        with peak_memory(small) as filling_memory:
            queue, filling = fill(on_small[TCP], count)
        print(f"Filled at {filling:,.0f} a second.", file=sys.stderr)
        turns += in_memory_rates(roomy, on_roomy[TCP])

        redis = stored.client_of(small)
        [(lane, counts)] = stored.lane_counts(redis).items()
        records = (
            keys.HOME.parts,
            keys.HOME.segments,
            keys.HOME.segment_reviews,
            keys.HOME.of_index(lane, "shelves"),
        )
        kept = sum(redis.memory_usage(key, samples=0) or 0 for key in records)
        figures = f"{kept / counts.spooled:.2f} bytes; {redis.info()['used_memory'] / 1e6:.0f} MB"
        yield ["Redis memory for a spooled message; in all", figures]

        short, _ = fill(on_roomy[TCP], FEW)
        for its in map(stored.client_of, (roomy, small)):  # as after a quiet moment
            wait_until(lambda r=its: r.info()["aof_current_size"] < 200e6, 60)
        yield from looking([(roomy, short, FEW), (small, queue, count)])

        with peak_memory(small) as draining_memory:
            draining = drain(on_small[TCP], queue, count)
        turns += in_memory_rates(roomy, on_roomy[TCP])
        for title, rate, base in zip(
            ("Filling", "Draining"), (filling, draining), map(median, zip(*turns, strict=True)),
            strict=True,
        ):  # fmt: skip
            figures = f"{base:,.0f}; {rate:,.0f} a second ({rate / base:.2f}x)"
            yield [f"{title} {IN_MEMORY:,} in memory; {count:,}", figures]
        peak = max(*filling_memory, *draining_memory)
        yield ["The most memory of all its processes together", f"{peak / 1e6:.0f} MB"]
        left = sum(file.stat().st_size for file in (small.data_dir / "spool").iterdir())
        yield ["The spool, once all is consumed", f"{left:,} bytes"]


def peers(count: int) -> Rows:
    if not brokers.are_installed():
        raise SystemExit(f"The other brokers are missing: apt install {brokers.PACKAGES}")
    for name in (TCP, *PEERS):
        with ExitStack() as stack:
            contender = start(stack, [name], **SMALL_REDIS)[1][name]
            drain(contender, fill(contender, IN_MEMORY // 2)[0], IN_MEMORY // 2)  # to warm up
            queue, filling = fill(contender, count)
            figures = f"{filling:,.0f}; {drain(contender, queue, count):,.0f} a second"
            yield [f"Filling {count:,}; draining them: {name}", figures]


def neighbour(seconds: int) -> Rows:
    probe = Workload("probe", "Latency", 1000 * seconds, rate=1000)
    traffic = Workload("traffic", "Traffic", 5000 * (seconds + 2), batch=50, rate=5000)
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        server, running = start(stack, [TCP, WEBSOCKET], **SMALL_REDIS)
        growing, _ = fill(running[TCP], 200_000)

        def p99(beside: Workload, queue: str = "") -> float:
            os.sync()
            sending = threads.submit(running[WEBSOCKET].run, beside, queue)
            time.sleep(1)
            found = running[TCP].run(probe)
            sending.result()
            return found

        before = status(server, growing)["spooled_bytes"]
        turns = [(p99(traffic), p99(replace(traffic, only="send"), growing)) for _ in range(3)]
        if status(server, growing)["spooled_bytes"] == before:
            raise SystemExit("Nothing was spilled: give the turns more seconds.")
    consumed, grown = map(median, zip(*turns, strict=True))
    yield [
        "Another queue's p99 beside 5,000 a second that are consumed; that wait",
        f"{consumed:.2f} ms; {grown:.2f} ms ({grown / consumed:.2f}x)",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["deep", "peers", "neighbour"])
    parser.add_argument("--deep", type=int, default=10_000_000)
    parser.add_argument("--peers", type=int, default=2_000_000)
    parser.add_argument("--neighbour", type=int, default=20, help="seconds of each turn")
    options, rows = parser.parse_args(), []
    for part in (deep, peers, neighbour):
        for row in part(getattr(options, part.__name__)) if part.__name__ in options.parts else ():
            print(*row, sep=": ", file=sys.stderr, flush=True)
            rows.append(row)
    print(report.hardware(), report.table(["Measure", "Result"], rows), sep="\n\n")


if __name__ == "__main__":
    main()
