"""One message, any protocol: each promise, from every kind of sender to every kind of receiver."""

import contextlib

import pytest

from tests.console.driving import address_of, http_session
from tests.protocols import peers
from tests.protocols.peers import Headers, Stomp, each_value
from tests.support.waiting import wait_until
from waypost.model.conversions import to_string
from waypost.model.destinations import Queue, Topic
from waypost.model.values import Byte, Char, Float, Long, Short, type_name

PROTOCOLS = ["python", "java", "amqp", "stomp", "rest"]
JVMS = {"java": "jvm", "amqp": "qpid"}
TEXT = "a\0é: заказ\n😀"
PLAIN = [True, 7, 2**40, 1.5, TEXT.replace("\0", "")]
TYPED = [*PLAIN, Byte(-1), Short(2), Long(3), Float(1.1)]


@pytest.fixture(scope="module")
def peer(request, server):
    made = {}

    def peer(name):
        if name not in made:
            extra = [request.getfixturevalue(JVMS[name])] if name in JVMS else []
            made[name] = getattr(peers, name.title())(server, *extra)
        return made[name]

    yield peer
    for each in made.values():
        each.close()


@pytest.fixture(params=PROTOCOLS)
def sender(request, peer):
    return peer(request.param)


@pytest.fixture(params=PROTOCOLS)
def receiver(request, peer):
    return peer(request.param)


@pytest.fixture
def queue(server):
    return Queue(server.queue())


def opened(peer, destination, selector=None):
    return contextlib.closing(peer.open(destination, selector))


def with_types(body):
    return each_value(body, lambda value: (type_name(value), value))


def named(values):
    return {f"v{number}": value for number, value in enumerate(values)}


def either_is_stomp(*pair):
    return any(isinstance(each, Stomp) for each in pair)


def test_bodies_cross_in_order(sender, receiver, queue):
    """MSG-8, QUEUE-3, CONV-7"""
    fields = PLAIN if either_is_stomp(sender, receiver) else [*TYPED, Char("é"), b"\0\xff"]
    bodies = [TEXT, "", b"\0\xff", named(fields), fields]
    for body in bodies:
        sender.send(queue, body)
    with opened(receiver, queue) as inbox:
        for body in bodies:
            assert with_types(inbox.receive().body) == with_types(body)
            inbox.acknowledge()


def test_headers_and_properties_cross(server, sender, receiver, queue):
    """MSG-1, MSG-2, MSG-3, MSG-7, CONV-1"""
    headers = {
        "correlation_id": "a:é😀",
        "type": "order",
        "reply_to": Topic("replies"),
        "priority": 7,
        "persistent": False,
    }
    properties = named(TYPED) | {"JMSXGroupID": "g"}
    sent_id = sender.send(queue, "a", properties=properties, ttl=600, **headers)
    with opened(receiver, queue) as inbox:
        got = inbox.receive()
    if either_is_stomp(sender, receiver):
        properties = each_value(properties, to_string)
    assert got.headers == Headers(properties, ttl=True, **headers)
    assert with_types(got.headers.properties) == with_types(properties)
    assert (got.destination, got.user, got.count) == (queue, server.user, 1)
    assert got.id.startswith("ID:")
    assert got.id == sent_id or isinstance(sender, Stomp)


def test_only_the_unacknowledged_message_returns(sender, receiver, queue):
    """ACK-6, ACK-7, QUEUE-1"""
    for body in ("done", "dropped"):
        sender.send(queue, body)
    with opened(receiver, queue) as inbox:
        inbox.receive()
        inbox.acknowledge()
        first = inbox.receive()
    with opened(receiver, queue) as inbox:
        again = inbox.receive()
    assert (again.body, again.id, again.count) == ("dropped", first.id, 2)


def test_selectors_and_priority(sender, receiver, queue):
    """QUEUE-2, QUEUE-4, SEL-4"""
    sender.send(queue, "low", properties={"region": "eu"})
    sender.send(queue, "other", properties={"region": "us"}, priority=9)
    sender.send(queue, "high", properties={"region": "eu"}, priority=8)
    with opened(receiver, queue, "region = 'eu' AND JMSXUserID IS NOT NULL") as inbox:
        assert [inbox.receive().body for _ in range(2)] == ["high", "low"]


def test_each_subscriber_gets_a_copy(server, sender, receiver):
    """TOPIC-1, TOPIC-12, EXT-5"""
    topic = Topic(server.topic())
    with opened(receiver, topic) as one, opened(receiver, Topic(f"{topic.name}.>")) as two:
        sender.send(topic, "news")
        copies = [one.receive(), two.receive()]
    assert [(copy.body, copy.destination) for copy in copies] == [("news", topic)] * 2


@pytest.mark.parametrize("asking", ["python", "java", "amqp", "stomp"])
def test_a_reply_reaches_a_temporary_queue(peer, asking, receiver, queue):
    """MSG-17, TEMP-2"""
    with opened(peer(asking), None) as replies, opened(receiver, queue) as requests:
        peer(asking).send(queue, "ping", reply_to=replies.destination)
        request = requests.receive()
        receiver.send(request.headers.reply_to, "pong", correlation_id=request.id)
        reply = replies.receive()
    assert (reply.body, reply.headers.correlation_id) == ("pong", request.id)


@pytest.mark.parametrize("name", JVMS)
def test_a_java_object_stays_opaque(peer, name, receiver, queue):
    """MSG-8"""
    peer(name).send(queue, "a", kind="object")
    with opened(receiver, queue) as inbox:
        body = inbox.receive().body
    serialized = b"\xac\xed\0\5t\0\1a" + (b"y" if name == "java" else b"")
    assert body == ("a" if isinstance(receiver, peers.Java) else serialized)


@pytest.mark.parametrize(
    ("name", "body"), [("java", '{"a":[1]}'), ("amqp", '{"a":[1]}'), ("stomp", {"a": [1]})]
)
def test_a_python_object_arrives_as_json(peer, queue, name, body):
    """MSG-8"""
    peer("python").send(queue, {"a": [1]})
    with opened(peer(name), queue) as inbox:
        assert inbox.receive().body == body


@pytest.mark.parametrize("name", JVMS)
def test_a_body_that_java_cannot_read_is_dead_lettered_and_blocks_nothing(
    server, peer, name, queue
):
    """EXT-6"""
    broken = {"destination": str(queue), "body_type": "map", "body_base64": "wQ=="}
    server.api("POST", "send", {"messages": [broken]})
    peer("rest").send(queue, "next")
    with opened(peer(name), queue) as inbox:
        assert inbox.receive().body == "next"
    dead = wait_until(
        lambda: server.http.get(f"/api/v1/browse/DLQ.{queue.name}").json().get("messages")
    )
    assert "malformed" in dead[0]["properties"]["JMS_WaypostReason"]


def test_the_console_shows_every_senders_bodies(server, sender, queue):
    bodies = ["заказ 😀", {"city": "Köln"}, ["first", 4711]]
    for body in bodies:
        sender.send(queue, body)
    with contextlib.closing(http_session(server)) as session:
        page = session.get(address_of(session, queue.name)).text
    assert [text for text in ("заказ 😀", "Köln", "4711") if text not in page] == []
