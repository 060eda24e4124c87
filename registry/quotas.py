"""A team's quota of destinations. The engine holds those of bytes and connections."""

from collections.abc import Collection

from registry.catalog import Catalog
from registry.definitions import COMPANIONS, TeamDefinition
from registry.loading import current_catalog
from waypost.errors import ResourceAllocation


def destinations_used(known: Catalog, team: TeamDefinition, going: Collection[str] = ()) -> int:
    """Without the uids in `going`. A destination's own dead-letter and expiry queues are free.

    Any other that a setting names counts already, since the broker makes it without asking.
    """
    owned = known.destinations_by_team.get(team.id, ())
    used = {(each.kind, each.name) for each in owned if each.uid not in going}
    used |= {("queue", name) for name in known.burial_queues if known.team_of(name) == team}
    prefixes = tuple(COMPANIONS.values())
    plain = {name for _, name in used if not name.startswith(prefixes)}
    return len(used - {("queue", prefix + name) for name in plain for prefix in prefixes})


def require_room(before: Catalog, going: Collection[str] = ()) -> None:
    """Call this at the end of an edit that may have added destinations, which a refusal undoes.

    A team that is past its quota, because that was lowered, may still rename what it has.
    """
    if not any(team.max_destinations for team in before.teams.values()):
        return
    now = current_catalog()
    for team in now.teams.values():
        if not 0 < team.max_destinations < (used := destinations_used(now, team, going)):
            continue
        if used > destinations_used(before, team):
            most = f"{team.max_destinations:,} destination{'s' * (team.max_destinations > 1)}"
            raise ResourceAllocation(
                f"Team {team.name!r} may have {most}, and this "
                f"would make {used:,}. Delete one, or ask an operator to raise the quota."
            )
