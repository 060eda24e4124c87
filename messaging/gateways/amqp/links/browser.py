"""A link that gets copies of a queue's messages, and takes none."""

import asyncio

from messaging.engine.session import Browser
from messaging.gateways.amqp.channel import Channel
from messaging.gateways.amqp.codec.performatives import UNSETTLED, Attach
from messaging.gateways.amqp.links import sources
from messaging.gateways.amqp.links.outgoing import Outgoing
from messaging.model.delivery import Delivery
from waypost.errors import MessageFormat, MessageTooLarge, WaypostError


class BrowserLink(Outgoing):
    """It goes through the queue once. Whatever the client says of a copy changes nothing."""

    def __init__(self, channel: Channel, attach: Attach) -> None:
        super().__init__(channel, attach)
        self._presettles = attach.snd_settle_mode != UNSETTLED
        self._browser: Browser | None = None
        self._next: Delivery | None = None  # came after another link had used up the window
        self._is_through = False
        self._changed = asyncio.Event()

    async def open(self) -> None:
        source = self._attach.source
        assert source is not None
        spec = sources.spec_of(self._peer, self._attach, source, None)
        self._browser = await self._session.open_browser(spec, self._on_copy, self._on_end)
        self._answer.source = sources.in_effect(source)

    def grant(self, messages: int) -> None:
        assert self._browser is not None
        self._browser.grant(messages)

    def adjust(self) -> None:
        if self._next and self.may_send:
            copy, self._next = self._next, None
            try:
                self.send(copy)
            except MessageFormat:
                pass  # A consumer would not get it either.
            except MessageTooLarge as error:
                self.end(error)
        super().adjust()
        self._changed.set()

    async def exhaust(self) -> None:
        while self.may_send and not (self._is_through or self._peer.gateway.closed):
            self._changed.clear()
            await self._changed.wait()

    def on_lost(self) -> None:
        self._changed.set()

    async def release(self, *, by_client: bool) -> None:
        await super().release(by_client=by_client)
        self._changed.set()
        if self._browser:
            self._browser.close()

    def _on_copy(self, copy: Delivery) -> None:
        self._granted, self._next = self._granted - 1, copy
        self.adjust()

    def _on_end(self, error: WaypostError | None) -> None:
        self._is_through = True
        self._changed.set()
        if error:
            self.end(error)
