"""Receiving without a connection (ACK-14): a message is held for a time that can be renewed.

A lease lives in the store, so any node can renew or settle it.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.delivery.settlement import Settlement, back_off_ms
from messaging.engine.routing.addresses import Addresses
from messaging.engine.sending.producer import Producers
from messaging.engine.tasks import for_a_moment
from messaging.model import tickets
from messaging.model.delivery import Delivery, Receipt
from messaging.model.logins import Hello
from messaging.model.send import Removal, Send
from messaging.model.timeline import Note
from messaging.store import ops, reading
from messaging.store.shard import Shard
from registry.definitions import Principal, Right
from waypost.envelope import Envelope
from waypost.errors import IllegalArgument, IllegalState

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
    def __init__(
        self, cluster: Cluster, addresses: Addresses, settlement: Settlement, producers: Producers
    ) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._addresses = addresses
        self._settlement = settlement
        self._producers = producers
        self._failing: set[str] = (
            set()
        )  # leases that have ended, and stay listed until that is done

    async def begin(self, delivery: Delivery, envelope: Envelope, lease_ms: int) -> Leased | None:
        """Turn a delivery that no connection lists any more into a lease, if it is still held."""
        lane, holder, ticket = delivery.lane, _new_holder(delivery.holder), delivery.ticket
        op = ops.lease(lane, ticket, delivery.holder, holder, lease_ms)
        if not (until_ms := await self._store.run(op)):
            return None
        receipt = _name(lane, holder, ticket).encode().hex()
        return Leased(envelope, delivery.count, receipt, until_ms)

    async def renew(self, principal: Principal, receipt: str, lease_ms: int) -> int:
        """Returns when the lease now ends."""
        lane, holder, ticket = await self._open(principal, receipt)
        op = ops.lease(lane, ticket, holder, holder, lease_ms)
        if until_ms := await self._store.run(op):
            return until_ms
        raise _over()

    async def acknowledge(self, principal: Principal, receipt: str) -> None:
        lane, holder, ticket = await self._open(principal, receipt)
        settling = self._store.run(ops.settle([Receipt(lane, holder, [ticket])], "acknowledged"))
        await self._end(lane, holder, ticket, held=not await settling)

    async def commit(
        self,
        principal: Principal,
        envelopes: Sequence[Envelope],
        receipts: Sequence[str],
        hello: Hello,
    ) -> None:
        """Send messages and acknowledge leases, all or nothing."""
        leases = [await self._open(principal, receipt) for receipt in dict.fromkeys(receipts)]
        send = Send(envelopes, transacted=len(envelopes) + len(leases) > 1)
        send.note = Note(principal.name, hello.peer, hello.protocol)
        if leases:
            send.removal = Removal([Receipt(lane, holder, [each]) for lane, holder, each in leases])
        if error := await self._producers.new(principal).start(send):
            for lane, holder, _ in leases if send.found_no_room else ():
                await self._store.of(lane).writer.run(ops.note(holder))  # See `_delivery`.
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
        if wait_ms and delay_ms is None and is_ordered and not delivery.is_last:
            waiting, run = _new_holder(holder), self._store.of(lane).writer.run
            self._settlement.note_failure([delivery], reason)
            if delivery.refused:
                await run(ops.note(waiting))
            held = bool(await run(ops.lease(lane, ticket, holder, waiting, wait_ms)))
        else:
            failing = self._settlement.fail([delivery], reason, back_off=False, delay_ms=wait_ms)
            held = await failing
        await self._end(lane, holder, ticket, held=held)

    async def reject(self, principal: Principal, receipt: str, reason: str | None) -> None:
        lane, holder, ticket = await self._open(principal, receipt)
        settlement = self._settlement
        deliveries = await settlement.counted_orphans(lane, holder, [ticket])
        await self._end(lane, holder, ticket, held=await settlement.dead_letter(deliveries, reason))

    async def return_ended(self, shard: Shard) -> None:
        """Count each lease that has run out as a failed delivery."""
        failing, names = self._failing, list[str]()
        while ended := await shard.writer.run(ops.end_leases(names)):
            if not (names := [name for name in ended if name not in failing]):
                return
            deliveries = [await self._delivery(*name.split("|")) for name in names]
            failed = self._settlement.fail(deliveries, "Its lease ran out.", back_off=False)
            if not await for_a_moment(failed):  # A dead letter waits for another shard.
                failing.update(names)
                failed.add_done_callback(lambda _, its=names: failing.difference_update(its))  # type: ignore[misc]
                return

    async def _delivery(self, lane: str, holder: str, ticket: str) -> Delivery:
        [delivery] = await self._settlement.counted_orphans(lane, holder, [ticket])
        # A lease whose commit found no room has a note, which any node can read (ACK-15).
        delivery.refused = await reading.knows_sender(self._store.of(lane), holder)
        return delivery

    async def _open(self, principal: Principal, receipt: str) -> tuple[str, str, str]:
        try:
            lane, holder, ticket = bytes.fromhex(receipt).decode("ascii").split("|")
        except ValueError:
            lane = holder = ticket = ""
        if not (lane and holder.startswith(_HOLDER) and tickets.is_ticket(ticket)):
            raise IllegalArgument("This is not a receipt that a receive gave.")
        shard = await self._store.reach(lane)
        await self._cluster.sync()
        member = self._addresses.of_lane(lane)
        if not member or (await shard.read(ops.locate(lane, [ticket])))[1] != [holder]:
            raise _over()
        self._addresses.require(principal, Right.CONSUME, member)
        return lane, holder, ticket

    async def _end(self, lane: str, holder: str, ticket: str, *, held: bool) -> None:
        if not held:  # A commit may have it and fail, so the lease is left to run out.
            raise _over()
        await self._store.of(lane).writer.run(ops.end_leases([_name(lane, holder, ticket)]))
