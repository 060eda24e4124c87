"""A group or an exclusive queue stays in order while it passes from one consumer to another."""

import pytest

from tests.console.driving import status
from tests.engine.raw import Raw
from tests.sharing.acts import numbered
from tests.support import stored
from tests.support.clients import bodies, drain, take
from waypost import Queue
from waypost.wire import frames

WAYS = pytest.mark.parametrize("way", ["group", "exclusive"])


def ordered_queue(server, session, way, count, **settings):
    queue = server.queue(exclusive=way == "exclusive", **settings)
    session.send_batch(queue, numbered(count), group="g" if way == "group" else None)
    return queue


@WAYS
@pytest.mark.parametrize("ending", ["close", "acknowledge"])
def test_a_standby_waits_for_what_a_closed_consumer_was_handed(
    server, session, session_of, way, ending
):
    """EXT-1, EXT-2, ACK-9"""
    queue, first = ordered_queue(server, session, way, 3), session_of(server, ack="client")
    consumer = first.consumer(queue)
    message = take(consumer)
    standby = session.consumer(queue)
    consumer.close()
    assert standby.receive(timeout=0) is None
    (first.close if ending == "close" else message.acknowledge)()
    expected = numbered(3) if ending == "close" else ["1", "2"]
    assert bodies(take(standby, len(expected))) == expected


@WAYS
def test_a_rest_lease_holds_the_order(server, session, way):
    """EXT-2"""
    queue = ordered_queue(server, session, way, 2, redelivery_delay_ms=300)

    def receive(wait):
        return server.api("POST", f"receive/{queue}", wait=wait)

    first = receive(0)
    assert receive(0) is None
    for _ in range(2):  # The second time it backs off, and nothing passes it meanwhile.
        server.api("POST", f"leases/{first['receipt']}/nack")
        first = receive(20)
        assert first["body"] == "0"
    server.api("POST", f"leases/{first['receipt']}/ack")
    assert (first["deliveries"], receive(20)["body"]) == (3, "1")


def test_other_groups_pass_one_that_waits(server, session):
    """EXT-2"""
    queue = ordered_queue(server, session, "group", 2)
    session.send(queue, "other", group="h")
    assert [server.api("POST", f"receive/{queue}")["body"] for _ in range(2)] == ["0", "other"]


def test_status_names_the_consumer_that_stands_by(server, session):
    """EXT-1"""
    queue = server.queue()
    plain = session.consumer(Queue(queue), selector="plain IS NULL")
    with Raw(server) as exclusive:
        spec = frames.ConsumerSpec(Queue(queue), exclusive=True)
        assert isinstance(exclusive.ask(frames.Subscribe(1, 1, spec)), frames.Done)
        session.send(queue, "for the exclusive one")
        assert drain(plain) == []
        readers = status(server, queue)["readers"]
        assert [(bool(each["selector"]), each["standby"]) for each in readers] == [
            (True, True),
            (False, False),
        ]


def test_a_freed_group_reaches_a_consumer_that_had_passed_over_it(server, session, session_of):
    """EXT-3: whether it has few messages or more than are listed in one step."""
    for count in (3, 1200):
        queue, owner = server.queue(), session_of(server, ack="client")
        session.send(queue, "last", group="g", properties={"JMSXGroupSeq": -1})
        closing = take(owner.consumer(queue, prefetch=0))
        session.send_batch(queue, numbered(count), group="g")
        other = session.consumer(queue)
        assert other.receive(timeout=0) is None
        closing.acknowledge()
        assert bodies(take(other, count)) == numbered(count)


def test_only_the_latest_idle_groups_are_remembered(server, session, session_of):
    """EXT-2"""
    redis, keys = stored.store_of(server, queue := server.queue())
    owner = session_of(server, ack="individual")
    consumer = owner.consumer(queue, prefetch=0)
    session.send(queue, "held", group="busy")
    take(consumer)
    passing = session_of(server, ack="transacted")
    others = passing.consumer(queue)
    for start in range(0, 11_000, 1000):
        for number in range(start, start + 1000):
            passing.send(queue, "once", group=f"g{number}")
        passing.commit()
        take(others, 1000)
        passing.commit()
    uid = server.api("GET", f"queues/{queue}")["uid"]
    assert redis.hlen(keys.of_index(f"q{uid}", "groups")) == 10_000 + 1
    for group in ("busy", "g0", "g10999"):
        session.send(queue, group, group=group, properties={"late": True})
    assert take(consumer).body == "busy"
