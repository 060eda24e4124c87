"""Handlers whose database changes are applied once, however often a message is delivered."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from typing import Any, overload

from django.db import DEFAULT_DB_ALIAS, IntegrityError, transaction

from waypost.core.container import Container
from waypost.core.receipts import Receipts
from waypost.django import outbox
from waypost.errors import IllegalArgument, IllegalState
from waypost.fronts.base import SessionFront
from waypost.handlers.declaring import name_of
from waypost.model.message import Message

Function = Callable[[Message], Any]


@overload
def once(function: Function, /, *, name: str | None = None, using: str = ...) -> Function: ...
@overload
def once(*, name: str | None = None, using: str = ...) -> Callable[[Function], Function]: ...
def once(
    function: Function | None = None, /, *, name: str | None = None, using: str = DEFAULT_DB_ALIAS
) -> Any:
    """Run a handler in a database transaction that also records the message, and skip repeats.

    Put it below `message_driven`. What the handler sends through `message.session`, and its
    reply, go through the outbox, since a skipped repeat could not send them again. `name`, by
    default the function's, tells handlers of one message apart: give it if the function may move.
    """
    if function is None:
        return functools.partial(once, name=name, using=using)
    if inspect.iscoroutinefunction(function):
        raise IllegalArgument("Django's transactions are synchronous, so once() needs a plain def.")
    handler = name or name_of(function)

    @functools.wraps(function)
    def handle(message: Message) -> Any:
        container = _container_of(message)
        with transaction.atomic(using):
            if not _record(handler, message, using):
                return None
            result = function(message)
            if Receipts.was_returned(message):  # with a record, its next delivery would be skipped
                transaction.set_rollback(True, using)
            if container is None:
                return result
            if transaction.get_rollback(using):
                message.session.set_rollback_only("The database transaction was rolled back.")
            sends = message.session._driver.run(container.take_sends(message, result))
            if sends is None:
                transaction.set_rollback(True, using)
            for data in sends or ():
                outbox.store(data, using)
        return None

    return handle


def _container_of(message: Message) -> Container | None:
    session: SessionFront | None = message.session if message._receipts else None
    container = session._container if session else None
    if container is not None and not container.owns_transaction:
        raise IllegalState('once() cannot be used with transaction="self".')
    return container


def _record(handler: str, message: Message, using: str) -> bool:
    """False if the message has been handled. A handler that is at work on it is waited for."""
    from waypost.django.models import InboxRecord  # Django imports this module before models

    if message.id is None:
        raise IllegalArgument("once() needs a message that has been sent, and so has an id.")
    key = hashlib.sha256(f"{handler}\0{message.id}".encode()).hexdigest()
    try:
        with transaction.atomic(using):
            InboxRecord.objects.using(using).create(key=key)
    except IntegrityError:
        return False
    return True
