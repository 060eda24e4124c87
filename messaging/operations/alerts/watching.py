"""Fires an alert when its trouble begins, and resolves it when that ends."""

import logging
from datetime import UTC, datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from messaging.models import Alert, Job, Notification, Progress, Silence
from messaging.operations.alerts import matching, troubles
from messaging.operations.alerts.troubles import Trouble
from messaging.operations.callers import Caller
from messaging.operations.observe.figures import BROKER, Figures
from registry.catalog import Catalog
from registry.models import Notifier
from registry.rights import SYSTEM

logger = logging.getLogger("waypost.alerts")

KEPT = timedelta(days=90)

_REMEMBERED = ("acknowledged", "stalled_ms", "dead", "dead_ms")


def look(measured: list[Figures], at_ms: int) -> None:
    """`measured` has every destination and named subscription."""
    caller = Caller.now(SYSTEM)
    earlier = Progress.objects.in_bulk()
    last_look = earlier.pop(BROKER, None)
    progress = {}
    for found in measured:
        last = earlier.get(key := found.backlog.key) or Progress(key=key)
        now = troubles.advanced(last, found, at_ms, is_first_look=not last_look)
        progress[key] = last if found.is_away else now
    firing = set(Alert.objects.filter(resolved_at=None).values_list("kind", "key"))
    search = troubles.Search(caller, firing, at_ms)
    found_now = [*search.in_backlogs(measured, progress), *search.in_quotas(), *search.in_storage()]
    found_now += search.in_bridges()
    with transaction.atomic():
        # Of two looks at once, only the first to get here counts.
        own, _ = Progress.objects.select_for_update().get_or_create(key=BROKER)
        if own.stalled_ms != (last_look.stalled_ms if last_look else 0):
            return
        progress[BROKER] = Progress(key=BROKER, stalled_ms=max(at_ms, own.stalled_ms + 1))
        _remember(earlier, progress)
        _follow(caller.catalog, found_now, datetime.fromtimestamp(at_ms / 1000, UTC))
        _notify_of_firing(caller.catalog)


def _remember(earlier: dict[str, Progress], progress: dict[str, Progress]) -> None:
    def values(row: Progress) -> list[int]:
        return [getattr(row, name) for name in _REMEMBERED]

    changed = [
        p for key, p in progress.items() if values(p) != values(earlier.get(key) or Progress())
    ]
    Progress.objects.bulk_create(
        changed, 500, update_conflicts=True, unique_fields=["key"], update_fields=_REMEMBERED
    )
    # A deleted one's row stays for a while, so that an undo does not make old dead letters new.
    for key in earlier.keys() - progress.keys():
        if not Job.objects.filter(backlog=key).exists():
            Progress.objects.filter(key=key).delete()


def _follow(known: Catalog, found: list[Trouble], at: datetime) -> None:
    firing = {(alert.kind, alert.key): alert for alert in Alert.objects.filter(resolved_at=None)}
    for trouble in found:
        alert = firing.pop((trouble.kind, trouble.key), None)
        definition = trouble.backlog.definition if trouble.backlog else None
        now: dict[str, Any] = {
            "text": trouble.text.replace("\0", "") or (alert.text if alert else ""),
            "destination": definition.name if definition else "",
            "destination_uid": definition.uid if definition else "",
            "team_id": trouble.team_id,
        }
        if alert is None:
            alert = Alert.objects.create(kind=trouble.kind, key=trouble.key, fired_at=at, **now)
            logger.warning("%s", alert.text, extra={"action": "alert.fired", "kind": alert.kind})
        elif any(getattr(alert, name) != value for name, value in now.items()):
            Alert.objects.filter(pk=alert.pk).update(**now)
    for alert in firing.values():
        alert.resolved_at = at
        alert.save(update_fields=["resolved_at"])
        logger.info(
            "Resolved: %s", alert.text, extra={"action": "alert.resolved", "kind": alert.kind}
        )
        # Whoever was told that it fired hears that it is over, silenced or not.
        for told in alert.notifications.all():
            _notification(known, alert, told.notifier_id, "resolved").save()


def _notify_of_firing(known: Catalog) -> None:
    """Also of older ones, whose silence has ended or whose notifier is new."""
    if not (notifiers := list(Notifier.objects.exclude(url=""))):
        return
    silences = list(Silence.objects.filter(until__gt=timezone.now()))
    told = set(
        Notification.objects.filter(alert__resolved_at=None).values_list("alert", "notifier")
    )
    Notification.objects.bulk_create(
        _notification(known, alert, notifier.pk, "firing")
        for alert in Alert.objects.filter(resolved_at=None).order_by("id")
        for notifier in notifiers
        if (alert.pk, notifier.pk) not in told
        and any(matching.is_matched(known, alert, pattern) for pattern in notifier.match)
        and not matching.silence_of(known, alert, silences)
    )


def describe(known: Catalog, alert: Alert) -> dict[str, Any]:
    """As a webhook and the API give it."""
    team = known.teams.get(alert.team_id or 0)
    return {
        "id": alert.pk,
        "kind": alert.kind,
        "destination": matching.name_of(known, alert),
        "team": team.name if team else "",
        "text": alert.text,
        "fired_at": _spelt(alert.fired_at),
        "resolved_at": alert.resolved_at and _spelt(alert.resolved_at),
    }


def _spelt(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S}Z"


def _notification(known: Catalog, alert: Alert, notifier_id: int, event: str) -> Notification:
    data = describe(known, alert)
    if settings.WAYPOST_PUBLIC_URL:
        data["url"] = f"{settings.WAYPOST_PUBLIC_URL}/alerts/"
    payload = {
        "type": f"alert.{event}",
        "timestamp": data["resolved_at"] or data["fired_at"],
        "data": data,
    }
    return Notification(
        notifier_id=notifier_id, alert=alert, event=event, payload=payload, due_at=timezone.now()
    )


def forget_old() -> None:
    now = timezone.now()
    Alert.objects.filter(resolved_at__lt=now - KEPT).delete()
    Notification.objects.filter(alert=None, created_at__lt=now - KEPT).delete()
    Silence.objects.filter(until__lt=now).delete()
