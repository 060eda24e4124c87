"""Messages as operators find them in the store, and what becomes of them when they are moved."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from messaging.model import limits, tickets
from messaging.model.errors import NotHeld
from waypost.envelope import Envelope
from waypost.errors import WaypostError
from waypost.selectors.headers import as_delivered

STEP = 1000  # the most tickets that one bounded operation of the store handles
_STEP_BYTES = 4 * limits.MIB

State = Literal["ready", "delayed", "held"]


def is_prepared(holder: str) -> bool:
    """Whether it is an XA branch in doubt, from which nothing may be taken."""
    return holder.startswith("xa-")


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
    holder: str = ""

    @property
    def for_selectors(self) -> Envelope:
        return as_delivered(self.envelope, self.deliveries + (self.state != "held"))

    @property
    def size(self) -> int:
        return tickets.size(self.ticket)

    @property
    def stored_ms(self) -> int:
        return tickets.stored_ms(self.ticket)

    @property
    def consumed_ms(self) -> int:
        return tickets.consumed_ms(self.ticket)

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


def in_steps(wanted: Sequence[str]) -> Iterator[list[str]]:
    """Split tickets so that the node need not hold many of their messages at once."""
    step: list[str] = []
    size = 0
    for ticket in wanted:
        step.append(ticket)
        size += tickets.size(ticket)
        if size > _STEP_BYTES or len(step) == STEP:
            yield step
            step, size = [], 0
    if step:
        yield step
