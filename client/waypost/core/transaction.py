"""A session's open transaction. Its sends wait here, and leave with the commit (the TX rules)."""

from typing import TYPE_CHECKING, Any

from msgspec import Raw

from waypost.core.routines import Routine
from waypost.core.sends import FRAME_OVERHEAD
from waypost.errors import (
    ConnectionLost,
    IllegalState,
    ResourceAllocation,
    TransactionInProgress,
    TransactionRolledBack,
    WaypostError,
)

if TYPE_CHECKING:
    from waypost.core.session import Session

_BYTES_A_RECEIPT = 9


class Transaction:
    def __init__(self, session: "Session") -> None:
        self.rollback_reason: str | None = None  # why it may only roll back
        self._session = session
        self._channel = session.channel
        self._receipts = session.receipts
        self._envelopes: list[Raw] = []
        self._size = 0

    def add(self, envelopes: list[Raw], size: int) -> None:
        limit = self._channel.welcome.max_frame_bytes - FRAME_OVERHEAD
        if self._size + size + len(self._receipts.held) * _BYTES_A_RECEIPT > limit:
            raise ResourceAllocation(f"A transaction holds at most {limit} bytes: commit sooner.")
        self._envelopes += envelopes
        self._size += size

    def take_sends(self) -> list[Any]:
        envelopes, self._envelopes, self._size = self._envelopes, [], 0
        return envelopes

    def commit(self) -> Routine[None]:
        yield from self._before_ending("commit")
        if (reason := self.rollback_reason) is not None:
            yield from self.rollback()
            raise TransactionRolledBack(f"The transaction was marked for rollback: {reason}")
        if self._receipts.lost:
            yield from self.rollback()
            raise TransactionRolledBack(
                "The connection was lost during the transaction. Its sends are discarded, and "
                "what it received will be redelivered."
            )
        envelopes, held = self.take_sends(), self._receipts.remove_all()
        if not envelopes and not held:
            return
        generation = self._channel.generation

        def answered(error: WaypostError | None) -> None:
            if error is not None and held and generation == self._channel.generation:
                self._receipts.give_back(held, str(error))

        error = yield from self._session.sends.wait(
            self._session.sends.submit(envelopes, list(held), then=answered)
        )
        if isinstance(error, TransactionRolledBack | ConnectionLost):
            raise error
        if error is not None:
            raise TransactionRolledBack(f"The transaction was rolled back: {error}") from error

    def rollback(self, reason: str | None = None) -> Routine[None]:
        yield from self._before_ending("roll back")
        self.take_sends()
        reason, self.rollback_reason = reason or self.rollback_reason, None
        yield from self._receipts.give_back_all(reason)

    def set_rollback_only(self, reason: str) -> None:
        self._session.require_open()
        if self._session.ack != "transacted":
            raise IllegalState('Only a session with ack="transacted" can be marked for rollback.')
        self.rollback_reason = str(reason)

    def _before_ending(self, action: str) -> Routine[None]:
        self._session.require_open()
        if self._session.branches is not None:
            raise TransactionInProgress(f"An XA session cannot {action} by itself: use session.xa.")
        if self._session.container is not None and self._session.container.owns_transaction:
            raise TransactionInProgress(
                f"The worker manages this transaction, so a handler cannot {action}: return, "
                "raise, or call set_rollback_only()."
            )
        if self._session.ack != "transacted":
            raise IllegalState(f'Only a session with ack="transacted" can {action}.')
        self._session.refuse_own_callback(action, listeners=False)
        yield from self._session.completions.until_done()
        self._session.require_open()
