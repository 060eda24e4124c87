"""Receiving without a connection (ACK-14): a message is held for a time that can be renewed.

A lease lives in Redis, so any node can renew or settle it.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from messaging.engine import subscriptions
from messaging.engine.delivery import Delivery
from messaging.engine.producer import Producer
from messaging.engine.send import Send
from messaging.engine.settlement import back_off_ms, is_spent
from messaging.store import ops, reading, tickets
from registry.definitions import Principal, Right
from waypost.envelope import Envelope
from waypost.errors import IllegalArgument, IllegalState, WaypostError
from waypost.wire.frames import ConsumerSpec

if TYPE_CHECKING:
    from messaging.engine.node import Node

_HOLDER = "lease-"


@dataclass(frozen=True)
class Leased:
    envelope: Envelope
    delivery_count: int
    receipt: str  # opaque, and safe in a URL path
    until_ms: int


def _name(lane: str, holder: str, ticket: str) -> str:
    return f"{lane}|{holder}|{ticket}"


def _new_holder(earlier: str) -> str:
    return f"{_HOLDER}{secrets.token_hex(12)} {earlier.partition(' ')[2]}"


def _over() -> IllegalState:
    return IllegalState("The lease has ended, and the message may have gone to someone else.")


class Leases:
    def __init__(self, node: "Node") -> None:
        self._node = node

    async def receive(
        self,
        principal: Principal,
        spec: ConsumerSpec,
        *,
        wait_ms: int,
        lease_ms: int,
        peer: str = "",
        client_id: str | None = None,
    ) -> Leased | None:
        node = self._node
        received: list[tuple[Delivery, Envelope]] = []
        failures: list[WaypostError] = []
        connection = await node.connect(
            principal, protocol="rest", peer=peer, client_id=client_id, on_end=failures.append
        )
        try:
            if entry := subscriptions.existing(connection, spec):
                # Each call names the subscription anew, and what it leaves out stays as it is.
                spec = replace(spec, no_local=spec.no_local or bool(entry.no_local))
                if spec.selector is None:
                    spec = replace(spec, selector=entry.selector or None, coerce=entry.coerce)
            consumer = await connection.subscribe(
                spec,
                lambda deliveries: received.extend((d, d.envelope()) for d in deliveries),
                failures.append,
                reports_seen=True,
            )
            await consumer.pull(wait_ms)
            if failures:
                raise failures[0]
            if not received:
                return None
            delivery, envelope = received[0]
            holder = _new_holder(delivery.holder)
            lane, ticket = delivery.lane, delivery.ticket
            connection.take([delivery])
            op = ops.lease(lane, ticket, delivery.holder, holder, lease_ms)
            if not (until_ms := await node.store.writer.run(op)):
                return None
            receipt = _name(lane, holder, ticket).encode().hex()
            return Leased(envelope, delivery.count, receipt, until_ms)
        finally:
            await connection.close()

    async def renew(self, principal: Principal, receipt: str, lease_ms: int) -> int:
        """Returns when the lease now ends."""
        lane, holder, ticket = await self._open(principal, receipt)
        op = ops.lease(lane, ticket, holder, holder, lease_ms)
        if until_ms := await self._node.store.writer.run(op):
            return until_ms
        raise _over()

    async def acknowledge(self, principal: Principal, receipt: str) -> None:
        lane, holder, ticket = await self._open(principal, receipt)
        settling = self._node.store.writer.run(
            ops.settle([(lane, holder, [ticket])], "acknowledged")
        )
        await self._end(lane, holder, ticket, held=not await settling)

    async def commit(
        self, principal: Principal, envelopes: Sequence[Envelope], receipts: Sequence[str]
    ) -> None:
        """Send messages and acknowledge leases, all or nothing."""
        leases = [await self._open(principal, receipt) for receipt in dict.fromkeys(receipts)]
        send = Send(envelopes, transacted=len(envelopes) + len(leases) > 1)
        if leases:
            send.terms = {"receipts": [(lane, holder, [ticket]) for lane, holder, ticket in leases]}
        if error := await Producer(self._node, principal).start(send):
            for _, holder, _ in leases if send.found_no_room else ():
                await self._node.store.writer.run(ops.note(holder))  # See `_delivery`.
            raise error
        for lease in leases:
            await self._end(*lease, held=True)

    async def nack(
        self, principal: Principal, receipt: str, reason: str | None, delay_ms: int | None
    ) -> None:
        """With no consumer to hold back, the destination's back-off delays this message alone.

        Where order matters it stays held meanwhile, which keeps the later ones waiting (EXT-2).
        """
        lane, holder, ticket = await self._open(principal, receipt)
        delivery = await self._delivery(lane, holder, ticket)
        wait_ms = back_off_ms(delivery) if delay_ms is None else delay_ms
        is_ordered = delivery.settings.exclusive or tickets.group(ticket)
        if wait_ms and delay_ms is None and is_ordered and not is_spent(delivery):
            waiting, run = _new_holder(holder), self._node.store.writer.run
            if delivery.refused:
                await run(ops.note(waiting))
            held = bool(await run(ops.lease(lane, ticket, holder, waiting, wait_ms)))
        else:
            failing = self._node.settlement.fail(
                [delivery], reason, back_off=False, delay_ms=wait_ms
            )
            held = await failing
        await self._end(lane, holder, ticket, held=held)

    async def reject(self, principal: Principal, receipt: str, reason: str | None) -> None:
        lane, holder, ticket = await self._open(principal, receipt)
        settlement = self._node.settlement
        deliveries = await settlement.counted_orphans(lane, holder, [ticket])
        await self._end(lane, holder, ticket, held=await settlement.dead_letter(deliveries, reason))

    async def return_ended(self) -> None:
        """Count each lease that has run out as a failed delivery."""
        settlement = self._node.settlement
        names: list[str] = []
        while names := await self._node.store.writer.run(ops.end_leases(names)):
            deliveries = [await self._delivery(*name.split("|")) for name in names]
            await settlement.fail(deliveries, "Its lease ran out.", back_off=False)

    async def _delivery(self, lane: str, holder: str, ticket: str) -> Delivery:
        [delivery] = await self._node.settlement.counted_orphans(lane, holder, [ticket])
        # A lease whose commit found no room has a note, which any node can read (ACK-15).
        delivery.refused = await reading.knows_sender(self._node.store, holder)
        return delivery

    async def _open(self, principal: Principal, receipt: str) -> tuple[str, str, str]:
        try:
            lane, holder, ticket = bytes.fromhex(receipt).decode("ascii").split("|")
        except ValueError:
            lane = holder = ticket = ""
        if not (lane and holder.startswith(_HOLDER) and tickets.is_ticket(ticket)):
            raise IllegalArgument("This is not a receipt that a receive gave.")
        await self._node.sync()
        member = self._node.addresses.of_lane(lane)
        if not member or (await self._node.store.read(ops.locate(lane, [ticket])))[1] != [holder]:
            raise _over()
        self._node.addresses.require(principal, Right.CONSUME, member)
        return lane, holder, ticket

    async def _end(self, lane: str, holder: str, ticket: str, *, held: bool) -> None:
        await self._node.store.writer.run(ops.end_leases([_name(lane, holder, ticket)]))
        if not held:
            raise _over()
