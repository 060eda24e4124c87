"""Managing bridges. Only operators may: a bridge reads and writes past every right."""

from typing import Any

from django.core.exceptions import ValidationError

from registry import patterns
from registry.definitions import BridgeDefinition
from registry.models import Bridge
from registry.operated import Operated
from waypost.model.destinations import Queue, Topic


class _Bridges(Operated[Bridge]):
    def prepare(self, row: Bridge, **extras: Any) -> None:
        row.full_clean(validate_constraints=False)
        if stored := Bridge.objects.filter(pk=row.pk).first():
            _keep_subscription(stored.definition(), row.definition())
        for other in Bridge.objects.filter(url=row.url, paused=False).exclude(pk=row.pk):
            if not row.paused and _undo_each_other(row.definition(), other.definition()):
                raise ValidationError(
                    f"The bridge {other.name!r} moves the same queue the other way, so the two "
                    "would only swap its messages. Pause that one first."
                )


def _keep_subscription(before: BridgeDefinition, after: BridgeDefinition) -> None:
    """The other broker empties a subscription whose terms change. A new name would abandon it."""

    def terms(bridge: BridgeDefinition) -> dict[str, object]:
        own = {} if before.subscription else {"name": bridge.name}
        return own | (
            {} if before.is_outbound else {"from": bridge.source, "selector": bridge.selector}
        )

    for field, value in terms(before).items() if isinstance(before.source, Topic) else ():
        if terms(after)[field] != value:
            problem = "This would cost what waits in its subscription. Make another bridge instead."
            raise ValidationError({field: problem})


def _undo_each_other(one: BridgeDefinition, other: BridgeDefinition) -> bool:
    def feeds(first: BridgeDefinition, second: BridgeDefinition) -> bool:
        target = first.target or first.source
        are_queues = isinstance(target, Queue) and isinstance(second.source, Queue)
        return are_queues and patterns.overlap(target.name, second.source.name)

    are_opposed = one.is_outbound != other.is_outbound and not (one.selector or other.selector)
    return are_opposed and feeds(one, other) and feeds(other, one)


_service = _Bridges(Bridge)
visible, get, save, delete = _service.visible, _service.get, _service.save, _service.delete
