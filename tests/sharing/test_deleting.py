"""Deleting a destination takes no more than was agreed to, and can be undone."""

import os
import pty
import re
import subprocess
import sys

import pytest

import waypost
from tests.console.driving import address_of, status
from tests.sharing.acts import latest_job, numbered, refusal, subscriptions
from tests.support import stored
from tests.support.clients import bodies, drain, take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Queue, Topic


def undo(server, subject):
    return server.api("POST", f"jobs/{latest_job(server, subject)['id']}/undo")


def test_the_console_asks_again_when_more_have_come(server, session, console):
    queue = server.queue()
    session.send(queue, "first")
    page = f"{address_of(console, queue)}delete/"

    def confirm(question):
        return console.post(page, data=dict(re.findall(r'name="(\w+)" value="(\w+)"', question)))

    question = console.get(page).text
    assert "Delete it and 1 message" in question
    session.send_batch(queue, numbered(300))
    again = confirm(question)
    assert "Delete it and 301 messages" in again.text
    assert status(server, queue)["depth"] == 301
    assert confirm(again.text).status_code == 302

    undoing = re.search(r'formaction="(/jobs/\d+/undo/)"', console.get("/").text)[1]
    assert console.post(undoing).headers["location"] == page.removesuffix("delete/")
    assert drain(session.consumer(queue)) == ["first", *numbered(300)]


def test_the_command_line_asks_again_too(server, session):
    queue = server.queue()
    session.send(queue, "first")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "waypost.cli", "queue", "delete", queue, "--force"]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, env=server.client_env(), **streams) as deleting:

        def read_until(text):
            seen = ""
            while text not in seen:
                seen += os.read(ours, 1000).decode()

        read_until("its 1 message?")
        session.send(queue, "second")
        os.write(ours, b"y\n")
        read_until("its 2 messages?")
        os.write(ours, b"y\n")
        read_until("waypost job undo")
    os.close(ours)
    os.close(theirs)
    assert (deleting.returncode, latest_job(server, queue)["changed"]) == (0, 2)


def test_a_forced_prune_takes_only_what_its_diff_named(make_server, session_of):
    server = make_server().start()
    queue = server.queue()

    def prune(**options):
        params = {"format": "yaml", "prune": True, "force": True, **options}
        return server.http.post("/api/v1/apply", content="queues: [kept]", params=params)

    diff = prune(dry_run=True).json()
    session_of(server).send_batch(queue, numbered(300))
    refused = prune(expect=diff["fingerprint"])
    assert (refused.status_code, status(server, queue)["depth"]) == (409, 300)
    assert "holds 300 messages" in refused.json()["message"]
    assert prune(expect=prune(dry_run=True).json()["fingerprint"]).is_success
    assert undo(server, queue)["changed"] == 300


def test_a_deleted_queue_comes_back_whole_after_a_restart(make_server, session_of):
    server = make_server().start()
    queue = server.queue("orders", bind=["jms/orders"], max_depth=9, description="All orders")
    session = session_of(server)
    session.send(Queue(queue), "plain")
    session.send(Queue(queue), "x" * 10_000, priority=9)
    session.send(Queue(queue), "later", delay=3600)
    session.send(Queue(queue), "short-lived", ttl=1.5)
    before = server.api("GET", f"queues/{queue}")
    server.api("DELETE", f"queues/{queue}", force=True)
    server.restart()
    assert server.api("GET", "queues") == []  # Nor has anything expired into a queue of its own.
    assert undo(server, queue)["summary"] == "Restored 4 messages to orders."
    assert server.api("GET", f"queues/{queue}") == before
    session.send("jms/orders", "new")
    wait_until(lambda: status(server, "jms/orders")["expired"] == 1)
    assert drain(session.consumer("jms/orders")) == ["x" * 10_000, "plain", "new"]
    assert status(server, "jms/orders")["delayed"] == 1


def test_a_deleted_topic_comes_back_with_its_subscriptions(server, session):
    topic = server.topic()
    kept, reopened = ({"subscription": unique("s"), "shared": True} for _ in range(2))
    for options in (kept, reopened):
        session.consumer(Topic(topic), **options).close()
    session.send(topic, "old")
    assert "holds 2 messages by now" in refusal(
        server, "DELETE", f"topics/{topic}", force=True, messages=1
    )
    server.api("DELETE", f"topics/{topic}", force=True)
    assert subscriptions(server, kept["subscription"]) == []

    # Its first use makes the topic again, as another one.
    assert drain(session.consumer(Topic(topic), **reopened)) == []
    assert len(subscriptions(server, reopened["subscription"])) == 1
    assert undo(server, topic)["subject"] == f"{topic}.restored"
    assert drain(session.consumer(Topic(f"{topic}.restored"), **kept)) == ["old"]
    found = subscriptions(server, reopened["subscription"])
    assert sorted((each["set_aside"], each["depth"]) for each in found) == [(False, 0), (True, 1)]


def test_undoing_takes_the_rights_that_deleting_took_and_works_once(server, session):
    queue = server.queue()
    session.send(queue, "kept")
    server.api("DELETE", f"queues/{queue}", force=True)
    job = latest_job(server, queue)["id"]
    for verb in ("undo", "erase"):
        assert "lacks" in refusal(
            server, "POST", f"jobs/{job}/{verb}", login=server.login("developer")
        )
    server.api("POST", f"jobs/{job}/undo")
    for verb in ("undo", "erase"):
        assert "Nothing of this job" in refusal(server, "POST", f"jobs/{job}/{verb}")
    assert bodies(session.browse(queue)) == ["kept"]


def test_a_consumer_ends_with_its_queue_and_what_it_held_is_restored(server, session_of):
    queue, session = server.queue(), session_of(server, ack="client")
    session.send_batch(queue, numbered(3))
    consumer = session.consumer(Queue(queue), prefetch=0)
    take(consumer)
    server.api("DELETE", f"queues/{queue}", force=True)
    with pytest.raises(waypost.InvalidDestination):
        consumer.receive(timeout=20)
    session.close()
    undo(server, queue)
    assert drain(session_of(server).consumer(queue)) == numbered(3)


def test_the_original_of_an_edited_message_can_be_restored(server, session):
    queue = server.queue()
    session.send(queue, "original")
    [found] = server.api("GET", f"browse/{queue}")["messages"]
    server.api("POST", f"resend/{queue}", {"ticket": found["ticket"], "changes": {"body": "new"}})
    assert bodies(session.browse(queue)) == ["new"]
    undo(server, queue)
    assert bodies(session.browse(queue)) == ["original", "new"]


CLEAR_LATER = """
from messaging.hosting import runtime
from messaging.model.clock import Clock

async def clear(admin):
    await admin.retirements.tidy()
    for shard in runtime.current()._cluster.store.shards:
        await admin.deletions.drop_deleted(shard)

Clock.now_ms = lambda self, real=Clock.now_ms: real(self) + {seconds} * 1000
runtime.run(clear)
"""


def test_what_was_deleted_is_erased_once_it_cannot_be_undone(make_server, session_of):
    server = make_server().start()
    session, stores = session_of(server), stored.stores_of(server)
    queue, topic, other = server.queue(), server.topic(), server.topic()
    for name in (topic, other):
        session.consumer(Topic(name), subscription=name, shared=True).close()
    for name in (queue, topic, other):
        session.send_batch(name, numbered(1500))
    server.api("DELETE", f"queues/{queue}", force=True)
    server.api("DELETE", f"topics/{topic}", force=True)
    session.unsubscribe(other)

    def clear(seconds):
        server.cli("manage", "--", "shell", "-c", CLEAR_LATER.format(seconds=seconds))

    def lanes():
        return [each for store in stores for each in stored.lane_counts(*store).values()]

    clear(14 * 60)
    assert sum(counts.depth for counts in lanes()) == 4500
    assert not any(counts.doomed for counts in lanes())
    clear(3600)
    wait_until(lambda: not any(counts.depth for counts in lanes()))
    wait_until(lambda: not any(redis.xlen(keys.log("s")) for redis, keys in stores))
