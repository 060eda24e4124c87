"""Reading the registry into a `Catalog`."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, cast

from django.db import connection

from registry import blocking, layered, loading_access
from registry.catalog import Catalog
from registry.inheritance import Policies
from registry.models import (
    Bridge,
    CatalogChange,
    ConnectionFactory,
    DeclaredSubscription,
    Destination,
    FormerName,
    Policy,
    Registry,
    Schedule,
)
from registry.models.bindings import read_entries
from registry.models.destinations import COLUMNS, definition_from

_MOST_INCREMENTAL_CHANGES = 500
_HEAD = f"SELECT uid, revision FROM {Registry._meta.db_table}"

_latest: Catalog | None = None


def current_catalog() -> Catalog:
    """The catalog as of now, for a view or a task. It costs one query if nothing has changed."""
    global _latest
    if catalog := blocking.catalog_on_loop():
        return catalog
    catalog = load_catalog(_latest)
    if not connection.in_atomic_block:  # or it may hold changes that are yet rolled back
        _latest = catalog
    return catalog


def unchanged_catalog() -> Catalog | None:
    """The catalog as of now, if that is known with no wait. For the event loop.

    SQLite answers in microseconds, and its readers wait for no writer. PostgreSQL is not asked.
    """
    if (known := _latest) and (reader := _sqlite_reader()):
        with suppress(sqlite3.Error):
            if reader.execute(_HEAD).fetchall() == [(known.registry_id, known.revision)]:
                return known
    return None


async def catalog_for_loop() -> Catalog:
    return unchanged_catalog() or await blocking.in_thread(current_catalog)


@cache
def _sqlite_reader() -> sqlite3.Connection | None:
    if connection.vendor != "sqlite":
        return None
    file = connection.settings_dict["NAME"]
    return sqlite3.connect(file, 0, isolation_level=None, check_same_thread=False, uri=True)


def _head() -> tuple[str, int] | None:
    with connection.cursor() as cursor:  # The ORM would take ten times as long as the query.
        cursor.execute(_HEAD)
        return cast(tuple[str, int] | None, cursor.fetchone())


def load_catalog(previous: Catalog | None = None) -> Catalog:
    """Read the registry, or only what has changed since `previous` (returned if nothing has)."""
    catalog = previous or Catalog()
    # The reads share no snapshot, so they are repeated until no commit has come between them.
    while True:
        head = _head()
        if head is None:
            Registry.get()
        elif head == (catalog.registry_id, catalog.revision):
            return catalog
        else:
            catalog = _advance(catalog, *head)


def _advance(catalog: Catalog, registry_id: str, revision: int) -> Catalog:
    behind = revision - catalog.revision
    if registry_id == catalog.registry_id and 0 < behind <= _MOST_INCREMENTAL_CHANGES:
        changes = CatalogChange.objects.filter(revision__range=(catalog.revision + 1, revision))
        touched = defaultdict(set)
        for part, key in (rows := changes.values_list("part", "key")):
            touched[part].add(key)
        if len(rows) == behind:  # otherwise some have been tidied away
            parts: dict[str, Any] = {}
            if "policy" in touched:  # whose reader reads every destination
                touched.pop("destination", None)
            for part, keys in touched.items():
                parts |= _READERS[part](catalog, keys)
            return replace(catalog, revision=revision, **parts)
    parts = {}
    for part in _READERS.keys() - {"destination"}:
        parts |= _READERS[part](Catalog(), None)
    return Catalog(registry_id, revision, **parts)


def _read_destinations(catalog: Catalog, uids: set[str] | None) -> dict[str, Any]:
    by_uid = dict(catalog.by_uid)
    by_name = {"queue": dict(catalog.queues), "topic": dict(catalog.topics)}
    rows = Destination.objects.order_by()
    if uids is not None:
        rows = rows.filter(uid__in=uids)
        for old in filter(None, (by_uid.pop(uid, None) for uid in uids)):
            if by_name[old.kind].get(old.name) is old:
                del by_name[old.kind][old.name]
    for row in rows.values(*COLUMNS):
        definition = definition_from(dict(row), catalog.policies)
        by_uid[definition.uid] = by_name[definition.kind][definition.name] = definition
    return {"by_uid": by_uid, "queues": by_name["queue"], "topics": by_name["topic"]}


def _read_policies(catalog: Catalog, keys: set[str] | None) -> dict[str, Any]:
    policies = Policies.of(Policy.objects.values_list("name", "settings"))
    return {"policies": policies, **_read_destinations(Catalog(policies=policies), None)}


def _read_declarations(catalog: Catalog, keys: set[str] | None) -> dict[str, Any]:
    rows = DeclaredSubscription.objects.select_related("owner")
    return {"declarations": tuple(row.declaration() for row in rows)}


def _read_former_names(catalog: Catalog, keys: set[str] | None) -> dict[str, Any]:
    rows = FormerName.objects.values_list("kind", "name", "destination__uid")
    return {"former_names": {(kind, name): uid for kind, name, uid in rows}}


def _read_bindings(catalog: Catalog, paths: set[str] | None) -> dict[str, Any]:
    entries = read_entries() if paths is None else read_entries(path__in=paths)
    changes = dict.fromkeys(paths or ()) | {entry.path: entry for entry in entries}
    return {"bindings": layered.changed(catalog.bindings, changes)}


def _read_factories(catalog: Catalog, keys: set[str] | None) -> dict[str, Any]:
    return {"factories": {str(row["id"]): row for row in ConnectionFactory.objects.values()}}


_READERS: dict[str, Callable[[Catalog, set[str] | None], dict[str, Any]]] = {
    "destination": _read_destinations,
    "former name": _read_former_names,
    "binding": _read_bindings,
    "factory": _read_factories,
    "policy": _read_policies,
    "subscription": _read_declarations,
    "schedule": lambda *_: {"schedules": tuple(s.definition() for s in Schedule.objects.all())},
    "bridge": lambda *_: {"bridges": tuple(b.definition() for b in Bridge.objects.all())},
    "access": lambda *_: loading_access.read(),
}
