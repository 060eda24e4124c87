"""What frames hold: transport (part 2 of the standard), transactions (part 4) and SASL (part 5)."""

from typing import Any

from messaging.gateways.amqp.codec.composites import (
    U8,
    U16,
    U32,
    U64,
    Composite,
    Fields,
    Word,
    Words,
    described_as,
)
from messaging.gateways.amqp.codec.conditions import condition_of
from messaging.gateways.amqp.codec.values import Symbol
from waypost.errors import InvalidClientID, WaypostError

SENDER, RECEIVER = False, True  # roles
UNSETTLED, SETTLED = 0, 1  # how a sender sends. The default, 2, leaves it the choice.
FIRST = 0  # when a receiver settles

_DESCRIPTION_BYTES = 300  # An error must fit the smallest frame that a client may ask for.


@described_as(0x1D, "error")
class Error(Composite):
    condition: Word
    description: str | None = None
    info: Fields | None = None

    @classmethod
    def of(cls, error: WaypostError) -> "Error":
        info: dict[str, Any] = {"code": error.code}
        if isinstance(error, InvalidClientID):
            info["invalid-field"] = Symbol("container-id")
        text = str(error).encode(errors="replace")[:_DESCRIPTION_BYTES].decode(errors="ignore")
        return cls(condition_of(error), text, info)


# The ends of a link.


@described_as(0x28, "source")
class Source(Composite):
    address: str | None = None
    durable: U32 | None = None
    expiry_policy: Word | None = None
    timeout: U32 | None = None
    dynamic: bool | None = None
    dynamic_node_properties: Fields | None = None
    distribution_mode: Word | None = None
    filter: Fields | None = None
    default_outcome: Any = None
    outcomes: Words | None = None
    capabilities: Words | None = None


@described_as(0x29, "target")
class Target(Composite):
    address: str | None = None
    durable: U32 | None = None
    expiry_policy: Word | None = None
    timeout: U32 | None = None
    dynamic: bool | None = None
    dynamic_node_properties: Fields | None = None
    capabilities: Words | None = None


@described_as(0x30, "coordinator")
class Coordinator(Composite):
    capabilities: Words | None = None


# The states of a delivery.


@described_as(0x23, "received")
class Received(Composite):
    section_number: U32
    section_offset: U64


@described_as(0x24, "accepted")
class Accepted(Composite):
    pass


@described_as(0x25, "rejected")
class Rejected(Composite):
    error: Error | None = None


@described_as(0x26, "released")
class Released(Composite):
    pass


@described_as(0x27, "modified")
class Modified(Composite):
    delivery_failed: bool | None = None
    undeliverable_here: bool | None = None


@described_as(0x33, "declared")
class Declared(Composite):
    txn_id: bytes


@described_as(0x34, "transactional-state")
class TransactionalState(Composite):
    txn_id: bytes
    outcome: Any = None


Outcome = Accepted | Rejected | Released | Modified


# What a client sends to a coordinator.


@described_as(0x31, "declare")
class Declare(Composite):
    global_id: Any = None


@described_as(0x32, "discharge")
class Discharge(Composite):
    txn_id: bytes
    fail: bool | None = None


# Frames.


@described_as(0x10, "open")
class Open(Composite):
    container_id: str | None  # The standard requires it, but some clients write null for "".
    hostname: str | None = None
    max_frame_size: U32 | None = None
    channel_max: U16 | None = None
    idle_time_out: U32 | None = None
    outgoing_locales: Words | None = None
    incoming_locales: Words | None = None
    offered_capabilities: Words | None = None
    desired_capabilities: Words | None = None
    properties: Fields | None = None


@described_as(0x11, "begin")
class Begin(Composite):
    remote_channel: U16 | None
    next_outgoing_id: U32
    incoming_window: U32
    outgoing_window: U32
    handle_max: U32 | None = None


@described_as(0x12, "attach")
class Attach(Composite):
    name: str
    handle: U32
    role: bool
    snd_settle_mode: U8 | None = None
    rcv_settle_mode: U8 | None = None
    source: Source | None = None
    target: Any = None  # a Target or a Coordinator
    unsettled: Any = None
    incomplete_unsettled: bool | None = None
    initial_delivery_count: U32 | None = None
    max_message_size: U64 | None = None
    offered_capabilities: Words | None = None
    desired_capabilities: Words | None = None


@described_as(0x13, "flow")
class Flow(Composite):
    next_incoming_id: U32 | None
    incoming_window: U32
    next_outgoing_id: U32
    outgoing_window: U32
    handle: U32 | None = None
    delivery_count: U32 | None = None
    link_credit: U32 | None = None
    available: U32 | None = None
    drain: bool | None = None
    echo: bool | None = None
    properties: Fields | None = None


@described_as(0x14, "transfer")
class Transfer(Composite):
    handle: U32
    delivery_id: U32 | None = None
    delivery_tag: bytes | None = None
    message_format: U32 | None = None
    settled: bool | None = None
    more: bool | None = None
    rcv_settle_mode: U8 | None = None
    state: Any = None
    resume: bool | None = None
    aborted: bool | None = None


@described_as(0x15, "disposition")
class Disposition(Composite):
    role: bool
    first: U32
    last: U32 | None = None
    settled: bool | None = None
    state: Any = None


@described_as(0x16, "detach")
class Detach(Composite):
    handle: U32
    closed: bool | None = None
    error: Error | None = None


@described_as(0x17, "end")
class End(Composite):
    error: Error | None = None


@described_as(0x18, "close")
class Close(Composite):
    error: Error | None = None


@described_as(0x40, "sasl-mechanisms")
class SaslMechanisms(Composite):
    mechanisms: Words


@described_as(0x41, "sasl-init")
class SaslInit(Composite):
    mechanism: Word
    initial_response: bytes | None = None


@described_as(0x42, "sasl-challenge")
class SaslChallenge(Composite):
    challenge: bytes


@described_as(0x43, "sasl-response")
class SaslResponse(Composite):
    response: bytes | None = None


@described_as(0x44, "sasl-outcome")
class SaslOutcome(Composite):
    outcome: U8
