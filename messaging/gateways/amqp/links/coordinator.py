"""The link on which a client declares transactions and discharges them."""

from functools import partial

from messaging.gateways.amqp.channel import Channel
from messaging.gateways.amqp.codec import sections
from messaging.gateways.amqp.codec.composites import recognise
from messaging.gateways.amqp.codec.conditions import Violation
from messaging.gateways.amqp.codec.performatives import (
    Accepted,
    Attach,
    Coordinator,
    Declare,
    Declared,
    Discharge,
    Transfer,
)
from messaging.gateways.amqp.links.incoming import Incoming
from messaging.gateways.notes import Note
from waypost.errors import ProtocolError, UnsupportedOperation, WaypostError

_CAPABILITIES = ["amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"]


class CoordinatorLink(Incoming):
    def __init__(self, channel: Channel, attach: Attach) -> None:
        super().__init__(channel, attach)
        self._declared: set[bytes] = set()
        self._is_open = Note(self._session, "coordinator", attach.name)
        self._has_failed_over = False  # until its first transaction here has ended

    async def open(self) -> None:
        self._answer.target = Coordinator(_CAPABILITIES)
        self._channel.has_coordinator = True
        if self._peer.is_qpid_jms:
            self._has_failed_over = await self._is_open.read()

    def on_message(self, transfer: Transfer, message: bytes) -> None:
        parts, transactions = sections.split(message), self._peer.transactions
        order = parts.body_code == sections.VALUE and recognise(sections.content(parts.body))
        if isinstance(order, Declare):
            if order.global_id is not None:
                raise UnsupportedOperation("Over AMQP, Waypost has only local transactions.")
            if self._peer.is_qpid_jms:
                self._is_open.affirm()
            self._declared.add(name := transactions.declare(self._channel.number))
            self.answer(transfer, Declared(name))
        elif isinstance(order, Discharge):
            self._declared.discard(order.txn_id)
            # Having rolled back what spanned a failover, Qpid JMS releases its prefetch, and yet
            # goes on to hand that to its application.
            self._channel.releases_seen = self._has_failed_over and bool(order.fail)
            self._has_failed_over = False
            if order.fail:
                transactions.roll_back(order.txn_id)
                self._discharged(transfer, None)
            else:
                transactions.commit(order.txn_id, partial(self._discharged, transfer))
        else:
            raise ProtocolError("A coordinator takes only declare and discharge.")

    async def release(self, *, by_client: bool) -> None:
        await super().release(by_client=by_client)
        self._peer.transactions.abandon(self._declared)
        self._is_open.forget()

    def _discharged(self, transfer: Transfer, error: WaypostError | None) -> None:
        if error and self._peer.is_qpid_jms:
            # It reports amqp:transaction:rollback as "in doubt", and any other as a rollback.
            self.refuse(transfer, Violation("amqp:precondition-failed", str(error)))
        elif error:
            self.refuse(transfer, error)
        else:
            self.answer(transfer, Accepted())
