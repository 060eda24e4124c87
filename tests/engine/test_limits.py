"""Past a limit the refusal is quick and clear, and no client can grow the node or starve others."""

import resource
from contextlib import suppress

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

import waypost
from messaging.model import limits
from messaging.model.limits import MIB
from tests.engine.raw import Raw, a_send
from tests.support.clients import in_thread, take
from tests.support.server import Server
from tests.support.waiting import wait_until
from waypost import Queue
from waypost.wire import frames
from waypost.wire.framing import pack


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its node may grow by 400 MiB and no more."""
    with Server(tmp_path_factory.mktemp("capped"), WAYPOST_MAX_CONNECTIONS=20) as capped:
        node = psutil.Process(capped.pid("node"))
        if hasattr(node, "rlimit"):
            node.rlimit(resource.RLIMIT_DATA, (node.memory_info().data + 400 * MIB,) * 2)
        yield capped
        assert capped.pid("node") == node.pid
        assert "MemoryError" not in capped.log()


def memory(server):
    return psutil.Process(server.pid("node")).memory_info().rss


transports = pytest.mark.parametrize("transport", ["tcp", "websocket"])


@transports
def test_16_mib_pass_and_a_message_over_the_limit_does_not(server, client_of, transport):
    session, queue = client_of(server, transport).session(), Queue(server.queue())
    body = bytes(range(256)) * (16 * MIB // 256)
    session.send(queue, body)
    with pytest.raises(waypost.MessageTooLarge, match=str(limits.MESSAGE_BYTES)):
        session.send(queue, bytes(limits.MESSAGE_BYTES))
    with pytest.raises(waypost.MessageTooLarge, match="Headers and properties"):
        session.send(queue, "", properties={"big": "x" * limits.HEADER_BYTES})
    assert take(session.consumer(queue)).body == body


def test_a_transaction_of_too_many_messages_stores_nothing(server, client):
    session, queue = client.session("transacted"), Queue(server.queue())
    session.send_batch(queue, [None] * (limits.TRANSACTION_MESSAGES + 1))
    with pytest.raises(waypost.TransactionRolledBack, match="may hold 100000 messages"):
        session.commit()
    assert list(session.browse(queue)) == []


@transports
@pytest.mark.parametrize(
    ("log_in", "data", "code"),
    [
        (False, a_send(Queue("any")), "JMSSecurity"),
        (False, pack(frames.Hello("anonymous")), "JMSSecurity"),
        (False, (limits.LOGIN_BYTES + 1).to_bytes(4), "MessageTooLarge"),
        (False, pack(frames.Heartbeat()) * limits.LOGIN_BYTES, "ResourceAllocation"),
        (True, (limits.TRANSACTION_BYTES + 1).to_bytes(4), "MessageTooLarge"),
        (True, b"\x00\x00\x00\x01\xc1", "ProtocolError"),
        (
            True,
            a_send(Queue("any"), properties={"deep": 1}).replace(b"deep\x01", b"deep\x91"),
            "ProtocolError",
        ),
    ],
    ids=["send", "no login", "large hello", "chatter", "large frame", "garbage", "cut short"],
)
def test_a_bad_client_is_told_why_and_dropped(server, transport, log_in, data, code):
    with Raw(server, transport, log_in=log_in) as raw:
        with suppress(ConnectionClosed):
            raw.write(data)
        assert raw.read().code == code


def test_a_client_that_never_logs_in_is_dropped(server):
    with Raw(server, log_in=False) as tcp, Raw(server, "websocket", log_in=False) as websocket:
        assert "Log in within" in tcp.read().message
        assert "Log in within" in websocket.read().message


def test_nested_properties_are_refused(server):
    with Raw(server) as raw:
        raw.write(a_send(Queue(server.queue()), properties={"nested": [[1]]}))
        assert raw.read().code == "MessageFormat"


def test_connections_are_counted(server, client):
    wait_until(lambda: not server.api("GET", "connections"))
    first, *_ = [client.connect() for _ in range(20)]
    with pytest.raises(waypost.ResourceAllocation, match="20 connections"):
        client.connect()
    first.close()
    client.connect()


@transports
def test_a_client_that_stops_reading_is_sent_no_more(server, client, transport):
    session, queue = client.session(), Queue(server.queue())
    for _ in range(10):
        session.send_batch(queue, [bytes(100_000)] * 100)
    with Raw(server, transport) as raw:
        raw.write(pack(frames.Subscribe(1, 1, frames.ConsumerSpec(queue))))
        raw.write(pack(frames.Credit(1, 0, 10**9, 10**12)))
        wait_until(lambda: server.api("GET", f"status/{queue.name}")["held"])
        # It had credit for all 100 MB, yet another consumer gets most.
        take(session.consumer(queue), 750)
    server.api("DELETE", f"queues/{queue.name}", force=True)


@transports
def test_a_client_that_sends_without_pause_is_made_to_wait(server, client, transport):
    full, other = Queue(server.queue(max_depth=1)), Queue(server.queue())
    session, before, sent = client.session(), memory(server), [0]

    def flood(raw):
        for sequence in range(1, 10_000):  # a gigabyte
            raw.write(a_send(full, sequence, bytes(100_000)))
            sent[0] = sequence

    def stalled():
        so_far = sent[0]
        for _ in range(100):
            session.send(other, "still served")
        return sent[0] == so_far > limits.UNCONFIRMED_BYTES // 100_000 // 2

    with Raw(server, transport) as raw:
        flooding = in_thread(flood, raw)
        wait_until(stalled)
        assert not flooding.done()
        assert memory(server) - before < 4 * limits.UNCONFIRMED_BYTES
    server.api("DELETE", f"queues/{full.name}", force=True)
