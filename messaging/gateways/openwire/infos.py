"""The fields of the commands that describe a connection, a consumer, a producer or a destination.

Advisories carry them, and a bridge sends them.
"""

import struct

from messaging.gateways.openwire.identifiers import CONNECTION_ID, Id, pack_destination, pack_id
from messaging.gateways.openwire.primitives import ABSENT, I64, string
from waypost.model.destinations import Destination

CONNECTION, SESSION, CONSUMER, PRODUCER, DESTINATION, REMOVE = 3, 4, 5, 6, 8, 12

_NONE_SEEN = -1
_PREFETCH = struct.Struct(">ii?")


def connection(it: Id, client_id: str, user: str, password: str = "", peer: str = "") -> bytes:
    login = string(client_id or None) + string(password or None) + string(user or None)
    return pack_id(it) + login + ABSENT + bytes([0, 0, 1, 0, 0]) + string(peer or None)


def consumer(
    it: Id, source: Destination, prefetch: int = 0, selector: str = "", subscription: str = ""
) -> bytes:
    start = pack_id(it) + b"\0" + pack_destination(source) + _PREFETCH.pack(prefetch, 0, True)
    return start + string(selector or None) + ABSENT + string(subscription or None) + bytes(10)


def producer(it: Id, target: Destination | None) -> bytes:
    return pack_id(it) + pack_destination(target) + ABSENT + bytes(1 + 4)


def destination(it: Destination, *, is_gone: bool) -> bytes:
    start = pack_id(Id(CONNECTION_ID, "")) + pack_destination(it)
    return start + bytes([is_gone]) + bytes(8) + ABSENT


def removal(it: Id) -> bytes:
    """Of a consumer, it also says that the application has seen none of what is unsettled."""
    return pack_id(it) + I64.pack(_NONE_SEEN)
