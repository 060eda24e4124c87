"""An installation of the released version, upgraded in place, with that version's own client."""

import subprocess
import sys

import pytest

import waypost
from messaging.store import keys
from tests.console.driving import connect
from tests.faults import tripwire
from tests.spool import backlog
from tests.support import release as released
from tests.support import stored
from tests.support.clients import bodies, drain, take
from tests.support.waiting import wait_until
from waypost import Queue, Topic

OLD_CLIENT = """
import sys, waypost
assert waypost.__file__.startswith(sys.argv[1]), waypost.__file__
with waypost.InitialContext() as names:
    factory, orders = names.lookup("ConnectionFactory"), names.lookup("orders")
with factory.connect(client_id="old") as connection:
    session = connection.session("transacted")
    with session.consumer(orders, selector="JMSXGroupID = 'old client'") as consumer:
        session.send(orders, {"id": 7}, group="old client", ttl=3600)
        session.commit()
        print(consumer.receive(timeout=20).body)
        session.commit()
    with session.consumer(waypost.Topic("public"), subscription="s") as consumer:
        session.send("public", "news")
        session.commit()
        print(consumer.receive(timeout=20).body)
        session.commit()
    session.unsubscribe("s")
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    if not released.is_available():
        pytest.skip("This checkout lacks the history with the released version.")
    return released.unpack(tmp_path_factory.mktemp("release"))


def test_an_installation_is_upgraded_whole(release, make_server):
    """TOPIC-13, EXT-2, EXT-9"""
    old_path = released.python_path(release)
    server = make_server()
    new_path, server.env["PYTHONPATH"] = server.env["PYTHONPATH"], old_path
    server.start()
    orders, secret, public = server.queue("orders"), server.topic("secret"), server.topic("public")
    server.bind("feed", "topic", secret)
    reader = server.login(grants={"public": ["consume"], "feed": ["lookup"]})
    server.api("PATCH", f"factories/{server.factory('first')}", {"name": "second"})
    named = {"subscription": "s", "shared": True}
    with connect(server) as connection:
        session = connection.session("client")
        session.consumer("feed", **named).close()
        session.send("feed", "salary")
        session.send_batch(orders, ["a", "b", "c"], group="g")
        session.send(orders, "stale", ttl=0.001)
        take(session.consumer(orders, prefetch=0)).nack()
        # A consumer that came first would make the queue, and not as the broker does.
        wait_until(lambda: server.http.get("/api/v1/queues/EXPIRED.orders").is_success)
        assert take(session.consumer(Queue("EXPIRED.orders"))).body == "stale"
    server.bind("feed", "topic", public)
    server.kill()

    server.env["PYTHONPATH"] = new_path
    server.start()
    with connect(server, reader) as connection, pytest.raises(waypost.JMSSecurity):
        connection.session().consumer("feed", **named)
    with connect(server) as connection:
        session = connection.session()
        session.send(orders, "d", group="g")
        with session.consumer(orders) as consumer:
            got = take(consumer, 4)
        assert (bodies(got), got[0].delivery_count) == (list("abcd"), 2)
        assert drain(session.consumer(Topic(public), **named)) == ["salary"]
        assert bodies(session.browse(Queue("EXPIRED.orders"))) == ["stale"]
    assert server.api("GET", "queues/EXPIRED.orders")["max_bytes"] > 0
    history = server.api("GET", "audit", kind="connection_factory", name="second")
    assert [entry["name"] for entry in history] == ["second", "first"]

    def run_old(*arguments):
        env = server.client_env() | {"PYTHONPATH": old_path}
        ended = subprocess.run(
            [sys.executable, *arguments], env=env, cwd=release, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    assert run_old("-c", OLD_CLIENT, str(release)) == "{'id': 7}\nnews\n"
    run_old("-m", "waypost.cli", "send", "orders", "hello")
    assert "Deleted 1 message" in run_old("-m", "waypost.cli", "purge", "orders", "--yes")
    assert "Deleted" in run_old(
        "-m", "waypost.cli", "queue", "delete", "orders", "--force", "--yes"
    )


def test_a_full_store_is_upgraded_whole_through_kills_and_then_refused_by_the_old(
    release, make_server, tmp_path
):
    wire, file = tmp_path / "tripwire", tmp_path / "old.zip"
    server = make_server(WAYPOST_REDIS_MAXMEMORY="48mb", **{tripwire.VARIABLE: wire})
    new_path, old_path = server.env["PYTHONPATH"], released.python_path(release)
    server.env["PYTHONPATH"] = old_path
    small, large, topic = server.start().queue(), server.queue(), server.topic()
    with connect(server, client_id="c", reconnect_timeout=0) as connection:
        session, count = connection.session("client"), 0
        for name in "ab":
            session.consumer(Topic(topic), subscription=name).close()
        backlog.send(session, small, range(3000))
        backlog.send(session, Topic(topic), range(100), 50_000)
        with pytest.raises(waypost.ResourceAllocation, match="The broker is full"):
            for count in range(10_000):
                backlog.send(session, large, [count], 50_000)
        assert backlog.receive(session.consumer(small), 2500) == list(range(2500))
        old_backup = [sys.executable, "-m", "waypost.cli", "backup", file]
        subprocess.run(old_backup, env=server.client_env(), cwd=release, check=True)
        server.kill()

    server.env["PYTHONPATH"] = new_path
    for when in ("after", "after", "before"):
        wire.write_text(f"upgrading {when}")
        server.launch()
        wait_until(lambda: not wire.exists(), message=server.log)
        server.kill()
    server.env["PYTHONPATH"] = old_path
    assert "newer" in server.refusal()
    server.env["PYTHONPATH"] = new_path
    restored = make_server(WAYPOST_REDIS_MAXMEMORY="48mb")
    restored.cli("restore", file)

    for each in (server, restored):
        with connect(each.start(), client_id="c") as connection:
            session = connection.session()
            backlog.wait_until_spooled(each, large)
            assert backlog.receive(session.consumer(small), 3000) == list(range(3000))
            assert backlog.receive(session.consumer(large), count, 50_000) == list(range(count))
            for name in "ab":
                consumer = session.consumer(Topic(topic), subscription=name)
                assert backlog.receive(consumer, 100, 50_000) == list(range(100))
        redis = stored.client_of(each)
        wait_until(lambda redis=redis: not redis.xlen(keys.HOME.blobs))
        assert not redis.keys("*:held") + redis.keys("*:large")
