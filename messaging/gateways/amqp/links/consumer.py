"""A link on which the client consumes from a queue or a subscription."""

import asyncio

import msgspec

from messaging.engine.session import Consumer
from messaging.gateways.amqp.channel import Channel
from messaging.gateways.amqp.codec.composites import several
from messaging.gateways.amqp.codec.performatives import Attach, Flow
from messaging.gateways.amqp.links import sources
from messaging.gateways.amqp.links.outgoing import Outgoing
from messaging.gateways.amqp.links.unsettled import OUTCOMES, Unsettled
from messaging.model.delivery import Delivery
from waypost.errors import JMSError, MessageFormat, MessageTooLarge, WaypostError
from waypost.wire.frames import ConsumerSpec


class ConsumerLink(Outgoing):
    """`numbered` is the session's index of unsettled deliveries."""

    _spec: ConsumerSpec

    def __init__(self, channel: Channel, attach: Attach, numbered: dict[int, Unsettled]) -> None:
        super().__init__(channel, attach)
        self._unsettled = Unsettled(channel, attach.source, numbered)
        self._consumer: Consumer | None = None
        self._owns_subscription = False

    async def open(self) -> None:
        attach, source = self._attach, self._attach.source
        if source is None:
            # It asks for a durable subscription by name, mostly so as to delete it. So the
            # consumer is opened only when credit comes.
            name, is_global = sources.subscription_of(attach, several(attach.desired_capabilities))
            self._spec = await self._session.durable_subscription(name, is_global=is_global)
            answer, self._owns_subscription = sources.source_of(self._peer, self._spec), True
        else:
            node = await self._create_temporary(source) if source.dynamic else None
            self._spec = sources.spec_of(self._peer, attach, source, node)
            await self._subscribe()
            answer = sources.in_effect(source)
            answer.address = str(node) if node else source.address
            # One that the address names is not the link's to delete.
            self._owns_subscription = self._spec.durable and "::" not in (source.address or "")
        answer.default_outcome, answer.outcomes = self._unsettled.default_outcome, OUTCOMES
        self._answer.source = answer

    def on_flow(self, flow: Flow) -> None:
        def opened(error: WaypostError | None) -> None:
            if error:
                self.end(error)
            else:
                self.on_flow(flow)

        if self._consumer:
            super().on_flow(flow)
        elif flow.link_credit:
            self._peer.gateway.in_turn(self._subscribe, opened)

    def grant(self, messages: int) -> None:
        assert self._consumer is not None
        self._consumer.grant(messages)

    async def exhaust(self) -> None:
        if self._consumer and self._credit:
            await self._consumer.catch_up()

    async def release(self, *, by_client: bool) -> None:
        await super().release(by_client=by_client)
        if self._consumer:
            # Before it closes a link, Qpid JMS settles all that its application has seen (ACK-6).
            unseen = by_client and self._peer.is_qpid_jms
            stopping = self._consumer.stop(None)
            returning = self._unsettled.close("unseen" if unseen else "orphaned")
            await asyncio.gather(stopping, returning, self._consumer.close())

    async def destroy(self) -> None:
        spec = self._spec
        if self._owns_subscription and spec.subscription:
            try:
                await self._session.unsubscribe(spec.subscription, is_global=spec.is_global)
            except WaypostError as error:
                is_in_use = type(error) is JMSError
                if not (is_in_use and spec.shared and self._consumer):  # It stays for the others.
                    raise

    async def _subscribe(self) -> None:
        spec = msgspec.structs.replace(self._spec, auto_ack=self._presettles)
        self._consumer = await self._session.subscribe(spec, self._deliver, self.end)

    def _deliver(self, deliveries: list[Delivery]) -> None:
        settle, sent, surplus = self._session.settle, [], []
        self._granted -= len(deliveries)
        for delivery in deliveries:
            if not self.may_send:  # The credit was taken back, or other links used the window.
                surplus.append(delivery)
                continue
            try:
                number = self.send(delivery)
            except MessageFormat as error:
                settle.undeliverable(delivery, error)
                continue
            except MessageTooLarge as error:  # It stays for a consumer that takes it.
                self.end(error)
                surplus.append(delivery)
                continue
            if self._presettles:
                sent.append(delivery)
            else:
                self._unsettled.add(number, delivery)
        if sent:
            settle.acknowledge(sent)
        if surplus:
            settle.release(surplus, "unseen")
        self.adjust()
