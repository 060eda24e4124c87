"""A queue that keeps its consumed messages."""

import json
import time

from tests.console.driving import bodies, browse, status
from tests.support import stored
from tests.support.clients import take
from tests.support.waiting import wait_until
from tests.timeline.tracing import steps_when


def kept(server, queue):
    return bodies(server, queue, kind="consumed")


def test_every_way_of_acknowledging_keeps_it_whole(server, connection, session):
    queue, large = server.queue(keep_consumed_ms="1h"), "x" * 50_000
    session.send_batch(queue, ["client", "rejected", "transacted"], group="g")
    session.send(queue, large, ttl=600)
    with session.consumer(queue, prefetch=0) as consumer:
        consumer.receive(20).acknowledge()
        consumer.receive(20).reject()
    working = connection.session("transacted")
    with working.consumer(queue, prefetch=0) as consumer:
        consumer.receive(20)
        working.commit()
    server.api("POST", f"leases/{server.api('POST', f'receive/{queue}')['receipt']}/ack")
    assert kept(server, queue) == ["client", "transacted", large]
    assert (status(server, queue)["depth"], status(server, queue)["bytes"]) == (0, 0)


def test_a_range_is_replayed_by_when_it_was_consumed(server, session):
    queue = server.queue(keep_consumed_ms="1h")
    sent = session.send_batch(queue, list("abcde"))
    taken = take(consumer := session.consumer(queue), 5)
    for number in (3, 0, 2, 1):
        taken[number].acknowledge()
        time.sleep(0.003)  # so that no two are consumed in one millisecond
    times = {each["body"]: each["consumed_ms"] for each in browse(server, queue, kind="consumed")}
    chosen = {"action": "replay", "since_ms": times["a"], "until_ms": times["c"]}
    assert server.api("POST", f"repair/{queue}", chosen, kind="consumed")["changed"] == 2
    assert [(each.body, each.id) for each in take(consumer, 2)] == [
        ("a", sent[0].id),
        ("c", sent[2].id),
    ]
    steps_when(server, sent[0].id, "sent routed delivered acknowledged replayed delivered")

    server.cli("repair", "replay", f"consumed://{queue}", "--text", "d", "--yes")
    assert consumer.receive(20).body == "d"
    assert "consumed://" in server.cli("repair", "replay", queue, "--yes", check=False).stderr
    reader = server.login(grants={queue: ["browse", "consume", "repair"]})
    assert (
        server.cli(
            "repair", "replay", f"consumed://{queue}", "--yes", login=reader, check=False
        ).returncode
        == 4
    )
    listed = server.cli("browse", f"consumed://{queue}", "--json", login=reader).stdout
    assert [each["body"] for each in json.loads(listed)] == ["b"]


def test_replays_do_not_multiply_and_nothing_expires_on_the_way_back(server, session):
    queue, other = server.queue(keep_consumed_ms="1h"), server.queue()
    consumer, sent = session.consumer(queue), session.send(queue, "x", ttl=1)
    consumer.receive(20).acknowledge()
    wait_until(lambda: time.time() > sent.expiration)
    for _ in range(2):
        replayed = server.api("POST", f"repair/{queue}", {"action": "replay"}, kind="consumed")
        assert replayed["changed"] == 1
        consumer.receive(20).acknowledge()

    consumer.close()
    session.send(queue, "y", ttl=1)
    (late := session.consumer(queue).receive(20)).acknowledge()
    wait_until(lambda: time.time() > late.expiration)
    server.api("POST", f"repair/{queue}", {"action": "copy", "to": other}, kind="consumed")
    edit = {"ticket": browse(server, queue, kind="consumed")[1]["ticket"], "to": other}
    server.api("POST", f"resend/{queue}", edit | {"changes": {"body": "z"}}, kind="consumed")
    assert [each.body for each in take(session.consumer(other), 3)] == ["x", "y", "z"]
    assert kept(server, queue) == ["x", "y"]
    assert server.cli("pause", f"consumed://{queue}", check=False).returncode


def test_they_go_in_time_when_the_setting_does_and_with_the_queue(server, session):
    brief, switched, deleted = (
        server.queue(keep_consumed_ms=span) for span in ("1500ms", "1h", "1h")
    )
    client, keys = stored.store_of(server, deleted)
    before = set(client.scan_iter(keys.prefix + "[qk]*"))
    for queue in (switched, deleted, brief):
        session.send_batch(queue, ["a", "b", "c" * 9000])
        with session.consumer(queue) as consumer:
            for message in take(consumer, 3)[::2]:
                message.acknowledge()
        assert len(kept(server, queue)) == 2
    session.close()
    server.api("PATCH", f"queues/{switched}", {"keep_consumed_ms": 0})
    wait_until(lambda: kept(server, brief) == kept(server, switched) == [])
    assert bodies(server, brief) == ["b"]  # which shared their entry
    assert not server.http.get(f"/api/v1/status/EXPIRED.{brief}").is_success

    for queue in (brief, switched, deleted):
        server.api("DELETE", f"queues/{queue}", force=True)
    job = next(each for each in server.api("GET", "jobs") if each["subject"] == deleted)
    server.api("POST", f"jobs/{job['id']}/undo")
    assert len(kept(server, deleted)) == 2
    server.api("DELETE", f"queues/{deleted}", force=True)
    for job in server.api("GET", "jobs"):
        if job["undo_until"] and job["subject"] in (brief, switched, deleted):
            server.api("POST", f"jobs/{job['id']}/erase")
    wait_until(lambda: set(client.scan_iter(keys.prefix + "[qk]*")) <= before)
