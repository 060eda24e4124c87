"""What a deep backlog costs, and what the server costs at rest: python -m benchmarks.costs"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import psutil

import waypost
from benchmarks import brokers, report
from tests.support import stored
from tests.support.server import Server
from tests.support.waiting import wait_until

BODY = bytes(1024)
Rows = Iterator[list[str]]


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


class Bench:
    def __init__(self, server: Server) -> None:
        self.server, self.redis = server, stored.client_of(server)
        endpoint = f"tcp://127.0.0.1:{server.openwire_port}"
        self.factory = waypost.ConnectionFactory(endpoint, token=server.login("developer").token)
        self.connection = self.factory.connect(client_id="costs")
        self.session = self.connection.session()

    def memory(self) -> int:
        time.sleep(3)  # Redis counts its clients' buffers, and shrinks them, only now and then.
        info = self.redis.info("memory")
        return info["used_memory"] - info["mem_not_counted_for_evict"] - info["mem_clients_normal"]

    def settle(self) -> None:
        """Wait until Redis is not rewriting its log, which would take one of the cores."""
        wait_until(lambda: not self.redis.info("persistence")["aof_rewrite_in_progress"], 600)

    def filled(self, depth: int) -> waypost.Queue:
        queue = waypost.Queue(self.server.queue())
        for _ in range(depth // 500):
            self.session.send_batch(queue, [BODY] * 500)
        self.settle()
        return queue

    def drain(
        self, destination: waypost.Queue | waypost.Topic, count: int, **options: str
    ) -> float:
        def take_all() -> None:
            for number in range(1, count + 1):
                message = consumer.receive(timeout=60)
                if number % 100 == 0 or number == count:
                    message.acknowledge()

        with self.connection.session("client") as session:
            consumer = session.consumer(destination, **options)
            return count / timed(take_all)

    def operations(self, queues: list[waypost.Queue]) -> dict[str, list[float]]:
        """The median seconds of each operation on each queue, taken by turns."""
        samples: dict[str, list[list[float]]] = {}
        with self.connection.session("individual") as session:
            consumers = [session.consumer(queue, prefetch=0) for queue in queues]
            for _ in range(300):
                for index, (queue, consumer) in enumerate(zip(queues, consumers, strict=True)):
                    held: list[waypost.Message] = []
                    steps = {
                        "Send": lambda: session.send(queue, BODY),  # noqa: B023
                        "Receive": lambda: held.append(consumer.receive()),  # noqa: B023
                        "Acknowledge": lambda: held[0].acknowledge(),  # noqa: B023
                        "Depth, over REST": lambda: self.server.api("GET", f"status/{queue.name}"),  # noqa: B023
                    }
                    for name, step in steps.items():
                        samples.setdefault(name, [[] for _ in queues])[index].append(timed(step))
        return {name: [median(some) for some in by_queue] for name, by_queue in samples.items()}

    def passing_over(self, queue: waypost.Queue) -> tuple[float, float]:
        """Seconds until a selective consumer has its first match, behind all, and each next one."""

        def next_match() -> None:
            self.session.send(queue, BODY, properties={"wanted": True})
            consumer.receive()

        with self.session.consumer(queue, selector="wanted") as consumer:
            return timed(next_match), median(timed(next_match) for _ in range(100))


def backlogs(bench: Bench, deep: int) -> Rows:
    at_first = bench.memory()
    sample = bench.filled(50_000)
    each = (bench.memory() - at_first) / 50_000
    yield ["Redis memory for a 1 KiB message that waits there", f"{each / 1024:.2f} KiB"]
    bench.drain(sample, 50_000)
    shallow, queue = bench.filled(1000), bench.filled(deep)

    bench.redis.config_set("slowlog-log-slower-than", 300)
    bench.redis.config_set("slowlog-max-len", 100_000)
    bench.redis.slowlog_reset()
    for name, (few, many) in bench.operations([shallow, queue]).items():
        figures = f"{few * 1000:.2f} ms; {many * 1000:.2f} ms ({many / few:.2f}x)"
        yield [f"{name} with 1,000 waiting; with {deep:,}", figures]
    first, later = bench.passing_over(queue)
    figures = f"{first / deep * 1e6:.1f} µs each, once; then {later * 1000:.2f} ms a match"
    yield [f"A selective consumer passing over {deep:,}", figures]
    bench.drain(queue, deep)
    calls = [
        e["duration"] for e in bench.redis.slowlog_get(-1) if e["command"].startswith(b"FCALL")
    ]
    yield [
        f"The longest Lua call during all that, with {deep:,} waiting",
        f"{max(calls) / 1000:.1f} ms",
    ]
    bench.redis.slowlog_reset()  # It keeps the start of each argument.
    bench.drain(shallow, 1000)
    yield [
        "Redis memory before; when all is consumed",
        f"{at_first / 1e6:.1f} MB; {bench.memory() / 1e6:.1f} MB",
    ]


def fan_out(bench: Bench, count: int) -> Rows:
    figures = []
    for subscriptions in (1, 10):
        topic, before = waypost.Topic(bench.server.topic()), bench.memory()
        names = [f"{topic.name}-{number}" for number in range(subscriptions)]
        for name in names:
            bench.session.consumer(topic, subscription=name).close()
        for _ in range(count // 500):
            bench.session.send_batch(topic, [BODY] * 500)
        figures.append(f"{(bench.memory() - before) / count / 1024:.2f} KiB")
        for name in names:
            bench.drain(topic, count, subscription=name)
    yield ["Memory for a 1 KiB topic message with 1 subscription; with 10", "; ".join(figures)]


def lookups(bench: Bench) -> Rows:
    name = bench.server.queue()
    with waypost.InitialContext(bench.server.url, token=bench.factory.token) as names:
        seconds = timed(lambda: [names.lookup(name) for _ in range(1000)])
    yield ["Lookups a second, one after another", f"{1000 / seconds:,.0f}"]


def at_rest(server: Server) -> Rows:
    starts = []
    for _ in range(3):
        server.stop()
        starts.append(timed(server.start))
    yield ["Warm start to ready", f"{median(starts):.1f} s"]
    probe = "import time; t = time.perf_counter(); import waypost; print(time.perf_counter() - t)"
    imports = [float(subprocess.check_output([sys.executable, "-c", probe])) for _ in range(5)]
    yield ["`import waypost`", f"{median(imports) * 1000:.0f} ms"]

    wait_until(lambda: "worker is ready" in server.log().rpartition("Waypost is ready")[2], 120)
    processes = [psutil.Process(server.process.pid), *server.processes()]
    resident = sum(process.memory_info().rss for process in processes)
    yield [
        f"Idle server: resident memory of all {len(processes)} processes",
        f"{resident / 1e6:.0f} MB",
    ]
    bench = Bench(server)
    connections = [bench.factory.connect() for _ in range(100)]
    queues = [waypost.Queue(server.queue()) for _ in range(100)]
    for number, connection in enumerate(connections):
        session = connection.session()
        for queue in queues[number % 10 :: 10]:
            session.consumer(queue)
    cpu = lambda: sum(sum(process.cpu_times()[:2]) for process in processes)  # noqa: E731
    before = cpu()
    seconds = timed(lambda: time.sleep(30))
    yield [
        "CPU with 1,000 idle consumers on 100 connections",
        f"{(cpu() - before) / seconds:.1%} of a core",
    ]
    for connection in (*connections, bench.connection):
        connection.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deep", type=int, default=1_000_000, help="a multiple of 25,000")
    deep = parser.parse_args().deep
    with tempfile.TemporaryDirectory() as folder, brokers.waypost(Path(folder)) as server:
        rows = list(at_rest(server))
        bench = Bench(server)
        rows += [*lookups(bench), *backlogs(bench, deep), *fan_out(bench, deep // 50)]
        bench.connection.close()
    print(report.hardware(), report.table(["Measure", "Result"], rows), sep="\n\n")


if __name__ == "__main__":
    main()
