"""Sends the messages of the schedules that the registry defines.

Each firing has a stamp whose number is its time. So the store knows the last that was made, and
takes each once, whichever nodes try. One that is refused is tried again under the next number.
"""

import asyncio
import logging
from dataclasses import dataclass

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.connection import sender_prefix
from messaging.engine.routing.addresses import physical
from messaging.engine.sending.producer import Producers
from messaging.engine.tasks import Tasks
from messaging.model import lanes
from messaging.model.clock import Clock
from messaging.model.scheduling import JOB_ID
from messaging.model.send import Send
from messaging.model.timeline import Note
from messaging.store import ops
from registry.definitions import Definition, ScheduleDefinition
from registry.rights import SYSTEM
from waypost.envelope import BodyType, Envelope
from waypost.errors import WaypostError

logger = logging.getLogger(__name__)

_RETRY_MS = 1000


@dataclass(frozen=True)
class Last:
    """What became of a schedule's latest firing."""

    number: int  # -1 if there has been none
    is_refused: bool


class Timetable:
    def __init__(self, cluster: Cluster, producers: Producers, tasks: Tasks, clock: Clock) -> None:
        self._cluster = cluster
        self._producers = producers
        self._tasks = tasks
        self._clock = clock
        self._rests: dict[ScheduleDefinition, int] = {}  # until when each needs no look
        self._firing: dict[str, asyncio.Task[None]] = {}
        self._refusals: dict[str, str] = {}  # the last that was logged

    def senders(self) -> list[str]:
        return [sender_prefix(SYSTEM) + _sender(each) for each in self._cluster.catalog.schedules]

    async def last(self, schedule: ScheduleDefinition) -> Last:
        """The home shard has the record of an installation that has moved to a cluster."""
        store, name = self._cluster.store, sender_prefix(SYSTEM) + _sender(schedule)
        shards = {
            store.home,
            await store.reach(lanes.of_queue(schedule.destination_uid), briefly=True),
        }
        records = await store.ask_each(lambda shard: shard.writer.run(ops.recall(name)), shards)
        number, refusals = max(((int(n), str(r)) for n, r in records.values()), default=(-1, ""))
        return Last(number, f"-{number}=" in refusals)

    async def fire_due(self) -> None:
        catalog, now_ms = await self._cluster.catalog_copy.current(), self._clock.now_ms()
        self._rests = {each: self._rests.get(each, 0) for each in catalog.schedules}
        for schedule, rest_ms in self._rests.items():
            target = catalog.by_uid.get(schedule.destination_uid)
            if target and not (schedule.paused or rest_ms > now_ms or schedule.uid in self._firing):
                self._firing[schedule.uid] = self._tasks.spawn(self._fire(schedule, target))

    async def _fire(self, schedule: ScheduleDefinition, target: Definition) -> None:
        try:
            self._rests[schedule] = self._clock.now_ms() + _RETRY_MS
            last, now_ms = await self.last(schedule), self._clock.now_ms()
            number = schedule.latest_ms(now_ms)
            if last.is_refused and last.number > schedule.since_ms:
                number = max(number, last.number + 1)
            if number > max(last.number, schedule.since_ms):
                send = Send([_message(schedule, target, number, now_ms)], to_uid=target.uid)
                send.stamp, send.is_impatient = (_sender(schedule), number), True
                send.note, send.is_literal = Note(SYSTEM.name, protocol="schedule"), True
                await self._producers.new(SYSTEM, verbatim=True).send(send)
            self._rests[schedule] = schedule.next_ms(now_ms)
            self._refusals.pop(schedule.uid, None)
        except WaypostError as error:
            if self._refusals.get(schedule.uid) != str(error):
                logger.warning("The schedule %s cannot send yet: %s", schedule.name, error)
            self._refusals[schedule.uid] = str(error)
        finally:
            del self._firing[schedule.uid]


def _sender(schedule: ScheduleDefinition) -> str:
    return f"schedule {schedule.uid}"


def _message(schedule: ScheduleDefinition, target: Definition, number: int, at_ms: int) -> Envelope:
    return Envelope(
        f"ID:{schedule.uid[:16]}:{number}", physical(target).destination, at_ms, BodyType.TEXT,
        schedule.body.encode(), {**dict(schedule.properties), JOB_ID: schedule.name},
        expires_ms=schedule.ttl_ms and at_ms + schedule.ttl_ms, user=SYSTEM.name,
    )  # fmt: skip
