"""The things that a job can do to messages: the rights that each takes, and its one step."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from messaging.engine.inspector import State
from messaging.engine.node import Node
from messaging.models import Job
from messaging.operations.selections import WAITING
from registry.definitions import Right
from waypost.destinations import parse_destination

UNDO = timedelta(minutes=15)

# A step returns how many messages it changed.
Step = Callable[[Node, Job], Coroutine[Any, Any, int]]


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


def _copy(node: Node, job: Job) -> Coroutine[Any, Any, int]:
    target = parse_destination(job.target)
    return node.repair.copy(job.lane, job.pending, target, job.principal, f"{job.uid}.{job.step}")


async def _move(node: Node, job: Job) -> int:
    target = parse_destination(job.target)
    return await node.repair.move(job.lane, job.pending, target, job.principal)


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
