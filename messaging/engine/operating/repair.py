"""What operators can do to messages, in steps that are bounded and safe to repeat.

A step takes at most `STEP` tickets, skips those that no longer wait, and returns how many it
handled. The right to repair is the caller's to check; the right to send is checked here.
"""

import asyncio
import secrets
from collections.abc import Callable

import msgspec

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.routing.addresses import Addresses, physical
from messaging.engine.routing.routes import addressed_to
from messaging.engine.sending import admission
from messaging.engine.sending.producer import Producers
from messaging.model import lanes, tickets
from messaging.model.clock import now_ms
from messaging.model.delivery import Receipt
from messaging.model.errors import NotHeld
from messaging.model.send import Removal, Send
from messaging.model.stored import STEP, Transferred, in_steps, is_prepared
from messaging.model.timeline import Act, Note, because
from messaging.store import ops, reading
from messaging.store.spooling import fetching, opening, removing, tidying
from registry.definitions import Definition, Principal
from waypost.envelope import (
    DEAD_QUEUE,
    DEAD_SUBSCRIPTION,
    DEAD_TOPIC,
    Envelope,
    dead_origin,
    decode,
)
from waypost.errors import InvalidDestination


def new_bin(undo_ms: int) -> str:
    """The name of a bin that the broker empties by itself after `undo_ms`."""
    return f"{now_ms() + undo_ms:013d}{secrets.token_hex(4)}"


def _valid(wanted: list[str]) -> list[str]:
    if len(wanted) > STEP:
        raise ValueError(f"A step takes at most {STEP} tickets.")
    return list(dict.fromkeys(filter(tickets.is_ticket, wanted)))


class Repair:
    def __init__(self, cluster: Cluster, addresses: Addresses, producers: Producers) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._addresses = addresses
        self._producers = producers

    async def trash(self, lane: str, wanted: list[str], bin_: str, by: Principal) -> int:
        """Delete messages so that `restore` can put them back in their places."""
        return await removing.remove(
            await self._store.reach(lane), lane, _valid(wanted), "removed", bin_, Note(by.name)
        )

    async def erase(self, lane: str, wanted: list[str], by: Principal) -> int:
        """Delete messages for good. Like `empty`, this works when the store is full."""
        shard, note = await self._store.reach(lane), because("For good.", user=by.name)
        return await removing.remove(shard, lane, _valid(wanted), "removed", note=note)

    async def restore(self, lane: str, bin_: str, by: Principal) -> int:
        """One step; repeat until it returns 0."""
        return await removing.restore(await self._store.reach(lane), lane, bin_, Note(by.name))

    async def empty(self, lane: str, bin_: str | None = None) -> int:
        """One step of deleting a bin, or all of a lane's trash, for good; repeat until 0."""
        return await removing.empty(await self._store.reach(lane), lane, bin_)

    async def deliver_now(self, lane: str, wanted: list[str]) -> int:
        count = 0
        for step in in_steps(_valid(wanted)):
            while step:
                await fetching.fetch(await self._store.reach(lane), lane, step)
                count += await self._store.run(ops.hasten(lane, step))
                dues = (await opening.locate(await self._store.reach(lane), lane, step)).dues
                step = [ticket for ticket, due_ms in dues.items() if due_ms]
        return count

    async def give_up(self, segment: str, by: Principal) -> int:
        """Delete for good the messages that cannot be read from a damaged segment."""
        shard = self._store.of_segment(segment)
        note = because("Its segment of the spool was damaged.", user=by.name)
        return await tidying.give_up(shard, segment, note) if shard else 0

    async def release(self, lane: str, wanted: list[str], by: Principal) -> int:
        """Take held messages from their consumers. Those of a prepared branch stay."""
        wanted = _valid(wanted)
        holders = (await (await self._store.reach(lane)).read(ops.locate(lane, wanted)))[1]
        held = [
            Receipt(lane, holder, [ticket])
            for ticket, holder in zip(wanted, holders, strict=True)
            if holder and not is_prepared(holder)
        ]
        note = because("An operator released it.", user=by.name)
        return len(held) - await self._store.run(ops.release(held, "orphaned", note=note))

    async def move(
        self, lane: str, wanted: list[str], to: Definition, by: Principal
    ) -> Transferred:
        return await self._transfer(lane, wanted, by, "moved", lambda each: _moved(each, to))

    async def retry(self, lane: str, wanted: list[str], by: Principal) -> Transferred:
        """Move dead letters back, each only to the queue or subscription where it failed.

        Other messages, and those whose origin is gone, stay where they are.
        """
        return await self._transfer(lane, wanted, by, "retried", self._sent_back)

    async def replay(self, lane: str, wanted: list[str], by: Principal) -> Transferred:
        """Move a queue's consumed messages back into it. Each is kept anew once it is consumed."""
        into = lanes.of_queue(lanes.uid(lane))
        return await self._transfer(
            lane, wanted, by, "replayed", lambda each: Send([each], into=into, is_transfer=True)
        )

    async def resend(
        self,
        envelope: Envelope,
        by: Principal,
        original: tuple[str, str, str] | None,
        to: Definition | str,
    ) -> None:
        """Send `envelope` and put the `original` (lane, ticket, bin) away: both or neither.

        `to` is a destination, or the one lane that it is to enter.
        """
        if isinstance(to, str):
            send = Send([envelope], into=to, is_transfer=True)
        else:
            send = _moved(envelope, to)
        send.note = Note(by.name, act="edited")
        await self._cluster.sync()
        if not original:
            await self._producers.new(by).send(send)
            return
        lane, ticket, bin_ = original
        send.removal = Removal([Receipt(lane, "", wanted := _valid([ticket]))], "removed", bin_)
        while True:
            await fetching.fetch(await self._store.reach(lane), lane, wanted)
            error = await self._producers.new(by).start(send)
            if not (isinstance(error, NotHeld) and await self._still_waiting(lane, wanted)):
                break
        if error:
            raise error

    async def put(
        self, envelopes: list[Envelope], to: Definition, by: Principal, stamp: tuple[str, int]
    ) -> None:
        """Store imported messages as they are, all or none, and once for each `stamp`."""
        send = Send(envelopes, stamp=stamp, to_uid=to.uid, is_transfer=True)
        send.note = Note(by.name, act="imported")
        await self._producers.new(by, verbatim=True).send(send)

    async def copy(
        self, lane: str, wanted: list[str], to: Definition, by: Principal, job: str
    ) -> Transferred:
        """Copy messages. Within one `job`, give tickets in ready order: each is copied once.

        Delayed tickets may come in any order if `job` is different for each step.
        """
        producer, copied = self._producers.new(by, verbatim=True), Transferred()
        note = Note(by.name, act="copied")
        for step in in_steps(sorted(_valid(wanted))):
            sends = []
            for stored in await reading.messages(
                await self._store.reach(lane), lane, step, whole=True
            ):
                sends.append(send := _moved(_leaving(lane, stored.envelope), to))
                send.note = note
                send.stamp = f"job {job} {stored.ticket[0]}", tickets.sequence(stored.ticket)
            for error in await asyncio.gather(*map(producer.start, sends)):
                copied.add(error)
            if copied.error:
                break
        return copied

    def disconnect(self, connection: str) -> None:
        """End a connection, on whichever node it is. Its messages return."""
        self._cluster.notices.disconnect(connection, "An operator closed the connection.")

    def _sent_back(self, envelope: Envelope) -> Send | str:
        if (destination := dead_origin(envelope)) is None:
            return "that are not dead letters"
        addresses, properties = self._addresses, envelope.properties
        if lane := str(properties.get(DEAD_SUBSCRIPTION, "")):
            entry = self._cluster.directory.subscriptions.get(lane)
            if entry is None or entry.retired or addresses.of_lane(lane) is None:
                return "from a subscription that no longer exists"
            if topic := addresses.by_uid(str(properties.get(DEAD_TOPIC, ""))):
                destination = topic.destination
        else:
            # By name only if the queue itself is gone, or the message came from another broker.
            try:
                queue = addresses.of_lane(str(properties.get(DEAD_QUEUE, "")))
                queue = queue or addresses.member(destination)
            except InvalidDestination:
                queue = None
            if queue is None or queue.is_pattern or queue.definition.kind != "queue":
                return "from a queue that no longer exists"
            lane, destination = lanes.of_queue(queue.definition.uid), queue.destination
        own = admission.own_properties(envelope)
        revived = msgspec.structs.replace(envelope, destination=destination, properties=own)
        return Send([revived], into=lane, is_transfer=True)

    async def _transfer(
        self,
        lane: str,
        wanted: list[str],
        by: Principal,
        act: Act,
        make: Callable[[Envelope], Send | str],
    ) -> Transferred:
        """`make` gives each message's send, or in words what sort of message has to stay."""
        await self._cluster.sync()
        producer, moved = self._producers.new(by, verbatim=True), Transferred()
        for step in in_steps(_valid(wanted)):
            payloads = await reading.payloads(await self._store.reach(lane), lane, step, whole=True)
            sends = {}
            for ticket in filter(payloads.__contains__, step):
                if isinstance(send := make(_leaving(lane, decode(payloads[ticket]))), str):
                    moved.left[send] += 1
                else:
                    sends[ticket], send.note = send, Note(by.name, act=act)
            waiting, at_once = list(sends), STEP
            while waiting and not moved.error:
                some, waiting = waiting[:at_once], waiting[at_once:]
                spills = await fetching.fetch(await self._store.reach(lane), lane, some)
                for ticket in some:
                    receipts = [Receipt(lane, "", [ticket])]
                    sends[ticket].removal = Removal(receipts, "removed", spills=spills)
                errors = await asyncio.gather(*(producer.start(sends[t]) for t in some))
                for error in errors:
                    moved.add(error)
                missed = [t for t, e in zip(some, errors, strict=True) if isinstance(e, NotHeld)]
                waiting = await self._still_waiting(lane, missed) + waiting
                # If the spool takes them back faster than they leave, fewer leave sooner.
                at_once = max(len(some) // 4, 1) if len(missed) == len(some) else 2 * len(some)
            if moved.error:
                break
        return moved

    async def _still_waiting(self, lane: str, missed: list[str]) -> list[str]:
        """A send takes a message only from Redis, and it may have gone to the spool just before."""
        dues = (
            (await opening.locate(await self._store.reach(lane), lane, missed)).dues
            if missed
            else {}
        )
        return [ticket for ticket in missed if ticket in dues]


def _leaving(lane: str, envelope: Envelope) -> Envelope:
    """A consumed message's time to live is over and done with."""
    return msgspec.structs.replace(envelope, expires_ms=0) if lanes.is_consumed(lane) else envelope


def _moved(envelope: Envelope, to: Definition) -> Send:
    destination, properties = physical(to).destination, envelope.properties
    is_home = to.uid in (str(properties.get(DEAD_QUEUE))[1:], properties.get(DEAD_TOPIC))
    if is_home or dead_origin(envelope) == destination:  # There it is no dead letter.
        envelope = msgspec.structs.replace(envelope, properties=admission.own_properties(envelope))
    return Send([addressed_to(envelope, destination)], to_uid=to.uid, is_transfer=True)
