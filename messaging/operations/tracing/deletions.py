"""Deleted destinations and subscriptions, from SQL.

The store has no event for one, because its messages stay there while it can be undone.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from messaging.hosting import records
from messaging.model import lanes
from messaging.models import Job
from registry.models import AuditEntry


@dataclass(frozen=True)
class Deletion:
    at: datetime
    user: str
    name: str
    topic: str  # of a subscription
    undone_at: datetime | None
    undone_by: str


def of(its_lanes: Collection[str]) -> dict[str, list[Deletion]]:
    """By lane, oldest first."""
    keys = {key for lane in its_lanes if lane for key in (lane, lanes.uid(lane))}
    actions = records.DESTINATION_DELETION, records.SUBSCRIPTION_DELETION
    listed = Job.objects.filter(action__in=actions).defer("selection", "pending").order_by("id")
    jobs = [job for job in listed if job.backlog in keys]
    entries = AuditEntry.objects.filter(action="undo delete", uid__in={j.backlog for j in jobs})
    undone = {entry.detail["job"]: (entry.at, entry.actor) for entry in entries}
    found = defaultdict(list)
    for job in jobs:
        undoing = undone.get(job.pk, (None, ""))
        found[job.lane].append(
            Deletion(job.created_at, job.actor, job.subject, job.target, *undoing)
        )
    return dict(found)
