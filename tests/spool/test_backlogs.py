"""Backlogs larger than memory, with nothing set."""

import json

import pytest

import waypost
from messaging.store import keys
from tests.console.driving import browse, status
from tests.spool import backlog
from tests.spool.backlog import segments, wait_until_spooled
from tests.support import stored, tiny_spool
from tests.support.clients import take
from tests.support.waiting import wait_until
from waypost import Queue, Topic

MIB = 1 << 20


def spool_bytes(server):
    return server.api("GET", "health")["storage"]["spool"]["used_bytes"]


def finished(server, job):
    def state():
        found = server.api("GET", f"jobs/{job['id']}")
        return found["status"] != "running" and found

    return wait_until(state, 60)


def test_four_times_the_memory_is_taken_kept_and_drained_in_order(small, session_of):
    queue, count, redis = small.queue(), 120_000, stored.client_of(small)
    backlog.send(session_of(small), queue, range(count))
    assert "Sends are refused" not in small.log()
    small.restart()
    for name in redis.zrange(keys.HOME.segment_reviews, 0, -1):
        if not redis.hexists(
            keys.HOME.segments, name + b"#"
        ):  # Half written: it would wait minutes.
            redis.zadd(keys.HOME.segment_reviews, {name: 0})

    [counts] = stored.lane_counts(redis).values()
    records = [
        keys.HOME.parts,
        keys.HOME.segments,
        keys.HOME.segment_reviews,
        *redis.keys("*:shelves"),
    ]
    assert sum(redis.memory_usage(key, samples=0) for key in records) < 4 * counts.spooled
    assert counts.spooled > count * 3 // 4
    assert len(browse(small, queue, position=count - 3)) == 3

    consumer = session_of(small, ack="dups_ok").consumer(queue)
    assert backlog.receive(consumer, count) == list(range(count))
    consumer.close()
    wait_until(lambda: not (segments(small.data_dir / "spool") or spool_bytes(small)))
    assert redis.xlen(keys.HOME.blobs) == 0


@pytest.mark.parametrize("size", [1024, 100_000])
def test_a_body_is_on_disk_once_however_many_hold_it(small, session_of, size):
    """EXT-14, EXT-15, EXT-17"""
    session, topic, count = session_of(small), small.topic("VirtualTopic.news"), 30 * MIB // size
    queues = [small.queue(f"Consumer.{number}.{topic}") for number in range(3)]
    for number in range(3):
        session.consumer(Topic(topic), subscription=f"s{number}", shared=True).close()
    routed = small.queue()
    entrance = small.queue(forward_to=[f"topic://{topic}", f"queue://{routed}"])
    backlog.send(session, entrance, range(count), size)
    wait_until_spooled(small, routed)
    assert spool_bytes(small) < 1.25 * count * size

    session = session_of(small, ack="dups_ok")
    with session.consumer(Topic(topic), subscription="s1", shared=True) as consumer:
        assert backlog.receive(consumer, count, size) == list(range(count))
    for queue, destination in ((queues[2], Topic(topic)), (routed, Queue(routed))):
        with session.consumer(Queue(queue)) as consumer:
            assert take(consumer).destination == destination
            assert backlog.receive(consumer, count - 1, size) == list(range(1, count))


def test_a_purge_of_more_than_memory_can_be_undone_and_moved(small, session_of):
    source, target, count = small.queue(), small.queue(), 40_000
    backlog.send(session_of(small), source, range(count))
    purge = finished(small, small.api("POST", f"purge/{source}"))
    assert (purge["changed"], status(small, source)["depth"]) == (count, 0)
    assert finished(small, small.api("POST", f"jobs/{purge['id']}/undo"))["changed"] == count
    move = small.api("POST", f"repair/{source}", {"action": "move", "to": target})
    assert finished(small, move)["changed"] == count
    consumer = session_of(small, ack="dups_ok").consumer(target)
    assert backlog.receive(consumer, count) == list(range(count))


def test_a_consumer_that_waits_gets_an_undone_purge_in_order(small, session_of):
    queue, count = small.queue(), 30_000
    backlog.send(session_of(small), queue, range(count))
    purge = finished(small, small.api("POST", f"purge/{queue}"))
    consumer = session_of(small, ack="dups_ok").consumer(queue)
    assert consumer.receive(timeout=0) is None
    small.api("POST", f"jobs/{purge['id']}/undo", wait=0)
    assert backlog.receive(consumer, count) == list(range(count))


def test_a_history_larger_than_memory_is_replayed(small, session_of):
    """EXT-16"""
    topic, count = small.topic(retain_count=100_000), 400
    backlog.send(session_of(small), Topic(topic), range(count), 100_000)
    consumer = session_of(small).consumer(Topic(topic), replay=True)
    assert backlog.receive(consumer, count, 100_000) == list(range(count))


def test_a_deleted_queue_gives_its_disk_back(small, session_of):
    queue = small.queue()
    backlog.send(session_of(small), queue, range(30_000))
    wait_until_spooled(small, queue)
    small.api("DELETE", f"queues/{queue}", force=True)
    small.api("POST", f"jobs/{small.api('GET', 'jobs')[0]['id']}/erase")
    wait_until(lambda: not (segments(small.data_dir / "spool") or spool_bytes(small)))
    assert not stored.client_of(small).exists(keys.HOME.parts, keys.HOME.segments)


def test_operators_see_who_holds_what_and_the_time_left(small, session_of):
    session, queue, numbers = session_of(small), small.queue("forgotten"), iter(range(10**6))

    def time_left():
        backlog.send(session, queue, [next(numbers) for _ in range(200)])
        return small.api("GET", "health")["storage"]["seconds_left"]

    backlog.send(session, queue, range(30_000))
    wait_until(time_left, interval=0.2)
    wait_until_spooled(small, queue)
    [holder] = small.api("GET", "health")["holders"]
    assert holder["name"] == "forgotten"
    assert holder["spooled_bytes"] > holder["memory_bytes"]
    metrics = dict(
        line.rsplit(" ", 1)
        for line in small.http.get("/metrics").text.splitlines()
        if line[0] != "#"
    )
    labels = '{destination="forgotten",kind="queue",subscription=""}'
    assert float(metrics[f"waypost_spooled_bytes{labels}"]) > 15 * MIB
    assert float(metrics["waypost_spool_used_bytes"]) > 15 * MIB
    assert 0 < float(metrics["waypost_storage_seconds_left"]) < float("inf")
    found = {
        row["check"]: row["detail"] for row in json.loads(small.cli("doctor", "--json").stdout)
    }
    assert "left at the present rate. Most is held by: forgotten" in found["Room"]
    assert str(small.data_dir / "spool") in found["Spool"]


def test_a_redis_of_ones_own_never_spools_to_one_nodes_disk(spoolless, session_of):
    server = spoolless("16mb")
    with pytest.raises(waypost.ResourceAllocation, match="The broker is full"):
        backlog.send(session_of(server), server.queue(), range(20_000))
    assert not (server.data_dir / "spool").exists()


def test_the_tiny_spool_has_a_message_before_its_consumer_does(make_server, session_of):
    server = make_server(**{tiny_spool.VARIABLE: "1"}).start()
    session, queue = session_of(server), server.queue()
    session.send(queue, "passing through")
    assert take(session.consumer(queue)).body == "passing through"
    [counts] = stored.lane_counts(stored.client_of(server)).values()
    assert counts.spills > 0
