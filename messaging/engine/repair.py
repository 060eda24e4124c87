"""What operators can do to messages, in steps that are bounded and safe to repeat.

A step takes at most `STEP` tickets, skips those that no longer wait, and returns how many it
handled. The right to repair is the caller's to check; the right to send is checked here.
"""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from messaging import limits
from messaging.engine import intake
from messaging.engine.clock import now_ms
from messaging.engine.directory import Amendment
from messaging.engine.entries import CatalogEntry
from messaging.engine.producer import NotHeld, Producer
from messaging.engine.send import Send
from messaging.engine.settlement import in_steps
from messaging.store import keys, ops, reading, tickets
from registry.definitions import Definition, Principal
from waypost.envelope import (
    DEAD_QUEUE,
    DEAD_SUBSCRIPTION,
    DEAD_TOPIC,
    Envelope,
    dead_origin,
    decode,
)
from waypost.errors import IllegalState, InvalidDestination, WaypostError
from waypost.model.destinations import Destination

if TYPE_CHECKING:
    from messaging.engine.node import Node

STEP = ops.STEP

_SEAL_MS = 10_000  # for the registry to commit a deletion


@dataclass
class Transferred:
    """What became of one step's messages."""

    count: int = 0
    left: Counter[str] = field(default_factory=Counter)  # how many stay, by the reason in words
    error: WaypostError | None = None  # why it stopped short

    def add(self, error: WaypostError | None) -> None:
        if error is None:
            self.count += 1
        elif not isinstance(error, NotHeld):  # which a consumer has taken meanwhile
            self.error = self.error or error


def new_bin(undo_ms: int) -> str:
    """The name of a bin that the broker empties by itself after `undo_ms`."""
    return f"{now_ms() + undo_ms:013d}{secrets.token_hex(4)}"


def _valid(wanted: list[str]) -> list[str]:
    if len(wanted) > STEP:
        raise ValueError(f"A step takes at most {STEP} tickets.")
    return list(dict.fromkeys(filter(tickets.is_ticket, wanted)))


class Repair:
    def __init__(self, node: "Node") -> None:
        self._node = node
        self._run = node.store.writer.run

    async def trash(self, lane: str, wanted: list[str], bin_: str) -> int:
        """Delete messages so that `restore` can put them back in their places."""
        return await self._run(ops.remove(lane, _valid(wanted), "removed", bin_))

    async def erase(self, lane: str, wanted: list[str]) -> int:
        """Delete messages for good. Like `empty`, this works when Redis is full."""
        return await self._run(ops.remove(lane, _valid(wanted), "removed"))

    async def restore(self, lane: str, bin_: str) -> int:
        """One step; repeat until it returns 0."""
        return await self._run(ops.restore(lane, bin_))

    async def empty(self, lane: str, bin_: str | None = None) -> int:
        """One step of deleting a bin, or all of a lane's trash, for good; repeat until 0."""
        return await self._run(ops.empty_bin(lane, bin_))

    async def deliver_now(self, lane: str, wanted: list[str]) -> int:
        return await self._run(ops.hasten(lane, _valid(wanted)))

    async def release(self, lane: str, wanted: list[str]) -> int:
        """Take held messages from their consumers. Those of a prepared branch stay."""
        wanted = _valid(wanted)
        _, holders, _ = await self._node.store.read(ops.locate(lane, wanted))
        held = [
            (lane, holder, [ticket])
            for ticket, holder in zip(wanted, holders, strict=True)
            if holder and not holder.startswith("xa-")
        ]
        return len(held) - await self._run(ops.release(held, "orphaned"))

    async def move(
        self, lane: str, wanted: list[str], to: Destination, by: Principal
    ) -> Transferred:
        return await self._transfer(lane, wanted, by, lambda envelope: _sent_to(envelope, to))

    async def retry(self, lane: str, wanted: list[str], by: Principal) -> Transferred:
        """Move dead letters back, each only to the queue or subscription where it failed.

        Other messages, and those whose origin is gone, stay where they are.
        """
        return await self._transfer(lane, wanted, by, self._sent_back)

    async def resend(
        self,
        envelope: Envelope,
        by: Principal,
        original: tuple[str, str, str] | None,
        into: str | None,
    ) -> None:
        """Send `envelope` and put the `original` (lane, ticket, bin) away: both or neither.

        With `into`, it enters that lane and no other.
        """
        send = _sent_to(envelope, envelope.destination)
        send.into = into
        if original:
            lane, ticket, bin_ = original
            send.terms = {
                "receipts": [(lane, "", _valid([ticket]))],
                "outcome": "removed",
                "bin": bin_,
            }
        await self._node.sync()
        await Producer(self._node, by).send(send)

    async def put(self, envelopes: list[Envelope], by: Principal, stamp: tuple[str, int]) -> None:
        """Store imported messages as they are, all or none, and once for each `stamp`."""
        send = Send(envelopes, stamp=stamp, is_transfer=True)
        await Producer(self._node, by, verbatim=True).send(send)

    async def copy(
        self, lane: str, wanted: list[str], to: Destination, by: Principal, job: str
    ) -> Transferred:
        """Copy messages. Within one `job`, give tickets in ready order: each is copied once.

        Delayed tickets may come in any order if `job` is different for each step.
        """
        producer, copied = Producer(self._node, by, verbatim=True), Transferred()
        for step in in_steps(sorted(_valid(wanted))):
            sends = []
            for stored in await self._node.inspector.messages(lane, step, whole=True):
                sends.append(send := _sent_to(stored.envelope, to))
                send.stamp = f"job {job} {stored.ticket[0]}", tickets.sequence(stored.ticket)
            for error in await asyncio.gather(*map(producer.start, sends)):
                copied.add(error)
            if copied.error:
                break
        return copied

    def disconnect(self, connection: str) -> None:
        """End a connection, on whichever node it is. Its messages return."""
        self._node.notices.disconnect(connection, "An operator closed the connection.")

    def _lanes_going_with(self, definition: Definition) -> list[str]:
        """The lanes that the deletion of a destination takes: its own, and its subscriptions'."""
        entries = self._node.directory.subscriptions
        own = [
            lane for lane in self._subscriptions_of(definition.uid) if not entries[lane].is_deleted
        ]
        return [self._node.inspector.lane(definition), *own]

    async def depths(self, definitions: Sequence[Definition]) -> list[int]:
        """How many messages would go with each destination."""
        await self._node.sync()
        lanes = [self._lanes_going_with(each) for each in definitions]
        counts = await self._node.inspector.counts(lane for its in lanes for lane in its)
        return [sum(counts[lane].depth for lane in its) for its in lanes]

    async def seal(self, condemned: Sequence[tuple[Definition, int | None]]) -> list[int]:
        """Let destinations be deleted, and take no more messages for them meanwhile.

        Returns how many each holds. Raises IllegalState if that is more than its number allows.
        """
        await self._node.sync()
        branches = await self._node.xa.records()
        sealing = []
        for definition, most in condemned:
            lanes = self._lanes_going_with(definition)
            for record in branches:
                receives = any(lane in record.receipts for lane in lanes)
                sends = record.state == "prepared" and definition.uid in record.uids.values()
                if receives or sends:
                    raise IllegalState(f'A prepared XA transaction uses "{definition.name}".')
            sealing.append(ops.seal(lanes, most, _SEAL_MS))
        depths = await asyncio.gather(*map(self._run, sealing))
        try:
            for (definition, most), depth in zip(condemned, depths, strict=True):
                check_deletion(f'{definition.kind.capitalize()} "{definition.name}"', depth, most)
        except IllegalState:
            await asyncio.gather(*(self.unseal(definition) for definition, _ in condemned))
            raise
        return depths

    async def unseal(self, definition: Definition) -> None:
        """The destination's deletion has been refused or undone."""
        await self._run(ops.unseal(self._lanes_going_with(definition)))

    async def drop_deleted(self, at_ms: int) -> None:
        """Erase the messages of destinations whose deletion can no longer be undone.

        Only sealed lanes go: another that the catalog lacks may mean an older database instead.
        """
        node = self._node
        for lane, counts in (await reading.all_counts(node.store)).items():
            known = lane in node.directory.subscriptions or node.addresses.of_lane(lane)
            is_due = 0 < counts.sealed_until <= at_ms - limits.KEPT_DELETED_MS
            if is_due and not (counts.doomed or known):
                await self.drop(keys.lane_uid(lane), is_queue=keys.is_queue_lane(lane))

    async def drop(self, uid: str, *, is_queue: bool) -> None:
        """Erase the messages and subscriptions of a destination that the registry has deleted."""
        node = self._node
        await node.definitions.poll()

        def plan(amendment: Amendment) -> None:
            if uid not in node.catalog.by_uid:
                amendment.put.append(CatalogEntry(id="catalog", revision=node.catalog.revision))
                amendment.drop_destination(uid, is_queue=is_queue)
                node.directory.remove(amendment, self._subscriptions_of(uid))

        await node.amend(plan)

    def _subscriptions_of(self, topic_uid: str) -> list[str]:
        """Not those that have followed a rebind, and so go on with another topic."""
        node = self._node
        return [
            lane
            for lane, entry in node.directory.topic_subscriptions.get(topic_uid, {}).items()
            if not (bound := node.addresses.bound_topic(entry)) or bound.definition.uid == topic_uid
        ]

    def _sent_back(self, envelope: Envelope) -> Send | str:
        if (destination := dead_origin(envelope)) is None:
            return "that are not dead letters"
        addresses, properties = self._node.addresses, envelope.properties
        if lane := str(properties.get(DEAD_SUBSCRIPTION, "")):
            entry = self._node.directory.subscriptions.get(lane)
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
            lane, destination = keys.queue_lane(queue.definition.uid), queue.destination
        revived = msgspec.structs.replace(envelope, properties=intake.own_properties(envelope))
        send = _sent_to(revived, destination)
        send.into = lane
        return send

    async def _transfer(
        self, lane: str, wanted: list[str], by: Principal, make: Callable[[Envelope], Send | str]
    ) -> Transferred:
        """`make` gives each message's send, or in words what sort of message has to stay."""
        await self._node.sync()
        producer, moved = Producer(self._node, by, verbatim=True), Transferred()
        for step in in_steps(_valid(wanted)):
            payloads = await reading.payloads(self._node.store, lane, step, whole=True)
            sends = []
            for ticket in filter(payloads.__contains__, step):
                if isinstance(send := make(decode(payloads[ticket])), str):
                    moved.left[send] += 1
                else:
                    send.terms = {"receipts": [(lane, "", [ticket])], "outcome": "removed"}
                    sends.append(send)
            for error in await asyncio.gather(*map(producer.start, sends)):
                moved.add(error)
            if moved.error:
                break
        return moved


def check_deletion(what: str, depth: int, most: int | None) -> None:
    """A deletion takes no more messages than the one who asked for it had been told of."""
    if most is not None and depth > most:
        holds = f"{what} holds {depth:,} message{'' if depth == 1 else 's'}"
        raise IllegalState(
            f"{holds} by now, not {most:,}. Nothing was deleted."
            if most
            else f"{holds}. Purge it first, or force the deletion."
        )


def _sent_to(envelope: Envelope, destination: Destination) -> Send:
    return Send([msgspec.structs.replace(envelope, destination=destination)], is_transfer=True)
