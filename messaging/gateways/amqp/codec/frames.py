"""A byte stream to frames, and back."""

import struct
from typing import Any

from messaging.gateways.amqp.codec.composites import Composite, recognise
from messaging.gateways.amqp.codec.conditions import FRAMING_ERROR, Malformed, Violation
from messaging.gateways.amqp.codec.decoding import read
from messaging.gateways.amqp.codec.repeated import read_common
from messaging.model import limits

WEBSOCKET_PATH = "/ws/v1/amqp"
AMQP_HEADER, SASL_HEADER = b"AMQP\0\1\0\0", b"AMQP\3\1\0\0"
MAX_BYTES = 128 * limits.KIB
MIN_BYTES = 512  # the least that a peer may set as its own limit
AMQP, SASL = 0, 1  # types of frame

_HEAD = struct.Struct(">IBBH")  # size, where the body starts in words, type, channel
HEARTBEAT = _HEAD.pack(_HEAD.size, 2, AMQP, 0)

# Deliveries and their confirmations are the bulk of what is written, so each has a fixed layout.
_TRANSFER = struct.Struct(">IBBH6s" "BI" "BI" "2sI" "BBB")  # fmt: skip
_TRANSFER_START = b"\x00\x53\x14\xc0\x14\x06"
TRANSFER_BYTES = _TRANSFER.size
_SETTLEMENT = struct.Struct(">IBBH4sB3sIBIB")


# A channel, a performative or else the eight bytes of a protocol header, and a payload.
Frame = tuple[int, Any, bytes]


def read_performative(body: bytes) -> tuple[Composite, bytes]:
    value, at = read(body)
    if not isinstance(performative := recognise(value), Composite):
        raise Malformed("A frame holds no performative that AMQP 1.0 has.")
    return performative, body[at:]


class Decoder:
    """Empty frames are passed over. A frame that is too large is refused by its first bytes."""

    def __init__(self) -> None:
        self._data, self._at = b"", 0
        self._later: list[bytes] = []  # joined only when they complete a frame
        self._missing = 0

    def feed(self, data: bytes) -> None:
        if data:
            self._later.append(data)
            self._missing -= len(data)

    def next(self) -> Frame | None:
        while self._at + _HEAD.size <= len(self._data) or self._has(_HEAD.size):
            size, offset, kind, channel = _HEAD.unpack_from(self._data, self._at)
            if size > MAX_BYTES:
                if self._data.startswith(b"AMQP", self._at):
                    return 0, self._take(_HEAD.size), b""
                raise Violation(FRAMING_ERROR, f"A frame may have {MAX_BYTES} bytes, not {size}.")
            if not _HEAD.size <= 4 * offset <= size or kind > SASL:
                raise Violation(FRAMING_ERROR, "A frame's header is malformed.")
            if self._at + size > len(self._data) and not self._has(size):
                break
            data, start = self._data, self._at + 4 * offset
            end = self._at = self._at + size
            if common := read_common(data, start, end):
                return channel, common[0], data[common[1] : end]
            if start < end:
                return channel, *read_performative(data[start:end])
        return None

    def _has(self, size: int) -> bool:
        """Whether so many bytes are there, with those that have come since the last join."""
        if self._later and self._missing <= 0:
            self._data, self._at = b"".join([self._data[self._at :], *self._later]), 0
            self._later.clear()
        if not self._later:
            self._missing = self._at + size - len(self._data)
        return self._missing <= 0

    def _take(self, size: int) -> bytes:
        self._at += size
        return self._data[self._at - size : self._at]


def pack(channel: int, performative: Composite, payload: bytes = b"", kind: int = AMQP) -> bytes:
    body = performative.encode() + payload
    return _HEAD.pack(_HEAD.size + len(body), 2, kind, channel) + body


def transfer(channel: int, handle: int, number: int, settled: bool, more: bool, size: int) -> bytes:
    """What precedes `size` bytes of a message. The delivery's number serves as its tag too."""
    return _TRANSFER.pack(
        TRANSFER_BYTES + size, 2, AMQP, channel, _TRANSFER_START,
        0x70, handle, 0x70, number, b"\xa0\x04", number, 0x43, 0x42 - settled, 0x42 - more,
    )  # fmt: skip


def settlement(channel: int, first: int, last: int, state: bytes) -> bytes:
    """The disposition that settles a range of a client's deliveries, in a short, encoded state."""
    return _SETTLEMENT.pack(
        _SETTLEMENT.size + len(state), 2, AMQP, channel, b"\x00\x53\x15\xc0", 13 + len(state),
        b"\x05\x41\x70", first, 0x70, last, 0x41,
    ) + state  # fmt: skip
