"""`waypost serve`: first start, stopping, refusals, and recovery from SIGKILL."""

import json
import re
import socket
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import redis

import waypost
from tests.server.passing import bodies, log_in, round_trip, session_on
from tests.support.server import ROOT, Login, is_alive
from tests.support.waiting import wait_until

WAYPOST = str(Path(sys.executable).with_name("waypost"))


def test_a_first_start_is_private_and_shows_its_password_once(make_server, tmp_path):
    # Too long a path for a socket, with characters that URLs and Redis's settings treat specially.
    data = tmp_path / ("dätä 50% #1 " + "x" * 100)
    server = make_server(
        command=(WAYPOST, "serve"), WAYPOST_ADMIN_PASSWORD=None, WAYPOST_DATA_DIR=data
    )
    (server.folder / "config.py").write_text("raise SystemExit('not Waypost')")
    server.start()
    wait_until(lambda: "worker.ready" in server.log(), message=server.log)
    password = re.search(r"shown only now: (\S+)", server.log())[1]
    assert f"{server.url}/\n" in server.log()
    with server.client() as browser:
        log_in(browser, Login("admin", password))
        assert "DEBUG" not in browser.get("/no-such-page").text
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    assert not [path for path in data.rglob("*") if path.stat().st_mode & 0o077]
    children = server.processes()
    sockets = (each for child in children for each in child.net_connections())
    assert {tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN} == {
        ("127.0.0.1", port) for port in (server.http_port, server.openwire_port, server.stomp_port)
    }
    store = redis.Redis.from_url(server.redis_url)
    assert store.config_get("appendfsync") == {"appendfsync": "always"}
    assert int(store.config_get("maxmemory")["maxmemory"]) > 0

    assert server.stop() == 0
    assert not any(map(is_alive, children))
    server.start()
    assert server.log().count("shown only now") == 1
    assert server.http.get("/api/v1/whoami", auth=("admin", password)).status_code == 200
    assert "traceback" not in server.log().lower()


def test_confirmed_sends_survive_every_kind_of_kill(make_server):
    """QUEUE-5"""
    server = make_server().start()
    queue, sent = server.queue(), [f"order {number}" for number in range(1000)]
    with session_on(server) as session:
        for body in sent:
            session.send(waypost.Queue(queue), body)
    server.restart()
    assert bodies(server, queue) == sent

    for child in ("worker", "node", "redis"):
        server.crash(child)
        assert f"The {child} process ended with signal 9. Starting it again." in server.log()
    wait_until(lambda: server.http.post("/api/v1/queues", json={"name": "after"}).is_success)
    round_trip(server)

    orphans = server.processes()
    server.process.kill()
    server.process.wait()
    server.start()
    assert not any(map(is_alive, orphans))
    assert bodies(server, queue) == sent


def test_an_orphan_is_ended_but_not_a_stranger_with_its_id(make_server):
    """Only Linux ends children with their parent, so this makes the orphan that others would."""
    server = make_server()
    run = server.data_dir / "run"
    run.mkdir(parents=True)
    hold = (
        "import fcntl, os, signal, socket, sys;"
        "lock = open(sys.argv[1], 'w'); fcntl.flock(lock, fcntl.LOCK_EX);"
        "port = socket.create_server(('127.0.0.1', int(sys.argv[2])));"
        "print(os.getpid(), file=lock, flush=True); signal.pause()"
    )
    command = [sys.executable, "-c", hold, run / "node.pid", str(server.http_port)]
    orphan = subprocess.Popen(command, start_new_session=True)
    stranger = subprocess.Popen(["sleep", "120"], start_new_session=True)
    try:
        (run / "redis.pid").write_text(f"{stranger.pid}\n")
        assert server.pid("node") == orphan.pid
        server.start()
        assert (orphan.wait(10), stranger.poll()) == (-9, None)
    finally:
        for process in (orphan, stranger):
            process.kill()
            process.wait()


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"PATH": "/nonexistent"}, "Install one"),
        ({"WAYPOST_HTTP_PORT": "0"}, "WAYPOST_HTTP_PORT must be a port"),
        ({"WAYPOST_DATA_DIR": "/dev/null/data"}, "Check WAYPOST_DATA_DIR"),
        ({"WAYPOST_REDIS_URL": "http://:secret@localhost"}, "WAYPOST_REDIS_URL must be a URL"),
        ({"WAYPOST_REDIS_MAXMEMORY": "lots"}, "WAYPOST_REDIS_MAXMEMORY"),
        ({"WAYPOST_TLS_CERT": "/nonexistent.pem"}, "WAYPOST_TLS_CERT"),
        ({"WAYPOST_LOG_LEVEL": "loud"}, "WAYPOST_LOG_LEVEL"),
        ({"WAYPOST_ANONYMOUS_ROLE": "aplication"}, "none of: application"),
    ],
)
def test_a_bad_setting_gives_one_clear_line(make_server, env, words):
    printed = [line for line in make_server(**env).refusal().splitlines() if line[0] != "{"]
    assert len(printed) == 1
    assert words in printed[0]
    assert "secret" not in printed[0]


def test_a_folder_that_others_use_is_not_taken_over(make_server, tmp_path):
    (tmp_path / "home" / "documents").mkdir(parents=True)
    (tmp_path / "home").chmod(0o755)
    assert "a folder of its own" in make_server(WAYPOST_DATA_DIR=tmp_path / "home").refusal()
    assert stat.S_IMODE((tmp_path / "home").stat().st_mode) == 0o755


def test_a_taken_port_or_folder_gives_one_clear_line(make_server, server):
    second = make_server(WAYPOST_DATA_DIR=server.data_dir)
    assert re.fullmatch(r"waypost: Another Waypost \(process \d+\) is using .*\n", second.refusal())
    assert server.is_ready()
    third = make_server()
    with socket.create_server(("127.0.0.1", third.stomp_port)):
        assert re.fullmatch(r"waypost: Port \d+ .* WAYPOST_STOMP_PORT .*\n", third.refusal())


def test_an_unreachable_store_gives_one_clear_line(make_server):
    for name, scheme in (("WAYPOST_DATABASE_URL", "postgresql"), ("WAYPOST_REDIS_URL", "redis")):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            url = f"{scheme}://user:secret@127.0.0.1:{closed.getsockname()[1]}/0"
            printed = make_server(**{name: url}).refusal()
        assert "secret" not in printed
        assert [line[:8] for line in printed.splitlines() if line[0] != "{"] == ["waypost:"]


def test_the_demo_has_traffic_and_logs_are_json_without_bodies(make_server):
    server = make_server(
        command=(sys.executable, ROOT / "manage.py", "runserver"), SAMPLE_SECONDS=3
    ).start("--demo")
    wait_until(lambda: server.http.get("/api/v1/lookup/demo/invoices").is_success)
    invoice = wait_until(lambda: bodies(server, "demo.invoices"), message=server.log)[0]
    assert invoice.startswith("<invoice")
    order = invoice.split('"')[1]
    reached = {step["destination"] for step in server.api("GET", "trace", key=order)["steps"]}
    assert reached >= {
        "queue://demo.orders",
        "queue://demo.invoices",
        "topic://demo.events.shipped",
    }
    wait_until(
        lambda: "waypost-demo.send.demo.orders" in server.api("GET", "asyncapi")["operations"]
    )
    entries = [json.loads(line) for line in server.log().splitlines() if line.startswith("{")]
    assert {"action": "create", "subject": "demo.orders"}.items() <= next(
        entry for entry in entries if entry.get("subject") == "demo.orders"
    ).items()
    assert "<invoice" not in server.log()
    assert "wp_" not in server.log()

    # A restart keeps what was done to the samples.
    server.api("PATCH", "queues/demo.orders", {"description": "Edited"})
    first_token = server.api("GET", "tokens", user="waypost-demo")
    assert server.stop() == 0
    server.start("--demo")
    wait_until(lambda: server.api("GET", "tokens", user="waypost-demo") != first_token)
    assert server.api("GET", "queues/demo.orders")["description"] == "Edited"


def test_manage_py_works_on_the_running_servers_data(server):
    script = "from registry.models import Queue; Queue.objects.create(name='made.in.the.shell')"
    command = [sys.executable, ROOT / "manage.py", "shell", "-c", script]
    subprocess.run(command, env=server.env, check=True, capture_output=True)
    with session_on(server) as session:
        session.send(waypost.Queue("made.in.the.shell"), "found")
    assert bodies(server, "made.in.the.shell") == ["found"]
    entries = server.api("GET", "audit", name="made.in.the.shell")
    assert [(entry["actor"], entry["action"]) for entry in entries] == [("(shell)", "create")]


def test_no_module_comes_from_the_folder_in_which_it_is_started(make_server):
    server = make_server(command=[Path(sys.executable).with_name("waypost"), "serve"])
    for name in ("config", "messaging", "registry", "kombu", "msgspec", "redis"):
        (server.folder / f"{name}.py").write_text("raise SystemExit('The wrong module.')")
    server.start()
    wait_until(lambda: "The worker is ready" in server.log() or "wrong module" in server.log())
    assert "wrong module" not in server.log()
