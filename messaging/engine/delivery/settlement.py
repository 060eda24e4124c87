"""What becomes of a delivery: acknowledged, returned, tried again later, dead or expired."""

import asyncio
import logging
from collections.abc import Awaitable
from functools import partial
from operator import attrgetter

from messaging.engine.delivery.acknowledging import Acknowledgements
from messaging.engine.delivery.burial import Burial
from messaging.engine.routing.addresses import Addresses
from messaging.engine.tasks import Tasks, for_a_moment
from messaging.model import limits
from messaging.model.clock import Clock
from messaging.model.delivery import Delivery, Recipient, Why, receipts
from messaging.model.stored import STEP
from messaging.model.timeline import NOBODY, Note, because
from messaging.store import ops
from messaging.store.store import Store
from messaging.store.writer import ignore
from registry.definitions import Definition
from waypost.errors import ConnectionLost, WaypostError

logger = logging.getLogger(__name__)

_MOVE_RETRY_SECONDS = 1.0
_NO_ROOM_PAUSE_MS = 500  # before a message is tried again whose commit found no room


def back_off_ms(delivery: Delivery) -> int:
    """The first redelivery is immediate, and then the wait doubles (EXT-8)."""
    settings = delivery.settings
    if delivery.refused:
        return _NO_ROOM_PAUSE_MS
    if delivery.attempt < 2:
        return 0
    doubled = settings.redelivery_delay_ms << min(delivery.attempt - 2, 32)
    return min(doubled, max(settings.redelivery_max_delay_ms, settings.redelivery_delay_ms))


class Settlement:
    """Takes deliveries that no connection lists as outstanding any more.

    A returned future or task gives whether all of them were still held.
    """

    def __init__(
        self, store: Store, addresses: Addresses, burial: Burial, tasks: Tasks, clock: Clock
    ) -> None:
        self._store = store
        self._addresses = addresses
        self._burial = burial
        self._tasks = tasks
        self._clock = clock
        self.acknowledge = Acknowledgements(store).add

    def release(
        self, deliveries: list[Delivery], why: Why, due_ms: int = 0, note: Note = NOBODY
    ) -> "asyncio.Future[bool]":
        """Return deliveries to their places (QUEUE-8). Their consumers get nothing until then."""
        by_why: dict[Why, list[Delivery]] = {}
        for delivery in deliveries:
            if delivery.holder:
                by_why.setdefault("excused" if delivery.refused else why, []).append(delivery)
        steps = [
            shard.writer.run(
                ops.release(receipts(stored[start : start + STEP]), its_why, due_ms, note)
            )
            for its_why, alike in by_why.items()
            for shard, stored in self._store.split(alike, attrgetter("lane")).items()
            for start in range(0, len(stored), STEP)
        ]
        for delivery in deliveries:
            if not delivery.holder and delivery.consumer:
                delivery.count += why == "failed"
                delivery.consumer.put_back([delivery])

        async def all_held() -> bool:
            return not any(await asyncio.gather(*steps))

        return self._holding(deliveries, self._tasks.spawn(all_held()))

    def fail(
        self,
        deliveries: list[Delivery],
        reason: str | None,
        *,
        back_off: bool,
        delay_ms: int | None = None,
        last_reason: str | None = None,
    ) -> "asyncio.Future[bool]":
        """Count a failed delivery of each: then it is redelivered (EXT-8) or dead (EXT-6)."""
        spent: list[Delivery] = []
        again: list[Delivery] = []
        for delivery in deliveries:
            (spent if delivery.is_last else again).append(delivery)
        retrying = self._retry(again, back_off, delay_ms, reason)
        if not spent:
            return retrying

        async def both() -> bool:
            cause = (
                last_reason or reason or "It was delivered too often without being acknowledged."
            )
            buried = await self._or_return(spent, self._dead_letter(spent, cause, back_off))
            return await retrying and buried

        failing = self._tasks.spawn(both(), vital=True)
        # Their consumers need not wait for a dead-letter queue whose shard is away.
        self._holding(
            spent, self._tasks.spawn(for_a_moment(failing)) if self._store.is_sharded else failing
        )
        return failing

    def note_failure(self, deliveries: list[Delivery], reason: str | None) -> None:
        """Tell the timeline now of failed deliveries that will go back only after a back-off."""
        stored = (delivery for delivery in deliveries if delivery.holder)
        for shard, its in self._store.split(stored, attrgetter("lane")).items():
            shard.writer.submit(ops.note_failure(receipts(its), because(reason)), ignore)

    def dead_letter(self, deliveries: list[Delivery], reason: str | None) -> "asyncio.Future[bool]":
        """A consumer rejects these, so they are not tried again (ACK-12)."""
        moving = self._dead_letter(deliveries, reason or "It was rejected.", back_off=True)
        return self._tasks.spawn(self._or_return(deliveries, moving), vital=True)

    async def expire(self, deliveries: list[Delivery]) -> bool:
        """A delivery with no consumer and no holder stands for a message that was waiting."""
        return await self._or_return(deliveries, self._burial.expire(deliveries))

    async def _or_return(self, deliveries: list[Delivery], moving: Awaitable[bool]) -> bool:
        """If the queue to move them to cannot be made, they go back and are tried again later."""
        try:
            return await moving
        except ConnectionLost:
            raise
        except WaypostError as error:
            logger.error("Cannot move dead or expired messages: %s", error)
            await self._clock.sleep(_MOVE_RETRY_SECONDS)
            await self.release(deliveries, "unseen")
            return True

    def orphans(self, lane: str, holder: str, held: list[str]) -> list[Delivery]:
        """Deliveries for tickets that no consumer of this node has."""
        member = self._addresses.of_lane(lane)
        settings = member.definition if member else Definition("", "queue", "deleted")
        return [Delivery(None, lane, ticket, holder, b"", settings) for ticket in held]

    async def counted_orphans(self, lane: str, holder: str, held: list[str]) -> list[Delivery]:
        deliveries = self.orphans(lane, holder, held)
        marks = (await self._store.of(lane).read(ops.locate(lane, held)))[2]
        for delivery, mark in zip(deliveries, marks, strict=True):
            if mark:
                delivery.read_mark(mark)
        return deliveries

    def _holding(
        self, deliveries: list[Delivery], future: "asyncio.Future[bool]"
    ) -> "asyncio.Future[bool]":
        for consumer in {delivery.consumer for delivery in deliveries}:
            if consumer:
                consumer.hold_until(future)
        return future

    def _retry(
        self, deliveries: list[Delivery], back_off: bool, delay_ms: int | None, reason: str | None
    ) -> "asyncio.Future[bool]":
        note = because(reason)
        if delay_ms is not None:
            due_ms = (
                min(self._clock.now_ms() + delay_ms, limits.LATEST_TIME_MS) if delay_ms > 0 else 0
            )
            return self.release(deliveries, "failed", due_ms, note)
        by_consumer: dict[Recipient | None, list[Delivery]] = {}
        for delivery in deliveries:
            by_consumer.setdefault(delivery.consumer, []).append(delivery)
        at_once = []
        for consumer, its in by_consumer.items():
            wait_ms = max(map(back_off_ms, its)) if back_off else 0
            if consumer and wait_ms and not consumer.stopped:
                self.note_failure(its, reason)
                consumer.back_off(its, wait_ms)
            else:
                at_once += its
        return self.release(at_once, "failed", note=note)

    async def _dead_letter(self, deliveries: list[Delivery], reason: str, back_off: bool) -> bool:
        keep = partial(self._retry, back_off=back_off, delay_ms=None, reason=reason)
        return await self._burial.dead_letter(deliveries, reason, keep)
