"""An installation of the released version, upgraded in place, with that version's own client."""

import subprocess
import sys
import tarfile
from io import BytesIO

import pytest

import waypost
from tests.console.driving import connect
from tests.support.clients import bodies, drain, take
from tests.support.server import ROOT
from tests.support.waiting import wait_until
from waypost import Queue, Topic

RELEASE = "2314373"  # 0.1.0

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
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("This checkout lacks the history with the released version.")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def test_an_installation_is_upgraded_whole(release, make_server):
    """TOPIC-13, EXT-2, EXT-9"""
    old_path = f"{release}:{release / 'client'}"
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
