"""Messages from a client, read into envelopes."""

import struct
from typing import Any, NamedTuple

from messaging.gateways.openwire.bodies import inflate, read_body
from messaging.gateways.openwire.commands import Command
from messaging.gateways.openwire.identifiers import (
    MESSAGE_ID,
    PRODUCER_ID,
    Id,
    TransactionId,
    read_destination,
    read_id,
    read_transaction,
)
from messaging.gateways.openwire.primitives import MALFORMED, U16, Reader, blob_at
from messaging.model.clock import now_ms
from messaging.model.scheduling import apply_schedule, by_our_clock
from waypost.envelope import GROUP_ID, GROUP_SEQUENCE, Envelope, encode
from waypost.errors import (
    InvalidDestination,
    MessageFormat,
    MessageTooLarge,
    UnsupportedOperation,
    WaypostError,
)
from waypost.model.destinations import Destination
from waypost.model.values import Char

FIELDS_START = 6  # after the type, the command id and the response flag

_MAX_REMEMBERED = 64
_MAX_OPENING_BYTES = 1024
_WINDOW_OVERHEAD = 1024  # what the client adds to each message when it charges its window
_BEYOND_JMS = (Char, bytes, dict, list)

_SEQUENCES = struct.Struct(">qq")
_DELIVERY = struct.Struct(">?qb")
# From the sequence to the type, for a message whose optional headers are all absent.
_PLAIN_HEADERS = struct.Struct(">q8x7s?qb?q?")
_NO_HEADERS = bytes(7)


class Message(Command):
    """A send. `content` is an error if the message cannot be accepted though the stream is sound.

    `charge` is what the message took from its producer's window.
    """

    producer: Id
    transaction: TransactionId | None
    sequence: int
    charge: int
    content: Envelope | WaypostError


class _Opening(NamedTuple):
    """The fields that a producer repeats in each message, and their bytes."""

    data: bytes
    producer: Id
    destination: Destination | None
    transaction: TransactionId | None
    id_prefix: str


class MessageReader:
    """Reads one connection's messages, parsing each producer's opening fields only once."""

    def __init__(self, max_body_bytes: int) -> None:
        self._max_body_bytes = max_body_bytes
        self._openings: dict[bytes, _Opening] = {}

    def read(self, call: int | None, frame: bytes) -> Message:
        start, producer, destination, transaction, id_prefix = self._opening(frame)
        at = FIELDS_START + len(start)
        sequence, optional, persistent, expires, priority, has_reply_to, timestamp, has_type = (
            _PLAIN_HEADERS.unpack_from(frame, at)
        )
        group = correlation_id = reply_to = jms_type = None
        group_sequence = 0
        if optional == _NO_HEADERS and not has_reply_to and not has_type:
            at += _PLAIN_HEADERS.size
        else:
            reader = Reader(frame, at + _SEQUENCES.size)
            read_transaction(reader)
            group, group_sequence, correlation_id = reader.string(), reader.int32(), reader.string()
            persistent, expires, priority = reader.unpack(_DELIVERY)
            reply_to, timestamp, jms_type = (
                read_destination(reader),
                reader.int64(),
                reader.string(),
            )
            at = reader.position
        content, at = blob_at(frame, at)
        packed, at = blob_at(frame, at)
        charge = _WINDOW_OVERHEAD + len(content or b"") + len(packed or b"")
        attached, targeted, compressed = frame[at : at + 3]

        result: Envelope | WaypostError
        try:
            if destination is None:
                raise InvalidDestination("The message has no destination.")
            if attached or targeted:
                raise UnsupportedOperation("Waypost does not support sending advisory messages.")
            if compressed and content:
                content = inflate(frame[0], content, self._max_body_bytes)
            body_type, body, content_type = read_body(frame[0], content)
            result = Envelope(
                f"{id_prefix}{sequence}",
                destination,
                timestamp or now_ms(),
                body_type,
                body,
                {},
                persistent,
                priority,
                expires and by_our_clock(expires, timestamp),
                0,
                correlation_id,
                reply_to,
                jms_type,
                content_type,
            )
            if packed or group or group_sequence or correlation_id or jms_type:
                add_properties(result, packed, group, group_sequence)
                apply_schedule(result)  # now, since in a transaction the delay counts from the send
        except WaypostError as error:
            result = error
        except MALFORMED as error:
            result = MessageFormat(f"The message is malformed: {error}")
        return Message(call, producer, transaction, sequence, charge, result)

    def read_oversized(self, call: int | None, start: bytes, length: int) -> Message:
        """The refusal of a frame that is being skipped, from its first bytes."""
        opening = self._opening(start)
        error = MessageTooLarge(
            f"The message has {length} bytes; the limit is {self._max_body_bytes}."
        )
        # The window cannot be repaid exactly without the fields, so it is repaid in full.
        charge = min(length + _WINDOW_OVERHEAD, 2**31 - 1)
        return Message(call, opening.producer, opening.transaction, 0, charge, error)

    def _opening(self, frame: bytes) -> _Opening:
        key = frame[FIELDS_START : FIELDS_START + 21 + U16.unpack_from(frame, FIELDS_START + 3)[0]]
        opening = self._openings.get(key)
        if opening is None or not frame.startswith(opening.data, FIELDS_START):
            opening = _read_opening(frame)
            if len(self._openings) >= _MAX_REMEMBERED:
                self._openings.clear()
            if len(opening.data) <= _MAX_OPENING_BYTES:
                self._openings[key] = opening
        return opening


def _read_opening(frame: bytes) -> _Opening:
    reader = Reader(frame, FIELDS_START)
    producer, destination = read_id(reader, PRODUCER_ID), read_destination(reader)
    transaction = read_transaction(reader)
    read_destination(reader)  # where it was first sent, if it is a dead letter sent on
    if reader.object_type() != MESSAGE_ID:
        raise ValueError("the message has no id")
    reader.string()  # a text form, which a send leaves unset
    prefix = f"{read_id(reader, PRODUCER_ID)}:".encode().decode()
    if not prefix.startswith("ID:"):  # connectionIDPrefix replaces it; MSG-3 wants it
        prefix = f"ID:{prefix}"
    return _Opening(
        frame[FIELDS_START : reader.position], producer, destination, transaction, prefix
    )


def add_properties(
    envelope: Envelope, packed: bytes | None, group: str | None, group_sequence: int
) -> None:
    properties: dict[str, Any] = Reader(packed).map() if packed else {}
    if group is not None:
        properties[GROUP_ID] = group
    if group_sequence:
        properties[GROUP_SEQUENCE] = group_sequence
    # ActiveMQ's client allows property types that JMS does not. Only Java gets them back.
    extras = [name for name, value in properties.items() if isinstance(value, _BEYOND_JMS)]
    if extras:
        envelope.foreign = encode({name: properties.pop(name) for name in extras})
    encode((properties, envelope.correlation_id, envelope.type))  # refuses a lone surrogate
    envelope.properties = properties
