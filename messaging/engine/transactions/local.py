"""A local transaction, for protocols whose clients send its work piece by piece."""

from collections.abc import Callable, Hashable

from messaging.engine.connection import Connection
from messaging.engine.delivery.settler import Settler
from messaging.engine.transactions.buffer import Buffer
from messaging.model.delivery import Delivery
from messaging.model.send import Done, Send
from waypost.envelope import Envelope
from waypost.errors import TransactionRolledBack, WaypostError


class Transaction:
    """It lives only in the node until it commits, so it ends with its connection (TX-3)."""

    def __init__(self, connection: Connection, settler: Settler) -> None:
        self.stream = 0  # of sends, in which its commit takes its turn
        self.failure: WaypostError | None = None  # why it can only roll back
        self._connection = connection
        self._settler = settler
        self._buffer = Buffer()
        self._receipts: list[Delivery] = []
        self._failed: list[tuple[list[Delivery], str]] = []
        self._restores: list[Callable[[], object]] = []
        self._last_numbers: dict[Hashable, int] = {}

    def send(self, envelope: Envelope, stamp: tuple[Hashable, int] | None = None) -> None:
        """`stamp` is a sender and a rising number. A repeat of one adds nothing."""
        if self.failure or (stamp and stamp[1] <= self._last_numbers.get(stamp[0], -1)):
            return
        self._buffer.add(self._connection, envelope, len(self._receipts))
        if stamp:
            self._last_numbers[stamp[0]] = stamp[1]

    def acknowledge(self, deliveries: list[Delivery], restore: Callable[[], object]) -> None:
        """`restore` is called if the transaction does not commit."""
        self._receipts += deliveries
        self._restores.append(restore)

    def fail(self, deliveries: list[Delivery], reason: str, restore: Callable[[], object]) -> None:
        """Count these deliveries as failed, once the transaction has committed."""
        self._failed.append((deliveries, reason))
        self._restores.append(restore)

    def commit(self, submit: Callable[[Send, int], None], done: Done) -> None:
        def finished(error: WaypostError | None) -> None:
            if error:
                self.roll_back()
            for deliveries, reason in () if error else self._failed:
                self._settler.fail(deliveries, reason)
            done(error)

        send = Send(
            self._buffer.take(), lambda _, error: finished(error), None, self._receipts, True
        )
        try:
            if self.failure:
                raise TransactionRolledBack(f"The transaction was rolled back: {self.failure}")
            submit(send, self.stream)
        except WaypostError as error:
            finished(error)

    def roll_back(self) -> None:
        self._buffer.take()
        for restore in self._restores:
            restore()
