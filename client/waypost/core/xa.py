"""A session as an XA resource. The server keeps the branches' states (the XA rules)."""

from collections.abc import Collection
from typing import Any

import msgspec

from waypost.core.channel import Channel
from waypost.core.receipts import Prefetcher, Receipts
from waypost.core.routines import Routine
from waypost.core.state import SessionState
from waypost.core.transaction import Transaction
from waypost.errors import (
    IllegalState,
    XAInvalid,
    XARolledBack,
    XAUnknownBranch,
    XAWrongState,
)
from waypost.wire import frames
from waypost.wire.frames import XaVerb, Xid

_READ_ONLY = 3  # X/Open's XA_RDONLY


class Branches:
    """A call that raises ConnectionLost has an unknown outcome: `recover` tells what is left."""

    def __init__(
        self,
        channel: Channel,
        session: SessionState,
        receipts: Receipts,
        transaction: Transaction,
        consumers: Collection[Prefetcher],
    ) -> None:
        """`consumers` is a live view of the session's."""
        self.active: Xid | None = None
        self._session = session
        self._channel = channel
        self._receipts = receipts
        self._transaction = transaction
        self._consumers = consumers
        self._generation = 0

    def require_active(self) -> None:
        if self.active is None:
            raise IllegalState("An XA session sends and receives only after session.xa.start().")

    def start(self, xid: Xid, *, join: bool = False, resume: bool = False) -> Routine[None]:
        """Begin a branch, or enter an existing one with `join` or `resume` (XA-2)."""
        if join and resume:
            raise XAInvalid("A branch is either joined or resumed, not both.")
        if self.active is not None and (join or resume or xid != self.active):
            raise XAWrongState("The session is still in a branch: end it first.")
        yield from self._call("join" if join else "resume" if resume else "start", xid)
        self.active, self._generation = xid, self._channel.generation

    def end(self, xid: Xid, *, suspend: bool = False, fail: bool = False) -> Routine[None]:
        """Leave the branch. With `fail` it can only be rolled back (XA-3)."""
        if suspend and fail:
            raise XAInvalid("A branch is either suspended or failed, not both.")
        verb: XaVerb = "suspend" if suspend else "fail" if fail else "end"
        if xid != self.active:
            yield from self._call(verb, xid)
            return
        self._session.require_open()
        self.active = None
        envelopes, held = self._transaction.take_sends(), self._receipts.remove_all()
        try:
            if self._generation != self._channel.generation:
                raise XARolledBack("The connection was lost, which rolled the branch back.")
            yield from self._call(verb, xid, envelopes, list(held))
        except (XARolledBack, XAUnknownBranch, XAWrongState) as error:
            if held:  # the branch never took them
                self._receipts.give_back(held, str(error))
            raise

    def prepare(self, xid: Xid) -> Routine[bool]:
        """Make the branch survive any crash. False if it did no work, and so has ended (XA-4)."""
        return bool((yield from self._call("prepare", xid)) != _READ_ONLY)

    def commit(self, xid: Xid, *, one_phase: bool = False) -> Routine[None]:
        """Commit a prepared branch or, with `one_phase`, one that has only been ended."""
        yield from self._call("commit_one_phase" if one_phase else "commit", xid)

    def rollback(self, xid: Xid) -> Routine[None]:
        """Discard the branch's sends and redeliver its receipts."""
        yield from self._call("rollback", xid)

    def forget(self, xid: Xid) -> Routine[None]:
        """Drop the record of a branch that an operator settled (XA-8)."""
        yield from self._call("forget", xid)

    def recover(self) -> Routine[list[Xid]]:
        """The branches that are prepared, or that an operator settled."""
        self._session.require_open()
        done = yield from self._channel.ask(frames.Xa, "recover")
        return msgspec.convert(done.result, list[Xid])

    def _call(self, verb: XaVerb, xid: Xid, *work: Any) -> Routine[Any]:
        self._session.require_open()
        _check_xid(xid)
        yield from self._channel.until_ready()
        try:
            done = yield from self._channel.call(frames.Xa, verb, xid, *work).result()
        except XARolledBack:
            self._restore_order()
            raise
        if verb == "rollback":
            self._restore_order()
        return done.result

    def _restore_order(self) -> None:
        """What the branch returned belongs ahead of what was prefetched meanwhile (QUEUE-8)."""
        if self._consumers:
            self._receipts.recall(self._consumers, [])


def _check_xid(xid: Xid) -> None:
    if not (
        isinstance(xid, Xid)
        and type(xid.format_id) is int
        and -(1 << 31) <= xid.format_id < 1 << 31
        and isinstance(xid.global_id, bytes)
        and isinstance(xid.qualifier, bytes)
    ):
        raise XAInvalid(f"An xid is Xid(32-bit format id, bytes, bytes), not {xid!r}.")
