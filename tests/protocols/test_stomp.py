"""STOMP through stomp.py."""

import time

import pytest

from messaging.gateways.stomp.frames import VERSIONS
from tests.protocols.stomp_client import Refused, StompClient
from tests.support.naming import unique
from tests.support.server import Login
from tests.support.waiting import wait_until

DURABLE = {"activemq.subscriptionName": "s"}


@pytest.fixture
def connect(server):
    clients = []

    def connect(*arguments, **options):
        clients.append(StompClient(server, *arguments, **options))
        return clients[-1]

    yield connect
    for client in clients:
        client.drop()


@pytest.fixture
def queue():
    return f"/queue/{unique('q')}"


@pytest.fixture
def topic():
    return f"/topic/{unique('t')}"


def fill(client, destination, *bodies):
    for body in bodies:
        client.send(destination, body)


def assert_holds(connect, queue, *bodies):
    client = connect()
    client.send(queue, "end")
    client.subscribe(queue)
    client.expect(*bodies, "end")


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_sends_receives_and_acknowledges(connect, queue, version):
    client = connect(version)
    assert client.connected["version"] == version
    client.send(queue, "é", {"correlation-id": "a:b"}, priority="7", colour="red")
    client.subscribe(queue, ack="client")
    message = client.expect("é")
    expected = {"correlation-id": "a:b", "priority": "7", "colour": "red", "destination": queue}
    assert message.headers.items() >= (expected | {"persistent": "true"}).items()
    assert not {"content-length", "redelivered", "receipt"} & set(message.headers)
    client.settle(message)
    client.close()
    assert_holds(connect, queue)


def test_content_length_tells_bytes_from_text(connect, queue):
    client = connect()
    client.subscribe(queue)
    client.send(queue, b"\0\xff", {"content-length": "2"}, persistent="false")
    message = client.next()
    assert (message.body, message.headers["content-length"]) == (b"\0\xff", "2")
    assert "persistent" not in message.headers
    client.send(queue, "ab", {"content-length": "2", "amq-msg-type": "text"})
    assert "content-length" not in client.expect("ab").headers


@pytest.mark.parametrize(("mode", "left"), [("client", "c"), ("client-individual", "ac")])
def test_acknowledgement_modes(connect, queue, mode, left):
    """ACK-2, ACK-7, ACK-11"""
    client = connect()
    fill(client, queue, *"abc")
    client.subscribe(queue, ack=mode)
    client.settle(client.expect("a", "b"))
    client.close()
    assert_holds(connect, queue, *left)


def test_prefetch_bounds_what_is_unacknowledged(connect, queue):
    """EXT-13"""
    slow, other = connect(), connect()
    fill(slow, queue, *"abc")
    slow.subscribe(queue, {"activemq.prefetchSize": "1"}, ack="client")
    slow.settle(slow.expect("a"))
    slow.expect("b")
    other.subscribe(queue)
    other.expect("c")


def test_nack_follows_the_redelivery_policy(server, connect):
    """ACK-12, EXT-6, EXT-7"""
    name = server.queue(max_deliveries=2)
    client = connect()
    client.send(name, "bad")
    client.subscribe(name, ack="client-individual")
    client.settle(client.expect("bad"), "NACK")
    again = client.expect("bad")
    assert (again.headers["redelivered"], again.headers["JMSXDeliveryCount"]) == ("true", "2")
    client.settle(again, "NACK", reason="No such customer.")
    client.subscribe(f"DLQ.{name}", id="dead")
    dead = client.expect("bad").headers
    assert dead["original-destination"] == f"/queue/{name}"
    assert dead["JMS_WaypostReason"] == "No such customer."


def test_transactions(connect, queue):
    """TX-2, TX-3"""
    client, out = connect(), f"{queue}.out"
    fill(client, queue, "in", "rejected")
    client.subscribe(queue, ack="client-individual")
    received, rejected = client.next(), client.next()
    for body, ending in [("undone", "ABORT"), ("done", "COMMIT")]:
        client.call("BEGIN", transaction="t")
        client.send(out, body, transaction="t")
        client.settle(received, transaction="t")
        client.settle(rejected, "NACK", transaction="t")
        client.call(ending, transaction="t")
    assert client.expect("rejected").headers["JMSXDeliveryCount"] == "2"
    client.call("BEGIN", transaction="t")
    client.send(out, "left open", transaction="t")
    client.close()
    assert_holds(connect, out, "done")
    assert_holds(connect, queue, "rejected")


def test_selectors_convert_strings(connect, queue):
    """SEL-22"""
    client = connect()
    client.send(queue, "small", n="5")
    client.send(queue, "large", n="10")
    client.subscribe(queue, selector="n > 6")
    client.expect("large")


def test_durable_subscription(connect, topic):
    """TOPIC-3, TOPIC-9, SEL-22"""
    identity = {"client-id": unique("c")}
    first = connect(**identity)
    first.subscribe(topic, DURABLE, selector="n > 6")
    first.close()
    publisher = connect()
    publisher.send(topic, "small", n="5")
    publisher.send(topic, "large", n="10")

    second = connect(**identity)
    second.subscribe(topic, DURABLE, selector="n > 6")
    second.expect("large")
    second.call("UNSUBSCRIBE", id="1")
    second.call("UNSUBSCRIBE", DURABLE, id="1")
    with pytest.raises(Refused, match="InvalidDestination"):
        second.call("UNSUBSCRIBE", DURABLE, id="1")


def test_wildcards_composites_and_no_local(connect, topic, queue):
    """EXT-5, EXT-14, TOPIC-8"""
    client = connect()
    client.subscribe(f"{topic}.>", {"activemq.noLocal": "true"})
    client.send(f"{topic}.a", "mine")
    connect().send(f"{queue},{topic}.a.b", "theirs")
    assert client.expect("theirs").headers["destination"] == f"{topic}.a.b"
    assert_holds(connect, queue, "theirs")


def test_browsing(connect, queue):
    """BROWSE-1"""
    client = connect()
    fill(client, queue, *"abc")
    client.subscribe(queue, {"activemq.prefetchSize": "1"}, browser="true", ack="client")
    end = client.expect("a", "b", "c", "")
    assert end.headers["browser"] == "end"
    client.settle(end)
    assert_holds(connect, queue, *"abc")


def test_temporary_reply_queue(connect, queue):
    """MSG-17, TEMP-1"""
    asker, answerer = connect(), connect()
    answerer.subscribe(queue)
    asker.send(queue, "ping", {"reply-to": "/temp-queue/r"})
    reply_to = answerer.expect("ping").headers["reply-to"]
    assert reply_to.startswith("/remote-temp-queue/")
    answerer.send(reply_to, "pong")
    asker.subscribe("/temp-queue/r")
    assert asker.expect("pong").headers["destination"] == "/temp-queue/r"
    asker.close()
    with pytest.raises(Refused, match="InvalidDestination"):
        answerer.send(reply_to, "late")


def test_a_bound_name_creates_nothing(server, connect):
    """NAME-14"""
    bound, unbound = f"jms/{unique('n')}", unique("n")
    name = server.queue(bind=[bound])
    client = connect()
    client.subscribe(f"/name/{bound}")
    client.send(f"/name/{bound}", "a")
    assert client.expect("a").headers["destination"] == f"/queue/{name}"
    with pytest.raises(Refused, match="Nothing is bound"):
        client.send(f"/name/{unbound}", "a")
    assert server.http.get(f"/api/v1/queues/{unbound}").status_code == 404


def test_scheduled_delay(connect, queue):
    """QUEUE-7"""
    client = connect()
    client.subscribe(queue)
    start = time.time()
    client.send(queue, "later", AMQ_SCHEDULED_DELAY="300")
    assert "AMQ_SCHEDULED_DELAY" not in client.expect("later").headers
    assert time.time() - start >= 0.299


def test_heart_beats_keep_an_idle_connection(connect, queue):
    client, beats = connect(heartbeats=(1000, 200)), []
    client.connection.get_listener("protocol-listener").heart_beat_receive_scale = 50
    client.on_heartbeat = lambda: beats.append(True)
    assert client.connected["heart-beat"] == "200,1000"
    wait_until(lambda: len(beats) >= 18)
    client.send(queue, "still here")


def test_logins_and_rights(server, connect):
    """LIFE-1"""
    name = server.queue()
    login = server.login(grants={name: ["send"]})
    with pytest.raises(Refused, match="JMSSecurity"):
        connect(login=Login(login.user, "wrong"))
    with pytest.raises(Refused, match="WAYPOST_ANONYMOUS_ROLE"):
        connect(login=Login(None, None))
    client = connect(login=Login("token", login.token))
    client.send(name, "a", JMSXUserID="admin")
    with pytest.raises(Refused, match="JMSSecurity"):
        client.subscribe(name)
    reader = connect()
    reader.subscribe(name)
    assert reader.expect("a").headers["JMSXUserID"] == login.user


def test_what_activemq_lets_pass(connect, queue):
    client, other = connect(), connect()
    assert "activemq" in client.connected["server"].lower()
    client.subscribe(f"{queue}?consumer.exclusive=true&consumer.selector=n%3D1")
    other.subscribe(queue)
    client.send(queue, "passed over", n="2")
    for body in "abc":
        client.send(f"{queue}?consumer.prefetchSize=1", body, n="1", persistent="1", priority="10")
    headers = client.expect(*"abc").headers
    assert (headers["destination"], headers["priority"]) == (queue, "9")
    assert headers["persistent"] == "true"


def test_a_wildcard_over_virtual_topics_is_a_queue(server, connect):
    """EXT-15"""
    family, client = f"VirtualTopic.{unique('t')}", connect()
    name, topic = f"Consumer.A.{family}.>", f"/topic/{family}.made"
    client.subscribe(f"/queue/{name}")
    client.close()
    client = connect()
    client.send(topic, "kept")
    client.send(f"/topic/{family}x.made", "of another family")
    assert [each["body"] for each in server.api("GET", f"browse/{name}")["messages"]] == ["kept"]
    client.subscribe(f"/queue/{name}")
    headers = client.expect("kept").headers
    assert (headers["destination"], headers["original-destination"]) == (f"/queue/{name}", topic)

    # It takes the right to read all of those topics.
    login = server.login(
        grants={"Consumer.B.>": ["create", "send", "consume"], f"{family}.made": ["consume"]}
    )
    with pytest.raises(Refused, match="JMSSecurity"):
        connect(login=login).subscribe(f"/queue/Consumer.B.{family}.>")


@pytest.mark.parametrize(
    ("command", "headers", "reason"),
    [
        ("SEND", {"transformation": "jms-map-xml"}, "UnsupportedOperation: .*transformation"),
        ("SEND", {"AMQ_SCHEDULED_CRON": "* * * *"}, "AMQ_SCHEDULED_CRON.*five fields"),
        ("SEND", {"priority": "high"}, "whole number"),
        ("SEND", {"destination": "ActiveMQ.Statistics.Broker"}, "needs a reply-to"),
        ("SEND", {"destination": "ActiveMQ.Statistics.Subscription"}, "does not answer"),
        ("SEND", {"destination": "ActiveMQ.Scheduler.Management"}, "AMQ_SCHEDULER_ACTION"),
        ("SEND", {"destination": "/topic/ActiveMQ.Advisory.Queue"}, "Advisory"),
        ("SEND", {"destination": "/topic/ActiveMQ.Agent"}, "ActiveMQ.Agent"),
        ("SUBSCRIBE", {"destination": "/topic/VirtualTopic.Mirror.a"}, "no mirrored queues"),
        ("SUBSCRIBE", {"destination": "q?consumer.unheard=1"}, "option consumer.unheard"),
        ("SEND", {"persistent": "yes"}, "true or false"),
        ("SEND", {"amq-msg-type": "map"}, "must be JSON"),
        ("SEND", {"transaction": "t"}, "has not begun"),
        ("SUBSCRIBE", {"activemq.priority": "high"}, "activemq.priority"),
        ("SUBSCRIBE", {"selector": "a !"}, "InvalidSelector: .*column 3"),
        ("SUBSCRIBE", {"destination": "/topic/ActiveMQ.Advisory.MasterBroker"}, "does not publish"),
        ("ACK", {}, "IllegalState"),
        ("FETCH", {}, "not a STOMP command"),
    ],
)
def test_refusals_name_the_cause(connect, queue, command, headers, reason):
    with pytest.raises(Refused, match=reason):
        connect().call(command, {"destination": queue, "id": "1"} | headers)
