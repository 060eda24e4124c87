"""Schedules and repeating messages (EXT-26), where they meet rights, renames and restarts."""

import json
import os
import signal

import pytest

import waypost
from tests.console.driving import status, submit
from tests.support.clients import take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Queue, Topic

OFTEN = {"AMQ_SCHEDULED_PERIOD": 50, "AMQ_SCHEDULED_REPEAT": -1}
SELDOM = {"AMQ_SCHEDULED_CRON": "0 0 29 2 *"}


def repeating(server, message_id, login=None):
    with server.client(login or server.admin) as http:
        return [row for row in http.get("/api/v1/repeating").json() if row["id"] == message_id]


def test_a_message_is_paused_resumed_and_cancelled(server, session, console):
    topic = Topic(server.topic())
    subscriber = session.consumer(topic)
    sent = session.send(topic, "tick", properties=OFTEN).id
    assert [m.properties["scheduledJobId"] for m in take(subscriber, 2)] == [sent] * 2
    assert console.post("/repeating/pause/", params={"id": sent}).status_code == 302
    [row] = wait_until(lambda: repeating(server, sent))
    assert (row["paused"], row["to"]) == ("Paused by admin.", str(topic))
    assert "Paused by admin." in console.get("/schedules/").text
    before = status(server, topic.name)["sent"]
    server.cli("schedule", "resume", sent)
    wait_until(lambda: status(server, topic.name)["sent"] > before)
    server.cli("schedule", "delete", sent)
    assert repeating(server, sent) == []
    assert server.api("GET", "audit")[0]["action"] == "cancel repeating message"


def test_it_follows_a_rename_and_comes_back_with_an_undone_deletion(server, session):
    queue, renamed = server.queue(), unique()
    sent = session.send(queue, "tick", properties=SELDOM).id
    server.api("POST", "schedules", {"name": queue, "to": queue, "cron": "0 0 29 2 *"})
    server.api("PATCH", f"queues/{queue}", {"name": renamed})

    def targets():
        rows = [*repeating(server, sent), server.api("GET", f"schedules/{queue}")]
        return [row["to"] for row in rows]

    assert targets() == [f"queue://{renamed}"] * 2
    server.api("DELETE", f"queues/{renamed}")
    assert targets() == [""]
    server.api("POST", f"jobs/{server.api('GET', 'jobs')[0]['id']}/undo")
    wait_until(lambda: targets() == [f"queue://{renamed}"] * 2)
    server.cli("schedule", "delete", queue)


def test_it_stops_with_its_senders_right(server, session_of):
    queue, user = server.queue(), server.login()
    grant = server.api("POST", "grants", {"user": user.user, "pattern": queue, "rights": ["send"]})
    sent = session_of(server, user).send(Queue(queue), "tick", properties=OFTEN).id
    wait_until(lambda: status(server, queue)["sent"])
    server.api("DELETE", f"grants/{grant['id']}")
    wait_until(lambda: any("lacks the send right" in r["paused"] for r in repeating(server, sent)))


def test_others_need_rights_to_see_or_cancel_it(server, session_of):
    queue, grants = Queue(server.queue()), {">": ["send", "consume"]}
    owner, other = server.login(grants=grants), server.login(grants=grants)
    sent = session_of(server, owner).send(queue, "private", properties=SELDOM).id
    session, scheduler = session_of(server, other), Topic("ActiveMQ.Scheduler.Management")
    own = session.send(queue, "own", properties=SELDOM).id
    replies = session.temporary_queue()
    consumer = session.consumer(replies)
    session.send(scheduler, "", properties={"AMQ_SCHEDULER_ACTION": "BROWSE"}, reply_to=replies)
    assert (take(consumer).body, consumer.receive(timeout=0)) == ("own", None)
    for action in ("REMOVE", "REMOVEALL"):
        asked = {"AMQ_SCHEDULER_ACTION": action, "scheduledJobId": sent}
        session.send(scheduler, "", properties=asked)
    assert server.cli("schedule", "delete", sent, login=other, check=False).returncode == 4
    seen = [repeating(server, sent, login) for login in (owner, other)]
    assert [*map(len, seen), len(repeating(server, own))] == [1, 0, 0]


def test_a_rollback_schedules_nothing_and_bad_values_are_named(server, session, session_of):
    queue, transacted = server.queue(), session_of(server, ack="transacted")
    sent = transacted.send(queue, "tick", properties=SELDOM).id
    transacted.rollback()
    assert repeating(server, sent) == []
    for name, value in [("CRON", "61 * * * *"), ("CRON", "0 0 30 2 *"), ("REPEAT", -1)]:
        with pytest.raises(waypost.MessageFormat, match=name):
            session.send(queue, "tick", properties={f"AMQ_SCHEDULED_{name}": value})
    with pytest.raises(waypost.UnsupportedOperation, match="temporary"):
        session.send(session.temporary_queue(), "tick", properties=OFTEN)


def test_an_operator_defines_one_in_the_console(server, session, console):
    name = server.queue()
    fields = {"name": name, "to": name, "every_ms": "1s", "body": "tick", "lines": "kind=daily"}
    with pytest.raises(AssertionError, match="is not a time zone"):
        submit(console, "/schedules/new/", **fields | {"time_zone": "Paris"})
    submit(console, "/schedules/new/", **fields)
    firing = take(session.consumer(name))
    assert (firing.body, firing.properties["kind"]) == ("tick", "daily")
    server.cli("schedule", "pause", name)
    shown = json.loads(server.cli("schedule", "show", name, "--json").stdout)
    assert (shown["state"], shown["last_ms"] > 0) == ("paused", True)
    exported = server.http.get("/api/v1/export").text
    assert "kind: daily" in exported
    server.cli("schedule", "delete", name)


def test_each_firing_is_sent_once_across_a_crash_and_without_celery(make_server, session_of):
    server = make_server().start()
    queue, times = server.queue(), {"AMQ_SCHEDULED_PERIOD": 20, "AMQ_SCHEDULED_REPEAT": 99}
    sent = session_of(server).send(queue, "tick", properties=times).id
    wait_until(lambda: status(server, queue)["sent"] > 5)
    server.restart()
    os.kill(server.pid("worker"), signal.SIGSTOP)
    wait_until(lambda: status(server, queue)["sent"] >= 100 and not repeating(server, sent))
    assert status(server, queue)["sent"] == 100
