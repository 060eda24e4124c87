"""What all links share: attaching, detaching, and the temporary destination of a dynamic one."""

import secrets
from contextlib import suppress

from messaging.gateways.amqp.channel import Channel
from messaging.gateways.amqp.codec.composites import several
from messaging.gateways.amqp.codec.performatives import (
    RECEIVER,
    Attach,
    Detach,
    Error,
    Flow,
    Source,
    Target,
    Transfer,
)
from messaging.gateways.amqp.mapping.addresses import kind_by_capabilities
from waypost.errors import JMSError, ProtocolError, WaypostError
from waypost.model.destinations import Temporary, TemporaryQueue, TemporaryTopic


class Link:
    """Its handle is the client's own, in our frames too."""

    def __init__(self, channel: Channel, attach: Attach) -> None:
        self.ended = False  # We have detached it, or are about to. The client may not know yet.
        self._channel = channel
        self._peer = channel.peer
        self._session = channel.peer.session
        self._attach = attach
        self._handle = attach.handle
        self._temporary: Temporary | None = None
        self._answer = Attach(
            attach.name, attach.handle, not attach.role, attach.snd_settle_mode,
            attach.rcv_settle_mode, initial_delivery_count=0 if attach.role == RECEIVER else None,
        )  # fmt: skip

    # A subclass provides these.

    async def open(self) -> None:
        """Put the source and the target in `_answer`, or raise."""
        raise NotImplementedError

    def start(self) -> None:
        """The client has been answered."""

    def on_flow(self, flow: Flow) -> None:
        raise NotImplementedError

    def on_transfer(self, transfer: Transfer, payload: bytes) -> None:
        raise ProtocolError("A transfer came on a link that the client receives on.")

    async def release(self, *, by_client: bool) -> None:
        """Let go of all that the link holds."""
        raise NotImplementedError

    async def destroy(self) -> None:
        """The client has closed the link for good, and not only detached it."""

    def on_lost(self) -> None:
        """The connection has ended. The engine clears away what it knows of."""

    # For the session.

    def opened(self, error: WaypostError | None) -> None:
        """A refusal is an answer without our end of the link, and then a detach."""
        if error and self._attach.role == RECEIVER:
            self._answer.source = None
        elif error:
            self._answer.target = None
        self._channel.write(self._answer)
        if error:
            self.end(error)
        else:
            self.start()

    def end(self, error: WaypostError) -> None:
        """Detach from our side."""
        if not self.ended:
            self.ended = True
            self._channel.write(Detach(self._handle, True, Error.of(error)))
            self._session.spawn(self._clear(by_client=False))

    async def close(self, *, for_good: bool = False) -> None:
        """The client has detached it, or has ended its session or its connection."""
        if not self.ended:
            self.ended = True
            await self._clear(by_client=True)
            if for_good:
                await self.destroy()

    # For subclasses.

    async def _create_temporary(self, terminus: Source | Target) -> Temporary:
        is_topic = kind_by_capabilities(several(terminus.capabilities)) == "topic"
        temporary = (TemporaryTopic if is_topic else TemporaryQueue)(f"ID:{secrets.token_hex(12)}")
        await self._session.create_temporary(temporary)
        self._temporary = temporary
        return temporary

    def _echo_target(self) -> Target:
        """The client's own end of a link on which it receives."""
        given = self._attach.target
        return Target(given.address) if isinstance(given, Target) else Target()

    async def _clear(self, *, by_client: bool) -> None:
        await self.release(by_client=by_client)
        if self._temporary and not self._session.connection.closing:
            # While another link consumes from it, it stays, until the connection ends.
            with suppress(JMSError):
                await self._session.delete_temporary(self._temporary)
