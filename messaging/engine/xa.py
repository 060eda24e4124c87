"""The broker as an XA resource (the XA rules).

Until it is prepared a branch lives in its node's memory. From then on it lives in Redis, and any
connection of any node can finish it.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import msgspec

from messaging import limits
from messaging.engine import intake
from messaging.engine.clock import now_ms
from messaging.engine.delivery import Delivery, receipts
from messaging.engine.producer import NotHeld, Producer
from messaging.engine.send import Send
from messaging.store import keys, ops
from registry.definitions import Principal, Right
from registry.rights import SYSTEM
from waypost import errors
from waypost.envelope import Envelope, decode
from waypost.model.destinations import Temporary
from waypost.wire.frames import Xid

if TYPE_CHECKING:
    from messaging.engine.connection import Connection
    from messaging.engine.node import Node

OK, READ_ONLY = 0, 3
TIMEOUT_SECONDS = 300.0

# Called with a connection's receipts, which are outstanding again, when their branch rolls back.
OnRollback = Callable[[list[Delivery]], object]


class Record(msgspec.Struct, frozen=True):
    """A branch as it is stored: prepared, or settled by an operator and not yet forgotten."""

    xid: Xid
    state: Literal["prepared", "committed", "rolled_back"]
    owner: Principal
    prepared_ms: int
    holder: str
    origins: list[str]
    sends: dict[str, int]  # how many messages go to each destination
    receipts: dict[str, list[str]]  # the tickets received from each lane
    uids: dict[str, str]  # of the destinations in `sends`, which may be renamed meanwhile


@dataclass
class _Branch:
    xid: Xid
    connections: list["Connection"]
    state: Literal["active", "suspended", "idle", "finishing", "prepared"] = "active"
    associations: int = 1
    failure: str = ""  # why it can only roll back
    started: float = field(default_factory=time.monotonic)
    envelopes: list[Envelope] = field(default_factory=list)
    sizes: Counter["Connection"] = field(default_factory=Counter)  # of what each has sent
    receipts: list[tuple["Connection", list[Delivery], OnRollback]] = field(default_factory=list)

    def deliveries(self) -> list[Delivery]:
        return [delivery for _, some, _ in self.receipts for delivery in some]

    def forget_sends(self) -> None:
        self.envelopes = []
        while self.sizes:
            connection, size = self.sizes.popitem()
            connection.forget_uncommitted(size)


def _key(xid: Xid) -> str:
    if not (0 < len(xid.global_id) <= 64 and len(xid.qualifier) <= 64):
        raise errors.XAInvalid("An xid's global id has 1 to 64 bytes, and its qualifier up to 64.")
    return f"{xid.format_id}:{xid.global_id.hex()}:{xid.qualifier.hex()}"


def _unknown() -> errors.XAUnknownBranch:
    return errors.XAUnknownBranch("No transaction branch has this xid.")


class Xa:
    """A connection sees only the branches that its user started."""

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._branches: dict[str, _Branch] = {}

    async def start(self, connection: "Connection", xid: Xid) -> None:
        """XA-2. The branch is open once this is called, so work may follow before it returns."""
        self.begin(connection, xid)
        branch = self._branches[_key(xid)]
        if await self._record(_key(xid)):
            if self._branches.get(_key(xid)) is branch:
                self._rolled_back(branch, "")
            raise errors.XADuplicateBranch("A branch with this xid exists already.")

    def begin(self, connection: "Connection", xid: Xid) -> None:
        """Like `start`, where no answer is awaited. A prepared twin is found at `prepare`."""
        if _key(xid) in self._branches:
            raise errors.XADuplicateBranch("A branch with this xid exists already.")
        own = [b for b in self._branches.values() if b.connections[0] is connection]
        if sum(branch.state != "prepared" for branch in own) >= limits.ACTIVE_BRANCHES:
            raise errors.XAError(f"A connection may have {limits.ACTIVE_BRANCHES} open branches.")
        self._branches[_key(xid)] = _Branch(xid, [connection])

    def knows(self, xid: Xid) -> bool:
        """Whether this node has the branch in memory."""
        return _key(xid) in self._branches

    def join(self, connection: "Connection", xid: Xid, *, resume: bool = False) -> None:
        branch = self._find(connection, xid, ("suspended",) if resume else ("active", "idle"))
        branch.associations = branch.associations + 1 if branch.state == "active" else 1
        branch.state = "active"
        if connection not in branch.connections:
            branch.connections.append(connection)

    def enlist(
        self,
        connection: "Connection",
        xid: Xid,
        envelopes: Sequence[Envelope],
        deliveries: list[Delivery],
        on_rollback: OnRollback,
    ) -> None:
        """Add work to an active branch (XA-9). If this raises, the branch can only roll back."""
        branch = self._find(connection, xid, ("active",))
        try:
            if deliveries:
                branch.receipts.append((connection, connection.take(deliveries), on_rollback))
                if len(branch.receipts[-1][1]) < len(deliveries):
                    raise NotHeld()
            for envelope in envelopes:
                intake.admit(envelope, connection.principal.name)
                branch.sizes[connection] += connection.keep_for_commit(
                    envelope, len(branch.envelopes), branch.sizes.total()
                )
                branch.envelopes.append(envelope)
        except errors.WaypostError as error:
            branch.failure = str(error)
            branch.forget_sends()
            raise

    def doom(self, connection: "Connection", xid: Xid, cause: str) -> None:
        """Some of a branch's work has failed, so it can only roll back."""
        self._find(connection, xid, ("active", "suspended", "idle")).failure = cause

    def end(
        self, connection: "Connection", xid: Xid, how: Literal["end", "suspend", "fail"] = "end"
    ) -> None:
        """XA-3"""
        branch = self._find(
            connection, xid, ("active",) if how == "suspend" else ("active", "suspended")
        )
        if how == "fail":
            branch.failure = branch.failure or "Its work was ended as failed."
        branch.associations -= 1
        if branch.associations <= 0:
            branch.state = "suspended" if how == "suspend" else "idle"

    async def prepare(self, connection: "Connection", xid: Xid) -> int:
        """XA-4. All that could make the commit fail is checked now."""
        key, branch = _key(xid), await self._finishing(connection, xid)
        deliveries = branch.deliveries()
        if not (branch.envelopes or deliveries):
            del self._branches[key]
            return READ_ONLY
        try:
            record = await self._prepared(connection, branch)
            sends = msgspec.msgpack.encode([intake.pack(e) for e in branch.envelopes])
            text = msgspec.json.encode(record).decode()
            op = ops.prepare(key, text, sends, receipts(deliveries), record.holder)
            if (outcome := await self._node.store.writer.run(op)) != "ok":
                raise NotHeld() if outcome == "not_held" else errors.XAError("The xid is in use.")
        except errors.ConnectionLost:
            raise
        except errors.WaypostError as error:
            raise self._rolled_back(branch, str(error)) from None
        branch.state = "prepared"
        branch.forget_sends()
        return OK

    async def commit(self, connection: "Connection", xid: Xid, *, one_phase: bool) -> None:
        """XA-5"""
        if not one_phase:
            await self._commit(await self._prepared_record(connection, xid), "")
            return
        branch = await self._finishing(connection, xid)
        origins = {origin for c in branch.connections for origin in c.origins}
        producer = Producer(self._node, connection.principal, origins=origins, verbatim=True)
        send = Send(branch.envelopes, receipts=branch.deliveries(), transacted=True)
        if error := await producer.start(send):
            raise self._rolled_back(branch, str(error))
        del self._branches[_key(xid)]
        branch.forget_sends()

    async def rollback(self, connection: "Connection", xid: Xid) -> None:
        branch = self._branches.get(_key(xid))
        if branch and branch.state != "prepared":
            self._rolled_back(self._find(connection, xid, ("idle", "suspended")), "")
            await self._node.sync()
        else:
            await self._undo(await self._prepared_record(connection, xid), "")

    async def recover(self, connection: "Connection") -> list[Xid]:
        """XA-8"""
        user_id = connection.principal.user_id
        return [record.xid for record in await self.records() if record.owner.user_id == user_id]

    async def forget(self, connection: "Connection", xid: Xid) -> None:
        record = await self._own_record(connection, xid)
        if record.state == "prepared":
            raise errors.XAWrongState("Only a branch that an operator settled can be forgotten.")
        await self._node.store.writer.run(ops.undo_branch(_key(xid), "", [], None))

    async def records(self) -> list[Record]:
        """The branches in doubt, and those that an operator has settled, oldest first."""
        stored = await self._node.store.ask("HVALS", keys.BRANCHES)
        records = [msgspec.json.decode(text, type=Record) for text in stored]
        return sorted(records, key=lambda record: record.prepared_ms)

    async def settle(self, xid: Xid, *, commit: bool) -> None:
        """An operator's decision. The transaction manager is told of it when it next asks."""
        record = await self._record(_key(xid))
        if record is None or record.state != "prepared":
            raise _unknown()
        settled = msgspec.structs.replace(
            record, state="committed" if commit else "rolled_back", receipts={}
        )
        await (self._commit if commit else self._undo)(
            record, msgspec.json.encode(settled).decode()
        )

    def abandon(self, connection: "Connection") -> None:
        """XA-7: a connection has ended."""
        for key, branch in list(self._branches.items()):
            if connection in branch.connections and branch.state == "prepared":
                del self._branches[key]
            elif connection in branch.connections and branch.state != "finishing":
                self._rolled_back(branch, "")

    async def time_out(self, after_seconds: float = TIMEOUT_SECONDS) -> None:
        """XA-7. Also forgets prepared branches that another node has finished."""
        now = time.monotonic()
        for key, branch in list(self._branches.items()):
            if branch.state == "prepared":
                if not await self._record(key) and self._branches.get(key) is branch:
                    del self._branches[key]
            elif branch.state != "finishing" and now - branch.started >= after_seconds:
                self._rolled_back(branch, "")

    def _find(self, connection: "Connection", xid: Xid, states: tuple[str, ...]) -> _Branch:
        branch = self._branches.get(_key(xid))
        if not branch or branch.connections[0].principal.user_id != connection.principal.user_id:
            raise _unknown()
        if branch.state not in states:
            raise errors.XAWrongState(f"The branch is {branch.state}, not {' or '.join(states)}.")
        return branch

    async def _finishing(self, connection: "Connection", xid: Xid) -> _Branch:
        if not self.knows(xid):
            await self._prepared_record(connection, xid)
            raise errors.XAWrongState("The branch is prepared, not idle.")
        branch = self._find(connection, xid, ("idle",))
        if branch.failure:
            raise self._rolled_back(branch, branch.failure)
        branch.state = "finishing"
        return branch

    def _rolled_back(self, branch: _Branch, cause: str) -> errors.XARolledBack:
        self._branches.pop(_key(branch.xid), None)
        branch.forget_sends()
        for connection, deliveries, on_rollback in branch.receipts:
            connection.give_back(deliveries)
            if not connection.closing:
                connection.tell(on_rollback, deliveries)
        return errors.XARolledBack(f"The branch was rolled back: {cause}")

    async def _prepared(self, connection: "Connection", branch: _Branch) -> Record:
        node, principal = self._node, connection.principal
        sends: dict[str, int] = {}
        uids: dict[str, str] = {}
        for address in {envelope.destination for envelope in branch.envelopes}:
            await connection.check(address)
        for envelope in branch.envelopes:
            members = node.addresses.members(envelope.destination, principal, Right.SEND)
            if len(members) == 1:
                envelope.destination = members[0].destination  # A rebind comes too late now.
                uids[str(envelope.destination)] = members[0].definition.uid
            sends[str(envelope.destination)] = sends.get(str(envelope.destination), 0) + 1
        trial = Send(branch.envelopes, transacted=True)
        trial.terms = {"trial": True}
        if error := await Producer(node, principal, verbatim=True).start(trial):
            for delivery in branch.deliveries():
                delivery.refused = trial.found_no_room
            raise error
        by_lane: dict[str, list[str]] = {}
        for lane, _, held in receipts(branch.deliveries()):
            by_lane.setdefault(lane, []).extend(held)
        origins = [origin for c in branch.connections for origin in c.origins]
        holder = f"xa-{node.new_id()} {now_ms() * 1000}"
        return Record(
            branch.xid, "prepared", principal, now_ms(), holder, origins, sends, by_lane, uids
        )

    async def _record(self, key: str) -> Record | None:
        text = await self._node.store.ask("HGET", keys.BRANCHES, key)
        return msgspec.json.decode(text, type=Record) if text else None

    async def _own_record(self, connection: "Connection", xid: Xid) -> Record:
        record = await self._record(_key(xid))
        if record is None:
            self._find(connection, xid, ("prepared",))
        if record is None or record.owner.user_id != connection.principal.user_id:
            raise _unknown()
        return record

    async def _prepared_record(self, connection: "Connection", xid: Xid) -> Record:
        record = await self._own_record(connection, xid)
        if record.state == "committed":
            raise errors.XAHeuristicCommit("An operator has committed this branch.")
        if record.state == "rolled_back":
            raise errors.XAHeuristicRollback("An operator has rolled this branch back.")
        return record

    async def _commit(self, record: Record, left_behind: str) -> None:
        node, key = self._node, _key(record.xid)
        if (stored := await node.store.ask("HGET", keys.BRANCH_SENDS, key)) is None:
            raise _unknown()
        await node.sync()
        envelopes = [decode(payload) for payload in msgspec.msgpack.decode(stored)]
        for envelope in envelopes:
            if member := node.addresses.by_uid(record.uids.get(str(envelope.destination), "")):
                envelope.destination = member.destination
        # A temporary destination that is gone would have lost the message too.
        send = Send([e for e in envelopes if not self._is_gone(e)])
        held = [(lane, record.holder, some) for lane, some in record.receipts.items()]
        send.terms = {"receipts": held, "branch": (key, left_behind)}
        await Producer(node, SYSTEM, origins=record.origins, forced=True).send(send)
        self._branches.pop(key, None)

    def _is_gone(self, envelope: Envelope) -> bool:
        destination = envelope.destination
        temporaries = self._node.directory.temporaries
        return isinstance(destination, Temporary) and destination not in temporaries

    async def _undo(self, record: Record, left_behind: str) -> None:
        node, key = self._node, _key(record.xid)
        holder = f"{node.new_id()} {now_ms() * 1000}"
        held = [(lane, record.holder, some) for lane, some in record.receipts.items()]
        if await node.store.writer.run(ops.undo_branch(key, left_behind, held, holder)) != "ok":
            raise _unknown()
        branch = self._branches.pop(key, None)
        if branch and not left_behind:
            for delivery in branch.deliveries():
                delivery.holder = delivery.holder and holder
            self._rolled_back(branch, "")
            await node.sync()
            return
        for lane, some in record.receipts.items():
            deliveries = await node.settlement.counted_orphans(lane, holder, some)
            await node.settlement.fail(deliveries, "Its transaction rolled back.", back_off=False)
