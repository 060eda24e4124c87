"""A client's message, read into an envelope."""

import itertools
import secrets
from functools import lru_cache
from typing import Any, NamedTuple

from messaging.gateways.amqp.codec import sections
from messaging.gateways.amqp.codec.composites import build
from messaging.gateways.amqp.codec.sections import Header, Properties
from messaging.gateways.amqp.mapping import original
from messaging.gateways.amqp.mapping.addresses import (
    REPLY_KIND,
    TO_KIND,
    Addresses,
    kind_by_annotation,
)
from messaging.gateways.amqp.mapping.bodies import JMS_TYPE, as_property, read_body
from messaging.gateways.amqp.mapping.identifiers import as_correlation_id, as_message_id
from messaging.model import limits
from messaging.model.clock import now_ms
from messaging.model.scheduling import apply_schedule, by_our_clock
from registry.definitions import Kind
from waypost.envelope import BROKER_PREFIX, GROUP_ID, GROUP_SEQUENCE, Envelope
from waypost.errors import InvalidDestination, MessageFormat
from waypost.model.destinations import Destination

DELIVERY_TIME, _DELIVERY_DELAY = "x-opt-delivery-time", "x-opt-delivery-delay"

_NO_PROPERTIES = Properties()
_CACHED_BYTES = 256


class _Opening(NamedTuple):
    """What the header and the annotations say. Most senders repeat them in every message."""

    durable: bool
    priority: int
    ttl_ms: int
    jms_type: Any
    to_kind: Kind | None
    reply_kind: Kind | None
    deliver_ms: int
    delay_ms: int


def _read_opening(header: bytes, annotations: bytes) -> _Opening:
    given = build(Header, sections.content(header)) if header else Header()
    notes = sections.map_in(annotations)
    deliver_ms, delay_ms = (notes.get(name) or 0 for name in (DELIVERY_TIME, _DELIVERY_DELAY))
    if not (isinstance(deliver_ms, int) and isinstance(delay_ms, int)):
        raise MessageFormat(f"{DELIVERY_TIME} and {_DELIVERY_DELAY} must be whole milliseconds.")
    return _Opening(
        bool(given.durable),
        4 if given.priority is None else min(given.priority, 9),
        given.ttl or 0,
        notes.get(JMS_TYPE),
        kind_by_annotation(notes.get(TO_KIND)),
        kind_by_annotation(notes.get(REPLY_KIND)),
        int(deliver_ms),
        int(delay_ms),
    )


_known_opening = lru_cache(maxsize=256)(_read_opening)


def is_the_brokers(name: str) -> bool:
    """Qpid JMS would take a property called JMSXUserID for the sender's login."""
    return name.startswith(BROKER_PREFIX) or name == "JMSXUserID"


class MessageReader:
    """Reads the messages of one user's connection."""

    def __init__(self, addresses: Addresses, user: str) -> None:
        self._addresses = addresses
        self._user = user.encode()
        self._ids = map(f"ID:{secrets.token_hex(12)}-{{}}".format, itertools.count(1))

    def read(self, message: bytes, destination: Destination | None) -> Envelope:
        """With no `destination`, the message's own `to` says where it goes."""
        parts = sections.split(message)
        is_short = len(parts.header) + len(parts.annotations) < _CACHED_BYTES
        opening = (_known_opening if is_short else _read_opening)(parts.header, parts.annotations)
        given = _NO_PROPERTIES
        if parts.properties:
            given = build(Properties, sections.content(parts.properties))
        if destination is None:
            if not given.to:
                raise InvalidDestination("A message on a link with no address needs a `to`.")
            destination = self._addresses.read(given.to, opening.to_kind)
        if given.user_id and given.user_id != self._user:  # Nobody sends as another (MSG-7).
            parts.properties = original.with_field(parts.properties, "user_id", self._user)
        body = read_body(parts.body_code, parts.body, given.content_type, opening.jms_type)
        created_ms = int(given.creation_time or 0)
        envelope = Envelope(
            next(self._ids) if given.message_id is None else as_message_id(given.message_id),
            destination,
            created_ms or now_ms(),
            body.type,
            body.data,
            _application_properties(parts) if parts.application else {},
            opening.durable,
            opening.priority,
            type=given.subject,
            content_type=body.content_type,
        )
        if given.correlation_id is not None:
            envelope.correlation_id = as_correlation_id(given.correlation_id)
        if given.reply_to:
            envelope.reply_to = self._addresses.read(given.reply_to, opening.reply_kind)
        if given.group_id is not None:
            envelope.properties[GROUP_ID] = given.group_id
        if given.group_sequence:  # JMS reads it as signed, and -1 closes a group.
            envelope.properties[GROUP_SEQUENCE] = (given.group_sequence ^ 1 << 31) - (1 << 31)
        _set_times(envelope, opening, int(given.absolute_expiry_time or 0), created_ms)
        kept = len(parts.body) - len(body.data or b"") if body.is_tail else None
        envelope.amqp = original.pack(
            original.Original(
                parts.annotations, parts.properties, parts.application,
                parts.body[:kept], body.is_tail, parts.footer, envelope.expires_ms,
            )
        )  # fmt: skip
        apply_schedule(envelope)  # now, since in a transaction the delay counts from the send
        return envelope


def _application_properties(parts: sections.Sections) -> dict[str, Any]:
    """Also takes what only the broker may set out of `parts`."""
    given = sections.map_in(parts.application)
    if any(type(name) is not str for name in given):
        raise MessageFormat("An application property's name must be a string.")
    if any(map(is_the_brokers, given)):
        parts.application = original.with_entries(parts.application, {}, is_the_brokers)
    return {name: as_property(value) for name, value in given.items() if not is_the_brokers(name)}


def _set_times(envelope: Envelope, opening: _Opening, expiry_ms: int, created_ms: int) -> None:
    if expiry_ms > 0:
        envelope.expires_ms = by_our_clock(expiry_ms, created_ms)
    elif opening.ttl_ms:
        envelope.expires_ms = now_ms() + opening.ttl_ms
    if opening.deliver_ms > 0:
        envelope.deliver_ms = by_our_clock(opening.deliver_ms, created_ms)
    elif opening.delay_ms > 0:
        envelope.deliver_ms = now_ms() + opening.delay_ms
    envelope.expires_ms = min(envelope.expires_ms, limits.LATEST_TIME_MS)
