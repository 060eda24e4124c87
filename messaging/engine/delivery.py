"""A message on its way to a consumer."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from messaging.store import tickets
from messaging.store.ops import Receipt
from registry.definitions import Definition
from waypost.envelope import Envelope, decode

if TYPE_CHECKING:
    from messaging.engine.consumer import Consumer


class Delivery(msgspec.Struct, eq=False):
    """One handing-over of a message.

    `payload` is the encoded envelope. A stored message's is dropped once the gateway's callback
    returns, so a consumer that never acknowledges costs the node little.
    """

    consumer: "Consumer | None"
    lane: str
    ticket: str
    holder: str  # empty for a direct message, which is not stored
    payload: bytes
    settings: Definition
    tag: int = 0
    count: int = 1  # JMSXDeliveryCount
    doubts: int = 0  # how many consumers have vanished with it (ACK-13)
    seen: bool = False  # whether it counts as failed if this one vanishes too
    excused: int = 0  # how many of the earlier deliveries came back through no fault of its own
    refused: bool = False  # the broker has refused a commit of this one for want of room (ACK-15)

    @property
    def attempt(self) -> int:
        """`count`, less the deliveries that do not count towards back-off and dead letters."""
        return self.count - self.excused

    @property
    def position(self) -> int:
        """Unique in the lane, and the same at each redelivery."""
        return tickets.sequence(self.ticket)

    @property
    def stored_ms(self) -> int:
        return tickets.stored_ms(self.ticket)

    def envelope(self) -> Envelope:
        return decode(self.payload)

    def read_mark(self, mark: str) -> None:
        counted, self.doubts, *excused = map(int, mark.split(","))
        self.count, self.excused = counted + 1, sum(excused)


def receipts(deliveries: Iterable[Delivery]) -> list[Receipt]:
    """The stored ones among deliveries, as Lua takes them."""
    grouped: dict[tuple[str, str], list[str]] = {}
    lane = holder = None
    run: list[str] = []
    for delivery in deliveries:
        if delivery.holder is not holder or delivery.lane is not lane:
            lane, holder = delivery.lane, delivery.holder
            run = grouped.setdefault((lane, holder), [])
        run.append(delivery.ticket)
    return [(lane, holder, run) for (lane, holder), run in grouped.items() if holder]
