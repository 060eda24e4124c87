"""What SQL is told when a destination or a subscription ends, so that it is seen and can be undone.

A deletion is recorded as a finished job. `messaging.operations.repair.deletions` undoes it.
"""

import json
import logging
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from messaging.model import lanes, limits
from messaging.model.entries import SubscriptionEntry
from messaging.models import Job
from registry import audit, changes, hooks
from registry.definitions import Definition, Principal
from registry.models import AuditEntry, Registry

logger = logging.getLogger(__name__)

DESTINATION_DELETION, SUBSCRIPTION_DELETION = "delete_destination", "delete_subscription"


def destination_deleted(deletion: hooks.Deletion) -> None:
    gone = deletion.definition
    _record_deletion(
        DESTINATION_DELETION, deletion.by, deletion.messages, deletion.snapshot,
        backlog=gone.uid, lane=lanes.of_destination(gone), subject=gone.name,
    )  # fmt: skip


def subscription_retired(entry: SubscriptionEntry, topic: Definition, messages: int) -> None:
    """Safe to repeat: any node may be finishing what another began."""
    assert entry.retired is not None
    by, at_ms = entry.retired.by, entry.retired.at_ms
    title = ":".join(filter(None, (entry.client_id, entry.name))).replace("\0", "")
    action = "delete subscription" if entry.is_deleted else "set aside"
    with transaction.atomic():
        Registry.objects.select_for_update().first()
        earlier = AuditEntry.objects.filter(uid=topic.uid or entry.id, action=action)
        if earlier.filter(detail__subscription=entry.id, detail__at_ms=at_ms).exists():
            return
        audit.record(
            by, action, topic if topic.uid else None, kind="subscription", name=title, uid=entry.id,
            of=title, subscription=entry.id, messages=messages, at_ms=at_ms,
        )  # fmt: skip
        if entry.is_deleted:
            _record_deletion(
                SUBSCRIPTION_DELETION, by, messages, {},
                backlog=entry.id, lane=entry.id, subject=title, target=topic.name or ">",
            )  # fmt: skip
    if not entry.is_deleted:
        logger.warning(
            "The subscription %s was replaced. Its %s messages are set aside as subscription://%s.",
            title, messages, entry.id, extra={"action": "subscription.set_aside"},
        )  # fmt: skip


def _record_deletion(
    action: str, by: Principal, messages: int, snapshot: dict[str, Any], **subject: str
) -> None:
    job = Job(
        action=action,
        selection=json.dumps(snapshot),
        status=Job.Status.DONE,
        total=messages,
        examined=messages,
        changed=messages,
        undo_until=timezone.now() + timedelta(milliseconds=limits.UNDO_MS),
        actor=by.name,
        actor_id=by.user_id,
        credential=by.credential,
        **subject,
    )
    changes.log(job)
