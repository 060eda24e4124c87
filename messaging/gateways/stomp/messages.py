"""SEND frames to envelopes, and envelopes to the headers and body of MESSAGE frames."""

import re
from typing import Any

import msgspec

from messaging.gateways.fields import check_count, decode_fields
from messaging.gateways.stomp import transformation
from messaging.gateways.stomp.addresses import AddressBook
from messaging.gateways.stomp.frames import Frame
from messaging.model.clock import now_ms
from messaging.model.scheduling import apply_schedule
from waypost.envelope import GROUP_SEQUENCE, JSON, BodyType, Envelope
from waypost.errors import MessageFormat
from waypost.model.bodies import encode_body, encode_object
from waypost.model.conversions import convert, to_string
from waypost.model.destinations import Destination

_TYPE = "amq-msg-type"
_MILLISECONDS = re.compile("[0-9]{13}")  # RabbitMQ's clients give seconds
_STRUCTURED = {BodyType.MAP: "map", BodyType.STREAM: "stream"}

# Headers with a meaning of their own. None becomes a property, and no property poses as one.
_RESERVED = frozenset(
    {
        _TYPE, "ack", "browser", "content-length", "content-type", "correlation-id", "destination",
        "expires", "JMSXDeliveryCount", "JMSXUserID", "message-id", "original-destination",
        "persistent", "priority", "receipt", "redelivered", "reply-to", "subscription",
        "timestamp", "transaction", "type", transformation.HEADER,
    }
)  # fmt: skip


def read_message(frame: Frame, message_id: str, addresses: AddressBook) -> Envelope:
    """The message that a SEND frame holds. It is persistent unless it says otherwise."""
    headers = frame.headers
    properties: dict[str, Any] = {
        name: value for name, value in headers.items() if name not in _RESERVED
    }
    if GROUP_SEQUENCE in properties:
        properties[GROUP_SEQUENCE] = convert(properties[GROUP_SEQUENCE], "int")
    body_type, body, content_type = _read_body(frame)
    stamped = headers.get("timestamp", "")
    envelope = Envelope(
        id=message_id,
        destination=addresses.read(frame.required("destination")),
        timestamp_ms=int(stamped) if _MILLISECONDS.fullmatch(stamped) else now_ms(),
        body_type=body_type,
        body=body,
        properties=properties,
        persistent=frame.flag("persistent", default=True),
        priority=max(0, min(frame.number("priority", 4, least=-(1 << 31)), 9)),
        expires_ms=frame.number("expires", 0),
        correlation_id=headers.get("correlation-id"),
        reply_to=addresses.read(headers["reply-to"]) if headers.get("reply-to") else None,
        type=headers.get("type"),
        content_type=content_type,
    )
    apply_schedule(envelope)  # now, since in a transaction the delay counts from the send
    return envelope


def write_message(
    envelope: Envelope,
    count: int,
    addresses: AddressBook,
    origin: Destination | None = None,
    *,
    transforms: bool = False,
) -> tuple[dict[str, str], bytes]:
    """Headers and body for the `count`th delivery. Raises MessageFormat for a malformed body."""
    body, body_headers = _write_body(envelope, transforms)
    headers = {
        "destination": addresses.write(envelope.destination),
        "message-id": envelope.id,
        "timestamp": str(envelope.timestamp_ms),
        "expires": str(envelope.expires_ms),
        "priority": str(envelope.priority),
        "persistent": "true" if envelope.persistent else None,
        "redelivered": "true" if count > 1 else None,
        "JMSXDeliveryCount": str(count),
        "JMSXUserID": envelope.user,
        "correlation-id": envelope.correlation_id,
        "reply-to": addresses.write(envelope.reply_to) if envelope.reply_to else None,
        "type": envelope.type,
        "original-destination": addresses.write(origin) if origin else None,
        "content-type": envelope.content_type or None,
        **body_headers,
    }
    for name, value in envelope.properties.items():
        is_free = name not in _RESERVED or (name == "content-type" and not headers[name])
        if name and is_free and value is not None:
            headers[name] = to_string(value)
    return {name: value for name, value in headers.items() if value is not None}, body


def _read_body(frame: Frame) -> tuple[BodyType, bytes | None, str | None]:
    content_type = frame.headers.get("content-type")
    kind = frame.headers.get(_TYPE, "bytes" if "content-length" in frame.headers else "text")
    if is_transformed := transformation.wants_json(frame):
        kind = "map"
    if kind == "bytes":
        return BodyType.BYTES, frame.body, content_type
    if kind not in ("text", "map", "stream", "object"):
        raise MessageFormat(f"{_TYPE} must be text, bytes, map, stream or object.")
    try:
        text = frame.body.decode()
        if kind == "text":
            return BodyType.TEXT, frame.body, content_type
        value = msgspec.json.decode(text)
    except UnicodeDecodeError:
        raise MessageFormat("The text is not UTF-8. To send bytes, give content-length.") from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise MessageFormat(f"The body of a {kind} message must be JSON: {error}") from None
    if kind == "object":
        return BodyType.OBJECT, frame.body, JSON
    value = transformation.read(value) if is_transformed else value
    check_count(len(value) if isinstance(value, dict | list) else 1)
    encoded = encode_body(value)
    if _STRUCTURED.get(encoded[0]) != kind:
        shape = "object" if kind == "map" else "array"
        raise MessageFormat(f"The body of a {kind} message must be a flat JSON {shape}.")
    return encoded


def _write_body(envelope: Envelope, transforms: bool) -> tuple[bytes, dict[str, str]]:
    """As in ActiveMQ, bytes have a content-length and text has none, unless it needs one."""
    body_type, body = envelope.body_type, envelope.body or b""
    if body_type is BodyType.NONE:
        return b"", {}
    if transforms and body_type is BodyType.MAP:
        document = transformation.write(decode_fields(body_type, body))
        return encode_object(document), {transformation.HEADER: transformation.MAP_JSON}
    if body_type in _STRUCTURED:
        headers = {_TYPE: _STRUCTURED[body_type], "content-type": JSON}
        return encode_object(decode_fields(body_type, body)), headers
    if body_type is BodyType.OBJECT and envelope.content_type == JSON:
        kind = "object"
    elif body_type is BodyType.TEXT:
        kind = "text"
    else:
        return body, {"content-length": str(len(body))}
    if 0 in body:
        return body, {_TYPE: kind, "content-length": str(len(body))}
    return body, {} if kind == "text" else {_TYPE: kind}
