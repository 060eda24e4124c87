"""The frames that the server sends, other than deliveries."""

import struct
from collections.abc import Sequence
from functools import cache

from messaging.gateways.openwire.commands import MAGIC, VERSION
from messaging.gateways.openwire.identifiers import (
    BROKER_ID,
    Id,
    pack_id,
    pack_xid,
)
from messaging.gateways.openwire.primitives import ABSENT, I16, I32, blob, pack_map, string
from messaging.gateways.openwire.whole import IS_OFFERED
from waypost import errors
from waypost.model.values import Long
from waypost.wire.frames import Xid

INACTIVITY_MS = 30_000
DELAY_MS = 10_000  # before the first check

_MAX_REASON = 4000
_COMMAND_START = bytes(5)  # the server numbers no command and wants no response
_RESPONSE = struct.Struct(">iB5xi")

# The client builds the class that we name. The first match counts.
_JAVA_EXCEPTIONS: dict[type[errors.WaypostError], str] = {
    errors.JMSSecurity: "JMSSecurityException",
    errors.IllegalState: "IllegalStateException",
    errors.InvalidClientID: "InvalidClientIDException",
    errors.InvalidDestination: "InvalidDestinationException",
    errors.NamingError: "InvalidDestinationException",
    errors.InvalidSelector: "InvalidSelectorException",
    errors.ResourceAllocation: "ResourceAllocationException",
    errors.TransactionRolledBack: "TransactionRolledBackException",
    errors.TransactionInProgress: "TransactionInProgressException",
    errors.MessageFormat: "MessageFormatException",
    errors.WaypostError: "JMSException",
}


def command(kind: int, fields: bytes = b"") -> bytes:
    """A whole frame."""
    return I32.pack(6 + len(fields)) + bytes([kind]) + _COMMAND_START + fields


@cache
def wire_format(whole: str = IS_OFFERED) -> bytes:
    """Our side of the handshake. An option holds only if both sides ask for it, so leaving out
    tight encoding, the cache and stack traces turns them off."""
    options = {
        "TcpNoDelayEnabled": True,
        "MaxInactivityDuration": Long(INACTIVITY_MS),
        "MaxInactivityDurationInitalDelay": Long(DELAY_MS),
        "ProviderName": "Waypost",
        whole: True,
    }
    return blob(b"\1" + MAGIC + I32.pack(VERSION) + blob(pack_map(options)))[1:]


def broker_info(identity: str) -> bytes:
    """`identity` is what XA's isSameRM compares: it says whose branches a connection can join."""
    broker = pack_id(Id(BROKER_ID, identity))
    return command(2, broker + ABSENT * 2 + string("Waypost") + bytes(5 + 8) + ABSENT * 2)


KEEP_ALIVE = command(10)


def response(call: int) -> bytes:
    return _RESPONSE.pack(10, 30, call)


def integer_response(call: int, value: int) -> bytes:
    return command(34, I32.pack(call) + I32.pack(value))


def xids_response(call: int, xids: Sequence[Xid]) -> bytes:
    listed = xids[: 2**15 - 1]  # all that the count can say; the rest come once these are settled
    items = b"".join(map(pack_xid, listed))
    return command(33, I32.pack(call) + b"\1" + I16.pack(len(listed)) + items)


def failure(call: int | None, error: errors.WaypostError, package: str) -> bytes:
    """The answer to a call that failed. With no call, it goes to the ExceptionListener."""
    reason = str(error)[:_MAX_REASON]
    if isinstance(error, errors.XAError):
        name, reason = "javax.transaction.xa.XAException", f"{reason} xaErrorCode:{error.xa_code}"
    else:
        simple = next(name for cls, name in _JAVA_EXCEPTIONS.items() if isinstance(error, cls))
        name = f"{package}.{simple}"
    thrown = b"\1" + string(name) + string(reason)
    return command(16, thrown + ABSENT) if call is None else command(31, I32.pack(call) + thrown)


def login_refused(call: int, reason: str) -> bytes:
    """This class, unlike JMSSecurityException, also stops a `failover:` client from retrying."""
    thrown = b"\1" + string("java.lang.SecurityException") + string(reason[:_MAX_REASON])
    return command(31, I32.pack(call) + thrown)


def producer_ack(producer: Id, size: int) -> bytes:
    return command(19, pack_id(producer) + I32.pack(size))


def close_consumer(consumer: Id) -> bytes:
    """ConsumerControl: the client closes the consumer, which ends a blocked receive."""
    return command(17, ABSENT + b"\1" + pack_id(consumer) + bytes(4 + 3))


def nested(kind: int, fields: bytes) -> bytes:
    """A command that another holds."""
    return bytes([1, kind]) + _COMMAND_START + fields
