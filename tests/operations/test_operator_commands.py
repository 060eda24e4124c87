"""The commands that watch the broker and act on its clients."""

import json

import pytest

import waypost
from tests.support.clients import Client, bodies, drain, in_thread, take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Queue, Topic


@pytest.fixture
def client(server):
    made = Client(server, "sync", "tcp")
    yield made
    made.close()


def listed(server, *command):
    return json.loads(server.cli(*command, "--json").stdout)


def test_pause_edit_and_resume(server, client):
    queue, session = Queue(server.queue()), client.session()
    server.cli("pause", queue.name)
    sent, consumer = session.send(queue, "wrong"), session.consumer(queue)
    assert drain(consumer) == []
    server.cli("messages", "resend", queue.name, sent.id, '{"body": "right"}')
    server.cli("resume", queue.name)
    assert take(consumer).body == "right"


def test_causes_then_a_purge_made_final(server, client):
    queue, session = Queue(server.queue()), client.session("individual")
    session.send(queue, "bad")
    take(session.consumer(queue)).reject("out of stock")
    assert "out of stock" in server.cli("causes", f"DLQ.{queue.name}").stdout
    job = listed(server, "purge", f"DLQ.{queue.name}", "--yes")["id"]
    server.cli("job", "erase", job, "--yes")
    assert {each["id"]: each["undo_until"] for each in listed(server, "job", "list")}[job] is None


def test_closing_a_connection_and_deleting_its_subscription(server, client):
    topic, name = Topic(server.topic()), unique()
    session = client.session(client_id=name, reconnect_timeout=0)
    consumer = session.consumer(topic, subscription=name)
    [connection] = [c for c in listed(server, "connection", "list") if c["client_id"] == name]
    server.cli("connection", "close", connection["id"])
    with pytest.raises(waypost.ConnectionLost):
        consumer.receive(timeout=30)
    wait_until(lambda: not server.api("GET", f"status/{topic.name}")["consumers"])

    [entry] = [s for s in listed(server, "subscription", "list") if s["topic"] == topic.name]
    server.cli("subscription", "delete", entry["id"], "--yes")
    assert entry["id"] not in [each["id"] for each in server.api("GET", "subscriptions")]


def test_settling_a_branch_in_doubt(server, client):
    queue, xid = Queue(server.queue()), waypost.Xid(1, unique().encode())
    session = client.session("xa")
    session.xa.start(xid)
    session.send(queue, "in doubt")
    session.xa.end(xid)
    session.xa.prepare(xid)
    [branch] = [b for b in listed(server, "transaction", "list") if str(queue) in b["sends"]]
    server.cli("transaction", "commit", branch["xid"], "--yes")
    assert bodies(client.session().browse(queue)) == ["in doubt"]
    session.xa.forget(xid)


def test_tail_and_health(server, client):
    topic, session = Topic(server.topic()), client.session()
    tailing = in_thread(server.cli, "tail", topic.name, "--seconds", 1)
    wait_until(lambda: session.send(topic, "seen live") and tailing.done(), interval=0.1)
    assert "seen live" in tailing.result().stdout
    assert str(server.http_port) in server.cli("health").stdout
