"""What a worker does before and after each call of a handler, on the handler's session."""

from typing import Any

from waypost.core import spans
from waypost.core.callbacks import describe, logger
from waypost.core.channel import NOW
from waypost.core.routines import Routine
from waypost.core.session import Session
from waypost.envelope import REQUEST_ERROR
from waypost.errors import (
    ConnectionLost,
    InvalidDestination,
    MessageFormat,
    TransactionRolledBack,
    WaypostError,
)
from waypost.model.destinations import Temporary
from waypost.model.message import Message
from waypost.wire import frames


class Container:
    def __init__(
        self,
        session: Session,
        name: str,
        manages_transactions: bool,
        final_errors: tuple[type[BaseException], ...],
    ) -> None:
        self._session = session
        self._name = name
        self._manages = manages_transactions
        self._request_id: str | None = None  # as delivered: sending a message on changes its id
        self._final_errors: tuple[type[BaseException], ...] = (MessageFormat, *final_errors)
        self._in_hand: Message | None = None
        self._dead_reason: str | None = None  # set once the message in hand is a dead letter
        session.receipts.defers_seen = True
        session.receipts.on_dead = self._on_dead

    @property
    def suspect(self) -> bool:
        """Whether the message in hand was in flight when a consumer died."""
        return self._session.receipts.last_was_suspect

    @property
    def owns_transaction(self) -> bool:
        return self._session.transaction.managed

    def begin(self, message: Message) -> Routine[None]:
        """The handler is about to run: from here on, a crash counts against a suspect (ACK-13)."""
        if self.suspect and self._session.receipts.holds(message):
            self._session.channel.emit(frames.Seen(message._tag), NOW)
        self._session.transaction.managed = self._manages
        self._in_hand, self._request_id, self._dead_reason = message, message.id, None
        yield from ()

    def finish(self, message: Message, result: Any, error: BaseException | None) -> Routine[None]:
        """Answer and commit, or roll back with the reason. Tell a requester of a dead letter."""
        session = self._session
        session.transaction.managed = False
        try:
            if error is not None:
                logger.error("%s failed on %s.", self._name, message.id, exc_info=error)
                spans.fail_current(error)
                yield from self._fail(message, error)
            elif session.transaction.rollback_reason is not None:
                yield from session.rollback()
            elif not self._manages and (session.receipts.held or session.receipts.lost):
                logger.error("%s returned without committing %s.", self._name, message.id)
                yield from session.rollback("The handler returned without committing.")
            else:
                if not self._manages:
                    session.transaction.take_sends()
                yield from self._answer_and_commit(message, result)
        except (TransactionRolledBack, ConnectionLost) as failure:
            logger.warning("%s could not commit %s: %s", self._name, message.id, failure)
        self._in_hand = None
        if self._dead_reason is not None:
            yield from self._answer_with_error(message, self._dead_reason)

    def take_sends(self, message: Message, result: Any) -> Routine[list[bytes] | None]:
        """Take the transaction's sends, reply included. None if it is marked for rollback."""
        if self._session.transaction.rollback_reason is not None:
            return None
        yield from self._answer(message, result)
        return [bytes(envelope) for envelope in self._session.transaction.take_sends()]

    def _answer(self, message: Message, result: Any) -> Routine[None]:
        """Add the reply to the transaction, if one is wanted and the requester is still there."""
        if result is None or message.reply_to is None:
            return
        try:
            yield from self._session.check(message.reply_to)
        except InvalidDestination as error:
            logger.warning("%s has nowhere to answer %s: %s", self._name, message.id, error)
        else:
            yield from self._session.reply(message, result, correlation_id=self._request_id)

    def _answer_and_commit(self, message: Message, result: Any) -> Routine[None]:
        try:
            yield from self._answer(message, result)
        except Exception as error:  # encoding the result may run the application's code
            logger.error("%s could not answer %s: %s", self._name, message.id, error)
            yield from self._fail(message, error)
        else:
            yield from self._session.commit()
            if result is not None:  # a handler may reject a request, and still answer it
                self._dead_reason = None

    def _fail(self, message: Message, error: BaseException) -> Routine[None]:
        """Roll back. After a final error the message goes straight to its dead-letter queue."""
        reason, receipts = describe(error), self._session.receipts
        if isinstance(error, self._final_errors) and receipts.holds(message):
            try:
                yield from receipts.reject(message, reason)
            except WaypostError as failure:  # it has gone back, and will come again
                logger.warning("%s could not reject %s: %s", self._name, message.id, failure)
        yield from self._session.rollback(reason)

    def _on_dead(self, message: Message, reason: str | None) -> None:
        if message is self._in_hand:
            self._dead_reason = reason or "The handler gave no reason."

    def _answer_with_error(self, message: Message, reason: str) -> Routine[None]:
        """Only a temporary `reply_to` shows that a caller is waiting.

        The reader of a lasting reply queue expects results, and gets nothing else.
        """
        if not isinstance(message.reply_to, Temporary):
            return
        try:
            yield from self._session.reply(
                message, correlation_id=self._request_id, properties={REQUEST_ERROR: reason}
            )
            yield from self._session.commit()
        except WaypostError as error:
            logger.warning("%s could not answer %s: %s", self._name, message.id, error)
