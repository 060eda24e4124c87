"""The rules hold across nodes that share PostgreSQL and Redis."""

import os
import signal
from contextlib import ExitStack

import pytest

import waypost
from tests.support.clients import Inbox, bodies, drain, take
from tests.support.naming import unique
from tests.support.redis_server import RedisServer
from tests.support.server import Server
from tests.support.waiting import wait_until
from waypost import Queue, Topic


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("nodes")
    with ExitStack() as stack:
        shared = {
            "WAYPOST_REDIS_URL": stack.enter_context(RedisServer(folder / "redis")).url,
            "WAYPOST_DATABASE_URL": postgres.create_database(),
        }
        yield [stack.enter_context(Server(folder / name, **shared)) for name in "ab"]


@pytest.fixture
def a(nodes, client_of):
    return client_of(nodes[0])


@pytest.fixture
def b(nodes, client_of):
    return client_of(nodes[1])


def test_order_and_every_kind_of_subscription(a, b):
    """QUEUE-3, TOPIC-12, EXT-19: what one node has confirmed binds the other at once."""
    queue, topic = Queue(a.server.queue()), Topic(a.server.topic())
    sender, receiver = b.session(), a.session()
    consumers = [receiver.consumer(queue), receiver.consumer(topic)]
    consumers.append(receiver.consumer(topic, subscription=unique(), shared=True))
    sent = [str(number) for number in range(100)]
    for body in sent:
        sender.send(Queue(f"{queue.name},topic://{topic.name}"), body, persistent=False)
    assert [bodies(take(consumer, 100)) for consumer in consumers] == [sent] * 3


def test_an_exclusive_queue_passes_to_the_other_node(a, b):
    """EXT-1"""
    queue = Queue(a.server.queue(exclusive=True))
    first = a.session("client")
    active, standby = first.consumer(queue), b.session().consumer(queue)
    b.session().send_batch(queue, ["1", "2", "3"])
    assert take(active).body == "1"
    assert drain(standby) == []
    first.close()
    assert bodies(take(standby, 3)) == ["1", "2", "3"]


def test_a_group_stays_with_its_consumer(a, b):
    """EXT-2"""
    queue, sender = Queue(a.server.queue()), b.session()
    owner = a.session().consumer(queue, prefetch=0)
    for number in range(4):
        sender.send(queue, str(number), properties={"JMSXGroupID": "g"})
    assert take(owner).body == "0"
    other = b.session().consumer(queue)
    assert drain(other) == []
    assert take(owner).body == "1"
    owner.close()
    assert bodies(take(other, 2)) == ["2", "3"]


def test_a_client_id_is_held_on_all_nodes(a, b):
    """TOPIC-11"""
    name = unique()
    holder = a.connect(client_id=name)
    with pytest.raises(waypost.InvalidClientID):
        b.connect(client_id=name)
    holder.close()
    b.connect(client_id=name)


def test_a_temporary_queue_is_known_to_all_nodes(a, b):
    """TEMP-1, TEMP-2, TEMP-3"""
    connection, other = a.connect(), b.session()
    owner = connection.session()
    replies = owner.temporary_queue()
    other.send(replies, "reply")
    assert take(owner.consumer(replies)).body == "reply"
    with pytest.raises(waypost.InvalidDestination):
        other.consumer(replies)
    connection.close()
    with pytest.raises(waypost.InvalidDestination):
        other.send(replies, "too late")


def test_a_rebind_reaches_the_other_node(a, b):
    name = unique("name")
    old, new = a.server.queue(bind=[name]), a.server.queue()
    session = b.session()
    consumer = session.consumer(name, prefetch=0)
    session.send(name, "old")
    a.server.bind(name, "queue", new)
    session.send(name, "new")
    assert [bodies(session.browse(Queue(queue))) for queue in (old, new)] == [["old"], ["new"]]
    assert bodies(take(consumer, 2)) == ["old", "new"]


def test_a_revoked_right_reaches_the_other_node(a, b):
    queue, login = Queue(a.server.queue()), a.server.login("application")
    session = b.session(user=login.user, password=login.password)
    consumer = session.consumer(queue)
    session.send(queue, "allowed")
    take(consumer)
    a.server.api("PATCH", f"users/{login.user}", {"groups": ["viewer"]})
    with pytest.raises(waypost.JMSSecurity):
        session.send(queue, "refused")
    with pytest.raises(waypost.JMSSecurity):
        consumer.receive(timeout=30)


def test_a_frozen_node_loses_its_messages_and_can_do_no_harm(a, b):
    """ACK-14. The frozen node is the one that did the chores."""
    queue, errors = Queue(a.server.queue()), Inbox()
    frozen = a.session("client", heartbeat=60, on_error=errors.put)
    frozen.send(queue, "contested")
    lost = take(frozen.consumer(queue, prefetch=0))
    survivor = b.session("client").consumer(queue)
    with b.context() as names:
        assert len(names.lookup("ConnectionFactory").endpoints) == 2

    os.kill(a.server.pid("node"), signal.SIGSTOP)
    try:
        taken = survivor.receive(timeout=15)
    finally:
        os.kill(a.server.pid("node"), signal.SIGCONT)
    assert (taken.body, taken.redelivered) == ("contested", True)
    with pytest.raises((waypost.IllegalState, waypost.ConnectionLost)):
        lost.acknowledge()

    wait_until(a.server.is_ready)
    assert b.server.api("GET", f"status/{queue.name}")["held"] == 1
    taken.acknowledge()
    frozen.send(queue, "serving again")
    assert take(survivor).body == "serving again"
