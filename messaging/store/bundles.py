"""Small messages that are stored together share an entry of their log.

Redis spends more on an entry than on a kibibyte in it. A bundle of one is the message itself; a
larger one is a MessagePack array of binaries. A ticket's index tells which.
"""

import msgspec

# An entry is freed with its last message, so this is the most that one message can keep in memory.
_BYTES = 16_000
_MESSAGES = 99

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[bytes]).decode


def split(payloads: list[bytes], size: int) -> list[list[bytes]]:
    """Bundle messages of `size` bytes in all, in order."""
    if len(payloads) == 1 or (size <= _BYTES and len(payloads) <= _MESSAGES):
        return [payloads]
    bundles, start, room = [], 0, _BYTES
    for at, length in enumerate(map(len, payloads)):
        room -= length
        if room < 0 or at - start == _MESSAGES:
            bundles.append(payloads[start:at])
            start, room = at, _BYTES - length
    return [*bundles, payloads[start:]]


def pack(bundle: list[bytes]) -> bytes:
    return _encode(bundle) if len(bundle) > 1 else bundle[0]


def unpack(stored: bytes, *, is_alone: bool) -> list[bytes]:
    return [stored] if is_alone else _decode(stored)
