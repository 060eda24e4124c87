"""Which destinations take the broker's room, and which segments of the spool are damaged."""

from dataclasses import dataclass

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model import lanes
from messaging.model.storage import StorageHealth
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from registry import audit
from waypost.errors import IllegalArgument

_MOST_HOLDERS = 10
_MOST_DAMAGED = 20


@dataclass(frozen=True)
class Holder:
    """A body that several subscriptions or queues share counts for each."""

    kind: str
    name: str
    key: str
    depth: int
    memory_bytes: int
    spooled_bytes: int


@dataclass(frozen=True)
class Damage:
    segment: str
    reason: str
    messages: dict[str, int]  # how many of each backlog it keeps from delivery, by name


def _backlog(admin: Admin, lane: str) -> Backlog | None:
    governing = admin.inspector.governing(lane)
    entry, is_consumed = admin.inspector.subscription(lane), lanes.is_consumed(lane)
    return Backlog(governing, entry, is_consumed) if governing else None


async def holders(admin: Admin) -> list[Holder]:
    """The backlogs that hold the most."""
    found: list[Holder] = []
    for lane, its in await admin.inspector.fullest():
        if len(found) == _MOST_HOLDERS or not its.bytes:
            break
        if backlog := _backlog(admin, lane):
            key = "" if admin.inspector.is_temporary(lane) else backlog.key
            name = backlog.name + " (repeating)" * lanes.is_schedules(lane)
            found.append(
                Holder(backlog.kind, name, key, its.depth, its.memory_bytes, its.spooled_bytes)
            )
    return found


async def damage(admin: Admin, storage: StorageHealth) -> list[Damage]:
    """The first of the damaged segments. `storage` names them all."""
    found = []
    for segment, reason in list(storage.spool.damaged.items() if storage.spool else ())[
        :_MOST_DAMAGED
    ]:
        messages: dict[str, int] = {}
        for lane, count in (await admin.inspector.unreadable(segment)).items():
            name = backlog.name if (backlog := _backlog(admin, lane)) else "a deleted destination"
            messages[name] = messages.get(name, 0) + count
        found.append(Damage(segment, reason, messages))
    return found


def spool_trouble() -> str:
    """Why the spool cannot be used at present, or an empty string."""
    spool = runtime.run(lambda admin: admin.inspector.storage(afresh=False)).spool
    return spool.trouble if spool else ""


def unreadable(caller: Caller, segment: str) -> int:
    """How many messages `give_up` would delete."""
    caller.require_operator()
    if not (segment.isascii() and segment.isprintable()):
        raise IllegalArgument(f"{segment!r:.80} is not the name of a segment.")
    return sum(runtime.run(lambda admin: admin.inspector.unreadable(segment)).values())


def give_up(caller: Caller, segment: str) -> int:
    """Delete for good the messages that cannot be read from a segment. Returns how many."""
    if not unreadable(caller, segment):
        return 0
    count = runtime.run(lambda admin: admin.repair.give_up(segment, caller.principal))
    audit.record(caller.principal, "give up segment", kind="segment", name=segment, messages=count)
    return count
