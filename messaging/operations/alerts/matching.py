"""Whom an alert concerns: which notifiers, which silences, and who may see it."""

from collections.abc import Iterable

from messaging.models import Alert, Silence
from messaging.operations.callers import Caller
from registry import patterns
from registry.catalog import Catalog
from registry.definitions import Definition, served_by


def name_of(known: Catalog, alert: Alert) -> str:
    """Its destination's present name, or the last one of a destination that is gone."""
    found = known.by_uid.get(alert.destination_uid)
    return found.name if found else alert.destination


def is_matched(known: Catalog, alert: Alert, pattern: str) -> bool:
    """A pattern also takes in its destinations' dead-letter queues, and a team's that it covers."""
    team = known.teams.get(alert.team_id or 0)
    # A team's quota, and its subscriptions to others' topics, go by the patterns that it owns.
    is_elsewhere = team and known.team_of(name_of(known, alert)) != team
    names = [*team.owns] if team and is_elsewhere else []
    if name := name_of(known, alert):
        names += [name, served_by(name)]
    return pattern == patterns.EVERYTHING or any(patterns.matches(pattern, each) for each in names)


def silence_of(known: Catalog, alert: Alert, silences: Iterable[Silence]) -> Silence | None:
    """One on a destination's name hides no alert of a quota, unless it names that kind."""
    name = name_of(known, alert)
    for silence in silences:
        if silence.kind == Alert.Kind.QUOTA == alert.kind:
            is_meant = is_matched(known, alert, silence.pattern)
        else:
            names = (name, served_by(name)) if name else (patterns.EVERYTHING,)
            is_meant = any(patterns.matches(silence.pattern, each) for each in names)
        if is_meant and silence.kind in ("", alert.kind):
            return silence
    return None


def is_visible(caller: Caller, alert: Alert) -> bool:
    known = caller.catalog
    if caller.sees_everything:
        return True
    if not alert.destination:
        return alert.team_id in known.roles(caller.principal)
    stand_in = Definition("", "queue", alert.destination)
    return known.sees(caller.principal, known.by_uid.get(alert.destination_uid, stand_in))
