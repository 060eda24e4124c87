"""One AMQP session: passes its frames to its links."""

import asyncio
from functools import partial

from messaging.gateways.amqp.channel import SERIAL, WINDOW, Channel
from messaging.gateways.amqp.codec.conditions import Violation
from messaging.gateways.amqp.codec.performatives import (
    RECEIVER,
    SENDER,
    Attach,
    Begin,
    Coordinator,
    Detach,
    Disposition,
    Error,
    Flow,
    Transfer,
)
from messaging.gateways.amqp.links import sources
from messaging.gateways.amqp.links.browser import BrowserLink
from messaging.gateways.amqp.links.consumer import ConsumerLink
from messaging.gateways.amqp.links.coordinator import CoordinatorLink
from messaging.gateways.amqp.links.link import Link
from messaging.gateways.amqp.links.producer import ProducerLink
from messaging.gateways.amqp.links.unsettled import Unsettled
from messaging.gateways.amqp.peer import Peer
from messaging.model import limits
from waypost.errors import ResourceAllocation, WaypostError


class AmqpSession:
    """What goes wrong on a link ends the link. A breach of the protocol ends the connection."""

    def __init__(self, peer: Peer, number: int, begin: Begin) -> None:
        self._peer = peer
        self._channel = Channel(peer, number, begin)
        self._links: dict[int, Link] = {}  # by handle, until the client has detached
        self._numbered: dict[int, Unsettled] = {}
        self._channel.write(Begin(number, 0, WINDOW, WINDOW))

    def on_attach(self, attach: Attach) -> None:
        if attach.handle in self._links:
            raise Violation("amqp:session:handle-in-use", f"Handle {attach.handle} is in use.")
        if self._peer.links >= (most := limits.CONSUMERS + limits.PRODUCERS):
            raise ResourceAllocation(f"A connection may have {most} links.")
        self._peer.links += 1

        async def open_link() -> None:
            try:
                if attach.role == RECEIVER:  # Its kind depends on what its address names.
                    await self._peer.session.catch_up()
            finally:
                self._links[attach.handle] = link = self._new_link(attach)
            await link.open()

        self._peer.gateway.in_turn(open_link, lambda e: self._links[attach.handle].opened(e))

    def on_flow(self, flow: Flow) -> None:
        self._channel.on_flow(flow)
        if flow.handle is None:
            if flow.echo:
                self._channel.write_flow()
        elif not (link := self._link(flow.handle)).ended:
            link.on_flow(flow)
        self._channel.wake()

    def on_transfer(self, transfer: Transfer, payload: bytes) -> None:
        self._channel.received += 1
        if not (link := self._link(transfer.handle)).ended:
            link.on_transfer(transfer, payload)

    def on_disposition(self, disposition: Disposition) -> None:
        if disposition.role == SENDER:
            return  # It settles what we have answered, and we keep nothing of that.
        first, numbered = disposition.first, self._numbered
        span = 0 if disposition.last is None else (disposition.last - first) & SERIAL
        if not span:
            if unsettled := numbered.get(first):
                unsettled.on_disposition([first], disposition.state, bool(disposition.settled))
            return
        if span <= len(numbered):
            numbers = [number & SERIAL for number in range(first, first + span + 1)]
        else:
            numbers = [number for number in numbered if (number - first) & SERIAL <= span]
        by_link: dict[Unsettled, list[int]] = {}
        for number in numbers:
            if number in numbered:
                by_link.setdefault(numbered[number], []).append(number)
        for unsettled, its in by_link.items():
            unsettled.on_disposition(its, disposition.state, bool(disposition.settled))

    def on_detach(self, detach: Detach) -> None:
        link = self._link(detach.handle)
        del self._links[detach.handle]
        self._peer.links -= 1

        def answer(error: WaypostError | None) -> None:
            self._channel.write(
                Detach(detach.handle, detach.closed, Error.of(error) if error else None)
            )

        if not link.ended:
            # A client that closes a link because something went wrong means to delete nothing.
            for_good = bool(detach.closed) and detach.error is None
            self._peer.gateway.in_turn(partial(link.close, for_good=for_good), answer)

    async def close(self) -> None:
        """Coordinators go last, so that what they roll back is not delivered here again."""
        links = list(self._links.values())
        self._peer.links -= len(links)
        links.sort(key=lambda link: isinstance(link, CoordinatorLink))
        await asyncio.gather(*(link.close() for link in links))
        self._channel.flush_accepted()
        self._channel.ended = True
        self._peer.session.end_stream(self._channel.number)

    def on_lost(self) -> None:
        for link in self._links.values():
            link.on_lost()

    def _new_link(self, attach: Attach) -> Link:
        if attach.role == SENDER:
            is_coordinator = isinstance(attach.target, Coordinator)
            return (CoordinatorLink if is_coordinator else ProducerLink)(self._channel, attach)
        if sources.browses(self._peer, attach.source):
            return BrowserLink(self._channel, attach)
        return ConsumerLink(self._channel, attach, self._numbered)

    def _link(self, handle: int) -> Link:
        if handle not in self._links:
            raise Violation("amqp:session:unattached-handle", f"No link has handle {handle}.")
        return self._links[handle]
