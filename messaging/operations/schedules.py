"""What is sent by the clock: the registry's schedules, and the messages that repeat (EXT-26)."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model.clock import now_ms
from messaging.model.scheduling import Repetition, repetition_of
from messaging.model.stored import Stored
from messaging.operations.callers import Caller
from registry import audit
from registry.definitions import Definition, Right, ScheduleDefinition
from waypost.envelope import Envelope
from waypost.errors import JMSSecurity, NameNotFound

Act = Literal["pause", "resume", "cancel"]


@dataclass(frozen=True)
class ScheduleState:
    schedule: ScheduleDefinition
    target: Definition | None  # None while it is deleted
    last_ms: int  # 0 if it has never fired
    is_refused: bool  # whether that firing still waits for room

    @property
    def state(self) -> str:
        if self.schedule.paused or not self.target:
            return "paused" if self.schedule.paused else "no destination"
        return "refused" if self.is_refused else "running"

    @property
    def next_ms(self) -> int:
        return self.schedule.next_ms(now_ms()) if self.state == "running" else 0


@dataclass(frozen=True)
class Repeating:
    message: Envelope  # A large one's body is left out.
    plan: Repetition
    target: Definition
    may_steer: bool


def defined(caller: Caller, wanted: Sequence[ScheduleDefinition]) -> list[ScheduleState]:
    caller.require_operator()
    known = caller.catalog

    async def read(admin: Admin) -> list[ScheduleState]:
        lasts = await asyncio.gather(*map(admin.timetable.last, wanted))
        return [
            ScheduleState(
                it, known.by_uid.get(it.destination_uid), max(last.number, 0), last.is_refused
            )
            for it, last in zip(wanted, lasts, strict=True)
        ]

    return runtime.run(read) if wanted else []


def repeating(caller: Caller, most: int) -> list[Repeating]:
    """The caller's own and those that they may browse, by destination and then by time."""
    by, known = caller.principal, caller.catalog

    async def read(admin: Admin) -> list[Repeating]:
        found: dict[tuple[str, str], Repeating] = {}
        for lane in await admin.jobs.lanes_in_use(with_delayed=False):
            target = admin.inspector.governing(lane)
            if not target or caller.team not in (None, known.team_of(target.name)):
                continue
            async for page in admin.jobs.waiting(lane):
                for job in filter(lambda job: admin.jobs.may(by, Right.BROWSE, job), page):
                    may_steer = admin.jobs.may(by, Right.REPAIR, job)
                    it = Repeating(job.envelope, repetition_of(job.envelope), target, may_steer)
                    # The series that a cron expression has started is part of that job.
                    if it.plan.cron or (lane, job.envelope.id) not in found:
                        found[lane, job.envelope.id] = it
                if len(found) >= most:
                    return [*found.values()][:most]
        return [*found.values()]

    return runtime.run(read)


def targets_of(caller: Caller, message_id: str) -> dict[str, Definition]:
    """By lane. It takes having sent the message, or the right to repair its destination."""

    async def find(admin: Admin) -> dict[str, Definition]:
        return {
            lane: target
            for lane in await admin.jobs.lanes_in_use(with_delayed=False)
            if (target := admin.inspector.governing(lane))
            if await admin.jobs.has(lane, partial(_is_it, admin, caller, message_id))
        }

    if found := runtime.run(find):
        return found
    if not caller.may_somewhere(Right.REPAIR):  # The same answer, whether or not there is one.
        name = caller.principal.name
        raise JMSSecurity(f"User {name!r} has sent no such message, and may repair none.")
    raise NameNotFound(f"No repeating message that you may change has the id {message_id[:100]}.")


def steer(caller: Caller, message_id: str, act: Act) -> None:
    by = caller.principal

    async def change(lane: str, admin: Admin) -> int:
        is_it = partial(_is_it, admin, caller, message_id)
        if act == "cancel":
            return await admin.jobs.cancel(lane, is_it, by)
        return await admin.jobs.pause(lane, is_it, f"Paused by {by.name}." * (act == "pause"))

    for lane, target in targets_of(caller, message_id).items():
        if runtime.run(partial(change, lane)):
            audit.record(by, f"{act} repeating message", target, id=message_id[:200])


def _is_it(admin: Admin, caller: Caller, message_id: str, job: Stored) -> bool:
    return job.envelope.id == message_id and admin.jobs.may(caller.principal, Right.REPAIR, job)
