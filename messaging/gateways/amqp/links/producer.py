"""A link on which the client sends to a destination, or with no address to any."""

from functools import partial

from messaging.gateways.amqp.channel import Channel
from messaging.gateways.amqp.codec.composites import several
from messaging.gateways.amqp.codec.performatives import (
    Attach,
    Target,
    TransactionalState,
    Transfer,
)
from messaging.gateways.amqp.links.incoming import Incoming
from messaging.gateways.amqp.mapping.addresses import kind_by_capabilities
from messaging.model import limits
from messaging.model.send import Send
from waypost.errors import ConnectionLost, InvalidDestination, WaypostError
from waypost.model.destinations import Destination


class ProducerLink(Incoming):
    def __init__(self, channel: Channel, attach: Attach) -> None:
        super().__init__(channel, attach)
        self._destination: Destination | None = None
        # Qpid JMS gives its producer's id as the source, and numbers that producer's messages.
        producer = (self._peer.is_qpid_jms and self._source.address) or ""
        self._id_prefix = f"ID:{producer.removeprefix('ID:')}"
        self._stamp_name = producer[-limits.NAME_LENGTH :]
        self._has_stamped = False

    async def open(self) -> None:
        given = self._attach.target if isinstance(self._attach.target, Target) else Target()
        address = given.address
        if given.dynamic:
            self._destination = await self._create_temporary(given)
            address = str(self._destination)
        elif address:
            await self._session.catch_up()
            kind = kind_by_capabilities(several(given.capabilities))
            if self._peer.addresses.read_subscription(address, kind):
                raise InvalidDestination(f"{address!r} is a subscription. Send to its topic.")
            self._destination = self._peer.addresses.read(address, kind)
            await self._session.check(self._destination)
            self._session.add_producer(self, self._destination)
        self._answer.target = Target(
            address, dynamic=given.dynamic, capabilities=given.capabilities
        )

    def on_message(self, transfer: Transfer, message: bytes) -> None:
        envelope = self._peer.reader.read(message, self._destination)
        if isinstance(state := transfer.state, TransactionalState):
            self._peer.transactions.get(state.txn_id).send(envelope)
            self.accept(transfer, state.txn_id)
            return
        send = Send((envelope,), partial(self._sent, transfer))
        if self._stamp_name:  # After a failover it repeats what it had no answer to (EXT-23).
            prefix, _, number = envelope.id.rpartition("-")
            if prefix == self._id_prefix and number.isdecimal() and len(number) < 16:
                send.stamp, self._has_stamped = (self._stamp_name, int(number)), True
        self._session.send(send, self._channel.number)

    async def release(self, *, by_client: bool) -> None:
        await super().release(by_client=by_client)
        self._session.remove_producer(self)
        if by_client and self._has_stamped:
            self._session.forget_sender(self._stamp_name)

    def _sent(self, transfer: Transfer, send: Send, error: WaypostError | None) -> None:
        if isinstance(error, ConnectionLost):
            self._peer.gateway.close(error)  # The outcome is unknown, and only that says so.
        elif error:
            self.refuse(transfer, error)
        else:
            self.accept(transfer)
        if not send.followed:
            self._channel.flush_accepted()
