"""The EXT rules that decide who gets a message, and when."""

import time

import pytest

import waypost
from tests.support.clients import (
    PATIENCE,
    bodies,
    drain,
    in_thread,
    send_all,
    still_running,
    take,
)
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Queue, Topic


def test_an_exclusive_queue_has_one_active_consumer(server, client, session):
    """EXT-1"""
    queue, oldest = Queue(server.queue(exclusive=True)), client.session("client")
    first = oldest.consumer(queue, prefetch=1)
    second, third = session.consumer(queue), session.consumer(queue)
    send_all(session, queue, "abcd")
    assert (take(first).body, drain(second)) == ("a", [])
    oldest.close()
    assert (bodies(take(second, 4)), drain(third)) == (list("abcd"), [])


def test_a_group_sticks_to_its_consumer(session, queue):
    """EXT-2: more groups than ActiveMQ Classic remembers."""
    one, two = (session.consumer(queue, prefetch=5000) for _ in range(2))
    groups = [f"g{number}" for number in range(1100)]

    def send_round(order):
        messages = [waypost.Message(group, properties={"JMSXGroupID": group}) for group in order]
        session.send_batch(queue, messages)
        return drain(one), drain(two)

    before, after = send_round(groups), send_round(groups[::-1][1:] + groups[-1:])
    assert sorted(before[0] + before[1]) == sorted(groups)
    assert [set(each) for each in after] == [set(each) for each in before]


def test_a_group_moves_when_its_consumer_closes(client, session, queue):
    """EXT-2"""
    owner = client.session("client")
    first = owner.consumer(queue, prefetch=1)
    send_all(session, queue, "abc", group="g")
    take(first)
    second = session.consumer(queue)
    assert drain(second) == []
    owner.close()
    assert bodies(take(second, 3)) == list("abc")


def test_a_negative_sequence_frees_the_group_once_settled(connection, session, queue):
    """EXT-3"""
    owner = connection.session("client").consumer(queue, prefetch=0)
    session.send(queue, "first", group="g")
    take(owner).acknowledge()
    newcomer = session.consumer(queue)
    session.send(queue, "last", group="g", properties={"JMSXGroupSeq": -1})
    session.send(queue, "anew", group="g")
    assert drain(newcomer) == []
    last = take(owner)
    assert (last.body, drain(newcomer)) == ("last", [])
    last.acknowledge()
    assert take(newcomer).body == "anew"


def test_wildcards(session):
    """EXT-4, EXT-5"""
    root = unique("w")
    session.send(Topic(f"{root}.a"), "before")
    patterns = {".*": [".a", ".b"], ".>": ["", ".a", ".b", ".a.b"], ".*.b": [".a.b"]}
    consumers = {each: session.consumer(Topic(root + each)) for each in patterns}
    for suffix in ("", ".a", ".b", ".a.b", "x.a"):
        session.send(Topic(root + suffix), suffix)
    assert {each: drain(consumer) for each, consumer in consumers.items()} == patterns
    with pytest.raises(waypost.InvalidDestination):
        session.send(Topic(f"{root}.*"), "x")
    with pytest.raises(waypost.InvalidDestination):
        session.consumer(Topic(f"{root}.>.a"))


def test_redelivery_backs_off_and_keeps_order(server, connection):
    """EXT-8"""
    queue = Queue(server.queue(redelivery_delay_ms=100, redelivery_max_delay_ms=200))
    session = connection.session("client")
    send_all(session, queue, "ab")
    consumer = session.consumer(queue)
    take(consumer)
    session.recover()
    assert consumer.receive(timeout=0).body == "a"
    for count, least in [(3, 0.1), (4, 0.2), (5, 0.2)]:
        failed = time.time()
        session.recover()
        message = take(consumer)
        assert (message.body, message.delivery_count) == ("a", count)
        assert time.time() - failed >= least - 0.002
    assert take(consumer).body == "b"


def test_a_last_value_queue_replaces_what_waits(server, connection, session):
    """EXT-11"""
    queue = Queue(server.queue(last_value_property="key"))
    session.send(queue, "held", properties={"key": "a"})
    with connection.session("client") as holder:
        held = take(holder.consumer(queue, prefetch=0))
        for body, key in [("a1", "a"), ("b1", "b"), ("a2", "a")]:
            session.send(queue, body, properties={"key": key})
        send_all(session, queue, ["plain", "plain"])
        assert sorted(bodies(session.browse(queue))) == ["a2", "b1", "plain", "plain"]
        held.acknowledge()


def test_a_send_to_a_full_queue_waits_for_room(server, connection, session):
    """EXT-12: and acknowledgements on the same connection pass it."""
    queue = Queue(server.queue(max_depth=1))
    session.send(queue, "a")
    sending = in_thread(session.send, queue, "b")
    assert still_running(sending)
    consumer = connection.session("client").consumer(queue)
    take(consumer).acknowledge()
    sending.result(PATIENCE)
    assert take(consumer).body == "b"


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 1, "full_wait_ms": 50},
        {"max_depth": 1, "when_full": "fail"},
        {"max_bytes": 1500, "when_full": "fail"},
    ],
    ids=str,
)
def test_a_full_queue_refuses(server, session, settings):
    """EXT-12"""
    queue = Queue(server.queue(**settings))
    session.send(queue, "a" * 1000)
    with pytest.raises(waypost.ResourceAllocation, match=queue.name):
        session.send(queue, "b" * 1000)
    assert bodies(session.browse(queue)) == ["a" * 1000]


def test_a_full_queue_may_drop_its_oldest(server, session):
    """EXT-12"""
    queue = Queue(server.queue(max_depth=2, when_full="drop_oldest"))
    send_all(session, queue, "abcd")
    assert bodies(session.browse(queue)) == ["c", "d"]


@pytest.mark.parametrize(
    ("limits", "held"),
    [({"prefetch": 3}, 3), ({"prefetch": 0}, 0), ({"prefetch_bytes": 15_000}, 2)],
)
def test_prefetch_is_limited_by_the_factory(server, client, session, queue, limits, held):
    """EXT-13"""
    session.send_batch(queue, [bytes(10_000)] * 6)
    consumer = client.connect(server.factory(**limits)).session().consumer(queue)
    wait_until(lambda: len(list(session.browse(queue))) <= 6 - held)
    assert len(drain(session.consumer(queue))) == 6 - held
    assert len(drain(consumer)) == held


def test_many_requests_in_flight_on_one_connection(client, connection, session, queue):
    """EXT-21"""
    asking = [in_thread(connection.session().request, queue, str(n)) for n in range(8)]
    responder = client.session()
    for request in reversed(take(responder.consumer(queue), 8)):
        responder.reply(request, f"re: {request.body}")
    assert [each.result(PATIENCE).body for each in asking] == [f"re: {n}" for n in range(8)]
    with pytest.raises(waypost.RequestTimeout):
        session.request(queue, "unanswered", timeout=0.05)


@pytest.mark.parametrize(("kind", "persistent"), [(Queue, True), (Topic, True), (Topic, False)])
def test_a_paused_destination_accepts_and_holds(server, session, kind, persistent):
    """EXT-22"""
    destination = kind(getattr(server, kind.kind)())
    consumer = session.consumer(destination)
    server.api("PATCH", f"{kind.kind}s/{destination.name}", {"paused": True})
    session.send(destination, "x", persistent=persistent)
    assert drain(consumer) == []
    server.api("PATCH", f"{kind.kind}s/{destination.name}", {"paused": False})
    assert take(consumer).body == "x"
