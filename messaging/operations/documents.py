"""A message as JSON, without loss: the form that REST speaks and that exports are written in.

A value that plain JSON cannot carry is wrapped in its type, as in `{"short": 7}`. A body is
given as a readable `body`, and as `body_base64` too if `body` alone would not give the same bytes.
"""

import base64
import hashlib
import math
import uuid
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec

from messaging.model.clock import now_ms
from waypost.envelope import JSON, BodyType, Envelope
from waypost.errors import IllegalArgument, MessageFormat
from waypost.model import bodies
from waypost.model.destinations import Destination, parse_destination
from waypost.model.properties import check_property, checked_properties
from waypost.model.values import Byte, Char, Float, Long, Short, Value, type_name

BodyName = Literal["none", "text", "bytes", "map", "stream", "object"]

_CENTURY = 100 * 365 * 86_400
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=_CENTURY)]
_Moment = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Document(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A message. `ttl` and `delay` are in seconds. Sending overwrites the id, user and times."""

    properties: dict[str, Any] = {}
    persistent: bool = True
    priority: Annotated[int, msgspec.Meta(ge=0, le=9)] = 4
    ttl: _Seconds = 0
    delay: _Seconds = 0
    correlation_id: str | None = None
    reply_to: str | None = None
    type: str | None = None
    content_type: str | None = None
    body_type: BodyName | None = None
    body: Any = None
    body_base64: bytes | None = None
    destination: str | None = None
    id: str | None = None
    timestamp_ms: _Moment = 0
    expires_ms: _Moment = 0
    deliver_ms: _Moment = 0
    user: str | None = None
    foreign_base64: bytes | None = None
    amqp_base64: bytes | None = None
    # Browsing and receiving add these. They are ignored here, so that an answer can be sent back.
    ticket: str | None = None
    state: str | None = None
    deliveries: int = 0
    held_by: str | None = None
    held_since_ms: int = 0
    consumed_ms: int = 0
    receipt: str | None = None
    lease_until_ms: int = 0


def _real(value: float | str) -> float:
    if isinstance(value, str) and value not in ("NaN", "Infinity", "-Infinity"):
        raise ValueError("it is not a number")
    return float(value)


def _int(value: int) -> int:
    if type_name(value) != "int":
        raise MessageFormat(f"{value} does not fit a JMS int.")
    return value


# Type name -> the JSON that it wraps, and what makes the value from that.
_WRAPPED: dict[str, tuple[Any, Callable[[Any], Value]]] = {
    "boolean": (bool, bool),
    "byte": (int, Byte),
    "short": (int, Short),
    "int": (int, _int),
    "long": (int, Long),
    "float": (float | str, lambda value: Float(_real(value))),
    "double": (float | str, _real),
    "char": (int | str, lambda value: Char(chr(value) if isinstance(value, int) else value)),
    "string": (str, str),
    "bytes": (bytes, bytes),
}
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def dump_value(value: Value) -> Any:
    """The JSON for a property, or for an entry of a map or stream."""
    kind = type_name(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {kind: _NOT_FINITE[repr(float(value))]}
    if isinstance(value, bytes):
        return {kind: _base64(value)}
    if isinstance(value, Char):
        return {kind: ord(value) if 0xD800 <= ord(value) <= 0xDFFF else str(value)}
    if isinstance(value, Byte | Short | Long):
        return {kind: int(value)}
    return {kind: float(value)} if isinstance(value, Float) else value


def load_value(given: Any) -> Value:
    """The reverse of `dump_value`. Raises MessageFormat."""
    if not isinstance(given, dict | list):
        return bodies.check_field(given)
    if isinstance(given, list) or len(given) != 1 or not given.keys() <= _WRAPPED.keys():
        raise MessageFormat(
            f'A value must be plain, or wrapped like {{"short": 7}} in one of: '
            f"{', '.join(_WRAPPED)}."
        )
    ((kind, value),) = given.items()
    shape, make = _WRAPPED[kind]
    try:
        return make(msgspec.convert(value, shape))
    except (msgspec.ValidationError, ValueError, OverflowError) as error:
        raise MessageFormat(f"{value!r:.80} is not a JMS {kind}: {error}.") from None


def dump_headers(envelope: Envelope) -> dict[str, Any]:
    """A message's JSON, less the body."""
    return {
        "id": envelope.id,
        "destination": str(envelope.destination),
        "timestamp_ms": envelope.timestamp_ms,
        "persistent": envelope.persistent,
        "priority": envelope.priority,
        "expires_ms": envelope.expires_ms,
        "deliver_ms": envelope.deliver_ms,
        "correlation_id": envelope.correlation_id,
        "reply_to": envelope.reply_to and str(envelope.reply_to),
        "type": envelope.type,
        "user": envelope.user,
        "properties": {name: dump_value(value) for name, value in envelope.properties.items()},
        "body_type": envelope.body_type.name.lower(),
        "content_type": envelope.content_type,
    }


def dump(envelope: Envelope) -> dict[str, Any]:
    """A message's JSON, from which `load` makes the same message."""
    document = dump_headers(envelope)
    document["body"] = body = readable_body(
        envelope.body_type, envelope.body, envelope.content_type
    )
    if envelope.body is not None and _encode(envelope.body_type, body) != envelope.body:
        document["body_base64"] = _base64(envelope.body)
    if envelope.foreign is not None:
        document["foreign_base64"] = _base64(envelope.foreign)
    if envelope.amqp is not None:
        document["amqp_base64"] = _base64(_fingerprint(envelope) + envelope.amqp)
    return document


def readable_body(body_type: BodyType, data: bytes | None, content_type: str | None) -> Any:
    """A body as JSON, or None if it has no such form."""
    if data is None:
        return None
    if body_type is BodyType.TEXT:
        return data.decode(errors="replace")
    try:
        value = bodies.decode_body(body_type, data, content_type)
        if body_type is BodyType.MAP:
            return None if "" in value else {name: dump_value(v) for name, v in value.items()}
        if body_type is BodyType.STREAM:
            return [dump_value(entry) for entry in value]
    except MessageFormat:
        return None
    return None if isinstance(value, bytes) or not _shallow(value) else value


def _shallow(value: Any) -> bool:
    """Whether common JSON readers will follow `value` to its full depth."""
    level = [value]
    for _ in range(100):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
    return not level


def parse(data: bytes) -> Document:
    """Read one message's JSON. Raises MessageFormat."""
    try:
        return msgspec.json.decode(data, type=Document)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MessageFormat(f"This is not a message: {error}") from None


def convert(fields: dict[str, Any]) -> Document:
    """As `parse`, for JSON that has been decoded."""
    try:
        return msgspec.convert(fields, Document)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise MessageFormat(f"This is not a message: {error}") from None


def load(document: Document, destination: Destination) -> Envelope:
    """The message exactly as `document` has it. Only what is missing is filled in."""
    body_type, body, content_type = _load_body(document)
    sent_ms = now_ms()
    envelope = Envelope(
        id=document.id or f"ID:{uuid.uuid4().hex}",
        destination=parse_destination(document.destination)
        if document.destination
        else destination,
        timestamp_ms=document.timestamp_ms or sent_ms,
        body_type=body_type,
        body=body,
        properties={name: load_value(value) for name, value in document.properties.items()},
        persistent=document.persistent,
        priority=document.priority,
        expires_ms=document.expires_ms or _after(sent_ms, document.ttl),
        deliver_ms=document.deliver_ms or _after(sent_ms, document.delay),
        correlation_id=document.correlation_id,
        reply_to=parse_destination(document.reply_to) if document.reply_to else None,
        type=document.type,
        content_type=content_type,
        user=document.user,
        foreign=document.foreign_base64,
    )
    if document.amqp_base64 and document.amqp_base64.startswith(mark := _fingerprint(envelope)):
        envelope.amqp = document.amqp_base64.removeprefix(mark)
    return envelope


def _fingerprint(e: Envelope) -> bytes:
    """Of all that an AMQP sender's encoding repeats, so that an edit to a document wins over it."""
    headers = e.id, e.timestamp_ms, e.correlation_id, e.reply_to, e.type, e.content_type, e.user
    properties = [(name, dump_value(e.properties[name])) for name in sorted(e.properties)]
    stated = ascii((headers, int(e.body_type), properties))
    return hashlib.blake2b(stated.encode() + (e.body or b""), digest_size=8).digest()


def compose(document: Document, destination: Destination) -> Envelope:
    """A new message to send, held to the rules for applications (MSG-1, MSG-6)."""
    fresh = msgspec.structs.replace(
        document, id=None, destination=None, timestamp_ms=0, expires_ms=0, deliver_ms=0
    )
    envelope = load(fresh, destination)
    envelope.properties = checked_properties(envelope.properties)
    return envelope


def edit(original: Envelope, changes: dict[str, Any]) -> Envelope:
    """A new message like `original`, but for the fields in `changes`."""
    fields = dump(original)
    if changes.keys() & {"body", "body_base64"}:
        fields |= {"body": None, "body_base64": None}
    fields |= {"expires_ms": 0} if "ttl" in changes else {}
    fields |= {"deliver_ms": 0} if "delay" in changes else {}
    edited = load(convert(fields | changes | {"id": None, "timestamp_ms": 0}), original.destination)
    for name in edited.properties.keys() - original.properties.keys():
        check_property(name, edited.properties[name])
    return edited


def _after(start_ms: int, seconds: float) -> int:
    return start_ms + math.ceil(seconds * 1000) if seconds else 0


def _load_body(document: Document) -> tuple[BodyType, bytes | None, str | None]:
    exact, content_type = document.body_base64, document.content_type
    if document.body_type is None and exact is None:
        body_type, data, implied = bodies.encode_body(document.body)
        return body_type, data, content_type or implied
    body_type = BodyType[(document.body_type or "bytes").upper()]
    # With both given, a `body` that no longer agrees with the bytes has been edited, and wins.
    if exact is not None and document.body in (None, readable_body(body_type, exact, content_type)):
        return body_type, exact, content_type
    if body_type is BodyType.OBJECT and document.body is not None:
        content_type = content_type or JSON
    return body_type, _encode(body_type, document.body), content_type


def _encode(body_type: BodyType, body: Any) -> bytes | None:
    match body_type, body:
        case _, None:
            return None
        case BodyType.TEXT | BodyType.BYTES, str():
            return bodies.encode_body(body)[1]
        case BodyType.MAP, dict():
            return bodies.encode_body({name: load_value(value) for name, value in body.items()})[1]
        case BodyType.STREAM, list():
            return bodies.encode_body([load_value(value) for value in body])[1]
        case BodyType.OBJECT, _:
            return bodies.encode_object(body)
    raise IllegalArgument(
        f"A {body_type.name.lower()} message cannot have a JSON {type(body).__name__} as its body."
    )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
