"""How the registry is written: one writer at a time, on someone's behalf, and announced."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakSet

from django.db import transaction

from registry import catalog, hooks
from registry.catalog import Catalog
from registry.definitions import Principal
from registry.models import CatalogChange, Registry

_SHELL = Principal("(shell)")

_edit: ContextVar[tuple[Principal, Catalog] | None] = ContextVar("edit", default=None)
_unannounced: WeakSet[object] = WeakSet()  # database connections


@contextmanager
def editing(by: Principal) -> Iterator[Catalog]:
    """A transaction whose changes are recorded as `by`'s. It may be nested.

    Yields the catalog as it was before the outermost edit, to check rights against.
    """
    outer = _edit.get()
    if outer is None:
        catalog.current()  # so that little is left to read while the lock is held
    with transaction.atomic():
        if outer is None:
            _lock()
        before = outer[1] if outer else catalog.current()
        token = _edit.set((by, before))
        try:
            yield before
        finally:
            _edit.reset(token)


def actor() -> Principal:
    edit = _edit.get()
    return edit[0] if edit else _SHELL


def touch(part: str, key: str = "") -> None:
    """Start a new revision, in which `key` of one part of the catalog has changed."""
    with transaction.atomic(savepoint=False):
        revision = _lock() + 1
        Registry.objects.update(revision=revision)
        CatalogChange.objects.create(revision=revision, part=part, key=key)
        _unannounced.add(transaction.get_connection())
        # Nodes also poll, so an announcement that fails must not fail the change.
        transaction.on_commit(_announce, robust=True)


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
