"""How much of each quota a team uses."""

from collections.abc import Sequence
from dataclasses import dataclass

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.operations import wording
from registry import quotas
from registry.catalog import Catalog
from registry.definitions import TeamDefinition


@dataclass(frozen=True)
class Use:
    team: TeamDefinition
    resource: str  # "bytes", "destinations" or "connections"
    used: int

    @property
    def quota(self) -> int:
        return int(getattr(self.team, f"max_{self.resource}"))

    @property
    def label(self) -> str:
        return "bytes waiting" if self.resource == "bytes" else self.resource

    @property
    def share(self) -> float:
        return self.used / self.quota if self.quota else 0

    def __str__(self) -> str:
        spell = wording.size if self.resource == "bytes" else "{:,}".format
        return spell(self.used) + (f" of {spell(self.quota)}" if self.quota else "")


def of_teams(known: Catalog, teams: Sequence[TeamDefinition]) -> list[Use]:
    async def read(admin: Admin) -> list[tuple[int, int]]:
        await admin.sync()
        waiting = await admin.quotas.bytes_waiting(team.id for team in teams)
        return [(waiting[team.id], admin.inspector.team_connections(team.id)) for team in teams]

    return [
        use
        for team, (size, connections) in zip(teams, runtime.run(read) if teams else (), strict=True)
        for use in (
            Use(team, "bytes", size),
            Use(team, "destinations", quotas.destinations_used(known, team)),
            Use(team, "connections", connections),
        )
    ]
