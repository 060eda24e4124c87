"""Holds each team to its quota of bytes waiting.

A send counts against the owner of the destination that it is addressed or forwarded to. So one
team's subscription never makes another's topic refuse.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.routing.addresses import Addresses
from messaging.engine.sending.plans import Plan
from messaging.engine.tasks import Tasks
from messaging.model import lanes
from messaging.model.clock import Clock
from messaging.model.errors import NoRoom, Outrun
from registry.definitions import TeamDefinition
from waypost.errors import ResourceAllocation

_FRESH_SECONDS = 0.25  # No send is refused on an older measurement.
_STALE_SECONDS = 1.0  # Other nodes admit sends too.


@dataclass
class _Use:
    measured: float = math.inf
    measured_at: float = -math.inf
    taken: int = 0  # by this node since
    is_measuring: bool = False


class Quotas:
    def __init__(self, cluster: Cluster, addresses: Addresses, tasks: Tasks, clock: Clock) -> None:
        self.uses: dict[int, _Use] = {}  # of the teams that have such a quota, by id
        self._cluster = cluster
        self._addresses = addresses
        self._tasks = tasks
        self._clock = clock
        self._list_teams()
        cluster.catalog_copy.watchers.append(self._list_teams)

    def take(self, plan: Plan) -> None:
        """Raises NoRoom, or Outrun while it is being found out whether there is room."""
        costs: Counter[TeamDefinition] = Counter()
        for run in plan.runs:
            placement = run.placement
            team = self._cluster.catalog.team_of(placement.destination.name)
            if team and team.id in self.uses and placement.lanes and not placement.temporary:
                costs[team] += run.size * len(placement.lanes)
        for team, cost in costs.items():
            use = self.uses[team.id]
            free, age = team.max_bytes - use.measured, self._clock.monotonic() - use.measured_at
            if cost > free and age < _FRESH_SECONDS:
                raise NoRoom(_shortage(team))
            if use.taken + cost > free / 2 or age > _STALE_SECONDS:
                self._measure_soon(team, use)
            if use.taken + cost > free:
                raise Outrun(_shortage(team))
        for team, cost in costs.items():
            self.uses[team.id].taken += cost

    async def bytes_waiting(self, teams: Iterable[int]) -> dict[int, int]:
        """By each team's id, as far as the shards answer."""
        catalog, used = self._cluster.catalog, dict.fromkeys(teams, 0)
        owners = {
            lane: team
            for team in used
            for definition in catalog.destinations_by_team.get(team, ())
            for lane in (lanes.of_destination(definition), lanes.of_schedules(definition.uid))
        }
        for entry in self._cluster.directory.subscriptions.values():
            if (topic := self._addresses.of_lane(entry.id)) and not topic.temporary:
                owner = catalog.team_of_subscription(topic.definition.name, entry.owner)
                if owner and owner.id in used:
                    owners[entry.id] = owner.id
        for lane, size in (await self._cluster.store.sizes(owners)).items():
            used[owners[lane]] += size
        return used

    async def bytes_in(self, lane: str, topic_uid: str = "") -> int:
        """In one lane, and in the subscriptions of a topic. Either may be deleted."""
        below = self._cluster.directory.topic_subscriptions.get(topic_uid, {}) if topic_uid else {}
        return sum((await self._cluster.store.sizes([lane, *below])).values())

    async def require_room(self, team: TeamDefinition, size: int) -> None:
        """For messages that come back from a deletion."""
        if (await self.bytes_waiting([team.id]))[team.id] + size > team.max_bytes:
            raise ResourceAllocation(
                f"Team {team.name!r} may have {team.max_bytes:,} bytes waiting, and undoing this "
                "would pass that. Make room, or ask an operator of the broker to undo it."
            )

    def _list_teams(self) -> None:
        limited = (team.id for team in self._cluster.catalog.teams.values() if team.max_bytes)
        self.uses = {team: self.uses.get(team) or _Use() for team in limited}

    def _measure_soon(self, team: TeamDefinition, use: _Use) -> None:
        async def measure() -> None:
            try:
                counted = use.taken
                await self._cluster.sync_all()  # so that what has been admitted is stored
                use.measured = (await self.bytes_waiting([team.id]))[team.id]
                use.measured_at, use.taken = self._clock.monotonic(), use.taken - counted
            finally:
                use.is_measuring = False

        if not use.is_measuring:
            use.is_measuring = True
            self._tasks.spawn(measure())


def _shortage(team: TeamDefinition) -> str:
    return (
        f"Team {team.name!r} may have {team.max_bytes:,} bytes waiting, and this send would pass "
        "that. Consume or delete messages, or ask an operator to raise the quota."
    )
