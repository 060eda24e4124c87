"""Sending, receiving, browsing and purging with nothing but HTTP."""

import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import psutil
import pytest

import waypost
from tests.console.driving import bodies, browse, connect, fill, status
from tests.support.waiting import wait_until


def post(server, path, content=None, headers=None, **params):
    return server.http.post(f"/api/v1/{path}", content=content, headers=headers, params=params)


def receive(server, name, **params):
    response = post(server, f"receive/{name}", **params)
    assert response.is_success, response.text
    return response.json() if response.content else None


def test_a_message_is_held_under_a_lease_until_it_is_acknowledged(server):
    """ACK-14"""
    queue = server.queue()
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # what `curl -d` says
    sent = post(server, f"send/{queue}", "a=b+c é".encode(), form).json()
    got = receive(server, queue)
    assert (got["id"], got["body"], got["user"], got["deliveries"]) == (
        sent["id"],
        "a=b+c é",
        "admin",
        1,
    )
    assert receive(server, queue) is None
    renewed = post(server, f"leases/{got['receipt']}/renew", lease=600).json()
    assert renewed["lease_until_ms"] > got["lease_until_ms"]
    assert post(server, f"leases/{got['receipt']}/ack").status_code == 204
    assert status(server, queue)["depth"] == 0


def test_a_lease_that_ran_out_cannot_settle_the_next_delivery(server):
    """ACK-14"""
    queue = server.queue()
    post(server, f"send/{queue}", "slow")
    first = receive(server, queue, lease=0.1)
    second = receive(server, queue, wait=30)
    assert second["deliveries"] == 2
    assert post(server, f"leases/{first['receipt']}/ack").json()["code"] == "IllegalState"
    assert status(server, queue)["held"] == 1


def test_a_long_poll_is_answered_by_a_later_send(server):
    queue = server.queue()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(receive, server, queue, wait=30)
        wait_until(lambda: status(server, queue)["consumers"])
        post(server, f"send/{queue}", "at last")
        assert waiting.result()["body"] == "at last"


def test_nack_delays_and_reject_dead_letters(server):
    """ACK-12"""
    queue = server.queue()
    fill(server, queue, ["later", "never"])
    post(server, f"leases/{receive(server, queue)['receipt']}/nack", delay=600)
    post(server, f"leases/{receive(server, queue)['receipt']}/reject", reason="No stock.")
    assert [each["body"] for each in browse(server, queue, state="delayed")] == ["later"]
    (dead,) = browse(server, f"DLQ.{queue}")
    assert (dead["body"], dead["properties"]["JMS_WaypostReason"]) == ("never", "No stock.")


def test_send_options_and_selectors(server):
    """MSG-4, QUEUE-4, QUEUE-6, QUEUE-7"""
    queue = server.queue()
    post(server, f"send/{queue}", "plain")
    post(server, f"send/{queue}", "tomorrow", delay=86400)
    options = {"priority": 9, "ttl": 60, "persistent": "false", "correlation_id": "c", "type": "t"}
    options |= {
        "properties": '{"n": {"short": 2}}',
        "property.region": "eu",
        "reply_to": "queue://r",
    }
    post(server, f"send/{queue}", "urgent", **options)
    urgent, plain = browse(server, queue)
    assert (plain["body"], plain["persistent"], plain["priority"]) == ("plain", True, 4)
    assert urgent["properties"] == {"n": {"short": 2}, "region": "eu"}
    assert urgent["expires_ms"] == urgent["timestamp_ms"] + 60_000
    assert [urgent[key] for key in ("persistent", "correlation_id", "type", "reply_to")] == [
        False,
        "c",
        "t",
        "queue://r",
    ]
    assert receive(server, queue, selector="region IS NULL")["body"] == "plain"


@pytest.mark.parametrize(
    ("content", "media", "params", "body"),
    [
        (b'{"a": [1]}', "application/json", {}, {"a": [1]}),
        (b'{"a": {"long": 1}}', "application/json", {"body_type": "map"}, {"a": 1}),
        (b"[1, null]", "application/json", {"body_type": "stream"}, [1, None]),
        (b"caf\xe9", "text/plain; charset=latin-1", {}, "café"),
        (b"\x00\xff", "application/octet-stream", {}, b"\x00\xff"),
        (b"no form", "multipart/form-data", {}, b"no form"),
        (b"", "text/plain", {"body_type": "none"}, None),
    ],
)
def test_each_body_type_reaches_the_python_client(server, content, media, params, body):
    """MSG-8"""
    queue = server.queue()
    assert (
        post(server, f"send/{queue}", content, {"Content-Type": media}, **params).status_code == 201
    )
    with connect(server) as connection:
        assert connection.session().consumer(waypost.Queue(queue)).receive(timeout=20).body == body


@pytest.mark.parametrize(
    ("verb", "content", "params", "cause"),
    [
        ("send", b"\xff", {}, "body_type=bytes"),
        ("send", b"{", {"body_type": "object"}, "cannot be sent as object"),
        ("send", b"x", {"priority": 10}, "priority"),
        ("send", b"x", {"ttl": "nan"}, "ttl"),
        ("send", b"x", {"properties": "[1]"}, "properties"),
        ("send", b"x", {"property.JMSXUserID": "root"}, "reserved"),
        ("receive", None, {"selector": "a ="}, "olumn"),
        ("receive", None, {"wait": "nan"}, "wait"),
        ("purge", None, {"selctor": "a = 1"}, "selctor"),
        ("purge", None, {"selector": "a ="}, "olumn"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(server, verb, content, params, cause):
    queue = server.queue()
    post(server, f"send/{queue}", "kept")
    response = post(server, f"{verb}/{queue}", content, **params)
    assert response.status_code == 400
    assert cause in response.json()["message"]
    assert bodies(server, queue) == ["kept"]


def test_an_unbound_name_is_not_created(server):
    """NAME-14"""
    for verb in ("send", "receive", "purge"):
        assert post(server, f"{verb}/no-such-name").json()["code"] == "NameNotFound"
    assert server.http.get("/api/v1/queues/no-such-name").status_code == 404


def test_a_batch_sends_and_acknowledges_all_or_nothing(server):
    """TX-2"""
    inbox, outbox, full = (
        server.queue(),
        server.queue(),
        server.queue(max_depth=1, when_full="fail"),
    )
    fill(server, inbox, ["question"])
    fill(server, full, ["no room"])
    batch = {"acknowledge": [receive(server, inbox)["receipt"]]}
    answer, doomed = (
        {"destination": name, "body": "answer"} for name in (outbox, f"queue://{full}")
    )
    refused = server.http.post("/api/v1/send", json=batch | {"messages": [answer, doomed]})
    assert refused.json()["code"] == "TransactionRolledBack"
    assert (status(server, inbox)["held"], bodies(server, outbox)) == (1, [])
    server.api("POST", "send", batch | {"messages": [answer]})
    assert (status(server, inbox)["depth"], bodies(server, outbox)) == (0, ["answer"])


def test_a_topic_is_read_through_a_durable_subscription(server):
    """TOPIC-3, EXT-16"""
    topic = server.topic(retain_count=10)
    post(server, f"send/{topic}", "history")
    assert "name a subscription" in post(server, f"receive/{topic}").json()["message"]
    assert receive(server, topic, subscription=topic) is None
    post(server, f"send/{topic}", "news")
    assert receive(server, topic, subscription=topic)["body"] == "news"
    assert (
        receive(server, topic, subscription=f"{topic}2", replay=True, wait=20)["body"] == "history"
    )


def test_a_request_gets_its_reply(server):
    """EXT-21"""
    queue = server.queue()
    assert post(server, f"request/{server.queue()}", "anyone?", timeout=0.05).status_code == 408
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(post, server, f"request/{queue}", "ping")
        kind, _, name = receive(server, queue, wait=30)["reply_to"].partition("://")
        post(server, f"send/{name}", "pong", kind=kind)
        assert asking.result().json()["body"] == "pong"


def test_a_workers_report_of_failure_is_no_success(server):
    queue = server.queue()
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(post, server, f"request/{queue}", "ping")
        kind, _, name = receive(server, queue, wait=30)["reply_to"].partition("://")
        post(server, f"send/{name}", "", kind=kind, **{"property.WaypostError": "no stock"})
    assert asking.result().status_code == 502
    assert asking.result().json() == {
        "code": "RequestFailed",
        "message": "The request failed: no stock",
    }


def test_browsing_pages_to_any_depth_and_takes_nothing(server):
    """BROWSE-1"""
    queue, texts = server.queue(), [f"order {number}" for number in range(2500)]
    fill(server, queue, texts)
    for params, expected in (({}, texts), ({"text": "ORDER 1"}, [t for t in texts if " 1" in t])):
        seen, searched, cursor = [], 0, ""
        while cursor is not None:
            page = server.api("GET", f"browse/{queue}", cursor=cursor, limit=700, **params)
            seen += [each["body"] for each in page["messages"]]
            cursor, searched = page["cursor"], searched + page["searched"]
        assert (seen, searched, page["total"]) == (expected, 2500, 2500)
    (last,) = browse(server, queue, position=2499)
    assert server.api("GET", f"browse/{queue}", id=last["id"])["messages"] == [last]
    assert receive(server, queue)["deliveries"] == 1


def test_a_large_body_is_searched_and_returned_whole(server):
    queue, body = server.queue(), b"\xff" * 3_000_000 + b"needle"
    fill(server, queue, [b"hay", body])
    (found,) = browse(server, queue, text="needle")
    assert base64.b64decode(found["body_base64"]) == body


@pytest.mark.parametrize("state", ["ready", "delayed"])
def test_many_large_bodies_are_searched_in_short_steps(server, state):
    queue = server.queue()
    fill(
        server, queue, [f"{n:02}." * 400_000 for n in range(30)], delay=3600 * (state == "delayed")
    )
    assert server.api("POST", f"purge/{queue}", text="9.", dry_run=True)["count"] == 3
    assert server.api("POST", f"purge/{queue}", for_good=True)["changed"] == 30


def test_a_tail_sees_what_is_sent_and_takes_nothing(server):
    topic = server.topic()
    receive(server, topic, subscription=topic)
    with server.http.stream("GET", f"/api/v1/tail/{topic}", params={"selector": "n = 2"}) as tail:
        lines = tail.iter_lines()
        assert next(lines) == ""
        for number in (1, 2):
            post(server, f"send/{topic}", f"tick {number}", properties=json.dumps({"n": number}))
        assert json.loads(next(lines))["body"] == "tick 2"
    wait_until(lambda: status(server, topic)["consumers"] == 0)
    assert status(server, topic)["ready"] == 2


def test_an_export_that_nobody_reads_does_not_pile_up_in_the_server(server):
    queue = server.queue()
    fill(server, queue, [b"\xff" * 1_000_000] * 60)
    node, login = (
        psutil.Process(server.pid("node")),
        base64.b64encode(":".join(server.admin.auth).encode()),
    )
    request = (
        b"GET /api/v1/export-messages/%s HTTP/1.1\r\nHost: x\r\nAuthorization: Basic %s\r\n\r\n"
    )
    before = node.memory_info().rss
    with socket.create_connection((server.host, server.http_port)) as idle:
        idle.sendall(request % (quote(queue).encode(), login))
        idle.recv(1)
        # Had the first export gone on, it would have ended before this one does.
        assert len(bodies(server, queue)) == 60
        assert node.memory_info().rss - before < 60_000_000
    server.api("POST", f"purge/{queue}", for_good=True)


def test_metrics_take_a_login_and_show_only_what_it_may_see(server):
    mine, other = server.queue('say "hi" \\ ' + server.queue()), server.queue()
    fill(server, mine, ["a", "b"])
    assert server.client().get("/metrics").status_code == 401
    token = server.login(grants={mine: ["send"]}).token
    text = server.client().get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
    assert (
        f'waypost_messages_ready{{destination={json.dumps(mine)},kind="queue",subscription=""}} 2.0'
        in text
    )
    assert other not in text
    assert "waypost_storage_used_bytes" not in text
    assert "waypost_storage_used_bytes" in server.http.get("/metrics").text
