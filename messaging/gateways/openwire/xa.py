"""Java's XAResource, as calls on the engine's branches."""

import asyncio
import contextlib

from messaging.engine.session import XaResource
from messaging.gateways.openwire import replies
from messaging.gateways.openwire.commands import TransactionVerb
from waypost.errors import XAError, XAInvalid
from waypost.wire.frames import Xid


class JavaBranches:
    """The client keeps its flags to itself: start, join and resume all arrive as BEGIN, and
    success, suspend and fail as END."""

    def __init__(self, xa: XaResource) -> None:
        self._xa = xa
        self._finishing: dict[Xid | None, asyncio.Event] = {}

    def fail(self, xid: Xid) -> None:
        """Some of the branch's work was refused, and its client may not know."""
        with contextlib.suppress(XAError):  # then there is no work of this client's to spoil
            self._xa.join(xid)
            self._xa.end(xid, "fail")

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
        xa = self._xa
        if verb is TransactionVerb.RECOVER:
            return replies.xids_response(call, await xa.recover())
        if xid is None:
            raise XAInvalid(f"{verb.name} needs an xid.")
        if verb is TransactionVerb.PREPARE:
            return replies.integer_response(call, await xa.prepare(xid))
        if verb is TransactionVerb.ROLLBACK:
            await xa.rollback(xid)
        elif verb is TransactionVerb.FORGET:
            await xa.forget(xid)
        else:
            await xa.commit(xid, one_phase=verb is TransactionVerb.COMMIT_ONE_PHASE)
        return replies.response(call)
