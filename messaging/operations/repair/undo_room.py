"""Deleted messages do not count against a team's quota, so bringing them back takes room."""

from contextlib import suppress

from django.db.models import Sum

from messaging.hosting import runtime
from messaging.models import Job
from messaging.operations import backlogs
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from registry.definitions import TeamDefinition
from waypost.errors import InvalidDestination


def size_under_quota(caller: Caller, backlog: Backlog) -> int:
    """Its bytes, or 0 where no quota makes them matter."""
    team = backlog.team(caller.catalog)
    if not (team and team.max_bytes):
        return 0
    return runtime.run(lambda admin: admin.quotas.bytes_in(backlog.lane))


def require(caller: Caller, team: TeamDefinition | None, size: int) -> None:
    """An operator of the broker needs none."""
    if not (team and team.max_bytes and size) or caller.is_operator:
        return
    restoring = Job.objects.filter(action="restore", status=Job.Status.RUNNING).order_by()
    for key, coming in restoring.values_list("backlog").annotate(Sum("size")):
        with suppress(InvalidDestination):
            size += coming * (backlogs.by_key(caller, key).team(caller.catalog) == team)
    runtime.run(lambda admin: admin.quotas.require_room(team, size))
