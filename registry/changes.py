"""How the registry is written: one writer at a time, on someone's behalf, and announced."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from django.db import transaction
from django.db.models import Model

from registry import hooks
from registry.catalog import Catalog
from registry.definitions import Principal
from registry.loading import current_catalog
from registry.models import CatalogChange, Registry

_SHELL = Principal("(shell)")

_edit: ContextVar[tuple[Principal, Catalog] | None] = ContextVar("edit", default=None)
_gathered: ContextVar[list[Model] | None] = ContextVar("gathered", default=None)
_unannounced: WeakSet[object] = WeakSet()  # database connections


@contextmanager
def editing(by: Principal) -> Iterator[Catalog]:
    """A transaction whose changes are recorded as `by`'s. It may be nested.

    Yields the catalog as it was before the outermost edit, to check rights against.
    """
    outer = _edit.get()
    if outer is None:
        current_catalog()  # so that little is left to read while the lock is held
    with transaction.atomic():
        if outer is None:
            _lock()
        before = outer[1] if outer else current_catalog()
        token = _edit.set((by, before))
        try:
            yield before
        finally:
            _edit.reset(token)


def actor() -> Principal:
    edit = _edit.get()
    return edit[0] if edit else _SHELL


@contextmanager
def in_bulk() -> Iterator[None]:
    """Within an edit, write the revisions and log entries of many changes together, at the end.

    An error must end the edit, since what was gathered is not rolled back with a savepoint.
    """
    rows: list[Model] = []
    token = _gathered.set(rows)
    try:
        yield
    finally:
        _gathered.reset(token)
    _write(rows)


def touch(part: str, key: str = "") -> None:
    """Start a new revision, in which `key` of one part of the catalog has changed."""
    log(CatalogChange(part=part, key=key))


def log(row: Model) -> None:
    """Add a row that records a change, such as an audit entry. It may be written in bulk."""
    gathered = _gathered.get()
    if gathered is None:
        _write([row])
    else:
        gathered.append(row)


def _write(rows: list[Model]) -> None:
    by_model: dict[type[Model], list[Any]] = defaultdict(list)
    for row in rows:
        by_model[type(row)].append(row)
    with transaction.atomic(savepoint=False):
        if revisions := by_model.get(CatalogChange):
            for number, revision in enumerate(revisions, _lock() + 1):
                revision.revision = number
            Registry.objects.update(revision=revisions[-1].revision)
            _unannounced.add(transaction.get_connection())
            # Nodes also poll, so an announcement that fails must not fail the change.
            transaction.on_commit(_announce, robust=True)
        for model, its_rows in by_model.items():
            model._default_manager.bulk_create(its_rows, batch_size=500)


def _lock() -> int:
    """Wait for other writers, and give the revision that they left."""
    return Registry.objects.select_for_update().get_or_create(pk=1)[0].revision


def _announce() -> None:
    """Tell the listeners once, however many revisions the transaction made."""
    connection = transaction.get_connection()
    if connection in _unannounced:
        _unannounced.discard(connection)
        revision = Registry.get().revision
        for listener in hooks.change_listeners:
            listener(revision)
