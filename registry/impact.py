"""What depends on a destination or a name, and what a change has broken."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from registry import lookups, names, patterns
from registry.catalog import Catalog
from registry.definitions import COMPANIONS, Definition, Principal
from waypost.errors import NamingError

_MOST_NOTES = 20


@dataclass(frozen=True)
class Dependent:
    """A destination that has a route to or from another."""

    definition: Definition
    how: str  # completes "It ..."


def feeds_of(definition: Definition) -> list[str]:
    """The topics and wildcards whose messages a queue stores, by its settings or by its name."""
    virtual = patterns.virtual_topic_of(definition.name) if definition.kind == "queue" else None
    return [*([virtual] if virtual else []), *(route.name for route in definition.subscribes_to)]


def routes_reaching(known: Catalog, target: Definition) -> Iterator[Dependent]:
    for other in known.by_uid.values():
        if other.uid == target.uid:
            continue
        if any(known.find(route.kind, route.name) == target for route in other.forward_to):
            yield Dependent(other, "forwards to it")
        for setting, what in zip(COMPANIONS, ("dead letters", "expired messages"), strict=True):
            if target.kind == "queue" and other.companion(setting) == target.name:
                yield Dependent(other, f"puts its {what} in it")
        if target.kind == "topic" and any(known.matches(feed, target) for feed in feeds_of(other)):
            yield Dependent(other, "subscribes to it")


def links_through(known: Catalog, paths: Collection[str]) -> list[names.Entry]:
    """The links that lead to or through any of these names, from outside them."""
    return [
        entry
        for path, entry in sorted(known.bindings.items())
        if entry.type == "link"
        and not any(each in paths for each in _with_contexts(path))
        and any(each in paths for each in lookups.passes(known, path))
    ]


def _with_contexts(path: str) -> list[str]:
    parts = names.split(path)
    return [names.join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def is_broken(known: Catalog, link: names.Entry) -> bool:
    try:
        names.walk(known.bindings.get, names.split(link.path))
    except NamingError:
        return True
    return False


def missing_targets(known: Catalog, source: Definition, going: Collection[str] = ()) -> list[str]:
    """Where it forwards to nothing, so that sends to it fail."""
    found = ((route, known.find(route.kind, route.name)) for route in source.forward_to)
    return [
        f"{route.kind}://{route.name}"
        for route, target in found
        if (target is None or target.uid in going)
        and (route.kind, route.name) != (source.kind, source.name)
    ]


def newly_broken(
    before: Catalog, after: Catalog, going: Collection[str], by: Principal
) -> list[str]:
    """A sentence for each route and link that a change breaks. `going` counts as gone."""
    earlier = _faults(before, (), by)
    found = [text for key, text in _faults(after, going, by).items() if key not in earlier]
    more = len(found) - _MOST_NOTES
    return found[:_MOST_NOTES] + [f"{more:,} more routes or links will lead nowhere."] * (more > 0)


def _faults(known: Catalog, going: Collection[str], by: Principal) -> dict[object, str]:
    found: dict[object, str] = {}
    for each in known.by_uid.values():
        for target in () if each.uid in going else missing_targets(known, each, going):
            source = f"The {each.kind} {each.name!r}"
            found[each.uid, target] = (
                f"{source if known.sees(by, each) else 'A destination that you may not see'} "
                f"forwards to {target}, which will not exist. Sends to it will fail."
            )
    for path, entry in known.bindings.items():
        if entry.type == "link" and is_broken(known, entry):
            link = f"The link {path!r}" if lookups.may_see(known, by, path) else "Another's link"
            found[entry.id] = f"{link} will lead nowhere."
    return found
