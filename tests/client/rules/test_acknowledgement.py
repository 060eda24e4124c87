"""The ACK rules."""

import subprocess
import sys
import time

import pytest

import waypost
from tests.support.clients import Inbox, bodies, drain, send_all, take
from tests.support.waiting import wait_until
from waypost import Queue

# Dies without a word once it has been handed the message whose body is "fatal".
CRASHING_CLIENT = """
import asyncio, os, sys, waypost, waypost.aio
kind, endpoint, name, ack, way = sys.argv[1:]
login = {"user": os.environ["WAYPOST_USER"], "password": os.environ["WAYPOST_PASSWORD"]}

def handle(message):
    if message.body == "fatal":
        os._exit(9)

async def main():
    connection = await waypost.aio.ConnectionFactory(endpoint, **login).connect()
    consumer = await connection.session(ack).consumer(name, prefetch=10)
    if way == "listen":
        consumer.listen(handle)
        await connection.wait()
    while way == "receive":
        handle(await consumer.receive())
    async for message in consumer:
        handle(message)

if kind == "aio":
    asyncio.run(main())
connection = waypost.ConnectionFactory(endpoint, **login).connect()
consumer = connection.session(ack).consumer(name, prefetch=10)
if way == "listen":
    consumer.listen(handle)
    connection.wait()
while way == "receive":
    handle(consumer.receive())
for message in consumer:
    handle(message)
"""


def crash(client, queue, ack, way):
    kind = "aio" if client.transport == "tcp" else "sync"
    command = [sys.executable, "-c", CRASHING_CLIENT, kind, client.endpoint(), queue.name, ack, way]
    assert subprocess.run(command, env=client.server.client_env(), timeout=60).returncode == 9


def counted(messages):
    return [(message.body, message.delivery_count) for message in messages]


@pytest.mark.parametrize(
    ("way", "repeated"), [("receive", []), ("loop", ["fatal"]), ("listen", ["fatal"])]
)
def test_auto_repeats_at_most_the_last_message(client, session, queue, way, repeated):
    """ACK-1"""
    session.send_batch(queue, ["a", "b", "c", "fatal", "d"])
    crash(client, queue, "auto", way)
    consumer = session.consumer(queue)
    assert bodies(take(consumer, len(repeated) + 1)) == [*repeated, "d"]
    assert drain(consumer) == []


LOOPS = """
import asyncio, contextlib, os, sys, waypost, waypost.aio
endpoint, name, ack = sys.argv[1:]
login = {"user": os.environ["WAYPOST_USER"], "password": os.environ["WAYPOST_PASSWORD"]}

def stops_at(message):
    print(message.body, message.delivery_count)
    if message.body == "raise" and not message.redelivered:
        raise KeyError("in the body")
    return message.body == "break"

def with_the_connection():
    with waypost.ConnectionFactory(endpoint, **login).connect() as connection:
        for message in connection.session(ack).consumer(name):
            if stops_at(message):
                break

def in_a_finally():
    with waypost.ConnectionFactory(endpoint, **login).connect() as connection:
        with contextlib.suppress(KeyError):
            consumer = connection.session(ack).consumer(name)
            try:
                for message in consumer:
                    if stops_at(message):
                        break
            finally:
                consumer.close()

async def with_the_consumer():
    async with waypost.aio.ConnectionFactory(endpoint, **login).connect() as connection:
        with contextlib.suppress(KeyError):
            async with connection.session(ack).consumer(name) as consumer:
                async for message in consumer:
                    if stops_at(message):
                        break

for way in (with_the_connection, in_a_finally, lambda: asyncio.run(with_the_consumer())):
    for _ in range(2):
        with contextlib.suppress(KeyError):
            way()
"""


@pytest.mark.parametrize("ack", ["auto", "dups_ok"])
def test_a_loop_acknowledges_only_what_its_body_got_through(sync_client, queue, ack):
    """ACK-1"""
    session = sync_client.session()
    session.send_batch(queue, ["a", "raise", "break"] * 3 + ["left"])
    command = [sys.executable, "-c", LOOPS, sync_client.endpoint(), queue.name, ack]
    env = sync_client.server.client_env()
    ended = subprocess.run(command, env=env, timeout=60, capture_output=True, text=True)
    assert ended.stdout.splitlines() == ["a 1", "raise 1", "raise 2", "break 1"] * 3, ended.stderr
    assert bodies(session.browse(queue)) == ["left"]


def test_client_acknowledge_covers_the_whole_session(server, connection, session, queue):
    """ACK-2"""
    other = Queue(server.queue())
    send_all(session, queue, "abc")
    session.send(other, "z")
    with connection.session("client") as careful:
        first, _ = take(careful.consumer(queue), 2)
        take(careful.consumer(other))
        first.acknowledge()
    assert (bodies(session.browse(queue)), bodies(session.browse(other))) == (["c"], [])


def test_dups_ok_acknowledges_lazily(client, connection, session, queue):
    """ACK-3: a clean close repeats nothing, and a crash loses nothing."""
    session.send_batch(queue, ["a", "b", "c", "d", "fatal", "e"])
    with connection.session("dups_ok") as lazy:
        take(lazy.consumer(queue), 2)
    assert bodies(session.browse(queue)) == ["c", "d", "fatal", "e"]
    crash(client, queue, "dups_ok", "listen")
    wait_until(lambda: bodies(session.browse(queue))[-2:] == ["fatal", "e"])


def test_acknowledge_outside_client_mode(connection, session, queue):
    """ACK-4"""
    session.send(queue, "x")
    with connection.session("transacted") as transacted:
        take(transacted.consumer(queue)).acknowledge()
    with connection.session("client") as careful:
        message = take(careful.consumer(queue))
    with pytest.raises(waypost.IllegalState):
        message.acknowledge()
    take(session.consumer(queue)).acknowledge()


def test_recover_redelivers_oldest_first(connection, queue):
    """ACK-5, ACK-6"""
    session = connection.session("client")
    send_all(session, queue, "abcd")
    consumer = session.consumer(queue)
    take(consumer).acknowledge()
    assert [message.redelivered for message in take(consumer, 2)] == [False, False]
    session.recover()
    assert take(consumer).redelivered
    session.recover()
    assert counted(take(consumer, 3)) == [("b", 3), ("c", 2), ("d", 1)]
    with pytest.raises(waypost.IllegalState):
        connection.session("transacted").recover()


def test_unused_prefetch_is_not_counted(client, session, queue):
    """ACK-6, ACK-7"""
    send_all(session, queue, "abcd")
    with client.connect() as connection:
        consumer = connection.session("client").consumer(queue)
        take(consumer).acknowledge()
        take(consumer)
    assert counted(take(session.consumer(queue), 3)) == [("b", 2), ("c", 1), ("d", 1)]


def test_a_lost_connection_returns_the_unacknowledged(client, session, queue):
    """ACK-7"""
    send_all(session, queue, "ab")
    proxy = client.proxy()
    consumer = client.session("client", via=proxy, reconnect_timeout=0).consumer(queue)
    take(consumer).acknowledge()
    take(consumer)
    proxy.cut()
    assert counted([take(session.consumer(queue))]) == [("b", 2)]


@pytest.mark.parametrize(
    ("ack", "expected"),
    [
        ("auto", [("a", 1), ("a", 2), ("b", 1)]),
        ("dups_ok", [("a", 1), ("a", 2), ("b", 1)]),
        ("client", [("a", 1), ("b", 1)]),
        ("transacted", [("a", 1), ("b", 1)]),
    ],
)
def test_a_listener_that_raises(connection, session, queue, ack, expected):
    """ACK-8"""
    seen = Inbox()

    def listener(message):
        seen.put(message)
        if (message.body, message.delivery_count) == ("a", 1):
            raise ValueError("not yet")

    send_all(session, queue, "ab")
    connection.session(ack).consumer(queue).listen(listener)
    assert counted(seen.take(len(expected))) == expected


def test_handed_over_messages_outlive_their_consumer(connection, session, queue):
    """ACK-9"""
    send_all(session, queue, "ab")
    with connection.session("client") as careful:
        with careful.consumer(queue) as consumer:
            message = take(consumer)
        assert bodies(session.browse(queue)) == ["b"]
        message.acknowledge()
    assert bodies(session.browse(queue)) == ["b"]


@pytest.mark.parametrize("body", [b"bytes", ["stream"], None])
def test_receive_body_of_the_wrong_type(connection, session, queue, body):
    """ACK-10"""
    session.send_batch(queue, [body, body, "text"])
    with session.consumer(queue) as consumer:
        with pytest.raises(waypost.MessageFormat):
            consumer.receive_body(str, 20)
        assert counted([take(consumer)]) == [(body, 1)]
    consumer = connection.session("client").consumer(queue)
    with pytest.raises(waypost.MessageFormat):
        consumer.receive_body(str, 20)
    assert consumer.receive_body(str, 20) == "text"
    assert consumer.receive_body(str, 0) is None


def test_individual_acknowledgement(connection, session, queue):
    """ACK-11"""
    send_all(session, queue, "abc")
    with connection.session("individual") as individual:
        take(individual.consumer(queue), 3)[1].acknowledge()
    assert bodies(session.browse(queue)) == ["a", "c"]


def test_nack_returns_one_message(connection, queue):
    """ACK-12"""
    session = connection.session("individual")
    send_all(session, queue, "abc")
    consumer = session.consumer(queue)
    _, second = take(consumer, 2)
    second.nack("busy")
    second, third = take(consumer, 2)
    assert counted([second, third]) == [("b", 2), ("c", 1)]
    session.send(queue, "d")
    asked = time.time()
    third.nack("later", delay=0.2)
    assert counted(take(consumer, 2)) == [("d", 1), ("c", 2)]
    assert time.time() - asked >= 0.199


def test_nack_counts_as_a_failure_and_reject_dead_letters_at_once(server, connection):
    """ACK-12"""
    queue = Queue(server.queue(max_deliveries=2))
    session = connection.session("client")
    send_all(session, queue, "ab")
    consumer = session.consumer(queue)
    take(consumer).nack("first reason")
    take(consumer).nack("second reason")
    take(consumer).reject("malformed")
    dead = session.browse(Queue(f"DLQ.{queue.name}"))
    reasons = [(each.body, each.properties["JMS_WaypostReason"]) for each in dead]
    assert reasons == [("a", "second reason"), ("b", "malformed")]


def test_only_the_message_that_kills_its_consumer_is_dead_lettered(server, client, session):
    """ACK-13"""
    queue = Queue(server.queue(max_deliveries=2, redelivery_delay_ms=1))
    dead = Queue(server.queue(f"DLQ.{queue.name}"))
    session.send_batch(queue, ["fatal", "a", "b"])
    proxy = client.proxy()
    while True:
        connection = client.connect(via=proxy, reconnect_timeout=0)
        careful = connection.session("client")
        consumer = careful.consumer(queue)
        message = take(consumer)
        if message.body != "fatal":
            break
        assert message.delivery_count <= 3
        list(careful.browse(dead))  # the broker has read all that we wrote
        proxy.cut()
        wait_until(lambda: bodies(session.browse(queue))[-1:] == ["b"])
    message.acknowledge()
    assert (message.body, message.redelivered, take(consumer).body) == ("a", True, "b")
    assert bodies(session.browse(dead)) == ["fatal"]


@pytest.mark.parametrize("ack", ["client", "individual"])
def test_settling_what_has_gone_to_another(client, session, queue, ack):
    """ACK-14"""
    session.send(queue, "x")
    proxy = client.proxy()
    connection = client.connect(via=proxy)
    stale = take(connection.session(ack).consumer(queue))
    with client.session("client") as other:
        consumer = other.consumer(queue)
        assert drain(consumer) == []
        proxy.refusing = True
        proxy.cut()
        take(consumer)
        proxy.refusing = False
        connection.session().send(Queue(f"{queue.name}.back"))
        for settle in (stale.acknowledge, stale.nack, stale.reject):
            with pytest.raises(waypost.IllegalState, match="connection was lost"):
                settle()
        connection.close()
    assert counted([take(session.consumer(queue))]) == [("x", 3)]
