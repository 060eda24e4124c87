"""Purging, undoing, moving, copying, retrying, exporting and importing."""

import os
import signal
import sqlite3
from contextlib import closing

import httpx
import pytest

import waypost
from tests.console.driving import bodies, browse, connect, fill, status
from tests.support.waiting import wait_until
from waypost.model.values import Char, Float, Long


def numbered(count):
    return [str(number) for number in range(count)]


def repair(server, name, action, **options):
    return server.api("POST", f"repair/{name}", {"action": action, **options})


def test_a_purge_can_be_undone_with_order_and_delays_restored(server):
    queue = server.queue()
    fill(server, queue, numbered(2300))
    fill(server, queue, ["urgent"], priority=9)
    fill(server, queue, ["tomorrow"], delay=86400)
    assert server.api("POST", f"purge/{queue}", dry_run=True)["count"] == 2302
    job = server.api("POST", f"purge/{queue}")
    assert (job["status"], job["changed"], status(server, queue)["depth"]) == ("done", 2302, 0)
    fill(server, queue, ["later"])
    assert server.api("POST", f"jobs/{job['id']}/undo", wait=60)["changed"] == 2302
    assert bodies(server, queue, state="ready") == ["urgent", *numbered(2300), "later"]
    assert bodies(server, queue, state="delayed") == ["tomorrow"]
    assert server.http.post(f"/api/v1/jobs/{job['id']}/undo").status_code == 409
    done = [entry["action"] for entry in server.api("GET", "audit", kind="queue", name=queue)]
    assert done[:5] == ["export", "export", "undo", "purge", "start purge"]


def test_only_the_chosen_messages_are_touched(server):
    queue, other = server.queue(), server.queue()
    for colour in ("red", "blue"):
        fill(server, queue, [f"{colour} {n}" for n in range(3)], properties={"colour": colour})
    assert repair(server, queue, "delete", tickets=[])["changed"] == 0
    repair(server, queue, "copy", to=other, text="1")
    repair(
        server, queue, "move", to=f"queue://{other}", tickets=[browse(server, queue)[0]["ticket"]]
    )
    job = server.api("POST", f"purge/{queue}", selector="colour = 'blue'", for_good=True)
    assert (job["changed"], job["undo_until"]) == (3, None)
    assert bodies(server, queue) == ["red 1", "red 2"]
    assert bodies(server, other) == ["red 1", "blue 1", "red 0"]


def test_a_copy_into_the_same_queue_ends(server):
    queue = server.queue()
    fill(server, queue, numbered(1200))
    repair(server, queue, "copy", to=queue)
    assert bodies(server, queue) == numbered(1200) * 2


def test_a_move_into_a_full_queue_stops_and_loses_nothing(server):
    source, target = server.queue(), server.queue(max_depth=3, when_full="fail")
    fill(server, source, numbered(5))
    job = server.http.post(f"/api/v1/repair/{source}", json={"action": "move", "to": target}).json()
    assert (job["status"], job["changed"]) == ("failed", 3)
    assert "is full" in job["message"]
    assert bodies(server, target) + bodies(server, source) == numbered(5)


def test_a_message_is_not_moved_to_where_nothing_would_keep_it(server):
    source, topic = server.queue(), server.topic()
    fill(server, source, ["only copy"], properties={"colour": "red"})
    edit = {"ticket": browse(server, source)[0]["ticket"], "to": topic}

    def assert_refused():
        for route, body in (("repair", {"action": "move", "to": topic}), ("resend", edit)):
            refused = server.http.post(f"/api/v1/{route}/{source}", json=body)
            assert refused.status_code == 409
            assert "would keep" in refused.json()["message"]
        assert bodies(server, source) == ["only copy"]

    assert_refused()
    server.queue(subscribes_to=[{"name": topic, "selector": "colour = 'blue'"}])
    assert_refused()
    red = server.queue(subscribes_to=[{"name": topic, "selector": "colour = 'red'"}])
    repair(server, source, "move", to=topic)
    assert (bodies(server, source), bodies(server, red)) == ([], ["only copy"])


@pytest.mark.parametrize("part", ["id", "correlation_id", "text", "origin", "cause"])
def test_an_empty_filter_does_not_choose_every_message(server, part):
    """As when a script passes a variable that is not set."""
    queue = server.queue()
    fill(server, queue, ["kept"])
    refused = server.http.post(f"/api/v1/purge/{queue}", params={part: "", "for_good": True})
    assert (refused.status_code, list(refused.json().get("fields", ()))) == (400, [part])
    assert bodies(server, queue) == ["kept"]


@pytest.mark.parametrize("changes", [r'{"\ud800": 1}', r'{"body_base64": "\ud800"}'])
def test_half_a_character_in_an_edit_is_refused(server, changes):
    queue = server.queue()
    fill(server, queue, ["kept"])
    edit = f'{{"ticket": "{browse(server, queue)[0]["ticket"]}", "changes": {changes}}}'
    refused = server.http.post(
        f"/api/v1/resend/{queue}", content=edit, headers={"Content-Type": "application/json"}
    )
    assert refused.status_code == 400


def test_an_export_is_broken_off_when_its_right_is_revoked(server):
    queue = server.queue()
    fill(server, queue, ["x" * 1_000_000] * 40)  # more than the sockets between can hold
    login = server.login(grants={queue: ["browse", "lookup"]})
    with server.client(login).stream("GET", f"/api/v1/export-messages/{queue}", timeout=15) as got:
        pieces = got.iter_bytes()
        next(pieces)
        server.api("DELETE", f"users/{login.auth[0]}")
        with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
            list(pieces)
    server.api("POST", f"purge/{queue}", for_good=True)


def test_moving_takes_the_rights_to_do_it_by_hand(server):
    source, target = server.queue(), server.queue()
    fill(server, source, ["secret"])
    move = {"action": "move", "to": f"queue://{target}", "kind": "queue"}
    for grants in (
        {source: ["repair"], target: ["send"]},
        {source: ["repair", "consume"], target: ["consume"]},
    ):
        client = server.client(server.login(grants=grants))
        assert client.post(f"/api/v1/repair/{source}", json=move).status_code == 403
    guess = {"kind": "queue", "text": "sec", "dry_run": True}
    assert client.post(f"/api/v1/purge/{source}", json=guess).status_code == 403
    assert bodies(server, source) == ["secret"]


def test_a_retry_goes_only_to_the_subscription_that_failed(server):
    """EXT-17"""
    topic = server.topic()
    with connect(server, client_id=topic) as connection:
        session = connection.session(ack="individual")
        good, bad = (
            session.consumer(waypost.Topic(topic), subscription=n) for n in ("good", "bad")
        )
        for body in ("a", "b"):
            session.send(waypost.Topic(topic), body)
            good.receive(timeout=20).acknowledge()
            bad.receive(timeout=20).reject("Timeout")
        dead = f"DLQ.{topic}"
        (cause,) = server.api("GET", f"causes/{dead}")["causes"]
        edit = {"ticket": browse(server, dead)[0]["ticket"], "changes": {"body": "A"}}
        server.api("POST", f"resend/{dead}", edit)
        assert (
            repair(server, dead, "retry", origin=cause["origin"], cause=cause["cause"])["changed"]
            == 1
        )
        again = [bad.receive(timeout=20) for _ in "ab"]
        assert [(each.body, dict(each.properties)) for each in again] == [("A", {}), ("b", {})]
        assert good.receive(timeout=0) is None


def test_a_retry_finds_a_queue_that_was_renamed(server):
    old = server.queue()
    with connect(server) as connection:
        session = connection.session(ack="individual")
        session.send(waypost.Queue(old), "again")
        consumer = session.consumer(waypost.Queue(old))
        consumer.receive(timeout=20).reject("Timeout")
        server.api("PATCH", f"queues/{old}", {"name": f"{old}-renamed"})
        assert repair(server, f"DLQ.{old}", "retry")["changed"] == 1
        assert consumer.receive(timeout=20).body == "again"


def test_a_stretch_of_history_is_copied_to_a_queue(server):
    """EXT-16"""
    topic, queue = server.topic(retain_count=10), server.queue()
    for body in ("before", "within", "after"):
        server.http.post(f"/api/v1/send/{topic}", content=body)
    stored_ms = int(browse(server, topic)[1]["ticket"][1:14])
    repair(server, topic, "copy", to=queue, since_ms=stored_ms, until_ms=stored_ms)
    assert bodies(server, queue) == ["within"]


def test_an_export_imports_without_loss(server):
    queue = server.queue()
    properties = {"long": Long(1), "float": Float(1.1), "nothing": None}
    fill(
        server,
        queue,
        ["é\r\n\u2028\ud800", b"\x00", {"c": Char("x")}, [b"1"], {"a": {}}, None],
        properties=properties,
    )
    fill(server, queue, ["once"], duplicate_id="seen", ttl=3600, priority=1, correlation_id="c")
    fill(server, queue, ["tomorrow"], delay=86400)
    exported = server.http.get(f"/api/v1/export-messages/{queue}").content
    assert exported.count(b"\n") == 8
    saved = exported.decode().replace("\n", "\r\n\r\n")
    for content in (exported, saved.encode("utf-8-sig"), saved.encode("utf-16")):
        server.api("POST", f"purge/{queue}", for_good=True)
        server.http.post(f"/api/v1/import-messages/{queue}", content=content, params={"wait": 60})
        assert server.http.get(f"/api/v1/export-messages/{queue}").content == exported


@pytest.mark.parametrize(
    "line", [b'{"priority": "high"}', b'{"body": "\xff"}', b'{"id": "7"}', b"{"]
)
def test_a_bad_line_is_named_and_nothing_is_imported(server, line):
    queue = server.queue()
    content = b'{"body": "fine"}\n' * 1001 + line
    refused = server.http.post(f"/api/v1/import-messages/{queue}", content=content)
    assert refused.json()["message"].startswith("Line 1002")
    assert status(server, queue)["depth"] == 0


def stalled(server, action, count=3000):
    """A job that Celery has taken, and that waits in mid-step for room in its target."""
    source, target = server.queue(), server.queue(max_depth=1500)
    fill(server, source, numbered(count))
    job = repair(server, source, action, to=target, wait=0)
    wait_until(lambda: status(server, target)["depth"] == 1500)
    return source, target, job["id"]


def test_a_cancelled_job_stops_after_its_step(server):
    source, target, job = stalled(server, "move")
    assert server.api("POST", f"jobs/{job}/cancel")["status"] == "running"
    server.api("PATCH", f"queues/{target}", {"max_depth": 0})
    ended = server.api("GET", f"jobs/{job}", wait=60)
    assert (ended["status"], ended["changed"]) == ("cancelled", 2000)
    assert bodies(server, target) + bodies(server, source) == numbered(3000)


def test_jobs_survive_a_killed_worker(make_server):
    server = make_server().start()
    started = {action: stalled(server, action) for action in ("move", "copy")}
    server.crash("worker")
    for _, target, _ in started.values():
        server.api("PATCH", f"queues/{target}", {"max_depth": 0})
    for action, (source, target, job) in started.items():
        ended = server.api("GET", f"jobs/{job}", wait=50)
        assert (ended["status"], ended["changed"]) == ("done", 3000)
        assert bodies(server, target) == numbered(3000)
        assert bodies(server, source) == (numbered(3000) if action == "copy" else [])


def test_a_purge_that_waited_out_its_undo_time_deletes_nothing(make_server):
    server = make_server().start()
    queue = server.queue()
    fill(server, queue, numbered(1200))
    with closing(sqlite3.connect(next(server.data_dir.glob("*.sqlite3")), timeout=60)) as db:
        with db:  # so that the worker is not stopped while it holds the lock
            db.execute("BEGIN IMMEDIATE")
            os.kill(server.pid("worker"), signal.SIGSTOP)
        job = server.api("POST", f"purge/{queue}", wait=0)
        with db:
            db.execute("UPDATE messaging_job SET undo_until = created_at")
    os.kill(server.pid("worker"), signal.SIGCONT)
    ended = server.api("GET", f"jobs/{job['id']}", wait=50)
    assert (ended["status"], status(server, queue)["depth"]) == ("failed", 1200)
    assert "undo" in ended["error"]


def test_deleting_for_good_frees_a_full_redis_without_celery(spoolless):
    server = spoolless("16mb")
    queue = server.queue()
    os.kill(server.pid("worker"), signal.SIGSTOP)
    with pytest.raises(waypost.JMSError, match="full"):
        fill(server, queue, ["x" * 200] * 200_000)
    depth = status(server, queue)["depth"]
    job = server.api("POST", f"purge/{queue}", text="x", for_good=True)
    assert (job["status"], job["changed"]) == ("done", depth)
    assert depth > 10_000
    wait_until(lambda: not server.api("GET", "health")["storage"]["refusal"])
    fill(server, queue, ["x" * 200] * 5000)
    assert status(server, queue)["depth"] == 5000
