"""The ways in which a client can end its deliveries."""

import asyncio
import logging
from collections.abc import Iterable
from typing import Any

from messaging.engine.connection import Connection
from messaging.engine.delivery.settlement import Settlement
from messaging.engine.tasks import Tasks
from messaging.model import tickets
from messaging.model.clock import Clock
from messaging.model.delivery import Delivery, Why
from messaging.model.send import Done
from waypost.errors import WaypostError

logger = logging.getLogger(__name__)

_CLOCK_TOLERANCE_MS = 2000


class Settler:
    """Deliveries that are no longer outstanding on the connection are passed over."""

    def __init__(
        self, connection: Connection, settlement: Settlement, tasks: Tasks, clock: Clock
    ) -> None:
        self._connection = connection
        self._settlement = settlement
        self._tasks = tasks
        self._clock = clock

    def find(self, tags: Iterable[int]) -> list[Delivery]:
        """The deliveries with these tags that are outstanding."""
        return list(filter(None, map(self._connection.outstanding.get, tags)))

    def acknowledge(self, deliveries: list[Delivery], done: Done | None = None) -> None:
        """`done` gets None once this is durable, or IllegalState if one was taken back (ACK-14)."""
        guarded = None if done is None else lambda error: self._connection.tell(done, error)
        self._settlement.acknowledge(self._connection.take(deliveries), guarded)

    def fail(
        self,
        deliveries: list[Delivery],
        reason: str | None = None,
        *,
        back_off: bool = True,
        delay_ms: int | None = None,
    ) -> "asyncio.Future[bool]":
        """Return deliveries, counted. Gives whether all were still held, as do the next three."""
        taken = self._connection.take(deliveries)
        return self._settlement.fail(taken, reason, back_off=back_off, delay_ms=delay_ms)

    def release(self, deliveries: list[Delivery], why: Why) -> "asyncio.Future[bool]":
        """Return deliveries: "unseen" ones uncounted, "orphaned" ones flagged and no more."""
        return self._settlement.release(self._connection.take(deliveries), why)

    def dead_letter(
        self, deliveries: list[Delivery], reason: str | None = None
    ) -> "asyncio.Future[bool]":
        return self._settlement.dead_letter(self._connection.take(deliveries), reason)

    def give_up(self, deliveries: list[Delivery], reason: str) -> "asyncio.Future[Any]":
        """A client that counts failures by itself has had enough of these.

        It counts commits that the broker refused too, so such messages go back (ACK-15).
        """
        excused = self.fail([delivery for delivery in deliveries if delivery.refused], reason)
        return asyncio.gather(excused, self.dead_letter(deliveries, reason))

    def undeliverable(self, delivery: Delivery, error: Exception) -> None:
        """A gateway cannot put a message in its protocol's form. That fails this one alone."""
        reason = str(error)
        if not isinstance(error, WaypostError):
            logger.error("A gateway could not encode a message", exc_info=error)
            reason = f"The server could not encode it for its consumer: {type(error).__name__}."
        self.dead_letter([delivery], reason)

    def expire(self, deliveries: list[Delivery]) -> "asyncio.Future[bool]":
        """The client has found these expired. It is the broker's clock that decides."""
        if early := [d for d in deliveries if not self._may_have_expired(d)]:
            self.fail(early, "A consumer whose clock is ahead took it for expired.")
        return self._tasks.spawn(
            self._settlement.expire(self._connection.take(deliveries)), vital=True
        )

    def turn_down(self, deliveries: list[Delivery], reason: str) -> "asyncio.Future[Any]":
        """The client wants these never again, and does not say whether they have expired."""
        expiring = self.expire(list(filter(self._may_have_expired, deliveries)))
        return asyncio.gather(expiring, self.give_up(deliveries, reason))

    def _may_have_expired(self, delivery: Delivery) -> bool:
        return 0 < tickets.expires_ms(delivery.ticket) <= self._clock.now_ms() + _CLOCK_TOLERANCE_MS
