"""Gives each unfinished move or copy the id of the target that it names."""

from typing import Any

from django.db import migrations


def identify_targets(apps: Any, schema_editor: Any) -> None:
    destinations = apps.get_model("registry", "Destination").objects
    for job in apps.get_model("messaging", "Job").objects.filter(status="running"):
        kind, _, name = job.target.partition("://")
        if target := destinations.filter(kind=kind, name=name).first():
            job.target_uid = target.uid
            job.save(update_fields=["target_uid"])


class Migration(migrations.Migration):
    dependencies = [("messaging", "0002_identities"), ("registry", "0001_initial")]

    operations = [migrations.RunPython(identify_targets)]
