"""Creating, changing and deleting queues and topics, with the rights that each takes."""

from collections.abc import Iterable
from typing import Any

from registry import catalog, changes, naming, patterns
from registry.catalog import Catalog, refusal
from registry.definitions import Definition, Kind, Principal, Right
from registry.models import Destination
from registry.models.destinations import MODELS
from waypost.errors import IllegalState, InvalidDestination


def get(kind: str, name: str, by: Principal) -> Destination:
    """One destination's row, for someone who may see it."""
    known = catalog.current()
    definition = (known.queues if kind == "queue" else known.topics).get(name)
    if not known.sees(by, definition or Definition("", "queue", name)):
        raise refusal(by, Right.LOOKUP, name)
    found = definition and MODELS[kind].objects.filter(uid=definition.uid).first()
    if not found:
        raise InvalidDestination(f"There is no {kind} named {name!r}.")
    return found


def visible(kind: str, by: Principal) -> list[Destination]:
    known = catalog.current()
    return [each for each in MODELS[kind].objects.all() if known.sees(by, each.definition())]


def save(destination: Destination, by: Principal, *, bind: Iterable[str] | None = None) -> None:
    """Create or change a destination, and bind it to the names in `bind`, or do none of it.

    Without `bind`, a new one is bound under its physical name if that is free.
    Raises ValidationError for bad settings and JMSSecurity for a missing right.
    """
    with changes.editing(by) as known:
        stored = Destination.objects.filter(uid=destination.uid).first()
        if stored:
            known.require(by, Right.CONFIGURE, stored.name)
        if not stored or stored.name != destination.name:
            known.require(by, Right.CREATE, destination.name)
        destination.save()
        before, after = stored.definition() if stored else None, destination.definition()
        _require_routes(known, by, before, after)
        if before and before.name != after.name:
            _refuse_broken_routes(known, before)
        if bind is None and not stored:
            naming.bind_if_free(destination.name, destination, by)
        for name in bind or ():
            naming.bind(name, destination, by, parents=True)


def ensure(kind: Kind, name: str, by: Principal, **settings: Any) -> None:
    """Create a destination that a client or the broker has named, unless it exists (NAME-14)."""
    patterns.check_physical_name(name)
    with changes.editing(by) as known:
        if Destination.objects.filter(kind=kind, name=name).exists():
            return
        if not known.permits(by, Right.CREATE, name):
            raise InvalidDestination(
                f"There is no {kind} named {name!r}, and user {by.name!r} lacks the right to "
                "create it."
            )
        save(MODELS[kind](name=name, **settings), by)


def set_paused(definition: Definition, paused: bool, by: Principal) -> None:
    """Pause or resume (EXT-22). It is a repair, so that right is enough, as is configure."""
    with changes.editing(by) as known:
        if not known.permits(by, Right.CONFIGURE, definition.name):
            known.require(by, Right.REPAIR, definition.name)
        for destination in Destination.objects.filter(uid=definition.uid):
            destination.paused = paused
            destination.save()


def delete(destination: Destination, by: Principal, *, force: bool = False) -> None:
    """Delete a destination and its names. If it holds messages: IllegalState, unless forced."""
    with changes.editing(by) as known:
        require_deletion(known, by, destination.name, force)
        destination.force_delete = force
        destination.delete()


def require_deletion(known: Catalog, by: Principal, name: str, force: bool) -> None:
    known.require(by, Right.CONFIGURE, name)
    if force:
        known.require(by, Right.REPAIR, name)


def _routes(definition: Definition) -> set[tuple[str, str, object]]:
    """Each way that messages leave or reach a destination unaided: source, target, setting."""
    name = definition.name
    routes: set[tuple[str, str, object]] = {(name, to.name, to) for to in definition.forward_to}
    routes |= {(feed.name, name, feed) for feed in definition.subscribes_to}
    for setting in ("dead_letter_queue", "expiry_queue"):
        if target := getattr(definition, setting):
            routes.add((name, target, setting))
    if definition.kind == "queue" and (topic := patterns.virtual_topic_of(name)):
        routes.add((topic, name, "virtual topic"))
    return routes


def _require_routes(
    known: Catalog, by: Principal, before: Definition | None, after: Definition
) -> None:
    """Whoever sets up a route must be able to do by hand what it does."""
    added = _routes(after) - (_routes(before) if before else set())
    if before and before.name != after.name:
        added.add((before.name, after.name, "rename"))  # it moves messages under other rights
    for source, target, _ in added:
        known.require(by, Right.CONSUME, source)
        known.require(by, Right.SEND, target)


def _refuse_broken_routes(known: Catalog, renamed: Definition) -> None:
    for other in known.by_uid.values():
        ends = {(route.kind, route.name) for route in (*other.forward_to, *other.subscribes_to)}
        ends |= {("queue", other.dead_letter_queue), ("queue", other.expiry_queue)}
        if (renamed.kind, renamed.name) in ends:
            raise IllegalState(
                f"The settings of {other.kind} {other.name!r} name {renamed.name!r}. "
                "Change them before renaming it."
            )
