"""The ids and destinations that OpenWire commands hold."""

import functools
from typing import NamedTuple

from messaging.gateways.openwire.primitives import ABSENT, I32, I64, Reader, blob, string
from waypost.model.destinations import (
    Destination,
    Name,
    Queue,
    TemporaryQueue,
    TemporaryTopic,
    Topic,
)
from waypost.wire.frames import Xid

MESSAGE_ID, LOCAL_TRANSACTION_ID, XID = 110, 111, 112
CONNECTION_ID, SESSION_ID, CONSUMER_ID, PRODUCER_ID, BROKER_ID = 120, 121, 122, 123, 124
CONNECTION_CONSUMER = -1  # as a session number: it feeds any session

_DESTINATIONS: dict[int, type[Destination]] = {
    100: Queue,
    101: Topic,
    102: TemporaryQueue,
    103: TemporaryTopic,
}
_CODES = {cls: code for code, cls in _DESTINATIONS.items()}

# Java has no type for a bound name, so a queue called "name://jms/orders" stands for one.
_NAME_PREFIX = str(Name(""))

TransactionId = int | Xid


class Id(NamedTuple):
    """A connection, session, consumer or producer, as `kind` says."""

    kind: int
    connection: str
    session: int = 0
    number: int = 0

    def __str__(self) -> str:
        return f"{self.connection}:{self.session}:{self.number}"

    def covers(self, other: "Id") -> bool:
        """Whether removing this removes `other`: the client names only the parent."""
        return (
            self.kind == CONNECTION_ID
            or (self.kind == SESSION_ID and self.session == other.session)
            or self == other
        )


def read_id(reader: Reader, expected: int | None = None) -> Id:
    kind = reader.object_type()
    if not CONNECTION_ID <= kind <= PRODUCER_ID or expected not in (None, kind):
        raise ValueError(f"type {kind} stands where an id belongs")
    connection = reader.string() or ""
    if kind == CONNECTION_ID:
        return Id(kind, connection)
    first = reader.int64()
    if kind == SESSION_ID:
        return Id(kind, connection, first)
    second = reader.int64()
    session, number = (first, second) if kind == CONSUMER_ID else (second, first)
    return Id(kind, connection, session, number)


def pack_id(identifier: Id) -> bytes:
    kind, connection, session, number = identifier
    numbers = {
        SESSION_ID: [session],
        CONSUMER_ID: [session, number],
        PRODUCER_ID: [number, session],
    }.get(kind, [])
    return bytes([1, kind]) + string(connection) + b"".join(map(I64.pack, numbers))


def read_destination(reader: Reader) -> Destination | None:
    kind = reader.object_type()
    if not kind:
        return None
    if kind not in _DESTINATIONS:
        raise ValueError(f"type {kind} stands where a destination belongs")
    name = reader.string() or ""
    name.encode()  # a lone surrogate names nothing
    if name.startswith(_NAME_PREFIX):
        return Name(name.removeprefix(_NAME_PREFIX))
    return _DESTINATIONS[kind](name)


@functools.lru_cache(maxsize=1024)
def pack_destination(destination: Destination | None) -> bytes:
    if destination is None:
        return ABSENT
    if isinstance(destination, Name):
        destination = Queue(str(destination))
    return bytes([1, _CODES[type(destination)]]) + string(destination.name)


def read_transaction(reader: Reader) -> TransactionId | None:
    kind = reader.object_type()
    if kind == LOCAL_TRANSACTION_ID:
        number = reader.int64()
        read_id(reader, CONNECTION_ID)
        return number
    if kind == XID:
        return Xid(reader.int32(), reader.blob() or b"", reader.blob() or b"")
    if kind:
        raise ValueError(f"type {kind} stands where a transaction id belongs")
    return None


def pack_xid(xid: Xid) -> bytes:
    return bytes([1, XID]) + I32.pack(xid.format_id) + blob(xid.global_id) + blob(xid.qualifier)
