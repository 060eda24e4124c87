"""Teams and their members. Operators manage these; a team's own operators, its applications."""

from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError

from registry import access, changes, patterns
from registry.catalog import Catalog
from registry.definitions import Principal, Right, TeamDefinition
from registry.loading import current_catalog
from registry.models import Membership, Team
from waypost.errors import JMSSecurity, NameAlreadyBound, NameNotFound

MEMBER_KINDS = ("user", "group", "application")


def seen_by(known: Catalog, by: Principal) -> list[TeamDefinition]:
    """The caller's own teams, or all for one who has a right on every name."""
    sees_all = any(map(known.allowance(by).everywhere, Right))
    seen = (team for team in known.teams.values() if sees_all or team.id in known.roles(by))
    return sorted(seen, key=lambda team: team.name)


def find(known: Catalog, name: str, by: Principal) -> TeamDefinition:
    for team in seen_by(known, by):
        if team.name == name:
            return team
    raise NameNotFound(f"There is no team {name!r} that you may see.")


def visible(by: Principal) -> list[Team]:
    rows = Team.objects.filter(pk__in=[team.id for team in seen_by(current_catalog(), by)])
    return list(rows.prefetch_related("memberships__user", "memberships__group"))


def get(name: str, by: Principal) -> Team:
    if row := Team.objects.filter(pk=find(current_catalog(), name, by).id).first():
        return row
    raise NameNotFound(f"The team {name!r} has just been deleted.")


def owns_name(team: TeamDefinition, path: str) -> bool:
    """For a bound name."""
    return any(patterns.matches_bound_name(pattern, path) for pattern in team.owns)


def may_operate(known: Catalog, by: Principal, team_id: int) -> bool:
    return known.roles(by).get(team_id) == "operator" or known.is_operator(by)


def save(team: Team, by: Principal, *, check_overlap: bool = True) -> None:
    """Only an operator may, so that no team widens its patterns or lifts its quotas."""
    with access.administering(by):
        team.save()
        if check_overlap:
            team.check_overlap(list(Team.objects.all()))


def delete(team: Team, by: Principal) -> None:
    """Its applications go with it. What it owned stays, and is nobody's."""
    with access.administering(by):
        for user in User.objects.filter(memberships__team=team, memberships__is_application=True):
            user.delete()
        team.delete()


def set_member(team: Team, kind: str, name: str, role: str, by: Principal) -> Membership:
    """Give a user, group or application its role. An application that is new is created."""
    with changes.editing(by) as known:
        _require_managing(known, by, team, kind)
        holder = _holder(team, kind, name, by, known)
        column = "group" if kind == "group" else "user"
        found = team.memberships.filter(**{column: holder}).first()
        member = found or Membership(team=team, **{column: holder})
        member.role, member.is_application = role, kind == "application"
        member.save()
        return member


def remove_member(team: Team, kind: str, name: str, by: Principal) -> None:
    """An application's user is deleted, with its tokens."""
    with changes.editing(by) as known:
        _require_managing(known, by, team, kind)
        member = next((m for m in team.memberships.all() if (m.kind, m.name) == (kind, name)), None)
        if member is None:
            raise NameNotFound(f"Team {team.name!r} has no {kind} {name!r}.")
        if member.is_application and member.user:
            access.delete(member.user, by)
        else:
            member.delete()


def _require_managing(known: Catalog, by: Principal, team: Team, kind: str) -> None:
    # A team that could enrol anyone could put them under its quota of connections.
    if kind != "application":
        known.require_operator(by)
    elif not may_operate(known, by, team.pk):
        raise JMSSecurity(f"Only an operator of team {team.name!r} may manage its applications.")


def _holder(team: Team, kind: str, name: str, by: Principal, known: Catalog) -> User | Group:
    found: User | Group | None = None
    if not patterns.UNPRINTABLE.search(name):
        found = (
            Group.objects.filter(name=name).first()
            if kind == "group"
            else User.objects.filter(username=name).first()
        )
    if kind != "application":
        if found is None:
            raise NameNotFound(f"There is no {kind} {name!r}.")
        return found
    homes = Membership.objects.filter(user__username=name, is_application=True) if found else ()
    if isinstance(found, User) and any(home.team_id == team.pk for home in homes):
        return found
    is_operator = known.is_operator(by)
    # Or it could take the name of a colleague who has yet to sign on.
    if not (is_operator or name.startswith((f"{team.name}-", f"{team.name}."))):
        raise ValidationError({"name": f"Start it with the team's name: {team.name}-{name}."})
    if found and (homes or not is_operator or hasattr(found, "identity")):
        raise NameAlreadyBound(f"There is a user {name!r} already.")
    return found or access.add_user(name)
