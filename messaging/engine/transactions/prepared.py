"""XA branches from their preparation on. They live in the store, and any node can finish them.

A branch's record is on one of the shards that it touches, so a branch needs no other to be up.
"""

import asyncio

import msgspec

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.delivery.settlement import Settlement
from messaging.engine.routing.addresses import Addresses
from messaging.engine.sending import admission
from messaging.engine.sending.producer import Producers
from messaging.engine.transactions.branches import Branch, Branches, unknown
from messaging.model import lanes, scheduling
from messaging.model.branches import BranchRecord, key_of
from messaging.model.clock import Clock
from messaging.model.delivery import receipts
from messaging.model.send import BranchChange, Removal, Send
from messaging.model.timeline import Note
from messaging.store import ops, reading
from messaging.store.shard import Shard
from registry.definitions import Principal, Right
from registry.rights import SYSTEM
from waypost import errors
from waypost.envelope import Envelope, decode
from waypost.model.destinations import Temporary
from waypost.wire.frames import Xid


class Prepared:
    def __init__(
        self,
        cluster: Cluster,
        addresses: Addresses,
        producers: Producers,
        settlement: Settlement,
        branches: Branches,
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._addresses = addresses
        self._producers = producers
        self._settlement = settlement
        self._branches = branches
        self._clock = clock

    async def record(self, xid: Xid) -> BranchRecord | None:
        """Raises ShardAway rather than call a branch unknown that a missing shard may have."""
        key, shards = key_of(xid), self._store.shards
        if (own := self._branches.by_key.get(key)) and own.shard:
            shards = [own.shard]
        while shards:
            found = await self._find(key, shards)
            if record := next(filter(None, found.values()), None):
                return record
            if shards := [shard for shard in shards if shard not in found]:
                await shards[0].reach()
        return None

    async def is_taken(self, xid: Xid) -> bool:
        """As far as the shards that answer can tell."""
        return any((await self._find(key_of(xid), self._store.shards)).values())

    async def records(self) -> list[BranchRecord]:
        """Oldest first."""
        await self._store.reach_all()
        found = await asyncio.gather(*map(reading.branches, self._store.shards))
        return sorted((each for its in found for each in its), key=lambda each: each.prepared_ms)

    async def prepare(self, branch: Branch, by: Principal, note: Note) -> None:
        """All that could make the commit fail is checked now (XA-4)."""
        envelopes, held = branch.buffer.envelopes, receipts(branch.deliveries())
        sends: dict[str, int] = {}
        uids: dict[str, str] = {}
        for address in {envelope.destination for envelope in envelopes}:
            await self._producers.router.check(address, by)
        for envelope in envelopes:
            members = self._addresses.members(envelope.destination, by, Right.SEND)
            if len(members) == 1:
                envelope.destination = members[0].destination  # A rebind comes too late now.
                uids[str(envelope.destination)] = members[0].definition.uid
            sends[str(envelope.destination)] = sends.get(str(envelope.destination), 0) + 1
        trial = Send(envelopes, transacted=True, is_trial=True)
        if error := await self._producers.new(by, verbatim=True).start(trial):
            for delivery in branch.deliveries():
                delivery.refused = trial.found_no_room
            raise error
        by_lane: dict[str, list[str]] = {}
        for receipt in held:
            by_lane.setdefault(receipt.lane, []).extend(receipt.tickets)
        holder, now_ms = "xa-" + self._new_holder(), self._clock.now_ms()
        touched = [*by_lane, *map(lanes.of_queue, uids.values())]
        shard = self._store.of(touched[0]) if touched else self._store.any_up()
        if self._store.is_sharded and await self.is_taken(branch.xid):
            raise errors.XAError("The xid is in use.")
        record = BranchRecord(
            branch.xid, "prepared", by, now_ms, holder, branch.origins(), sends, by_lane, uids,
            shard.number, note,
        )  # fmt: skip
        # The broker makes the commit, so a schedule has to name its owner now.
        kept = (scheduling.as_job(e, by, now_ms) if scheduling.repeats(e) else e for e in envelopes)
        packed = msgspec.msgpack.encode([admission.pack(envelope) for envelope in kept])
        change = BranchChange(shard.number, key_of(branch.xid), _text(record), packed)
        send = Send([], removal=Removal(held, to_holder=holder), branch=change)
        await self._producers.send_all([send])
        branch.shard = shard

    async def commit(self, record: BranchRecord, left_behind: str = "") -> None:
        key = key_of(record.xid)
        if (stored := await reading.branch_sends(self._store.shards[record.shard], key)) is None:
            raise unknown()
        await self._cluster.sync()
        envelopes = [decode(payload) for payload in msgspec.msgpack.decode(stored)]
        for envelope in envelopes:
            if member := self._addresses.by_uid(record.uids.get(str(envelope.destination), "")):
                envelope.destination = member.destination
        # A temporary destination that is gone would have lost the message too.
        send = Send([envelope for envelope in envelopes if not self._is_gone(envelope)])
        send.note = record.note or Note(record.owner.name)
        send.removal = Removal(record.held(), is_prepared=True)
        send.branch = BranchChange(record.shard, key, left_behind)
        await self._producers.new(SYSTEM, origins=record.origins, forced=True).send(send)
        self._branches.by_key.pop(key, None)

    async def roll_back(self, record: BranchRecord, left_behind: str = "") -> None:
        key, holder = key_of(record.xid), self._new_holder()
        removal = Removal(record.held(), to_holder=holder, is_prepared=True)
        change = BranchChange(record.shard, key, left_behind)
        await self._producers.send_all([Send([], removal=removal, branch=change)])
        branch = self._branches.by_key.pop(key, None)
        if branch and not left_behind:
            for delivery in branch.deliveries():
                delivery.holder = delivery.holder and holder
            self._branches.roll_back(branch)
            await self._cluster.sync(map(self._store.of, record.receipts))
            return
        for lane, some in record.receipts.items():
            deliveries = await self._settlement.counted_orphans(lane, holder, some)
            await self._settlement.fail(deliveries, "Its transaction rolled back.", back_off=False)

    async def settle(self, xid: Xid, *, commit: bool) -> None:
        """An operator's decision. The transaction manager is told of it when it next asks."""
        record = await self.record(xid)
        if record is None or record.state != "prepared":
            raise unknown()
        settled = msgspec.structs.replace(
            record, state="committed" if commit else "rolled_back", receipts={}
        )
        await (self.commit if commit else self.roll_back)(record, _text(settled))

    async def forget(self, record: BranchRecord) -> None:
        if record.state == "prepared":
            raise errors.XAWrongState("Only a branch that an operator settled can be forgotten.")
        await self._store.shards[record.shard].writer.run(ops.forget_branch(key_of(record.xid)))

    async def _find(self, key: str, shards: list[Shard]) -> dict[Shard, BranchRecord | None]:
        return await self._store.ask_each(lambda shard: reading.branch(shard, key), shards)

    def _new_holder(self) -> str:
        return f"{self._cluster.new_id()} {self._clock.now_ms() * 1000}"

    def _is_gone(self, envelope: Envelope) -> bool:
        destination, temporaries = envelope.destination, self._cluster.directory.temporaries
        return isinstance(destination, Temporary) and destination not in temporaries


def _text(record: BranchRecord) -> str:
    return msgspec.json.encode(record).decode()
