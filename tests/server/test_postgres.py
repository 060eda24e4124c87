"""A node on PostgreSQL with its default limits, directly and behind PgBouncer."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import psutil
import psycopg
import pytest

from tests.protocols.test_openwire import Client
from tests.server.passing import log_in, round_trip
from tests.support.naming import unique
from tests.support.postgres import PgBouncer, Postgres, find_pgbouncer
from tests.support.server import ROOT, Server
from tests.support.waiting import wait_until
from waypost import Queue

CALLS = 150
POOL = 10  # as docs/deployment.md says
MOST_CONNECTIONS = 25


@pytest.fixture(scope="module")
def database(postgres):
    """Not the shared one, as the tests count its connections and restart it."""
    with Postgres() as own:
        yield own


@pytest.fixture(scope="module")
def server(database, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("pooled"), WAYPOST_DATABASE_URL=database.url()) as running:
        yield running


@pytest.fixture
def sql(database):
    with psycopg.connect(database.url(), autocommit=True) as connection:
        yield connection


@pytest.fixture
def http(server):
    options = {"limits": httpx.Limits(), "timeout": 60, "trust_env": False}
    with httpx.Client(base_url=f"{server.url}/api/v1", auth=server.admin.auth, **options) as client:
        yield client


def sessions(sql, condition="true"):
    sql.execute("SELECT pg_stat_clear_snapshot()")
    others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
    query = f"SELECT count(*) FROM pg_stat_activity WHERE {others} AND {condition}"
    return sql.execute(query).fetchone()[0]


def test_150_calls_at_once_all_succeed(server, http, sql):
    """They queue behind a lock, so that all are in progress together however fast the node."""
    queue, node = server.queue(), psutil.Process(server.pid("node"))

    def callers():
        return sum(each.laddr.port == server.http_port for each in node.net_connections())

    with ThreadPoolExecutor(CALLS) as threads:
        with sql.transaction():
            sql.execute("LOCK TABLE registry_registry")
            calls = [
                threads.submit(http.post, f"send/{queue}", content="work")
                if number % 10
                else threads.submit(http.post, "queues", json={"name": unique("q")})
                for number in range(CALLS)
            ]
            wait_until(lambda: callers() >= CALLS or any(c.done() for c in calls))
            assert sessions(sql) <= MOST_CONNECTIONS
        assert {call.result().status_code for call in calls} == {201}


def test_edits_that_queue_leave_room_for_other_calls(server, http, sql):
    names = [server.queue() for _ in range(POOL + 2)]
    with ThreadPoolExecutor(len(names)) as threads:
        with sql.transaction():
            sql.execute("SELECT FROM registry_registry FOR UPDATE")
            # Each of these also waits for the engine, in the middle of its transaction.
            calls = [threads.submit(http.delete, f"queues/{name}") for name in names]
            wait_until(lambda: sessions(sql, "wait_event_type = 'Lock'") >= 4)
            for _ in range(POOL):
                assert http.get("whoami", timeout=15).status_code == 200
        assert {call.result().status_code for call in calls} == {204}


def test_a_full_pool_does_not_keep_the_engine_from_the_database(server, http, sql):
    queue = server.queue()
    with ThreadPoolExecutor(2 * POOL) as threads:
        with sql.transaction():
            sql.execute("LOCK TABLE registry_token")
            calls = [threads.submit(http.get, "tokens") for _ in range(2 * POOL)]
            wait_until(lambda: sessions(sql, "wait_event_type = 'Lock'") >= POOL)
            with closing(Client(server, unique("ID:"))) as client:  # Its login needs SQL.
                client.send(Queue(queue), b"passes", 1)
        assert {call.result().status_code for call in calls} == {200}


def test_requests_that_wait_hold_no_connection(server, http, sql):
    queue, topic = server.queue(), server.topic()
    waiting = 2 * POOL
    with ThreadPoolExecutor(waiting) as threads, ExitStack() as tails:
        for _ in range(MOST_CONNECTIONS + 5):
            assert tails.enter_context(http.stream("GET", f"tail/{topic}")).status_code == 200
        polls = [threads.submit(http.post, f"receive/{queue}?wait=50") for _ in range(waiting)]
        wait_until(lambda: server.api("GET", f"status/{queue}")["consumers"] == waiting)
        assert sessions(sql) <= MOST_CONNECTIONS
        for _ in polls:
            assert http.post(f"send/{queue}", content="work").status_code == 201
        assert {poll.result().status_code for poll in polls} == {200}


def test_a_cursor_that_is_never_closed_costs_no_connection(server):
    script = """
import threading
from django.db import connection
from config import startup

startup.share_connections()
for _ in range(20):
    thread = threading.Thread(target=lambda: print(*connection.cursor().execute("SELECT 1")))
    thread.start()
    thread.join()
"""
    command = [sys.executable, ROOT / "manage.py", "shell", "--no-imports", "-c", script]
    assert subprocess.check_output(command, env=server.env, timeout=30) == b"(1,)\n" * 20


def test_an_outage_is_reported_and_then_forgotten(server, database, http):
    database.stop()
    try:
        assert http.get("queues", timeout=15).status_code == 503
        assert server.http.get("/readyz", timeout=15).status_code == 503
    finally:
        database.start()
    server.wait_until_ready()
    with ThreadPoolExecutor(POOL) as threads:
        assert all(threads.map(lambda _: http.get("queues").is_success, range(3 * POOL)))
    database.stop()
    database.start()
    assert http.get("queues", timeout=15).status_code == 200


@pytest.fixture
def bounced(postgres, postgres_url):
    """The URL of a new database, behind PgBouncer."""
    if not find_pgbouncer():
        pytest.skip("PgBouncer is not installed (apt install pgbouncer).")
    with PgBouncer(postgres) as bouncer:
        url = bouncer.in_front_of(postgres_url)
        with ExitStack() as stack:  # so that it has three connections to deal out
            for _ in range(3):
                stack.enter_context(psycopg.connect(url)).execute("SELECT")
        yield url


def test_nodes_start_together_and_restart_behind_pgbouncer(make_server, make_redis, bounced):
    shared = {"WAYPOST_DATABASE_URL": bounced, "WAYPOST_REDIS_URL": make_redis().url}
    first, second = [make_server(**shared).launch() for _ in range(2)]
    for node in (first, second):
        node.wait_until_ready()
    second.kill()
    round_trip(first.restart())
    with first.client() as browser:
        log_in(browser, first.admin)
        for _ in range(8):  # psycopg would prepare a statement at its sixth use
            assert browser.get("/").status_code == 200
    script = "from registry.models import Queue; print(len([*Queue.objects.iterator(1)]))"
    command = [sys.executable, ROOT / "manage.py", "shell", "--no-imports", "-c", script]
    assert subprocess.check_output(command, env=first.env, text=True) == "1\n"
    assert '"level": "error"' not in first.log()
    with psycopg.connect(bounced) as connection:
        held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND database = "
        here = "(SELECT oid FROM pg_database WHERE datname = current_database())"
        assert connection.execute(held + here).fetchone() == (0,)
