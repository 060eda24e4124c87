"""The QUEUE and BROWSE rules."""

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
from tests.support.waiting import wait_until


@pytest.fixture(params=["queue", "subscription"])
def backlog(request, session):
    """A destination that keeps messages, and the options that consume them."""
    destination = request.getfixturevalue("queue" if request.param == "queue" else "topic")
    options = {} if request.param == "queue" else {"subscription": destination.name, "shared": True}
    session.consumer(destination, **options).close()
    return destination, options


def test_a_message_waits_and_has_one_holder(client, session, queue):
    """QUEUE-1"""
    session.send(queue, "x")
    holder = client.session("client")
    message = take(holder.consumer(queue))
    other = session.consumer(queue)
    assert drain(other) == []
    message.acknowledge()
    holder.close()
    assert drain(other) == []


def test_unselected_messages_block_nothing(session, queue):
    """QUEUE-2"""
    for number, colour in enumerate(["red", "red", "blue", "red"]):
        session.send(queue, str(number), properties={"colour": colour})
    assert drain(session.consumer(queue, selector="colour = 'blue'")) == ["2"]
    assert drain(session.consumer(queue)) == ["0", "1", "3"]


def test_consumers_take_turns(session, queue):
    """QUEUE-2"""
    consumers = [session.consumer(queue) for _ in range(3)]
    send_all(session, queue, "abcdef")
    assert sorted(bodies(take(consumer, 2)) for consumer in consumers) == [
        ["a", "d"],
        ["b", "e"],
        ["c", "f"],
    ]


def test_one_sessions_sends_keep_their_order(session, backlog):
    """QUEUE-3"""
    destination, options = backlog
    values = [str(number) for number in range(120)]
    for value in values[:60]:
        session.send_async(destination, value)
    session.send_batch(destination, values[60:])
    assert bodies(take(session.consumer(destination, prefetch=7, **options), 120)) == values


def test_higher_priority_goes_first(session, backlog):
    """QUEUE-4"""
    destination, options = backlog
    for body in ["4a", "0a", "9a", "4b", "5a", "9b"]:
        session.send(destination, body, priority=int(body[0]))
    assert drain(session.consumer(destination, **options)) == ["9a", "9b", "5a", "4a", "4b", "0a"]


def test_an_expired_message_is_never_handed_over(session, backlog):
    """QUEUE-6: neither from the broker nor from the prefetch buffer."""
    destination, options = backlog
    stale = session.send(destination, "stale in the broker", ttl=0.01)
    wait_until(lambda: time.time() > stale.expiration + 0.002)
    consumer = session.consumer(destination, **options)
    stale = session.send(destination, "stale in the buffer", ttl=0.15)
    session.send(destination, "fresh", ttl=600)
    wait_until(lambda: time.time() > stale.expiration)
    assert drain(consumer) == ["fresh"]


def test_times_count_from_the_send_not_the_commit(connection, queue):
    """QUEUE-6, QUEUE-7"""
    session = connection.session("transacted")
    session.send(queue, "expires", ttl=0.05)
    delayed = session.send(queue, "due", delay=0.06)
    wait_until(lambda: time.time() > delayed.delivery_time + 0.002)
    session.commit()
    message = take(session.consumer(queue))
    assert (message.body, message.delivery_time) == ("due", delayed.delivery_time)


def test_a_delayed_message_is_hidden_and_blocks_nothing(session, backlog):
    """QUEUE-7"""
    destination, options = backlog
    consumer = session.consumer(destination, **options)
    session.send(destination, "in an hour", delay=3600)
    session.send(destination, "at once")
    assert take(consumer).body == "at once"
    session.send(destination, "expires while hidden", delay=0.1, ttl=0.05)
    session.send(destination, "soon", delay=0.2)
    message = take(consumer)
    assert message.body == "soon"
    assert time.time() >= message.delivery_time
    assert drain(consumer) == []


def test_a_returned_message_regains_its_place(client, session, backlog):
    """QUEUE-8"""
    destination, options = backlog
    send_all(session, destination, "abc")
    with client.session("client") as holder:
        take(holder.consumer(destination, prefetch=0, **options))
        session.send(destination, "urgent", priority=9)
    assert drain(session.consumer(destination, **options)) == ["urgent", "a", "b", "c"]


@pytest.mark.parametrize("prefetch", [0, 10])
def test_receive_waits_as_told(client, session, queue, prefetch):
    """QUEUE-9"""
    consumer = client.session().consumer(queue, prefetch=prefetch)
    assert consumer.receive(timeout=0) is None
    assert consumer.receive(timeout=0.05) is None
    session.send(queue, "ready")
    assert consumer.receive(timeout=0).body == "ready"
    waiting = in_thread(consumer.receive)
    assert still_running(waiting)
    session.send(queue, "awaited")
    assert waiting.result(PATIENCE).body == "awaited"


def test_browsing_lists_in_delivery_order_and_changes_nothing(session, queue):
    """BROWSE-1"""
    values = [str(number) for number in range(700)]
    session.send_batch(queue, values)
    session.send(queue, "urgent", priority=8, properties={"flag": True})
    assert bodies(session.browse(queue)) == ["urgent", *values]
    assert bodies(session.browse(queue, "flag")) == ["urgent"]
    with pytest.raises(waypost.InvalidSelector):
        session.browse(queue, "flag =")
    first = take(session.consumer(queue, prefetch=1))
    assert (first.body, first.delivery_count) == ("urgent", 1)


def test_browsing_omits_what_cannot_be_delivered(client, session, queue):
    """BROWSE-2"""
    send_all(session, queue, ["held", "waiting"])
    session.send(queue, "delayed", delay=3600)
    client.session("transacted").send(queue, "uncommitted")
    take(client.session("client").consumer(queue, prefetch=0))
    expired = session.send(queue, "expired", ttl=0.01)
    wait_until(lambda: time.time() > expired.expiration + 0.002)
    assert bodies(client.session(start=False).browse(queue)) == ["waiting"]


def test_each_enumeration_starts_afresh(sync_client, queue):
    """BROWSE-2"""
    session = sync_client.session()
    browser = session.browse(queue)
    session.send(queue, "a")
    assert bodies(browser) == ["a"]
    session.send(queue, "b")
    assert bodies(browser) == ["a", "b"]
