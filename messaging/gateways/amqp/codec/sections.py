"""The sections of a message (part 3 of the standard)."""

from typing import Any

import msgspec

from messaging.gateways.amqp.codec.composites import U8, U32, Composite, Moment, Word
from messaging.gateways.amqp.codec.conditions import Malformed
from messaging.gateways.amqp.codec.decoding import MALFORMED, read, skip
from messaging.model import limits
from waypost.errors import MessageTooLarge

HEADER, DELIVERY_ANNOTATIONS, ANNOTATIONS, PROPERTIES, APPLICATION = range(0x70, 0x75)
DATA, SEQUENCE, VALUE, FOOTER = range(0x75, 0x79)

_NAMES = (
    "header:list", "delivery-annotations:map", "message-annotations:map", "properties:list",
    "application-properties:map", "data:binary", "amqp-sequence:list", "amqp-value:*", "footer:map",
)  # fmt: skip
_CODES = {key: code for code, name in enumerate(_NAMES, HEADER) for key in (code, f"amqp:{name}")}
_MOST_SECTIONS = 10_000
# The engine's limit is on what it stores. This one only saves reading what is far over that.
_MOST_HEAD_BYTES = 2 * limits.HEADER_BYTES


class Header(Composite):
    code = HEADER

    durable: bool | None = None
    priority: U8 | None = None
    ttl: U32 | None = None
    first_acquirer: bool | None = None
    delivery_count: U32 | None = None


class Properties(Composite):
    code = PROPERTIES

    message_id: Any = None
    user_id: bytes | None = None
    to: str | None = None
    subject: str | None = None
    reply_to: str | None = None
    correlation_id: Any = None
    content_type: Word | None = None
    content_encoding: Word | None = None
    absolute_expiry_time: Moment | None = None
    creation_time: Moment | None = None
    group_id: str | None = None
    group_sequence: U32 | None = None
    reply_to_group_id: str | None = None


class Sections(msgspec.Struct, gc=False):
    """A message cut up. Each part has its descriptor still, and is empty if it is absent."""

    header: bytes
    annotations: bytes
    properties: bytes
    application: bytes
    body_code: int  # 0 if there is no body
    body: bytes  # all of its sections
    footer: bytes


def split(message: bytes) -> Sections:
    """Reads no section's content. Raises Malformed, or MessageTooLarge."""
    parts = [b""] * len(_NAMES)
    at = last = body_code = body_start = body_end = count = 0
    try:
        while at < len(message):
            start = at
            code, at = _descriptor(message, at)
            at, count = skip(message, at), count + 1
            if DATA <= code <= VALUE:
                if last == FOOTER or (body_code and (code != body_code or code == VALUE)):
                    raise ValueError("its body has sections that do not go together")
                if count > _MOST_SECTIONS:
                    raise MessageTooLarge(f"A message may have {_MOST_SECTIONS} sections.")
                body_start, body_end, body_code = body_start if body_code else start, at, code
            elif code <= last:
                raise ValueError("its sections are out of order")
            else:
                parts[code - HEADER] = message[start:at]
            last = code
        if at > len(message):
            raise ValueError("it is cut short")
    except MALFORMED as error:
        raise Malformed(f"The message is malformed: {error}.") from None
    if (size := len(message) - (body_end - body_start)) > _MOST_HEAD_BYTES:
        raise MessageTooLarge(
            f"Headers and properties are {size} bytes; the limit is {limits.HEADER_BYTES}."
        )
    header, _, annotations, properties, application, *_, footer = parts
    body = message[body_start:body_end]
    return Sections(header, annotations, properties, application, body_code, body, footer)


def content_start(sections: bytes, at: int = 0) -> int:
    """Where the value of the section at `at` begins."""
    return at + 3 if sections[at + 1] == 0x53 else skip(sections, at + 1)


def content(section: bytes) -> Any:
    return read(section, content_start(section))[0]


def map_in(section: bytes) -> dict[Any, Any]:
    """The content of annotations or application properties."""
    found = content(section) if section else None
    if found is not None and type(found) is not dict:
        raise Malformed("Annotations and application properties must be maps.")
    return found or {}


def _descriptor(message: bytes, at: int) -> tuple[int, int]:
    if message[at]:
        raise ValueError("a section has no descriptor")
    key, at = (message[at + 2], at + 3) if message[at + 1] == 0x53 else _read_key(message, at + 1)
    if key not in _CODES:
        raise ValueError("a section is of an unknown kind")
    return _CODES[key], at


def _read_key(message: bytes, at: int) -> tuple[Any, int]:
    if message[at] not in (0x80, 0xA3, 0xB3):
        raise ValueError("a descriptor is neither a number nor a symbol")
    return read(message, at)
