"""The audit log. Changes to the registry's own rows are recorded by registry.signals."""

import logging
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from registry.definitions import Definition, Principal
from registry.models import AuditEntry

logger = logging.getLogger("waypost.audit")


def record(
    principal: Principal,
    action: str,
    subject: Definition | None = None,
    /,
    *,
    kind: str = "",
    name: str = "",
    **detail: Any,
) -> None:
    """Note an act on a destination, or on whatever `kind` and `name` describe.

    `detail` is JSON. It holds no message bodies and no secrets.
    """
    if subject:
        kind, name = subject.kind, subject.name
    AuditEntry.objects.create(
        actor=principal.name,
        action=action,
        kind=kind,
        name=name[:600],
        uid=subject.uid if subject else "",
        detail=detail,
    )
    fields = {"action": action, "actor": principal.name, "kind": kind, "subject": name}
    transaction.on_commit(lambda: logger.info("%s %s %s", action, kind, name, extra=fields))


def of_destination(definition: Definition) -> QuerySet[AuditEntry]:
    """A destination's entries, newest first, under all the names that it has had."""
    return AuditEntry.objects.filter(uid=definition.uid)


def of(kind: str, name: str) -> QuerySet[AuditEntry]:
    """The entries on a `connection_factory`, `name`, `user` or `group`, newest first."""
    return AuditEntry.objects.filter(kind=kind, name=name)
