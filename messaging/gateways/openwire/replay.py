"""Transactions that a `failover:` client begins again on its next socket."""

import time
from collections.abc import Awaitable, Callable, Iterable

from messaging.gateways.openwire.identifiers import CONNECTION_CONSUMER, Id, TransactionId
from waypost.wire.frames import Xid

_SECONDS = 1.0


class Replay:
    """The client replays a transaction's sends, but not its acknowledgements, and does not always
    notice. To commit that would leave the messages that it received to be handled again.

    Nothing marks the end of a replay. It is written in one go, with the consumers first, so it is
    taken to be what comes in the first second.
    """

    def __init__(self) -> None:
        self._until = 0.0
        # Those that may have lost an acknowledgement, with the sessions that have consumers.
        self._doubted: dict[TransactionId, set[int]] = {}

    def start(self) -> None:
        self._until = time.monotonic() + _SECONDS

    async def hold_up(self, work: Callable[[], Awaitable[object]]) -> None:
        """The time for which commands wait on the broker does not count."""
        started = time.monotonic()
        try:
            await work()
        finally:
            self._until += time.monotonic() - started

    def begun(self, name: TransactionId, consumers: Iterable[Id]) -> None:
        """A local transaction keeps its consumers open. An XA branch may outlive them."""
        if time.monotonic() < self._until:
            sessions = {each.session for each in consumers}
            if sessions or isinstance(name, Xid):
                self._doubted[name] = sessions

    def sent(self, name: int, producer: Id) -> None:
        """A local transaction of a session with no consumer has received nothing."""
        sessions = self._doubted.get(name)
        if sessions and sessions.isdisjoint((producer.session, CONNECTION_CONSUMER)):
            del self._doubted[name]

    def settle(self, name: TransactionId) -> bool:
        """It has acknowledged on this socket, or its work has ended. Returns if it was in doubt."""
        return self._doubted.pop(name, None) is not None
