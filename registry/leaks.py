"""Keeps a revoked right from living on in a route that was made with it."""

from collections.abc import Iterator

from registry.catalog import Catalog
from registry.definitions import Definition, Right, TeamDefinition
from registry.impact import feeds_of
from waypost.errors import IllegalState


def refuse_lasting_routes(before: Catalog, after: Catalog) -> None:
    """Refuse a change that takes a topic from a team, while a queue of theirs still stores it.

    Ending the route unasked would lose messages if it is wanted. Removing a member, or making one
    inactive, is never refused: it takes nothing from those who remain.
    """
    for team, queue, topic in _feeds_from_outside(after):
        members = [each.principal for each in after.accounts.values() if team.id in each.roles]
        if any(
            before.permits(member, Right.CONSUME, topic, "topic") for member in members
        ) and not any(after.permits(member, Right.CONSUME, topic, "topic") for member in members):
            raise IllegalState(
                f"Team {team.name!r} could go on reading {topic!r} in its queue {queue.name!r}, "
                "which stores that topic's messages. Remove that route first."
            )


def _feeds_from_outside(known: Catalog) -> Iterator[tuple[TeamDefinition, Definition, str]]:
    for team_id, owned in known.destinations_by_team.items():
        team = known.teams[team_id]
        for queue in owned:
            yield from ((team, queue, t) for t in feeds_of(queue) if known.team_of(t) != team)
