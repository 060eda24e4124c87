"""Message content, between Java's encodings and Waypost's."""

import zlib

from messaging.gateways.fields import decode_fields
from messaging.gateways.openwire.dialects import Dialect
from messaging.gateways.openwire.primitives import I32, Reader, pack_map, pack_stream
from messaging.gateways.openwire.text import modified, standard
from waypost.envelope import JAVA_OBJECT, JSON, BodyType, Envelope, encode
from waypost.errors import MessageFormat, MessageTooLarge, UnsupportedOperation

BARE, BYTES, MAP, OBJECT, STREAM, TEXT, BLOB = range(23, 30)

Body = tuple[BodyType, bytes | None, str | None]


def inflate(kind: int, content: bytes, limit: int) -> bytes:
    """Undo `useCompression`, giving up as soon as the result passes `limit` bytes."""
    stream = zlib.decompressobj()
    try:
        data = stream.decompress(content[4:] if kind == BYTES else content, limit + 1)
    except zlib.error as error:
        raise MessageFormat(f"The compressed body is damaged: {error}") from None
    if len(data) > limit:
        raise MessageTooLarge(f"The body decompresses to more than {limit} bytes.")
    if not stream.eof:
        raise MessageFormat("The compressed body is cut short.")
    return data


def read_body(kind: int, content: bytes | None) -> Body:
    """The body type, bytes and content type for Java's content. Objects stay opaque."""
    if kind == TEXT:
        if content is None or content.startswith(b"\xff"):  # a length of -1
            return BodyType.TEXT, None, None
        text = content[4:]
        if I32.unpack_from(content)[0] != len(text):
            raise ValueError("its text is not as long as it says")
        return BodyType.TEXT, standard(text), None
    if kind == BYTES:
        return BodyType.BYTES, content or b"", None
    if kind == MAP:
        return BodyType.MAP, encode(Reader(content).map() if content else {}), None
    if kind == STREAM:
        return BodyType.STREAM, encode(Reader(content or b"").stream()), None
    if kind == OBJECT:
        return BodyType.OBJECT, content, JAVA_OBJECT
    if kind == BLOB:
        raise UnsupportedOperation("Waypost does not support BlobMessage; send a BytesMessage.")
    return BodyType.NONE, None, None


def pack_body(envelope: Envelope, dialect: Dialect = Dialect.EARLIER) -> tuple[int, bytes | None]:
    """Java's message type and content. A JSON object goes as text, which Java can read."""
    body_type, body = envelope.body_type, envelope.body
    if body_type is BodyType.OBJECT:
        if envelope.content_type == JAVA_OBJECT:
            return OBJECT, body
        body_type = BodyType.TEXT if envelope.content_type == JSON else BodyType.BYTES
    if body_type is BodyType.TEXT:
        if body is None:
            return TEXT, None
        try:
            body = modified(body)
        except ValueError as error:
            raise MessageFormat(f"The text body is malformed: {error}") from None
        return TEXT, I32.pack(len(body)) + body
    if body_type is BodyType.BYTES:
        return BYTES, body
    if body_type is BodyType.MAP:
        return MAP, pack_map(decode_fields(body_type, body), dialect)
    if body_type is BodyType.STREAM:
        return STREAM, pack_stream(decode_fields(body_type, body))
    return BARE, None
