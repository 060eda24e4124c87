"""Sending without a connection: single messages, batches and edited copies."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

from django.utils import timezone

from messaging.engine.admin import Admin, new_bin
from messaging.hosting import runtime
from messaging.model import limits
from messaging.model.logins import Hello
from messaging.model.stored import Stored
from messaging.models import Job
from messaging.operations import dead_letters
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.repair import actions, jobs
from registry import audit
from registry.definitions import Right
from waypost.envelope import Envelope
from waypost.errors import IllegalArgument
from waypost.model.destinations import Destination, Name
from waypost.wire.frames import ConsumerSpec


def check_names(caller: Caller, destinations: Iterable[Destination]) -> None:
    """Raise the naming error for a bound name that leads nowhere, as a lookup would."""
    for destination in set(destinations):
        if isinstance(destination, Name):
            caller.require(Right.LOOKUP, destination.name)
            caller.catalog.resolve(destination.name)


def check_receivable(caller: Caller, spec: ConsumerSpec) -> None:
    """A plain subscription would end with the request, and take the leased message with it."""
    destination = spec.destination
    found = (
        caller.catalog.resolve(destination.name) if isinstance(destination, Name) else destination
    )
    if found.kind == "topic" and not spec.durable:
        raise IllegalArgument(
            "To receive from a topic, name a subscription: it collects messages between calls."
        )


def commit(
    caller: Caller,
    envelopes: Sequence[Envelope],
    receipts: Sequence[str] = (),
    protocol: str = "rest",
) -> Callable[[Admin], Awaitable[None]]:
    """Work for the runtime: store messages and acknowledge leases, all or nothing.

    `check_names` comes first.
    """
    hello = Hello(protocol, caller.peer)
    return lambda admin: admin.leases.commit(caller.principal, envelopes, receipts, hello)


def send(caller: Caller, envelopes: Sequence[Envelope], protocol: str) -> None:
    """On return they are on disk."""
    check_names(caller, (envelope.destination for envelope in envelopes))
    runtime.run(commit(caller, envelopes, protocol=protocol))


def home_of(caller: Caller, backlog: Backlog, stored: Stored) -> Backlog:
    """Where an edited copy goes by default: for a dead letter, only where it failed."""
    origin = dead_letters.origin_of(caller.catalog, stored.envelope)
    return dead_letters.place_of(caller, origin) if origin else backlog.owner


def resend(
    caller: Caller,
    backlog: Backlog,
    stored: Stored,
    edited: Envelope,
    to: Backlog | None,
    *,
    keep: bool,
) -> None:
    """Send an edited copy and, unless `keep`, delete the original in the same step.

    That deletion is a job, and can be undone like any other. A consumed original always stays.
    """
    backlog.require(caller, Right.BROWSE, Right.REPAIR, Right.CONSUME)
    to = to or home_of(caller, backlog, stored)
    to.require(caller, Right.SEND)
    sent_to = dead_letters.sent_to(caller.catalog, stored.envelope)
    edited.destination = sent_to if to.subscription else to.destination
    edited.cause, keep = stored.envelope.id, keep or backlog.is_consumed
    if backlog.is_consumed and edited.expires_ms == stored.envelope.expires_ms:
        edited.expires_ms = 0
    bin_ = new_bin(limits.KEPT_DELETED_MS)
    original = None if keep else (backlog.lane, stored.ticket, bin_)
    target = to.lane if to.subscription else to.definition

    runtime.run(lambda admin: admin.repair.resend(edited, caller.principal, original, target))
    if original:
        jobs.create(
            caller, backlog, "delete", bin=bin_, undo_until=timezone.now() + actions.UNDO,
            status=Job.Status.DONE, total=1, examined=1, changed=1,
        )  # fmt: skip
    audit.record(
        caller.principal,
        "edit and resend",
        backlog.definition,
        original=stored.envelope.id,
        copy=edited.id,
        to=to.name,
        kept=keep,
    )
