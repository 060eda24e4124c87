"""What a client writes, for tests that need exact bytes. The Java suite checks the real thing."""

import struct
import zlib

from messaging.gateways.openwire import identifiers as ids
from messaging.gateways.openwire.identifiers import Id, pack_destination, pack_id, pack_xid
from messaging.gateways.openwire.primitives import ABSENT, I32, I64, blob, pack_map, string
from messaging.gateways.openwire.replies import wire_format
from waypost.model.destinations import Queue, TemporaryQueue, Topic
from waypost.model.values import Char, Float, Long
from waypost.wire.frames import Xid

CONNECTION = "ID:test-1:1"
QUEUE = Queue("wire.orders")


def command(kind, *fields, call=None):
    data = struct.pack(">Bi?", kind, call or 0, call is not None) + b"".join(fields)
    return I32.pack(len(data)) + data


def connection_info(user, password, connection=CONNECTION, fails_over=False, call=1, again=False):
    identifier = pack_id(Id(ids.CONNECTION_ID, connection))
    flags = bytes([0, 0, 0, 0, fails_over, again, 0])
    return command(3, identifier, ABSENT, string(password), string(user), flags, call=call)


def consumer_info(destination, prefetch=10, connection=CONNECTION, selector=None, call=2):
    return command(
        5,
        pack_id(Id(ids.CONSUMER_ID, connection, 1, 1)),
        b"\0",
        pack_destination(destination),
        struct.pack(">ii?", prefetch, 0, True),
        string(selector),
        bytes(12),
        call=call,
    )


def message(
    kind=24,
    content=b"",
    *,
    destination=QUEUE,
    sequence=1,
    properties=None,
    correlation_id=None,
    reply_to=None,
    transaction=ABSENT,
    compressed=False,
    expires_ms=0,
    connection=CONNECTION,
    call=3,
):
    producer = pack_id(Id(ids.PRODUCER_ID, connection, 1, 2))
    return command(
        kind,
        producer + pack_destination(destination) + transaction + ABSENT,
        bytes([1, ids.MESSAGE_ID]) + ABSENT + producer + I64.pack(sequence) + bytes(8),
        bytes(6) + string(correlation_id) + struct.pack(">?qb", True, expires_ms, 4),
        pack_destination(reply_to) + I64.pack(1_700_000_000_000) + ABSENT,
        blob(content) + blob(None if properties is None else pack_map(properties)),
        bytes([0, 0, compressed]) + bytes(34),
        call=call,
    )


def openwire_samples(user="user", password="secret"):
    """A conversation with one of each kind of command."""
    connection = pack_id(Id(ids.CONNECTION_ID, CONNECTION))
    consumer = pack_id(Id(ids.CONSUMER_ID, CONNECTION, 1, 1))
    producer = pack_id(Id(ids.PRODUCER_ID, CONNECTION, 1, 2))
    local = bytes([1, ids.LOCAL_TRANSACTION_ID]) + I64.pack(1) + connection
    xid, queue = pack_xid(Xid(1, b"g", b"b")), pack_destination(QUEUE)
    identity = bytes([1, ids.MESSAGE_ID]) + string("ID:1") + producer + bytes(16)
    values = {"s": "é😀", "l": Long(1), "f": Float(1), "c": Char("c"), "n": [{"b": b"\0"}, None]}
    text = I32.pack(8) + b"\xed\xa0\xbd\xed\xb8\x80\xc0\x80"
    return [
        wire_format(),
        connection_info(user, password),
        command(4, pack_id(Id(ids.SESSION_ID, CONNECTION, 1))),
        command(8, connection, pack_destination(TemporaryQueue("t")), bytes(10), call=4),
        consumer_info(QUEUE, selector="a IS NULL"),
        command(6, producer, queue, bytes(2), I32.pack(5000), call=5),
        command(7, connection, local, b"\0"),
        message(28, text, properties=values, correlation_id="c", transaction=local, call=None),
        command(7, connection, local, b"\2", call=6),
        command(7, connection, xid, b"\0"),
        message(25, pack_map(values), sequence=2, reply_to=Topic("t"), transaction=xid),
        command(7, connection, xid, b"\7", call=7),
        command(7, connection, xid, b"\4", call=8),
        message(27, b"\5\0\0\0\1\x09\0\1a", sequence=3, properties={"AMQ_SCHEDULED_DELAY": "5"}),
        message(24, I32.pack(900) + zlib.compress(bytes(900)), sequence=4, compressed=True),
        message(26, b"\xac\xed\0\5p", sequence=5),
        command(
            22, queue, ABSENT, consumer, b"\1", identity * 2, I32.pack(1), b"\1", string("E") * 2
        ),
        command(17, ABSENT, b"\0", consumer, I32.pack(1), bytes(3)),
        command(20, consumer, queue, I64.pack(-1), bytes(2)),
        command(9, connection, string("s"), string("c"), call=9),
        command(10, call=10),
        command(12, consumer, I64.pack(-1), call=11),
        command(11),
    ]


def stomp_samples(user="user", password="secret"):
    """A conversation with one of each kind of frame."""
    return [
        f"CONNECT\naccept-version:1.1,1.2\nlogin:{user}\npasscode:{password}\n\n\0".encode(),
        b"SUBSCRIBE\nid:1\ndestination:/queue/wire.orders\nack:client\nselector:a IS NULL\n\n\0\n",
        b"SUBSCRIBE\nid:2\ndestination:wire.orders\nbrowser:true\nactivemq.prefetchSize:2\n\n\0",
        b"BEGIN\r\ntransaction:t\r\n\r\n\0",
        b"SEND\ndestination:wire.orders,/topic/b\ntransaction:t\nk\\c:\\n\xc3\xa9\npriority:9\n\nhi\0",
        b"SEND\ndestination:/name/x\ncontent-length:3\nreply-to:/temp-queue/r\nexpires:0\n\na\0b\0",
        b'SEND\ndestination:wire.orders\namq-msg-type:map\nJMSXGroupSeq:1\n\n{"a":1.5,"b":null}\0',
        b'SEND\ndestination:wire.orders\namq-msg-type:stream\nAMQ_SCHEDULED_DELAY:5\n\n[1,"\\u0000"]\0',
        b'SEND\ndestination:wire.orders\namq-msg-type:object\npersistent:false\n\n{"a":[{}]}\0',
        b"COMMIT\ntransaction:t\nreceipt:1\n\n\0",
        b"UNSUBSCRIBE\nid:2\n\n\0",
        b"ACK\nid:1\n\n\0",
        b"NACK\nid:2\n\n\0",
        b"DISCONNECT\nreceipt:2\n\n\0",
    ]
