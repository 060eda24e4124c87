"""A team's quota of destinations. The engine holds those of bytes and connections."""

from collections.abc import Collection, Iterable

from registry.catalog import Catalog
from registry.definitions import COMPANIONS, TeamDefinition
from registry.loading import current_catalog
from registry.models import Team
from waypost.errors import ResourceAllocation


def destinations_used(known: Catalog, team: TeamDefinition, going: Collection[str] = ()) -> int:
    """Without the uids in `going`. A destination's own dead-letter and expiry queues are free."""
    owned = [each for each in known.destinations_by_team.get(team.id, ()) if each.uid not in going]
    prefixes = tuple(COMPANIONS.values())
    plain = {each.name for each in owned if not each.name.startswith(prefixes)}
    free = {prefix + name for name in plain for prefix in prefixes}
    return sum(each.kind != "queue" or each.name not in free for each in owned)


def require_room(before: Catalog, added: Iterable[str], going: Collection[str] = ()) -> None:
    """Call this within the edit that has added these names, which a refusal undoes.

    A team that is past its quota, because that was lowered, may still rename what it has.
    """
    if not Team.objects.filter(max_destinations__gt=0).exists():
        return
    now = current_catalog()
    for team in set(filter(None, map(now.team_of, added))):
        if team.max_destinations and (used := destinations_used(now, team, going)) > max(
            team.max_destinations, destinations_used(before, team)
        ):
            most = f"{team.max_destinations:,} destination{'s' * (team.max_destinations > 1)}"
            raise ResourceAllocation(
                f"Team {team.name!r} may have {most}, and this "
                f"would make {used:,}. Delete one, or ask an operator to raise the quota."
            )
