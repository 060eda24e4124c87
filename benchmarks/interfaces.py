"""The ways in that have no rival to compare with: python -m benchmarks.interfaces [WORD...]

Each gets small and large JSON documents with properties, and checks that all of them came through.
Words choose the rows whose titles have one.
"""

import asyncio
import itertools
import os
import random
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import django
from django.conf import settings
from django.core.management import call_command
from django.db import transaction

import waypost
from benchmarks import brokers, report
from benchmarks.costs import timed
from tests.support.server import Server
from tests.support.waiting import wait_until
from waypost.handlers.declaring import Handler
from waypost.workers.worker import Worker

SMALL, LARGE, _BATCH = 300, 200_000, 20
_COUNTS = {SMALL: 2000, LARGE: 200}  # of a run; ten times as many small ones where they go in bulk
_PROPERTIES = {"region": "eu", "attempt": 1}

Timing = Iterator[Callable[[], object]]  # It prepares, yields what is timed, and then checks.
_ROWS: dict[str, tuple[Callable[..., Timing], bool]] = {}


def row(title: str, *, bulk: bool = False):
    def register(function):
        _ROWS[title] = function, bulk
        return function

    return register


def _login(server: Server) -> dict[str, str]:
    return {"url": server.url, "user": server.user, "password": server.password}


class Run:
    """One turn of one row, with a queue of its own."""

    def __init__(self, server: Server, other: Server, size: int, count: int) -> None:
        self.server, self.other, self.count, self.queue = server, other, count, server.queue()
        self.body = {"order": 7, "text": random.randbytes(size // 2).hex()}

    @contextmanager
    def session(self, server: Server | None = None) -> Iterator[waypost.Session]:
        server = server or self.server
        with waypost.InitialContext(**_login(server)) as names:
            factory = names.lookup("ConnectionFactory")
        with factory.connect() as connection:
            yield connection.session()

    def send_batches(self, session: waypost.Session, queue: str) -> None:
        for _ in range(self.count // _BATCH):
            session.send_batch(queue, [self.body] * _BATCH, properties=_PROPERTIES)

    def fill(self, server: Server | None = None, queue: str = "") -> None:
        with self.session(server) as session:
            self.send_batches(session, queue or self.queue)

    def depth(self, queue: str = "", server: Server | None = None) -> int:
        return (server or self.server).api("GET", f"status/{queue or self.queue}")["depth"]

    def post(self, path: str, **options):
        return self.server.http.post(f"/api/v1/{path}", **options).raise_for_status()

    def times(self, action: Callable[[], object], at_once: int = 1) -> Callable[[], object]:
        return lambda: [action() for _ in range(self.count // at_once)]


@row("Blocking client: send")
def _send(run: Run) -> Timing:
    with run.session() as session:
        yield run.times(lambda: session.send(run.queue, run.body, properties=_PROPERTIES))
    assert run.depth() == run.count


@row(f"Blocking client: batches of {_BATCH}", bulk=True)
def _send_batches(run: Run) -> Timing:
    with run.session() as session:
        yield lambda: run.send_batches(session, run.queue)
    assert run.depth() == run.count


@row("Blocking client: receive", bulk=True)
def _receive(run: Run) -> Timing:
    run.fill()
    with run.session() as session, session.consumer(run.queue) as consumer:
        yield run.times(lambda: consumer.receive().body)
    assert run.depth() == 0


def _working(run: Run, handle: Callable, **options) -> tuple[Worker, threading.Thread]:
    worker = Worker([Handler(handle, waypost.Queue(run.queue), **options)], **_login(run.server))
    return worker, threading.Thread(target=lambda: asyncio.run(worker.serve()))


@row("Request, and a worker's reply")
def _request(run: Run) -> Timing:
    worker, thread = _working(run, lambda message: message.body)
    thread.start()
    with run.session() as session:
        assert session.request(run.queue, run.body).body == run.body
        yield run.times(lambda: session.request(run.queue, run.body))
    worker.stop()
    thread.join()


def _forwarding(run: Run, concurrency: int) -> Timing:
    target, handled, done = run.server.queue(), itertools.count(1), threading.Event()

    def forward(message) -> None:
        message.session.send(target, message.body)
        if next(handled) == run.count:
            done.set()

    run.fill()
    worker, thread = _working(run, forward, concurrency=concurrency)
    yield lambda: (thread.start(), done.wait())
    worker.stop()
    thread.join()
    assert run.depth(target) == run.count


row("Worker: receive, send and commit")(lambda run: _forwarding(run, 1))
row("The same, with a concurrency of 8")(lambda run: _forwarding(run, 8))


@row("Outbox on SQLite: write and relay")
def _outbox(run: Run) -> Timing:
    from waypost.django import relay, send  # once Django is set up

    def write_and_relay() -> None:
        with transaction.atomic():
            run.times(lambda: send(run.queue, run.body, properties=_PROPERTIES))()
        relay.Relay().run(until_empty=True)

    yield write_and_relay
    assert run.depth() == run.count


@row("REST, by httpx: send")
def _rest_send(run: Run) -> Timing:
    yield run.times(lambda: run.post(f"send/{run.queue}?property.region=eu", json=run.body))
    assert run.depth() == run.count


@row(f"REST: batches of {_BATCH}")
def _rest_batches(run: Run) -> Timing:
    message = {"destination": run.queue, "body": run.body, "properties": _PROPERTIES}
    yield run.times(lambda: run.post("send", json={"messages": [message] * _BATCH}), _BATCH)
    assert run.depth() == run.count


@row("REST: receive and acknowledge")
def _rest_receive(run: Run) -> Timing:
    run.fill()
    receive = lambda: run.post(f"receive/{run.queue}").json()["receipt"]  # noqa: E731
    yield run.times(lambda: run.post(f"leases/{receive()}/ack"))
    assert run.depth() == 0


def _bridging(run: Run, direction: str) -> Timing:
    other, name = run.other, run.other.queue(run.queue)
    source, target = (other, run.server) if direction == "in" else (run.server, other)
    bridge = {
        "name": name, "url": f"tcp://127.0.0.1:{other.openwire_port}", "from": f"queue://{name}",
        "user": other.user, "password": other.password, "direction": direction,
    }  # fmt: skip

    def cross() -> None:
        run.server.api("POST", "bridges", bridge)
        wait_until(lambda: run.depth(server=target) == run.count, 300, interval=0.1)

    run.fill(source)
    yield cross
    run.server.api("DELETE", f"bridges/{name}")


row("A bridge in, from another Waypost", bulk=True)(lambda run: _bridging(run, "in"))
row("A bridge out", bulk=True)(lambda run: _bridging(run, "out"))


@row("Job: move", bulk=True)
def _move(run: Run) -> Timing:
    target = run.server.queue()
    run.fill()
    yield lambda: run.post(f"repair/{run.queue}", json={"action": "move", "to": target})
    assert run.depth(target) == run.count


@row("Job: purge", bulk=True)
def _purge(run: Run) -> Timing:
    run.fill()
    yield lambda: run.post(f"purge/{run.queue}")
    assert run.depth() == 0


@row("Export", bulk=True)
def _export(run: Run) -> Timing:
    answers = []
    run.fill()
    yield lambda: answers.append(run.server.http.get(f"/api/v1/export-messages/{run.queue}"))
    assert answers[0].content.count(b"\n") >= run.count


@row("Import", bulk=True)
def _import(run: Run) -> Timing:
    target = run.server.queue()
    run.fill()
    file = run.server.http.get(f"/api/v1/export-messages/{run.queue}").content
    yield lambda: run.post(f"import-messages/{target}?wait=60", content=file)
    assert run.depth(target) == run.count


def _searching(run: Run, **wanted: str) -> Timing:
    def search() -> None:
        cursor = ""
        while cursor is not None:
            page = run.server.api("GET", f"browse/{run.queue}", cursor=cursor, **wanted)
            cursor = page["cursor"]
            assert not page["messages"]

    run.fill()
    yield search


row("Search by selector", bulk=True)(lambda run: _searching(run, selector="region = 'us'"))
row("Search in bodies", bulk=True)(lambda run: _searching(run, text="absent"))


def rate(servers: list[Server], title: str, size: int) -> float:
    function, bulk = _ROWS[title]
    run = Run(*servers, size, _COUNTS[size] * (10 if bulk and size == SMALL else 1))
    [seconds] = map(timed, function(run))
    for server in servers:
        for queue in server.api("GET", "status"):
            if queue["depth"]:
                server.api("POST", f"purge/{queue['name']}", kind="queue", for_good=True)
    return run.count / seconds


def set_up_django(folder: Path, server: Server) -> None:
    settings.configure(
        INSTALLED_APPS=["waypost.django"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "db"}},
        WAYPOST={name.upper(): value for name, value in _login(server).items()},
    )
    django.setup()
    call_command("migrate", verbosity=0)


def main() -> None:
    titles = [title for title in _ROWS if any(word in title for word in sys.argv[1:] or [""])]
    rows = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = [stack.enter_context(brokers.waypost(folder / each)) for each in "ab"]
        set_up_django(folder, servers[0])
        for title in titles:
            os.sync()
            rates = (median(rate(servers, title, size) for _ in range(3)) for size in _COUNTS)
            rows.append([title, *(f"{float(f'{each:.2g}'):,.0f}" for each in rates)])
            print(*rows[-1], file=sys.stderr)
    header = ["Messages a second", f"{SMALL} B", f"{LARGE // 1000} kB"]
    print(report.hardware(), report.table(header, rows), sep="\n\n")


if __name__ == "__main__":
    main()
