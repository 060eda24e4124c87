"""An envelope, written as the message that an AMQP client receives."""

from functools import lru_cache
from typing import Any

import msgspec

from messaging.gateways.amqp.codec import encoding
from messaging.gateways.amqp.codec.decoding import MALFORMED
from messaging.gateways.amqp.codec.sections import ANNOTATIONS, APPLICATION, Header, Properties
from messaging.gateways.amqp.codec.values import Symbol, Timestamp
from messaging.gateways.amqp.mapping import original
from messaging.gateways.amqp.mapping.addresses import KIND_NUMBERS, REPLY_KIND, TO_KIND, Addresses
from messaging.gateways.amqp.mapping.bodies import JMS_TYPE, write_body
from messaging.gateways.amqp.mapping.identifiers import as_amqp
from messaging.gateways.amqp.mapping.reading import DELIVERY_TIME, is_the_brokers
from messaging.model.clock import now_ms
from waypost.envelope import DEAD_ORIGIN, GROUP_ID, GROUP_SEQUENCE, Envelope
from waypost.errors import MessageFormat
from waypost.model.values import Byte, Long

_MOST_TTL_MS = 0xFFFFFFFF


def write_message(envelope: Envelope, count: int, addresses: Addresses) -> bytes:
    """For the `count`th delivery. Raises MessageFormat if AMQP cannot carry the message."""
    ttl_ms = envelope.expires_ms and max(envelope.expires_ms - now_ms(), 1)
    header = _header(
        envelope.persistent, envelope.priority, ttl_ms if ttl_ms <= _MOST_TTL_MS else 0, count
    )
    try:
        if envelope.amqp is None:
            return b"".join([header, *_converted(envelope, addresses)])
        return b"".join([header, *_restored(envelope, original.unpack(envelope.amqp))])
    except (*MALFORMED, KeyError, msgspec.DecodeError) as error:
        raise MessageFormat(f"The message cannot be written for AMQP: {error}") from None


@lru_cache(maxsize=256)
def _header(durable: bool, priority: int, ttl_ms: int, count: int) -> bytes:
    return Header(durable, priority, ttl_ms or None, None, count - 1).encode()


def _restored(envelope: Envelope, sent: original.Original) -> list[bytes]:
    """As it was sent, but for what the broker changes in a dead or expired message (EXT-7)."""
    if envelope.expires_ms != sent.expires_ms:
        expiry = Timestamp(envelope.expires_ms) or None
        sent.properties = original.with_field(sent.properties, "absolute_expiry_time", expiry)
    if DEAD_ORIGIN in envelope.properties:
        added = {name: value for name, value in envelope.properties.items() if is_the_brokers(name)}
        sent.application = original.with_entries(sent.application, added, is_the_brokers)
    tail = (sent.has_tail and envelope.body) or b""
    return [sent.annotations, sent.properties, sent.application, sent.body, tail, sent.footer]


def _converted(envelope: Envelope, addresses: Addresses) -> list[bytes]:
    body, content_type, jms_type = write_body(envelope)
    application, reply_to = dict(envelope.properties), envelope.reply_to
    group = application.pop(GROUP_ID) if type(application.get(GROUP_ID)) is str else None
    sequence = None
    if type(application.get(GROUP_SEQUENCE)) is int:
        sequence = application.pop(GROUP_SEQUENCE) & 0xFFFFFFFF
    properties = Properties(
        as_amqp(envelope.id),
        envelope.user.encode() if envelope.user else None,
        addresses.write(envelope.destination),
        envelope.type,
        addresses.write(reply_to) if reply_to else None,
        envelope.correlation_id and as_amqp(envelope.correlation_id),
        content_type if content_type and content_type.isascii() else None,
        None,
        envelope.expires_ms or None,
        envelope.timestamp_ms,
        group,
        sequence,
    )
    kinds = KIND_NUMBERS.get(type(envelope.destination)), KIND_NUMBERS.get(type(reply_to))
    return [
        _annotations(jms_type, *kinds, envelope.deliver_ms),
        properties.encode(),
        encoding.descriptor(APPLICATION) + encoding.encode(application) if application else b"",
        body,
    ]


@lru_cache(maxsize=256)
def _annotations(jms_type: Byte, to: int | None, reply_to: int | None, deliver_ms: int) -> bytes:
    notes: dict[str, Any] = {JMS_TYPE: jms_type}
    for name, kind in ((TO_KIND, to), (REPLY_KIND, reply_to)):
        if kind is not None:
            notes[name] = Byte(kind)
    if deliver_ms:
        notes[DELIVERY_TIME] = Long(deliver_ms)
    keyed = {Symbol(name): value for name, value in notes.items()}
    return encoding.descriptor(ANNOTATIONS) + encoding.encode(keyed)
