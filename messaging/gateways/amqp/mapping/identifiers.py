"""Message and correlation ids, which AMQP lets be strings, numbers, UUIDs or bytes.

JMS has only strings, so the type is spelt in a prefix. A reply that quotes such an id, over any
protocol, reaches an AMQP client in the type that it started in.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

from messaging.gateways.amqp.codec.values import ULong
from messaging.model import typed_ids
from waypost.errors import MessageFormat


def _ulong(text: str) -> ULong:
    if not 0 <= (number := int(text)) < 1 << 64:
        raise ValueError(text)
    return ULong(number)


_READERS: dict[str, Callable[[str], Any]] = {
    typed_ids.NO_PREFIX: str,
    typed_ids.STRING: str,
    typed_ids.UUID: UUID,
    typed_ids.ULONG: _ulong,
    typed_ids.BINARY: bytes.fromhex,
}
_PREFIXES = tuple(_READERS)


def as_correlation_id(given: Any) -> str:
    if type(given) is str:
        return typed_ids.STRING + given if given.startswith(_PREFIXES) else given
    if type(given) is bytes:
        return typed_ids.BINARY + given.hex().upper()
    if type(given) is UUID:
        return f"{typed_ids.UUID}{given}"
    if isinstance(given, int):
        return f"{typed_ids.ULONG}{given:d}"
    raise MessageFormat("An id must be a string, a number, a UUID or bytes.")


def as_message_id(given: Any) -> str:
    """Always starts with "ID:" (MSG-3)."""
    text = as_correlation_id(given)
    return text if text.startswith("ID:") else typed_ids.NO_PREFIX + text


def as_amqp(text: str) -> Any:
    if text.startswith(_PREFIXES):
        prefix = next(filter(text.startswith, _PREFIXES))
        with suppress(ValueError):
            return _READERS[prefix](text.removeprefix(prefix))
    return text
