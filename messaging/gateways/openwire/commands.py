"""The commands that a client sends, other than messages, each read as far as Waypost needs it."""

import enum
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from messaging.gateways.openwire.identifiers import (
    CONNECTION_ID,
    CONSUMER_ID,
    MESSAGE_ID,
    PRODUCER_ID,
    Id,
    TransactionId,
    read_destination,
    read_id,
    read_transaction,
)
from messaging.gateways.openwire.primitives import I16, U16, Reader
from waypost.model.destinations import Destination

MAGIC = b"ActiveMQ"
VERSION = 12
OLDEST_VERSION = 10  # Later ones changed only commands that pass between brokers.


class AckType(enum.IntEnum):
    DELIVERED = 0
    POISON = 1
    STANDARD = 2
    REDELIVERED = 3
    INDIVIDUAL = 4
    UNMATCHED = 5
    EXPIRED = 6


_CONSUMING = (AckType.STANDARD.value, AckType.INDIVIDUAL.value)


class TransactionVerb(enum.IntEnum):
    BEGIN = 0
    PREPARE = 1
    COMMIT_ONE_PHASE = 2
    COMMIT = 3
    ROLLBACK = 4
    RECOVER = 5
    FORGET = 6
    END = 7


class Command(msgspec.Struct, gc=False):
    """`call` is the command's id if the client waits for a response, else None."""

    call: int | None


class WireFormatInfo(Command):
    version: int
    options: dict[str, Any]


class ConnectionInfo(Command):
    id: str
    client_id: str | None
    password: str | None
    user: str | None
    fails_over: bool
    reconnected: bool


class ConsumerInfo(Command):
    id: Id
    browser: bool
    destination: Destination
    prefetch: int
    selector: str | None
    subscription: str | None
    no_local: bool
    exclusive: bool
    retroactive: bool
    priority: int
    pending_limit: int


class ProducerInfo(Command):
    id: Id
    destination: Destination | None
    window: int


class TransactionInfo(Command):
    transaction: TransactionId | None
    verb: TransactionVerb


class DestinationInfo(Command):
    destination: Destination
    remove: bool


class RemoveSubscriptionInfo(Command):
    subscription: str


class RemoveInfo(Command):
    """`last_seen` is the dispatch number of the last message that the application got."""

    id: Id
    last_seen: int


class ConsumerControl(Command):
    id: Id
    prefetch: int


class MessagePull(Command):
    id: Id
    timeout_ms: int


class MessageAck(Command):
    """`first` and `last` are the bytes that tell those messages apart: see `DispatchWriter.key`."""

    id: Id
    transaction: TransactionId | None
    type: int
    first: bytes | None
    last: bytes | None
    count: int
    cause: str | None

    @property
    def consumes(self) -> bool:
        return self.type in _CONSUMING


class KeepAliveInfo(Command):
    pass


class ShutdownInfo(Command):
    pass


class Notice(Command):
    """SessionInfo or ConnectionControl: a server that keeps no sessions has nothing to do."""


class Unsupported(Command):
    name: str


def read_wire_format(reader: Reader) -> WireFormatInfo:
    if reader.unpack(struct.Struct("8s")) != (MAGIC,):
        raise ValueError("it does not open with ActiveMQ's signature")
    version, options = reader.int32(), reader.blob()
    is_short = len(options or b"") < 1024
    read = _known_options if is_short else _known_options.__wrapped__
    return WireFormatInfo(None, version, dict(read(options)) if options else {})


@lru_cache(maxsize=64)
def _known_options(packed: bytes) -> dict[str, Any]:
    """A program greets in the same words each time that it connects."""
    return Reader(packed).map()


def _connection(call: int | None, reader: Reader) -> Command:
    identifier = read_id(reader, CONNECTION_ID).connection
    client_id, password, user = _name(reader), _name(reader), _name(reader)
    if _came_through_brokers(reader):
        return Unsupported(call, "networks of brokers")
    *_, fails_over, reconnected = reader.unpack(struct.Struct("5?"))
    identifier.encode()
    return ConnectionInfo(call, identifier, client_id, password, user, fails_over, reconnected)


def _consumer(call: int | None, reader: Reader) -> Command:
    identifier, browser = read_id(reader, CONSUMER_ID), bool(reader.byte())
    destination = _destination(reader)
    prefetch, pending_limit, _asynchronous = reader.unpack(struct.Struct(">ii?"))
    selector, _client_id, subscription = _name(reader), reader.string(), _name(reader)
    options = *reader.unpack(struct.Struct("???b")), pending_limit
    if _came_through_brokers(reader) or reader.byte():
        return Unsupported(call, "networks of brokers")
    return ConsumerInfo(
        call, identifier, browser, destination, max(prefetch, 0), selector, subscription, *options
    )


def _producer(call: int | None, reader: Reader) -> Command:
    identifier, destination = read_id(reader, PRODUCER_ID), read_destination(reader)
    if _came_through_brokers(reader):
        return Unsupported(call, "networks of brokers")
    reader.byte()
    return ProducerInfo(call, identifier, destination, reader.int32())


def _transaction(call: int | None, reader: Reader) -> Command:
    read_id(reader, CONNECTION_ID)
    return TransactionInfo(call, read_transaction(reader), TransactionVerb(reader.byte()))


def _destination_info(call: int | None, reader: Reader) -> Command:
    read_id(reader, CONNECTION_ID)
    return DestinationInfo(call, _destination(reader), bool(reader.byte()))


def _remove_subscription(call: int | None, reader: Reader) -> Command:
    read_id(reader, CONNECTION_ID)
    return RemoveSubscriptionInfo(call, _name(reader) or "")


def _consumer_control(call: int | None, reader: Reader) -> Command:
    read_destination(reader)
    reader.byte()
    return ConsumerControl(call, read_id(reader, CONSUMER_ID), max(reader.int32(), 0))


def _pull(call: int | None, reader: Reader) -> Command:
    identifier = read_id(reader, CONSUMER_ID)
    read_destination(reader)
    return MessagePull(call, identifier, reader.int64())


_ACK_END = struct.Struct(">i?")


class AckReader:
    """Reads acknowledgements. A consumer's all start alike, so the last start is remembered."""

    def __init__(self) -> None:
        self._start: tuple[bytes, Id, TransactionId | None] | None = None

    def __call__(self, call: int | None, reader: Reader) -> Command:
        data, opening = reader.data, reader.position
        if self._start is None or not data.startswith(self._start[0], opening):
            read_destination(reader)
            transaction, consumer = read_transaction(reader), read_id(reader, CONSUMER_ID)
            self._start = data[opening : reader.position], consumer, transaction
        start, consumer, transaction = self._start
        position = opening + len(start)
        kind = data[position]
        first, middle = _message_key(data, position + 1)
        last, end = _message_key(data, middle)
        count, has_cause = _ACK_END.unpack_from(data, end)
        cause = None
        if has_cause:
            reader.position = end + _ACK_END.size
            thrown = reader.string()
            cause = (reader.string() or thrown or "").encode(errors="replace").decode()
        return MessageAck(call, consumer, transaction, kind, first, last, count, cause)


def _message_key(data: bytes, position: int) -> tuple[bytes | None, int]:
    """A MessageId's producer and sequence, unparsed, and where the id ends."""
    if not data[position]:
        return None, position + 1
    if data[position + 1] != MESSAGE_ID:
        raise ValueError("an acknowledgement names no message")
    start = position + 3
    if data[position + 2]:
        start += 2 + U16.unpack_from(data, start)[0]
    end = start + 5 + U16.unpack_from(data, start + 3)[0] + 24
    return data[start:end], end + 8


def _destination(reader: Reader) -> Destination:
    destination = read_destination(reader)
    if destination is None:
        raise ValueError("the destination is missing")
    return destination


def _name(reader: Reader) -> str | None:
    """A string that will be stored or compared, so must be well-formed."""
    text = reader.string()
    return text and text.encode().decode()


def _came_through_brokers(reader: Reader) -> bool:
    return bool(reader.byte() and reader.unpack(I16)[0])


CommandReader = Callable[[int | None, Reader], Command]

MESSAGE_ACK = 22
READERS: dict[int, CommandReader] = {
    2: lambda call, _: Unsupported(call, "networks of brokers"),
    3: _connection,
    4: lambda call, _: Notice(call),
    5: _consumer,
    6: _producer,
    7: _transaction,
    8: _destination_info,
    9: _remove_subscription,
    10: lambda call, _: KeepAliveInfo(call),
    11: lambda call, _: ShutdownInfo(call),
    12: lambda call, reader: RemoveInfo(call, read_id(reader), reader.int64()),
    13: lambda call, _: Unsupported(call, "ControlCommand"),
    15: lambda call, _: Unsupported(call, "FlushCommand"),
    17: _consumer_control,
    18: lambda call, _: Notice(call),
    20: _pull,
}
