"""Each client's cost is bounded, and its errors are its own."""

import json

import psutil
import pytest

import waypost
from messaging.model.limits import MIB
from messaging.store import keys
from tests.console.driving import status
from tests.protocols.stomp_client import StompClient
from tests.sharing.acts import numbered
from tests.support import stored
from tests.support.clients import bodies, drain, in_thread, take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Queue, Topic


def calls(redis, command):
    return redis.info("commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


def test_an_import_cannot_bring_a_malformed_broker_property(server):
    line = json.dumps({"body": "x", "properties": {"JMS_WaypostOrigin": 5}})
    answer = server.http.post(f"/api/v1/import-messages/{server.queue()}", content=line)
    assert (answer.status_code, answer.json()["code"]) == (400, "MessageFormat")
    assert "Line 1" in answer.text


# Settings for a server whose gateways have faults, as any of them may.
FAULTY_GATEWAYS = """
from messaging.store import keys
from tests.support.server_settings import *

INSTALLED_APPS = [*INSTALLED_APPS, "faulty.Faulty"]
"""
FAULTY_APP = """
from django.apps import AppConfig

def fail_when(owner, name, is_bad):
    real = getattr(owner, name)
    setattr(owner, name, lambda *some, **more: 1 / 0 if is_bad(*some) else real(*some, **more))

class Faulty(AppConfig):
    name = "faulty"

    def ready(self):
        from messaging.gateways.native import gateway
        from messaging.gateways.stomp import subscriptions

        native = gateway.NativeGateway
        fail_when(subscriptions, "write_message", lambda message, *_: message.body == b"bad")
        fail_when(gateway, "_delivered", lambda some: some[0].envelope().body == b"bad")
        fail_when(native, "_sent", lambda *given: given[2].envelopes[0].body == b"ok?")
"""


def test_a_gateways_error_harms_only_its_delivery_or_connection(make_server, session_of, tmp_path):
    (tmp_path / "faulty_settings.py").write_text(FAULTY_GATEWAYS)
    (tmp_path / "faulty.py").write_text(FAULTY_APP)
    server = make_server(DJANGO_SETTINGS_MODULE="faulty_settings")
    server.env["PYTHONPATH"] += f":{tmp_path}"
    server.start()
    queue, other, bystander = server.queue(), server.queue(), session_of(server)
    [before] = server.api("GET", "connections")

    bystander.send_batch(queue, ["bad", "good"])
    stomp = StompClient(server)
    stomp.subscribe(f"/queue/{queue}")
    stomp.expect("good")
    stomp.close()
    wait_until(lambda: status(server, queue)["dead"] == 1)

    bystander.send(other, "bad")
    with pytest.raises(waypost.ConnectionLost):
        session_of(server, reconnect_timeout=0).consumer(other).receive(timeout=20)
    with pytest.raises(waypost.ConnectionLost):
        session_of(server, reconnect_timeout=0).send(queue, "ok?")

    wait_until(lambda: status(server, other)["ready"] == 1)
    assert before in server.api("GET", "connections")
    assert "Restarting the engine" not in server.log()


def test_a_login_without_rights_has_no_temporaries(server, session, session_of):
    """TEMP-1, TEMP-2"""
    theirs = session.temporary_queue()
    for login in (server.login(), server.login("viewer")):
        with pytest.raises(waypost.JMSSecurity):
            session_of(server, login).temporary_queue()
        with pytest.raises(waypost.JMSSecurity):
            session_of(server, login).send(theirs, "x")


@pytest.fixture
def small(make_server):
    return make_server(WAYPOST_REDIS_MAXMEMORY="64mb").start()


def test_one_users_temporaries_cannot_fill_the_broker(small, session_of):
    """TEMP-1"""
    queue, login, body = small.queue(), small.login("application"), bytes(500_000)
    sessions = [session_of(small, login, "client") for _ in range(4)]
    temporaries = [each.temporary_queue() for each in sessions]
    with pytest.raises(waypost.ResourceAllocation, match="temporary destinations of one user"):
        for number in range(400):
            sessions[0].send(temporaries[number % 4], body)
    other = session_of(small)
    other.send(queue, body)
    other.send(other.temporary_queue(), body)

    # Nor can their rejects, which outlive them.
    for session, temporary in zip(sessions, temporaries, strict=True):
        consumer = session.consumer(temporary)
        while message := consumer.receive(timeout=0):
            message.reject()
    dead = status(small, "DLQ.temporary")
    assert dead["bytes"] <= 8 * MIB < dead["sent"] * len(body)

    def has_room():
        try:
            return sessions[0].send(temporaries[0], body)
        except waypost.ResourceAllocation:
            return None

    wait_until(has_room)


def test_what_expires_in_many_subscriptions_stays_one_body(small, session_of):
    """EXT-9, EXT-17"""
    session, topic, redis = session_of(small), small.topic(), stored.client_of(small)
    for number in range(20):
        session.consumer(Topic(topic), subscription=f"s{number}", shared=True).close()
    for number in range(200):
        session.send(topic, f"{number:04}" * 25_000, ttl=2)
    wait_until(lambda: status(small, topic)["expired"] == 4000, 90)
    assert redis.info()["used_memory_peak"] < 48 * MIB
    expired = status(small, f"EXPIRED.{topic}")
    assert 0 < expired["bytes"] <= 8 * MIB
    session.send(other := small.queue(), bytes(MIB))
    assert take(session.consumer(other)).body == bytes(MIB)
    kept = take(session.consumer(Queue(f"EXPIRED.{topic}")), expired["depth"])
    assert all(each.body == each.body[:4] * 25_000 for each in kept)
    wait_until(lambda: not redis.xlen(keys.HOME.blobs))


def test_queues_that_one_send_reaches_share_its_body(spoolless, session_of):
    """EXT-14, EXT-15"""
    server = spoolless("1gb")
    session, redis = session_of(server), stored.client_of(server)
    topic, body = server.topic("VirtualTopic.big"), bytes(range(256)) * (16 * MIB // 256)
    queues = [server.queue(f"Consumer.{number}.{topic}") for number in range(20)]
    node = psutil.Process(server.pid("node"))
    before = node.memory_info().rss
    session.send(Topic(topic), body)
    session.send(Queue(",".join(queues)), body, properties={"JMSXGroupID": "g"})
    assert redis.info()["used_memory"] < 100 * MIB
    assert node.memory_info().rss - before < 250 * MIB

    for queue in queues[:2]:
        with session.consumer(Queue(queue)) as consumer:
            published, sent = take(consumer, 2)
        assert (published.body == body, sent.body == body) == (True, True)
        assert sent.destination == Queue(queue)
    for queue in queues[2:-1]:
        server.api("POST", f"purge/{queue}", for_good=True)
    assert redis.xlen(keys.HOME.blobs) == 4  # the head and the whole of each
    server.api("DELETE", f"queues/{queues[-1]}", force=True)
    server.api("POST", f"jobs/{server.api('GET', 'jobs')[0]['id']}/erase")
    wait_until(lambda: not redis.xlen(keys.HOME.blobs))


def test_admission_counts_every_subscriptions_entry(make_server, session_of):
    server = make_server(WAYPOST_REDIS_MAXMEMORY="16mb").start()
    session, topic = session_of(server), Topic(server.topic())
    for number in range(200):
        session.consumer(topic, subscription=f"s{number}", shared=True).close()
    with pytest.raises(waypost.ResourceAllocation, match="The broker is full"):
        session.send_batch(topic, [""] * 1000)
    with pytest.raises(waypost.ResourceAllocation, match="250,000 copies"):
        session.send_batch(topic, [""] * 100_000)
    session.send_batch(topic, [""] * 10)
    assert status(server, topic.name)["depth"] == 2000


def test_closing_groups_do_not_restart_a_selective_scan(make_server, session_of):
    """QUEUE-2, EXT-3"""
    server = make_server().start()
    session, (redis, _) = session_of(server), stored.store_of(server, queue := server.queue())
    session.send_batch(queue, numbered(20_000))
    closer = session_of(server, ack="client").consumer(queue, selector="closes")
    selective = session.consumer(queue, selector="wanted")
    assert [each.receive(timeout=0) for each in (closer, selective)] == [None, None]
    before = calls(redis, "zrange")
    for number in range(5):
        closing = {"closes": True, "JMSXGroupSeq": -1}
        session.send(queue, "last", group=f"g{number}", properties=closing)
        take(closer).acknowledge()
        session.send(queue, "match", properties={"wanted": True})
        assert take(selective).body == "match"
    # One pass over the backlog takes more than 60 of these.
    assert calls(redis, "zrange") - before < 300


def test_open_xa_branches_share_the_cap_of_local_transactions(server, session_of):
    """XA-7"""
    queue, session = Queue(server.queue()), session_of(server, ack="xa")
    xids = [waypost.Xid(1, unique().encode()) for _ in range(6)]

    def fill(xid):
        session.xa.start(xid)
        session.send_batch(queue, [bytes(16 * MIB)] * 3)
        session.xa.end(xid)

    for xid in xids:
        fill(xid)
    with pytest.raises(waypost.XARolledBack, match="open transactions may hold"):
        session.xa.prepare(xids.pop())
    session.xa.rollback(xids[0])
    fill(xids[0])
    assert session.xa.prepare(xids[0])
    for xid in xids:
        session.xa.rollback(xid)


# Settings for a server whose data folder is all that there is of a disk of 160 MiB.
SMALL_DISK = """
import shutil
from contextlib import suppress
from tests.support.server_settings import *

def disk_usage(folder, real=shutil.disk_usage):
    used = 0
    for file in WAYPOST_DATA_DIR.rglob("*"):
        with suppress(FileNotFoundError):
            used += file.stat().st_size
    return real(folder)._replace(free=(160 << 20) - used)

shutil.disk_usage = disk_usage
"""


def test_a_small_disk_recovers_from_consumed_traffic_by_itself(make_server, session_of, tmp_path):
    (tmp_path / "small_disk.py").write_text(SMALL_DISK)
    server = make_server(DJANGO_SETTINGS_MODULE="small_disk")
    server.env["PYTHONPATH"] += f":{tmp_path}"
    session, queue = session_of(server.start()), server.queue()
    consumer = session.consumer(queue)

    def passes():
        try:
            return session.send(queue, bytes(MIB)) and take(consumer)
        except waypost.ResourceAllocation:
            return None

    for _ in range(240):
        wait_until(passes)


def test_a_large_apply_lets_a_first_use_through(make_server, session_of):
    server = make_server().start()
    session, count = session_of(server), 5000
    file = "queues:\n" + "".join(f"  app.q{n}: {{bind: jms/app/q{n}}}\n" for n in range(count))
    applying = in_thread(server.http.post, "/api/v1/apply", content=file, params={"format": "yaml"})
    first_uses = 0
    while not applying.done():
        session.send(Queue(f"first.use{(first_uses := first_uses + 1)}"), "x")
    assert len(applying.result().json()["changes"]) == 2 * count
    assert len(server.api("GET", "queues")) == count + first_uses
    session.send("jms/app/q4999", "bound")
    assert server.api("GET", "audit", kind="queue", name="app.q17")[0]["action"] == "create"


# Settings for a server that counts how often a consumer asks a lane for messages.
COUNTING = """
from messaging.store import keys
from tests.support.server_settings import *

INSTALLED_APPS = [*INSTALLED_APPS, "counting_app.Counting"]
"""
COUNTING_APP = """
import os
from django.apps import AppConfig

class Counting(AppConfig):
    name = "counting_app"

    def ready(self):
        from messaging.engine.delivery.dispatcher import Dispatcher

        tally, real = os.open("asked", os.O_WRONLY | os.O_CREAT | os.O_APPEND), Dispatcher.want
        Dispatcher.want = lambda *arguments: os.write(tally, b".") and real(*arguments)
"""


@pytest.mark.parametrize("prefetch", [0, 10])
def test_a_wildcard_consumers_work_does_not_grow_with_its_queues(
    make_server, session_of, tmp_path, prefetch
):
    """EXT-4"""
    (tmp_path / "counting.py").write_text(COUNTING)
    (tmp_path / "counting_app.py").write_text(COUNTING_APP)
    server = make_server(DJANGO_SETTINGS_MODULE="counting")
    server.env["PYTHONPATH"] += f":{tmp_path}"
    session = session_of(server.start())
    primaries = {redis for redis, _ in stored.stores_of(server)}
    file = f"queues: {[f'app.q{n}' for n in range(500)]}"
    assert server.http.post("/api/v1/apply", content=file, params={"format": "yaml"}).is_success
    consumer = session.consumer(Queue("app.>"), prefetch=prefetch)
    assert drain(consumer) == []

    def work():
        batches = sum(calls(redis, "fcall") for redis in primaries)
        return (server.folder / "asked").stat().st_size + batches

    before = work()
    for number in range(0, 500, 10):
        session.send(Queue(f"app.q{number}"), "one at a time")
        take(consumer)
    assert work() - before < 50 * 20

    for number in range(500):
        session.send_async(Queue(f"app.q{number}"), str(number))
    assert sorted(bodies(take(consumer, 500))) == sorted(numbered(500))
    assert work() - before < 550 * 20


def test_a_threshold_is_logged_once(server, session):
    queue = server.queue(alert_depth=2)
    session.send_batch(queue, numbered(2))
    wait_until(lambda: f"The queue {queue} holds 2 messages; the threshold is 2" in server.log())
    session.send(queue, "more")
    sampled = server.api("GET", "health")["sampled_ms"]
    wait_until(lambda: server.api("GET", "health")["sampled_ms"] > sampled)
    assert server.log().count(f"The queue {queue} holds") == 1
