"""A link's deliveries that await their outcomes, and what each outcome means to the engine."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import Any

from messaging.gateways.amqp.channel import Channel
from messaging.gateways.amqp.codec.performatives import (
    SENDER,
    Accepted,
    Disposition,
    Modified,
    Outcome,
    Rejected,
    Released,
    Source,
    TransactionalState,
)
from messaging.model.delivery import Delivery, Why
from waypost.errors import WaypostError

OUTCOMES = [f"amqp:{name}:list" for name in ("accepted", "rejected", "released", "modified")]

Held = dict[int, Delivery]  # by number in the session


class Unsettled:
    """`numbered` is the session's index: whose delivery each number is."""

    def __init__(
        self, channel: Channel, source: Source | None, numbered: dict[int, "Unsettled"]
    ) -> None:
        asked = source and source.default_outcome
        # For a delivery that the client settles with no outcome.
        self.default_outcome = asked if isinstance(asked, Accepted | Released) else Modified(True)
        self._channel = channel
        self._settle = channel.peer.session.settle
        self._numbered = numbered
        self._held: Held = {}
        self._enlisted: set[int] = set()  # whose outcome awaits a commit
        self._rolled_back: set[int] = set()  # that the client kept through a rollback

    def add(self, number: int, delivery: Delivery) -> None:
        self._held[number], self._numbered[number] = delivery, self

    def on_disposition(self, numbers: list[int], state: Any, settled: bool) -> None:
        if self._enlisted:
            if settled:
                self._take(list(self._enlisted.intersection(numbers)))
            numbers = [n for n in numbers if n in self._held and n not in self._enlisted]
        if type(state) is Accepted and numbers:
            self._apply(state, self._take(numbers), confirm=not settled)
        elif isinstance(state, TransactionalState):
            outcome = state.outcome if isinstance(state.outcome, Outcome) else None
            if numbers and (outcome or settled):
                self._enlist(numbers, state.txn_id, outcome or self.default_outcome, settled)
        elif numbers and (isinstance(state, Outcome) or settled):
            outcome = state if isinstance(state, Outcome) else self.default_outcome
            if isinstance(outcome, Released) and self._has_failed(numbers):
                outcome = Modified(True)
            self._apply(outcome, self._take(numbers), confirm=not settled)

    def close(self, why: Why) -> Awaitable[bool]:
        """Return them all, but for those that are a transaction's to settle."""
        enlisted = self._enlisted.copy()
        left = self._take(list(self._held))
        return self._settle.release([d for n, d in left.items() if n not in enlisted], why)

    def _take(self, numbers: list[int]) -> Held:
        taken = {}
        for number in numbers:
            taken[number] = self._held.pop(number)
            del self._numbered[number]
        if self._enlisted or self._rolled_back:
            self._enlisted.difference_update(numbers)
            self._rolled_back.difference_update(numbers)
        return taken

    def _has_failed(self, numbers: list[int]) -> bool:
        """Clients release what has failed, and would get it again for ever (ACK-8, TX-3).

        Proton does so after a rollback, and Qpid JMS when a listener has thrown. That releases its
        prefetch too, but only in a transacted session or behind an older message.
        """
        if self._rolled_back.issuperset(numbers):
            return True
        is_oldest = next(iter(self._held)) == numbers[0]
        return is_oldest and self._channel.peer.is_qpid_jms and not self._channel.has_coordinator

    def _apply(self, outcome: Outcome, taken: Held, *, confirm: bool) -> None:
        """With `confirm`, the client waits for us to settle, which we do once that is durable."""
        settle, deliveries = self._settle, list(taken.values())
        if isinstance(outcome, Accepted):
            settle.acknowledge(deliveries, partial(self._acknowledged, taken) if confirm else None)
            return
        ending: asyncio.Future[Any]
        if isinstance(outcome, Rejected):
            reason = (error.description or error.condition) if (error := outcome.error) else None
            ending = settle.dead_letter(deliveries, reason)
            outcome = Rejected()
        elif isinstance(outcome, Modified) and outcome.undeliverable_here:
            ending = settle.turn_down(deliveries, "Its consumer declared it undeliverable.")
        elif isinstance(outcome, Modified) and outcome.delivery_failed:
            ending = settle.fail(deliveries, "Its consumer reported a failed delivery.")
        else:
            ending = settle.release(
                deliveries, "orphaned" if self._channel.releases_seen else "unseen"
            )
        if confirm:
            ending.add_done_callback(lambda _: self._confirm(taken, outcome))

    def _acknowledged(self, taken: Held, error: WaypostError | None) -> None:
        self._confirm(taken, Released() if error else Accepted())

    def _confirm(self, taken: Held, outcome: Outcome) -> None:
        for number in taken:
            self._channel.write(Disposition(SENDER, number, None, True, outcome))

    def _enlist(self, numbers: list[int], name: bytes, outcome: Outcome, settled: bool) -> None:
        transactions = self._channel.peer.transactions
        transactions.get(name)
        enlisted = {number: self._held[number] for number in numbers}
        if settled:
            self._take(numbers)
        else:
            self._enlisted.update(numbers)

        def committed() -> None:
            if not isinstance(outcome, Accepted):
                self._apply(outcome, enlisted, confirm=False)
            left = self._take([number for number in numbers if number in self._enlisted])
            self._confirm(left, Rejected() if isinstance(outcome, Rejected) else outcome)

        def rolled_back() -> list[Delivery]:
            """What the client has not settled is still its own. The rest has failed (TX-3)."""
            failed = [each for number, each in enlisted.items() if number not in self._enlisted]
            self._rolled_back |= self._enlisted.intersection(numbers)
            self._enlisted.difference_update(numbers)
            return failed

        consumed = list(enlisted.values()) if isinstance(outcome, Accepted) else []
        transactions.enlist(name, consumed, committed, rolled_back)
