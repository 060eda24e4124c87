"""What operators can see. Looking changes nothing, and rights are the caller's to check."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from messaging.engine import origins
from messaging.engine.addresses import physical
from messaging.engine.entries import (
    ConnectionEntry,
    ConsumerEntry,
    NodeEntry,
    SubscriptionEntry,
    TemporaryEntry,
)
from messaging.store import keys, ops, reading, tickets
from messaging.store.counts import Counts
from messaging.store.health import Memory
from registry.definitions import Definition
from waypost.envelope import Envelope, decode
from waypost.errors import IllegalArgument

if TYPE_CHECKING:
    from messaging.engine.node import Node

State = Literal["ready", "delayed", "held"]

_OLDEST_A_CALL = 200


@dataclass(frozen=True, slots=True)
class Stored:
    """A message where it lies."""

    lane: str
    ticket: str
    state: State
    envelope: Envelope
    whole: bool  # if not, the message is large and `envelope.body` is only its start
    deliveries: int  # counted so far, the present one included
    due_ms: int = 0
    holder: str = ""  # for `Repair.release`

    @property
    def size(self) -> int:
        return tickets.size(self.ticket)

    @property
    def stored_ms(self) -> int:
        return tickets.stored_ms(self.ticket)

    @property
    def held_by(self) -> str:
        """A consumer's id, or text starting "lease-" (REST) or "xa-" (a prepared branch)."""
        who = self.holder.partition(" ")[0]
        return "lease-" if who.startswith("lease-") else who  # The rest would settle the lease.

    @property
    def held_since_ms(self) -> int:
        return int(self.holder.partition(" ")[2] or 0) // 1000


@dataclass(frozen=True)
class Listing:
    tickets: list[str]
    cursor: str | None  # None after the last page


@dataclass(frozen=True)
class StorageHealth:
    version: str
    memory: Memory
    disk_free_bytes: int | None
    weaknesses: list[str]  # settings that the operator has accepted, by which messages may be lost
    replicas: int  # that each confirmation waits for
    refusal: str  # why sends are refused, or empty


class Inspector:
    """The directory's lists are this node's copy: `await node.sync()` first for the very latest."""

    def __init__(self, node: "Node") -> None:
        self._node = node

    def lane(self, definition: Definition) -> str:
        """A queue's lane, or a topic's history, whose `sent` counts all that was published."""
        is_queue = definition.kind == "queue"
        return keys.queue_lane(definition.uid) if is_queue else keys.history_lane(definition.uid)

    async def counts(self, lanes: Iterable[str]) -> dict[str, Counts]:
        return await reading.lane_counts(self._node.store, list(lanes))

    async def all_counts(self) -> dict[str, Counts]:
        """The counts of every lane that has been used."""
        return await reading.all_counts(self._node.store)

    async def oldest_ms(self, lanes: Iterable[str]) -> dict[str, int]:
        """When each lane's oldest ready message was stored. Lanes with none are left out."""
        wanted, found = list(lanes), {}
        for start in range(0, len(wanted), _OLDEST_A_CALL):
            some = wanted[start : start + _OLDEST_A_CALL]
            for lane, ticket in zip(
                some, await self._node.store.read(ops.oldest(some)), strict=True
            ):
                if ticket:
                    found[lane] = tickets.stored_ms(ticket)
        return found

    async def last_sequence(self) -> int:
        """No ticket so far has a higher sequence, and each later one will."""
        return int(await self._node.store.ask("HGET", keys.STATE, "sequence") or 0)

    async def listing(self, lane: str, state: State, cursor: str = "", limit: int = 50) -> Listing:
        """Tickets after `cursor`, at a cost that does not depend on the depth.

        Ready ones come in delivery order, and their cursor is the last ticket. Delayed ones come
        by due time. Held ones come in no order, and about `limit` at a time.
        """
        store, limit = self._node.store, min(limit, ops.STEP)
        if state == "ready":
            found = await reading.ready_after(store, lane, cursor, limit + 1)
            return Listing(found[:limit], found[limit - 1] if len(found) > limit else None)
        number, _, ticket = cursor.partition("-")
        if number and not (number.isascii() and number.isdigit() and len(number) < 20):
            raise IllegalArgument(f'"{cursor}" is not a cursor of {state} messages.')
        if state == "held":
            following, held = await reading.held(store, lane, number or "0", limit)
            return Listing(sorted(held), None if following == "0" else following)
        page = await reading.delayed_after(store, lane, int(number or 0), ticket, limit + 1)
        last = f"{page[limit - 1][1]}-{page[limit - 1][0]}" if len(page) > limit else None
        return Listing([ticket for ticket, _ in page[:limit]], last)

    async def cursor_at(self, lane: str, position: int) -> str:
        """The cursor of the ready page that starts at `position`, counted from 0."""
        if position <= 0:
            return ""
        return await reading.ready_at(self._node.store, lane, position - 1) or "~"

    async def messages(self, lane: str, wanted: list[str], *, whole: bool = False) -> list[Stored]:
        """Those of the tickets that are still in the lane. Unless `whole`, no large bodies."""
        store, wanted = self._node.store, list(filter(tickets.is_ticket, wanted))
        payloads = await reading.payloads(store, lane, wanted, whole=whole)
        found = []
        for ticket, due_ms, holder, mark in zip(
            wanted, *await store.read(ops.locate(lane, wanted)), strict=True
        ):
            if ticket in payloads and (holder or due_ms is not False):
                found.append(
                    Stored(
                        lane=lane,
                        ticket=ticket,
                        state="held" if holder else "delayed" if due_ms else "ready",
                        envelope=decode(payloads[ticket]),
                        whole=whole or tickets.size(ticket) <= tickets.LARGE_BYTES,
                        deliveries=int((mark or "0").partition(",")[0]) + bool(holder),
                        due_ms=due_ms or 0,
                        holder=holder or "",
                    )
                )
        return found

    def nodes(self) -> list[NodeEntry]:
        """The nodes that take clients, oldest first. The first does the periodic chores."""
        return [self._node.directory.nodes[node] for node in self._node.servers]

    def connections(self) -> list[ConnectionEntry]:
        return list(self._node.directory.connections.values())

    def consumers(self, lane: str | None = None) -> list[ConsumerEntry]:
        """Oldest first within a lane."""
        by_lane = self._node.directory.consumers
        lanes = by_lane if lane is None else [lane]
        return [entry for name in lanes for entry in by_lane.get(name, {}).values()]

    def standing_by(self, lane: str) -> set[str]:
        """The ids of the consumers that get nothing while another is exclusive."""
        directory, member = self._node.directory, self._node.addresses.of_lane(lane)
        sole = directory.sole_consumer(lane, member.definition if member else None)
        return directory.consumers[lane].keys() - {sole} if sole else set()

    def subscriptions(self, topic: Definition | None = None) -> list[SubscriptionEntry]:
        """All of them, or those that `topic` feeds or fed until they were set aside.

        An entry's id is its lane.
        """
        node = self._node
        if topic is None:
            return [e for e in node.directory.subscriptions.values() if not e.is_deleted]
        by_topic = node.directory.topic_subscriptions
        others = (*by_topic.get(topic.uid, {}).values(), *by_topic.get("", {}).values())
        return origins.subscriptions_fed_by(node, physical(topic)) + [
            entry
            for entry in others
            if entry.retired
            and not entry.is_deleted
            and topic.uid in (entry.topic_uid, entry.last_topic_uid)
        ]

    def temporaries(self) -> list[TemporaryEntry]:
        return list(self._node.directory.temporaries.values())

    async def storage(self) -> StorageHealth:
        store, capacity = self._node.store, self._node.capacity
        await self._node.chores.measure()
        return StorageHealth(
            store.version,
            capacity.memory,
            capacity.disk_free_bytes,
            store.weaknesses,
            store.writer.replicas,
            capacity.refusal,
        )
