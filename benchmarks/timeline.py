"""What the timeline and the map cost: python -m benchmarks.timeline [rates] [search] [map]"""

import argparse
import json
import os
import random
import tempfile
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from operator import truediv
from pathlib import Path
from statistics import median

import waypost
from benchmarks import contenders, report
from benchmarks.costs import Rows, timed
from benchmarks.workloads import JAVA, TCP, WORKLOADS, Workload
from tests.console.driving import address_of, connect, http_session
from tests.support import stored
from tests.support.server import Server
from tests.support.waiting import wait_until
from waypost.envelope import Envelope, encode


def _ms(action: Callable[[], object], times: int = 15) -> float:
    return 1000 * median(timed(action) for _ in range(times))


def _sealed(server: Server) -> tuple[int, int]:
    """How many bytes of records are in volumes, and the size of those."""
    client, keys = stored.stores_of(server)[0]
    start, size = client.hmget(keys.state, "timeline_start", "volume_bytes")
    return int(start or 0), int(size or 0)


def _recorded(server: Server) -> int:
    client, keys = stored.stores_of(server)[0]
    return int(client.hget(keys.state, "timeline_end") or 0)


def rates(folder: Path, options: argparse.Namespace) -> Rows:
    """Two servers by turns. The size is of all records, times what those in volumes have shrunk."""
    for workload in (w for w in WORKLOADS if not options.only or w.key in options.only):
        for name in filter(workload.contenders.__contains__, (TCP, JAVA)):
            with ExitStack() as stack:
                on, off = (
                    Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
                    for _ in range(2)
                )
                server, recording = contenders.start(stack, on, [name])
                _, plain = contenders.start(stack, off, [name], WAYPOST_TIMELINE_MAX_BYTES="0")
                ratio, size = _by_turns(server, workload, recording[name], plain[name], options)
            yield [f"{workload.title}: {name}", f"{ratio:.2f} as good; {size:.1f} bytes"]


def _by_turns(
    server: Server,
    workload: Workload,
    on: contenders.Contender,
    off: contenders.Contender,
    options: argparse.Namespace,
) -> tuple[float, float]:
    short = workload.scaled(options.scale)
    results: dict[int, list[float]] = {id(on): [], id(off): []}
    for turn in range(options.runs + 1):
        for each in (on, off)[:: -1 if turn % 2 else 1]:
            os.sync()
            results[id(each)].append(each.run(short))
    ratio = median(map(truediv, results[id(on)][1:], results[id(off)][1:]))  # The first warms up.
    count = short.count * (options.runs + 1)
    while not _sealed(server)[0]:
        on.run(short)
        count += short.count
    raw, size = _sealed(server)
    return 1 / ratio if workload.rate else ratio, _recorded(server) * size / raw / count


def search(folder: Path, options: argparse.Namespace) -> Rows:
    """Ids are random UUIDs, which is the worst case: they share nothing, and do not compress."""
    with Server(folder / "search") as server, connect(server) as connection:
        queue, sending = waypost.Queue(server.queue()), connection.session()
        receiving = connection.session("client")
        consumer, chosen = receiving.consumer(queue), []
        for _ in range(options.messages // 500):
            ids = [f"ID:{uuid.UUID(bytes=os.urandom(16))}" for _ in range(500)]
            envelopes = [encode(Envelope(each, queue, 0)) for each in ids]
            sending._driver.run(sending._core.forward(queue, envelopes))
            for _ in ids:
                message = consumer.receive(timeout=60)
            message.acknowledge()
            chosen.append(random.choice(ids))

        def find() -> None:
            steps = server.api("GET", "trace", key=random.choice(chosen))["steps"]
            assert steps[-1]["event"] == "acknowledged", steps

        among = f"among {options.messages:,}"
        times = sorted(1000 * timed(find) for _ in range(41))
        yield [
            f"A search by id {among}: median; slowest of 41",
            f"{times[20]:.0f}; {times[-1]:.0f} ms",
        ]
        yield [
            "One that finds nothing",
            f"{_ms(lambda: server.api('GET', 'trace', key='x')):.0f} ms",
        ]
        with closing(http_session(server)) as session:
            took = _ms(lambda: session.get("/timeline/", params={"q": random.choice(chosen)}))
        yield ["The console's page of one", f"{took:.0f} ms"]
        yield ["`/healthz`", f"{_ms(lambda: server.http.get('/healthz'), 101):.1f} ms"]
        raw, size = _sealed(server)
        yield ["Disk for each", f"{_recorded(server) * size / raw / options.messages:.1f} bytes"]


def flow_map(folder: Path, options: argparse.Namespace) -> Rows:
    """Each of 50 teams has ten topics, and queues that subscribe to one or to all of those."""
    names = [(f"t{number % 50}", number) for number in range(options.destinations * 9 // 10)]
    topics = {f"{team}.events.e{number % 10}": {} for team, _ in names[:50] for number in range(10)}
    queues = {
        f"{team}.q{n}": {"subscribes_to": [f"{team}.events." + (f"e{n % 7}" if n % 3 else ">")]}
        for team, n in names
    }
    with Server(folder / "map") as server, closing(http_session(server)) as session:
        file = json.dumps({"topics": topics, "queues": queues})
        server.http.post("/api/v1/apply", content=file, timeout=600).raise_for_status()
        with connect(server) as connection:
            for topic in topics:
                connection.session().send(topic, "x")
        wait_until(
            lambda: len(server.api("GET", "asyncapi")["operations"]) == len(topics), 90, interval=3
        )
        around = "/map/?start=" + address_of(session, "t1.events.e1").split("/")[2]
        size = f"{len(topics) + len(queues):,} destinations"
        for title, path in (
            ("whole", "/map/"),
            ("around a topic", around),
            ("export", "/map/asyncapi.json"),
        ):
            took = _ms(lambda path=path: session.get(path).raise_for_status(), 7)
            yield [f"The map of {size}: {title}", f"{took:.0f} ms"]


def main() -> None:
    parts = {"rates": rates, "search": search, "map": flow_map}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--only", nargs="*", choices=[workload.key for workload in WORKLOADS])
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--scale", type=float, default=0.3, help="of each run's message count")
    parser.add_argument("--messages", type=int, default=10_000_000)
    parser.add_argument("--destinations", type=int, default=5000)
    options = parser.parse_args()
    print(report.hardware())
    with tempfile.TemporaryDirectory() as folder:
        for name in options.parts or parts:
            for row in parts[name](Path(folder), options):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
