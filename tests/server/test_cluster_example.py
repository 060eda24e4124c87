"""Several `waypost serve` on one PostgreSQL and one Redis, as examples/cluster starts them."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from celery import Celery

import waypost
from config.worker import SharedScheduler
from tests.server.passing import log_in
from tests.support.server import ROOT, Login
from tests.support.waiting import wait_until

ADMIN = Login("admin", "cluster-password")


@pytest.mark.parametrize("primaries", ["1", "3"])
def test_nodes_that_start_together_share_a_registry_and_outlive_failures(postgres, primaries):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("WAYPOST", "DJANGO"))}
    command = [sys.executable, ROOT / "examples/cluster/start.py", "--nodes", "2"]
    command += ["--primaries", primaries]
    env["WAYPOST_ADMIN_PASSWORD"] = ADMIN.password
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as cluster:
        try:
            printed = ""
            while "Ready." not in printed:
                printed += (line := cluster.stdout.readline())
                assert line, printed
            # In a cluster the third has the first shard, and so the first queue.
            use(printed, f"redis-{primaries}")
        finally:
            cluster.terminate()
    assert cluster.returncode == 0


def use(printed, victim):
    pids = {name: int(pid) for name, pid in re.findall(r"(\S+) +process (\d+)", printed)}
    first, second = re.findall(r"http://\S+", printed)
    logs = Path(re.search("Logs are in (.*)", printed)[1])
    with httpx.Client(base_url=first, trust_env=False, timeout=30) as browser:
        log_in(browser, ADMIN)
        assert browser.get(f"{second}/api/v1/whoami").json()["user"] == "admin"

        def create(url):
            body = {"name": "orders"}
            return browser.post(f"{url}/api/v1/queues", json=body, auth=ADMIN.auth).status_code

        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(create, [first, second] * 2)) == [201, 409, 409, 409]
        both = [url.replace("http", "ws") for url in (first, second)]
        wait_until(
            lambda: browser.get("/api/v1/lookup/ConnectionFactory").json()["endpoints"] == both
        )
    for node in ("node-1", "node-2"):
        wait_until(lambda log=logs / f"{node}.log": "worker.ready" in log.read_text())

    with waypost.InitialContext(first, user=ADMIN.user, password=ADMIN.password) as names:
        factory, orders = names.lookup("ConnectionFactory"), names.lookup("orders")
    with factory.connect() as connection:
        session = connection.session()
        session.send(orders, "before")
        os.kill(pids["node-1"], signal.SIGTERM)
        os.kill(pids[victim], signal.SIGKILL)
        session.send(orders, "after")
        assert [message.body for message in session.browse(orders)] == ["before", "after"]


def test_of_several_beats_one_sends_each_turn(make_redis):
    redis = make_redis()
    for _ in range(3):
        app = Celery(broker=redis.url, set_as_current=False)
        app.conf.beat_schedule = {"chore": {"task": "chore", "schedule": 3600}}
        beat = SharedScheduler(app)
        beat.apply_async(beat.schedule["chore"])
    assert redis.client.llen("celery") == 1
