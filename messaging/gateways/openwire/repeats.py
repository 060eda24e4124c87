"""Redeliveries that a `failover:` client drops, because it has had them before."""

import asyncio
from collections import deque

from messaging.engine.session import Session
from messaging.gateways.notes import Note
from messaging.gateways.openwire.identifiers import Id
from messaging.model.delivery import Delivery

_AUDIT_DEPTH = 2048


class Repeats:
    """Mostly the first acknowledgement was lost, and the repeat may be taken as acknowledged.

    In an INDIVIDUAL_ACKNOWLEDGE session the application may instead still be working on it. The
    client never says its mode, so repeats are kept until an acknowledgement of another mode has
    come from this consumer, on this socket or an earlier one.
    """

    def __init__(self, session: Session, consumer: Id) -> None:
        self.kept: dict[bytes, Delivery] = {}
        self._dropped: deque[bytes] = deque(maxlen=_AUDIT_DEPTH)
        self._session = session
        self._not_individual = Note(session, "not individual", str(consumer))

    async def open(self) -> None:
        await self._not_individual.read()

    def has_dropped(self, key: bytes) -> bool:
        return key in self._dropped

    def add(self, dropped: dict[bytes, Delivery]) -> None:
        self._dropped += dropped
        if self._not_individual.holds:
            self._session.settle.acknowledge(list(dropped.values()))
        else:
            self.kept |= dropped

    def mode_is_not_individual(self) -> None:
        self._not_individual.affirm()
        if kept := self.kept:
            self.kept = {}
            self.add(kept)

    def close(self) -> "asyncio.Future[bool]":
        self._not_individual.forget()
        return self._session.settle.release(list(self.kept.values()), "orphaned")
