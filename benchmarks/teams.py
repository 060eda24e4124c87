"""What teams, policies and alerts cost on a large registry: python -m benchmarks.teams"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import waypost
from benchmarks import report
from benchmarks.costs import BODY, Rows, timed
from tests.console.driving import http_session
from tests.support.server import Server
from tests.support.waiting import wait_until
from tests.support.webhook import Webhook

TEAMS = 50


def definitions(queues: int) -> str:
    teams = [f"t{number}" for number in range(TEAMS)]
    return "\n".join(
        [
            "teams:",
            *(f"  {t}: {{owns: {t}.>, max_bytes: 5gb, max_destinations: 9999}}" for t in teams),
            "policies:",
            *(f"  {t}.>: {{max_deliveries: 3}}" for t in teams),
            "queues:",
            *(f"  t{number % TEAMS}.q{number}:" for number in range(queues)),
        ]
    )


def administering(server: Server, queues: int) -> Rows:
    def apply(**options: bool) -> None:
        file = definitions(queues)
        server.http.post(
            "/api/v1/apply", content=file, params=options, timeout=600
        ).raise_for_status()

    yield ["Applying it all", f"{timed(apply):.1f} s"]
    yield ["Checking it for drift", f"{timed(partial(apply, dry_run=True)):.1f} s"]
    policy = {"name": ">", "settings": {"alert_depth": 1}}
    took = timed(lambda: server.api("POST", "policies", policy))
    yield ["A policy that reaches every queue", f"{took:.2f} s"]
    with closing(http_session(server)) as session:
        for path in ("/teams/", "/teams/1/", "/policies/", "/metrics"):
            took = median(timed(partial(session.get, path)) for _ in range(5))
            yield [f"`{path}`", f"{took * 1000:,.0f} ms"]


def sending(server: Server, turns: int) -> Rows:
    """By turns to a queue under a quota, and to one that is nobody's."""
    endpoint = f"tcp://127.0.0.1:{server.openwire_port}"
    factory = waypost.ConnectionFactory(endpoint, token=server.login("developer").token)
    names = "t0.q0", server.queue("nobodys")
    with factory.connect() as connection:
        session = connection.session()
        ways: dict[str, Callable[[str], object]] = {
            "A batch of 100": lambda name: session.send_batch(waypost.Queue(name), [BODY] * 100),
            "A single send": lambda name: session.send(waypost.Queue(name), BODY),
            "A send over REST": lambda name: server.http.post(f"/api/v1/send/{name}", content=BODY),
        }
        for title, send in ways.items():
            times = [[timed(partial(send, name)) for name in names] for _ in range(turns)]
            under, free = (median(each) * 1000 for each in zip(*times, strict=True))
            yield [f"{title}, under a quota; under none", f"{under:.2f} ms; {free:.2f} ms"]


def alerting(server: Server, queues: int) -> Rows:
    with Webhook() as hook:
        server.api("POST", "notifiers", {"name": "all", "url": hook.url})
        messages = [{"destination": f"queue://t{n % TEAMS}.q{n}"} for n in range(queues)]
        for start in range(0, queues, 1000):
            server.api("POST", "send", {"messages": messages[start : start + 1000]})
        started = time.perf_counter()
        wait_until(lambda: len(hook.calls) >= queues, 900, interval=0.2)
        took = time.perf_counter() - started
        yield ["From trouble in every queue until a webhook has every alert", f"{took:.0f} s"]
    with closing(http_session(server)) as session:
        for path in ("/", "/alerts/"):
            took = median(timed(partial(session.get, path)) for _ in range(5))
            yield [f"`{path}` while they all fire", f"{took * 1000:,.0f} ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queues", type=int, default=5000)
    parser.add_argument("--turns", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        rows = [
            *administering(server, options.queues),
            *sending(server, options.turns),
            *alerting(server, options.queues),
        ]
    print(report.hardware(), report.table(["Measure", "Result"], rows), sep="\n\n")


if __name__ == "__main__":
    main()
