"""Moving messages to their dead-letter or expiry queues."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Literal

import msgspec

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.routing.addresses import Addresses
from messaging.engine.sending import admission
from messaging.engine.sending.capacity import Capacities
from messaging.engine.sending.producer import Producer, Producers
from messaging.model import lanes, limits, tickets
from messaging.model.advisories import About
from messaging.model.delivery import Delivery, Outcome, Receipt
from messaging.model.errors import Missing, NotHeld
from messaging.model.send import Removal, Send, SharedBody
from messaging.model.stored import in_steps
from messaging.model.timeline import because
from messaging.store import reading
from registry.definitions import TEMPORARY_DEAD_LETTERS, Definition
from registry.rights import SYSTEM
from waypost import envelope as names
from waypost.envelope import Envelope, decode
from waypost.model.destinations import Destination, Queue, Temporary

_REASON_LENGTH = 1000


def _keeps_body(delivery: Delivery) -> bool:
    """Whether it has a large body in the store, which its burial then takes over as it is.

    Each subscription's copy fails or expires by itself, and all go on sharing that one body.
    """
    return not delivery.is_direct and tickets.size(delivery.ticket) > tickets.LARGE_BYTES


class Burial:
    """Each coroutine gives whether all of its deliveries were still held."""

    def __init__(
        self, cluster: Cluster, addresses: Addresses, capacities: Capacities, producers: Producers
    ) -> None:
        self._cluster = cluster
        self._addresses = addresses
        self._capacities = capacities
        self._producers = producers
        # One for each pair of shards, so that one which is away holds up no others.
        self._movers: dict[tuple[int, int], Producer] = {}

    async def expire(self, deliveries: list[Delivery]) -> bool:
        """Keep those that are persistent, unless their destination says not to (EXT-9)."""
        held = True
        async for step in self._loaded([d for d in deliveries if not d.is_direct]):
            sends = []
            for delivery, envelope in step:
                send = Send([])
                if envelope.persistent and not self._settings(delivery, envelope).drop_expired:
                    send = await self._burial(delivery, envelope, "expired", "It expired.")
                sends.append((delivery, envelope, send))
            held = await self._move(sends, "expired") and held
        return held

    async def dead_letter(
        self,
        deliveries: list[Delivery],
        reason: str,
        keep: Callable[[list[Delivery]], Awaitable[bool]],
    ) -> bool:
        """A dead letter does not die again: such deliveries are passed to `keep` (EXT-7)."""
        held, found = True, 0
        async for step in self._loaded(deliveries):
            sends, dead_already = [], []
            for delivery, envelope in step:
                if names.dead_origin(envelope):
                    dead_already.append(delivery)
                elif delivery.lane != lanes.ADVISORIES:
                    send = await self._burial(delivery, envelope, "dead", reason)
                    sends.append((delivery, envelope, send))
            found += len(step)
            kept = keep(dead_already)
            held = await self._move(sends, "dead") & await kept and held
        return held and found == len(deliveries)

    def _settings(self, delivery: Delivery, envelope: Envelope) -> Definition:
        """The present settings of the queue or topic that a message was sent to."""
        catalog = self._cluster.catalog
        if lanes.is_queue(delivery.lane) or isinstance(envelope.destination, Temporary):
            return catalog.by_uid.get(delivery.settings.uid, delivery.settings)
        own, name = catalog.by_uid.get(delivery.settings.uid), envelope.destination.name
        return catalog.find("topic", name) or own or Definition("", "topic", name)

    async def _loaded(
        self, deliveries: list[Delivery]
    ) -> AsyncIterator[list[tuple[Delivery, Envelope]]]:
        """Yields deliveries with their messages, a step at a time. Omits those that are gone.

        A large body stays where it is, so of such a message only the head is read.
        """
        by_lane: dict[str, dict[str, Delivery]] = {}
        if at_hand := [(d, d.envelope()) for d in deliveries if d.payload]:
            yield at_hand
        for delivery in deliveries:
            if not delivery.payload:
                by_lane.setdefault(delivery.lane, {})[delivery.ticket] = delivery
        for lane, its in by_lane.items():
            shard = self._cluster.store.of(lane)
            for step in in_steps(list(its)):
                found = await reading.payloads(shard, lane, step, whole=False)
                yield [(its[ticket], decode(found[ticket])) for ticket in step if ticket in found]

    async def _burial(
        self,
        delivery: Delivery,
        envelope: Envelope,
        outcome: Literal["dead", "expired"],
        reason: str,
    ) -> Send:
        """The send that puts a message in its dead-letter or expiry queue, made if need be."""
        settings, shard = self._settings(delivery, envelope), self._cluster.store.of(delivery.lane)
        name = settings.companion("expiry_queue" if outcome == "expired" else "dead_letter_queue")
        if name not in self._cluster.catalog.queues:
            bounds: dict[str, object] = {}
            if outcome == "expired" or name == TEMPORARY_DEAD_LETTERS:
                # No operator has asked for these, so they must not fill the broker (EXT-9).
                capacity = self._capacities.by_shard[shard.number]
                bounds = {"max_depth": limits.KEPT_MESSAGES, "max_bytes": capacity.kept_bytes}
                bounds["when_full"] = "drop_oldest"
            await self._addresses.create_companion(name, shard.number, **bounds)
        if name not in self._cluster.catalog.queues:
            raise Missing("queue", name)
        into = lanes.of_queue(self._cluster.catalog.queues[name].uid)
        keeps_body = _keeps_body(delivery)
        if keeps_body and self._cluster.store.of(into) is not shard:
            read = await reading.payloads(shard, delivery.lane, [delivery.ticket], whole=True)
            # If it is gone, the send will be refused anyway.
            envelope, keeps_body = decode(read[delivery.ticket]) if read else envelope, False
        in_queue = lanes.is_queue(delivery.lane)
        properties = {
            **admission.own_properties(envelope),
            names.DEAD_ORIGIN: str(self._origin(delivery, envelope)),
            names.DEAD_REASON: reason[:_REASON_LENGTH].encode(errors="replace").decode(),
            names.DEAD_DELIVERIES: delivery.count - (outcome == "expired"),
        }
        properties[names.DEAD_QUEUE if in_queue else names.DEAD_SUBSCRIPTION] = delivery.lane
        if not in_queue and settings.uid:
            properties[names.DEAD_TOPIC] = settings.uid
        buried = msgspec.structs.replace(
            envelope, destination=Queue(name), properties=properties, expires_ms=0, deliver_ms=0
        )
        send = Send([buried], into=into, note=because(reason if outcome == "dead" else "", outcome))
        if keeps_body:
            left_out = tickets.size(delivery.ticket) - len(admission.pack(envelope))
            send.shared_body = SharedBody(delivery.lane, delivery.ticket, left_out)
        return send

    def _origin(self, delivery: Delivery, envelope: Envelope) -> Destination:
        queue = self._addresses.of_lane(delivery.lane) if lanes.is_queue(delivery.lane) else None
        return queue.destination if queue else envelope.destination

    async def _move(self, sends: list[tuple[Delivery, Envelope, Send]], outcome: Outcome) -> bool:
        for delivery, _, send in sends:
            if not delivery.is_direct:
                receipt = Receipt(delivery.lane, delivery.holder, [delivery.ticket])
                send.removal = Removal([receipt], outcome)
        errors = await asyncio.gather(*(self._mover(d, send).start(send) for d, _, send in sends))
        advisor, about = self._producers.advisor, About.DEAD if outcome == "dead" else About.EXPIRED
        for (delivery, envelope, _), error in zip(sends, errors, strict=True):
            if error and not isinstance(error, NotHeld):
                raise error
            if advisor.listeners and not error:
                advisor.buried(about, self._origin(delivery, envelope), envelope)
        return not any(errors)

    def _mover(self, delivery: Delivery, send: Send) -> Producer:
        shard_of = self._cluster.store.layout.shard_of
        pair = shard_of(delivery.lane), shard_of(send.into or delivery.lane)
        if pair not in self._movers:
            self._movers[pair] = self._producers.new(SYSTEM, forced=True)
        return self._movers[pair]
