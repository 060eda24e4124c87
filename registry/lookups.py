"""Reading the name tree as one caller may see it."""

import bisect
import difflib
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

from registry import addresses, blocking, names
from registry.catalog import Catalog, refusal
from registry.definitions import Principal, Right
from registry.loading import current_catalog
from registry.models import ConnectionFactory, Lookup
from waypost.errors import NameNotFound, NamingError

_MOST_NEARBY = 2000  # on each side
_MOST_COMPARED = 200
_MOST_PATHS = 10_000


def lookup(known: Catalog, name: str, by: Principal, *, follow: bool = True) -> names.Entry:
    """What a name holds. With `follow` off, a final link is given itself (NAME-9).

    Without the lookup right the answer is the same whether the name is bound or not.
    """
    parts = names.split(name)
    path = names.join(parts)
    if not may_see(known, by, path):
        raise refusal(by, Right.LOOKUP, path)
    try:
        return names.walk(known.bindings.get, parts, follow_last=follow)
    except NameNotFound as error:
        near = " or ".join(map(repr, _near(known, by, path)))
        raise NameNotFound(f"{error} Did you mean {near}?" if near else str(error)) from None


def children(known: Catalog, name: str, by: Principal) -> list[tuple[str, names.Entry]]:
    """The entries of a context that the caller may see, sorted, each with its last component."""
    lookup(known, name, by)
    context = names.walk_to_context(known.bindings.get, names.split(name))
    asked = names.canonical(name)
    entries = known.children.get(context.path, ())
    listed = ((entry.leaf, entry) for entry in entries)
    return sorted(
        (pair for pair in listed if may_see(known, by, names.join([pair[0]], asked))),
        key=lambda pair: pair[0],
    )


def describe(known: Catalog, entry: names.Entry, request: HttpRequest) -> dict[str, Any]:
    """An entry as a client builds its object from it. It holds no secrets."""
    if entry.type == "connection_factory":
        factory = ConnectionFactory(**known.factories[entry.target])
        settings = addresses.describe(factory, addresses.Origin.of(request))
        return {"type": entry.type, "name": factory.name, **settings}
    if entry.type == "link":
        return {"type": entry.type, "name": entry.path, "target": entry.target}
    name = entry.path if entry.type == "context" else known.by_uid[entry.target].name
    return {"type": entry.type, "name": name}


def recent(name: str, by: Principal, limit: int) -> list[Lookup]:
    """Who has used a name, a name below it, or a link that leads by it; the latest first."""
    known, path = current_catalog(), names.canonical(name)
    known.require(by, Right.LOOKUP, name)
    return shown_to(known, by, through(known, {path})[:limit])


def shown_to(known: Catalog, by: Principal, uses: Iterable[Lookup]) -> list[Lookup]:
    """Without the names that the caller may not see."""
    shown = list(uses)
    for use in shown:
        use.path = use.path if may_see(known, by, use.path) else ""
    return shown


def through(known: Catalog, paths: Collection[str]) -> QuerySet[Lookup]:
    used = Lookup.objects.order_by().values_list("path", flat=True).distinct()
    reaching = [
        each for each in used if each in paths or any(p in paths for p in passes(known, each))
    ]
    return Lookup.objects.filter(path__in=reaching[:_MOST_PATHS])


def passes(known: Catalog, name: str) -> list[str]:
    """The path of each binding that a lookup of `name` comes by, as far as it gets."""
    passed: list[str] = []

    def read(path: str) -> names.Entry | None:
        passed.append(path)
        return known.bindings.get(path)

    with suppress(NamingError):
        names.walk(read, names.split(name))
    return passed


def may_see(known: Catalog, by: Principal, path: str) -> bool:
    """A context is visible if anything in it is, so that the tree can be walked down to that."""
    if not path or known.permits_on_name(by, Right.LOOKUP, path):
        return True
    blocking.ahead()
    return any(may_see(known, by, child.path) for child in known.children.get(path, ()))


def _near(known: Catalog, by: Principal, path: str) -> list[str]:
    """Names that the caller may see and might have meant (NAME-2a)."""
    blocking.ahead()
    wanted = path.lower()
    leaf, letters = wanted.rpartition("/")[2], set(wanted)
    allowance = known.allowance(by)
    # Among very many, only the neighbours in sorted order are compared.
    place = bisect.bisect(known.paths, path)
    nearby = known.paths[max(place - _MOST_NEARBY, 0) : place + _MOST_NEARBY]
    visible = [p for p in nearby if p != path and allowance.on_bound_name(Right.LOOKUP, p)]
    elsewhere = sorted(p for p in visible if p.lower().rpartition("/")[2] == leaf)
    # difflib is slow, so it sees only the likeliest.
    visible.sort(key=lambda p: abs(len(p) - len(path)) + len(letters ^ set(p.lower())))
    spellings = {p.lower(): p for p in visible[:_MOST_COMPARED]}
    close = [spellings[p] for p in difflib.get_close_matches(wanted, spellings, cutoff=0.8)]
    return list(dict.fromkeys(elsewhere + close))[:3]
