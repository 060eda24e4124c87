"""A feed is one consumer's use of one lane."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from messaging.model import tickets
from messaging.model.delivery import Delivery, Recipient
from messaging.model.tallies import Addressed
from messaging.store.ops import Seen
from registry.definitions import Definition
from waypost.envelope import Envelope

FIRST_SCAN = 16

_KEPT_PASSED = 2000


class Taker(Recipient, Protocol):
    """What a dispatcher needs of a consumer. `Consumer` explains each of these."""

    epoch: int
    claiming: bool
    resting: "deque[Feed]"

    @property
    def has_room(self) -> bool: ...
    def allowance(self) -> tuple[int, int]: ...
    def accept(self, deliveries: list[Delivery], epoch: int) -> None: ...
    def resume(self) -> None: ...
    def reconsider(self) -> None: ...
    def changed(self) -> None: ...


@dataclass(slots=True, eq=False)
class LaneState:
    """What this node knows of a lane. A wake-up is news that the lane may have something ready."""

    owner: str | None = None  # the one consumer that may take, if any (EXT-1)
    wakes: int = 1  # how many wake-ups there have been
    empty_at: int = 0  # the wake-up since which the lane has had nothing ready
    grouped: bool = False  # whether it holds messages of groups
    feeds: "set[Feed]" = field(default_factory=set)
    watched: "list[Feed]" = field(default_factory=list)  # whose consumers wait for it to drain


class Search:
    """How far a feed has looked through the ready tickets, so that it looks at each once."""

    __slots__ = (
        "_has_forgotten",
        "_passed",
        "_passed_count",
        "candidates",
        "cursors",
        "limit",
        "seen",
    )

    def __init__(self) -> None:
        self.seen = Seen()
        self.limit = FIRST_SCAN
        self.start_afresh()

    def start_afresh(self) -> None:
        self.cursors: dict[str, str] = {}  # by rank, the last place looked at
        self.candidates: list[str] = []  # selected and not yet claimed, in delivery order
        self._passed: dict[str, list[str]] = {}  # selected too, by the other's group that has them
        self._passed_count = 0
        self._has_forgotten = False

    def add(self, found: list[str]) -> None:
        if found:
            self.candidates = sorted(dict.fromkeys(self.candidates + found))

    def pass_over(self, found: Iterable[str]) -> None:
        """Remember tickets that it may have once their groups are free (EXT-2)."""
        for ticket in found:
            if (group := tickets.group(ticket)) and not self._has_forgotten:
                self._passed.setdefault(group, []).append(ticket)
                self._passed_count += 1
        if self._passed_count > _KEPT_PASSED:
            self._passed, self._passed_count, self._has_forgotten = {}, 0, True

    def take_in_freed(self, groups: list[str] | None) -> bool:
        """None stands for any group. Returns False if it has to start afresh instead."""
        for group in list(self._passed) if groups is None else groups:
            passed = self._passed.pop(group, [])
            self._passed_count -= len(passed)
            self.add(passed)
        return not self._has_forgotten


@dataclass(slots=True, eq=False)
class Feed:
    id: str
    consumer: Taker
    lane: str
    state: LaneState
    settings: Definition
    review: Callable[[], None]  # called when its subscription changes
    note: str  # who its consumer is, for the timeline
    traffic: Counter[Addressed | str]  # of that user
    adjust: Callable[[list[Delivery]], None] | None = None  # called before they are handed over
    selector: Callable[[Envelope], bool] | None = None
    priority: int = 0
    reads_count: bool = False  # whether that may look at how often a message has been delivered
    withheld: frozenset[str] = frozenset()  # topics whose messages it must leave for now
    checked: object = None  # the state for which the rights on its messages were checked
    search: Search = field(default_factory=Search)
    drained_at: int = 0  # the wake-up since which it has found nothing more
    open: bool = False  # neither paused nor replaying
    # After a rebind the old queue is `leaving`, and the new one `waiting` for it to drain.
    leaving: bool = False
    waiting: bool = False

    @property
    def active(self) -> bool:
        return self.open and not self.waiting and self.state.owner in (None, self.id)

    def is_drained(self, since_wake: int) -> bool:
        return max(self.drained_at, self.state.empty_at) >= since_wake

    def look_again(self) -> None:
        """Its selector has changed, so what it has passed over may now be for it."""
        self.search, self.drained_at = Search(), 0
