"""Reads transfers and dispositions, of which there is one for each message, quickly.

They differ from one to the next only in their first few fields. The rest is read in the general
way once, and remembered.
"""

import re
from functools import lru_cache
from typing import Any

import msgspec

from messaging.gateways.amqp.codec import encoding
from messaging.gateways.amqp.codec.composites import recognise
from messaging.gateways.amqp.codec.conditions import Malformed
from messaging.gateways.amqp.codec.decoding import read
from messaging.gateways.amqp.codec.performatives import Disposition, Transfer

_UINT = rb"(\x43|\x52.|\x70....)"
_START = rb"(?:\xc0|\xd0\0\0\0)(.)(?:(?<=\xc0.)|(?<=\xd0\0\0\0.)\0\0\0)(.)"  # size and count
_TRANSFER = re.compile(rb"\0\x53\x14" + _START + _UINT + _UINT + rb"\xa0(.)", re.DOTALL).match
_DISPOSITION = re.compile(
    rb"\0\x53\x15" + _START + rb"([\x41\x42])" + _UINT + rb"(\x40|\x43|\x52.|\x70....)", re.DOTALL
).match
_number = int.from_bytes


def read_common(data: bytes, at: int, frame_end: int) -> tuple[Any, int] | None:
    """The performative at `at` and where it ends, or None if it is not of the usual shape."""
    if found := _TRANSFER(data, at, frame_end):
        size, count, handle, number, tag_size = found.groups()
        end, tag = found.end(1) + size[0], found.end()
        rest = tag + tag_size[0]
        if rest <= end <= frame_end and (later := _later(Transfer, count, data[rest:end])):
            return Transfer(_number(handle[1:]), _number(number[1:]), data[tag:rest], *later), end
    elif found := _DISPOSITION(data, at, frame_end):
        size, count, role, first, last = found.groups()
        end, rest = found.end(1) + size[0], found.end()
        if rest <= end <= frame_end and (later := _later(Disposition, count, data[rest:end])):
            span = _number(first[1:]), None if last == b"\x40" else _number(last[1:])
            return Disposition(role == b"\x41", *span, *later), end
    return None


@lru_cache(maxsize=1024)
def _later(cls: Any, count: bytes, rest: bytes) -> tuple[Any, ...]:
    """The fields after the third. Empty if they are malformed, which the general way reports."""
    start = b"\x43\x43\x40" if cls is Transfer else b"\x41\x43\x40"
    whole = encoding.descriptor(cls.code) + bytes((0xC0, len(rest) + 4)) + count + start + rest
    try:
        return msgspec.structs.astuple(recognise(read(whole)[0]))[3:]
    except Malformed:
        return ()
