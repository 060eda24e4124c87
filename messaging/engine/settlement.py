"""What becomes of a delivery: acknowledged, returned, tried again later, dead or expired."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from messaging import limits
from messaging.engine import intake
from messaging.engine.addresses import TEMPORARY_DEAD_LETTERS, Missing
from messaging.engine.clock import now_ms
from messaging.engine.delivery import Delivery, receipts
from messaging.engine.producer import NotHeld, Producer
from messaging.engine.send import Send
from messaging.store import keys, ops, reading, tickets
from messaging.store.batch import Batch
from messaging.store.writer import OPS
from registry.definitions import Definition
from registry.rights import SYSTEM
from waypost import envelope as names
from waypost.envelope import Envelope, decode
from waypost.errors import ConnectionLost, WaypostError
from waypost.model.destinations import Queue, Temporary

if TYPE_CHECKING:
    from messaging.engine.consumer import Consumer
    from messaging.engine.node import Node

logger = logging.getLogger(__name__)

Done = Callable[[WaypostError | None], None]

_REASON_LENGTH = 1000
_MOVE_BYTES = 4 * limits.MIB
_MOVE_RETRY_SECONDS = 1.0
_NO_ROOM_PAUSE_MS = 500  # before a message is tried again whose commit found no room


def back_off_ms(delivery: Delivery) -> int:
    """EXT-8: the first redelivery is immediate, and then the wait doubles."""
    settings = delivery.settings
    if delivery.refused:
        return _NO_ROOM_PAUSE_MS
    if delivery.attempt < 2:
        return 0
    doubled = settings.redelivery_delay_ms << min(delivery.attempt - 2, 32)
    return min(doubled, max(settings.redelivery_max_delay_ms, settings.redelivery_delay_ms))


def is_spent(delivery: Delivery) -> bool:
    """Whether its failure would be the last one allowed (EXT-6, ACK-15)."""
    return not delivery.refused and 0 < delivery.settings.max_deliveries <= delivery.attempt


def in_steps(wanted: Sequence[str]) -> Iterator[list[str]]:
    """Split tickets so that the node need not hold many of their messages at once."""
    step: list[str] = []
    size = 0
    for ticket in wanted:
        step.append(ticket)
        size += tickets.size(ticket)
        if size > _MOVE_BYTES or len(step) == ops.STEP:
            yield step
            step, size = [], 0
    if step:
        yield step


def _shared_body(delivery: Delivery) -> int:
    """The entry with a large body that other lanes may hold too, or 0.

    Each subscription's copy fails or expires by itself, and all go on sharing that one body.
    """
    is_stored = delivery.holder or not delivery.consumer
    if not is_stored or tickets.size(delivery.ticket) <= tickets.LARGE_BYTES:
        return 0
    in_queue = keys.is_queue_lane(delivery.lane)
    return (tickets.shared_body if in_queue else tickets.entry)(delivery.ticket)


class Settlement:
    """Takes deliveries that no connection lists as outstanding any more.

    A returned future or task gives whether all of them were still held.
    """

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._acknowledged: list[Delivery] = []
        self._waiting: list[tuple[list[Delivery], Done]] = []
        self._mover = Producer(node, SYSTEM, forced=True)

    def acknowledge(self, deliveries: list[Delivery], done: Done | None = None) -> None:
        if done and not self._waiting:
            self._node.store.writer.schedule(OPS, self._build)
        elif not (self._acknowledged or self._waiting):
            self._node.store.writer.tag_along(self._build)
        self._acknowledged += deliveries
        if done:
            self._waiting.append((deliveries, done))

    def release(
        self, deliveries: list[Delivery], why: ops.Why, due_ms: int = 0
    ) -> "asyncio.Future[bool]":
        """Return deliveries to their places (QUEUE-8). Their consumers get nothing until then."""
        by_why: dict[ops.Why, list[Delivery]] = {}
        for delivery in deliveries:
            if delivery.holder:
                by_why.setdefault("excused" if delivery.refused else why, []).append(delivery)
        run = self._node.store.writer.run
        steps = [
            run(ops.release(receipts(stored[start : start + ops.STEP]), its_why, due_ms))
            for its_why, stored in by_why.items()
            for start in range(0, len(stored), ops.STEP)
        ]
        for delivery in deliveries:
            if not delivery.holder and delivery.consumer:
                delivery.count += why == "failed"
                delivery.consumer.put_back([delivery])

        async def all_held() -> bool:
            return not any(await asyncio.gather(*steps))

        return self._holding(deliveries, self._node.spawn(all_held()))

    def fail(
        self,
        deliveries: list[Delivery],
        reason: str | None,
        *,
        back_off: bool,
        delay_ms: int | None = None,
    ) -> "asyncio.Future[bool]":
        """Count a failed delivery of each: then it is redelivered (EXT-8) or dead (EXT-6)."""
        spent: list[Delivery] = []
        again: list[Delivery] = []
        for delivery in deliveries:
            (spent if is_spent(delivery) else again).append(delivery)
        retrying = self._retry(again, back_off, delay_ms)
        if not spent:
            return retrying

        async def both() -> bool:
            cause = reason or "It was delivered too often without being acknowledged."
            buried = await self._or_return(spent, self._dead_letter(spent, cause, back_off))
            return await retrying and buried

        return self._holding(spent, self._node.spawn(both(), vital=True))

    def dead_letter(self, deliveries: list[Delivery], reason: str | None) -> "asyncio.Future[bool]":
        """ACK-12"""
        moving = self._dead_letter(deliveries, reason or "It was rejected.", back_off=True)
        return self._node.spawn(self._or_return(deliveries, moving), vital=True)

    async def expire(self, deliveries: list[Delivery]) -> bool:
        """EXT-9. A delivery with no consumer and no holder stands for a waiting message."""
        return await self._or_return(deliveries, self._expire(deliveries))

    async def _or_return(self, deliveries: list[Delivery], moving: Awaitable[bool]) -> bool:
        """If the queue to move them to cannot be made, they go back and are tried again later."""
        try:
            return await moving
        except ConnectionLost:
            raise
        except WaypostError as error:
            logger.error("Cannot move dead or expired messages: %s", error)
            await asyncio.sleep(_MOVE_RETRY_SECONDS)
            await self.release(deliveries, "unseen")
            return True

    async def _expire(self, deliveries: list[Delivery]) -> bool:
        held = True
        async for step in self._loaded([d for d in deliveries if d.holder or not d.consumer]):
            sends = []
            for delivery, envelope in step:
                send = Send([])
                if envelope.persistent and not self._settings(delivery, envelope).drop_expired:
                    send = await self._burial(delivery, envelope, "expired", "It expired.")
                sends.append((delivery, send))
            held = await self._move(sends, "expired") and held
        return held

    def end_back_off(self, consumer: "Consumer") -> None:
        for timer in list(consumer.backing_off):
            timer.cancel()
            self.release(consumer.backing_off.pop(timer), "failed")

    def orphans(self, lane: str, holder: str, held: list[str]) -> list[Delivery]:
        """Deliveries for tickets that no consumer of this node has."""
        member = self._node.addresses.of_lane(lane)
        settings = member.definition if member else Definition("", "queue", "deleted")
        return [Delivery(None, lane, ticket, holder, b"", settings) for ticket in held]

    async def counted_orphans(self, lane: str, holder: str, held: list[str]) -> list[Delivery]:
        deliveries = self.orphans(lane, holder, held)
        _, _, marks = await self._node.store.read(ops.locate(lane, held))
        for delivery, mark in zip(deliveries, marks, strict=True):
            if mark:
                delivery.read_mark(mark)
        return deliveries

    def _build(self, batch: Batch) -> None:
        deliveries, waiting = self._acknowledged, self._waiting
        self._acknowledged, self._waiting = [], []
        if not (deliveries or waiting):
            return

        def settled(lost: list[str]) -> None:
            missing = set(lost)
            for some, done in waiting:
                done(NotHeld() if missing and any(d.ticket in missing for d in some) else None)

        batch.add(ops.settle(receipts(deliveries), "acknowledged"), settled)

    def _holding(
        self, deliveries: list[Delivery], future: "asyncio.Future[bool]"
    ) -> "asyncio.Future[bool]":
        for consumer in {delivery.consumer for delivery in deliveries}:
            if consumer:
                consumer.hold_until(future)
        return future

    def _retry(
        self, deliveries: list[Delivery], back_off: bool, delay_ms: int | None
    ) -> "asyncio.Future[bool]":
        if delay_ms is not None:
            due_ms = min(now_ms() + delay_ms, limits.LATEST_TIME_MS) if delay_ms > 0 else 0
            return self.release(deliveries, "failed", due_ms)
        by_consumer: dict[Consumer | None, list[Delivery]] = {}
        for delivery in deliveries:
            by_consumer.setdefault(delivery.consumer, []).append(delivery)
        at_once = []
        for consumer, its in by_consumer.items():
            wait_ms = max(map(back_off_ms, its)) if back_off else 0
            if consumer and wait_ms and not consumer.stopped:
                self._back_off(consumer, its, wait_ms)
            else:
                at_once += its
        return self.release(at_once, "failed")

    def _back_off(self, consumer: "Consumer", deliveries: list[Delivery], wait_ms: int) -> None:
        """The consumer keeps the messages and gets no others, so that order holds."""

        def over() -> None:
            self.release(consumer.backing_off.pop(timer), "failed")

        timer = asyncio.get_running_loop().call_later(wait_ms / 1000, over)
        consumer.backing_off[timer] = deliveries
        consumer.sources.note_back_off({d.lane for d in deliveries}, now_ms() + wait_ms)

    async def _dead_letter(self, deliveries: list[Delivery], reason: str, back_off: bool) -> bool:
        held, found = True, 0
        async for step in self._loaded(deliveries):
            sends, dead_already = [], []
            for delivery, envelope in step:
                if names.dead_origin(envelope):  # EXT-7
                    dead_already.append(delivery)
                    continue
                sends.append((delivery, await self._burial(delivery, envelope, "dead", reason)))
            found += len(step)
            kept = self._retry(dead_already, back_off, None)
            held = await self._move(sends, "dead") & await kept and held
        return held and found == len(deliveries)

    def _settings(self, delivery: Delivery, envelope: Envelope) -> Definition:
        """The present settings of the queue or topic that a message was sent to."""
        catalog = self._node.catalog
        if keys.is_queue_lane(delivery.lane) or isinstance(envelope.destination, Temporary):
            return catalog.by_uid.get(delivery.settings.uid, delivery.settings)
        own, name = catalog.by_uid.get(delivery.settings.uid), envelope.destination.name
        return catalog.find("topic", name) or own or Definition("", "topic", name)

    async def _loaded(
        self, deliveries: list[Delivery]
    ) -> AsyncIterator[list[tuple[Delivery, Envelope]]]:
        """Yields deliveries with their messages, a step at a time. Omits those that are gone.

        A shared body stays where it is, so of such a message only the head is read.
        """
        by_lane: dict[tuple[str, bool], dict[str, Delivery]] = {}
        if at_hand := [(d, d.envelope()) for d in deliveries if d.payload]:
            yield at_hand
        for delivery in deliveries:
            if not delivery.payload:
                by_lane.setdefault((delivery.lane, not _shared_body(delivery)), {})[
                    delivery.ticket
                ] = delivery
        for (lane, whole), its in by_lane.items():
            for step in in_steps(list(its)):
                found = await reading.payloads(self._node.store, lane, step, whole=whole)
                yield [(its[ticket], decode(found[ticket])) for ticket in step if ticket in found]

    async def _burial(
        self, delivery: Delivery, envelope: Envelope, outcome: ops.Outcome, reason: str
    ) -> Send:
        """The send that puts a message in its dead-letter or expiry queue, made if need be."""
        node, settings = self._node, self._settings(delivery, envelope)
        name = settings.companion("expiry_queue" if outcome == "expired" else "dead_letter_queue")
        if name not in node.catalog.queues:
            bounds: dict[str, object] = {}
            if outcome == "expired" or name == TEMPORARY_DEAD_LETTERS:
                # No operator has asked for these, so they must not fill the broker (EXT-9).
                bounds = {"max_depth": limits.KEPT_MESSAGES, "max_bytes": node.capacity.kept_bytes}
                bounds["when_full"] = "drop_oldest"
            await node.addresses.create_companion(name, **bounds)
        if name not in node.catalog.queues:
            raise Missing("queue", name)
        in_queue = keys.is_queue_lane(delivery.lane)
        origin = node.addresses.of_lane(delivery.lane) if in_queue else None
        properties = {
            **intake.own_properties(envelope),
            names.DEAD_ORIGIN: str(origin.destination if origin else envelope.destination),
            names.DEAD_REASON: reason[:_REASON_LENGTH].encode(errors="replace").decode(),
            names.DEAD_DELIVERIES: delivery.count - (outcome == "expired"),
        }
        properties[names.DEAD_QUEUE if in_queue else names.DEAD_SUBSCRIPTION] = delivery.lane
        if not in_queue and settings.uid:
            properties[names.DEAD_TOPIC] = settings.uid
        buried = msgspec.structs.replace(
            envelope, destination=Queue(name), properties=properties, expires_ms=0, deliver_ms=0
        )
        send = Send([buried])
        send.into = keys.queue_lane(node.catalog.queues[name].uid)
        if shared_body := _shared_body(delivery):
            send.shared_body = shared_body
            send.body_left_out = tickets.size(delivery.ticket) - len(intake.pack(envelope))
        return send

    async def _move(self, sends: list[tuple[Delivery, Send]], outcome: ops.Outcome) -> bool:
        for delivery, send in sends:
            if delivery.holder or not delivery.consumer:
                receipt = (delivery.lane, delivery.holder, [delivery.ticket])
                send.terms = {"receipts": [receipt], "outcome": outcome}
        errors = await asyncio.gather(*(self._mover.start(send) for _, send in sends))
        for error in errors:
            if error and not isinstance(error, NotHeld):
                raise error
        return not any(errors)
