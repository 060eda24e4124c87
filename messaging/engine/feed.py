"""A consumer's use of one lane."""

from bisect import insort
from collections.abc import Callable
from typing import TYPE_CHECKING

from registry.definitions import Definition
from waypost.envelope import Envelope

if TYPE_CHECKING:
    from messaging.engine.consumer import Consumer
    from messaging.engine.dispatcher import Dispatcher

FIRST_SCAN = 16


class Search:
    """How far a feed has looked through the ready tickets, so that it looks at each once."""

    __slots__ = ("candidates", "cursors", "epoch", "limit", "mark")

    def __init__(self, epoch: int = -1) -> None:
        self.epoch = epoch
        self.cursors: dict[str, str] = {}
        self.mark = -1
        self.candidates: list[str] = []  # selected and not yet claimed, in delivery order
        self.limit = FIRST_SCAN

    def add(self, tickets: list[str]) -> None:
        known = set(self.candidates)
        for ticket in tickets:
            if ticket not in known:
                insort(self.candidates, ticket)


class Feed:
    def __init__(
        self, feed_id: str, consumer: "Consumer", dispatcher: "Dispatcher", settings: Definition
    ) -> None:
        self.id = feed_id
        self.consumer = consumer
        self.dispatcher = dispatcher
        self.lane = dispatcher.lane
        self.settings = settings
        self.selector: Callable[[Envelope], bool] | None = None
        self.withheld: frozenset[str] = frozenset()  # topics whose messages it must leave for now
        self.checked: object = None  # the state for which the rights on its messages were checked
        self.search = Search()
        self.drained_at = 0  # the dispatcher's wake-up since which it has found nothing more
        self.open = False  # not paused, not replaying, and not standing by
        # After a rebind the old queue is `leaving`, and the new one `waiting` for it to drain.
        self.leaving = False
        self.waiting = False

    @property
    def active(self) -> bool:
        return self.open and not self.waiting and self.dispatcher.owner in (None, self.id)

    def is_drained(self, since: int) -> bool:
        return max(self.drained_at, self.dispatcher.empty_at) >= since
