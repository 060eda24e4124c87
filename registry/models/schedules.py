"""Messages that the broker sends by the clock."""

from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator, ProhibitNullCharactersValidator
from django.db import models

from registry import cron, patterns
from registry.definitions import ScheduleDefinition
from registry.models.base import Running, in_field, text
from registry.models.destinations import amount
from waypost.envelope import BROKER_PREFIX, DUPLICATE_ID

SETTINGS = ("cron", "time_zone", "every_ms", "body", "ttl_ms", "paused")

_SHORTEST_MS = 1000
_MOST_BODY = 64 * 1024
_MOST_PROPERTIES = 8 * 1024  # characters, of names and values together


class Schedule(Running):
    RESTARTED_BY = ("destination_uid", "cron", "time_zone", "every_ms")

    # No foreign key, so that undoing a destination's deletion brings its schedules back to life.
    destination_uid = models.CharField(max_length=32, editable=False)
    cron = text("cron", 200, "Minute, hour, day, month and weekday, such as 30 9 * * mon-fri.")
    time_zone = text(
        "time zone", 64, "Of the cron expression, such as Europe/Paris.", default="UTC", blank=False
    )
    every_ms = amount(0, "or every (ms)", "In place of a cron expression. At least a second.")
    body = models.TextField(
        blank=True,
        validators=[ProhibitNullCharactersValidator(), MaxLengthValidator(_MOST_BODY)],
        help_text="The text of each message.",
    )
    properties = models.JSONField(default=dict, blank=True, help_text="Strings, by name.")
    ttl_ms = amount(0, "time to live (ms)", "Of each message. 0 is for ever.")

    def clean(self) -> None:
        if bool(self.cron) == bool(self.every_ms):
            raise ValidationError({"cron": "Give either a cron expression or every_ms."})
        if 0 < self.every_ms < _SHORTEST_MS:
            raise ValidationError({"every_ms": "A schedule fires at most once a second."})
        with in_field("cron"):
            if self.cron:
                cron.check(self.cron)
        with in_field("time_zone"):
            cron.zone(self.time_zone)
        with in_field("properties"):
            _check_properties(self.properties)

    def definition(self) -> ScheduleDefinition:
        return ScheduleDefinition(
            self.uid, self.name, self.destination_uid, self.since_ms, self.cron, self.time_zone,
            self.every_ms, self.body, tuple(self.properties.items()), self.ttl_ms, self.paused,
        )  # fmt: skip


def _check_properties(given: object) -> None:
    if not (isinstance(given, dict) and all(isinstance(value, str) for value in given.values())):
        raise ValidationError("Give strings, by name.")
    together = "".join(name + value for name, value in given.items())
    if len(together) > _MOST_PROPERTIES or patterns.UNSTORABLE.search(together):
        raise ValidationError(f"They may have {_MOST_PROPERTIES} characters together, and no NUL.")
    for name in given:
        if not name or name.startswith((BROKER_PREFIX, "AMQ_SCHEDULED_", DUPLICATE_ID)):
            raise ValidationError(f"A schedule's messages cannot have a property named {name!r}.")
