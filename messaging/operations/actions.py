"""The things that a job can do to messages: the rights that each takes, and its one step."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from messaging import limits
from messaging.engine.inspector import State
from messaging.engine.node import Node
from messaging.engine.repair import Transferred
from messaging.models import Job
from messaging.operations.selections import WAITING
from registry.definitions import Right
from waypost.errors import InvalidDestination
from waypost.model.destinations import Destination

UNDO = timedelta(milliseconds=limits.UNDO_MS)

# A step returns how many messages it changed, or more than that where it sends them elsewhere.
Step = Callable[[Node, Job], Coroutine[Any, Any, int | Transferred]]


@dataclass(frozen=True)
class Action:
    verb: str
    past: str
    step: Step
    rights: tuple[Right, ...] = (Right.REPAIR,)
    states: tuple[State, ...] = WAITING  # those that it can act on
    takes_target: bool = False
    # It frees memory, or races the emptying of a bin, so it must not wait for Celery.
    is_urgent: bool = False


async def _target(node: Node, job: Job) -> Destination:
    await node.sync()
    if target := node.addresses.by_uid(job.target_uid):
        return target.destination
    raise InvalidDestination(f"The target, {job.target}, has been deleted.")


async def _copy(node: Node, job: Job) -> Transferred:
    target, step = await _target(node, job), f"{job.uid}.{job.step}"
    return await node.repair.copy(job.lane, job.pending, target, job.principal, step)


async def _move(node: Node, job: Job) -> Transferred:
    return await node.repair.move(job.lane, job.pending, await _target(node, job), job.principal)


# Whoever routes messages elsewhere must be able to do so by hand: consume here, and send there.
_ROUTING = (Right.REPAIR, Right.CONSUME)

ON_MESSAGES = {
    "delete": Action(
        "Delete", "Deleted", lambda node, job: node.repair.trash(job.lane, job.pending, job.bin)
    ),
    "erase": Action(
        "Delete for good",
        "Deleted for good",
        lambda node, job: node.repair.erase(job.lane, job.pending),
        is_urgent=True,
    ),
    "move": Action("Move", "Moved", _move, _ROUTING, takes_target=True),
    "copy": Action("Copy", "Copied", _copy, _ROUTING, takes_target=True),
    "retry": Action(
        "Retry",
        "Retried",
        lambda node, job: node.repair.retry(job.lane, job.pending, job.principal),
        _ROUTING,
    ),
    "deliver_now": Action(
        "Deliver now",
        "Brought forward",
        lambda node, job: node.repair.deliver_now(job.lane, job.pending),
        states=("delayed",),
    ),
    "release": Action(
        "Release",
        "Released",
        lambda node, job: node.repair.release(job.lane, job.pending),
        states=("held",),
    ),
}

# These repeat their step until it finds nothing more.
ON_BINS = {
    "restore": Action(
        "Undo", "Restored", lambda node, job: node.repair.restore(job.lane, job.bin), is_urgent=True
    ),
    "empty": Action(
        "Delete for good",
        "Deleted for good",
        lambda node, job: node.repair.empty(job.lane, job.bin),
        is_urgent=True,
    ),
}

IMPORT_RIGHTS = (Right.REPAIR, Right.SEND)
