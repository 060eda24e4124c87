"""A message on its way to a consumer, and the ways in which that ends."""

import asyncio
from collections.abc import Iterable
from typing import Any, Literal, Protocol

import msgspec

from messaging.model import lanes, tickets
from registry.definitions import Definition
from waypost.envelope import Envelope, decode
from waypost.model.destinations import Destination, Queue

UNLIMITED = 1 << 52  # as credit

# How a message leaves its lane. Each is also the name of a count.
Outcome = Literal["acknowledged", "expired", "dead", "removed"]
# Why a held message goes back. return_held() in holding.lua says what each does to its mark.
Why = Literal["unseen", "failed", "crashed", "orphaned", "excused"]


class Receipt(msgspec.Struct, gc=False):
    """Messages of one lane that one holder has. With no holder, ones that are waiting."""

    lane: str
    holder: str
    tickets: list[str]


class Recipient(Protocol):
    """What the end of a delivery needs of its consumer."""

    unsettled: int
    unsettled_bytes: int
    stopped: bool

    def all_settled(self) -> None: ...
    def put_back(self, deliveries: "list[Delivery]") -> None: ...
    def hold_until(self, returned: "asyncio.Future[Any]") -> None: ...
    def back_off(self, deliveries: "list[Delivery]", wait_ms: int) -> None: ...


class Delivery(msgspec.Struct, eq=False):
    """One handing-over of a message.

    `payload` is the encoded envelope. A stored message's is dropped once the gateway's callback
    returns, so a consumer that never acknowledges costs the node little.
    """

    consumer: Recipient | None
    lane: str
    ticket: str
    holder: str  # empty for a direct message, which is not stored
    payload: bytes
    settings: Definition
    tag: int = 0  # its number on its connection
    count: int = 1  # JMSXDeliveryCount
    crashes: int = 0  # how many consumers have vanished while they held it (ACK-13)
    seen: bool = False  # whether it counts as failed if this one vanishes too
    excused: int = 0  # how many of the earlier deliveries came back through no fault of its own
    refused: bool = False  # the broker has refused a commit of this one for want of room (ACK-15)
    message_id: str = ""  # kept by a gateway whose clients may acknowledge by it

    @property
    def attempt(self) -> int:
        """`count`, less the deliveries that do not count towards back-off and dead letters."""
        return self.count - self.excused

    @property
    def is_last(self) -> bool:
        """Whether its failure would make the message a dead letter (EXT-6, ACK-15)."""
        return not self.refused and 0 < self.settings.max_deliveries <= self.attempt

    @property
    def position(self) -> int:
        """Unique in the lane, and the same at each redelivery."""
        return tickets.sequence(self.ticket)

    @property
    def stored_ms(self) -> int:
        return tickets.stored_ms(self.ticket)

    @property
    def is_direct(self) -> bool:
        return self.consumer is not None and not self.holder

    def envelope(self) -> Envelope:
        return decode(self.payload)

    def source(self, message: Envelope) -> Destination:
        """The queue that it was taken from, or the topic that `message` was published to."""
        is_lasting_queue = lanes.is_queue(self.lane) and not lanes.is_listed(self.lane)
        return Queue(self.settings.name) if is_lasting_queue else message.destination

    def read_mark(self, mark: str) -> None:
        """Take in what the store remembers of the message's earlier deliveries."""
        _, self.crashes, *excused = map(int, mark.split(","))
        self.count, self.excused = next_count(mark), sum(excused)


def next_count(mark: str) -> int:
    """The JMSXDeliveryCount that a waiting message with this mark, if any, will have."""
    return int(mark.partition(",")[0]) + 1 if mark else 1


def receipts(deliveries: Iterable[Delivery]) -> list[Receipt]:
    """The receipts for those deliveries that are held in the store."""
    grouped: dict[tuple[str, str], list[str]] = {}
    lane = holder = None
    run: list[str] = []
    for delivery in deliveries:
        if delivery.holder is not holder or delivery.lane is not lane:
            lane, holder = delivery.lane, delivery.holder
            run = grouped.setdefault((lane, holder), [])
        run.append(delivery.ticket)
    return [Receipt(lane, holder, run) for (lane, holder), run in grouped.items() if holder]
