"""Grants and API tokens. Users and groups are Django's own."""

import hashlib

from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.core.validators import ProhibitNullCharactersValidator
from django.db import models
from django.utils import timezone

from registry import patterns
from registry.definitions import Right
from registry.models.base import Administered, validate_pattern
from registry.rights import FOR_ONE_KIND


class Grant(Administered):
    """Rights for one user or group, on the names that match a pattern."""

    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="grants")
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="grants")
    rights = models.JSONField(default=list, blank=True)
    pattern = models.CharField(
        max_length=patterns.MAX_DERIVED_LENGTH,
        default=patterns.EVERYTHING,
        validators=[validate_pattern],
        help_text="* is one word, and a final > any number: orders.>, jms/*, or > for everything.",
    )

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{', '.join(self.rights)} on {self.pattern} for {self.user or self.group}"

    def clean(self) -> None:
        if bool(self.user_id) == bool(self.group_id):
            raise ValidationError("Give either a user or a group.")
        known = [right.value for right in Right]
        given = self.rights if isinstance(self.rights, list) else []
        if not given or any(right not in known for right in given):
            raise ValidationError({"rights": f"Choose from {', '.join(known)}."})
        self.rights = [right for right in known if right in self.rights]
        if (kind := patterns.split_kind(self.pattern)[0]) and {*self.rights} - {*FOR_ONE_KIND}:
            problem = f"A grant for only {kind}s can give only {', '.join(FOR_ONE_KIND)}."
            raise ValidationError({"rights": problem})


class Token(Administered):
    """Stands in for its user's password. Only a digest is kept; deleting the row revokes it."""

    PREFIX = "wp_"

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    label = models.CharField(
        max_length=100, validators=[ProhibitNullCharactersValidator()], help_text="What it is for."
    )
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # The start of the secret, by which people tell which token they have found.
    prefix = models.CharField(max_length=12, blank=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True, editable=False)  # to the minute

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.label} ({self.user})"

    @property
    def has_expired(self) -> bool:
        return bool(self.expires_at and self.expires_at <= timezone.now())

    @staticmethod
    def digest_of(secret: str) -> str:
        # A token is 256 random bits, so a slow hash would add nothing.
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
