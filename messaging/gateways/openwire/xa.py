"""Java's XAResource, as calls on the engine's branches."""

import asyncio
import contextlib
from collections.abc import Sequence

from messaging.engine.connection import Connection
from messaging.engine.delivery import Delivery
from messaging.engine.xa import OnRollback
from messaging.gateways.openwire import replies
from messaging.gateways.openwire.commands import TransactionVerb
from waypost.envelope import Envelope
from waypost.errors import XAError, XAInvalid
from waypost.wire.frames import Xid


class Branches:
    """The client keeps its flags to itself: start, join and resume all arrive as BEGIN, and
    success, suspend and fail as END."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._xa = connection.node.xa
        self._finishing: dict[Xid | None, asyncio.Event] = {}

    def begin(self, xid: Xid) -> None:
        (self._xa.join if self._xa.knows(xid) else self._xa.begin)(self._connection, xid)

    def enlist(
        self,
        xid: Xid,
        envelopes: Sequence[Envelope],
        deliveries: list[Delivery],
        on_rollback: OnRollback,
    ) -> None:
        self._xa.enlist(self._connection, xid, envelopes, deliveries, on_rollback)

    def fail(self, xid: Xid) -> None:
        """Some of the branch's work was refused, and its client may not know."""
        with contextlib.suppress(XAError):  # then there is no work of this client's to spoil
            self._xa.join(self._connection, xid)
            self._xa.end(self._connection, xid, "fail")

    def end(self, xid: Xid) -> None:
        self._xa.end(self._connection, xid)

    async def finish(self, call: int, verb: TransactionVerb, xid: Xid | None) -> bytes:
        """The answer to one of the other verbs.

        Calls on one branch take turns, since `failover:` replays a prepare without awaiting it.
        """
        earlier, self._finishing[xid] = self._finishing.get(xid), (own := asyncio.Event())
        try:
            if earlier:
                await earlier.wait()
            return await self._finish(call, verb, xid)
        finally:
            own.set()
            if self._finishing.get(xid) is own:
                del self._finishing[xid]

    async def _finish(self, call: int, verb: TransactionVerb, xid: Xid | None) -> bytes:
        xa, connection = self._xa, self._connection
        if verb is TransactionVerb.RECOVER:
            return replies.xids_response(call, await xa.recover(connection))
        if xid is None:
            raise XAInvalid(f"{verb.name} needs an xid.")
        if verb is TransactionVerb.PREPARE:
            return replies.integer_response(call, await xa.prepare(connection, xid))
        if verb is TransactionVerb.ROLLBACK:
            await xa.rollback(connection, xid)
        elif verb is TransactionVerb.FORGET:
            await xa.forget(connection, xid)
        else:
            await xa.commit(connection, xid, one_phase=verb is TransactionVerb.COMMIT_ONE_PHASE)
        return replies.response(call)
