"""What is stored beside an envelope, so that AMQP consumers get the bytes that were sent."""

from collections.abc import Callable
from typing import Any

import msgspec

from messaging.gateways.amqp.codec import encoding
from messaging.gateways.amqp.codec.decoding import elements, read
from messaging.gateways.amqp.codec.sections import (
    APPLICATION,
    PROPERTIES,
    Properties,
    content_start,
)


class Original(msgspec.Struct, array_like=True, gc=False):
    """The sections of a message. The field order is part of the stored format."""

    annotations: bytes
    properties: bytes
    application: bytes
    body: bytes
    has_tail: bool  # whether the envelope's body follows `body`, and so is stored only once
    footer: bytes
    expires_ms: int  # as the envelope first had it


pack = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(Original).decode


def with_field(properties: bytes, name: str, value: Any) -> bytes:
    """A properties section with one field changed, and the others untouched."""
    fields, number = _elements(properties), Properties.__struct_fields__.index(name)
    if number < len(fields):
        fields[number] = encoding.encode(value)
    return encoding.composite(PROPERTIES, fields)


def with_entries(
    application: bytes, added: dict[str, Any], is_dropped: Callable[[str], bool]
) -> bytes:
    """An application-properties section with some entries dropped and others added."""
    old, new = _elements(application), list[bytes]()
    for key, value in zip(old[::2], old[1::2], strict=True):
        if not is_dropped(read(key)[0]):
            new += key, value
    new += (encoding.encode(each) for item in added.items() for each in item)
    return encoding.descriptor(APPLICATION) + encoding.compound(encoding.MAP, new)


def _elements(section: bytes) -> list[bytes]:
    return elements(section[content_start(section) :]) if section else []
