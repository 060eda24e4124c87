"""The broker as an XA resource, as one connection sees it (the XA rules)."""

from collections.abc import Sequence
from typing import Literal

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.connection import Connection
from messaging.engine.sending import admission
from messaging.engine.sending.producer import Producers
from messaging.engine.transactions.branches import Branch, Branches, OnRollback, duplicate, unknown
from messaging.engine.transactions.prepared import Prepared
from messaging.model import reserved
from messaging.model.branches import BranchRecord, key_of
from messaging.model.delivery import Delivery
from messaging.model.errors import NotHeld
from messaging.model.send import Send
from waypost import errors
from waypost.envelope import Envelope
from waypost.wire.frames import Xid

OK, READ_ONLY = 0, 3


class XaResource:
    def __init__(
        self,
        connection: Connection,
        cluster: Cluster,
        producers: Producers,
        branches: Branches,
        prepared: Prepared,
    ) -> None:
        self._connection = connection
        self._cluster = cluster
        self._producers = producers
        self._branches = branches
        self._prepared = prepared

    async def start(self, xid: Xid) -> None:
        """The branch is open once this is called, so work may follow before it returns (XA-2)."""
        branch = self._branches.begin(self._connection, xid)
        if await self._prepared.is_taken(xid):
            if self._branches.by_key.get(key_of(xid)) is branch:
                self._branches.roll_back(branch)
            raise duplicate()

    def start_or_join(self, xid: Xid) -> None:
        """For a client that does not say which. A prepared twin is found only at `prepare`."""
        if key_of(xid) in self._branches.by_key:
            self.join(xid)
        else:
            self._branches.begin(self._connection, xid)

    def join(self, xid: Xid, *, resume: bool = False) -> None:
        branch = self._find(xid, *(("suspended",) if resume else ("active", "idle")))
        branch.associations = branch.associations + 1 if branch.state == "active" else 1
        branch.state = "active"
        if self._connection not in branch.connections:
            branch.connections.append(self._connection)

    def enlist(
        self,
        xid: Xid,
        envelopes: Sequence[Envelope],
        deliveries: list[Delivery],
        on_rollback: OnRollback,
    ) -> None:
        """Add work to an active branch (XA-9). If this raises, the branch can only roll back."""
        branch, connection = self._find(xid, "active"), self._connection
        try:
            if deliveries:
                branch.receipts.append(
                    (connection, taken := connection.take(deliveries), on_rollback)
                )
                if len(taken) < len(deliveries):
                    raise NotHeld()
            for envelope in envelopes:
                if reserved.is_request(envelope.destination):
                    raise errors.UnsupportedOperation(
                        f"A request to {envelope.destination} cannot be part of an XA transaction."
                    )
                admission.admit(envelope, connection.principal.name)
                branch.buffer.add(connection, envelope, 0)
        except errors.WaypostError as error:
            branch.failure = str(error)
            branch.buffer.take()
            raise

    def doom(self, xid: Xid, cause: str) -> None:
        """Some of a branch's work has failed, so it can only roll back."""
        self._find(xid, "active", "suspended", "idle").failure = cause

    def end(self, xid: Xid, how: Literal["end", "suspend", "fail"] = "end") -> None:
        """This connection does no more work in the branch, for now or for good (XA-3)."""
        branch = self._find(xid, *(("active",) if how == "suspend" else ("active", "suspended")))
        if how == "fail":
            branch.failure = branch.failure or "Its work was ended as failed."
        branch.associations -= 1
        if branch.associations <= 0:
            branch.state = "suspended" if how == "suspend" else "idle"

    async def prepare(self, xid: Xid) -> int:
        branch = await self._finishing(xid)
        if not (branch.buffer.envelopes or branch.deliveries()):
            self._branches.forget(branch)
            return READ_ONLY
        try:
            await self._prepared.prepare(branch, self._connection.principal, self._connection.note)
        except errors.ConnectionLost:
            raise
        except errors.WaypostError as error:
            raise self._branches.roll_back(branch, str(error)) from None
        branch.state = "prepared"
        branch.buffer.take()
        return OK

    async def commit(self, xid: Xid, *, one_phase: bool) -> None:
        if not one_phase:
            await self._prepared.commit(await self._prepared_record(xid))
            return
        branch, by = await self._finishing(xid), self._connection.principal
        producer = self._producers.new(by, origins=branch.origins(), verbatim=True)
        send = Send(branch.buffer.envelopes, receipts=branch.deliveries(), transacted=True)
        send.note = self._connection.note
        if error := await producer.start(send):
            raise self._branches.roll_back(branch, str(error))
        self._branches.forget(branch)

    async def rollback(self, xid: Xid) -> None:
        branch = self._branches.by_key.get(key_of(xid))
        if branch and branch.state != "prepared":
            self._branches.roll_back(self._find(xid, "idle", "suspended"))
            await self._cluster.sync(self._cluster.store.of(d.lane) for d in branch.deliveries())
        else:
            await self._prepared.roll_back(await self._prepared_record(xid))

    async def recover(self) -> list[Xid]:
        """This user's branches that are in doubt, or that an operator has settled (XA-8)."""
        user_id = self._connection.principal.user_id
        return [r.xid for r in await self._prepared.records() if r.owner.user_id == user_id]

    async def forget(self, xid: Xid) -> None:
        await self._prepared.forget(await self._own_record(xid))

    def _find(self, xid: Xid, *states: str) -> Branch:
        return self._branches.find(self._connection, xid, states)

    async def _finishing(self, xid: Xid) -> Branch:
        if key_of(xid) not in self._branches.by_key:
            await self._prepared_record(xid)
            raise errors.XAWrongState("The branch is prepared, not idle.")
        branch = self._find(xid, "idle")
        if branch.failure:
            raise self._branches.roll_back(branch, branch.failure)
        branch.state = "finishing"
        return branch

    async def _own_record(self, xid: Xid) -> BranchRecord:
        record = await self._prepared.record(xid)
        if record is None:
            self._find(xid, "prepared")
        if record is None or record.owner.user_id != self._connection.principal.user_id:
            raise unknown()
        return record

    async def _prepared_record(self, xid: Xid) -> BranchRecord:
        record = await self._own_record(xid)
        if record.state == "committed":
            raise errors.XAHeuristicCommit("An operator has committed this branch.")
        if record.state == "rolled_back":
            raise errors.XAHeuristicRollback("An operator has rolled this branch back.")
        return record
