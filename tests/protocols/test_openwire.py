"""What the Java client does only in a race or a fault, played out byte by byte."""

import socket
import struct
from contextlib import ExitStack

import pytest

from messaging.gateways.openwire import identifiers as ids
from messaging.gateways.openwire.commands import AckType
from messaging.gateways.openwire.primitives import ABSENT, I32, I64, U16, Reader, string
from messaging.model.clock import now_ms
from tests.engine.raw import Raw
from tests.protocols import wire
from tests.protocols.stomp_client import StompClient
from tests.support.naming import unique
from waypost.envelope import BodyType, Envelope
from waypost.model.destinations import Queue
from waypost.wire import frames

CONNECTION_ERROR, CONSUMER_CONTROL, DISPATCH, RESPONSE, EXCEPTION = 16, 17, 21, 30, 31
SUPPRESSED = "Suppressing duplicate delivery on connection"


class Client:
    """A `failover:` client with one consumer."""

    def __init__(self, server, name, login=None, again=False):
        self.name = name
        self.socket = socket.create_connection(("127.0.0.1", server.openwire_port), timeout=20)
        self._stream, self._unread = self.socket.makefile("rb"), []
        self.socket.sendall(wire.wire_format())
        auth = (login or server.admin).auth
        self.call(wire.connection_info(*auth, name, fails_over=True, again=again))

    def close(self):
        self._stream.close()
        self.socket.close()

    def next(self, *kinds):
        while not any(frame[0] in kinds for frame in self._unread):
            self._unread.append(self._stream.read(I32.unpack(self._stream.read(4))[0]))
        frame = next(frame for frame in self._unread if frame[0] in kinds)
        self._unread.remove(frame)
        return frame

    def call(self, command):
        self.socket.sendall(command)
        answer = self.next(RESPONSE, EXCEPTION)
        assert answer[0] == RESPONSE, answer

    def send(self, queue, content, sequence):
        options = {"destination": queue, "sequence": sequence, "connection": self.name}
        self.call(wire.message(content=content, **options))

    def consume(self, queue, prefetch=10):
        self.call(wire.consumer_info(queue, prefetch, connection=self.name))

    def pull(self, timeout_ms):
        consumer = ids.pack_id(ids.Id(ids.CONSUMER_ID, self.name, 1, 1))
        self.call(wire.command(20, consumer, ABSENT, I64.pack(timeout_ms), bytes(2), call=8))

    def receive(self, content):
        """The id of the next delivery, which must hold `content`."""
        frame = self.next(DISPATCH)
        assert wire.blob(content) in frame
        reader = Reader(frame, start := frame.index(bytes([1, ids.MESSAGE_ID, 1])))
        reader.position += 3
        reader.sized(U16)
        ids.read_id(reader)
        return frame[start : reader.position + 16]

    def acknowledge(self, kind, first, last, count=1, cause=None, transaction=ABSENT):
        consumer = ids.pack_id(ids.Id(ids.CONSUMER_ID, self.name, 1, 1))
        thrown = b"\1" + string("java.lang.Throwable") + string(cause) if cause else ABSENT
        fields = ABSENT + transaction + consumer + bytes([kind]) + first + last + I32.pack(count)
        self.call(wire.command(22, fields, thrown, call=9))

    def begin(self):
        """Returns the transaction's id."""
        self._connection = ids.pack_id(ids.Id(ids.CONNECTION_ID, self.name))
        local = bytes([1, ids.LOCAL_TRANSACTION_ID]) + I64.pack(1) + self._connection
        self.call(wire.command(7, self._connection, local, b"\0", call=4))
        return local

    def commit(self, local):
        self.call(wire.command(7, self._connection, local, b"\2", call=5))


@pytest.fixture
def connect(server):
    name = unique("ID:")
    with ExitStack() as stack:

        def connect(login=None, again=False):
            stack.callback((client := Client(server, name, login, again)).close)
            return client

        yield connect


@pytest.fixture
def queue(server):
    return Queue(server.queue())


def assert_holds(server, name, *bodies):
    reader = StompClient(server)
    reader.send(name, "end")
    reader.subscribe(name)
    reader.expect(*bodies, "end")
    reader.close()


def test_a_send_repeated_after_a_lost_answer_is_stored_once(server, connect, queue):
    """EXT-23"""
    stale = connect()
    stale.send(queue, b"one", 1)
    again = connect()  # while the old socket still looks alive
    again.send(queue, b"one", 1)
    again.send(queue, b"two", 2)
    assert_holds(server, queue.name, "one", "two")


def suppress_after_a_reconnect(connect, queue, first, content):
    """Returns the new socket and the id, which the application may still acknowledge."""
    seen = first.receive(content)
    second = connect()
    second.consume(queue)
    repeat = second.receive(content)
    assert repeat[:-8] == seen[:-8], "the client's audit would not know it"
    second.acknowledge(AckType.POISON, repeat, repeat, cause=SUPPRESSED)
    return second, seen


@pytest.mark.parametrize("shown", ["before", "after"])
def test_a_suppressed_repeat_is_settled_once_the_mode_is_known(server, connect, queue, shown):
    def acknowledge_another(client, sequence):
        client.send(queue, b"another", sequence)
        another = client.receive(b"another")
        client.acknowledge(AckType.STANDARD, another, another)

    first = connect()
    first.consume(queue)
    if shown == "before":
        acknowledge_another(first, 1)
    first.send(queue, b"one", 2)
    second, _ = suppress_after_a_reconnect(connect, queue, first, b"one")
    if shown == "after":
        acknowledge_another(second, 3)
    connect()
    assert_holds(server, queue.name)
    assert server.http.get(f"/api/v1/queues/DLQ.{queue.name}").status_code == 404


@pytest.mark.parametrize("ending", ["acknowledged", "closed", "crashed"])
def test_a_suppressed_repeat_awaits_its_individual_acknowledgement(server, connect, queue, ending):
    first = connect()
    first.consume(queue)
    first.send(queue, b"done", 1)
    done = first.receive(b"done")
    first.acknowledge(AckType.INDIVIDUAL, ABSENT, done)
    first.send(queue, b"in hand", 2)
    second, in_hand = suppress_after_a_reconnect(connect, queue, first, b"in hand")
    if ending == "acknowledged":
        second.acknowledge(AckType.INDIVIDUAL, ABSENT, in_hand)
    if ending == "closed":
        consumer = ids.pack_id(ids.Id(ids.CONSUMER_ID, second.name, 1, 1))
        second.call(wire.command(12, consumer, I64.pack(-1), call=7))
    else:
        connect()
    assert_holds(server, queue.name, *[] if ending == "acknowledged" else ["in hand"])


def test_an_ill_formed_consumer_id_is_only_a_name(server, connect, queue):
    client = connect()
    client.send(queue, b"one", 1)
    client.call(wire.consumer_info(queue, 10, connection="ID:\ud800"))
    assert client.receive(b"one")
    assert server.api("GET", f"browse/{queue.name}")["messages"] == []


def test_a_later_copy_does_not_look_like_a_repeat(server, connect, queue):
    client, identities = connect(), []
    client.consume(queue)
    with Raw(server) as raw:
        for sequence, age_ms in enumerate((0, 60_000)):
            sent = Envelope("ID:sender-1", queue, now_ms() - age_ms, BodyType.BYTES, b"same id")
            raw.ask(frames.Send(1, sequence, [sent]))
            identities.append(seen := client.receive(b"same id"))
            client.acknowledge(AckType.STANDARD, seen, seen)
    assert identities[0][:-8] != identities[1][:-8]


def test_a_first_delivery_taken_for_a_repeat_comes_again_under_a_new_identity(connect, queue):
    client = connect()
    client.send(queue, b"copy", 1)
    client.consume(queue)
    mistaken = client.receive(b"copy")
    client.acknowledge(AckType.POISON, mistaken, mistaken, cause=SUPPRESSED)
    assert client.receive(b"copy")[:-8] != mistaken[:-8]


def test_a_pull_that_brought_a_suppressed_repeat_is_answered_again(connect, queue):
    """EXT-13: the client goes on waiting, with no timer, and does not ask again."""
    first = connect()
    first.send(queue, b"one", 1)
    first.send(queue, b"two", 2)
    first.consume(queue)
    first.receive(b"one")
    second = connect()
    second.consume(queue, prefetch=0)
    second.pull(50)
    for content in (b"one", b"two"):
        repeat = second.receive(content)
        second.acknowledge(AckType.POISON, repeat, repeat, cause=SUPPRESSED)
    assert second.next(DISPATCH).endswith(ABSENT + I32.pack(0))


def test_a_suppressed_repeat_does_not_count_what_is_buffered_as_seen(server, connect):
    """ACK-6"""
    client, queue = connect(), Queue(server.queue(max_deliveries=1))
    client.send(queue, b"buffered", 1)
    client.send(queue, b"copy", 2)
    client.consume(queue)
    _, mistaken = client.receive(b"buffered"), client.receive(b"copy")
    client.acknowledge(AckType.POISON, mistaken, mistaken, cause=SUPPRESSED)
    consumer = ids.pack_id(ids.Id(ids.CONSUMER_ID, client.name, 1, 1))
    client.call(wire.command(12, consumer, I64.pack(-1), call=7))
    assert_holds(server, queue.name, "buffered", "copy")


def test_a_range_wider_than_its_count_consumes_nothing(server, connect, queue):
    client, contents = connect(), [b"one", b"unseen", b"three"]
    for sequence, content in enumerate(contents):
        client.send(queue, content, sequence)
    client.consume(queue)
    first, _, last = map(client.receive, contents)
    with pytest.raises(AssertionError, match="2 messages names a range of 3"):
        client.acknowledge(AckType.STANDARD, first, last, count=2)
    connect()
    assert_holds(server, queue.name, "one", "unseen", "three")


def test_a_transaction_does_not_commit_without_its_receipt(server, connect, queue):
    """ACK-14, TX-5"""
    first = connect()
    first.send(queue, b"in", 1)
    first.consume(queue)
    lost = first.receive(b"in")
    second = connect()
    local = second.begin()
    second.call(wire.message(content=b"out", destination=queue, transaction=local))
    with pytest.raises(AssertionError, match="IllegalStateException"):
        second.acknowledge(AckType.STANDARD, lost, lost, transaction=local)
    with pytest.raises(AssertionError, match="TransactionRolledBackException"):
        second.commit(local)
    assert_holds(server, queue.name, "in")


@pytest.mark.parametrize("sends", [False, True])
def test_a_replayed_transaction_whose_acknowledgement_was_lost_rolls_back(
    server, connect, queue, sends
):
    """TX-5. The socket broke between the two commands of a commit."""
    first = connect()
    first.send(queue, b"in", 1)
    first.consume(queue)
    first.receive(b"in")
    second = connect(again=True)
    second.consume(queue)
    local = second.begin()
    if sends:
        second.call(wire.message(content=b"out", destination=queue, transaction=local))
    with pytest.raises(AssertionError, match="TransactionRolledBackException"):
        second.commit(local)
    connect()
    assert_holds(server, queue.name, "in")


def test_a_transaction_that_acknowledges_on_the_new_socket_commits(server, connect, queue):
    client = connect(again=True)
    client.send(queue, b"in", 1)
    client.consume(queue)
    received, local = client.receive(b"in"), client.begin()
    client.acknowledge(AckType.STANDARD, received, received, transaction=local)
    client.commit(local)
    connect()
    assert_holds(server, queue.name)


def redeliver(connect, queue, contents):
    """Returns a new socket, and the ids of the messages that have come to it a second time."""
    for again in (False, True):
        client = connect()
        for sequence, content in enumerate(() if again else contents):
            client.send(queue, content.encode(), sequence)
        client.consume(queue)
        received = {content: client.receive(content.encode()) for content in contents}
    return client, received


@pytest.mark.parametrize(
    ("known", "batch"),
    [("b", "ba"), ("b", "bac"), ("bd", "bd"), ("bd", "bdac"), ("db", "db"), ("", "babc")],
)
def test_a_commit_takes_what_the_client_replayed_from_before_a_failover(
    server, connect, queue, known, batch
):
    """TX-2. The client says which repeats it had, unless it was waiting to replay them."""
    client, received = redeliver(connect, queue, "abcde")
    for content in sorted(known):
        client.acknowledge(AckType.DELIVERED, ABSENT, received[content])
    local, first, last = client.begin(), received[batch[0]], received[batch[-1]]
    client.acknowledge(AckType.STANDARD, first, last, len(batch), transaction=local)
    client.commit(local)
    connect()
    assert_holds(server, queue.name, *sorted(set("abcde") - set(batch)))


def test_a_batch_that_starts_with_anothers_message_does_not_commit(server, connect, queue):
    """TX-5"""
    first = connect()
    first.send(queue, b"gone", 1)
    first.consume(queue)
    gone = first.receive(b"gone")
    second = connect()
    assert_holds(server, queue.name, "gone")
    later = Queue(server.queue())
    second.send(later, b"held", 2)
    second.consume(later)
    held = second.receive(b"held")
    with pytest.raises(struct.error):  # The socket ends, with no answer.
        second.acknowledge(AckType.STANDARD, gone, held, 2, transaction=second.begin())
    assert_holds(server, later.name, "held")


def test_a_consumer_is_closed_when_its_queue_is_deleted(server, connect, queue):
    client = connect()
    client.consume(queue)
    server.api("DELETE", f"queues/{queue.name}")
    assert b"InvalidDestinationException" in client.next(CONNECTION_ERROR)
    assert client.name.encode() in client.next(CONSUMER_CONTROL)


def test_rights_hold(server, connect, queue):
    client = connect(server.login(grants={queue.name: ["send"]}))
    with pytest.raises(AssertionError, match="JMSSecurityException"):
        client.consume(queue)
    client.send(queue, b"allowed", 1)
    assert_holds(server, queue.name, "allowed")
