"""Which messages a job acts on, and the walk through them."""

import msgspec

from messaging.hosting import runtime
from messaging.model import tickets as ticket_parts
from messaging.model.stored import STEP, State
from messaging.operations.observe import search
from messaging.operations.observe.search import EVERYTHING, Filter
from waypost.errors import IllegalArgument

# Delayed first: one that falls due during the walk is then met among the ready ones.
WAITING: tuple[State, ...] = ("delayed", "ready")


class Selection(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The messages in `states` that match `only`; with `tickets`, just those among them."""

    only: Filter = EVERYTHING
    states: tuple[State, ...] = WAITING
    tickets: tuple[str, ...] | None = None
    since_ms: int = 0  # by the time when they were stored, or else consumed; 0 sets no bound
    until_ms: int = 0
    last_sequence: int | None = None  # see `frozen`

    def __post_init__(self) -> None:
        if self.tickets is not None and len(self.tickets) > STEP:
            raise IllegalArgument(f"Name at most {STEP} messages at once, or use a filter.")
        for ticket in self.tickets or ():
            if not ticket_parts.is_ticket(ticket):
                raise IllegalArgument(f"{ticket!r:.80} is not a ticket that browsing gave.")

    def frozen(self, lane: str) -> "Selection":
        """The same, leaving out whatever is sent to a lane from now on."""
        if self.last_sequence is not None:
            return self
        last = runtime.run(lambda admin: admin.inspector.last_sequence(lane))
        return msgspec.structs.replace(self, last_sequence=last)

    @property
    def is_everything(self) -> bool:
        return not (self.only or self.tickets is not None or self.since_ms or self.until_ms)

    @property
    def is_purge(self) -> bool:
        return self.is_everything and {*WAITING} <= {*self.states}

    def step(self, lane: str, cursor: str) -> tuple[list[str], int, str | None]:
        """The chosen tickets of one step, how many were looked at, and the next cursor."""
        if self.tickets is not None:
            found = search.matching(lane, sorted(set(self.tickets)), self.only)
            return [m.ticket for m in found if m.state in self.states], len(self.tickets), None
        number, _, within = cursor.partition("|")
        if number not in ("", *map(str, range(len(self.states)))):
            raise IllegalArgument(f"{cursor!r:.80} is not a cursor of this selection.")
        stage = int(number or 0)
        listed = search.light_listing(lane, self.states[stage], within)
        earlier = [ticket for ticket in listed.tickets if not self._is_late(ticket)]
        chosen = [ticket for ticket in earlier if self._is_in_range(ticket)]
        if self.only:
            chosen = [stored.ticket for stored in search.matching(lane, chosen, self.only)]
        following = listed.cursor
        if following is None:
            return chosen, len(earlier), f"{stage + 1}|" if self.states[stage + 1 :] else None
        if self.states[stage] == "ready" and self._is_late(following):
            following = following[0] + "~"  # The rest of this priority came later still.
        return chosen, len(earlier), f"{stage}|{following}"

    def _is_late(self, ticket: str) -> bool:
        return self.last_sequence is not None and ticket_parts.sequence(ticket) > self.last_sequence

    def _is_in_range(self, ticket: str) -> bool:
        at_ms = ticket_parts.consumed_ms(ticket) or ticket_parts.stored_ms(ticket)
        return self.since_ms <= at_ms <= (self.until_ms or at_ms)
