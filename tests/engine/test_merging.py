"""Sends that are stored together, in bundles, behave as if each were alone."""

from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from messaging.model import lanes
from messaging.model.send import Send
from messaging.store import bundles, keys, reading
from tests.engine.in_process import in_engine, until
from tests.engine.raw import Raw, a_send
from tests.support import stored
from tests.support.clients import bodies, drain, take
from tests.support.waiting import wait_until
from waypost import Queue, Topic
from waypost.envelope import Envelope
from waypost.wire import frames
from waypost.wire.framing import pack


def log_of(server, queue):
    """A function that counts the stored entries and blobs, and their records."""
    redis = stored.client_of(server)
    lane = lanes.of_queue(server.api("GET", f"queues/{queue.name}")["uid"])
    return lambda: (
        redis.xlen(keys.HOME.log(lane)) + redis.xlen(keys.HOME.blobs),
        redis.hlen(keys.HOME.shares(lane)),
    )


@given(st.lists(st.sampled_from([1, 100, 4096]), min_size=1, max_size=300))
def test_bundles_keep_order_and_fit_a_ticket(sizes):
    payloads = [bytes([number % 256]) * size for number, size in enumerate(sizes)]
    bundled = bundles.split(payloads, sum(sizes))
    assert [payload for bundle in bundled for payload in bundle] == payloads
    assert all(0 < len(bundle) < 100 and sum(map(len, bundle)) <= 16_000 for bundle in bundled)


def test_an_entry_stays_for_its_last_message_and_no_longer(make_server, client_of):
    server = make_server().start()
    queue = Queue(server.queue())
    session, sent = client_of(server).session(), [f"{number:04}" * 250 for number in range(30)]
    log = log_of(server, queue)
    session.send_batch(queue, sent)
    assert log() == (3, 3)

    server.restart()  # so that all is read from Redis
    session = client_of(server).session("individual")
    with session.consumer(queue) as consumer:
        received = take(consumer, 30)
    assert bodies(received) == sent
    for message in received[:5] + received[6:]:
        message.acknowledge()
    assert log() == (1, 1)

    session.close()
    assert drain(client_of(server).session().consumer(queue)) == [sent[5]]
    wait_until(lambda: log() == (0, 0))


def test_a_deleted_message_is_restored_after_its_neighbours_have_gone(server, client):
    queue, session = Queue(server.queue()), client.session()
    session.send_batch(queue, ["first", "binned", "third"])
    job = server.api("POST", f"repair/{queue.name}", {"action": "delete", "text": "binned"})
    with session.consumer(queue) as consumer:
        assert drain(consumer) == ["first", "third"]
    server.api("POST", f"jobs/{job['id']}/undo")
    assert take(session.consumer(queue)).body == "binned"


def test_a_consumed_message_cannot_be_copied_out_of_its_neighbours_entry(server, client):
    queue, other, session = Queue(server.queue()), Queue(server.queue()), client.session("client")
    session.send_batch(queue, ["consumed", "waiting"])
    listed = [each["ticket"] for each in server.api("GET", f"browse/{queue.name}")["messages"]]
    with session.consumer(queue, prefetch=0) as consumer:
        take(consumer).acknowledge()
    server.api(
        "POST", f"repair/{queue.name}", {"action": "copy", "to": other.name, "tickets": listed}
    )
    assert bodies(session.browse(other)) == ["waiting"]


def answers(raw, last):
    """The refused sequences, once all up to `last` are answered."""
    refused = []
    while True:
        answer = raw.read()
        if isinstance(answer, frames.Refused):
            refused.append(answer.sequence)
        if answer.sequence == last:
            return refused


@pytest.mark.parametrize("odd", ["repeat", "other queue", "refused", "large", "delayed"])
def test_an_odd_send_among_plain_ones_disturbs_none(server, client, odd):
    queue, other = Queue(server.queue()), Queue(server.queue())
    middle, kept, elsewhere = {
        "repeat": (a_send(queue, 1, b"again"), [], []),
        "other queue": (a_send(other, 2, b"odd"), [], [b"odd"]),
        "refused": (a_send(queue, 2, b"odd", priority=10), [], []),
        "large": (a_send(queue, 2, bytes(5000)), [bytes(5000)], []),
        "delayed": (a_send(queue, 2, b"odd", deliver_ms=1 << 42), [], []),
    }[odd]
    with Raw(server) as raw:
        raw.write(a_send(queue, 1, b"before") + middle + a_send(queue, 3, b"after"))
        assert answers(raw, 3) == ([2] if odd == "refused" else [])
    session = client.session()
    assert bodies(session.browse(queue)) == [b"before", *kept, b"after"]
    assert bodies(session.browse(other)) == elsewhere


def test_priorities_in_one_bundle_reach_a_waiting_consumer_in_order(server, client):
    queue = Queue(server.queue())
    consumer, session = client.session().consumer(queue), client.session("transacted")
    for body, priority in (("low", 1), ("high", 8), ("lower", 0), ("high too", 8)):
        session.send(queue, body, priority=priority)
    session.commit()
    assert bodies(take(consumer, 4)) == ["high", "high too", "low", "lower"]


def test_the_oldest_of_a_bundle_is_dropped_first(server, client):
    queue, session = Queue(server.queue()), client.session("transacted")
    session.send(queue, "old", priority=1)
    session.send(queue, "newer", priority=9)
    session.commit()
    server.api("PATCH", f"queues/{queue.name}", {"max_depth": 2, "when_full": "drop_oldest"})
    client.session().send(queue, "newest")
    assert bodies(session.browse(queue)) == ["newer", "newest"]


def test_an_unawaited_acknowledgement_makes_room_for_the_next_send(server):
    queue = Queue(server.queue(max_depth=1, when_full="fail"))
    with Raw(server) as raw:
        raw.write(a_send(queue, 1))
        assert answers(raw, 1) == []
        tag = raw.receive_one(queue)
        raw.write(pack(frames.Acknowledge(0, [tag])) + a_send(queue, 2))
        assert answers(raw, 2) == []


def test_the_function_is_loaded_again_if_redis_loses_it(make_server, client_of):
    server = make_server().start()
    queue, session = Queue(server.queue()), client_of(server).session()
    session.send(queue, "before")
    stored.client_of(server).function_flush()
    session.send(queue, "after")
    assert bodies(session.browse(queue)) == ["before", "after"]


def test_a_topics_bundle_serves_subscriptions_and_replay_and_is_then_freed(make_server, client_of):
    server = make_server().start()
    topic, redis = Topic(server.topic(retain_ms=3_600_000)), stored.client_of(server)
    session, sent = client_of(server).session(), [f"{number:04}" * 250 for number in range(30)]
    session.consumer(topic, subscription="early", shared=True).close()
    session.send_batch(topic, sent)
    assert (redis.xlen(keys.HOME.blobs), redis.xlen(keys.HOME.log("s"))) == (2, 1)

    server.restart()  # so that all is read from Redis
    session = client_of(server).session()
    with session.consumer(topic, subscription="early", shared=True) as consumer:
        assert drain(consumer) == sent
    with session.consumer(topic, replay=True) as consumer:
        assert drain(consumer) == sent
    server.api("POST", f"repair/{topic.name}", {"action": "erase"})
    wait_until(lambda: not (redis.xlen(keys.HOME.blobs) or redis.hlen(keys.HOME.shares("s"))))


@in_engine
async def test_many_sessions_together_plan_only_so_much_in_one_turn_of_the_loop(engine):
    queue, outcomes = await engine.queue(), []
    batches = [[Envelope(f"ID:{s}.{n}", queue, 0) for n in range(500)] for s in range(100)]
    for stream, batch in enumerate(batches):
        engine.session.send(Send(batch, lambda _, error: outcomes.append(error)), stream)
    assert 0 < sum(batch[0].user is not None for batch in batches) < 50  # Planning stamps them.
    await until(lambda: len(outcomes) == 100)
    assert not any(outcomes)
    assert (await engine.counts(queue.name)).ready == 50_000


@in_engine
async def test_what_was_just_stored_is_dealt_to_several_consumers_without_a_read(engine):
    queue = await engine.queue()
    takers = [await engine.taker(queue) for _ in range(3)]
    with patch.object(reading, "payloads", wraps=reading.payloads) as reads:
        await engine.send(queue, *"abcd")
        await until(lambda: sum(len(each.given) for each in takers) == 4)
    assert reads.call_count == 0
