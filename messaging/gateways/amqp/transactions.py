"""A connection's local transactions, by the ids that its client knows them by."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from messaging.engine.session import Transaction
from messaging.gateways.amqp.codec.conditions import Violation
from messaging.gateways.sequential import SequentialGateway
from messaging.model.delivery import Delivery
from messaging.model.send import Done
from waypost.errors import TransactionRolledBack, WaypostError


class _Part(NamedTuple):
    """One disposition in a transaction."""

    committed: Callable[[], object]
    rolled_back: Callable[[], list[Delivery]]  # gives the deliveries that count as failed


class Transactions:
    """Any session of the connection may work in any of them."""

    def __init__(self, gateway: SequentialGateway[Any]) -> None:
        self._gateway = gateway
        self._session = gateway.session
        self._numbers = itertools.count(1)
        self._parts: dict[bytes, list[_Part]] = {}

    def declare(self, stream: int) -> bytes:
        name = b"%d" % next(self._numbers)
        self._session.begin(name)
        self._session.transaction(name).stream = stream
        self._parts[name] = []
        return name

    def get(self, name: bytes) -> Transaction:
        if name not in self._parts:
            raise Violation(
                "amqp:transaction:unknown-id", "The transaction was never declared, or has ended."
            )
        return self._session.transaction(name)

    def doom(self, name: bytes, error: WaypostError) -> None:
        """A client may commit without waiting to hear that a part was refused."""
        if name in self._parts:
            transaction = self.get(name)
            transaction.failure = transaction.failure or error

    def enlist(
        self,
        name: bytes,
        consumed: list[Delivery],
        committed: Callable[[], object],
        rolled_back: Callable[[], list[Delivery]],
    ) -> None:
        self.get(name).acknowledge(consumed, lambda: None)
        self._parts[name].append(_Part(committed, rolled_back))

    def commit(self, name: bytes, done: Done) -> None:
        self.get(name)
        parts = self._parts.pop(name)

        def finished(error: WaypostError | None) -> None:
            if error is None:
                for part in parts:
                    part.committed()
            else:
                self._undo(parts)
                if not isinstance(error, TransactionRolledBack):
                    error = TransactionRolledBack(f"The transaction was rolled back: {error}")
            done(error)

        self._gateway.commit(name, finished)

    def roll_back(self, name: bytes) -> None:
        self.get(name)
        self._session.rollback(name)
        self._undo(self._parts.pop(name))

    def abandon(self, names: set[bytes]) -> None:
        """Roll back those that are still open."""
        for name in names & self._parts.keys():
            self.roll_back(name)

    def _undo(self, parts: list[_Part]) -> None:
        """They fail together, so that they back off together and keep their order."""
        if failed := [delivery for part in parts for delivery in part.rolled_back()]:
            self._session.settle.fail(failed, "Its transaction rolled back.")
