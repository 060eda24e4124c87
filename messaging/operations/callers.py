"""Who is asking, and the catalog that answers for their rights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from registry import auth, teams
from registry.catalog import Catalog
from registry.definitions import Principal, Right, TeamDefinition
from registry.loading import current_catalog


@dataclass(frozen=True)
class Caller:
    principal: Principal
    catalog: Catalog
    team: TeamDefinition | None = None  # if lists are to show only what this one owns
    peer: str = ""  # the address that a request came from

    @classmethod
    def now(cls, principal: Principal) -> Self:
        """The principal with the rights that it has at this moment."""
        return cls(principal, current_catalog())

    @classmethod
    def of(cls, request: Any) -> Self:
        return cls(auth.principal_of(request), current_catalog(), peer=auth.peer_of(request))

    def focused_on(self, team_id: object) -> Self:
        """On no team, unless the caller may see that one."""
        seen = teams.seen_by(self.catalog, self.principal) if team_id else ()
        return replace(self, team=next((team for team in seen if team.id == team_id), None))

    @property
    def unfocused(self) -> Self:
        return replace(self, team=None) if self.team else self

    @property
    def is_operator(self) -> bool:
        return self.catalog.is_operator(self.principal)

    @cached_property
    def sees_everything(self) -> bool:
        return self.catalog.sees_everything(self.principal)

    def require_operator(self) -> None:
        self.catalog.require_operator(self.principal)

    def may(self, right: Right, name: str, kind: str = "") -> bool:
        return self.catalog.permits(self.principal, right, name, kind)

    def require(self, right: Right, name: str, kind: str = "") -> None:
        self.catalog.require(self.principal, right, name, kind)

    def may_somewhere(self, *rights: Right) -> bool:
        granted = self.catalog.allowance(self.principal).granted
        return any(granted.get(right) for right in rights)

    def rights_on(self, name: str, kind: str = "") -> dict[str, bool]:
        """For a page to offer only what would be allowed."""
        return {r.value: self.may(r, name, kind) for r in Right if r != Right.LOOKUP}
