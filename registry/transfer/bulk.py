"""Writes and deletes a file's destinations and names in a few statements, however many it has.

Other writers wait for the registry meanwhile, a client's first use of a queue among them. The
checks are those of `registry.destinations` and `registry.naming`; only the writing differs.
"""

from collections.abc import Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model, prefetch_related_objects
from django.db.models.deletion import Collector

from registry import changes, destinations, hooks, names, naming, placing, signals
from registry.catalog import Catalog
from registry.definitions import Principal
from registry.inheritance import EVERY_SETTING, SETTINGS
from registry.models import Binding, Destination
from registry.models.bindings import read_entries
from waypost.errors import NamingError

_ROWS_A_STATEMENT = 500
_CHANGEABLE = ["description", "pinned", *EVERY_SETTING]


class Destinations:
    """For new ones whose names lead nowhere yet, and changes that keep the name."""

    def __init__(self, known: Catalog, by: Principal) -> None:
        self._known, self._by = known, by
        self._saved: list[tuple[Destination | None, Destination]] = []

    def add(self, stored: Destination | None, row: Destination) -> None:
        destinations.require_saving(self._known, self._by, stored, row)
        row.clean_fields()
        if problems := row.problems():
            raise ValidationError(problems)
        before = stored.definition() if stored else None
        destinations.require_routes(self._known, self._by, before, row.definition())
        self._saved.append((stored, row))

    def write(self) -> None:
        placing.assign(self._saved)
        rows = [row for _, row in self._saved]
        Destination.objects.bulk_create(
            rows, _ROWS_A_STATEMENT, update_conflicts=True, update_fields=_CHANGEABLE,
            unique_fields=["id"],
        )  # fmt: skip
        with changes.in_bulk():
            for stored, row in self._saved:
                signals.record_save(stored, row)


class Names:
    """For binding free names to destinations, with the contexts that they need."""

    def __init__(self, known: Catalog, by: Principal) -> None:
        self._known, self._by = known, by
        self._entries = {entry.path: entry for entry in read_entries()}
        self._rows: list[Binding] = []

    def add(self, name: str, target: Destination) -> bool:
        """Returns whether the name was free."""
        path, contexts = self._place(name)
        if path in self._entries:
            return False
        naming.require_new(self._known, self._by, path)
        self._bind(path, target, contexts)
        return True

    def add_own_name(self, target: Destination) -> bool:
        """As `naming.bind_if_free`. Returns whether it was bound."""
        try:
            path, contexts = self._place(target.name)
        except NamingError:
            return False
        if is_free := path == target.name and path not in self._entries:
            self._bind(path, target, contexts)
        return is_free

    def write(self) -> None:
        Binding.objects.bulk_create(self._rows, _ROWS_A_STATEMENT)
        with changes.in_bulk():
            for row in self._rows:
                signals.record_save(None, row)

    def _place(self, name: str) -> tuple[str, list[str]]:
        missing: list[str] = []

        def read(path: str) -> names.Entry | None:
            return names.Entry(path, "context") if path in missing else self._entries.get(path)

        return naming.place(name, read, missing.append), missing

    def _bind(self, path: str, target: Destination, contexts: list[str]) -> None:
        naming.require_sight(self._known, self._by, target)
        for each, held in (*((context, None) for context in contexts), (path, target)):
            row = Binding(path=each, parent=names.join(names.split(each)[:-1]), destination=held)
            self._rows.append(row)
            self._entries[each] = row.entry()


def unbind(paths: set[str], unchecked: set[str], known: Catalog, by: Principal) -> None:
    """For names that are not contexts."""
    every = Binding.objects.select_related("destination", "factory") if paths else ()
    rows = [row for row in every if row.path in paths]
    for row in rows:
        if row.path not in unchecked:
            naming.require_change(known, by, row.path, row)
    _delete(rows)


def delete_destinations(condemned: list[tuple[Destination, int]]) -> None:
    """Each may take so many messages with it. The caller has checked the rights."""
    rows, guarded = [row for row, _ in condemned], [(row.definition(), n) for row, n in condemned]
    for row, messages in zip(rows, hooks.guarded(guarded), strict=True):
        row.messages_going = messages
    for kind in SETTINGS:
        _delete([row for row in rows if row.kind == kind], "bindings", "former_names")
    hooks.guarded(guarded)  # A guard keeps senders out for a short while only.


def _delete(rows: Sequence[Any], *described: str) -> None:
    """As `delete()` on each of one model's rows, with the signals that audit it."""
    with changes.in_bulk():
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some: list[Model] = list(rows[start : start + _ROWS_A_STATEMENT])
            prefetch_related_objects(some, *described)
            collector = Collector(DEFAULT_DB_ALIAS)
            collector.collect(some)
            collector.delete()
