"""From this broker to the other. A message is acknowledged here once it is committed there."""

import asyncio
from collections import deque
from contextlib import suppress

from messaging.bridges.run import BATCH, BATCH_BYTES, Run
from messaging.engine.admin import Consumer, Session
from messaging.model.delivery import Delivery
from messaging.model.logins import Hello
from registry.rights import SYSTEM
from waypost.envelope import Envelope
from waypost.errors import InvalidDestination, MessageFormat, WaypostError
from waypost.model.destinations import Topic
from waypost.wire.frames import ConsumerSpec

_LOOK_SECONDS = 0.5  # at whether it is to stop, while it has nothing to send


class Outbound(Run):
    _most = BATCH  # messages in a transaction. After a refusal, it finds the one that is at fault.

    async def move(self) -> None:
        held: deque[tuple[Delivery, Envelope, int]] = deque()
        ended: list[WaypostError] = []
        news = asyncio.Event()

        def take(deliveries: list[Delivery]) -> None:
            held.extend((each, each.envelope(), len(each.payload)) for each in deliveries)
            news.set()

        client_id = self._subscription[0] if isinstance(self.bridge.source, Topic) else ""
        hello = Hello(
            "bridge", self.bridge.name, client_id=client_id or None, shares_client_id=True
        )
        session = await self._admin.connect(SYSTEM, hello, ended.append)
        try:
            # First, so that a subscription collects while the other broker is away.
            spec = await self._spec(session)
            consumer = await session.subscribe(spec, take, ended.append, reports_seen=True)
            await self._remote.connect(f"{self.bridge.title} {self._admin.node_id}")
            await self._remote.open_producer()
            self._connected()
            consumer.grant(2 * BATCH, 2 * BATCH_BYTES)
            while not self._stopping.is_set():
                self._remote.check()
                if ended:
                    raise ended[0]
                if held:
                    batch = [held.popleft() for _ in range(min(self._most, len(held)))]
                    await self._send(session, consumer, batch)
                else:
                    news.clear()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(news.wait(), _LOOK_SECONDS)
        finally:
            await session.close("unseen")

    async def _spec(self, session: Session) -> ConsumerSpec:
        bridge, (client_id, name) = self.bridge, self._subscription
        if not isinstance(bridge.source, Topic):
            return ConsumerSpec(bridge.source, self._loops.selector())
        if bridge.subscription and not bridge.selector:
            with suppress(InvalidDestination):  # One that exists is taken as it is.
                return await session.durable_subscription(name, is_global=not client_id)
        return ConsumerSpec(bridge.source, bridge.selector, name, True, shared=not client_id)

    async def _send(
        self, session: Session, consumer: Consumer, batch: list[tuple[Delivery, Envelope, int]]
    ) -> None:
        here, there = self._admin.bridging.catalog.registry_id, self._remote.broker_id
        going = [
            message
            for delivery, message, _ in batch
            if self._loops.readdress(message, delivery.source(message), here, there)
        ]
        self._most, most = 1, self._most
        try:
            if going:
                await self._remote.send(going)
        except MessageFormat as error:
            which = f"Message {going[0].id}" if len(going) == 1 else "A message"
            raise MessageFormat(f"{which} cannot be moved. {error}") from None
        self._most = min(2 * most, BATCH)
        session.settle.acknowledge([delivery for delivery, _, _ in batch])
        consumer.grant(len(batch), sum(size for _, _, size in batch))
        self._moved(len(going))
