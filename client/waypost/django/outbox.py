"""Sends that happen if, and only if, the database's transaction commits."""

import threading
from typing import Any, Unpack

from django.db import DEFAULT_DB_ALIAS, transaction

from waypost.core import spans
from waypost.core.composing import OUTBOX_PREFIX, Composer, SendOptions
from waypost.envelope import DUPLICATE_ID, decode, encode
from waypost.errors import InvalidDestination
from waypost.model.destinations import Destination, as_destination
from waypost.model.message import Message

committed = threading.Event()  # spares a relay in this process its wait


def send(
    destination: Destination | str,
    body: Any = None,
    *,
    using: str = DEFAULT_DB_ALIAS,
    **options: Unpack[SendOptions],
) -> Message:
    """Write a message to the outbox, as part of the present transaction on `using`.

    The broker is not contacted: the relay sends the message after the commit, with the id that
    the returned message has. `ttl` and `delay` count from this call.
    """
    # A new composer has a new id prefix, so forked web processes cannot repeat each other's ids.
    with spans.sending(target := as_destination(destination), options, body, "create") as span:
        message, data = Composer().compose(target, body, **options)
        span.describe(message)
        store(data, using)
    return message


def store(data: bytes, using: str) -> None:
    """Add an encoded envelope, marked so that the broker drops the relay's repeats (EXT-10)."""
    from waypost.django.models import OutboxMessage  # Django imports this module before models

    envelope = decode(data)
    if not envelope.destination.name or "\0" in envelope.destination.name:
        raise InvalidDestination(f"{envelope.destination.name!r} cannot name a destination.")
    if envelope.properties.get(DUPLICATE_ID) is None:
        envelope.properties[DUPLICATE_ID] = OUTBOX_PREFIX + envelope.id
    OutboxMessage.objects.using(using).create(
        destination=str(envelope.destination), envelope=encode(envelope)
    )
    transaction.on_commit(committed.set, using)
