"""How long each console page takes on a small broker and on a large one.

    python -m benchmarks.pages [--destinations 5000] [--messages 1000000] [--rounds 30]

Two servers run side by side: one with ten destinations and ten messages, one with the given
numbers, the messages all in one queue. Each page is asked of both by turns, over HTTP with a
logged-in session, and the medians are compared.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx

from tests.console.driving import address_of, browse, fill, http_session
from tests.support.server import Server
from tests.support.waiting import wait_until

SMALL = 10
_FILE_QUEUES = 500
_BATCH = 1000


def furnish(server: Server, destinations: int, messages: int) -> None:
    """Every queue is bound in one context and holds a message, so that all have figures."""
    names = [f"queue.{number:05}" for number in range(destinations - 1)]
    for start in range(0, len(names), _FILE_QUEUES):
        lines = (
            f"  {name}: {{bind: jms/{name}}}\n" for name in names[start : start + _FILE_QUEUES]
        )
        content = "queues:\n" + "".join(lines)
        server.http.post("/api/v1/apply", content=content, timeout=600).raise_for_status()
    for start in range(0, len(names), _BATCH):
        batch = [
            {"destination": f"queue://{n}", "body": "x"} for n in names[start : start + _BATCH]
        ]
        server.api("POST", "send", {"messages": batch})
    orders = ({"order": number, "note": "x" * 100} for number in range(messages))
    fill(server, server.queue("orders"), orders, properties={"region": "eu"})
    filled_ms = time.time() * 1000
    wait_until(lambda: server.api("GET", "health")["sampled_ms"] > filled_ms, interval=0.5)


def pages(server: Server, session: httpx.Client, messages: int) -> dict[str, str]:
    queue = address_of(session, "orders")
    last = browse(server, "orders", position=messages - 1)[0]["ticket"]
    tabs = ("dead", "consumers", "charts", "settings", "connect", "audit", "edit", "send", "delete")
    plain = (
        "subscriptions", "jobs", "names", "factories", "definitions", "connections",
        "transactions", "health", "access", "audit", "teams", "policies", "alerts",
    )  # fmt: skip
    return {
        "destinations": "/",
        "destinations, by depth": "/?order=depth",
        "destinations, filtered": "/?q=orders",
        "queue": queue,
        "queue, last page": f"{queue}?from={max(messages - 19, 1)}",
        "queue, in flight": f"{queue}?state=held",
        "queue, search": f"{queue}?q=needle",
        "queue, purge": f"{queue}act/",
        **{f"queue, {tab}": f"{queue}{tab}/" for tab in tabs},
        "message": f"{queue}messages/{last}/",
        "one context": "/names/?name=jms",
        "one name": "/names/?name=jms/queue.00001",
        **{name: f"/{name}/" for name in plain},
    }


def time_ms(session: httpx.Client, path: str) -> float:
    start = time.perf_counter()
    session.get(path).raise_for_status()
    return (time.perf_counter() - start) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--destinations", type=int, default=5000)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "small")) as small,
        Server(Path(folder, "large")) as large,
        closing(http_session(small)) as on_small,
        closing(http_session(large)) as on_large,
    ):
        furnish(small, SMALL, SMALL)
        furnish(large, options.destinations, options.messages)
        few, many = pages(small, on_small, SMALL), pages(large, on_large, options.messages)
        print(
            f"Large: {options.destinations:,} destinations, {options.messages:,} messages in one.\n"
        )
        print("| Page | Small (ms) | Large (ms) | Ratio |\n|---|--:|--:|--:|")
        worst = (0.0, "")
        for name in few:
            turns = [
                (time_ms(on_small, few[name]), time_ms(on_large, many[name]))
                for _ in range(options.rounds + 1)
            ]
            before, after = map(statistics.median, zip(*turns[1:], strict=True))
            print(f"| {name} | {before:.1f} | {after:.1f} | {after / before:.2f} |", flush=True)
            worst = max(worst, (after / before, name))
        print(f"\nThe highest ratio is {worst[0]:.2f} ({worst[1]}).")


if __name__ == "__main__":
    main()
