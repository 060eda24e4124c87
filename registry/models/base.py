"""What the administered objects share."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, transaction

from registry import patterns
from waypost.errors import WaypostError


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


class Administered(models.Model):
    """Validates on every save, so that forms, REST, files and the shell meet the same rules."""

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        with transaction.atomic():
            self.full_clean(validate_constraints=False)  # clean() has the better words for those
            super().save(*args, **kwargs)
