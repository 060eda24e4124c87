"""What follows a destination when it is renamed, so that it stays the same one (EXT-24)."""

from django.db.models import Q

from registry import patterns
from registry.definitions import COMPANIONS, Definition
from registry.models import Destination, FormerName, Policy
from waypost.errors import InvalidDestination


def follow(renamed: Destination, before: Definition) -> None:
    """Keep the old name leading to it, and keep every route and companion queue attached."""
    FormerName.objects.create(destination=renamed, kind=before.kind, name=before.name)
    for other in _with_routes():
        if other.definition() != _repointed(other, before, renamed.name).definition():
            other.save()
    for policy in Policy.objects.all():
        as_stored = policy.settings
        policy.take_from(_repointed(policy.sample("queue"), before, renamed.name))
        if policy.settings != as_stored:
            policy.save()
    renamed.refresh_from_db()  # It may forward to itself.
    for setting, prefix in COMPANIONS.items():
        if before.kind == "queue" and before.name.startswith(prefix):
            for served in _served_by_default(before.name, setting):
                _name_outright(served, setting, renamed.name)
        if not getattr(renamed, setting):
            _bring_companion(renamed, setting, prefix + before.name)


def _repointed(row: Destination, before: Definition, name: str) -> Destination:
    row.repoint(before.kind, before.name, name)
    return row


def _bring_companion(renamed: Destination, setting: str, name: str) -> None:
    """`DLQ.old` becomes `DLQ.new`. If others use it too, or cannot have that name, it stays."""
    companion = Destination.objects.filter(kind="queue", name=name).first()
    if companion is None or companion.pk == renamed.pk:
        return
    new_name = COMPANIONS[setting] + renamed.name
    if _is_shared(name, setting) or not _is_free(new_name):
        _name_outright(renamed, setting, name)
    else:
        companion.name = new_name
        companion.save()


def _name_outright(row: Destination, setting: str, queue: str) -> None:
    if (row.kind, row.name) != ("queue", queue):
        setattr(row, setting, queue)
        row.save()


def _with_routes() -> list[Destination]:
    has_none = Q(forward_to=[], subscribes_to=[], dead_letter_queue="", expiry_queue="")
    return list(Destination.objects.exclude(has_none))


def _served_by_default(queue: str, setting: str) -> list[Destination]:
    """A queue and a topic may share a name, and then their companion queues too."""
    name = queue.removeprefix(COMPANIONS[setting])
    return list(Destination.objects.filter(name=name, **{setting: ""}))


def _is_shared(queue: str, setting: str) -> bool:
    naming_it = Destination.objects.filter(Q(dead_letter_queue=queue) | Q(expiry_queue=queue))
    return bool(_served_by_default(queue, setting)) or naming_it.exists()


def _is_free(queue: str) -> bool:
    try:
        patterns.check_physical_name(queue)
    except InvalidDestination:
        return False
    return not Destination.objects.filter(kind="queue", name=queue).exists()
