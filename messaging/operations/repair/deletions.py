"""Deleting a subscription, and undoing the deletion of that or of a destination.

Either deletion is recorded as a finished job. Its messages stay in the store until the time to
undo it is over.
"""

import json

from django.utils import timezone

from messaging.engine.admin import Admin, check_deletion
from messaging.hosting import records, runtime
from messaging.model import lanes
from messaging.model.entries import SubscriptionEntry
from messaging.models import Job
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.observe import search
from messaging.operations.repair import undo_room
from registry import audit, changes, destinations
from registry.definitions import Definition, Right
from waypost.errors import IllegalArgument, IllegalState, WaypostError

ACTIONS = (records.DESTINATION_DELETION, records.SUBSCRIPTION_DELETION)


def depth_of(definition: Definition) -> int:
    """How many messages would go with a destination: those of a topic's subscriptions too."""
    return runtime.run(lambda admin: admin.deletions.depths([definition]))[0]


def delete_subscription(caller: Caller, backlog: Backlog, most: int | None = None) -> None:
    """Delete a subscription that has no consumer, unless it holds more than `most` messages."""
    backlog.require(caller, Right.REPAIR)
    if not backlog.subscription:
        raise IllegalArgument(f"{backlog.name} is a {backlog.kind}, not a subscription.")
    check_deletion(f'Subscription "{backlog.name}"', search.counts(backlog).depth, most)
    runtime.run(lambda admin: admin.retirements.delete(backlog.lane, "deleted", caller.principal))


def require_steering(caller: Caller, deletion: Job) -> None:
    """Undoing a deletion, or making it final, takes the rights that it took."""
    by = caller.principal

    async def on_subscription(admin: Admin) -> None:
        await admin.sync()
        if not (entry := admin.inspector.subscription(deletion.lane)):
            raise IllegalState("The subscription has been deleted for good.")
        is_own = entry.owner.user_id == by.user_id == deletion.actor_id
        await admin.require(by, Right.CONSUME if is_own else Right.REPAIR, entry)

    if deletion.action == records.SUBSCRIPTION_DELETION:
        runtime.run(on_subscription)
    else:
        with_messages = deletion.changed > 0
        destinations.require_deletion(
            caller.catalog, by, deletion.subject, with_messages=with_messages
        )


def undo(caller: Caller, deletion: Job) -> str:
    """Bring it back with its messages. Returns the name that it has now."""
    require_steering(caller, deletion)
    by, lane = caller.principal, deletion.lane
    if deletion.action == records.DESTINATION_DELETION:
        with changes.editing(by):
            _require_room(caller, deletion)
            _claim(deletion)
            restored = destinations.restore(json.loads(deletion.selection), by).definition()
            audit.record(by, "undo delete", restored, job=deletion.pk, messages=deletion.changed)
        runtime.run(lambda admin: admin.deletions.unseal(restored))
        return restored.name
    _require_room(caller, deletion)
    _claim(deletion)
    try:
        title = runtime.run(lambda admin: admin.retirements.restore(lane, by))
    except WaypostError:
        Job.objects.filter(pk=deletion.pk).update(undo_until=deletion.undo_until)
        raise
    _audit(caller, "undo delete", deletion)
    return title


def _require_room(caller: Caller, deletion: Job) -> None:
    async def read(admin: Admin) -> tuple[int, SubscriptionEntry | None]:
        size = await admin.quotas.bytes_in(deletion.lane, deletion.backlog)
        return size, admin.inspector.subscription(deletion.lane)

    if (known := caller.catalog).teams:
        size, entry = runtime.run(read)
        as_it_was = Backlog(Definition("", "queue", deletion.target or deletion.subject), entry)
        undo_room.require(caller, as_it_was.team(known), size)


def erase(caller: Caller, deletion: Job) -> None:
    """Give up the chance to undo it, and free its memory now."""
    require_steering(caller, deletion)
    _claim(deletion)
    _audit(caller, "delete for good", deletion)
    if deletion.action == records.SUBSCRIPTION_DELETION:
        runtime.run(lambda admin: admin.retirements.erase(deletion.lane))
    else:
        is_queue = lanes.is_queue(deletion.lane)
        runtime.run(lambda admin: admin.deletions.drop(deletion.backlog, is_queue=is_queue))


def kind_of(deletion: Job) -> str:
    if deletion.action == records.SUBSCRIPTION_DELETION:
        return "subscription"
    return "queue" if lanes.is_queue(deletion.lane) else "topic"


def _claim(deletion: Job) -> None:
    """Whoever comes second, with the opposite wish perhaps, finds nothing left to settle."""
    in_time = Job.objects.filter(pk=deletion.pk, undo_until__gt=timezone.now())
    if not in_time.update(undo_until=None):
        raise IllegalState("Nothing of this job is waiting to be restored or deleted for good.")


def _audit(caller: Caller, action: str, deletion: Job) -> None:
    audit.record(
        caller.principal, action, kind=kind_of(deletion), name=deletion.subject,
        uid=deletion.backlog, job=deletion.pk, messages=deletion.changed,
    )  # fmt: skip
