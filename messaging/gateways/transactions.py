"""Open transactions, for protocols whose clients send the work piece by piece."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from messaging import limits
from messaging.engine.connection import Connection
from messaging.engine.delivery import Delivery
from messaging.engine.send import Send
from waypost.envelope import Envelope
from waypost.errors import IllegalState, ResourceAllocation, TransactionRolledBack, WaypostError


@dataclass
class Transaction:
    """`failure` is why it can only roll back. `session` orders its commit among other sends."""

    envelopes: list[Envelope] = field(default_factory=list)
    receipts: list[Delivery] = field(default_factory=list)
    rejected: list[Delivery] = field(default_factory=list)  # to fail once it commits
    undo: list[Callable[[], object]] = field(default_factory=list)
    sequences: dict[Hashable, int] = field(default_factory=dict)  # the last from each producer
    size: int = 0
    session: int = 0
    failure: WaypostError | None = None

    def as_send(self) -> Send:
        """The commit. Raises TransactionRolledBack if some of the work failed."""
        if self.failure:
            raise TransactionRolledBack(f"The transaction was rolled back: {self.failure}")
        return Send(self.envelopes, receipts=self.receipts, transacted=True)

    def roll_back(self) -> None:
        """Give the deliveries that it settled back to their consumers."""
        for step in self.undo:
            step()


class Transactions:
    """One connection's. They live only here until they commit, so they end with it (TX-3)."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._open: dict[Hashable, Transaction] = {}

    def __iter__(self) -> Iterator[tuple[Hashable, Transaction]]:
        return iter(list(self._open.items()))

    def __contains__(self, name: Hashable) -> bool:
        return name in self._open

    def __getitem__(self, name: Hashable) -> Transaction:
        if name not in self._open:
            raise IllegalState(f"Transaction {name!r} has not begun, or has ended.")
        return self._open[name]

    def begin(self, name: Hashable) -> None:
        if name in self._open:
            raise IllegalState(f"Transaction {name!r} has begun already.")
        if len(self._open) >= limits.PRODUCERS:
            raise ResourceAllocation(f"A connection may have {limits.PRODUCERS} open transactions.")
        self._open[name] = Transaction()

    def add(self, transaction: Transaction, envelope: Envelope) -> None:
        """Keep a message for the commit, unless that would pass a limit."""
        if transaction.failure:
            return
        count = len(transaction.envelopes) + len(transaction.receipts)
        transaction.size += self._connection.keep_for_commit(envelope, count, transaction.size)
        transaction.envelopes.append(envelope)

    def end(self, name: Hashable) -> Transaction:
        transaction = self[name]
        del self._open[name]
        self._connection.forget_uncommitted(transaction.size)
        return transaction
