"""What ActiveMQ adds to JMS, over STOMP and between users. Extensions.java has it from Java."""

import json

import pytest

import waypost
from tests.console.driving import connect as connect_python
from tests.protocols.stomp_client import Refused
from tests.protocols.test_stomp import connect
from tests.support.clients import drain, take
from tests.support.naming import unique
from waypost import Queue, Topic
from waypost.model.values import Long

__all__ = ["connect"]

JSON_MAP = {"transformation": "jms-map-json"}


@pytest.fixture
def session(server):
    with connect_python(server) as connection:
        yield connection.session()


def test_a_user_is_advised_only_of_what_they_may_see(server, connect, session):
    """EXT-25"""
    root = unique("a")
    client = connect(login=server.login(grants={f"{root}.own.>": ["send"]}))
    client.subscribe("/topic/ActiveMQ.Advisory.>")

    def heard(until):
        while True:
            yield (told := json.loads(client.next().body))
            if told.get("destination") == f"queue://{until}":
                return

    assert {each["about"] for each in heard(server.queue(f"{root}.own.a"))} == {
        "Connection",
        "Destination",
    }
    for name in (server.queue(f"{root}.other"), f"{root}.own.a"):
        session.send(Queue(name), "not for one who may only send", persistent=False)
    session.consumer(Queue(f"{root}.other"))
    with connect_python(server):
        told = [*heard(server.queue(f"{root}.own.b"))]
    assert [each["destination"] for each in told if each["about"] != "Producer"] == [
        f"queue://{root}.own.b"
    ]
    assert all(".own." in each["destination"] for each in told)


def test_advisories_follow_a_rename(server, session):
    """EXT-25, EXT-24"""
    queue = server.queue()
    advice = session.consumer(Topic(f"ActiveMQ.Advisory.Consumer.Queue.{queue}"))
    server.api("PATCH", f"queues/{queue}", {"name": (renamed := unique())})
    session.consumer(Queue(renamed)).close()
    assert [each.properties["consumerCount"] for each in take(advice, 2)] == [1, 0]


def test_statistics_cover_only_what_a_user_may_see(server, session):
    root = unique("s")
    for name in ("own", "other"):
        session.send(server.queue(f"{root}.{name}"), "a")
    with connect_python(server, server.login(grants={f"{root}.own": ["send"]})) as connection:
        asking = connection.session()
        consumer = asking.consumer(replies := asking.temporary_queue())
        for about in (f"Destination.{root}.>", "Broker"):
            asking.send(Queue(f"ActiveMQ.Statistics.{about}"), "", reply_to=replies)
        told = [(each.get("destinationName"), each["size"]) for each in drain(consumer)]
    assert told == [(f"queue://{root}.own", 1), (None, 1)]


def test_a_subscribers_priority(server, connect):
    """EXT-27"""
    queue, spare, preferred = f"/queue/{server.queue()}", connect(), connect()
    spare.subscribe(queue, ack="client")
    preferred.subscribe(queue, {"activemq.priority": 3, "activemq.prefetchSize": 2}, ack="client")
    for body in "abc":
        spare.send(queue, body)
    preferred.expect("a", "b")
    spare.expect("c")


def test_a_map_as_activemq_writes_it_in_json(server, connect, session):
    queue, client = server.queue(), connect()
    entries = [{"string": ["city", "Oslo"]}, {"string": "count", "long": 5}]
    client.send(queue, json.dumps({"map": {"entry": entries}}), JSON_MAP)
    with session.consumer(queue) as consumer:
        body = take(consumer).body
    assert (body, type(body["count"])) == ({"city": "Oslo", "count": 5}, Long)
    session.send(queue, body)
    client.subscribe(queue, JSON_MAP)
    frame = client.next()
    assert frame.headers["transformation"] == "jms-map-json"
    assert json.loads(frame.body) == {"map": [{"entry": entries}]}
    with pytest.raises(Refused, match="not a map in the form"):
        client.send(queue, '{"map": {"entry": {"java.io.File": "x", "string": "a"}}}', JSON_MAP)


def test_activemqs_own_dead_letter_queue_is_not_made_by_first_use(session):
    with pytest.raises(waypost.UnsupportedOperation, match=r"DLQ\.<name>"):
        session.consumer(Queue("ActiveMQ.DLQ"))
