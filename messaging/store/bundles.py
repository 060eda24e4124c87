"""Small messages that are stored together share an entry of their log.

Redis spends more on an entry than on a kibibyte in it. A bundle of one is the message itself, in
field "m"; a larger one is a MessagePack array of binaries, in field "b".
"""

import msgspec

from messaging.model import tickets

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


def pick(fields: list[bytes], wanted: list[str]) -> dict[str, bytes]:
    """The messages that tickets name in an entry. An index that it lacks gives nothing."""
    kind, stored = fields
    by_index = dict(enumerate(_decode(stored), 1)) if kind == b"b" else {0: stored}
    return {t: payload for t in wanted if (payload := by_index.get(tickets.index(t)))}
