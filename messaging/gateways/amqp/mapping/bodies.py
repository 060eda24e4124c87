"""Which JMS body an AMQP body is, and the reverse."""

import base64
from typing import Any, NamedTuple

from messaging.gateways.amqp.codec import encoding
from messaging.gateways.amqp.codec.conditions import Malformed, TooComplex
from messaging.gateways.amqp.codec.decoding import budget_for, read
from messaging.gateways.amqp.codec.sections import DATA, SEQUENCE, VALUE, content_start
from messaging.gateways.amqp.codec.values import Described, Timestamp
from messaging.gateways.fields import decode_fields
from waypost.envelope import JAVA_OBJECT, JSON, BodyType, Envelope, encode
from waypost.errors import MessageFormat
from waypost.model.bodies import encode_object
from waypost.model.values import Byte, Char, Float, Long, Short

JMS_TYPE = "x-opt-jms-msg-type"
OPAQUE = "application/x-amqp-sections"  # a body that was too complex to read
_OCTETS = "application/octet-stream"
# The values of that annotation.
_JMS_TYPES = (
    BodyType.NONE, BodyType.OBJECT, BodyType.MAP, BodyType.BYTES, BodyType.STREAM, BodyType.TEXT,
)  # fmt: skip
_TEXTUAL = ("/json", "+json", "/xml", "+xml", "/xml-dtd", "/javascript", "/ecmascript")
_SCALARS = frozenset({type(None), bool, float, str, bytes, Byte, Short, Long, Float, Char})
_DATA, _SEQUENCE, _VALUE = map(encoding.descriptor, (DATA, SEQUENCE, VALUE))
_BYTES, _TEXT, _OBJECT = BodyType.BYTES, BodyType.TEXT, BodyType.OBJECT


class Body(NamedTuple):
    type: BodyType
    data: bytes | None
    content_type: str | None
    is_tail: bool = False  # whether `data` is simply how the sections end


def read_body(code: int, sections: bytes, content_type: str | None, jms_type: Any) -> Body:
    stated = _JMS_TYPES[jms_type] if type(jms_type) is Byte and 0 <= jms_type < 6 else None
    if content_type == _OCTETS:
        content_type = None
    if not code:
        return Body(stated or BodyType.NONE, None, content_type)
    try:
        if code == DATA:
            return _read_data(sections, content_type, stated)
        if code == VALUE and sections[at := content_start(sections)] in (0xA1, 0xB1):
            text = sections[at + (2 if sections[at] == 0xA1 else 5) :]
            if not _is_utf8(text):
                raise Malformed("The message's text is not UTF-8.")
            return Body(_TEXT, text, content_type, True)
        return _read_value(code, _contents(sections), content_type, stated)
    except TooComplex:
        return Body(_OBJECT, sections, OPAQUE, True)


def _contents(sections: bytes) -> list[Any]:
    at, found, budget = 0, [], budget_for(sections)
    while at < len(sections):
        value, at = read(sections, content_start(sections, at), budget)
        found.append(value)
    return found


def _read_data(sections: bytes, content_type: str | None, stated: BodyType | None) -> Body:
    pieces = _contents(sections)
    if any(type(piece) is not bytes for piece in pieces):
        raise Malformed("A data section must hold bytes.")
    data, body_type = b"".join(pieces), _BYTES
    if content_type == JAVA_OBJECT:
        body_type = _OBJECT
    elif (stated is _TEXT or (stated is None and _is_textual(content_type))) and _is_utf8(data):
        body_type = _TEXT
    return Body(body_type, data, content_type, sections.endswith(data))


def _read_value(
    code: int, contents: list[Any], content_type: str | None, stated: BodyType | None
) -> Body:
    value = contents[0]
    if code == SEQUENCE:
        if any(type(each) is not list for each in contents):
            raise Malformed("A sequence section must hold a list.")
        value = [item for each in contents for item in each]
    if value is None:
        return Body(_TEXT if stated is None else stated, None, content_type)
    if type(value) is bytes:
        return Body(_BYTES, value, content_type, True)
    if type(value) is list and not any(map(_is_nested, value)):
        return Body(BodyType.STREAM, encode(list(map(as_field, value))), content_type)
    is_map = type(value) is dict and all(type(key) is str and key for key in value)
    if is_map and not any(map(_is_nested, value.values())):
        fields = {name: as_field(each) for name, each in value.items()}
        return Body(BodyType.MAP, encode(fields), content_type)
    return Body(_OBJECT, encode_object(_as_json(value)), JSON)


def as_field(value: Any) -> Any:
    """The nearest value that a JMS map or stream can hold."""
    kind = type(value)
    if kind in _SCALARS or (kind is int and value < 1 << 63):
        return value
    return Long(value) if kind is Timestamp else _as_text(value)


def as_property(value: Any) -> Any:
    """Like `as_field`, but a property holds neither bytes nor a char."""
    return _as_text(value) if type(value) in (bytes, Char) else as_field(value)


def _is_nested(value: Any) -> bool:
    return type(value) in (list, dict, Described)


def _as_text(value: Any) -> str:
    plain = _as_json(value)
    return str(plain) if isinstance(plain, str) else encode_object(plain).decode()


def _as_json(value: Any) -> Any:
    kind = type(value)
    if kind is list:
        return list(map(_as_json, value))
    if kind is dict:
        return {_as_text(key): _as_json(each) for key, each in value.items()}
    if kind is Described:
        return _as_json(value.value)
    if kind is bytes:
        return base64.b64encode(value).decode()
    if kind is int or kind is Timestamp:
        return int(value)
    return value if kind in _SCALARS else str(value)


def _is_textual(content_type: str | None) -> bool:
    if content_type is None:
        return False
    media, _, parameters = content_type.lower().partition(";")
    is_utf8 = "charset" not in parameters or "utf-8" in parameters or "us-ascii" in parameters
    return is_utf8 and (media.startswith("text/") or media.strip().endswith(_TEXTUAL))


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def write_body(envelope: Envelope) -> tuple[bytes, str | None, Byte]:
    """The sections, the content type and the annotation, for a message of another protocol."""
    body_type, body, content_type = envelope.body_type, envelope.body, envelope.content_type
    if body_type is _OBJECT and content_type != JAVA_OBJECT:
        body_type = _TEXT if content_type == JSON else _BYTES
    if body_type is _TEXT and body is not None and not _is_utf8(body):
        raise MessageFormat("The text is not valid Unicode, which AMQP requires.")
    if body_type is BodyType.MAP:
        sections = _VALUE + encoding.encode(decode_fields(body_type, body))
    elif body_type is BodyType.STREAM:
        sections = _SEQUENCE + encoding.encode(decode_fields(body_type, body))
    elif body_type is _BYTES:
        sections, content_type = _DATA + encoding.binary(body or b""), content_type or _OCTETS
    elif body is None or body_type is BodyType.NONE:
        sections = _VALUE + encoding.NULL
    elif envelope.body_type is _OBJECT:
        sections = _DATA + encoding.binary(body)
    else:
        sections = _VALUE + encoding.start_of(encoding.STRING, len(body)) + body
    return sections, content_type, _ANNOTATIONS[body_type]


_ANNOTATIONS = {body_type: Byte(number) for number, body_type in enumerate(_JMS_TYPES)}
