"""Creating, changing and deleting queues and topics, with the rights that each takes."""

import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from django.db import transaction

from registry import audit, changes, hooks, naming, patterns, quotas
from registry.catalog import Catalog, refusal
from registry.definitions import COMPANIONS, Definition, Kind, Principal, Right, Route, placed
from registry.inheritance import SETTINGS
from registry.loading import current_catalog
from registry.models import Destination, FormerName
from registry.models.base import new_uid
from registry.models.destinations import MODELS
from registry.rights import SYSTEM
from waypost.errors import (
    IllegalArgument,
    IllegalState,
    InvalidDestination,
    JMSSecurity,
    NamingError,
    UnsupportedOperation,
)

# ActiveMQ serves or fills these by itself. Made at first use, they would only stay silent.
_ACTIVEMQS_OWN = {
    r"ActiveMQ\.(Advisory|Statistics|Scheduler|Agent)\b": "Waypost stores no messages there.",
    r"ActiveMQ\.DLQ\b": "Dead letters go to DLQ.<name>. For one queue of them all, create it and "
    "name it as dead_letter_queue in a policy.",
    r"(Consumer\.[^.]+\.)?VirtualTopic\.Mirror\.": "Waypost has no mirrored queues. Set the "
    "queue's forward_to to itself and a topic.",
}


def get(kind: str, name: str, by: Principal) -> Destination:
    """One destination's row, for someone who may see it."""
    known = current_catalog()
    definition = (known.queues if kind == "queue" else known.topics).get(name)
    if not known.sees(by, definition or Definition("", MODELS[kind].KIND, name)):
        raise refusal(by, Right.LOOKUP, name)
    found = definition and MODELS[kind].objects.filter(uid=definition.uid).first()
    if not found:
        renamed = known.find(kind, name)
        now = f" It is now {renamed.name!r}." if renamed and known.sees(by, renamed) else ""
        raise InvalidDestination(f"There is no {kind} named {name!r}.{now}")
    return found


def visible(kind: str, by: Principal) -> list[Destination]:
    known = current_catalog()
    return [each for each in MODELS[kind].objects.all() if known.sees(by, each.definition())]


def save(
    destination: Destination,
    by: Principal,
    *,
    bind: Iterable[str] | None = None,
    former_names: Iterable[str] | None = None,
) -> None:
    """Create or change a destination, and bind it to the names in `bind`, or do none of it.

    Without `bind`, a new one is bound under its physical name if that is free. With
    `former_names`, those of its former names that are not listed are freed.
    Raises ValidationError for bad settings and JMSSecurity for a missing right.
    """
    with changes.editing(by) as known:
        stored = Destination.objects.filter(uid=destination.uid).first()
        require_saving(known, by, stored, destination)
        # A rename may fill these in, with the queues that the destination was using anyway.
        left_empty: Any = {name: "" for name in COMPANIONS if not getattr(destination, name)}
        destination.save()
        asked = replace(destination.definition(), **left_empty)
        require_routes(known, by, stored.definition() if stored else None, asked)
        if by is not SYSTEM:
            quotas.require_room(known)
        if former_names is not None:
            _keep_former_names(destination, set(former_names))
        if bind is None and not stored:
            naming.bind_if_free(destination.name, destination, by)
        for name in bind or ():
            naming.bind(name, destination, by, parents=True)


def require_saving(
    known: Catalog, by: Principal, stored: Destination | None, destination: Destination
) -> None:
    if stored:
        known.require(by, Right.CONFIGURE, stored.name)
    if not stored or stored.name != destination.name:
        _require_name(known, by, destination)


def _require_name(known: Catalog, by: Principal, destination: Destination) -> None:
    """Taking another destination's former name takes that destination's clients with it."""
    known.require(by, Right.CREATE, destination.name, destination.kind)
    holder = known.by_uid.get(known.former_names.get((destination.kind, destination.name), ""))
    if holder and not known.permits(by, Right.CONFIGURE, holder.name):
        raise JMSSecurity(
            f"The name {destination.name!r} still leads to the {holder.kind} that was renamed from "
            "it. Someone who may configure that one can free it."
        )


def _keep_former_names(destination: Destination, kept: set[str]) -> None:
    held = list(destination.former_names.all())
    if unknown := kept - {former.name for former in held}:
        raise IllegalArgument(
            f"{min(unknown)!r} is not one of its former names. Only a rename adds to them."
        )
    for former in held:
        if former.name not in kept:
            free(former)


def free_name(destination: Destination, name: str, by: Principal) -> None:
    """Let one of a destination's former names lead nowhere, if it still leads there."""
    with changes.editing(by) as known:
        known.require(by, Right.CONFIGURE, destination.name)
        for former in destination.former_names.all():
            if former.name == name:
                free(former)


def free(former: FormerName) -> None:
    """As `free_name`, for a caller that has checked the right."""
    audit.record(changes.actor(), "free name", former.destination.definition(), freed=former.name)
    former.delete()


def ensure(kind: Kind, name: str, by: Principal) -> None:
    """Create a destination that a client has named, unless the name leads to one (NAME-14)."""
    patterns.check_physical_name(name)
    with changes.editing(by) as known:
        if known.find(kind, name):
            return
        is_wanted = name in known.burial_queues or (by is SYSTEM and ".DLQ" in name)
        for pattern, advice in _ACTIVEMQS_OWN.items():
            if re.match(pattern, name) and not is_wanted:
                raise UnsupportedOperation(f"There is no {kind} named {name!r}. {advice}")
        if not known.permits(by, Right.CREATE, name, kind):
            raise InvalidDestination(
                f"There is no {kind} named {name!r}, and user {by.name!r} lacks the right to "
                "create it."
            )
        save(MODELS[kind](name=name), by)


def ensure_companion(name: str, place: int, **settings: Any) -> None:
    """Create a dead-letter or expiry queue for the broker, unless a queue has that very name."""
    patterns.check_physical_name(name)
    with changes.editing(SYSTEM) as known:
        if name not in known.queues:
            save(MODELS["queue"](uid=placed(new_uid(), place), name=name, **settings), SYSTEM)


def set_paused(definition: Definition, paused: bool, by: Principal) -> None:
    """Pause or resume (EXT-22). It is a repair, so that right is enough, as is configure."""
    with changes.editing(by) as known:
        if not known.permits(by, Right.CONFIGURE, definition.name):
            known.require(by, Right.REPAIR, definition.name)
        for destination in Destination.objects.filter(uid=definition.uid):
            destination.choose("paused", paused, known.policies)
            destination.save()


def delete(destination: Destination, by: Principal, *, messages: int | None = 0) -> None:
    """Delete a destination and its names. Raises IllegalState if it holds more than `messages`.

    With None it may hold any number.
    """
    with changes.editing(by) as known:
        require_deletion(known, by, destination.name, with_messages=messages != 0)
        [destination.messages_going] = hooks.guarded([(destination.definition(), messages)])
        destination.delete()


def destroy(uid: str, by: Principal) -> None:
    """For a client's call. Only with the right to repair do messages go with it."""
    with changes.editing(by) as known:
        for destination in Destination.objects.filter(uid=uid):
            may_repair = known.permits(by, Right.REPAIR, destination.name)
            delete(destination, by, messages=None if may_repair else 0)


def require_deletion(known: Catalog, by: Principal, name: str, *, with_messages: bool) -> None:
    known.require(by, Right.CONFIGURE, name)
    if with_messages:
        known.require(by, Right.REPAIR, name)


def snapshot(destination: Destination) -> dict[str, Any]:
    """All that `restore` needs, as JSON."""
    columns = ("uid", "kind", "name", "description", "pinned", *SETTINGS[destination.kind])
    return {
        "row": {column: getattr(destination, column) for column in columns},
        "names": [binding.path for binding in destination.bindings.all()],
        "former_names": [former.name for former in destination.former_names.all()],
    }


def restore(deleted: dict[str, Any], by: Principal) -> Destination:
    """Make a deleted destination again under its own uid, which gives it its messages back.

    If its name has been taken since, as a client's first use may do, it gets `<name>.restored`.
    Its other names come back where they are still free.
    """
    destination = MODELS[deleted["row"]["kind"]](**deleted["row"])
    kind, name, before = destination.kind, destination.name, destination.definition()
    with changes.editing(by) as known:
        known.require(by, Right.CONFIGURE, name)
        if known.find(kind, name):
            stem = name[: patterns.MAX_NAME_LENGTH - 20]
            spares = (f"{stem}.restored{n if n > 1 else ''}" for n in itertools.count(1))
            destination.name = next(spare for spare in spares if not known.find(kind, spare))
            _require_name(known, by, destination)
        destination.save()
        require_routes(known, by, before, destination.definition())
        quotas.require_room(known)
        for former in deleted["former_names"]:
            if not known.find(kind, former):
                FormerName.objects.create(destination=destination, kind=kind, name=former)
        for path in deleted["names"]:
            with suppress(NamingError), transaction.atomic():
                naming.bind_again(path, destination, by)
    return destination


def _routes(definition: Definition) -> set[tuple[Kind, str, str, Any]]:
    """Each way that messages leave or reach a destination unaided.

    A route is its source's kind and name, its target's name, and the setting that makes it.
    """
    kind, name = definition.kind, definition.name
    routes: set[tuple[Kind, str, str, Any]] = set()
    routes |= {(kind, name, to.name, to) for to in definition.forward_to}
    routes |= {("topic", feed.name, name, feed) for feed in definition.subscribes_to}
    for setting in COMPANIONS:
        if target := getattr(definition, setting):
            routes.add((kind, name, target, setting))
    if kind == "queue" and (topic := patterns.virtual_topic_of(name)):
        routes.add(("topic", topic, name, "virtual topic"))
    return routes


def require_routes(
    known: Catalog, by: Principal, before: Definition | None, after: Definition
) -> None:
    """Whoever sets up a route must be able to do by hand what it does."""
    added = _routes(after) - (_routes(before) if before else set())
    if before and before.name != after.name:
        added.add((before.kind, before.name, after.name, "rename"))  # to other rights
        if fed := _queues_fed_by(known, before):
            known.require(by, Right.CONSUME, after.name)
        for target in {*fed, *(route.name for route in after.forward_to)} - {before.name}:
            _refuse_leak(known, before.kind, before.name, after.name, target)
    for kind, source, target, setting in added:
        known.require(by, Right.CONSUME, source, kind)
        is_forwarded = isinstance(setting, Route) and setting in after.forward_to
        target_kind = kind if setting == "rename" else "queue"
        known.require(by, Right.SEND, target, setting.kind if is_forwarded else target_kind)
        for renamed in known.renamed_out_of(kind, source):
            may_read = known.permits(by, Right.CONSUME, renamed.name, kind)
            if renamed.uid != after.uid and not may_read:
                raise JMSSecurity(
                    f"{source!r} also reaches a {kind} that has been renamed, and user "
                    f"{by.name!r} lacks the consume right on its new name."
                )


def _queues_fed_by(known: Catalog, source: Definition) -> set[str]:
    if source.kind != "topic":
        return set()
    routes = (route for queue in known.queues.values() for route in _routes(queue))
    return {
        target
        for kind, pattern, target, _ in routes
        if kind == "topic" and known.matches(pattern, source)
    }


def _refuse_leak(known: Catalog, kind: str, old_name: str, new_name: str, target: str) -> None:
    """Routes follow a rename, so one must not undo what the new name's rights take away."""
    for account in known.accounts.values():
        may = partial(known.allows, account.allowance)
        is_shut_out = may(Right.CONSUME, old_name, kind) and not may(Right.CONSUME, new_name, kind)
        reads = (may(r, target, its) for r in (Right.CONSUME, Right.BROWSE) for its in MODELS)
        if account.principal.user_id is not None and is_shut_out and any(reads):
            raise IllegalState(
                f"Messages of {old_name!r} are routed to {target!r}, where a user who may not "
                f"consume {new_name!r} could go on reading them. Remove that route first, or "
                "grant the right."
            )
