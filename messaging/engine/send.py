"""What a producer is asked to do."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from messaging.engine.delivery import Delivery
from messaging.engine.entries import SubscriptionEntry
from messaging.engine.routing import Route
from waypost.envelope import Envelope
from waypost.errors import WaypostError


class Direct(msgspec.Struct, gc=False):
    """A message for subscriptions that are served without the store."""

    subscriptions: list[SubscriptionEntry]
    ticket_rank: str
    ticket_suffix: str
    payload: bytes
    put: int  # its number in the draft, which gives it a sequence
    duplicate: int  # its number among the send's duplicate checks, or 0


class Parcel(msgspec.Struct, gc=False):
    """A send's messages, checked and encoded for the express way into one queue."""

    route: Route
    stamp: tuple[str, int] | tuple[()]
    payloads: list[bytes]
    ranks: list[str]
    suffixes: list[str]
    size: int


def _ignore(send: "Send", error: WaypostError | None) -> None:
    pass


class Send(msgspec.Struct, eq=False):
    """Messages to store and deliveries to acknowledge, all or nothing.

    `done` gets None once it is durable, or the reason why nothing happened. A `stamp` is a
    sender's name and a rising number: a repeat of it gets the first outcome (EXT-23). With
    `refusal` set, that is the answer unless the stamp has an outcome already.
    """

    envelopes: Sequence[Envelope]
    done: Callable[["Send", WaypostError | None], None] = _ignore
    stamp: tuple[str, int] | None = None
    receipts: Sequence[Delivery] = ()
    transacted: bool = False
    refusal: WaypostError | None = None
    one_id: bool = False  # the first message's duplicate id stands for all of them (EXT-10)
    # For the broker's own moves: the one lane to enter, and further terms for send.lua.
    into: str | None = None
    terms: dict[str, Any] | None = None
    shared_body: int = 0  # the entry of the topics' log that has its one message's body already
    body_left_out: int = 0  # and how many bytes of that the message here lacks
    # An operator is moving, copying or importing. Each message must be kept somewhere, pushes no
    # other out of a full queue, and is no duplicate even if the target has seen its id.
    is_transfer: bool = False
    # Set before `done`: the producer's next send is about to be confirmed too.
    followed: bool = False
    found_no_room: bool = False  # also set before `done`: it was refused, and may succeed later
    # The engine's own.
    parcel: Parcel | None = None
    directs: list[Direct] | None = None
    submitted: float = 0.0
    weight: int = 0
    binding: bool = False  # the client's next connection, or another consumer, must see its outcome
