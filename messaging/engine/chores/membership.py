"""A node's lease on each shard, who leads there, and clearing up after a node that has died."""

import asyncio
from functools import partial
from typing import Any

from messaging.engine.chores.timers import HORIZON_MS, Timers
from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.delivery.feeds import free_groups
from messaging.engine.sending.crossings import finish_abandoned
from messaging.model.clock import Clock
from messaging.store import ops, reading
from messaging.store.shard import Shard
from messaging.store.writer import LEASE_MS

_STALL_SECONDS = 3.0


class Lease:
    def __init__(self, now: float) -> None:
        self.leads = False  # whether this is the shard's oldest live node that takes clients
        self.dead: list[str] = []
        self.renewed = self.steady_since = now


class Membership:
    def __init__(self, cluster: Cluster, timers: Timers, clock: Clock) -> None:
        self._cluster = cluster
        self._timers = timers
        self._clock = clock
        self._leases = {shard: Lease(clock.monotonic()) for shard in cluster.store.shards}
        self._clearing: set[str] = set()

    def leads(self, shard: Shard) -> bool:
        return self._leases[shard].leads

    async def renew(self, shard: Shard) -> None:
        lease = self._leases[shard]
        lease.dead, live, timers = await shard.writer.run(
            ops.renew(LEASE_MS, self._clock.now_ms() + HORIZON_MS)
        )
        earlier, lease.renewed = lease.renewed, self._clock.monotonic()
        if lease.renewed - earlier > _STALL_SECONDS:
            lease.steady_since = lease.renewed
        oldest = next((other for other in self._cluster.directory.servers if other in live), None)
        lease.leads = oldest == self._cluster.node_id
        if lease.leads:
            for lane, at_ms in zip(timers[::2], timers[1::2], strict=True):
                self._timers.tend_at(lane, int(at_ms))

    async def clear_dead_nodes(self, shard: Shard) -> None:
        # What kept this node from the shard may have kept the others too. Let them renew.
        lease = self._leases[shard]
        if lease.renewed - lease.steady_since > _STALL_SECONDS:
            dead, lease.dead = lease.dead, []
            for other in dead:
                if other not in self._clearing and await shard.writer.run(ops.fence(other)):
                    await self.clear_node(other)

    async def clear_node(self, other: str) -> None:
        """Fence a node, return what it held, and remove all that ends with it.

        One that is dead on any shard is cleared from all. It is fenced everywhere first, because
        its clients go on elsewhere as soon as their connections are no longer listed.
        """
        store = self._cluster.store
        self._clearing.add(other)
        try:
            is_own = other == self._cluster.node_id
            fencing: ops.Op[Any] = ops.nothing() if is_own else ops.fence(other, force=True)
            fenced = await store.ask_each(lambda shard: shard.writer.run(fencing))
            # A shard that misses a step keeps the node's ended lease, and is cleared on its return.
            reclaimed = await store.ask_each(partial(self._reclaim, other), fenced)
            unlist, home = partial(self._unlist, other), reclaimed.keys() & {store.home}
            done = await store.ask_each(unlist, reclaimed.keys() - home)
            done |= await store.ask_each(unlist, home)
            forgetting = ops.fence(other, force=True, cleared=True)
            await store.ask_each(lambda shard: shard.writer.run(forgetting), done)
        finally:
            self._clearing.discard(other)

    async def _reclaim(self, other: str, shard: Shard) -> None:
        store, run = self._cluster.store, shard.writer.run
        if store.is_sharded:
            await finish_abandoned(self._cluster, shard)
        for lane, counts in (await reading.all_counts(shard)).items():
            cursor = "0" if counts.held else None
            while cursor and (cursor := await run(ops.reclaim(lane, other + ".", cursor))) != "0":
                pass
        # Only now may standby consumers and new owners of groups go ahead.
        await asyncio.gather(
            *(
                free_groups(store, lane, other + ".")
                for lane, consumers in self._cluster.directory.consumers.items()
                if store.of(lane) is shard and any(e.node == other for e in consumers.values())
            )
        )

    async def _unlist(self, other: str, shard: Shard) -> None:
        directory = self._cluster.directory

        def change(amendment: Amendment) -> None:
            directory.remove(amendment, directory.of_node(shard.number, other))

        await self._cluster.amend(change, shard)
