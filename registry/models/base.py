"""What the administered objects share."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError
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
    with as_validation_error():
        patterns.check_pattern(pattern)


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
            validate_pattern(pattern)
            validate_whole_words(pattern)
    except ValidationError as error:
        raise ValidationError({field: error}) from None
    return list(dict.fromkeys(given))


class Administered(models.Model):
    """Validates on every save, so that forms, REST, files and the shell meet the same rules."""

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        with transaction.atomic():
            self.full_clean(validate_constraints=False)  # clean() has the better words for those
            super().save(*args, **kwargs)
