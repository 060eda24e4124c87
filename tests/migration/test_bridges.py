"""Bridges to ActiveMQ, Artemis and another Waypost (EXT-28)."""

import re
from contextlib import closing
from dataclasses import replace

import pytest

from tests.console.driving import bodies as bodies_in
from tests.console.driving import fill
from tests.protocols.peers import Java
from tests.protocols.stomp_client import StompClient
from tests.support.clients import bodies, drain, take
from tests.support.naming import free_port, unique
from tests.support.other_brokers import ActiveMq, Artemis
from tests.support.proxy import Proxy
from tests.support.server import Server
from tests.support.waiting import wait_until
from waypost import Queue, Topic
from waypost.model.values import Byte, Float, Long, Short

TYPED = {"b": Byte(1), "s": Short(2), "i": 3, "l": Long(4), "f": Float(0.5), "d": 1.5, "t": True}


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("far")) as server:
        yield server


@pytest.fixture
def bridge():
    """`bridge(here, there, source, to=...)` gives the name of one that goes with the test."""
    made = []

    def make(here, there, source, **settings):
        user, password = there.admin.auth
        url = f"tcp://127.0.0.1:{there.openwire_port}"
        own = {
            "name": unique(),
            "url": url,
            "from": str(source),
            "user": user,
            "password": password,
        }
        made.append((here, here.api("POST", "bridges", own | settings)["name"]))
        return made[-1][1]

    yield make
    for here, name in made:
        if here.process.poll() is None:
            here.http.delete(f"/api/v1/bridges/{name}")


def state_of(server, name):
    return next(each for each in server.api("GET", "bridge-states") if each["name"] == name)


def reaches(server, name, state):
    return wait_until(lambda: (now := state_of(server, name))["state"] == state and now, 60)


def depth(server, queue):
    name = getattr(queue, "name", queue)
    return server.http.get(f"/api/v1/status/{name}?kind=queue").json().get("depth", 0)


def numbers(count):
    return [str(number) for number in range(count)]


@pytest.mark.parametrize("other", [ActiveMq, Artemis])
def test_there_and_back_a_message_stays_what_it_was(server, jvm, bridge, tmp_path, other):
    root = unique("b")
    inward, outward, topic = Queue(f"{root}.in.a"), Queue(server.queue()), Topic(server.topic())
    given = {
        "properties": TYPED | {"text": "é"},
        "correlation_id": "c",
        "type": "t",
        "reply_to": Queue("replies"),
        "priority": 6,
        "ttl": 600,
    }
    contents = ["téxt", b"\0\1", {"a": Long(1), "b": b"x"}, ["s", 2], "x" * 300_000]

    def check(receiver, ids):
        for its_id, body in zip(ids, contents, strict=True):
            got = receiver.receive()
            marks = [got.headers.properties.pop(n) for n in ("WaypostBridges", "WaypostBridgedId")]
            own = {k: v for k, v in got.headers.properties.items() if not k.startswith("_")}
            assert (got.id, marks[1], got.body) == (its_id, its_id, body)
            assert vars(replace(got.headers, properties=own)) == given | {"ttl": 1, "persistent": 1}
            assert [*map(type, map(own.get, TYPED))] == [*map(type, TYPED.values())]
        receiver.acknowledge()

    with (
        other(tmp_path) as broker,
        closing(Java(broker, jvm)) as there,
        closing(Java(server, jvm)) as here,
    ):
        ids = [there.send(inward, body, **given) for body in contents]
        bridge(server, broker, inward if other is Artemis else f"queue://{root}.in.>")
        check(here.open(inward), ids)

        ids = [here.send(outward, body, **given) for body in contents]
        bridge(server, broker, outward, direction="out")
        check(there.open(outward), ids)

        subscriber = here.open(topic)
        reaches(server, bridge(server, broker, topic, selector="i = 3"), "running")
        there.send(topic, "not wanted")
        check(subscriber, [there.send(topic, body, **given) for body in contents])


def test_the_copies_of_one_send_are_told_apart(server, bridge, session_of, tmp_path):
    """They have one id, and ActiveMQ finds what is acknowledged by that."""
    root, count = unique("b"), 300
    queues = [Queue(f"{root}.{letter}") for letter in "abcde"]
    with ActiveMq(tmp_path) as broker:
        sender = StompClient(broker)
        for text in numbers(count):
            sender.send(
                "/queue/" + ",".join(queue.name for queue in queues), text, persistent="true"
            )
        sender.close()
        server.queue(queues[0].name, max_depth=count // 2)  # which cuts the batches anywhere
        name = bridge(server, broker, f"queue://{root}.>")
        assert "is full" in reaches(server, name, "failing")["error"]
        server.api("PATCH", f"bridges/{name}", {"selector": "1 = 1"})
        server.api("PATCH", f"queues/{queues[0].name}", {"max_depth": 0})
        wait_until(lambda: all(depth(server, queue) >= count for queue in queues), 90)
        assert "Unmatched" not in state_of(server, name)["error"]
    session = session_of(server)
    assert [drain(session.consumer(queue)) for queue in queues] == [numbers(count)] * 5


def test_no_edit_costs_what_waits_for_a_topics_bridge(server, far, bridge):
    name = bridge(server, far, Topic(unique()), paused=True)
    for change in ({"selector": "a = 1"}, {"name": unique()}, {"from": "topic://other"}):
        answer = server.http.patch(f"/api/v1/bridges/{name}", json=change)
        assert "what waits in its subscription" in answer.json()["message"]


def test_the_other_broker_keeps_its_name_when_the_source_is_renamed(server, far, bridge):
    queue, renamed = server.queue(), unique()
    bridge(server, far, Queue(queue), direction="out")
    server.api("PATCH", f"queues/{queue}", {"name": renamed})
    fill(server, renamed, ["a"])
    wait_until(lambda: depth(far, queue) == 1)


def test_between_two_wayposts_a_message_is_whole(server, far, bridge, session_of):
    queue, session = Queue(far.queue()), session_of(far)
    sent = session.send(queue, {"nested": [{"a": 1}]}, properties=TYPED, group="g", ttl=600)
    session.send(queue, "left", properties={"i": 0})
    name = bridge(server, far, queue, to=(target := server.queue()), selector="i = 3")
    [got] = take(session_of(server).consumer(target), 1)
    same = ("id", "timestamp", "body", "expiration")
    assert [getattr(got, each) for each in same] == [getattr(sent, each) for each in same]
    assert (got.user, got.properties["JMSXGroupID"]) == (f"{name}:admin", "g")
    wait_until(lambda: state_of(server, name)["moved"] == 1)
    assert f'waypost_bridge_moved_total{{bridge="{name}"}} 1' in server.http.get("/metrics").text
    assert drain(session.consumer(queue)) == ["left"]


@pytest.mark.parametrize("other", [ActiveMq, Artemis, Server])
def test_what_was_stored_and_not_acknowledged_is_known_again(server, jvm, bridge, tmp_path, other):
    """Even where the other broker has read it from its disk since."""
    queue = Queue(server.queue())

    def send(*texts):
        with closing(Java(broker, jvm)) as there:
            for text in texts:
                there.send(queue, text)

    with other(tmp_path) as broker, closing(Proxy(broker.openwire_port)) as proxy:
        name = bridge(server, broker, queue, url=f"tcp://127.0.0.1:{proxy.port}")
        reaches(server, name, "running")
        proxy.swallow("up")
        send(*numbers(20))
        wait_until(lambda: depth(server, queue) == 20 and proxy.swallowed.is_set())
        broker.kill()
        proxy.cut()
        broker.start()
        send("end")
        wait_until(lambda: state_of(server, name)["moved"] == 41, 60)
    assert bodies_in(server, queue.name) == [*numbers(20), "end"]


def test_crashes_on_either_side_make_no_duplicate(make_server, far, bridge, session_of):
    """A narrow target keeps the bridge in the middle of its work."""
    here, queue, count = make_server().start(), far.queue(), 3000
    fill(far, queue, numbers(count))
    here.queue(queue, max_depth=300)
    bridge(here, far, Queue(queue))
    for limit, crash in enumerate((lambda: here.crash("node"), here.restart, far.restart), 1):
        wait_until(lambda least=limit * 300: depth(here, queue) >= least)
        here.api("PATCH", f"queues/{queue}", {"max_depth": (limit + 1) * 300})
        crash()
    here.api("PATCH", f"queues/{queue}", {"max_depth": 0})
    wait_until(lambda: not depth(far, queue), 60)
    assert depth(here, queue) == count
    assert bodies(take(session_of(here).consumer(queue), count)) == numbers(count)


def test_a_copy_that_was_forwarded_at_its_source_is_not_forwarded_again(server, far, bridge):
    tap, source, other = server.queue(), far.queue(), far.queue()
    server.queue(source, forward_to=[source, tap])
    bridge(server, far, Queue(source))
    bridge(server, far, Queue(other), to=source)
    fill(far, source, ["a copy"])
    wait_until(lambda: depth(server, source) == 1)
    fill(far, other, ["a send"])
    wait_until(lambda: depth(server, source) == 2)
    assert bodies_in(server, tap) == ["a send"]


def test_a_topic_bridged_both_ways_gives_each_message_once(server, far, bridge, session_of):
    topic = Topic(far.topic(server.topic()))
    sessions = [session_of(server), session_of(far)]
    subscribers = [session.consumer(topic) for session in sessions]
    for direction in ("in", "out"):
        reaches(server, bridge(server, far, topic, direction=direction), "running")
    for text in ("near", "far", "near again", "far again"):
        sessions[text.startswith("far")].send(topic, text)
        assert [bodies(take(subscriber, 1)) for subscriber in subscribers] == [[text]] * 2


def test_a_queues_message_stops_once_it_has_come_round(server, far, bridge, session_of):
    queue = Queue(far.queue(server.queue()))
    session_of(server).send(queue, "round")
    names = [
        bridge(server, far, queue, direction="out"),
        bridge(far, server, queue, direction="out"),
    ]
    wait_until(lambda: state_of(far, names[1])["moved"] == 1)
    session_of(server).send(queue, "second")
    wait_until(lambda: state_of(far, names[1])["moved"] >= 2 and depth(server, queue) == 2)
    assert state_of(server, names[0])["moved"] == 2
    with pytest.raises(AssertionError, match="the other way"):
        bridge(server, far, queue)


def test_a_failure_is_shown_and_no_password_is(server, far, bridge, console, session_of):
    queue, secret = far.queue(), unique("secret")
    fill(far, queue, ["kept"])
    name = bridge(server, far, Queue(queue), password=secret)
    away = bridge(server, far, Queue(unique()), url=f"tcp://127.0.0.1:{free_port()}")
    assert "password" in reaches(server, name, "failing")["error"]
    assert "Connection refused" in reaches(server, away, "failing")["error"]
    alerts = wait_until(lambda: [a for a in server.api("GET", "alerts") if name in a["text"]], 60)
    assert alerts[0]["kind"] == "bridge"
    page = console.get("/bridges/").text
    edit = re.search(rf'{name}.*?href="(/bridges/\w+/edit/)"', page, re.DOTALL)[1]
    shown = [server.http.get(f"/api/v1/{at}").text for at in ("export", "bridges", "audit")]
    shown += [page, console.get(edit).text, server.log(), server.cli("bridge", "list").stdout]
    assert all(name in text and secret not in text for text in shown)

    server.http.post("/api/v1/apply", content=f"bridges: {{{name}: {{selector: '1 = 1'}}}}")
    server.cli("bridge", "update", name, "--password", input=far.password)
    assert bodies(take(session_of(server).consumer(Queue(queue)), 1)) == ["kept"]


def test_its_target_may_be_renamed_or_deleted_and_it_may_be_paused(server, far, bridge, console):
    source, target, renamed = far.queue(), server.queue(), unique()
    name = bridge(server, far, Queue(source), to=target)
    server.api("PATCH", f"queues/{target}", {"name": renamed})
    fill(far, source, ["a"])
    wait_until(lambda: depth(server, Queue(renamed)) == 1)
    server.cli("bridge", "pause", name)
    reaches(server, name, "paused")
    fill(far, source, ["b"])
    server.api("DELETE", f"queues/{renamed}", force=True)
    assert depth(far, source) == 1
    server.cli("bridge", "resume", name)
    wait_until(lambda: depth(server, Queue(target)) == 1)


def test_one_node_runs_it_and_another_takes_over(
    make_server, make_redis, postgres_url, far, bridge
):
    shared = {"WAYPOST_REDIS_URL": make_redis().url, "WAYPOST_DATABASE_URL": postgres_url}
    first, queue = make_server(**shared).start(), far.queue()
    name = bridge(first, far, Queue(queue))
    reaches(first, name, "running")
    second = make_server(**shared).start()
    second.api("POST", "schedules", {"name": "tick", "to": second.queue("ticks"), "every_ms": 1000})
    fill(far, queue, numbers(100))
    wait_until(lambda: depth(second, queue) == 100 and depth(second, "ticks") > 1)
    assert far.api("GET", f"status/{queue}")["consumers"] == 1
    first.kill()
    fill(far, queue, numbers(100))
    wait_until(lambda: not depth(far, queue), 60)
    assert depth(second, queue) == 200
    # Both nodes have tried each of the schedule's firings too (EXT-26).
    ticks = [message["id"] for message in second.api("GET", "browse/ticks")["messages"]]
    assert ticks == sorted({*ticks})
