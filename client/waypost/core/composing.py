"""From the arguments of a send to an envelope (MSG-1 to MSG-4, MSG-16, MSG-18)."""

import itertools
import os
import time
from collections.abc import Mapping
from typing import Any, TypedDict

from waypost.core.clock import BrokerClock
from waypost.envelope import DUPLICATE_ID, GROUP_ID, Envelope, encode
from waypost.errors import IllegalArgument, MessageFormat
from waypost.model.bodies import encode_body
from waypost.model.destinations import Destination, as_destination
from waypost.model.durations import Duration, milliseconds
from waypost.model.message import Message, check_priority, check_text_header
from waypost.model.properties import checked_properties
from waypost.model.tracing import current_cause, current_trace
from waypost.model.typed_messages import message_of

OUTBOX_PREFIX = "waypost-outbox:"  # starts a duplicate id that the application did not choose


class SendOptions(TypedDict, total=False):
    """The keywords of every call that sends."""

    properties: Mapping[str, Any] | None
    priority: int  # 0 to 9; the default is 4
    persistent: bool  # the default is True
    ttl: Duration | None  # the default, or zero, never expires
    delay: Duration | None
    correlation_id: str | None
    reply_to: Destination | str | None
    type: str | None
    group: str | None  # sets JMSXGroupID
    duplicate_id: str | None  # sets _AMQ_DUPL_ID


class Composer:
    """Makes envelopes whose ids are a random prefix and a count."""

    def __init__(self, clock: BrokerClock | None = None) -> None:
        self._clock = clock or BrokerClock()
        self._prefix = f"ID:{os.urandom(12).hex()}-"
        self._count = itertools.count(1)

    def compose(
        self,
        destination: Destination,
        body: Any,
        /,
        *,
        properties: Mapping[str, Any] | None = None,
        priority: int = 4,
        persistent: bool = True,
        ttl: Duration | None = None,
        delay: Duration | None = None,
        correlation_id: str | None = None,
        reply_to: Destination | str | None = None,
        type: str | None = None,
        group: str | None = None,
        duplicate_id: str | None = None,
    ) -> tuple[Message, bytes]:
        """The message as the sender sees it from now on, and the encoded envelope."""
        now_ms = time.time_ns() // 1_000_000
        envelope = Envelope(f"{self._prefix}{next(self._count)}", destination, now_ms)
        if isinstance(body, Message):
            _copy_content(body._sealed(), envelope)
            _drop_outbox_id(envelope)
        else:
            envelope.body_type, envelope.body, envelope.content_type = encode_body(body)
        if properties:
            envelope.properties |= checked_properties(properties)
            if DUPLICATE_ID in properties:
                _drop_outbox_id(envelope)
        if (trace := current_trace.get()) and "traceparent" not in envelope.properties:
            envelope.properties = trace | envelope.properties
        envelope.cause = current_cause.get()
        if priority != 4:
            envelope.priority = check_priority(priority)
        if persistent is not True:
            if persistent is not False:
                raise IllegalArgument(f"persistent must be True or False, not {persistent!r}.")
            envelope.persistent = False
        if ttl:
            envelope.expires_ms = now_ms + self._clock.lead_ms() + milliseconds("ttl", ttl)
        if delay:
            envelope.deliver_ms = now_ms + self._clock.lead_ms() + milliseconds("delay", delay)
        if correlation_id is not None:
            envelope.correlation_id = check_text_header("correlation_id", correlation_id)
        if reply_to is not None:
            envelope.reply_to = as_destination(reply_to)
        if type is not None:
            envelope.type = check_text_header("type", type)
        if group is not None:
            envelope.properties[GROUP_ID] = check_text_header("group", group)
        if duplicate_id is not None:
            envelope.properties[DUPLICATE_ID] = check_text_header("duplicate_id", duplicate_id)
        try:
            data = encode(envelope)
        except UnicodeEncodeError as error:
            raise MessageFormat(f"A header or property is not valid Unicode: {error}") from None
        if isinstance(body, Message):
            _copy_send_headers(envelope, body._envelope)
            return body, data
        return message_of(envelope), data


def _drop_outbox_id(envelope: Envelope) -> None:
    """Inherited from a relayed message, it would make a new message look like a repeat."""
    duplicate_id = envelope.properties.get(DUPLICATE_ID)
    if isinstance(duplicate_id, str) and duplicate_id.startswith(OUTBOX_PREFIX):
        del envelope.properties[DUPLICATE_ID]


def _copy_content(source: Envelope, target: Envelope) -> None:
    target.body_type, target.body = source.body_type, source.body
    target.content_type = source.content_type
    target.properties = dict(source.properties)
    target.correlation_id, target.reply_to = source.correlation_id, source.reply_to
    target.type = source.type


def _copy_send_headers(source: Envelope, target: Envelope) -> None:
    target.id, target.destination = source.id, source.destination
    target.persistent, target.priority = source.persistent, source.priority
    target.timestamp_ms = source.timestamp_ms
    target.expires_ms, target.deliver_ms = source.expires_ms, source.deliver_ms
