"""A client's byte stream, cut anywhere, into commands."""

import struct
from collections.abc import Iterator

from messaging.gateways.openwire.bodies import BARE, BLOB
from messaging.gateways.openwire.commands import (
    MESSAGE_ACK,
    READERS,
    AckReader,
    Command,
    read_wire_format,
)
from messaging.gateways.openwire.messages import FIELDS_START, MessageReader
from messaging.gateways.openwire.primitives import MALFORMED, Reader
from waypost.errors import MessageFormat, ProtocolError

MAX_COMMAND_BYTES = 256 * 1024  # a command other than a message has at most four 64 KiB strings

_WIRE_FORMAT_INFO = 1
_OVERSIZED_START = 4096
_FRAME_START = struct.Struct(">IB")
_COMMAND_START = struct.Struct(">xi?")


class Decoder:
    """Checks each frame's length before it keeps any of it.

    A message over the limit is skipped and reported as a failed send. Closing the connection
    instead would make a `failover:` client send it again for ever.
    """

    def __init__(self, max_body_bytes: int) -> None:
        # Modified UTF-8 can double a text's size; the engine judges what it decodes to.
        self._max_frame_bytes = 2 * max_body_bytes + MAX_COMMAND_BYTES
        self._messages = MessageReader(max_body_bytes)
        self._readers = READERS | {MESSAGE_ACK: AckReader()}
        self._data = b""
        self._position = 0
        self._later = bytearray()
        self._needed = _FRAME_START.size
        self._to_skip = 0

    def feed(self, data: bytes) -> None:
        """Take more of the stream."""
        if self._to_skip:
            skipped = min(self._to_skip, len(data))
            self._to_skip -= skipped
            data = data[skipped:]
        if self._position < len(self._data) or self._later:
            self._later += data
        else:
            self._data, self._position = data, 0

    def __iter__(self) -> Iterator[Command]:
        return iter(self.next, None)

    def next(self) -> Command | None:
        """The next command, if it is complete. After a ProtocolError the stream is lost."""
        while True:
            available = len(self._data) - self._position
            if available < self._needed:
                if available + len(self._later) < self._needed:
                    return None
                self._data = self._data[self._position :] + self._later
                self._position, available = 0, len(self._data)
                self._later.clear()
            length, kind = _FRAME_START.unpack_from(self._data, self._position)
            kept = length
            if BARE <= kind <= BLOB:
                if length > self._max_frame_bytes:
                    kept = _OVERSIZED_START
            elif kind not in self._readers and kind != _WIRE_FORMAT_INFO:
                raise ProtocolError(f"OpenWire command {kind} is not one that a client sends.")
            elif length > MAX_COMMAND_BYTES:
                raise ProtocolError(f"A command of {length} bytes is over {MAX_COMMAND_BYTES}.")
            if available >= 4 + kept:
                return self._take(kind, kept, length)
            self._needed = 4 + kept

    def _take(self, kind: int, kept: int, length: int) -> Command:
        start = self._position + 4
        frame = self._data[start : start + kept]
        self._position, self._needed = start + length, _FRAME_START.size
        if self._position >= len(self._data):
            self._to_skip, self._data, self._position = self._position - len(self._data), b"", 0
            if self._to_skip:
                later, self._later = bytes(self._later), bytearray()
                self.feed(later)
        try:
            if kind == _WIRE_FORMAT_INFO:
                return read_wire_format(Reader(frame, 1))
            command_id, response_required = _COMMAND_START.unpack_from(frame)
            call = command_id if response_required else None
            if kept < length:
                return self._messages.read_oversized(call, frame, length)
            if kind >= BARE:
                return self._messages.read(call, frame)
            return self._readers[kind](call, Reader(frame, FIELDS_START))
        except (*MALFORMED, MessageFormat) as error:
            raise ProtocolError(f"OpenWire command {kind} is malformed: {error}") from None
