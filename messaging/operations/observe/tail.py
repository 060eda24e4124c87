"""Watch a topic without taking anything from its subscribers, or slowing its publishers."""

import dataclasses
from collections import deque
from typing import Self

from messaging.engine.admin import Admin, Consumer, Session
from messaging.hosting import runtime
from messaging.model.delivery import UNLIMITED, Delivery
from messaging.model.logins import Hello
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from registry.definitions import Right
from registry.rights import SYSTEM
from waypost.envelope import Envelope, decode
from waypost.errors import InvalidDestination, WaypostError
from waypost.selectors import compile_selector
from waypost.wire.frames import ConsumerSpec

_KEPT = 100
_KEPT_BYTES = 4 * 1024 * 1024


class Tail:
    """Keeps the newest messages until `take` is called, and counts those that it lets go."""

    _session: Session
    _consumer: Consumer

    def __init__(self, caller: Caller, backlog: Backlog, selector: str, peer: str) -> None:
        backlog.require(caller, Right.BROWSE)
        if backlog.kind != "topic":
            raise InvalidDestination(f"{backlog.name} is not a topic. Browse it instead.")
        compile_selector(selector)
        self._principal, self._backlog, self._peer = caller.principal, backlog, peer
        self._spec = ConsumerSpec(backlog.destination, selector or None, auto_ack=True, direct=True)
        self._payloads: deque[bytes] = deque()
        self._size = self._skipped = 0
        self._ended: list[WaypostError] = []

    def __enter__(self) -> Self:
        runtime.run(self._subscribe)
        return self

    async def _subscribe(self, admin: Admin) -> None:
        # Looking takes the browse right, which `take` checks; the engine would ask for consume.
        watcher, end = dataclasses.replace(SYSTEM, name=self._principal.name), self._ended.append
        self._session = await admin.connect(watcher, Hello("tail", self._peer), end)
        try:
            self._consumer = await self._session.subscribe(self._spec, self._keep, end)
        except BaseException:
            await self._session.close()
            raise
        self._consumer.grant(UNLIMITED)

    def _keep(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            self._payloads.append(delivery.payload)
            self._size += len(delivery.payload)
        while len(self._payloads) > (1 if self._size > _KEPT_BYTES else _KEPT):
            self._size -= len(self._payloads.popleft())
            self._skipped += 1
        self._session.settle.acknowledge(deliveries)

    def take(self) -> tuple[list[Envelope], int]:
        """The messages since the last call, oldest first, and how many were skipped before them."""
        self._backlog.require(Caller.now(self._principal), Right.BROWSE)

        async def drain(admin: Admin) -> tuple[list[bytes], int]:
            if self._ended:
                raise self._ended[0]
            taken = list(self._payloads), self._skipped + self._consumer.missed
            self._payloads.clear()
            self._size = self._skipped = self._consumer.missed = 0
            return taken

        payloads, skipped = runtime.run(drain)
        return [decode(payload) for payload in payloads], skipped

    def __exit__(self, *_: object) -> None:
        async def end(admin: Admin) -> None:
            await self._session.close()

        if not self._session.connection.closing:
            runtime.run(end)
