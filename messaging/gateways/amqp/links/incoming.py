"""A link on which the client sends: its credit, whole messages from frames, and their outcomes."""

from messaging.gateways.amqp.channel import SERIAL, Channel
from messaging.gateways.amqp.codec.composites import Composite, several
from messaging.gateways.amqp.codec.conditions import Violation
from messaging.gateways.amqp.codec.performatives import (
    RECEIVER,
    Accepted,
    Attach,
    Disposition,
    Error,
    Flow,
    Rejected,
    Source,
    TransactionalState,
    Transfer,
)
from messaging.gateways.amqp.links.link import Link
from messaging.model import limits
from waypost.errors import MessageTooLarge, ProtocolError, UnsupportedOperation, WaypostError

_CREDIT = 1000  # which counts the messages that have come and await their outcome too


class Incoming(Link):
    """Each transfer that a subclass is given must get one `accept`, `answer` or `refuse`."""

    def __init__(self, channel: Channel, attach: Attach) -> None:
        super().__init__(channel, attach)
        self._source = attach.source or Source()
        self._answer.source = Source(self._source.address, outcomes=self._source.outcomes)
        self._answer.max_message_size = limits.MESSAGE_BYTES
        self._count = attach.initial_delivery_count or 0
        self._credit = self._unanswered = 0
        self._first: Transfer | None = None  # of a message that has more frames to come
        self._pieces = bytearray()
        self._size = 0

    def on_message(self, transfer: Transfer, message: bytes) -> None:
        """A WaypostError refuses it."""
        raise NotImplementedError

    def start(self) -> None:
        self._top_up()

    def on_flow(self, flow: Flow) -> None:
        if flow.echo:
            self._channel.write_flow(self._handle, self._count & SERIAL, self._credit)

    def on_transfer(self, transfer: Transfer, payload: bytes) -> None:
        if self._first is None:
            if transfer.delivery_id is None:
                raise ProtocolError("A message's first transfer needs a delivery-id.")
            if not self._credit:
                self.end(Violation("amqp:link:transfer-limit-exceeded", "The link has no credit."))
                return
            self._count, self._credit = self._count + 1, self._credit - 1
            self._unanswered += 1
            if not (transfer.more or transfer.aborted):
                self._take(transfer, payload, len(payload))
                return
            self._first = transfer
        first = self._first
        first.settled, first.state = (
            first.settled or transfer.settled,
            first.state or transfer.state,
        )
        self._size += len(payload)
        self._peer.count_unfinished(len(payload))
        if self._size <= limits.MESSAGE_BYTES:  # The rest of a larger one is only counted.
            self._pieces += payload
        if transfer.aborted:
            self._drop_pieces()
            self._answered()
        elif not transfer.more:
            message, size = bytes(self._pieces), self._size
            self._drop_pieces()
            self._take(first, message, size)

    async def release(self, *, by_client: bool) -> None:
        self._drop_pieces()

    def accept(self, transfer: Transfer, transaction: bytes | None = None) -> None:
        """The channel keeps this to go with others, until it is flushed."""
        if transfer.settled or self.ended or self._settles_second(transfer):
            self.answer(
                transfer, TransactionalState(transaction, Accepted()) if transaction else Accepted()
            )
        else:
            self._channel.accept(transfer.delivery_id or 0, transaction)
            self._answered()

    def answer(self, transfer: Transfer, state: Composite) -> None:
        if not (transfer.settled or self.ended):
            settles = not self._settles_second(transfer)
            self._channel.write(
                Disposition(RECEIVER, transfer.delivery_id or 0, None, settles, state)
            )
        self._answered()

    def refuse(self, transfer: Transfer, error: WaypostError) -> None:
        """A client that would not hear of a rejection loses the link, so that it does hear."""
        state: Composite = Rejected(Error.of(error))
        if isinstance(transfer.state, TransactionalState):
            self._peer.transactions.doom(transfer.state.txn_id, error)
            state = TransactionalState(transfer.state.txn_id, state)
        outcomes = several(self._source.outcomes)
        if transfer.settled or (outcomes and "amqp:rejected:list" not in outcomes):
            self.end(error)
        else:
            self.answer(transfer, state)

    def _settles_second(self, transfer: Transfer) -> int | None:
        mode = transfer.rcv_settle_mode
        return self._attach.rcv_settle_mode if mode is None else mode

    def _take(self, transfer: Transfer, message: bytes, size: int) -> None:
        try:
            if size > limits.MESSAGE_BYTES:
                raise MessageTooLarge(
                    f"The message is {size} bytes; the limit is {limits.MESSAGE_BYTES}."
                )
            if transfer.message_format:
                raise UnsupportedOperation("Waypost takes only the standard message format, 0.")
            self.on_message(transfer, message)
        except WaypostError as error:
            self.refuse(transfer, error)

    def _drop_pieces(self) -> None:
        self._peer.count_unfinished(-self._size)
        self._first, self._pieces, self._size = None, bytearray(), 0

    def _answered(self) -> None:
        self._unanswered -= 1
        if self._credit + self._unanswered <= _CREDIT // 2 and not self.ended:
            self._top_up()

    def _top_up(self) -> None:
        self._credit = _CREDIT - self._unanswered
        self._channel.write_flow(self._handle, self._count & SERIAL, self._credit)
