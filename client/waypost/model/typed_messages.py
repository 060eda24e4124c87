"""A message class for each body type, with the typed readers and writers of JMS."""

import re
import struct
from typing import Any

from waypost.envelope import JSON, BodyType, Envelope
from waypost.errors import (
    IllegalArgument,
    MessageEOF,
    MessageFormat,
    MessageNotReadable,
    NullPointer,
)
from waypost.model.bodies import check_field, check_field_name, encode_body, encode_object
from waypost.model.conversions import TypeName, convert
from waypost.model.message import LOCKED_BODY, LOCKED_PROPERTIES, Message, Settler
from waypost.model.values import Char, Value

_LAYOUTS = {
    name: struct.Struct(f">{code}")
    for name, code in {
        "boolean": "?", "byte": "b", "unsigned_byte": "B", "short": "h", "unsigned_short": "H",
        "char": "H", "int": "i", "long": "q", "float": "f", "double": "d",
    }.items()
}  # fmt: skip
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class TextMessage(Message):
    """A string, or None."""

    __slots__ = ()
    _only = BodyType.TEXT


class ObjectMessage(Message):
    """Any value that JSON can carry. Another language's object stays opaque, as bytes."""

    __slots__ = ()
    _only = BodyType.OBJECT

    def _encode(self, value: Any) -> tuple[BodyType, bytes | None, str | None]:
        return BodyType.OBJECT, None if value is None else encode_object(value), JSON


class MapMessage(Message):
    """Typed values by name."""

    __slots__ = ()
    _only = BodyType.MAP

    def read(self, name: str, as_type: TypeName | None = None) -> Any:
        """An entry, converted by the JMS rules if a type is given. A missing one is null."""
        value = self._entries().get(name)
        return value if as_type is None else convert(value, as_type)

    def write(self, name: str, value: Any) -> None:
        self._require_writable()
        check_field_name(name)
        self._entries()[name] = check_field(value)

    def _entries(self) -> dict[str, Value]:
        if self._cursor is None:
            self._cursor = self.body
        return self._cursor  # type: ignore[no-any-return]

    def _sealed(self) -> Envelope:
        if self._cursor is not None and not self._locks & LOCKED_BODY:
            self._envelope.body = encode_body(self._cursor)[1]
        return self._envelope


class _Cursor:
    __slots__ = ("items", "offset", "position")

    def __init__(self, items: Any) -> None:
        self.items = items
        self.position = 0
        self.offset: int | None = None  # how much of a stream's bytes field has been read


class _SequentialMessage(Message):
    """A body that is written, then `reset()`, then read in the same order (MSG-11)."""

    __slots__ = ()

    def reset(self) -> None:
        """Go back to the start, and make the body read-only."""
        self._sealed()
        self._cursor = None
        self._locks |= LOCKED_BODY

    def _open(self) -> _Cursor:
        if self._cursor is None:
            body = self.body
            self._cursor = _Cursor(bytearray(body) if isinstance(body, bytes) else body)
        return self._cursor  # type: ignore[no-any-return]

    def _reading(self) -> _Cursor:
        if not self._locks & LOCKED_BODY:
            raise MessageNotReadable("The body is write-only until reset().")
        return self._open()

    def _writing(self) -> _Cursor:
        self._require_writable()
        return self._open()

    def _sealed(self) -> Envelope:
        if self._cursor is not None and not self._locks & LOCKED_BODY:
            self._envelope.body = encode_body(self._cursor.items)[1]
        return self._envelope


class StreamMessage(_SequentialMessage):
    """A sequence of typed values."""

    __slots__ = ()
    _only = BodyType.STREAM

    def write(self, value: Any) -> None:
        self._writing().items.append(check_field(value))

    def read(self, as_type: TypeName | None = None) -> Any:
        """The next field, converted by the JMS rules if a type is given."""
        cursor = self._reading()
        if cursor.offset is not None:
            raise MessageFormat("Finish the bytes field with read_into() before reading on.")
        value = self._peek(cursor)
        if as_type is not None:
            value = convert(value, as_type)
        cursor.position += 1
        return value

    def read_into(self, buffer: bytearray | memoryview) -> int:
        """Fill `buffer` from a bytes field, and return the count (MSG-14).

        A count below the buffer's size ends the field; -1 says it is null or was used up.
        """
        cursor = self._reading()
        field = convert(self._peek(cursor), "bytes")
        start = cursor.offset or 0
        part = b"" if field is None else field[start : start + len(buffer)]
        buffer[: len(part)] = part
        if field and len(part) == len(buffer):
            cursor.offset = start + len(part)
            return len(part)
        cursor.position += 1
        cursor.offset = None
        return -1 if field is None or (field and not part) else len(part)

    @staticmethod
    def _peek(cursor: _Cursor) -> Any:
        if cursor.position == len(cursor.items):
            raise MessageEOF("The stream has no more fields.")
        return cursor.items[cursor.position]


class BytesMessage(_SequentialMessage):
    """Untagged bytes, with values laid out as Java's DataOutput does (MSG-13).

    The types are those of JMS, with "unsigned_byte" and "unsigned_short"; a "string" is a
    two-byte length and modified UTF-8.
    """

    __slots__ = ()
    _only = BodyType.BYTES

    @property
    def body_length(self) -> int:
        return len(self._reading().items)

    def write(self, value: Any, as_type: str = "bytes") -> None:
        cursor = self._writing()
        if value is None:
            raise NullPointer("A bytes message cannot hold a null.")
        try:
            if as_type == "bytes":
                cursor.items += memoryview(value)
            elif as_type == "string":
                data = _to_modified_utf8(value)
                cursor.items += _LAYOUTS["unsigned_short"].pack(len(data)) + data
            else:
                cursor.items += _layout(as_type).pack(ord(value) if as_type == "char" else value)
        except (struct.error, TypeError, OverflowError) as error:
            raise MessageFormat(f"The value cannot be written as {as_type}: {error}") from None

    def read(self, as_type: str) -> Any:
        """The next value. A failed read leaves the position unchanged (MSG-12)."""
        cursor = self._reading()
        layout = _layout("unsigned_short" if as_type == "string" else as_type)
        end = cursor.position + layout.size
        (value,) = layout.unpack(self._slice(cursor, cursor.position, end))
        if as_type == "string":
            start, end = end, end + value
            value = _from_modified_utf8(self._slice(cursor, start, end))
        cursor.position = end
        return Char(chr(value)) if as_type == "char" else value

    def read_into(self, buffer: bytearray | memoryview) -> int:
        """Fill `buffer` with the next bytes, and return the count, or -1 at the end."""
        cursor = self._reading()
        if cursor.position == len(cursor.items):
            return -1
        part = cursor.items[cursor.position : cursor.position + len(buffer)]
        buffer[: len(part)] = part
        cursor.position += len(part)
        return len(part)

    @staticmethod
    def _slice(cursor: _Cursor, start: int, end: int) -> bytes:
        if end > len(cursor.items):
            raise MessageEOF(f"The body ends at byte {len(cursor.items)}, before byte {end}.")
        return bytes(cursor.items[start:end])


def _layout(as_type: str) -> struct.Struct:
    if as_type not in _LAYOUTS:
        raise IllegalArgument(f"{as_type!r} is not one of {', '.join(_LAYOUTS)} or string.")
    return _LAYOUTS[as_type]


def _surrogates(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


def _to_modified_utf8(text: str) -> bytes:
    data = _ASTRAL.sub(_surrogates, text).encode("utf-8", "surrogatepass")
    return data.replace(b"\0", b"\xc0\x80")


def _from_modified_utf8(data: bytes) -> str:
    try:
        units = data.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
    except UnicodeDecodeError as error:
        raise MessageFormat(f"The bytes are not modified UTF-8: {error}") from None
    return units.encode("utf-16-be", "surrogatepass").decode("utf-16-be", "surrogatepass")


_CLASSES = (Message, TextMessage, BytesMessage, MapMessage, StreamMessage, ObjectMessage)
_new = object.__new__


def message_of(
    envelope: Envelope, count: int = 0, tag: int = 0, receipts: Settler | None = None
) -> Message:
    """The read-only message for an envelope that was received, browsed or sent."""
    message = _new(_CLASSES[envelope.body_type])
    message._envelope = envelope
    message._locks = LOCKED_BODY | LOCKED_PROPERTIES
    message._cursor = None
    message._receipts = receipts
    message._tag = tag
    message.delivery_count = count
    return message
