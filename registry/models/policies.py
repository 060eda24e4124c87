"""Policies, and durable subscriptions that are declared ahead of their consumers."""

from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import ProhibitNullCharactersValidator
from django.db import models

from registry import patterns
from registry.definitions import Declaration, Principal
from registry.inheritance import EVERY_SETTING, SETTINGS
from registry.models.base import (
    Administered,
    as_validation_error,
    validate_pattern,
    validate_whole_words,
)
from registry.models.destinations import Destination
from waypost.selectors import compile_selector


class Policy(Administered):
    """Settings for every destination whose physical name matches a pattern."""

    name = models.CharField(
        "pattern",
        max_length=patterns.MAX_DERIVED_LENGTH,
        unique=True,
        validators=[validate_pattern, validate_whole_words],
        help_text="Physical names: * is one word, and a final > any number, as in billing.>.",
    )
    settings = models.JSONField(default=dict, blank=True)

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "policies"

    def __str__(self) -> str:
        return self.name

    @property
    def pattern(self) -> str:
        """Its name, less any kind."""
        return patterns.split_kind(self.name)[1]

    def clean(self, *, offline: bool = False) -> None:
        """Also spells the settings as a destination stores them."""
        only = patterns.split_kind(self.name)[0]
        if unknown := self.settings.keys() - {*SETTINGS.get(only, EVERY_SETTING)}:
            problem = f"A {only or 'destination'} has no such setting."
            raise ValidationError(dict.fromkeys(unknown, problem))
        for kind in SETTINGS:
            sample = self.sample(kind)
            sample.clean_fields(exclude={"name"})
            if problems := sample.problems(offline=offline):
                raise ValidationError(problems)
            self.take_from(sample)

    def sample(self, kind: str) -> Destination:
        """A destination that has this policy's settings, and no name."""
        its: dict[str, Any] = {k: v for k, v in self.settings.items() if k in SETTINGS[kind]}
        return Destination(kind=kind, **its)

    def take_from(self, sample: Destination) -> None:
        own = (setting for setting in SETTINGS[sample.kind] if setting in self.settings)
        self.settings = self.settings | {setting: getattr(sample, setting) for setting in own}


class DeclaredSubscription(Administered):
    """The subscription itself lives in the store, and outlasts this row."""

    name = models.CharField(
        max_length=500,
        unique=True,
        help_text="As its consumers name it. With a client id, write client-id:name.",
    )
    # No foreign key, so that undoing a topic's deletion brings its declarations back.
    topic_uid = models.CharField(max_length=32, db_index=True, editable=False)
    selector = models.TextField(blank=True, validators=[ProhibitNullCharactersValidator()])
    shared = models.BooleanField(
        default=False, help_text="For several consumers. One without a client id always is."
    )
    owner = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if patterns.UNPRINTABLE.search(self.name) or self.name.endswith(":"):
            raise ValidationError({"name": "Give a printable name, or client-id:name."})
        try:
            with as_validation_error():
                compile_selector(self.selector)
        except ValidationError as error:
            raise ValidationError({"selector": error}) from None

    def declaration(self) -> Declaration:
        client_id, _, name = self.name.rpartition(":")
        # No user has the id 0, whereas clients without a login have None.
        owner = Principal(self.owner.username if self.owner else "waypost", self.owner_id or 0)
        shared = self.shared or not client_id
        return Declaration(client_id, name, shared, self.topic_uid, self.selector, owner)
