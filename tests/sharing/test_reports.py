"""Success is reported only for what is stored, and a report says where the rest went."""

import json
import socket
import time

import pytest

import waypost
from tests.console.driving import bodies as exported
from tests.console.driving import connect, status
from tests.sharing.acts import numbered, refusal
from tests.support.clients import bodies, drain, take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Queue


@pytest.mark.parametrize("ack", ["auto", "transacted"])
@pytest.mark.parametrize("given", [{"duplicate_id": "x"}, {"properties": {"_AMQ_DUPL_ID": "x"}}])
def test_a_duplicate_id_names_the_whole_batch(server, session_of, ack, given):
    """EXT-10"""
    queue, other, session = server.queue(), server.queue(), session_of(server, ack=ack)

    def send(destination):
        session.send_batch(destination, ["a", "b", "c"], **given)
        if ack == "transacted":
            session.commit()

    send(Queue(queue))
    if ack == "transacted":
        with pytest.raises(waypost.TransactionRolledBack):
            send(Queue(queue))
    else:
        send(Queue(f"{queue},{other}"))
        assert bodies(session.browse(other)) == ["a", "b", "c"]
    assert bodies(session.browse(queue)) == ["a", "b", "c"]


def test_a_message_that_can_never_fit_drops_nothing(server, session):
    """EXT-12"""
    queue = server.queue(when_full="drop_oldest", max_bytes=100_000)
    session.send_batch(queue, numbered(500))
    with pytest.raises(waypost.ResourceAllocation, match="more than queue"):
        session.send(queue, bytes(200_000))
    assert status(server, queue)["depth"] == 500


def test_the_newest_is_kept_where_held_messages_fill_the_queue(server, session_of):
    """EXT-12"""
    queue = server.queue(when_full="drop_oldest", max_depth=2)
    session = session_of(server, ack="client")
    session.send_batch(queue, ["a", "b"])
    take(session.consumer(queue, prefetch=0), 2)
    session.send_batch(queue, ["c", "d"])
    assert bodies(session.browse(queue)) == ["d"]


def import_lines(server, name, *documents):
    content = "\n".join(map(json.dumps, documents))
    return server.http.post(f"/api/v1/import-messages/{name}", content=content, params={"wait": 60})


@pytest.mark.parametrize("action", ["move", "copy", "import"])
def test_a_transfer_stops_when_its_target_is_full(server, session, action):
    source, target = server.queue(), server.queue(when_full="drop_oldest", max_depth=5)
    session.send_batch(source, numbered(11))
    if action == "import":
        told = import_lines(server, target, *({"body": n} for n in numbered(11))).json()["message"]
    else:
        told = refusal(server, "POST", f"repair/{source}", {"action": action, "to": target})
    arrived = bodies(session.browse(target))
    assert arrived == numbered(3 if action == "import" else 5)
    assert "is full" in told
    assert f" {len(arrived)} messages" in told
    assert bodies(session.browse(source)) == (numbered(6, 5) if action == "move" else numbered(11))


def test_nothing_is_copied_or_imported_into_a_topic_that_would_not_keep_it(server, session):
    queue, topic = server.queue(), server.topic()
    session.send_batch(queue, numbered(8))
    copying = refusal(server, "POST", f"repair/{queue}", {"action": "copy", "to": topic})
    importing = import_lines(server, topic, {"body": "a"})
    assert importing.status_code == 409
    assert "no subscription" in copying
    assert "Copied 0 messages" in copying
    assert "Imported 0 messages" in importing.json()["message"]


def test_an_import_says_how_many_had_expired(server, tmp_path):
    queue, file = server.queue(), tmp_path / "old.jsonl"
    file.write_text('{"body": "old", "expires_ms": 1000}\n' * 3 + '{"body": "good"}\n')
    told = server.cli("messages", "import", queue, file).stdout
    assert told == "Imported 1 message. Left out 3 that had expired.\n"
    assert exported(server, queue) == ["good"]


def test_a_retry_says_what_it_had_to_leave(server, session_of):
    dead_letters = server.queue()
    queue, session = server.queue(dead_letter_queue=dead_letters), session_of(server, ack="client")
    session.send(queue, "a")
    session.send(dead_letters, "never failed")
    with session.consumer(queue) as consumer:
        take(consumer).reject()
    server.api("DELETE", f"queues/{queue}")
    job = server.api("POST", f"repair/{dead_letters}", {"action": "retry"})
    assert job["summary"] == (
        f"Retried 0 messages from {dead_letters}. Left 1 that are not dead letters. "
        "Left 1 from a queue that no longer exists."
    )


def test_an_export_has_the_messages_in_flight_too(server, session_of):
    queue, session = server.queue(), session_of(server, ack="client")
    session.send_batch(queue, numbered(5))
    take(session.consumer(queue, prefetch=0), 3)
    assert exported(server, queue) == numbered(5)
    assert exported(server, queue, state="ready") == ["3", "4"]


def test_stomp_auto_consumes_only_what_reached_the_client(server, session):
    queue, body = server.queue(), "x" * 1000
    for _ in range(20):
        session.send_batch(queue, [body] * 1000)
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
        client.connect(("127.0.0.1", server.stomp_port))
        client.sendall(
            f"CONNECT\naccept-version:1.2\nlogin:admin\npasscode:{server.password}\n\n\0"
            f"SUBSCRIBE\nid:1\ndestination:/queue/{queue}\nack:auto\n\n\0".encode()
        )
        wait_until(lambda: status(server, queue)["acknowledged"])
        buffered = client.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    wait_until(lambda: not (found := status(server, queue))["consumers"] and not found["held"])
    assert 20_000 - status(server, queue)["depth"] <= buffered // len(body)


def test_stomp_auto_repeats_nothing_that_a_client_has_read(server, session):
    queue = server.queue()
    session.send_batch(queue, numbered(3))
    with socket.create_connection(("127.0.0.1", server.stomp_port)) as client:
        client.sendall(
            f"CONNECT\naccept-version:1.2\nlogin:admin\npasscode:{server.password}\n\n\0"
            f"SUBSCRIBE\nid:1\ndestination:/queue/{queue}\n\n\0".encode()
        )
        read = b""
        while read.count(b"MESSAGE") < 3:
            read += client.recv(65536)
    wait_until(lambda: not (found := status(server, queue))["consumers"] and not found["held"])
    assert status(server, queue)["depth"] == 0


@pytest.fixture
def full(server, session):
    """A queue that refuses sends for want of room, until its message is taken."""
    queue = server.queue(max_depth=1, when_full="fail")
    session.send(queue, "in the way")
    return queue


@pytest.mark.parametrize("ack", ["transacted", "xa"])
def test_a_commit_that_finds_no_room_never_counts(server, session, session_of, full, ack):
    """ACK-15"""
    source = server.queue(max_deliveries=2, redelivery_delay_ms=0)
    session.send(source, "healthy")
    forwarder = session_of(server, ack=ack)
    consumer, flags = forwarder.consumer(source, prefetch=0), []

    def forward():
        xid = waypost.Xid(1, unique().encode())
        if ack == "xa":
            forwarder.xa.start(xid)
        message = consumer.receive(timeout=5)
        flags.append(message.redelivered)
        forwarder.send(full, message.body)
        if ack == "xa":
            forwarder.xa.end(xid)
            forwarder.xa.prepare(xid)
            forwarder.xa.commit(xid)
        else:
            forwarder.commit()

    for _ in range(3):
        with pytest.raises(waypost.JMSError, match="is full"):
            forward()
    assert take(session.consumer(full, prefetch=0)).body == "in the way"
    wait_until(lambda: not status(server, full)["depth"])
    forward()
    assert (flags, bodies(session.browse(full))) == ([False, True, True, True], ["healthy"])


def test_a_forwarder_waits_while_the_broker_is_full(spoolless, session_of):
    """ACK-15"""
    server = spoolless("16mb")
    source = server.queue(max_deliveries=2, redelivery_delay_ms=0)
    target, hog, session = server.queue(), server.queue(), session_of(server)
    session.send(source, bytes(500_000))
    with pytest.raises(waypost.ResourceAllocation):
        for _ in range(1000):
            session.send(hog, bytes(100_000))
    forwarder = session_of(server, ack="transacted")
    consumer = forwarder.consumer(source)
    for _ in range(3):
        forwarder.send(target, [consumer.receive(timeout=5).body, bytes(2_000_000)])
        with pytest.raises(waypost.TransactionRolledBack, match="The broker is full"):
            forwarder.commit()
    assert status(server, source)["dead"] == 0
    assert server.log().count("Sends are refused. The broker is full") == 1


def test_a_rest_commit_that_finds_no_room_never_counts(server, session, full):
    """ACK-15"""
    source = server.queue(max_deliveries=1)
    session.send(source, "healthy")
    for _ in range(2):
        receipt = server.api("POST", f"receive/{source}", wait=5)["receipt"]
        batch = {"messages": [{"destination": full, "body": "x"}], "acknowledge": [receipt]}
        assert "is full" in server.http.post("/api/v1/send", json=batch).text
        server.api("POST", f"leases/{receipt}/nack")
    assert (status(server, source)["depth"], status(server, source)["dead"]) == (1, 0)


@pytest.mark.parametrize("error_s", [-120, 120])
def test_spans_count_by_the_brokers_clock(server, monkeypatch, error_s):
    """QUEUE-6, QUEUE-7"""
    queue, real_ns = server.queue(), time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real_ns() + error_s * 10**9)
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9)
    with connect(server) as connection:
        session = connection.session()
        session.send(queue, "lives", ttl=60)
        session.send(queue, "waits", delay=60)
        [waiting] = server.api("GET", f"browse/{queue}", state="delayed")["messages"]
        assert abs(waiting["deliver_ms"] - real_ns() // 10**6 - 60_000) < 10_000
        assert drain(session.consumer(queue)) == ["lives"]


def test_a_scheduled_delay_means_the_same_from_every_client(server, session):
    queue, name = server.queue(), "AMQ_SCHEDULED_DELAY"
    session.send(queue, "python", properties={name: 60_000})
    server.http.post(f"/api/v1/send/{queue}", content="rest", params={f"property.{name}": "60000"})
    server.cli("send", queue, "command line", "--property", f"{name}=60000")
    assert (status(server, queue)["delayed"], status(server, queue)["ready"]) == (3, 0)
