"""A link on which the client receives: its credit, and draining."""

from messaging.gateways.amqp.channel import SERIAL, Channel, remaining
from messaging.gateways.amqp.codec.performatives import SETTLED, Attach, Flow
from messaging.gateways.amqp.links.link import Link
from messaging.gateways.amqp.mapping.writing import write_message
from messaging.model.delivery import Delivery
from waypost.errors import MessageTooLarge, UnsupportedOperation


class Outgoing(Link):
    """The engine gets as much credit as both the link and its session's window have."""

    def __init__(self, channel: Channel, attach: Attach) -> None:
        super().__init__(channel, attach)
        self._answer.target = self._echo_target()
        self._presettles = attach.snd_settle_mode == SETTLED
        self._count = self._credit = 0
        self._granted = 0  # the engine's balance
        self._flows = 0
        self._draining = self._exhausting = False

    # A subclass provides these.

    def grant(self, messages: int) -> None:
        """Change the engine's credit."""
        raise NotImplementedError

    async def exhaust(self) -> None:
        """Return once all that is ready, and that the engine has credit for, has been sent."""
        raise NotImplementedError

    # For the session.

    def on_flow(self, flow: Flow) -> None:
        if "txn-id" in (flow.properties or {}):
            self.end(UnsupportedOperation("Waypost does not support transactional acquisition."))
            return
        if flow.link_credit is not None:
            self._credit = remaining(flow.link_credit, flow.delivery_count or 0, self._count)
        self._flows, self._draining = self._flows + 1, bool(flow.drain)
        self.adjust()
        if flow.echo:
            self._write_flow()

    async def release(self, *, by_client: bool) -> None:
        self._channel.forget(self._handle, self.adjust)

    # For subclasses.

    @property
    def may_send(self) -> bool:
        return bool(self._credit and self._channel.room and not self.ended)

    def send(self, delivery: Delivery) -> int:
        """Gives its number in the session. Raises MessageFormat if AMQP cannot carry it.

        Raises MessageTooLarge if this link cannot.
        """
        message = write_message(delivery.envelope(), delivery.count, self._peer.addresses)
        if len(message) > (most := self._attach.max_message_size or len(message)):
            raise MessageTooLarge(f"A message is {len(message)} bytes; the link takes {most}.")
        self._count, self._credit = (self._count + 1) & SERIAL, self._credit - 1
        return self._channel.send(self._handle, message, self._presettles)

    def adjust(self) -> None:
        """The credit, the window or the engine's balance has changed."""
        if self.ended:
            return
        room = min(self._credit, self._channel.room)
        if room < self._credit:
            self._channel.when_room_grows(self.adjust)
        if change := room - self._granted:
            self._granted = room
            self.grant(change)
        if self._draining and not self._exhausting and (room or not self._credit):
            self._exhausting = True
            self._peer.gateway.spawn(self._drain(), idle=True)

    async def _drain(self) -> None:
        """Send what there is, and then use up the rest of the credit."""
        flows = self._flows
        await self.exhaust()
        self._exhausting = False
        if self._draining and flows == self._flows and (self.may_send or not self._credit):
            self._count, self._credit = (self._count + self._credit) & SERIAL, 0
            self._write_flow()
            self._draining = False
        self.adjust()

    def _write_flow(self) -> None:
        if not self.ended:
            self._channel.write_flow(self._handle, self._count, self._credit, drain=self._draining)
