"""What the administered objects share."""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from django.core.exceptions import ValidationError
from django.core.validators import ProhibitNullCharactersValidator
from django.db import models, transaction

from registry import patterns
from waypost.errors import WaypostError

_MOST_PATTERNS = 100


def new_uid() -> str:
    return uuid.uuid4().hex


@contextmanager
def as_validation_error() -> Iterator[None]:
    try:
        yield
    except WaypostError as error:
        raise ValidationError(str(error)) from error


def validate_physical_name(name: str) -> None:
    with as_validation_error():
        patterns.check_physical_name(name)


def validate_pattern(pattern: str) -> None:
    """A grant's or a policy's."""
    with as_validation_error():
        patterns.check_pattern(patterns.split_kind(pattern)[1])


def validate_whole_words(pattern: str) -> None:
    """A name may hold `*` or `>` in a word, but in a pattern that is mostly a slip."""
    for word in re.split("[./]", pattern):
        if len(word) > 1 and {"*", ">"} & set(word):
            meant = pattern.replace(word, word.strip("*>") + ".>", 1)
            raise ValidationError(
                f"In {pattern!r} the wildcard is only part of a word, where it matches just "
                f"itself. Did you mean {meant!r}?"
            )


def clean_patterns(field: str, given: object) -> list[str]:
    try:
        if not (isinstance(given, list) and all(isinstance(each, str) for each in given)):
            raise ValidationError("Give a list of patterns.")
        if len(given) > _MOST_PATTERNS:
            raise ValidationError(f"Give at most {_MOST_PATTERNS} patterns.")
        for pattern in given:
            with as_validation_error():
                patterns.check_pattern(pattern)
            validate_whole_words(pattern)
    except ValidationError as error:
        raise ValidationError({field: error}) from None
    return list(dict.fromkeys(given))


@contextmanager
def in_field(name: str) -> Iterator[None]:
    """Makes any error that field's."""
    try:
        with as_validation_error():
            yield
    except ValidationError as error:
        raise ValidationError({name: error}) from None


def text(
    label: str, most: int, help_text: str = "", **options: Any
) -> "models.CharField[str, str]":
    """A line that may be empty, unless `options` say otherwise."""
    options = {"blank": True, "validators": [ProhibitNullCharactersValidator()], **options}
    return models.CharField(label, max_length=most, help_text=help_text, **options)


class Administered(models.Model):
    """Validates on every save, so that forms, REST, files and the shell meet the same rules."""

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        with transaction.atomic():
            self.full_clean(validate_constraints=False)  # clean() has the better words for those
            super().save(*args, **kwargs)


class Running(Administered):
    """Something that the nodes carry out by themselves, until it is paused."""

    RESTARTED_BY: ClassVar[tuple[str, ...]]  # the fields whose change sets `since_ms`

    uid = models.CharField(max_length=32, unique=True, default=new_uid, editable=False)
    name = models.SlugField(max_length=50, unique=True)
    paused = models.BooleanField(default=False)
    since_ms = models.BigIntegerField(default=0, editable=False)

    class Meta:
        abstract = True
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        fields = ("paused", *self.RESTARTED_BY)
        stored = type(self)._default_manager.filter(pk=self.pk).values_list(*fields).first()
        if stored != tuple(getattr(self, field) for field in fields):
            self.since_ms = time.time_ns() // 1_000_000
        super().save(*args, **kwargs)
