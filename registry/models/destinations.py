"""Queues and topics."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, ProhibitNullCharactersValidator
from django.db import models

from registry import patterns
from registry.definitions import COMPANIONS, Definition, Kind, Route
from registry.inheritance import EVERY_SETTING, SETTINGS, Policies
from registry.models.base import (
    Administered,
    as_validation_error,
    new_uid,
    validate_physical_name,
)
from waypost.selectors import compile_selector

MAX_ROUTES = 100
_LARGEST_AMOUNT = 10**14 - 1  # Redis's Lua prints 14 digits
_DEFAULTS = Definition("", "queue", "")

DEFAULT_VALUES: dict[str, Any] = {
    setting: [] if (default := getattr(_DEFAULTS, setting)) == () else default
    for setting in EVERY_SETTING
}


def amount(default: int, label: str, help_text: str) -> "models.PositiveBigIntegerField[int, int]":
    return models.PositiveBigIntegerField(
        label, default=default, help_text=help_text, validators=[MaxValueValidator(_LARGEST_AMOUNT)]
    )


def _queue_name(label: str, help_text: str) -> "models.CharField[str, str]":
    return models.CharField(
        label,
        max_length=patterns.MAX_DERIVED_LENGTH,
        blank=True,
        validators=[validate_physical_name],
        help_text=help_text,
    )


class Destination(Administered):
    KIND: ClassVar[Kind]

    uid = models.CharField(max_length=32, unique=True, default=new_uid, editable=False)
    kind = models.CharField(
        max_length=5, choices=[("queue", "queue"), ("topic", "topic")], editable=False
    )
    name = models.CharField(
        max_length=patterns.MAX_DERIVED_LENGTH,
        validators=[validate_physical_name],
        help_text="The physical name. Dots separate the words that wildcards and rights match.",
    )
    description = models.CharField(
        max_length=500, blank=True, validators=[ProhibitNullCharactersValidator()]
    )
    created_at = models.DateTimeField(auto_now_add=True)

    paused = models.BooleanField(default=False, help_text="Accept sends, and deliver nothing.")
    exclusive = models.BooleanField(
        default=False, help_text="The oldest consumer gets everything; the others stand by."
    )
    last_value_property = models.CharField(
        "last-value property",
        max_length=255,
        blank=True,
        validators=[ProhibitNullCharactersValidator()],
        help_text="A message replaces the waiting one that has the same value of this property.",
    )
    max_depth = amount(0, "most messages", "0 is no limit.")
    max_bytes = amount(0, "most bytes", "0 is no limit.")
    when_full = models.CharField(
        max_length=11,
        default=_DEFAULTS.when_full,
        choices=[
            ("wait", "The sender waits, then fails"),
            ("fail", "The send fails at once"),
            ("drop_oldest", "The oldest message is dropped"),
        ],
    )
    full_wait_ms = amount(
        _DEFAULTS.full_wait_ms, "wait when full (ms)", "How long a sender waits for room."
    )
    max_deliveries = amount(
        _DEFAULTS.max_deliveries,
        "most deliveries",
        "After this many failures a message is dead-lettered. 0 means never.",
    )
    redelivery_delay_ms = amount(
        _DEFAULTS.redelivery_delay_ms,
        "redelivery delay (ms)",
        "The wait before the second redelivery. It doubles with each further one.",
    )
    redelivery_max_delay_ms = amount(
        _DEFAULTS.redelivery_max_delay_ms, "longest redelivery delay (ms)", "Where doubling stops."
    )
    dead_letter_queue = _queue_name("dead-letter queue", "Empty means DLQ. and this name.")
    expiry_queue = _queue_name("expiry queue", "Empty means EXPIRED. and this name.")
    drop_expired = models.BooleanField(
        default=False, help_text="Drop expired messages instead of moving them."
    )
    retain_count = amount(0, "retained messages", "History kept for replay. 0 sets no count.")
    retain_ms = amount(0, "retention (ms)", "History kept for replay. 0 sets no age.")
    unused_subscription_ms = amount(
        0,
        "unused subscriptions expire (ms)",
        "Delete a durable subscription that has had no consumer for so long. 0 means never.",
    )
    keep_consumed_ms = amount(
        0,
        "keep consumed messages (ms)",
        "Keep each acknowledged message whole for so long, to read or replay. 0 keeps none.",
    )
    trace_property = models.CharField(
        max_length=255,
        blank=True,
        validators=[ProhibitNullCharactersValidator()],
        help_text="The timeline keeps this property's value, and finds messages by it.",
    )
    forward_to = models.JSONField(
        default=list, blank=True, help_text="Sends go to all of these instead, or to none."
    )
    subscribes_to = models.JSONField(
        default=list, blank=True, help_text="The queue stores what these topics carry."
    )
    alert_depth = amount(0, "alert at depth", "Flag the destination from this depth. 0 is off.")
    alert_age_ms = amount(
        0, "alert at age (ms)", "Flag it when its oldest message is this old. 0 is off."
    )
    alert_stuck_ms = amount(
        _DEFAULTS.alert_stuck_ms,
        "alert when stuck (ms)",
        "Alert when messages wait and none is acknowledged for so long. 0 is off.",
    )
    shard_key = models.CharField(
        max_length=255,
        blank=True,
        validators=[ProhibitNullCharactersValidator()],
        help_text="On a Redis Cluster, destinations with the same key are kept on one shard.",
    )

    # The settings that it holds at their defaults on purpose. Any other such one is inherited.
    pinned = models.JSONField(default=list, blank=True, editable=False)

    # Set once its deletion has passed the guards: how many messages go with it.
    messages_going: int | None = None

    class Meta:
        ordering = ["name", "kind"]
        constraints = [models.UniqueConstraint("name", "kind", name="one_destination_per_name")]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not args and hasattr(self, "KIND"):
            kwargs.setdefault("kind", self.KIND)
        self.is_placed = bool(args) or "uid" in kwargs  # If not, registry.placing ends its uid.
        super().__init__(*args, **kwargs)

    def __str__(self) -> str:
        return f"{self.kind}://{self.name}"

    def clean(self) -> None:
        errors = self.problems()
        twins = Destination.objects.filter(kind=self.kind, name=self.name).exclude(pk=self.pk)
        if not patterns.UNSTORABLE.search(self.name) and twins.exists():
            errors["name"] = ValidationError(
                f"There is a {self.kind} of this name already.", "unique"
            )
        if errors:
            raise ValidationError(errors)

    def problems(self, *, offline: bool = False) -> dict[str, Any]:
        """What is wrong with its settings, by field. Also spells its routes as they are stored.

        `offline` asks the database nothing, and so leaves former names in them.
        """
        errors: dict[str, Any] = {}
        for field in ("forward_to", "subscribes_to"):
            try:
                setattr(self, field, _clean_routes(getattr(self, field), field == "subscribes_to"))
            except ValidationError as error:
                errors[field] = error
        if not (errors or offline):
            self._use_present_names()
        if self.kind in SETTINGS:
            for field in {*EVERY_SETTING} - {*SETTINGS[self.kind]}:
                if getattr(self, field):
                    errors[field] = f"A {self.kind} has no such setting."
        for field in COMPANIONS:
            if self.kind == "queue" and self.name and getattr(self, field) == self.name:
                errors[field] = "Name another queue than this one."
        return errors

    @property
    def catalog_key(self) -> str:
        return self.uid

    @property
    def own(self) -> dict[str, Any]:
        """The settings that no policy changes."""
        return own_values(self.kind, vars(self))

    def set_own(self, setting: str, value: Any) -> None:
        """With None, the setting is inherited again."""
        default = DEFAULT_VALUES[setting]
        setattr(self, setting, copy.copy(default) if value is None else value)
        self.pinned = sorted(
            {*self.pinned} - {setting} | ({setting} if value == default else set())
        )

    def choose(self, setting: str, value: Any, policies: Policies) -> None:
        """Give a setting this value: as its own only if it would inherit another."""
        inherited = DEFAULT_VALUES | policies.values(self.kind, self.name)
        self.set_own(setting, None if value == inherited[setting] else value)

    def in_effect(self, policies: Policies) -> dict[str, Any]:
        defaults = {setting: DEFAULT_VALUES[setting] for setting in SETTINGS[self.kind]}
        return defaults | policies.values(self.kind, self.name) | self.own

    def sources(self, policies: Policies) -> dict[str, str]:
        """Where each value that is no default comes from: "own", or "policy" and its pattern."""
        given = policies.sources(self.kind, self.name)
        inherited = {setting: f"policy {pattern}" for setting, (pattern, _) in given.items()}
        return inherited | dict.fromkeys(self.own, "own")

    def definition(self, policies: Policies | None = None) -> Definition:
        """Without `policies`, by its own settings alone."""
        return definition_from({name: getattr(self, name) for name in COLUMNS}, policies)

    def repoint(self, kind: str, old: str, new: str) -> None:
        """Make the settings that name the destination `old` name `new`."""
        for setting in ("forward_to", "subscribes_to"):
            routes = [
                route | {"name": new} if (route["kind"], route["name"]) == (kind, old) else route
                for route in getattr(self, setting)
            ]
            setattr(self, setting, routes)
        for setting in COMPANIONS:
            if (kind, old) == ("queue", getattr(self, setting)):
                setattr(self, setting, new)

    def _use_present_names(self) -> None:
        """A route that is given a former name is stored with the present one (EXT-24)."""
        named = [route["name"] for route in (*self.forward_to, *self.subscribes_to)]
        named += [getattr(self, setting) for setting in COMPANIONS]
        if named := [name for name in named if name and not patterns.UNSTORABLE.search(name)]:
            formers = FormerName.objects.filter(name__in=named).exclude(
                kind=self.kind, name=self.name
            )
            for kind, old, new in formers.values_list("kind", "name", "destination__name"):
                self.repoint(kind, old, new)


class FormerName(models.Model):
    """A physical name that still leads to the destination that was renamed from it (EXT-24)."""

    destination = models.ForeignKey(Destination, models.CASCADE, related_name="former_names")
    kind = models.CharField(max_length=5)
    name = models.CharField(max_length=patterns.MAX_DERIVED_LENGTH)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint("name", "kind", name="one_holder_per_former_name")]

    def __str__(self) -> str:
        return self.name


COLUMNS = (*(field.name for field in dataclasses.fields(Definition)), "pinned")


def own_values(kind: str, row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        setting: row[setting]
        for setting in SETTINGS[kind]
        if row[setting] != DEFAULT_VALUES[setting] or setting in row["pinned"]
    }


def definition_from(row: dict[str, Any], policies: Policies | None = None) -> Definition:
    if policies and (inherited := policies.values(row["kind"], row["name"])):
        row |= inherited | own_values(row["kind"], row)
    del row["pinned"]
    for field in ("forward_to", "subscribes_to"):
        row[field] = tuple(Route(**route) for route in row[field])
    return Definition(**row)


def _clean_routes(routes: object, from_topics: bool) -> list[dict[str, str]]:
    """Each route is `kind://name`, a bare name, or a mapping with kind, name and selector."""
    routes = routes or []
    if not isinstance(routes, list) or len(routes) > MAX_ROUTES:
        raise ValidationError(f"Give a list of at most {MAX_ROUTES} destinations.")
    kinds = ("topic",) if from_topics else ("queue", "topic")
    cleaned = []
    for given in routes:
        if isinstance(given, str):
            given = {"name": given}
        if not (
            isinstance(given, dict)
            and given.keys() <= {"kind", "name", "selector"}
            and all(isinstance(value, str) for value in given.values())
        ):
            raise ValidationError(f"{given!r} should have a name, and may have kind and selector.")
        prefix, _, name = given.get("name", "").rpartition("://")
        kind, selector = prefix or given.get("kind", kinds[0]), given.get("selector", "")
        if kind not in kinds:
            raise ValidationError(f"The kind of {name!r} must be {' or '.join(kinds)}.")
        if patterns.UNSTORABLE.search(selector):
            raise ValidationError("The selector holds a NUL, or half a character.")
        with as_validation_error():
            (patterns.check_pattern if from_topics else patterns.check_physical_name)(name)
            compile_selector(selector)
        cleaned.append({"kind": kind, "name": name, "selector": selector})
    return cleaned


class _OfKind(models.Manager[Any]):
    def get_queryset(self) -> models.QuerySet[Any]:
        return super().get_queryset().filter(kind=self.model.KIND)


class Queue(Destination):
    KIND = "queue"
    objects: ClassVar[models.Manager[Self]] = _OfKind()

    class Meta:
        proxy = True


class Topic(Destination):
    KIND = "topic"
    objects: ClassVar[models.Manager[Self]] = _OfKind()

    class Meta:
        proxy = True


MODELS: dict[str, type[Destination]] = {"queue": Queue, "topic": Topic}
