"""Fires, lists, pauses and cancels the messages that wait for a time (EXT-26).

A firing is one send, which removes the job, stores its message and stores the job anew. So any
node may try it, and it happens once.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import aclosing
from weakref import WeakValueDictionary

from msgspec.structs import replace

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.routing.addresses import Addresses
from messaging.engine.sending.producer import Producers
from messaging.model import lanes, scheduling
from messaging.model.clock import Clock
from messaging.model.delivery import Receipt
from messaging.model.errors import NoRoom, NotHeld
from messaging.model.scheduling import repetition_of, with_repetition
from messaging.model.send import Removal, Send
from messaging.model.stored import STEP, State, Stored, in_steps
from messaging.model.timeline import Note, because
from messaging.store import reading
from messaging.store.spooling import fetching, removing
from registry.definitions import Principal, Right
from registry.rights import SYSTEM
from waypost.envelope import Envelope
from waypost.errors import ConnectionLost, WaypostError

logger = logging.getLogger(__name__)

_FIRINGS_A_STEP = 100
_QUIET_SCANS = 5  # that find nothing in a lane which keeps changing, before that is believed

IsWanted = Callable[[Stored], bool]


def due_ms(stored: Stored) -> int:
    is_job = lanes.is_schedules(stored.lane)
    return repetition_of(stored.envelope).due_ms if is_job else stored.due_ms


class Jobs:
    def __init__(
        self, cluster: Cluster, addresses: Addresses, producers: Producers, clock: Clock
    ) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._addresses = addresses
        self._producers = producers
        self._clock = clock
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def fire(self, lane: str) -> None:
        """One step. The store keeps the lane's timer set while any job is left that is due."""
        async with self._lock(lane):
            shard = self._store.of(lane)
            due = (await reading.listing(shard, lane, "ready", "", _FIRINGS_A_STEP)).tickets
            for step in in_steps(due):
                jobs = await reading.messages(shard, lane, step, whole=True)
                spills = await fetching.fetch(shard, lane, [job.ticket for job in jobs])
                await asyncio.gather(*(self._fire(job, spills) for job in jobs))

    async def lanes_in_use(self, *, with_delayed: bool) -> list[str]:
        """Those that hold jobs, and `with_delayed` those too that hold delayed messages."""
        await self._cluster.sync()
        await self._store.reach_all()
        return [
            lane
            for lane, counts in sorted((await self._store.all_counts()).items())
            if (counts.depth if lanes.is_schedules(lane) else with_delayed and counts.delayed)
            and self._addresses.of_lane(lane)
        ]

    async def waiting(self, lane: str) -> AsyncIterator[list[Stored]]:
        """Pages of a lane's jobs, or of its delayed messages. Large bodies are left out."""
        shard, is_jobs = await self._store.reach(lane), lanes.is_schedules(lane)
        states: tuple[State, ...] = ("delayed", "ready") if is_jobs else ("delayed",)
        for state in states:
            cursor: str | None = ""
            while cursor is not None:
                page = await reading.listing(shard, lane, state, cursor, STEP)
                cursor, found = page.cursor, await reading.messages(shard, lane, page.tickets)
                # A message that waits to be tried again was not sent with that delay.
                yield [
                    each for each in found if is_jobs or 0 < each.envelope.deliver_ms == each.due_ms
                ]

    async def has(self, lane: str, is_wanted: IsWanted) -> bool:
        async with aclosing(self._chase(lane, is_wanted)) as pages:
            return bool(await anext(pages, None))

    async def whole(self, lane: str, heads: Iterable[Stored]) -> AsyncIterator[list[Stored]]:
        for step in in_steps([each.ticket for each in heads]):
            yield await reading.messages(await self._store.reach(lane), lane, step, whole=True)

    def may(self, by: Principal, right: Right, stored: Stored) -> bool:
        """Users reach what they have sent. Others' messages take the right."""
        catalog, sent_to = self._cluster.catalog, stored.envelope.destination
        if stored.envelope.user == by.name:
            return True
        member = self._addresses.of_lane(stored.lane)
        if member is None or member.temporary:
            return False
        name = member.definition.name
        if lanes.is_listed(stored.lane):  # A subscription may hold several topics' messages.
            name = topic.name if (topic := catalog.find("topic", sent_to.name)) else sent_to.name
        return catalog.permits(by, right, name, member.definition.kind)

    async def cancel(self, lane: str, is_wanted: IsWanted, by: Principal) -> int:
        """Delete jobs or delayed messages for good. Returns how many."""
        note, count = because("Its schedule was cancelled.", user=by.name), 0
        async for found in self._chase(lane, is_wanted):
            wanted, shard = [each.ticket for each in found], self._store.of(lane)
            count += await removing.remove(shard, lane, wanted, "removed", note=note)
        return count

    async def pause(self, lane: str, is_wanted: IsWanted, why: str) -> int:
        """With no reason, they go on again. Returns how many have changed."""

        def differs(job: Stored) -> bool:
            return is_wanted(job) and bool(repetition_of(job.envelope).paused) != bool(why)

        count = 0
        async for found in self._chase(lane, differs):
            async for jobs in self.whole(lane, found):
                shard = self._store.of(lane)
                spills = await fetching.fetch(shard, lane, [job.ticket for job in jobs])
                for error in await asyncio.gather(*(self._pause(j, why, spills) for j in jobs)):
                    if error and not isinstance(error, NotHeld):
                        raise error
                    count += not error
        return count

    async def _chase(self, lane: str, is_wanted: IsWanted) -> AsyncGenerator[list[Stored], None]:
        """Yields what is wanted until none is left. A job that fires gets a new ticket."""
        async with self._lock(lane):
            quiet = 0
            while quiet < _QUIET_SCANS:
                stored_before, quiet = (await self._store.counts_of(lane)).sent, quiet + 1
                async for page in self.waiting(lane):
                    if found := list(filter(is_wanted, page)):
                        quiet = 0
                        yield found
                is_still = (await self._store.counts_of(lane)).sent == stored_before
                if is_still or not lanes.is_schedules(lane):
                    return

    def _lock(self, lane: str) -> asyncio.Lock:
        return self._locks.setdefault(lane, asyncio.Lock())

    async def _fire(self, job: Stored, spills: int) -> None:
        owner = self._cluster.catalog.today(repetition_of(job.envelope).owner)
        send = _replacing(job, scheduling.fire(job.envelope, self._clock.now_ms()), spills)
        send.note, send.is_impatient = Note(owner.name, protocol="schedule"), True
        error = await self._producers.new(owner, verbatim=True).start(send)
        is_passing = isinstance(error, NotHeld | NoRoom | ConnectionLost)
        if error and not is_passing and self._addresses.of_lane(job.lane):
            logger.warning("The schedule of message %s is paused: %s", job.envelope.id, error)
            await self._pause(job, str(error), spills)

    async def _pause(self, job: Stored, why: str, spills: int) -> WaypostError | None:
        paused = with_repetition(job.envelope, replace(repetition_of(job.envelope), paused=why))
        return await self._producers.new(SYSTEM, forced=True).start(
            _replacing(job, [paused], spills)
        )


def _replacing(job: Stored, envelopes: list[Envelope], spills: int) -> Send:
    removal = Removal([Receipt(job.lane, "", [job.ticket])], "removed", spills=spills)
    return Send(envelopes, to_uid=lanes.uid(job.lane), removal=removal)
