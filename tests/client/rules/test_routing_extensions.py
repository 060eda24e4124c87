"""The EXT rules that decide where a message is stored, if anywhere."""

import time
from unittest.mock import ANY

import pytest

import waypost
from tests.support.clients import Inbox, bodies, drain, send_all, take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Queue, Topic


@pytest.mark.parametrize("persistent", [True, False])
def test_seven_failures_make_a_dead_letter(connection, session, queue, persistent):
    """EXT-6, EXT-7"""
    attempts = Inbox()

    def failing(message):
        attempts.put(message.delivery_count)
        raise KeyError("sku")

    sent = session.send(queue, {"n": 1}, properties={"p": 2}, ttl=600, persistent=persistent)
    connection.session().consumer(queue).listen(failing)
    assert attempts.take(7) == [1, 2, 3, 4, 5, 6, 7]
    dead = take(session.consumer(Queue(f"DLQ.{queue.name}")))
    assert (dead.id, dead.body, dead.expiration, attempts.empty()) == (
        sent.id,
        {"n": 1},
        None,
        True,
    )
    assert dead.properties == {
        "p": 2,
        "JMS_WaypostOrigin": str(queue),
        "JMS_WaypostReason": "KeyError: 'sku'",
        "JMS_WaypostDeliveries": 7,
        "JMS_WaypostQueue": ANY,
    }


def test_a_dead_letter_never_dies_again(server, connection):
    """EXT-7"""
    graveyard = Queue(server.queue(max_deliveries=1, redelivery_delay_ms=1))
    queue = Queue(server.queue(dead_letter_queue=graveyard.name))
    session = connection.session("client")
    session.send(queue, "x")
    take(session.consumer(queue)).reject()
    consumer = session.consumer(graveyard)
    for _ in range(3):
        take(consumer).nack()
    take(consumer).reject()
    assert take(consumer).body == "x"


def test_where_expired_messages_go(server, session, queue):
    """EXT-9"""
    elsewhere = Queue(server.queue())
    naming = Queue(server.queue(expiry_queue=elsewhere.name))
    dropping = Queue(server.queue(drop_expired=True))
    session.send(queue, "dropped", ttl=0.01, persistent=False)
    sent = [session.send(each, each.name, ttl=0.01) for each in (dropping, naming, queue)]
    wait_until(lambda: time.time() > sent[-1].expiration + 0.002)
    assert [drain(session.consumer(each)) for each in (dropping, naming, queue)] == [[], [], []]
    expired = session.consumer(Queue(f"EXPIRED.{queue.name}"))
    assert (take(expired).id, drain(expired)) == (sent[-1].id, [])
    assert take(session.consumer(elsewhere)).body == naming.name
    assert drain(session.consumer(Queue(f"EXPIRED.{dropping.name}"))) == []


def test_expired_messages_are_swept_with_no_consumer(sync_client, queue):
    """EXT-9"""
    session = sync_client.session()
    session.send(queue, "stays")
    session.send(queue, "expires", ttl=0.01)
    assert session.consumer(Queue(f"EXPIRED.{queue.name}")).receive(60).body == "expires"


def test_the_expiry_queue_that_the_broker_makes_is_bounded(server, sync_client, queue):
    """EXT-9"""
    sync_client.session().send(queue, "expires", ttl=0.01)
    path = f"/api/v1/queues/EXPIRED.{queue.name}"
    wait_until(lambda: server.http.get(path).is_success, 60)
    settings = server.http.get(path).json()
    assert (settings["max_depth"], settings["when_full"]) == (10_000, "drop_oldest")


def test_duplicates_are_dropped(server, connection, session, queue):
    """EXT-10"""
    other, transacted = Queue(server.queue()), connection.session("transacted")
    for destination in (queue, queue, other):
        session.send(destination, "first", duplicate_id="1")
    transacted.send(queue, "rolled back", duplicate_id="2")
    transacted.rollback()
    transacted.send(queue, "refused with the next", duplicate_id="2")
    transacted.send(queue, "repeat", properties={"_AMQ_DUPL_ID": "1"})
    with pytest.raises(waypost.TransactionRolledBack):
        transacted.commit()
    for body in ("second", "repeat"):
        session.send(queue, body, duplicate_id="2")
    assert bodies(session.browse(queue)) == ["first", "second"]
    assert bodies(session.browse(other)) == ["first"]


def test_twenty_thousand_duplicate_ids_are_remembered(server, sync_client):
    """EXT-10"""
    topic, session = Topic(server.topic()), sync_client.session()
    messages = [waypost.Message(properties={"_AMQ_DUPL_ID": str(n)}) for n in range(20_000)]
    session.send_batch(topic, messages)
    consumer = session.consumer(topic)
    for duplicate_id in ("0", "19999", "new"):
        session.send(topic, duplicate_id, duplicate_id=duplicate_id)
    assert drain(consumer) == ["new"]


def test_a_composite_send_reaches_all_or_none(server, session, queue, topic):
    """EXT-14"""
    small = Queue(server.queue(max_depth=1, when_full="fail"))
    subscriber = session.consumer(topic)
    composite = Queue(f"{queue.name},{topic},{small.name}")
    session.send(composite, "all")
    with pytest.raises(waypost.ResourceAllocation):
        session.send(composite, "none")
    assert drain(subscriber) == bodies(session.browse(queue)) == ["all"]
    assert bodies(session.browse(small)) == ["all"]


def test_a_configured_composite_filters(server, session, queue, topic):
    """EXT-14"""
    routes = [
        {"kind": "queue", "name": queue.name, "selector": "n > 1"},
        {"kind": "topic", "name": topic.name},
    ]
    composite, subscriber = Queue(server.queue(forward_to=routes)), session.consumer(topic)
    for number in (1, 2):
        session.send(composite, str(number), properties={"n": number})
    assert (bodies(session.browse(queue)), drain(subscriber)) == (["2"], ["1", "2"])
    assert bodies(session.browse(composite)) == []


def test_a_virtual_topic_feeds_its_consumer_queues(server, session):
    """EXT-15"""
    topic = Topic(server.topic(f"VirtualTopic.{unique()}"))
    early = Queue(server.queue(f"Consumer.a.{topic.name}"))
    subscriber = session.consumer(topic)
    session.send(topic, "1")
    late = Queue(server.queue(f"Consumer.b.{topic.name}"))
    session.send(topic, "2")
    assert bodies(session.browse(early)) == drain(subscriber) == ["1", "2"]
    assert bodies(session.browse(late)) == ["2"]


def test_replay_gives_history_then_live_messages(server, session):
    """EXT-16"""
    topic = Topic(server.topic(retain_count=4))
    send_all(session, topic, ["too old", "a"])
    session.send(topic, "filtered", type="noise")
    expired = session.send(topic, "expired", ttl=0.01)
    session.send(topic, "b")
    wait_until(lambda: time.time() > expired.expiration + 0.002)
    replaying = session.consumer(topic, replay=True, selector="JMSType IS NULL")
    live = session.consumer(topic)
    session.send(topic, "c")
    assert (bodies(take(replaying, 3)), drain(replaying), drain(live)) == (list("abc"), [], ["c"])


def test_replay_has_no_gap_or_repeat_under_traffic(server, client, session):
    """EXT-16"""
    topic, publisher = Topic(server.topic(retain_ms=600_000)), client.session()
    values, consumers = [str(number) for number in range(150)], []
    for value in values:
        publisher.send_async(topic, value)
        if int(value) % 50 == 25:
            consumers.append(session.consumer(topic, replay=True))
    for consumer in consumers:
        assert (bodies(take(consumer, 150)), drain(consumer)) == (values, [])


def test_one_subscriptions_dead_letter_leaves_the_others(connection, session, topic):
    """EXT-17"""
    rejecting = connection.session("client").consumer(topic)
    other = session.consumer(topic, prefetch=0)
    session.send(topic, "x")
    take(rejecting).reject("not for me")
    assert bodies(session.browse(Queue(f"DLQ.{topic.name}"))) == ["x"]
    message = take(other)
    assert (message.body, message.delivery_count, dict(message.properties)) == ("x", 1, {})


def test_a_queue_may_subscribe_to_topics(server, session):
    """EXT-18"""
    root = unique("p")
    route = {"kind": "topic", "name": f"{root}.>", "selector": "JMSType IS NULL"}
    queue = Queue(server.queue(subscribes_to=[route]))
    session.send(Topic(f"{root}.a"), "persistent")
    session.send(Topic(f"{root}.a"), "filtered", type="noise")
    session.send(Topic(f"{root}.b.c"), "fleeting", persistent=False)
    assert bodies(session.browse(queue)) == ["persistent", "fleeting"]


def test_non_persistent_messages_are_stored_only_for_who_can_roll_back(server, connection, session):
    """EXT-19: only a stored copy counts towards the topic's limit."""
    topic = Topic(server.topic(max_depth=2, when_full="fail"))
    with session.consumer(topic, prefetch=1) as plain:
        send_all(session, topic, "abcd", persistent=False)
        assert bodies(take(plain, 4)) == list("abcd")
    transacted = connection.session("transacted")
    careful = transacted.consumer(topic)
    send_all(session, topic, "ab", persistent=False)
    with pytest.raises(waypost.ResourceAllocation):
        session.send(topic, "c", persistent=False)
    take(careful)
    transacted.rollback()
    assert bodies(take(careful, 2)) == ["a", "b"]


def test_a_direct_subscriber_loses_what_overflows_and_is_told(server, session):
    """EXT-20"""
    topic = Topic(server.topic(max_depth=2, when_full="fail"))
    direct = session.consumer(topic, direct=True, prefetch=5)
    sent = sum(len(session.send_batch(topic, [bytes(100_000)] * 20)) for _ in range(3))
    got = []
    wait_until(lambda: got.extend(drain(direct)) or len(got) + direct.missed == sent)
    assert direct.missed > 0
    session.consumer(topic, prefetch=0)
    send_all(session, topic, "ab")
    with pytest.raises(waypost.ResourceAllocation):
        session.send(topic, "c")
