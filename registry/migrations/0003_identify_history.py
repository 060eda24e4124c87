"""Gives existing audit entries their subjects' ids, and bounds the broker's own queues."""

from typing import Any

from django.conf import settings
from django.db import migrations

_KEPT_MESSAGES, _KEPT_BYTES = 10_000, 64 * 1024 * 1024


def identify_subjects(apps: Any, schema_editor: Any) -> None:
    """Walks each kind's log backwards from the present names, following renames where it can."""
    entries = apps.get_model("registry", "AuditEntry").objects
    for kind, model, column in (
        ("user", apps.get_model("auth", "User"), "username"),
        ("group", apps.get_model("auth", "Group"), "name"),
        ("connection_factory", apps.get_model("registry", "ConnectionFactory"), "name"),
    ):
        holders = {name: f"{kind}:{pk}" for name, pk in model.objects.values_list(column, "pk")}
        identified = []
        for entry in entries.filter(kind=kind).order_by("-id"):
            if entry.action == "delete":
                holders.pop(entry.name, None)  # Earlier ones are about the one that was deleted.
            if uid := holders.get(entry.name):
                entry.uid = uid
                identified.append(entry)
                if entry.action == "create" or "was" in entry.detail:
                    del holders[entry.name]
                if "was" in entry.detail:
                    holders[entry.detail["was"]] = uid
        entries.bulk_update(identified, ["uid"], batch_size=500)


def bound_own_queues(apps: Any, schema_editor: Any) -> None:
    """Only where the limits are still those that the broker gave the queue."""
    queues = apps.get_model("registry", "Destination").objects.filter(kind="queue", max_bytes=0)
    bounds = {"max_depth": _KEPT_MESSAGES, "max_bytes": _KEPT_BYTES, "when_full": "drop_oldest"}
    queues.filter(
        name__startswith="EXPIRED.", max_depth=_KEPT_MESSAGES, when_full="drop_oldest"
    ).update(**bounds)
    queues.filter(name="DLQ.temporary", max_depth=0).update(**bounds)


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0002_identities"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [migrations.RunPython(identify_subjects), migrations.RunPython(bound_own_queues)]
