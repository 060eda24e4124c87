"""What a rename, rebind, unbind or deletion would reach, as far as the caller may see it."""

from collections.abc import Collection
from dataclasses import dataclass, field

from messaging.operations import backlogs
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.observe import broker
from registry import impact, lookups, names
from registry.models import Lookup

_MOST_USES = 20


@dataclass
class Reach:
    links: list[names.Entry] = field(default_factory=list)
    routes: list[impact.Dependent] = field(default_factory=list)
    subscriptions: list[Backlog] = field(default_factory=list)
    consumers: list[broker.Consumer] = field(default_factory=list)
    uses: list[Lookup] = field(default_factory=list)  # lookups, and sends and consumers by name
    hidden: int = 0  # links and routes that the caller may not see

    def __bool__(self) -> bool:
        return any(vars(self).values())


def of_paths(caller: Caller, paths: Collection[str]) -> Reach:
    """Of bound names, with all that is below them."""
    known, by = caller.catalog, caller.principal
    links = impact.links_through(known, paths)
    found = Reach([link for link in links if lookups.may_see(known, by, link.path)])
    found.hidden = len(links) - len(found.links)
    found.uses = lookups.shown_to(known, by, lookups.through(known, paths)[:_MOST_USES])
    return found


def of_name(caller: Caller, path: str) -> Reach:
    known, found = caller.catalog, of_paths(caller, {path})
    found.subscriptions = [
        each
        for each in backlogs.subscriptions(caller.unfocused)
        if each.subscription and path in lookups.passes(known, each.subscription.bound_name)
    ]
    held = (e for p, e in known.bindings.items() if p == path or p.startswith(f"{path}/"))
    destinations = [Backlog(known.by_uid[e.target]) for e in held if e.type in ("queue", "topic")]
    for each in destinations[:_MOST_USES]:
        found.consumers += broker.consumers(each) if each.is_visible(caller) else ()
    return found


def of_backlog(caller: Caller, backlog: Backlog) -> Reach:
    if backlog.subscription:
        return Reach(consumers=broker.consumers(backlog))
    known, definition = caller.catalog, backlog.definition
    found = of_paths(caller, known.bound_names.get(definition.uid, ()))
    routes = list(impact.routes_reaching(known, definition))
    found.routes = [route for route in routes if Backlog(route.definition).is_visible(caller)]
    found.hidden += len(routes) - len(found.routes)
    found.consumers = broker.consumers(backlog)
    if backlog.kind == "topic":
        found.subscriptions = backlogs.subscriptions(caller, definition)
    return found
