"""A session's open transaction. Its sends wait here, and leave with the commit."""

from typing import Any

from msgspec import Raw

from waypost.core.callbacks import Callbacks
from waypost.core.channel import Channel
from waypost.core.receipts import Receipts
from waypost.core.routines import Routine
from waypost.core.sends import FRAME_OVERHEAD, SendStream
from waypost.core.state import SessionState
from waypost.errors import (
    ConnectionLost,
    IllegalState,
    ResourceAllocation,
    TransactionInProgress,
    TransactionRolledBack,
    WaypostError,
)

_BYTES_A_RECEIPT = 9


class Transaction:
    def __init__(
        self,
        channel: Channel,
        session: SessionState,
        receipts: Receipts,
        sends: SendStream,
        completions: Callbacks,
    ) -> None:
        self.rollback_reason: str | None = None  # why it may only roll back
        self.managed = False  # a worker will end it, so the application may not
        self._session = session
        self._channel = channel
        self._receipts = receipts
        self._sends = sends
        self._completions = completions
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

        error = yield from self._sends.wait(
            self._sends.submit(envelopes, list(held), then=answered)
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
        if self._session.ack == "xa":
            raise TransactionInProgress(f"An XA session cannot {action} by itself: use session.xa.")
        if self.managed:
            raise TransactionInProgress(
                f"The worker manages this transaction, so a handler cannot {action}: return, "
                "raise, or call set_rollback_only()."
            )
        if self._session.ack != "transacted":
            raise IllegalState(f'Only a session with ack="transacted" can {action}.')
        self._completions.refuse_from_inside(action)
        yield from self._completions.until_done()
        self._session.require_open()
