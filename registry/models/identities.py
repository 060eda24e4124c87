"""Users whom an identity provider vouches for, and what its groups mean here."""

from django.contrib.auth.models import Group, User
from django.core.validators import ProhibitNullCharactersValidator
from django.db import models

from registry.models.base import Administered


class Identity(models.Model):
    """A user who is made at their first sign-on, and has neither a password nor tokens here."""

    user = models.OneToOneField(User, models.CASCADE, related_name="identity")
    provider = models.CharField(
        max_length=4, choices=[("oidc", "OpenID Connect"), ("ldap", "LDAP")]
    )
    subject = models.CharField(max_length=64)  # a digest of what the provider knows them by
    groups = models.JSONField(default=list)  # the provider's
    groups_at = models.BigIntegerField(default=0)  # as of this second

    class Meta:
        constraints = [models.UniqueConstraint("provider", "subject", name="one_user_a_subject")]


class ProviderGroup(Administered):
    """Whoever is in the provider's group of this name is in one of ours."""

    group = models.ForeignKey(Group, models.CASCADE, related_name="provider_groups")
    name = models.CharField(max_length=500, validators=[ProhibitNullCharactersValidator()])

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class SignOn(models.Model):
    """A browser's session of such a user, with what it takes to ask the provider again."""

    key = models.CharField(max_length=32, primary_key=True)
    user = models.ForeignKey(User, models.CASCADE)
    proof = models.JSONField(default=dict)
    confirmed_at = models.FloatField()
    asking_until = models.FloatField(default=0)  # One request asks, and the others wait for it.
