"""The things that a job can do to messages: the rights that each takes, and its one step."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from messaging.engine.admin import Admin
from messaging.model import limits
from messaging.model.stored import State, Transferred
from messaging.models import Job
from messaging.operations import wording
from messaging.operations.repair.selections import WAITING
from registry.definitions import Definition, Right
from waypost.errors import InvalidDestination
from waypost.model.repairs import RepairAction

UNDO = timedelta(milliseconds=limits.UNDO_MS)

# A step returns how many messages it changed, or more than that where it sends them elsewhere.
Step = Callable[[Admin, Job], Coroutine[Any, Any, int | Transferred]]


@dataclass(frozen=True)
class Action:
    verb: str
    past: str
    explanation: str  # for whoever is asked to confirm it
    step: Step
    rights: tuple[Right, ...] = (Right.REPAIR,)
    states: tuple[State, ...] = WAITING  # those that it can act on
    takes_target: bool = False
    takes_away: bool = False  # the messages that it changes leave their lane
    # It frees memory, or races the emptying of a bin, so it must not wait for Celery.
    is_urgent: bool = False

    @property
    def sends(self) -> bool:
        return Right.CONSUME in self.rights


async def _target(admin: Admin, job: Job) -> Definition:
    await admin.sync()
    if target := admin.inspector.destination(job.target_uid):
        return target
    raise InvalidDestination(f"The target, {job.target}, has been deleted.")


async def _copy(admin: Admin, job: Job) -> Transferred:
    target, step = await _target(admin, job), f"{job.uid}.{job.step}"
    return await admin.repair.copy(job.lane, job.pending, target, job.principal, step)


async def _move(admin: Admin, job: Job) -> Transferred:
    return await admin.repair.move(job.lane, job.pending, await _target(admin, job), job.principal)


# Whoever routes messages elsewhere must be able to do so by hand: consume here, and send there.
_ROUTING = (Right.REPAIR, Right.CONSUME)
_FOR_GOOD = "This frees their memory at once, and cannot be undone."

ON_MESSAGES: dict[str, Action] = {
    RepairAction.DELETE: Action(
        "Delete",
        "Deleted",
        f"You can undo this for {wording.duration(limits.UNDO_MS)}, and they return in order.",
        lambda admin, job: admin.repair.trash(job.lane, job.pending, job.bin, job.principal),
        takes_away=True,
    ),
    RepairAction.ERASE: Action(
        "Delete for good",
        "Deleted for good",
        _FOR_GOOD,
        lambda admin, job: admin.repair.erase(job.lane, job.pending, job.principal),
        takes_away=True,
        is_urgent=True,
    ),
    RepairAction.MOVE: Action(
        "Move",
        "Moved",
        "Each leaves here and arrives there in one step, so none is lost or doubled.",
        _move,
        _ROUTING,
        takes_target=True,
        takes_away=True,
    ),
    RepairAction.COPY: Action(
        "Copy", "Copied", "The originals stay where they are.", _copy, _ROUTING, takes_target=True
    ),
    RepairAction.RETRY: Action(
        "Retry",
        "Retried",
        "Each dead letter goes back only to the queue or subscription where it failed.",
        lambda admin, job: admin.repair.retry(job.lane, job.pending, job.principal),
        _ROUTING,
        takes_away=True,
    ),
    RepairAction.REPLAY: Action(
        "Replay",
        "Replayed",
        "Each goes back to the queue, with the id that it had, and is delivered again.",
        lambda admin, job: admin.repair.replay(job.lane, job.pending, job.principal),
        (*_ROUTING, Right.SEND),
        states=("ready",),
        takes_away=True,
    ),
    RepairAction.DELIVER_NOW: Action(
        "Deliver now",
        "Brought forward",
        "They become ready at once.",
        lambda admin, job: admin.repair.deliver_now(job.lane, job.pending),
        states=("delayed",),
    ),
    RepairAction.RELEASE: Action(
        "Release",
        "Released",
        "They go back to their places. A consumer that acknowledges one later is refused.",
        lambda admin, job: admin.repair.release(job.lane, job.pending, job.principal),
        states=("held",),
    ),
}

# These repeat their step until it finds nothing more.
ON_BINS = {
    "restore": Action(
        "Undo",
        "Restored",
        "They return to their places.",
        lambda admin, job: admin.repair.restore(job.lane, job.bin, job.principal),
        is_urgent=True,
    ),
    "empty": Action(
        "Delete for good",
        "Deleted for good",
        _FOR_GOOD,
        lambda admin, job: admin.repair.empty(job.lane, job.bin),
        is_urgent=True,
    ),
}

ALL = ON_MESSAGES | ON_BINS

IMPORT_RIGHTS = (Right.REPAIR, Right.SEND)
