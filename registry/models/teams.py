"""Teams, and who belongs to them."""

from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.core.validators import ProhibitNullCharactersValidator
from django.db import models

from registry import patterns
from registry.definitions import TEMPORARY_DEAD_LETTERS, TeamDefinition, served_by
from registry.models.base import Administered, clean_patterns
from registry.models.destinations import amount
from registry.rights import ROLES

QUOTAS = ("max_bytes", "max_destinations", "max_connections")


class Team(Administered):
    name = models.SlugField(max_length=50, unique=True)
    description = models.CharField(
        max_length=500, blank=True, validators=[ProhibitNullCharactersValidator()]
    )
    owns = models.JSONField(default=list, blank=True)
    max_bytes = amount(0, "most bytes waiting", "In all that it owns together. 0 is no limit.")
    max_destinations = amount(0, "most destinations", "0 is no limit.")
    max_connections = amount(0, "most connections", "Of its members together. 0 is no limit.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        self.owns = clean_patterns("owns", self.owns)
        for pattern in self.owns:
            if pattern[0] in "*>":
                problem = "starts with a wildcard. Start it with a word of the team's own"
            elif served_by(pattern) != pattern or pattern == TEMPORARY_DEAD_LETTERS:
                problem = "is not needed: dead-letter and expiry queues go with their destinations"
            else:
                continue
            raise ValidationError({"owns": f"{pattern!r} {problem}."})

    def check_overlap(self, others: "list[Team]") -> None:
        for other in others:
            for mine in self.owns if other.pk != self.pk else ():
                if theirs := [each for each in other.owns if patterns.overlap(mine, each)]:
                    problem = f"{mine!r} overlaps {theirs[0]!r}, which team {other.name!r} owns."
                    raise ValidationError({"owns": problem})

    def members(self, kind: str) -> dict[str, str]:
        """The role of each user, group or application, by name."""
        return dict(sorted((m.name, m.role) for m in self.memberships.all() if m.kind == kind))

    def definition(self) -> TeamDefinition:
        quotas = (getattr(self, quota) for quota in QUOTAS)
        return TeamDefinition(self.pk, self.name, tuple(self.owns), *quotas)


class Membership(Administered):
    """A role inside a team's patterns, for one user or group."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(
        User, models.CASCADE, null=True, blank=True, related_name="memberships"
    )
    group = models.ForeignKey(
        Group, models.CASCADE, null=True, blank=True, related_name="memberships"
    )
    role = models.CharField(max_length=20, choices=[(role, role) for role in ROLES])
    # The user is a program's, which the team itself manages.
    is_application = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.user or self.group} as {self.role} in {self.team}"

    @property
    def kind(self) -> str:
        return "application" if self.is_application else "user" if self.user_id else "group"

    @property
    def name(self) -> str:
        return str(self.user or self.group)
