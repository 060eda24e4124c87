"""Lookups, REST and apply, each beside its yardstick: python -m benchmarks.registry

benchmarks.compare runs these too.
"""

import base64
import os
import re
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

import psutil

from benchmarks import brokers, report
from benchmarks.costs import timed
from benchmarks.workloads import PEERS
from tests.support.naming import free_port
from tests.support.server import Server

_TURNS, _CALLS = 9, 500
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


class Http:
    """One request after another on one connection, with next to no cost of its own."""

    def __init__(self, stack: ExitStack, port: int, login: str) -> None:
        self._socket = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        self._headers = f"Host: 127.0.0.1:{port}\r\nAccept: */*\r\nAuthorization: {login}\r\n"

    def call(self, method: str, path: str, body: bytes = b"") -> bytes:
        head = f"{method} /api/v1/{path} HTTP/1.1\r\n{self._headers}Content-Length: {len(body)}"
        kind = "json" if method == "PUT" else "octet-stream"
        self._socket.sendall(f"{head}\r\nContent-Type: application/{kind}\r\n\r\n".encode() + body)
        answer = self._socket.recv(65536)
        start, _, content = answer.partition(b"\r\n\r\n")
        if not start.startswith(b"HTTP/1.1 2"):
            raise SystemExit(f"{method} {path}: {answer!r}")
        while (length := _LENGTH.search(start)) and len(content) < int(length[1]):
            content += self._socket.recv(65536)
        return content


def by_turns(ways: dict[str, Callable[[], object]], calls: int = _CALLS) -> dict[str, float]:
    """The median seconds of one call of each."""
    turns = [
        [timed(lambda way=way: [way() for _ in range(calls)]) / calls for way in ways.values()]
        for _ in range(_TURNS + 1)
    ]
    return dict(zip(ways, map(median, zip(*turns[1:], strict=True)), strict=True))


def bind_names(server: Server, count: int) -> list[str]:
    paths = [f"apps/a{number % 97}/name{number}" for number in range(count)]
    for start in range(0, count, 20_000):
        file = f"queues: {{one: {{bind: [{', '.join(paths[start : start + 20_000])}]}}, other: }}"
        server.http.post("/api/v1/apply", content=file, timeout=600).raise_for_status()
    return paths[:: count // 100]


def row(title: str, figures: str, *verdict: str) -> list[str]:
    return [title, "HTTP", figures, *[""] * len(PEERS), *verdict]


def over_http(stack: ExitStack, server: Server) -> Iterator[list[str]]:
    port, login = free_port(), server.login("application")
    command = [sys.executable, "-m", "benchmarks.bare", str(port)]
    stack.enter_context(brokers.running(command, server.folder, port, PYTHONPATH=os.getcwd()))
    basic = f"Basic {base64.b64encode(':'.join(login.auth).encode()).decode()}"
    bare, own = (Http(stack, each, basic) for each in (port, server.http_port))
    names, body = cycle(bind_names(server, 100)), os.urandom(1024)
    seconds = by_turns(
        {
            "bare": lambda: bare.call("GET", f"lookup/{next(names)}"),
            "Lookups": lambda: own.call("GET", f"lookup/{next(names)}"),
            "REST sends": lambda: own.call("POST", f"send/{next(names)}", body),
        }
    )
    for title, target in (("Lookups", 0.5), ("REST sends", 0.25)):
        rates = "; ".join(f"{round(1 / seconds[key], -1):,.0f}" for key in (title, "bare"))
        ratio = seconds["bare"] / seconds[title]
        yield row(f"{title}; bare answers of Daphne", rates, *report.verdict(ratio, target))


def among_many(stack: ExitStack, servers: dict[int, Server]) -> Iterator[list[str]]:
    def rebind(http: Http, name: str, targets: Iterator[str]) -> None:
        target = next(targets)
        http.call("PUT", f"names/{name}", f'{{"type": "queue", "target": "{target}"}}'.encode())
        assert target.encode() in http.call("GET", f"lookup/{name}")

    lookups, changes = {}, {}
    for count, server in servers.items():
        names = cycle(bind_names(server, count))
        http = Http(stack, server.http_port, f"Bearer {server.login('operator').token}")
        lookups[f"{count}"] = lambda http=http, names=names: http.call(
            "GET", f"lookup/{next(names)}"
        )
        changes[f"{count}"] = partial(rebind, http, next(names), cycle(["other", "one"]))
    for title, seconds in (("A lookup", by_turns(lookups)), ("A rebind", by_turns(changes, 10))):
        few, many = (each * 1000 for each in seconds.values())
        title += f" among {max(servers):,} names; among 100, in ms"
        yield row(title, f"{many:.2f}; {few:.2f}", *report.verdict(many / few, 2, at_most=True))


def applying(server: Server, queues: int) -> Iterator[list[str]]:
    node = psutil.Process(server.pid("node"))
    file = "queues:\n" + "".join(
        f"  app{n % 50}.queue{n}: {{max_depth: {n}}}\n" for n in range(queues)
    )
    before = sum(node.cpu_times()[:2])
    server.http.post("/api/v1/apply", content=file, timeout=600).raise_for_status()
    took = sum(node.cpu_times()[:2]) - before
    title = f"Applying {queues:,} queues, in seconds of CPU"
    yield row(title, f"{took:.1f}", "", report.verdict(took, 3.1, at_most=True)[1])


def measure(folder: Path, names: int = 100_000, queues: int = 5000) -> list[list[str]]:
    """Rows under `report.HEADER`."""
    with ExitStack() as stack:
        small, large = (stack.enter_context(brokers.waypost(folder / each)) for each in "ab")
        return [
            *over_http(stack, small),
            *among_many(stack, {100: small, names: large}),
            *applying(small, queues),
        ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(report.hardware(), report.table(report.HEADER, measure(Path(temporary))), sep="\n\n")
