"""What a pruning may remove, and an export holds: all that the caller may, or one team's."""

from dataclasses import dataclass

from registry import teams
from registry.catalog import Catalog
from registry.definitions import Principal, Right, TeamDefinition
from waypost.errors import IllegalArgument


@dataclass(frozen=True)
class Scope:
    known: Catalog
    by: Principal
    team: TeamDefinition | None

    @classmethod
    def named(cls, known: Catalog, by: Principal, team: str) -> "Scope":
        return cls(known, by, teams.find(known, team, by) if team else None)

    @classmethod
    def of_pruning(cls, known: Catalog, by: Principal, team: str) -> "Scope":
        """One team's file must not prune another's, even for someone who operates both."""
        operated = [
            known.teams[t].name for t, role in known.roles(by).items() if role == "operator"
        ]
        if team or known.is_operator(by):
            return cls.named(known, by, team)
        if len(operated) > 1:
            raise IllegalArgument(
                f"You operate the teams {', '.join(sorted(operated))}. Say with --team whose "
                "file this is, so that it prunes no other's."
            )
        return cls.named(known, by, "".join(operated))

    @property
    def is_whole(self) -> bool:
        """Whether it takes in what is the platform's: such as users, teams and bridges."""
        return self.team is None and self.known.is_operator(self.by)

    def has(self, name: str) -> bool:
        """For a physical name, or a pattern of them."""
        return self.team is None or self.known.team_of(name) == self.team

    def has_name(self, path: str) -> bool:
        """For a bound name."""
        return self.team is None or teams.owns_name(self.team, path) or self.has(path)

    def may_remove(self, name: str) -> bool:
        return self.has(name) and self.known.permits(self.by, Right.CONFIGURE, name)

    def may_unbind(self, path: str) -> bool:
        return self.has_name(path) and self.known.permits_on_name(self.by, Right.CONFIGURE, path)
