"""Sends that reach several shards, and are whole or absent on all of them together.

Each shard but the first stages its share: it checks it, keeps it, and reserves what it needs. The
first then makes its own share as any send, and records the outcomes in the same step. The others
finish as those say. If the node dies on the way, another finishes by the record, or drops the
shares if there is none. lua/ops/crossings.lua has the steps.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.sending.outcomes import must_wait
from messaging.engine.sending.packing import Packer, Share
from messaging.engine.sending.plans import Pending
from messaging.store import ops, reading
from messaging.store.shard import Shard
from messaging.store.writer import ignore

OnStored = Callable[[Shard, Packer, ops.Stored], Awaitable[None]]

_decode_decision = msgspec.json.Decoder(tuple[list[int], ops.Outcomes]).decode
_decode_staged = msgspec.json.Decoder(ops.Staged).decode


class Crossing:
    """It is packed at once, while the plans are those of the present routes."""

    def __init__(
        self,
        cluster: Cluster,
        shards: Sequence[int],
        sends: list[Pending],
        sender_prefix: str,
        origin: str,
    ) -> None:
        store = cluster.store
        self._id = cluster.new_id()
        self._planned_at = store.home.writer.generation
        self._decider, *self._others = (store.shards[number] for number in shards)
        self._packers = {
            store.shards[number]: Packer(Share(store.layout, number, number == shards[0]))
            for number in shards
        }
        for packer in self._packers.values():
            for pending in sends:
                packer.add(pending, sender_prefix)
        self._origin = origin

    async def make(self, on_stored: OnStored) -> ops.Outcomes | None:
        """Returns once all shards have finished. None if the plans have turned out stale."""
        votes = await asyncio.gather(*map(self._stage, self._others))
        staged = [shard for shard, vote in zip(self._others, votes, strict=True) if vote != "stale"]
        outcomes = None
        if len(staged) == len(votes):
            outcomes = await self._decide([vote for vote in votes if vote != "stale"], on_stored)
        await asyncio.gather(*(self._finish(shard, outcomes or [], on_stored) for shard in staged))
        forgetting = ops.forget_decision(self._id)
        self._decider.writer.defer(lambda batch: batch.add(forgetting, ignore))
        return outcomes

    def _record(self, shard: Shard) -> ops.Staged:
        out = self._packers[shard].out
        return ops.Staged(self._decider.number, list(out.lanes), list(out.checked), self._origin)

    def _stage(self, shard: Shard) -> "asyncio.Future[ops.Stale | ops.Outcomes]":
        out = self._packers[shard].out
        return shard.writer.run(ops.stage(self._id, self._record(shard), out, self._planned_at))

    async def _decide(self, votes: list[ops.Outcomes], on_stored: OnStored) -> ops.Outcomes | None:
        packer = self._packers[self._decider]
        sends, waiting = packer.out.sends, list[str | list[int]]()
        for at, its_votes in enumerate(zip(*votes, strict=False)):
            if waiting := list(filter(must_wait, its_votes))[:1]:
                del sends[at:]
                break
            for vote in its_votes:
                _take_in(sends[at], vote)
        if not sends:
            return waiting
        others = [shard.number for shard in self._others]
        op = ops.decide(self._id, others, packer.out, self._planned_at)
        if (result := await self._decider.writer.run(op)) == "stale":
            return None
        await on_stored(self._decider, packer, result)
        return result[1] if must_wait(result[1][-1]) else result[1] + waiting

    async def _finish(self, shard: Shard, outcomes: ops.Outcomes, on_stored: OnStored) -> None:
        packer = self._packers[shard]
        op = ops.finish(
            self._id, self._record(shard), outcomes, is_abandoned=False, weight=packer.out.weight
        )
        if result := await shard.writer.run(op):
            await on_stored(shard, packer, result)


def _take_in(send: ops.Send, vote: str | list[int]) -> None:
    """Tell the deciding shard what another has found."""
    if isinstance(vote, list):
        assert send.checks is not None
        for number in vote:
            send.checks[number - 1].has_failed = True
    elif vote != "ok":
        send.refusal = send.refusal or vote


async def finish_abandoned(cluster: Cluster, shard: Shard) -> None:
    """Finish what fenced nodes have left on a shard, as far as the other shards answer."""
    shards = cluster.store.shards
    for field, value in await shard.read(ops.abandoned()):
        if not field.endswith("!"):
            decider = shards[(record := _decode_staged(value)).decider]
            if not decider.is_away:
                await decider.unless_away(_follow_verdict(decider, shard, field, record))
        else:
            # Each of them finishes its own share. Until then the decision has to stay.
            others = [shards[number] for number in _decode_decision(value)[0]]
            staged = await cluster.store.ask_each(_confirmed_staged, others)
            if len(staged) == len(others) and not any(field[:-1] in its for its in staged.values()):
                await shard.writer.run(ops.forget_decision(field[:-1]))


async def _follow_verdict(decider: Shard, shard: Shard, crossing: str, record: ops.Staged) -> None:
    decision = await decider.writer.run(ops.verdict(crossing))
    outcomes = _decode_decision(decision)[1] if decision else []
    await shard.writer.run(ops.finish(crossing, record, outcomes, is_abandoned=True))


async def _confirmed_staged(shard: Shard) -> dict[str, ops.Staged]:
    """A share that is missing from the result has been finished on the replicas too."""
    staged = await reading.staged(shard)
    await shard.writer.run(ops.confirm())
    return staged
