"""The OpenWire frames that only a client writes or reads. The gateway has the rest."""

import struct
from dataclasses import dataclass

from messaging.gateways.openwire import identifiers, whole
from messaging.gateways.openwire.bodies import inflate, read_body
from messaging.gateways.openwire.commands import AckType, TransactionVerb
from messaging.gateways.openwire.dialects import Dialect
from messaging.gateways.openwire.dispatch import NO_TIMES, pack_message
from messaging.gateways.openwire.identifiers import Id, pack_destination, pack_id, read_destination
from messaging.gateways.openwire.messages import FIELDS_START, add_properties
from messaging.gateways.openwire.primitives import ABSENT, I16, I32, I64, MALFORMED, Reader
from messaging.model import limits, reserved, tickets
from messaging.model.clock import now_ms
from registry import patterns
from waypost.envelope import DEAD_ORIGIN, DEAD_REASON, Envelope, dead_origin
from waypost.errors import MessageFormat, MessageTooLarge, WaypostError
from waypost.model.destinations import Destination

WIRE_FORMAT, BROKER_INFO, TRANSACTION, SHUTDOWN = 1, 2, 7, 11
CONNECTION_ERROR, CONSUMER_CONTROL, DISPATCH, ACK, RESPONSE, FAILURE = 16, 17, 21, 22, 30, 31

_DEAD_CAUSE = "dlqDeliveryFailureCause"
_DELIVERY = struct.Struct(">?qb")


@dataclass(frozen=True)
class Received:
    """A message from the other broker. Its destination is the queue or topic that it left."""

    identity: bytes  # its MessageId, for the acknowledgement
    number: str  # what ActiveMQ compares of that. The copies of one send have the same.
    key: str  # the same at each redelivery, and for no other message
    message: Envelope | WaypostError | None  # None for one that is not to be moved
    size: int


def read_dispatch(frame: bytes, size: int, *, is_waypost: bool, is_whole: bool) -> Received:
    """`frame` is only the start of one that has more than the limit allows."""
    reader = Reader(frame, FIELDS_START)
    identifiers.read_id(reader)
    source, kind = read_destination(reader), reader.object_type()
    reader.position += FIELDS_START - 1
    if reader.data[reader.position]:
        identifiers.read_id(reader)
    else:
        reader.byte()
    own = read_destination(reader)
    identifiers.read_transaction(reader)
    origin, id_start = read_destination(reader), reader.position
    reader.object_type()
    text, producer = reader.string(), identifiers.read_id(reader)
    sequence, place = reader.int64(), reader.int64()
    identity, its_id = frame[id_start : reader.position], text or f"{producer}:{sequence}"
    its_id = its_id if its_id.startswith("ID:") else f"ID:{its_id}"
    if source is None or is_whole or patterns.is_wildcard(source.name):
        source = own
    if source is None or reserved.is_advisory(source):
        return Received(identity, f"{producer}:{sequence}", "", None, size)
    message: Envelope | WaypostError
    try:
        if len(frame) < size:
            raise MessageTooLarge(f"It has {size} bytes; the limit is {limits.MESSAGE_BYTES}.")
        message, came_ms = _read_message(reader, kind, Envelope(its_id, source, 0))
        if is_whole:
            message = whole.unwrap(message)
        elif origin and _DEAD_CAUSE in message.properties:
            cause = str(message.properties.pop(_DEAD_CAUSE))
            message.properties |= {DEAD_ORIGIN: str(origin), DEAD_REASON: cause}
    except (WaypostError, *MALFORMED) as error:
        message, came_ms = (
            MessageFormat(f"Message {its_id} in {source} cannot be moved. {error}"),
            0,
        )
    # A message that an operator has sent round again has its old id, but came anew. ActiveMQ's
    # own number for it may change when it is read from a database, and Waypost's at each delivery.
    arrival = 0 if is_waypost else came_ms or place
    key = tickets.digest(f"{source} {its_id} {producer} {sequence} {arrival}")
    return Received(identity, f"{producer}:{sequence}", key, message, size)


def _read_message(reader: Reader, kind: int, message: Envelope) -> tuple[Envelope, int]:
    """Fills in all that follows the id. Also returns when the other broker got it."""
    identifiers.read_transaction(reader)
    group, group_sequence = reader.string(), reader.int32()
    message.correlation_id = reader.string()
    message.persistent, message.expires_ms, priority = reader.unpack(_DELIVERY)
    message.priority, message.reply_to = max(0, min(priority, 9)), read_destination(reader)
    message.timestamp_ms, message.type = reader.int64() or now_ms(), reader.string()
    content, packed = reader.blob(), reader.blob()
    if reader.byte() or reader.byte():
        raise MessageFormat("It carries a command of the other broker's.")
    if reader.byte() and content:
        content = inflate(kind, content, limits.MESSAGE_BYTES)
    message.body_type, message.body, message.content_type = read_body(kind, content)
    add_properties(message, packed, group, group_sequence)
    reader.int32()
    _skip_brokers(reader)
    reader.int64()
    message.user = reader.string()
    reader.position += 2
    _skip_brokers(reader)
    return message, reader.int64()


def _skip_brokers(reader: Reader) -> None:
    for _ in range(reader.unpack(I16)[0] if reader.byte() else 0):
        if reader.object_type():
            reader.string()


def read_error(reader: Reader) -> str:
    thrown, reason = (reader.string(), reader.string()) if reader.byte() else (None, None)
    return (reason or thrown or "It gave no reason.").encode(errors="replace").decode()[:500]


def acknowledgements(consumer: Id, source: Destination, received: list[Received]) -> list[bytes]:
    """Each is for a range, which ActiveMQ ends at the first message that has its last id.

    A wildcard can bring several copies of one send, so no range may hold an id twice.
    """
    ranges: list[dict[str, bytes]] = [{}]
    for each in received:
        if each.number in ranges[-1]:
            ranges.append({})
        ranges[-1][each.number] = each.identity
    start = pack_destination(source) + ABSENT + pack_id(consumer) + bytes([AckType.STANDARD])
    ids = ([*its.values()] for its in ranges)
    return [start + its[0] + its[-1] + I32.pack(len(its)) + ABSENT for its in ids]


def transaction_id(connection: Id, number: int) -> bytes:
    return bytes([1, identifiers.LOCAL_TRANSACTION_ID]) + I64.pack(number) + pack_id(connection)


def transaction(connection: Id, its_id: bytes, verb: TransactionVerb) -> bytes:
    return pack_id(connection) + its_id + bytes([verb])


def send(
    message: Envelope, producer: Id, sequence: int, transaction_id: bytes, *, is_whole: bool
) -> tuple[int, bytes]:
    """The type of command, and its fields."""
    origin = None if is_whole else dead_origin(message)
    message = whole.wrap(message, message.destination) if is_whole else message
    identity = pack_id(producer) + I64.pack(sequence) + bytes(8)
    kind, fields = pack_message(message, Dialect.EARLIER, identity, transaction_id, origin)
    return kind, b"".join((pack_id(producer), *fields, NO_TIMES))
