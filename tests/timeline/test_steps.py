"""What the timeline tells of one message."""

import json
import os
import socket
from contextlib import closing

import pytest

from tests.console.driving import browse, connect, http_session, status
from tests.support.clients import take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from tests.timeline.tracing import events, ids, steps_when, trace
from waypost import Float, Queue


def repair(server, name, action, **options):
    return server.api("POST", f"repair/{name}", {"action": action, **options})


def test_a_plain_life_has_who_where_and_how_long(server, session):
    queue, reader = server.queue(bind=[name := unique("jms/n")]), server.login("application")
    sent = session.send(name, "a secret", properties={"card": "a secret"})
    with connect(server, reader) as other:
        other.session().consumer(Queue(queue)).receive(20)
    steps = steps_when(server, sent.id, "sent routed delivered acknowledged")
    assert [step["user"] for step in steps] == ["admin", "", reader.user, reader.user]
    assert {step["destination"] for step in steps} == {f"queue://{queue}"}
    assert (steps[0]["address"], steps[0]["peer"][:9]) == (f"name://{name}", "127.0.0.1")
    assert steps[2]["waited_ms"] > 0 < steps[3]["handled_ms"]
    assert "secret" not in json.dumps(steps)
    assert json.loads(server.cli("trace", sent.id.removeprefix("ID:"), "--json").stdout) == steps
    assert "acknowledged" in server.cli("trace", sent.id).stdout.splitlines()[-1]


def test_each_message_of_a_bundle_has_its_own(server, session):
    queue = Queue(server.queue())
    sent = session.send_batch(queue, list("abcd"))
    taken = take(session.consumer(queue), 4)
    taken[1].acknowledge()
    taken[2].reject("no")
    steps_when(server, sent[1].id, "sent routed delivered acknowledged")
    steps_when(server, sent[2].id, "sent routed delivered failed dead routed")
    steps_when(server, sent[3].id, "sent routed delivered")


def test_each_failure_has_its_reason_at_once_and_a_retry_goes_on(server, session):
    """The second failure is followed by a back-off, during which the message stays held."""
    queue = server.queue(max_deliveries=3, redelivery_delay_ms=60_000)
    sent, consumer = session.send(queue, "x"), session.consumer(queue)
    for reason in ("first <b>", "second"):
        consumer.receive(20).nack(reason)
    steps = steps_when(server, sent.id, "sent routed delivered failed delivered failed")
    assert [step["reason"] for step in steps[3::2]] == ["first <b>", "second"]
    consumer.close()
    consumer = session.consumer(queue)
    consumer.receive(20).nack("third")
    wait_until(lambda: status(server, queue)["dead"])
    repair(server, f"DLQ.{queue}", "retry")
    consumer.receive(20).acknowledge()
    life = (
        "sent routed"
        + " delivered failed" * 3
        + " dead routed retried routed delivered acknowledged"
    )
    steps = steps_when(server, sent.id, life)
    assert (steps[8]["reason"], steps[9]["destination"]) == ("third", f"queue://DLQ.{queue}")
    assert steps[10]["user"] == "admin"


def test_operators_acts_are_there_with_their_names(server, session):
    first, second, operator = server.queue(), server.queue(), server.login("operator")
    sent = session.send(first, "x")

    def post(path, body=None):
        answer = server.http.post(f"/api/v1/{path}", json=body, auth=operator.auth)
        return answer.raise_for_status().json()

    post(f"jobs/{post(f'purge/{first}')['id']}/undo")
    post(f"repair/{first}", {"action": "move", "to": second})
    post(f"repair/{second}", {"action": "copy", "to": first})
    ticket = browse(server, second)[0]["ticket"]
    edited = post(f"resend/{second}", {"ticket": ticket, "changes": {"body": "y"}})["id"]
    post(f"purge/{first}", {"for_good": True})
    life = "sent routed deleted restored moved routed copied edited sent routed deleted"
    steps = steps_when(server, sent.id, life)
    assert {step["user"] for step in steps[2:] if step["id"] == sent.id} == {operator.user}
    assert (steps[8]["id"], steps[8]["caused_by"]) == (edited, [sent.id])


def test_what_the_broker_does_by_itself(server, session):
    dropping = server.queue(max_depth=1, when_full="drop_oldest")
    latest, plain = server.queue(last_value_property="k"), server.queue()
    dropped, _ = session.send_batch(dropping, ["a", "b"])
    replaced, _ = (session.send(latest, body, properties={"k": 1}) for body in "ab")
    _, repeat = (session.send(plain, "x", duplicate_id="once") for _ in range(2))
    expiring = session.send(plain, "x", ttl=0.05)
    steps_when(server, dropped.id, "sent routed dropped")
    steps_when(server, replaced.id, "sent routed replaced")
    steps_when(server, repeat.id, "duplicate")
    assert (
        steps_when(server, expiring.id, "sent routed expired routed")[3]["destination"]
        == f"queue://EXPIRED.{plain}"
    )


def test_a_delay_does_not_count_as_waiting(server, session):
    consumer = session.consumer(queue := server.queue())
    sent = session.send(queue, "x", delay=1.5)
    consumer.receive(20)
    assert steps_when(server, sent.id, "sent routed delivered")[2]["waited_ms"] < 1500


def test_routing_to_many_and_to_none(server, session):
    topic, selective = server.topic(), server.queue()
    steps_when(server, session.send(topic, "x").id, "sent unrouted")
    composite = server.queue(forward_to=[{"name": selective, "selector": "n = 1"}])
    steps_when(server, session.send(composite, "x").id, "sent unrouted")
    steps = steps_when(server, session.send(composite, "x", properties={"n": 1}).id, "sent routed")
    assert (steps[0]["address"], steps[1]["destination"]) == (
        f"name://{composite}",
        f"queue://{selective}",
    )

    fed = server.queue(subscribes_to=[topic])
    session.consumer(topic, subscription=(name := unique("s")), shared=True).close()
    passing = session.consumer(topic, prefetch=0)
    sent = session.send(topic, "x")
    passing.close()
    steps = steps_when(server, sent.id, "sent routed routed routed deleted")
    reached = {(step["destination"], step["subscription"]) for step in steps[1:4]}
    assert reached > {(f"queue://{fed}", ""), (f"topic://{topic}", name)}


def test_a_history_is_replayed_to_a_late_subscriber(server, session):
    topic = server.topic(retain_count=5)
    sent = session.send(topic, "x")
    session.consumer(topic, replay=True).receive(20).acknowledge()
    steps_when(server, sent.id, "sent unrouted routed delivered acknowledged")


def test_direct_messages_are_left_out(server, connection, session):
    consumer = connection.session().consumer(topic := server.topic(), direct=True)
    sent = session.send(topic, "x")
    assert consumer.receive(20).id == sent.id
    assert trace(server, sent.id)["steps"] == []


def test_rest_and_stomp(server):
    queue = server.queue()
    sent = server.api("POST", f"send/{queue}", {"n": 1})["id"]
    receipt = server.api("POST", f"receive/{queue}")["receipt"]
    server.api("POST", f"leases/{receipt}/nack", {"reason": "later"})
    with closing(socket.create_connection((server.host, server.stomp_port))) as stomp:
        stomp.sendall(
            f"CONNECT\naccept-version:1.2\nlogin:admin\npasscode:{server.password}\n\n\0"
            f"SUBSCRIBE\nid:1\nack:client\ndestination:/queue/{queue}\n\n\0".encode()
        )
        steps_when(server, sent, "sent routed delivered failed delivered")
    steps = steps_when(server, sent, "sent routed delivered failed delivered returned")
    assert [step["protocol"] for step in steps] == ["rest", "", "rest", "rest", "stomp", "stomp"]
    assert (steps[0]["peer"], steps[3]["reason"]) == ("127.0.0.1", "later")


@pytest.mark.parametrize("kind", ["correlation", "group", "trace", "number", "odd text", "long"])
def test_each_key_finds_it(server, session, kind):
    queue, text = server.queue(trace_property="order"), os.urandom(16).hex()
    key, options = {
        "correlation": (text, {"correlation_id": text}),
        "group": (text, {"group": text}),
        "trace": (text, {"properties": {"traceparent": f"00-{text}-b7ad6b7169203331-01"}}),
        "number": (str(int(text[:12], 16)), {"properties": {"order": int(text[:12], 16)}}),
        "odd text": (odd := f'"ü\\\n\0{text}', {"properties": {"order": odd}}),
        "long": (text * 20, {"correlation_id": text * 20}),
    }[kind]
    session.send(queue, "x", properties={"other": key, "order": "another"})
    sent = [session.send(queue, "x", **options).id for _ in range(2)]
    if kind == "odd text":  # No query can hold a NUL.
        assert trace(server, sent[0])["steps"][0]["keys"] == {"order": key}
    else:
        assert ids(server, key) == sent


def test_a_key_of_many_gives_the_latest(server, session):
    sent = session.send_batch(server.queue(), range(300), group=(group := unique("g")))
    assert trace(server, group)["is_cut"]
    assert set(ids(server, group)) == {each.id for each in sent[-50:]}


def test_it_says_when_early_steps_are_left_out(make_server):
    server = make_server(TINY_SPOOL=1).start()  # whose pages are small too
    queue, other = server.queue(max_deliveries=0, redelivery_delay_ms=0), server.queue()
    traffic = {"messages": [{"destination": other, "correlation_id": "x" * 250}] * 10}
    sent = server.api("POST", f"send/{queue}", "poison")["id"]
    assert not trace(server, sent)["trouble"]
    for _ in range(230):
        receipt = server.api("POST", f"receive/{queue}")["receipt"]
        server.api("POST", "send", traffic)
        server.api("POST", f"leases/{receipt}/nack")
        server.api("POST", "send", traffic)
    wait_until(lambda: "earlier ones are left out" in trace(server, sent)["trouble"])
    found = trace(server, sent)
    assert not found["is_cut"]
    assert [found["steps"][at]["event"] for at in (0, -1)] == ["sent", "failed"]


def test_it_follows_a_rename_and_outlasts_a_deletion(server, session):
    queue, renamed = server.queue(), unique("q")
    sent = session.send(queue, "x")
    server.api("PATCH", f"queues/{queue}", {"name": renamed})
    assert steps_when(server, sent.id, "sent routed")[1]["destination"] == f"queue://{renamed}"
    server.api("DELETE", f"queues/{renamed}", force=True)
    assert steps_when(server, sent.id, "sent routed deleted")[2]["user"] == "admin"
    job = next(each for each in server.api("GET", "jobs") if each["subject"] == renamed)
    server.api("POST", f"jobs/{job['id']}/erase")
    assert steps_when(server, sent.id, "sent routed deleted")[2]["user"] == "admin"


def test_an_undone_deletion_stays_and_a_deleted_subscription_keeps_its_name(server, session):
    def undo(subject):
        job = next(each for each in server.api("GET", "jobs") if each["subject"] == subject)
        server.api("POST", f"jobs/{job['id']}/undo")

    queue, topic = server.queue(), server.topic()
    sent = session.send(queue, "x")
    server.api("DELETE", f"queues/{queue}", force=True)
    undo(queue)
    later = session.send(queue, "later")
    session.consumer(queue, prefetch=0).receive(20).acknowledge()
    steps_when(server, sent.id, "sent routed deleted restored delivered acknowledged")
    steps_when(server, later.id, "sent routed")

    session.consumer(topic, subscription=topic, shared=True).close()
    sent = session.send(topic, "x")
    session.unsubscribe(topic)
    assert steps_when(server, sent.id, "sent routed deleted")[2]["subscription"] == topic
    undo(topic)
    steps_when(server, sent.id, "sent routed deleted restored")
    session.unsubscribe(topic)
    job = next(each for each in server.api("GET", "jobs") if each["subject"] == topic)
    server.api("POST", f"jobs/{job['id']}/erase")
    steps = steps_when(server, sent.id, "sent routed deleted restored deleted")
    assert steps[-1]["subscription"] == topic


def test_a_key_is_found_as_one_would_type_it(server, session):
    queue, word = server.queue(trace_property="n"), unique("k")
    for value, key in ((f" {word} ", word), (Float(0.123), "0.123")):
        assert ids(server, key) == []
        assert [session.send(queue, "x", properties={"n": value}).id] == ids(server, key)


def test_each_step_takes_the_browse_right(server, session):
    topic = server.topic()
    own, others = (server.queue(subscribes_to=[topic]) for _ in range(2))
    sent = session.send(topic, "x", correlation_id=(key := unique("c")))
    session.send(others, "x", correlation_id=key)
    only_own = server.login(grants={own: ["browse"], others: ["consume", "send", "repair"]})
    steps = trace(server, key, only_own)["steps"]
    assert [(s["event"], s["id"], s["destination"]) for s in steps] == [
        ("routed", sent.id, f"queue://{own}")
    ]
    of_topic = trace(server, key, server.login(grants={topic: ["browse"]}))["steps"]
    assert (events(of_topic), of_topic[0]["address"]) == ("sent", "")
    assert trace(server, key, server.login("viewer"))["steps"] == []


def test_a_rename_out_of_reach_takes_the_timeline_along(server, session):
    queue = server.queue()
    sent, user = session.send(Queue(queue), "x"), server.login(grants={queue: ["browse"]})
    assert ids(server, sent.id, user) == [sent.id]
    server.api("PATCH", f"queues/{queue}", {"name": (hidden := unique("hidden"))})
    assert ids(server, sent.id, user) == []
    server.api("DELETE", f"queues/{hidden}", force=True)
    assert ids(server, sent.id, user) == []


def test_with_no_key_the_page_lists_the_latest_that_one_may_browse(server, session):
    mine, other = server.queue(), server.queue()
    shown, hidden = (session.send(q, "x", correlation_id="<b>") for q in (mine, other))
    page = http_session(server, server.login(grants={mine: ["browse"], other: ["send"]}))
    listed = page.get("/timeline/").text
    assert (shown.id in listed, hidden.id in listed) == (True, False)
    assert "correlation_id &lt;b&gt;" in listed
