"""Managing the registry's schedules. Only operators may: the broker sends them in its own name."""

from typing import Any

from django.core.exceptions import ValidationError

from registry.catalog import Catalog
from registry.definitions import Definition
from registry.loading import current_catalog
from registry.models import Schedule
from registry.operated import Operated
from waypost.model.destinations import parse_destination


def target_of(known: Catalog, row: Schedule) -> str:
    """Empty while its destination is deleted."""
    return spell(known.by_uid.get(row.destination_uid))


def spell(found: Definition | None) -> str:
    return f"{found.kind}://{found.name}" if found else ""


def find(known: Catalog, to: str) -> Definition | None:
    """A bare name is a queue's, or else a topic's."""
    named = parse_destination(to)
    kinds = ("queue", "topic") if named.name == to else {named.kind} & {"queue", "topic"}
    return next(filter(None, (known.find(kind, named.name) for kind in kinds)), None)


class _Schedules(Operated[Schedule]):
    def prepare(self, row: Schedule, **extras: Any) -> None:
        """A row that is stored may leave out `to`."""
        if (to := extras.get("to")) or not row.destination_uid:
            if not (found := find(current_catalog(), to or "")):
                raise ValidationError({"to": f"There is no queue or topic {to or ''!r}."})
            row.destination_uid = found.uid


_service = _Schedules(Schedule)
visible, get, save, delete = _service.visible, _service.get, _service.save, _service.delete
