"""Alerts and silences, as one caller may see and set them."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db import transaction
from django.utils import timezone

from messaging.models import Alert, Silence
from messaging.operations.alerts import matching
from messaging.operations.callers import Caller
from registry import access, audit, patterns
from registry.definitions import Right, TeamDefinition
from registry.models.base import clean_patterns
from waypost.errors import IllegalArgument, NameNotFound

_NAMELESS = (Alert.Kind.STORAGE, Alert.Kind.BRIDGE)
_PLATFORMS = (Alert.Kind.QUOTA, *_NAMELESS)  # which no team may hide from its operators


@dataclass(frozen=True)
class Shown:
    alert: Alert
    name: str  # of its destination, now
    silence: Silence | None
    is_there: bool  # whether its backlog is, as far as is known without asking the store


def alerts(
    caller: Caller, *, resolved: bool = False, team: TeamDefinition | None = None, before: int = 0
) -> Iterator[Shown]:
    """Those that fire, or else the history. The newest comes first."""
    rows = Alert.objects.filter(resolved_at__isnull=not resolved)
    rows = rows.filter(team_id=team.id) if team else rows
    active, known = [] if resolved else _active(), caller.catalog
    for alert in (rows.filter(pk__lt=before) if before else rows).iterator(200):
        if matching.is_visible(caller, alert):
            silence = matching.silence_of(known, alert, active)
            is_there = alert.key in known.by_uid or bool(alert.destination and not resolved)
            yield Shown(alert, matching.name_of(known, alert), silence, is_there)


def silences(caller: Caller) -> list[Silence]:
    """Those in force that may reach a name on which the caller has a right."""
    allowance = caller.catalog.allowance(caller.principal)
    return [each for each in _active() if allowance.overlaps(each.pattern)]


def _active() -> list[Silence]:
    return list(Silence.objects.filter(until__gt=timezone.now()))


def pattern_for(caller: Caller, shown: Shown) -> str:
    """The narrowest that silences an alert."""
    team = caller.catalog.teams.get(shown.alert.team_id or 0)
    return shown.name or (team.owns[0] if team and team.owns else patterns.EVERYTHING)


def may_silence(caller: Caller, pattern: str, kind: str) -> bool:
    if kind in _PLATFORMS or pattern == patterns.EVERYTHING:
        return caller.is_operator
    return caller.may(Right.REPAIR, pattern)


def _require_silencing(caller: Caller, pattern: str, kind: str) -> None:
    if not may_silence(caller, pattern, kind):
        caller.require(Right.REPAIR, pattern)
        caller.require_operator()


def silence(caller: Caller, pattern: str, span: str, kind: str = "", reason: str = "") -> Silence:
    _require_silencing(caller, pattern, kind)
    if not any(pattern in each for each in (caller.catalog.queues, caller.catalog.topics)):
        clean_patterns("pattern", [pattern])
    if kind in _NAMELESS and pattern != patterns.EVERYTHING:
        raise IllegalArgument(f"A {kind} alert belongs to no name. Silence it with the pattern >.")
    until, by = access.expiry_in(span), caller.principal
    row = Silence(pattern=pattern, kind=kind, until=until, reason=reason, actor=by.name)
    row.full_clean()
    with transaction.atomic():
        row.save()
        audit.record(
            by, "silence", kind="alerts", name=pattern, of=kind, lasting=span, reason=reason
        )
    return row


def unsilence(caller: Caller, number: int) -> None:
    row = next((each for each in silences(caller) if each.pk == number), None)
    if row is None:
        raise NameNotFound(f"No silence {number} that you may see is in force.")
    _require_silencing(caller, row.pattern, row.kind)
    with transaction.atomic():
        row.delete()
        audit.record(caller.principal, "end silence", kind="alerts", name=row.pattern, of=row.kind)
