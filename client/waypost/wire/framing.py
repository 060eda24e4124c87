"""Frames to bytes and back, with no I/O."""

from typing import Any, Generic, TypeVar

import msgspec

from waypost.envelope import encode
from waypost.errors import MessageFormat, MessageTooLarge, ProtocolError
from waypost.model.values import unpack_extension
from waypost.wire.frames import ClientFrame, ServerFrame

F = TypeVar("F")

CLIENT_FRAMES: "msgspec.msgpack.Decoder[ClientFrame]" = msgspec.msgpack.Decoder(
    ClientFrame, ext_hook=unpack_extension
)
SERVER_FRAMES: "msgspec.msgpack.Decoder[ServerFrame]" = msgspec.msgpack.Decoder(
    ServerFrame, ext_hook=unpack_extension
)


def pack(frame: Any) -> bytes:
    """A frame's bytes, length included."""
    data = encode(frame)
    return len(data).to_bytes(4) + data


class FrameReader(Generic[F]):
    """Turns a byte stream, cut anywhere, into frames of at most `limit` bytes."""

    def __init__(self, decoder: "msgspec.msgpack.Decoder[F]", limit: int) -> None:
        self.limit = limit
        self._decode = decoder.decode
        self._partial = bytearray()
        self._needed = 4

    def feed(self, data: bytes) -> list[F]:
        """The frames that `data` completes. After an error the stream cannot be read on."""
        whole: bytes | bytearray = data
        if self._partial:
            self._partial += data
            if len(self._partial) < self._needed:
                return []
            whole, self._partial = self._partial, bytearray()
        try:
            return self._split(whole)
        except (msgspec.DecodeError, MessageFormat, RecursionError, ValueError) as error:
            raise ProtocolError(f"Malformed frame: {error}") from None

    def _split(self, data: bytes | bytearray) -> list[F]:
        frames = []
        view, start, total = memoryview(data), 0, len(data)
        self._needed = 4
        while total - start >= 4:
            length = int.from_bytes(data[start : start + 4])
            if length > self.limit:
                raise MessageTooLarge(f"A frame of {length} bytes is over {self.limit} bytes.")
            end = start + 4 + length
            if end > total:
                self._needed = 4 + length
                break
            frames.append(self._decode(view[start + 4 : end]))
            start = end
        if start < total:
            self._partial += view[start:]
        return frames
