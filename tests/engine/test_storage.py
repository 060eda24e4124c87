"""What Redis holds, and which Redis Waypost will use."""

import shutil

import pytest

from messaging.engine.sending import capacity
from messaging.model.storage import Memory, Usage
from messaging.store import keys
from tests.support import stored
from tests.support.clients import bodies, take
from tests.support.waiting import wait_until
from waypost import Queue, ResourceAllocation, Topic


def message_keys(redis):
    """The keys that hold anything about single messages, but for their timelines."""
    names = {name.decode() for name in redis.scan_iter("waypost:{0}:*")}
    names -= {
        keys.HOME.state,
        keys.HOME.nodes,
        keys.HOME.directory,
        keys.HOME.changes,
        keys.HOME.lanes,
        keys.HOME.timers,
        keys.HOME.timeline,
        keys.HOME.volumes,
        keys.HOME.volume_bytes,
    }
    return {name for name in names if redis.type(name) != b"stream" or redis.xlen(name)}


def erase_what_was_deleted(server):
    for job in server.api("GET", "jobs"):
        if job["undo_until"]:
            server.api("POST", f"jobs/{job['id']}/erase")


def test_a_topic_message_is_stored_once_and_nothing_is_left_behind(make_server, client_of):
    server = make_server().start()
    client, redis = client_of(server), stored.client_of(server)
    topic = Topic(server.topic())
    queue = Queue(server.queue(last_value_property="key", redelivery_delay_ms=0))
    connection = client.connect(client_id="tidy")
    session = connection.session("client")
    for number in range(10):
        session.consumer(topic, subscription=f"s{number}").close()
    before = redis.info()["used_memory"]

    session.send_batch(topic, [bytes(3000)] * 500 + [bytes(10_000)] * 100)
    payload = 500 * 3000 + 100 * 10_000
    assert payload < redis.info()["used_memory"] - before < 2.5 * payload

    for number in range(8):
        with session.consumer(topic, subscription=f"s{number}") as consumer:
            take(consumer, 600)[-1].acknowledge()
    session.unsubscribe("s8")
    session.unsubscribe("s9")
    erase_what_was_deleted(server)
    extras = {"JMSXGroupID": "g", "key": "k"}
    session.send(queue, "replaced", properties=extras, ttl=3600)
    session.send(queue, bytes(10_000), properties=extras, ttl=3600, delay=0.05)
    consumer = session.consumer(queue)
    take(consumer)
    session.recover()
    take(consumer).acknowledge()
    temporary = session.temporary_queue()
    session.send(temporary, "never read")
    connection.close()

    def left():  # A lane's short lists of its topics and its freed groups go only with it.
        return {key for key in message_keys(redis) if not key.endswith((":sources", ":freed"))}

    wait_until(lambda: not left(), message=left)
    assert {counts.bytes for counts in stored.lane_counts(redis).values()} == {0}

    session = client.session()
    session.send(queue, "doomed", properties={"_AMQ_DUPL_ID": "once"})
    session.close()
    assert server.http.delete(f"/api/v1/queues/{queue.name}").status_code == 409
    server.api("DELETE", f"queues/{queue.name}", force=True)
    server.api("DELETE", f"topics/{topic.name}", force=True)
    erase_what_was_deleted(server)
    wait_until(lambda: not (message_keys(redis) or stored.lane_counts(redis)))


def test_an_unfit_redis_is_refused_by_name(make_server, make_redis, client_of):
    redis = make_redis(maxmemory_policy="allkeys-lru", appendfsync="everysec")
    server = make_server(WAYPOST_REDIS_URL=redis.url)
    refusal = server.refusal()
    assert 'maxmemory-policy is "allkeys-lru"' in refusal
    assert 'appendfsync is "everysec"' in refusal

    server.env["WAYPOST_ALLOW_WEAK_DURABILITY"] = "true"
    server.start()
    assert "everysec" in str(server.api("GET", "health"))
    server.stop()

    redis.client.hset(keys.HOME.state, "format", keys.FORMAT + 1)
    assert "newer Waypost" in server.refusal()
    redis.client.hset(keys.HOME.state, mapping={"format": keys.FORMAT, "registry": "another"})
    assert "another Waypost registry" in server.refusal()


def test_a_redis_that_comes_back_empty_is_noticed(make_server, make_redis, client_of):
    redis = make_redis()
    server = make_server(WAYPOST_REDIS_URL=redis.url).start()
    queue = Queue(server.queue())
    redis.kill()
    shutil.rmtree(redis.folder / "appendonlydir")
    redis.start()

    wait_until(lambda: "Redis is empty" in server.log(), message=server.log)
    assert not server.is_ready()
    server.kill()
    assert "WAYPOST_ACCEPT_EMPTY_STORE" in server.refusal()

    server.env["WAYPOST_ACCEPT_EMPTY_STORE"] = "true"
    session = client_of(server.start()).session()
    session.send(queue, "afresh")
    assert bodies(session.browse(queue)) == ["afresh"]


def test_a_nearly_full_disk_refuses_sends():
    guard = capacity.Capacity()
    used = Usage(Memory(100 << 20), 0, is_compacting=True)

    guard.record(used, 1 << 30, None, {})
    guard.take(1 << 20, 1, tuple)
    guard.record(used, 150 << 20, None, {})
    with pytest.raises(ResourceAllocation, match="disk is full: 150 MiB"):
        guard.take(1, 1, tuple)
