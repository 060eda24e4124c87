"""AMQP frame by frame: what the standard promises, and real clients give no control over."""

import base64
import socket
import ssl
import uuid
from functools import reduce

import pytest
import trustme

from messaging.gateways.amqp.codec import frames, sections
from messaging.gateways.amqp.codec import performatives as p
from messaging.gateways.amqp.codec.sections import Header, Properties
from messaging.gateways.amqp.codec.values import Described, Symbol, Timestamp, UInt, ULong
from messaging.model import limits
from tests.console.driving import bodies
from tests.protocols.amqp_client import (
    AmqpClient,
    Refused,
    message,
    plain,
    sasl,
    section,
    selecting,
)
from tests.support.naming import free_port, unique
from tests.support.waiting import wait_until
from waypost.model.values import Long

SOLE = {"desired_capabilities": ["sole-connection-for-container"]}


@pytest.fixture
def connect(server):
    clients = []

    def connect(*arguments, **options):
        clients.append(AmqpClient(server, *arguments, **options))
        return clients[-1]

    yield connect
    for each in clients:
        each.socket.close()


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def queue(server):
    return server.queue()


def fill(client, address, *texts):
    handle = client.sender(address)
    for text in texts:
        assert client.send(handle, text) == p.Accepted()
    return handle


def waiting(server, name):
    return wait_until(lambda: server.http.get(f"/api/v1/browse/{name}").json().get("messages"))


# Logging in.


def test_plain_may_wait_for_a_challenge_and_take_a_token(server, connect):
    response = p.SaslResponse(f"\0any\0{server.login('application').token}".encode())
    connect(greeting=sasl("PLAIN") + frames.pack(0, response, kind=frames.SASL)).close()


def test_logins_that_fail(server, connect):
    """LIFE-1"""
    acting = sasl("PLAIN", f"other\0{server.user}\0{server.password}".encode())
    for greeting in (plain(unique("u"), "wrong"), acting, sasl("ANONYMOUS"), sasl("EXTERNAL")):
        with pytest.raises(Refused, match=r"^1$"):
            connect(greeting=greeting)
    with pytest.raises(Refused, match=r"unauthorized-access.*WAYPOST_ANONYMOUS_ROLE"):
        connect(greeting=b"")


def test_its_own_port_with_tls_a_certificate_and_no_login(make_server, tmp_path):
    authority, pem, ca_file = trustme.CA(), tmp_path / "server.pem", tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    server = make_server(
        ca_file=ca_file,
        WAYPOST_TLS_CERT=pem,
        WAYPOST_TLS_CLIENT_CA=ca_file,
        WAYPOST_AMQP_PORT=(port := free_port()),
        WAYPOST_ANONYMOUS_ROLE="application",
    ).start()
    user, queue = server.login("application").user, server.queue()
    assert server.api("GET", "lookup/ConnectionFactory")["amqp_url"] == f"amqps://127.0.0.1:{port}"
    for greeting, name in ((sasl("EXTERNAL"), user), (sasl("ANONYMOUS"), None), (b"", None)):
        authority.configure_trust(context := ssl.create_default_context())
        if name:
            authority.issue_cert("client.example.com", common_name=name).configure_cert(context)
        link = socket.create_connection(("127.0.0.1", port))
        client = AmqpClient(
            server, greeting=greeting, link=context.wrap_socket(link, server_hostname="127.0.0.1")
        )
        fill(client, queue, "a")
        client.close()
    assert [each["user"] for each in waiting(server, queue)] == [user, "anonymous", "anonymous"]


def test_a_container_id_is_exclusive_only_if_it_is_asked_to_be(connect):
    """TOPIC-11"""
    name = unique("c")
    connect(container_id=name), connect(container_id=name), connect(container_id=name, **SOLE)
    with pytest.raises(Refused, match=r"invalid-field.*Another connection"):
        connect(container_id=name, **SOLE)


def test_qpid_jms_that_fails_over_ends_its_earlier_connection(connect):
    generated = f"ID:{uuid.uuid4()}:1"
    earlier = connect(container_id=generated, **SOLE)
    connect(container_id=generated, **SOLE)
    with pytest.raises(Refused, match="connection:forced"):
        earlier.wait_for(p.Close)


def test_a_client_that_asks_for_heartbeats_gets_them(connect):
    client = connect(idle_time_out=200)
    assert client.opened.idle_time_out == 30_000
    assert client.socket.recv(8) == frames.HEARTBEAT


# Flow control.


def test_credit_drain_and_echo(client, queue):
    """EXT-13, QUEUE-9"""
    fill(client, queue, *"abcde")
    handle = client.receiver(queue, credit=0)
    assert client.drain(handle, 0, 2) == ["a", "b"]
    assert client.drain(handle, 2, 10) == ["c", "d", "e"]
    client.flow(handle, 12, 5)
    client.flow(handle, 12, 0, echo=True)
    assert client.wait_for(p.Flow, handle).link_credit == 0
    fill(client, queue, "f")
    other = client.receiver(queue, credit=0)
    assert client.drain(other, 0, 5) == ["f"]


def test_a_small_window_holds_frames_back_and_loses_nothing(server, connect, queue):
    client, texts = connect(window=3, max_frame_size=512), [str(n) * 1500 for n in range(6)]
    fill(client, queue, *texts)
    handle = client.receiver(queue)
    for _ in range(3):
        assert client.frame(p.Transfer, handle).performative.more
    client.write(p.Flow(0, 3, 6, 9, echo=True))
    assert client.wait_for(p.Flow).next_outgoing_id == 3

    # The half-sent message goes back with its link.
    client.detach(handle)
    for mode in ("copy", "move"):
        assert frame_by_frame(client, client.receiver(queue, distribution_mode=mode), 6) == texts


def frame_by_frame(client, handle, count):
    data, got = b"", []
    while len(got) < count:
        client.flow()
        transfer = client.frame(p.Transfer, handle)
        assert len(transfer.payload) + frames.TRANSFER_BYTES <= 512
        data += transfer.payload
        if not transfer.performative.more:
            got, data = [*got, sections.content(sections.split(data).body)], b""
    return got


def test_a_sender_gets_more_credit_and_its_answers_in_ranges(server, client, queue):
    handle, accepted = client.sender(queue), []
    for _ in range(3):
        for _ in range(500):
            last = client.transfer(handle, message("a"))
        while accepted[-1:] != [last]:
            answer = client.wait_for(p.Disposition)
            accepted += range(answer.first, answer.last + 1)
    assert accepted == list(range(1500))
    assert client.wait_for(p.Flow, handle).link_credit > 0


def test_a_sender_past_its_credit_loses_the_link(server, client):
    handle = fill(client, server.queue(max_depth=1, when_full="wait"), "fills it")
    for _ in range(1001):
        client.transfer(handle, message("waits"))
    assert client.wait_for(p.Detach).error.condition == "amqp:link:transfer-limit-exceeded"


# Sending.


def test_settlement_modes_of_sends_and_an_aborted_one(server, client, queue):
    handle = client.sender(queue, rcv_settle_mode=1)
    client.transfer(handle, message("presettled"), settled=True)
    client.transfer(handle, message("aborted")[:9], more=True)
    client.write(p.Transfer(handle, aborted=True))
    number = client.transfer(handle, message("second"))
    assert client.wait_for(p.Disposition) == p.Disposition(True, number, None, False, p.Accepted())
    assert bodies(server, queue, kind="queue") == ["presettled", "second"]


@pytest.mark.parametrize(
    ("data", "condition"),
    [
        (b"\x00\x53\x77\xa1\x05ab", "amqp:decode-error"),
        (b"\x00\x53\x77\xa1\x01\xff", "amqp:decode-error"),
        (message("a") + Header().encode(), "amqp:decode-error"),
        (message("a", message_id=1.5), "amqp:decode-error"),
        (message("a", subject="x" * 70_000), "amqp:link:message-size-exceeded"),
        (message("x" * limits.MESSAGE_BYTES), "amqp:link:message-size-exceeded"),
        (section(sections.APPLICATION, {"AMQ_SCHEDULED_CRON": "*"}), "amqp:decode-error"),
    ],
    ids=["short", "not UTF-8", "order", "id", "headers", "body", "cron"],
)
def test_a_bad_message_is_rejected_and_the_link_goes_on(server, client, queue, data, condition):
    handle = client.sender(queue)
    assert client.send(handle, data).error.condition == condition
    assert client.send(handle, "next") == p.Accepted()
    assert bodies(server, queue, kind="queue") == ["next"]


def test_a_refused_presettled_send_ends_the_link(server, client):
    """EXT-12"""
    handle = fill(client, server.queue(max_depth=1, when_full="fail"), "fills it")
    client.transfer(handle, message("refused"), settled=True)
    assert client.wait_for(p.Detach).error.condition == "amqp:resource-limit-exceeded"


def test_unfinished_messages_have_a_limit_together(client, queue):
    with pytest.raises(Refused, match="unfinished messages"):
        for handle in [client.sender(queue) for _ in range(5)]:
            client.transfer(handle, bytes(limits.TRANSACTION_BYTES // 5 + 1), more=True)
        client.wait_for(p.Close)


def test_what_an_address_names(server, client):
    """NAME-13, NAME-14"""
    name = unique("n")
    queue, topic = server.queue(name), server.topic(name, bind=[f"jms/{name}"])
    subscriber = client.receiver(name, capabilities=["topic"])
    anywhere = client.sender(None)
    for address in (name, f"queue://{name}", f"{name}::{name}", f"name://{name}", f"/queue/{name}"):
        assert client.send(anywhere, message(address, to=address)) == p.Accepted()
    for address in (f"topic://{topic}", f"jms/{name}"):
        assert client.send(anywhere, message(address, to=address)) == p.Accepted()
        assert client.receive(subscriber)[1] == address
    assert len(waiting(server, f"{queue}?kind=queue")) == 5
    assert client.send(anywhere, "nowhere").error.condition == "amqp:not-found"
    with pytest.raises(Refused, match="Send to its topic"):
        client.sender(f"{server.topic()}::sub")


def test_a_refusal_does_not_tell_what_exists(server, connect):
    name, client = unique("n"), connect(server.login(grants={"other": ["send"]}))
    server.queue(f"{name}.queue", bind=[f"{name}.bound"]), server.topic(f"{name}.topic")
    told = set()
    for leaf in ("queue", "topic", "bound", "nothing"):
        with pytest.raises(Refused, match="unauthorized-access") as refusal:
            client.sender(f"{name}.{leaf}")
        told.add(refusal.value.args[1].replace(leaf, ""))
    assert len(told) == 1


# Receiving.


@pytest.mark.parametrize("settled", [True, False], ids=["first", "second"])
def test_each_outcome(server, client, queue, settled):
    """ACK-6, ACK-12, EXT-6"""
    sender, handle = fill(client, queue, "a"), client.receiver(queue)
    for outcome, failures in [
        (p.Released(), 0),
        (p.Modified(), 0),
        (p.Modified(True), 0),
        (p.Rejected(p.Error("app:bad", "Not ours.")), 1),
    ]:
        number, _, count = client.receive(handle)
        assert count == failures
        assert settled or type(client.settle(number, outcome, settled=False)) is type(outcome)
        client.settle(number, outcome)
    assert waiting(server, f"DLQ.{queue}")[0]["properties"]["JMS_WaypostReason"] == "Not ours."
    for outcome in (p.Modified(undeliverable_here=True), p.Accepted()):
        client.send(sender, "b")
        client.settle(client.receive(handle)[0], outcome, settled=settled)
    wait_until(lambda: len(waiting(server, f"DLQ.{queue}")) == 2)
    client.close()
    assert bodies(server, queue, kind="queue") == []


def test_a_settlement_with_no_outcome_is_a_failure_and_a_range_may_be_vast(server, client, queue):
    fill(client, queue, "a", "b")
    handle = client.receiver(queue)
    client.settle(client.receive(handle)[0], None)
    assert [client.receive(handle)[1:] for _ in range(2)] == [("b", 0), ("a", 1)]
    client.write(p.Disposition(p.RECEIVER, 5, 4, True, p.Accepted()))
    client.close()
    assert bodies(server, queue, kind="queue") == []


@pytest.mark.parametrize("ending", ["detach", "close", "vanish"])
def test_what_is_unsettled_returns_flagged(connect, client, queue, ending):
    """ACK-7, ACK-13"""
    fill(client, queue, "a")
    client.receive(handle := client.receiver(queue))
    {"detach": lambda: client.detach(handle), "close": client.close}.get(
        ending, client.socket.close
    )()
    other = connect()
    assert other.receive(other.receiver(queue))[1:] == ("a", 1)


def test_a_message_that_keeps_crashing_its_consumer_ends_as_a_dead_letter(server, connect):
    """ACK-13"""
    fill(connect(), queue := server.queue(max_deliveries=2), "poison", "innocent")
    while (client := connect()).receive(client.receiver(queue))[1] == "poison":
        client.socket.close()
        wait_until(lambda: not server.api("GET", f"status/{queue}")["held"])
    assert [each["body"] for each in waiting(server, f"DLQ.{queue}")] == ["poison"]


def test_a_presettled_delivery_is_consumed(server, client, queue):
    fill(client, queue, "a")
    assert client.receive_bytes(client.receiver(queue, snd_settle_mode=p.SETTLED))[0].settled
    client.close()
    assert bodies(server, queue, kind="queue") == []


def test_a_message_too_large_for_a_link_stays_for_another(client, queue):
    fill(client, queue, "x" * 2000)
    client.flow(client.attach(p.RECEIVER, source=p.Source(queue), max_message_size=1000), 0, 9)
    assert client.wait_for(p.Detach).error.condition == "amqp:link:message-size-exceeded"
    assert client.receive(client.receiver(queue))[1:] == ("x" * 2000, 0)


def test_filters_are_confirmed_or_refused(client, queue):
    """SEL-1"""
    client.receiver(queue, filter=selecting("n = 1"))
    assert client.attached.source.filter == selecting("n = 1")
    with pytest.raises(Refused, match="invalid-field"):
        client.receiver(queue, filter=selecting("n ="))
    with pytest.raises(Refused, match=r"not-implemented.*offset"):
        client.receiver(queue, filter={"offset": Described(Symbol("other:offset"), 1)})


def test_a_durable_subscription_is_kept_by_a_detach_and_deleted_by_a_close(server, connect):
    """TOPIC-3, TOPIC-9"""
    topic, first = server.topic(), connect(container_id=(name := unique("c")))
    first.detach(first.receiver(topic, name="s", durable=2, filter=selecting("1=1")), closed=False)
    first.detach(first.receiver(f"{topic}::{name}"))
    fill(first, topic, "kept")
    first.close()
    stranger = connect(server.login(grants={"other": ["consume"]}), container_id=name)
    with pytest.raises(Refused, match="unauthorized-access"):
        stranger.attach(p.RECEIVER, "s")
    client = connect(container_id=name)
    handle = client.attach(p.RECEIVER, "s")
    assert (client.attached.source.address, client.attached.source.durable) == (topic, 2)
    assert client.drain(handle, 0, 5) == ["kept"]
    assert client.detach(handle) is None
    with pytest.raises(Refused, match="not-found"):
        client.attach(p.RECEIVER, "s")
    assert client.drain(client.receiver(f"{topic}::{name}", credit=0), 0, 5) == ["kept"]


def test_a_dynamic_node_ends_with_its_link(client):
    """TEMP-1, TEMP-3"""
    handle = client.receiver(None, dynamic=True)
    sender = fill(client, client.attached.source.address, "a")
    assert client.receive(handle)[1] == "a"
    client.detach(handle)
    assert client.send(sender, "b").error.condition == "amqp:not-found"


# Transactions.


def test_what_a_rollback_finds_unsettled_stays_with_the_client(server, client, queue):
    """TX-2, TX-3"""
    sender, handle = fill(client, queue, "in"), client.receiver(queue, credit=1)
    coordinator, number = client.sender(p.Coordinator), client.receive(handle)[0]
    for fail in (True, False):
        name = client.order(coordinator, p.Declare()).txn_id
        enlisted = p.TransactionalState(name, p.Accepted())
        client.write(p.Disposition(p.RECEIVER, number, None, False, enlisted))
        assert client.send(sender, f"out {fail}", state=p.TransactionalState(name)) == enlisted
        assert client.order(coordinator, p.Discharge(name, fail)) == p.Accepted()
    assert client.wait_for(p.Disposition).state == p.Accepted()
    assert client.order(coordinator, p.Discharge(name)).error.condition.endswith("unknown-id")
    client.close()
    assert bodies(server, queue, kind="queue") == ["out False"]


def test_releasing_after_a_rollback_counts_as_a_failure(client, queue):
    """TX-3"""
    fill(client, queue, "a")
    handle, coordinator = client.receiver(queue), client.sender(p.Coordinator)
    number, name = client.receive(handle)[0], client.order(coordinator, p.Declare()).txn_id
    enlisted = p.TransactionalState(name, p.Accepted())
    client.write(p.Disposition(p.RECEIVER, number, None, False, enlisted))
    client.order(coordinator, p.Discharge(name, True))
    client.settle(number, p.Released())
    assert client.receive(handle)[1:] == ("a", 1)


def test_any_outcome_waits_for_the_commit_and_a_detach_rolls_back(server, client, queue):
    fill(client, queue, "a")
    handle = client.receiver(queue)
    for failures, commits in enumerate([False, True]):
        coordinator, (number, _, count) = client.sender(p.Coordinator), client.receive(handle)
        name = client.order(coordinator, p.Declare()).txn_id
        client.settle(number, p.TransactionalState(name, p.Rejected()))
        assert count == failures
        assert not commits or client.order(coordinator, p.Discharge(name)) == p.Accepted()
        client.detach(coordinator)
    assert len(waiting(server, f"DLQ.{queue}")) == 1


def test_a_refused_commit_has_the_standard_condition(server, client):
    """TX-5"""
    sender = fill(client, server.queue(max_depth=1, when_full="fail"), "fills it")
    name = client.order(coordinator := client.sender(p.Coordinator), p.Declare()).txn_id
    client.send(sender, "refused", state=p.TransactionalState(name))
    error = client.order(coordinator, p.Discharge(name)).error
    assert (error.condition, "is full" in error.description) == ("amqp:transaction:rollback", True)


# The bare message.

NESTED = {UInt(1): [uuid.UUID(int=1), Timestamp(5), {Symbol("s"): Described(ULong(9), b"\0")}]}
BODIES = {
    "nested": section(sections.VALUE, NESTED),
    "large": section(sections.VALUE, [UInt(n) for n in range(70_000)]),
    "wide string": b"\x00\xa3\x11amqp:amqp-value:*\xb1\0\0\0\1a",
    "two of data": section(sections.DATA, b"a") + section(sections.DATA, b"b"),
    "too deep to read": section(sections.VALUE, reduce(lambda inner, _: [inner], range(90), [])),
    "none": b"",
}


@pytest.mark.parametrize("body", BODIES)
def test_it_is_unchanged_even_after_a_spell_as_a_dead_letter(server, client, queue, body):
    """EXT-7"""
    sent = (
        section(sections.ANNOTATIONS, {Symbol("x-opt-own"): UInt(1)})
        + Properties(ULong(2**64 - 1), to="anything", content_encoding="gzip").encode()
        + section(sections.APPLICATION, {"id": uuid.UUID(int=2), "n": UInt(3), "b": b"\xff"})
        + BODIES[body]
        + section(sections.FOOTER, {Symbol("sum"): b"1"})
    )
    client.send(client.sender(queue), section(sections.DELIVERY_ANNOTATIONS, {}) + sent)
    transfer, got = client.receive_bytes(handle := client.receiver(queue))
    assert got == sections.split(got).header + sent
    client.settle(transfer.delivery_id, p.Rejected(), settled=False)

    dead = sections.split(
        client.receive_bytes(client.receiver(f"DLQ.{queue}", distribution_mode="copy"))[1]
    )
    assert dead.body == BODIES[body]
    assert sections.map_in(dead.application)["JMS_WaypostOrigin"] == f"queue://{queue}"
    server.api("POST", f"repair/DLQ.{queue}", {"action": "retry"})
    assert client.receive_bytes(handle)[1].endswith(sent)


def test_nobody_can_pose_as_another_or_as_the_broker(server, connect, queue):
    """MSG-7"""
    login = server.login("application")
    client = connect(login)
    forged = Properties(user_id=b"admin").encode()
    forged += section(
        sections.APPLICATION, {"JMS_WaypostReason": "x", "JMSXUserID": "x", "kept": 1}
    )
    client.send(client.sender(queue), forged)
    genuine = waiting(server, queue)[0]["amqp_base64"]
    by_rest = {"destination": f"queue://{queue}", "body": "by REST", "amqp_base64": genuine}
    server.api("POST", "send", {"messages": [by_rest]})
    handle = client.receiver(queue)
    first, second = (sections.split(client.receive_bytes(handle)[1]) for _ in range(2))
    assert sections.content(first.properties) == [None, login.user.encode()]
    assert sections.map_in(first.application) == {"kept": 1}
    assert sections.content(second.properties)[1] == b"admin"
    assert sections.content(second.body) == "by REST"


def test_an_import_restores_it_unless_the_file_was_edited(server, client, queue):
    sent = Properties("own").encode() + section(sections.APPLICATION, {"n": UInt(1), "f": 0.1})
    client.send(client.sender(queue), sent := sent + BODIES["nested"])
    exported = server.http.get(f"/api/v1/export-messages/{queue}").text
    handle = client.receiver(other := server.queue())
    for text in (exported, exported.replace('"n":', '"edited":')):
        assert server.http.post(f"/api/v1/import-messages/{other}", content=text).is_success
    assert client.receive_bytes(handle)[1].endswith(sent)
    edited = sections.split(client.receive_bytes(handle)[1])
    assert sections.map_in(edited.application) == {"edited": 1, "f": 0.1}


def test_it_is_found_by_its_ids_as_their_sender_knows_them(server, client, queue):
    handle, key = fill(client, queue, "another"), uuid.uuid4()
    client.send(handle, message({"n": Long(5)}, message_id=key, correlation_id=ULong(7)))
    for by in ({"id": str(key).upper()}, {"correlation_id": "7"}, {"text": '"n": 5'}):
        assert bodies(server, queue, **by) == [{"n": {"long": 5}}]
    assert server.api("GET", "trace", key=str(key))["steps"][0]["id"] == f"ID:AMQP_UUID:{key}"


def test_other_protocols_read_it_as_jms_would(server, client, queue):
    """MSG-3, MSG-8, CONV-1"""
    handle, key = client.sender(queue), uuid.uuid4()
    properties = section(sections.APPLICATION, {"big": ULong(2**63), "at": Timestamp(5), "b": b"a"})
    client.send(
        handle, Properties(key, correlation_id=ULong(7)).encode() + properties + BODIES["nested"]
    )
    json = Properties("own", content_type="application/json").encode()
    client.send(handle, json + section(sections.DATA, b"[1]"))
    nested, text = waiting(server, queue)
    assert (nested["id"], nested["correlation_id"]) == (f"ID:AMQP_UUID:{key}", "ID:AMQP_ULONG:7")
    assert nested["properties"] == {"big": str(2**63), "at": {"long": 5}, "b": "YQ=="}
    assert nested["body"] == {
        "1": [str(uuid.UUID(int=1)), 5, {"s": base64.b64encode(b"\0").decode()}]
    }
    assert (text["id"], text["body_type"], text["body"]) == ("ID:AMQP_NO_PREFIX:own", "text", "[1]")

    replies = client.receiver(other := server.queue())
    for request, quoted in ((nested, key), (text, "own")):
        server.api("POST", f"send/{other}", correlation_id=request["id"])
        assert (
            sections.content(sections.split(client.receive_bytes(replies)[1]).properties)[5]
            == quoted
        )
