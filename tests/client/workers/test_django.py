"""The Django app and the example shop. They need a Django project that is not the server's."""

import os
import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.support.clients import in_thread
from tests.support.naming import free_port
from tests.support.server import ROOT
from tests.support.waiting import wait_until

SHOP = ROOT / "examples" / "shop"
ORDERS = int(os.environ.get("SHOP_ORDERS", 160))
SEED = int(os.environ.get("SHOP_SEED", 1))
ORDERS_A_KILL = 40


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_outbox_and_inbox(request, programs, engine):
    url = f"sqlite:///{programs.folder}/db"
    if engine == "postgresql":
        url = request.getfixturevalue("postgres_url")
    scenarios = Path(__file__).with_name("django_scenarios.py")
    options = ["-q", "-c", os.devnull, "--noconftest", "-p", "no:cacheprovider"]
    run = programs.start(
        *("-m", "pytest", *options, scenarios),
        cwd=SHOP,
        SHOP_DATABASE_URL=url,
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    assert run.status() == 0, run.log()


def place(web, numbers):
    """As a buyer would: the same request again until it is answered. Every tenth is declined."""
    for number in numbers:
        order = {"reference": f"R{number}", "amount": 5000 if number % 10 == 9 else 25}

        def status(order=order):
            try:
                return web.post("/orders", data=order).status_code
            except httpx.TransportError:
                return None

        assert wait_until(status, 60) == (402 if number % 10 == 9 else 201)


def test_the_shop_runs_on_sqlite_as_its_readme_says(server, programs):
    """One command runs the handlers and the relay, and SIGTERM ends both."""
    server.cli("apply", SHOP / "definitions.yaml", "--yes")
    file, port = programs.folder / "shop.sqlite3", free_port()

    def manage(*arguments):
        return programs.start(
            "manage.py", *arguments, cwd=SHOP, SHOP_DATABASE_URL=f"sqlite:///{file}"
        )

    assert manage("migrate").status() == 0
    worker = manage("waypost_worker")
    manage("runserver", "--noreload", f"127.0.0.1:{port}")
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as web:
        place(web, range(10))
    with closing(sqlite3.connect(file, timeout=30)) as database:
        query = "SELECT reference FROM shop_shipment ORDER BY 1"
        shipped = [(f"R{number}",) for number in range(9)]
        wait_until(lambda: database.execute(query).fetchall() == shipped, 60, worker.log)
    worker.process.terminate()
    assert worker.status() == 0, worker.log()


@pytest.mark.timeout(180 + ORDERS)
def test_the_shop_bills_each_order_once_while_everything_is_killed(
    make_server, programs, postgres_url
):
    """SHOP_ORDERS and SHOP_SEED choose a longer or another run."""
    broker, port, chance = make_server().start(), free_port(), random.Random(SEED)
    broker.cli("apply", SHOP / "definitions.yaml", "--yes")

    def manage(*arguments):
        variables = {"SHOP_DATABASE_URL": postgres_url}
        return programs.start("manage.py", *arguments, cwd=SHOP, server=broker, **variables)

    assert manage("migrate").status() == 0
    parts = {
        "web": manage("runserver", "--noreload", f"127.0.0.1:{port}"),
        "relay": manage("waypost_relay"),
        "worker": manage("waypost_worker", "--no-relay"),
        "broker": broker,
    }
    with (
        psycopg.connect(postgres_url, autocommit=True) as database,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as web,
    ):

        def references(table):
            return sorted(row[0] for row in database.execute(f"SELECT reference FROM shop_{table}"))

        def logs():
            return "\n".join(parts[name].log()[-3000:] for name in ("relay", "worker"))

        victims = []
        for first in range(0, ORDERS, ORDERS_A_KILL):
            shipped = len(references("shipment"))
            placing = in_thread(place, web, range(first, min(first + ORDERS_A_KILL, ORDERS)))
            # Strike while messages are moving through every part.
            wait_until(lambda n=shipped: len(references("shipment")) > n, 90, message=logs)
            time.sleep(chance.random() / 10)
            victims = victims or chance.sample(list(parts), len(parts))
            parts[victims.pop()].restart()
            placing.result()

        accepted = sorted(f"R{number}" for number in range(ORDERS) if number % 10 != 9)
        tables = ("order", "invoice", "shipment", "notification")
        wait_until(lambda: all(set(references(t)) >= set(accepted) for t in tables), 120, logs)
        wait_until(lambda: not database.execute("SELECT 1 FROM waypost_outboxmessage").fetchone())
        # Behind any repeat that is still on its way, so once it is through they all are.
        place(web, [10 * ORDERS])
        accepted = sorted([*accepted, f"R{10 * ORDERS}"])
        wait_until(lambda: all(set(references(t)) >= set(accepted) for t in tables), 120, logs)
        assert {table: references(table) for table in tables} == dict.fromkeys(tables, accepted)
