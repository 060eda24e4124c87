"""The audit log. Changes to the registry's own rows are recorded by registry.signals.

An entry has the name that its subject had at the time, and the subject's id, by which a history
is found: a destination's uid, a subscription's id, or the kind and key of any other row.
"""

import functools
import logging
import operator
from datetime import date
from typing import Any

from django.db import transaction
from django.db.models import Model, Q, QuerySet

from registry import changes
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
    uid: str = "",
    **detail: Any,
) -> None:
    """Note an act on a destination, or on whatever `kind`, `name` and `uid` describe.

    `detail` is JSON. It holds no message bodies and no secrets.
    """
    if subject:
        kind, name, uid = subject.kind, subject.name, subject.uid
    name = name.replace("\0", "")
    changes.log(
        AuditEntry(
            actor=principal.name,
            actor_id=principal.user_id,
            action=action,
            kind=kind,
            name=name[:600],
            uid=uid,
            detail=detail,
        )
    )
    fields = {"action": action, "actor": principal.name, "kind": kind, "subject": name}
    transaction.on_commit(lambda: logger.info("%s %s %s", action, kind, name, extra=fields))


def kind_of(row: Model) -> str:
    return str(row._meta.verbose_name).replace(" ", "_")


def uid_of(row: Model) -> str:
    """For a user, a group or a connection factory."""
    return f"{kind_of(row)}:{row.pk}"


def of(uid: str) -> QuerySet[AuditEntry]:
    """One subject's entries, newest first, under all the names that it has had."""
    return AuditEntry.objects.filter(uid=uid)


def matching(
    entries: QuerySet[AuditEntry],
    text: str = "",
    since: date | None = None,
    until: date | None = None,
) -> QuerySet[AuditEntry]:
    """Each word may be any part of the actor, action, kind or name, in any case. Days are UTC's."""
    for word in text.replace("\0", "").split()[:10]:
        parts = (
            Q(**{f"{column}__icontains": word})
            for column in ("actor", "action", "kind", "name", "detail__of")
        )
        entries = entries.filter(functools.reduce(operator.or_, parts))
    entries = entries.filter(at__date__gte=since) if since else entries
    return entries.filter(at__date__lte=until) if until else entries
