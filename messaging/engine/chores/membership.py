"""A node's lease, who leads, and clearing up after a node that has died."""

from messaging.engine.chores.timers import HORIZON_MS, Timers
from messaging.engine.cluster.cluster import Cluster
from messaging.engine.delivery.feeds import free_groups
from messaging.model.clock import Clock
from messaging.store import ops, reading
from messaging.store.writer import LEASE_MS

_STALL_SECONDS = 3.0


class Membership:
    def __init__(self, cluster: Cluster, timers: Timers, clock: Clock) -> None:
        self.leads = False  # whether this is the oldest live node that takes clients
        self._cluster = cluster
        self._timers = timers
        self._clock = clock
        self._dead: list[str] = []
        self._renewed = self._steady_since = clock.monotonic()

    async def renew(self) -> None:
        dead, timers = await self._cluster.store.writer.run(
            ops.renew(LEASE_MS, self._clock.now_ms() + HORIZON_MS)
        )
        earlier, self._renewed, self._dead = self._renewed, self._clock.monotonic(), dead
        if self._renewed - earlier > _STALL_SECONDS:
            self._steady_since = self._renewed
        self.leads = self._cluster.node_id == next(
            (other for other in self._cluster.directory.servers if other not in dead), None
        )
        if self.leads:
            for lane, at_ms in zip(timers[::2], timers[1::2], strict=True):
                self._timers.tend_at(lane, int(at_ms))

    async def clear_dead_nodes(self) -> None:
        # What kept this node from the store may have kept the others too. Let them renew.
        if self._renewed - self._steady_since > _STALL_SECONDS:
            dead, self._dead = self._dead, []
            for other in dead:
                await self.clear_node(other, force=False)

    async def clear_node(self, other: str, *, force: bool) -> None:
        """Fence a node, return what it held, and remove all that ends with it."""
        run = self._cluster.store.writer.run
        if other != self._cluster.node_id and not await run(ops.fence(other, force=force)):
            return
        for lane, counts in (await reading.all_counts(self._cluster.store)).items():
            cursor = "0" if counts.held else None
            while cursor and (cursor := await run(ops.reclaim(lane, other + ".", cursor))) != "0":
                pass
        # Only now may standby consumers and new owners of groups go ahead.
        for lane, consumers in list(self._cluster.directory.consumers.items()):
            if any(entry.node == other for entry in consumers.values()):
                await free_groups(self._cluster.store, lane, other + ".")
        await self._cluster.amend(
            lambda a: self._cluster.directory.remove(a, self._cluster.directory.of_node(other))
        )
        await run(ops.fence(other, force=True, cleared=True))
