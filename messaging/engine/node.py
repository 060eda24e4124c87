"""One running engine: its parts, wired together.

It keeps nothing that matters. If in doubt it ends, and another starts.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from messaging.engine.admin import Admin
from messaging.engine.chores import senders
from messaging.engine.chores.consumed import Consumed
from messaging.engine.chores.membership import Membership
from messaging.engine.chores.schedule import Chore, Schedule
from messaging.engine.chores.spooler import Spooler
from messaging.engine.chores.timeline_keeper import TimelineKeeper
from messaging.engine.chores.timers import Timers
from messaging.engine.cluster.catalog_copy import CatalogCopy
from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.registry_access import RegistryAccess
from messaging.engine.cluster.traffic import Traffic
from messaging.engine.delivery.burial import Burial
from messaging.engine.delivery.dispatchers import Dispatchers
from messaging.engine.delivery.feeds import Consumers
from messaging.engine.delivery.leases import Leases
from messaging.engine.delivery.settlement import Settlement
from messaging.engine.operating.bridging import Bridging
from messaging.engine.operating.calls import Calls
from messaging.engine.operating.deletions import Deletions
from messaging.engine.operating.inspector import Inspector
from messaging.engine.operating.repair import Repair
from messaging.engine.operating.timelines import Timelines
from messaging.engine.requests.answering import Answering
from messaging.engine.requests.scheduler import Scheduler
from messaging.engine.requests.statistics import Statistics
from messaging.engine.routing import upgrade
from messaging.engine.routing.addresses import Addresses
from messaging.engine.routing.advisor import Advisor
from messaging.engine.routing.name_uses import NameUses
from messaging.engine.routing.replay import Histories
from messaging.engine.routing.retirement import Retirements
from messaging.engine.routing.router import Router
from messaging.engine.routing.sources import Sources
from messaging.engine.routing.standing import Standing
from messaging.engine.routing.subscriptions import Subscriptions
from messaging.engine.scheduling.jobs import Jobs
from messaging.engine.scheduling.timetable import Timetable
from messaging.engine.sending.capacity import Capacities
from messaging.engine.sending.crossings import finish_abandoned
from messaging.engine.sending.meter import GROWTH_SECONDS, Meter
from messaging.engine.sending.outbox import Outbox
from messaging.engine.sending.producer import Producers, Requests
from messaging.engine.sending.quotas import Quotas
from messaging.engine.session import Parts
from messaging.engine.sessions import Sessions
from messaging.engine.tasks import Tasks
from messaging.engine.transactions.branches import Branches
from messaging.engine.transactions.prepared import Prepared
from messaging.model.clock import Clock
from messaging.model.entries import NodeEntry
from messaging.store.shard import Shard, StoreConfig
from messaging.store.store import Store
from registry.catalog import Catalog
from waypost.errors import ConnectionLost, WaypostError

logger = logging.getLogger(__name__)

_STOP_SECONDS = 5.0


@dataclass(frozen=True)
class NodeConfig:
    store: StoreConfig
    name: str
    # Empty for a worker or a command, which takes no clients and does no chores for others.
    addresses: dict[str, str] = field(default_factory=dict)
    # Set where the store is this machine's own, and this its only serving node.
    data_dir: Path | None = None


class Node:
    def __init__(
        self, config: NodeConfig, catalog: Catalog, registry: RegistryAccess, clock: Clock
    ) -> None:
        self.id = secrets.token_hex(4)
        self.ended: asyncio.Future[WaypostError] = asyncio.get_running_loop().create_future()
        self._config, self._clock = config, clock
        self._stopping = False

        # Watchers of the catalog and the directory are called in the order of construction here.
        self._tasks = tasks = Tasks(self.end)
        store = Store(config.store, self.id, clock)
        store.on_end = self.end
        catalog_copy = CatalogCopy(catalog, registry, clock)
        self._cluster = cluster = Cluster(self.id, store, catalog_copy)

        capacities = Capacities(len(store.shards))
        self._meter = meter = Meter(cluster, capacities, config.data_dir, tasks, clock)

        self._addresses = addresses = Addresses(cluster, registry)
        sources = Sources(cluster, addresses)
        router = Router(cluster, addresses, sources, clock)
        dispatchers = Dispatchers(cluster, addresses, capacities, tasks, clock)
        outbox = Outbox(cluster, dispatchers.expect, tasks)
        quotas, name_uses = Quotas(cluster, addresses, tasks, clock), NameUses(registry.note_use)
        traffic, consumed = Traffic(store), Consumed(cluster, capacities)
        advisor, requests = Advisor(cluster, addresses), Requests()
        producers = Producers(
            cluster, addresses, router, capacities, quotas, name_uses, outbox, traffic, advisor,
            requests, tasks, clock,
        )  # fmt: skip

        jobs = Jobs(cluster, addresses, producers, clock)
        timetable = Timetable(cluster, producers, tasks, clock)
        scheduler, statistics = (
            Scheduler(jobs),
            Statistics(cluster, sources, clock),
        )
        requests.answer = Answering(producers, scheduler, statistics).answer

        retirements = Retirements(cluster, addresses, sources, registry, clock)
        histories = Histories(cluster, sources, meter.let_spool_catch_up, producers.send_all, clock)
        subscriptions = Subscriptions(
            cluster, addresses, sources, retirements, histories, registry, clock
        )

        standing = Standing(cluster, addresses, retirements, clock)

        burial = Burial(cluster, addresses, capacities, producers)
        settlement = Settlement(store, addresses, burial, tasks, clock)
        consumers = Consumers(
            cluster,
            addresses,
            sources,
            subscriptions,
            dispatchers,
            settlement,
            traffic,
            advisor,
            tasks,
            clock,
        )
        leases = Leases(cluster, addresses, settlement, producers)
        branches = Branches(clock)
        prepared = Prepared(cluster, addresses, producers, settlement, branches, clock)
        deletions = Deletions(cluster, addresses, prepared, clock)

        self.sessions = Sessions(
            Parts(
                config.name,
                cluster,
                producers,
                consumers,
                retirements,
                branches,
                prepared,
                tasks,
                clock,
            )
        )
        self.admin = Admin(
            node_id=self.id,
            inspector=Inspector(cluster, addresses, sources, capacities, meter),
            repair=Repair(cluster, addresses, producers),
            deletions=deletions,
            retirements=retirements,
            standing=standing,
            quotas=quotas,
            branches=prepared,
            leases=leases,
            calls=Calls(self.sessions, producers, subscriptions, leases),
            timelines=Timelines(store, clock),
            jobs=jobs,
            timetable=timetable,
            bridging=Bridging(cluster, addresses, producers),
            traffic=traffic,
            sync=cluster.sync_all,
            announce=cluster.announce,
            require=sources.require,
            connect=self.sessions.open,
            list_sessions=self.sessions.list_all,
        )

        self._timers = Timers(cluster, addresses, settlement, meter, jobs, tasks, clock)
        self._membership = membership = Membership(cluster, self._timers, clock)
        self._schedule = Schedule(membership, tasks, clock)

        def shard_chores(shard: Shard) -> Iterator[Chore]:
            def chore(name: str, seconds: float, work: Callable[[Shard], Any]) -> Chore:
                return Chore(name, seconds, partial(work, shard), shard)

            yield chore("clearing up after dead nodes", 0.5, membership.clear_dead_nodes)
            yield chore("ending leases", 1, leases.return_ended)
            yield chore("trimming histories", 10, histories.trim_all)
            yield chore("erasing destinations", 60, deletions.drop_deleted)
            forget_old = partial(senders.forget_old, clock=clock, kept=timetable.senders)
            yield chore("forgetting senders", 600, forget_old)
            yield chore("noting the store's growth", GROWTH_SECONDS, meter.note_growth)
            yield chore("trimming consumed messages", 0.5, consumed.trim)
            keeper = TimelineKeeper(store, shard, capacities, clock)
            yield Chore("keeping the timeline", 0.25, keeper.keep, shard)
            if store.is_sharded:
                yield chore("finishing crossings", 1, partial(finish_abandoned, cluster))
                yield chore("dropping unlisted lanes", 60, deletions.drop_unlisted)
            if store.segments.exist:
                spooler = Spooler(cluster, shard, capacities, clock)
                yield Chore("spilling", store.policy.look_seconds, spooler.spill, shard)
                yield Chore("tidying the spool", 4 * store.policy.look_seconds, spooler.tidy, shard)

        self._chores = [
            *(Chore("renewing a lease", 1, partial(membership.renew, s)) for s in store.shards),
            Chore("measuring the store", 2, meter.measure),
            Chore("looking for changed definitions", 5, catalog_copy.poll),
        ]
        if config.addresses:
            self._chores += [
                Chore("reporting traffic", 1, traffic.report),
                Chore("waking consumers", 2, dispatchers.wake_missed),
                Chore("timing XA branches out", 5, branches.time_out),
                Chore("following rebinds", 60, sources.follow_rebinds, store.home),
                Chore("erasing subscriptions", 60, retirements.tidy, store.home),
                Chore("making declared subscriptions", 5, standing.declare, store.home),
                Chore("expiring subscriptions", 5, standing.expire_unused, store.home),
                Chore("firing schedules", 0.25, timetable.fire_due, store.home),
                Chore("noting the names in use", 60, name_uses.repeat),
                *(chore for shard in store.shards for chore in shard_chores(shard)),
            ]
        catalog_copy.watchers.append(
            lambda: membership.leads(store.home) and tasks.spawn(sources.follow_rebinds())
        )

    async def start(self, is_predecessor: Callable[[NodeEntry], bool] = lambda _: False) -> None:
        """Join the other nodes. A predecessor is known dead, so its lease is not waited out."""
        config, cluster = self._config, self._cluster
        entry = NodeEntry(
            id=self.id, name=config.name, since_ms=self._clock.now_ms(), addresses=config.addresses
        )
        try:
            await cluster.store.open()
            await cluster.load()
            await self._meter.measure()
            await cluster.amend(lambda amendment: amendment.put.append(entry))
            await upgrade.note_sources(cluster, self._addresses)
            if config.addresses:
                self._timers.start()
            self._schedule.start(self._chores)
            for other in list(cluster.directory.nodes.values()):
                if other.id != self.id and is_predecessor(other):
                    await self._membership.clear_node(other.id)
        except BaseException:
            self.end(ConnectionLost("The node did not start."))
            raise

    async def stop(self) -> None:
        """Return what clients hold and leave, as far as the store answers in time."""
        self._stopping = True
        reason = ConnectionLost("The server is stopping.")
        try:
            async with asyncio.timeout(_STOP_SECONDS if self._cluster.store.is_up else 0):
                await self.sessions.close(reason)
                await self._membership.clear_node(self.id)
        except (TimeoutError, ConnectionLost):
            logger.warning("Stopping without Redis: the next node returns what this one held.")
        self.end(reason)

    def end(self, reason: WaypostError) -> None:
        """Drop everything at once. Other nodes, or the next, return what this one held."""
        if self.ended.done():
            return
        self.ended.set_result(reason)
        self._tasks.is_over = True
        lost = reason if self._stopping else ConnectionLost(f"The message store was lost: {reason}")
        self._cluster.store.close(lost)
        self._cluster.catalog_copy.close()
        self._schedule.stop()
        self._timers.stop()
        self.sessions.drop(lost)
