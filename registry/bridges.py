"""Managing bridges. Only operators may: a bridge reads and writes past every right."""

from typing import Any

from django.core.exceptions import ValidationError

from registry import patterns
from registry.definitions import BridgeDefinition
from registry.models import Bridge
from registry.operated import Operated
from waypost.model.destinations import Queue


class _Bridges(Operated[Bridge]):
    def prepare(self, row: Bridge, **extras: Any) -> None:
        row.full_clean(validate_constraints=False)
        for other in Bridge.objects.filter(url=row.url, paused=False).exclude(pk=row.pk):
            if not row.paused and _undo_each_other(row.definition(), other.definition()):
                raise ValidationError(
                    f"The bridge {other.name!r} moves the same queue the other way, so the two "
                    "would only swap its messages. Pause that one first."
                )


def _undo_each_other(one: BridgeDefinition, other: BridgeDefinition) -> bool:
    def feeds(first: BridgeDefinition, second: BridgeDefinition) -> bool:
        target = first.target or first.source
        are_queues = isinstance(target, Queue) and isinstance(second.source, Queue)
        return are_queues and patterns.overlap(target.name, second.source.name)

    are_opposed = one.is_outbound != other.is_outbound and not (one.selector or other.selector)
    return are_opposed and feeds(one, other) and feeds(other, one)


_service = _Bridges(Bridge)
visible, get, save, delete = _service.visible, _service.get, _service.save, _service.delete
