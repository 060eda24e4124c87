"""Redeliveries that a `failover:` client drops, because it has had them before."""

import asyncio
import time
from collections import deque

from messaging.engine.session import Session
from messaging.gateways.openwire.identifiers import Id
from messaging.model.delivery import Delivery
from messaging.model.tickets import digest

_RENEWAL_SECONDS = 3600  # well within the time for which a note is kept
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
        self._note = "not individual " + digest(str(consumer))
        self._noted = False
        self._renew_at = 0.0

    async def open(self) -> None:
        self._noted = await self._session.has_noted(self._note)

    def has_dropped(self, key: bytes) -> bool:
        return key in self._dropped

    def add(self, dropped: dict[bytes, Delivery]) -> None:
        self._dropped += dropped
        if self._noted:
            self._session.settle.acknowledge(list(dropped.values()))
        else:
            self.kept |= dropped

    def mode_is_not_individual(self) -> None:
        if time.monotonic() >= self._renew_at:
            self._noted, self._renew_at = True, time.monotonic() + _RENEWAL_SECONDS
            self._session.note(self._note)
            kept, self.kept = self.kept, {}
            if kept:
                self.add(kept)

    def close(self) -> "asyncio.Future[bool]":
        if self._noted:
            self._session.forget_note(self._note)
        return self._session.settle.release(list(self.kept.values()), "orphaned")
