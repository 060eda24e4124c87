"""Bad bytes close that connection with a reason, and harm no other."""

import random
import socket
from contextlib import ExitStack

import pytest

from messaging.gateways.amqp.codec import frames
from messaging.gateways.amqp.codec import performatives as p
from messaging.model import limits
from tests.protocols import amqp_client, fuzz, wire
from tests.protocols.stomp_client import StompClient
from tests.support.naming import unique
from waypost.model.destinations import Queue


def converse(port, data, *, hang_up=False):
    """All that the server says until it closes the connection."""
    with socket.create_connection(("127.0.0.1", port), timeout=20) as link:
        link.sendall(data)
        if hang_up:
            link.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: link.recv(65536), b""))


def opening(server, protocol):
    """The port, and the bytes that log in."""
    if protocol == "stomp":
        return server.stomp_port, wire.stomp_samples(*server.admin.auth)[0]
    return server.openwire_port, b"".join(fuzz.SAMPLES[protocol](*server.admin.auth)[:2])


@pytest.fixture
def bystander(server):
    client, queue = StompClient(server), unique("q")
    client.subscribe(queue)
    yield
    client.send(queue, "unharmed")
    client.expect("unharmed")
    client.close()


@pytest.mark.parametrize(
    ("protocol", "logs_in", "data", "reason"),
    [
        ("openwire", False, wire.message(), b"Log in first"),
        ("openwire", False, wire.wire_format().replace(b"Q\0\0\0\x0c", b"Q\0\0\0\x09"), b"5.15"),
        ("openwire", False, b"\0\xff\0\0\x18" + bytes(20_000), b"Log in within the first"),
        ("openwire", True, wire.command(99), b"command 99"),
        ("openwire", True, wire.command(5, b"\1"), b"command 5 is malformed"),
        ("amqp", False, b"AMQP\0\0\x09\1", frames.SASL_HEADER),
        ("amqp", False, frames.AMQP_HEADER + frames.pack(0, p.End()), b"should have sent open"),
        ("amqp", False, frames.AMQP_HEADER + b"\0\1\0\0\2" + bytes(20_000), b"Log in within the"),
        ("amqp", True, b"\x7f\xff\xff\xff\2\0\0\0", b"amqp:connection:framing-error"),
        ("amqp", True, b"\0\0\0\x0c\2\0\0\0\0\x53\x14\x45", b"amqp:decode-error"),
        ("amqp", True, frames.pack(0, p.Transfer(7)), b"amqp:session:unattached-handle"),
        ("amqp", True, frames.pack(1, p.Detach(0)), b"No session has begun"),
        ("amqp", True, frames.pack(0, p.Attach("l", 0, False)) * 2, b"amqp:session:handle-in-use"),
        ("stomp", False, b"SEND\ndestination:q\n\n\0", b"Log in first"),
        ("stomp", False, b"CONNECT\naccept-version:2.0\n\n\0", b"version:1.0,1.1,1.2"),
        ("stomp", False, b"x" * 20_000, b"Log in within the first"),
        ("stomp", True, b"SEND\ncontent-length:999999999999\n\n", b"over the limit"),
        ("stomp", True, b"SEND\nreceipt:7\n\n\0", b"receipt-id:7"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_the_reason_is_given(server, bystander, protocol, logs_in, data, reason):
    port, login = opening(server, protocol)
    assert reason in converse(port, (login if logs_in else b"") + data)


def test_a_silent_stomp_client_is_dropped(server):
    port, login = opening(server, "stomp")
    assert b"No heart-beat" in converse(port, login.replace(b"\n\n", b"\nheart-beat:100,0\n\n"))


@pytest.mark.parametrize("protocol", fuzz.SAMPLES)
def test_what_came_before_a_hang_up_is_stored(server, protocol):
    """A script may write everything at once and close, without reading a byte."""
    queue = unique("q")
    port, login = opening(server, protocol)
    send = {
        "stomp": f"SEND\ndestination:{queue}\nreply-to:/temp-queue/r\n\nkept\0".encode(),
        "openwire": wire.message(content=b"kept", destination=Queue(queue), call=None),
        "amqp": frames.pack(0, p.Transfer(0, 0, settled=True), amqp_client.message("kept")),
    }
    if protocol == "amqp":
        login += frames.pack(0, p.Attach("l", 0, p.SENDER, target=p.Target(queue)))
    converse(port, login + send[protocol] * 3, hang_up=True)
    reader = StompClient(server)
    reader.subscribe(queue)
    reader.expect(*["kept"] * 3)
    reader.close()


@pytest.mark.parametrize("protocol", fuzz.SAMPLES)
def test_mutated_conversations_cause_no_internal_error(server, bystander, protocol):
    port, _ = opening(server, protocol)
    if server.http.get(f"/api/v1/queues/{wire.QUEUE.name}").status_code == 404:
        server.queue(wire.QUEUE.name)
    login = server.login(grants={wire.QUEUE.name: ["send", "consume", "browse"]})
    rng, samples = random.Random(1), fuzz.SAMPLES[protocol](*login.auth)
    for _ in range(100):
        frames = [*samples[:2], *(each for each in samples[2:] if rng.random() < 0.7)]
        at = rng.randrange(2, len(frames))
        frames[at] = fuzz.mutate_frame(rng, protocol, frames[at], samples[2:])
        assert b"internal error" not in converse(port, b"".join(frames), hang_up=True), frames


def test_only_so_many_connections_may_put_their_login_off(server):
    with ExitStack() as stack:
        links = []
        for _ in range(limits.UNUSED_CONNECTIONS + 1):
            link = stack.enter_context(
                socket.create_connection(("127.0.0.1", server.openwire_port))
            )
            link.sendall(wire.wire_format())
            assert b"ActiveMQ" in link.recv(65536)
            links.append(link)
        assert b"this was the oldest" in b"".join(iter(lambda: links[0].recv(65536), b""))
        links[1].sendall(wire.command(10) * 1000)  # Heart-beats use up none of its bytes.
        links[1].sendall(wire.command(10) * 600 + wire.command(10, call=1))
        assert links[1].recv(65536) == wire.command(10)
        links[1].sendall(wire.command(10) * 1000 + wire.connection_info(*server.admin.auth))
        assert b"Waypost" in links[1].recv(65536)
