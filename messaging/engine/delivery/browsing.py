"""A client looks through a queue without taking anything (the BROWSE rules)."""

from dataclasses import dataclass

from messaging.engine.connection import Connection
from messaging.engine.delivery.heads import read_heads
from messaging.engine.routing.addresses import Addresses
from messaging.model import lanes, limits, tickets
from messaging.model.clock import Clock
from messaging.model.delivery import Delivery
from messaging.model.stored import STEP
from messaging.store import ops, paging, reading
from messaging.store.store import Store
from registry.definitions import Right
from waypost.errors import InvalidDestination
from waypost.selectors import compile_selector
from waypost.selectors.headers import may_read_count
from waypost.wire.frames import ConsumerSpec

_PAGE_MESSAGES = 256
_PAGE_BYTES = limits.MIB


@dataclass(frozen=True)
class Page:
    messages: list[Delivery]  # copies: there is nothing to settle
    cursor: str | None  # None after the last page. A page before that may be empty.


async def page(
    store: Store,
    addresses: Addresses,
    clock: Clock,
    connection: Connection,
    spec: ConsumerSpec,
    cursor: str,
) -> Page:
    address, selector = spec.destination, compile_selector(spec.selector, coerce=spec.coerce)
    members = await addresses.resolve(address, connection.principal, Right.BROWSE, create=False)
    member = members[0]
    if len(members) > 1 or member.is_pattern or member.definition.kind != "queue":
        raise InvalidDestination(f"Only a single queue can be browsed, and {address} is not one.")
    if member.temporary and member.temporary.connection != connection.id:
        raise InvalidDestination(f"{address} is another connection's.")
    lane = lanes.of_queue(member.definition.uid)
    shard = await store.reach(lane)

    limit = STEP if selector else _PAGE_MESSAGES
    listed = await paging.ready_after(shard, lane, cursor, limit)
    following = listed[-1] if len(listed) == limit else None
    now = clock.now_ms()
    listed = [ticket for ticket in listed if not 0 < tickets.expires_ms(ticket) <= now]
    if selector:
        heads = await read_heads(shard, lane, listed, with_counts=may_read_count(spec.selector))
        listed = [ticket for ticket in listed if ticket in heads and selector(heads[ticket])]
    size = 0
    for count, ticket in enumerate(listed[:-1], 1):
        if (size := size + tickets.size(ticket)) > _PAGE_BYTES:
            listed, following = listed[:count], ticket
            break

    payloads = await reading.payloads(shard, lane, listed, whole=True)
    found = [ticket for ticket in listed if ticket in payloads]
    messages = [Delivery(None, lane, t, "", payloads[t], member.definition) for t in found]
    for message, mark in zip(messages, (await shard.read(ops.locate(lane, found)))[2], strict=True):
        if mark:
            message.read_mark(mark)
    return Page(messages, following)
