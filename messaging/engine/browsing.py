"""A client's browser (the BROWSE rules)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from messaging import limits
from messaging.engine.clock import now_ms
from messaging.engine.delivery import Delivery
from messaging.store import keys, ops, reading, tickets
from registry.definitions import Right
from waypost.envelope import decode
from waypost.errors import InvalidDestination
from waypost.model.destinations import Destination
from waypost.selectors import compile_selector

if TYPE_CHECKING:
    from messaging.engine.connection import Connection

_PAGE_MESSAGES = 256
_PAGE_BYTES = limits.MIB


@dataclass(frozen=True)
class Page:
    messages: list[Delivery]  # copies: there is nothing to settle
    cursor: str | None  # None after the last page. A page before that may be empty.


async def page(
    connection: "Connection", address: Destination, text: str | None, cursor: str, *, coerce: bool
) -> Page:
    node, store = connection.node, connection.node.store
    selector = compile_selector(text, coerce=coerce)
    members = await node.addresses.resolve(
        address, connection.principal, Right.BROWSE, create=False
    )
    member = members[0]
    if len(members) > 1 or member.is_pattern or member.definition.kind != "queue":
        raise InvalidDestination(f"Only a single queue can be browsed, and {address} is not one.")
    if member.temporary and member.temporary.connection != connection.id:
        raise InvalidDestination(f"{address} is another connection's.")
    lane = keys.queue_lane(member.definition.uid)

    limit = ops.STEP if selector else _PAGE_MESSAGES
    listed = await reading.ready_after(store, lane, cursor, limit)
    following = listed[-1] if len(listed) == limit else None
    now = now_ms()
    listed = [ticket for ticket in listed if not 0 < tickets.expires_ms(ticket) <= now]
    if selector:
        heads = await reading.payloads(store, lane, listed, whole=False)
        listed = [
            ticket for ticket in listed if ticket in heads and selector(decode(heads[ticket]))
        ]
    size = 0
    for count, ticket in enumerate(listed[:-1], 1):
        if (size := size + tickets.size(ticket)) > _PAGE_BYTES:
            listed, following = listed[:count], ticket
            break

    payloads = await reading.payloads(store, lane, listed, whole=True)
    found = [ticket for ticket in listed if ticket in payloads]
    messages = [Delivery(None, lane, t, "", payloads[t], member.definition) for t in found]
    for message, mark in zip(messages, (await store.read(ops.locate(lane, found)))[2], strict=True):
        if mark:
            message.read_mark(mark)
    return Page(messages, following)
