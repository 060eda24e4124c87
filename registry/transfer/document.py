"""What a file asks for, whatever its format, with the line on which it asks."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models

from registry import inheritance, names, units
from registry.models import ConnectionFactory, Queue, Topic, factories
from waypost.errors import IllegalArgument, WaypostError

MODELS: dict[str, Any] = {"connection_factory": ConnectionFactory, "queue": Queue, "topic": Topic}
SETTINGS = {
    "connection_factory": ("description", *factories.SETTINGS),
    "queue": ("description", *inheritance.SETTINGS["queue"]),
    "topic": ("description", *inheritance.SETTINGS["topic"]),
}
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


@dataclass(frozen=True)
class Line:
    number: int
    file: str = ""  # named only where there are several

    def __str__(self) -> str:
        return f"line {self.number}" + (f" of {self.file}" if self.file else "")

    def says(self, text: object) -> str:
        return f"L{str(self)[1:]}: {text}"


@dataclass
class Item:
    """One member of a section, such as a queue or a user."""

    name: str
    line: Line
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, Line] = field(default_factory=dict)  # of each value
    lists_names: bool = False  # if not, the file says nothing of which names hold it


@dataclass(frozen=True)
class Name:
    type: names.Type
    target: str
    line: Line


@dataclass
class Document:
    # Only the kinds that the file speaks of are keys, and only those can be pruned.
    items: dict[str, dict[str, Item]] = field(default_factory=dict)
    names: dict[str, Name] = field(default_factory=dict)  # by path
    notes: list[str] = field(default_factory=list)
    lossless: bool = True  # false for a format that cannot state settings or links

    def bind(self, name: str, bound: Name) -> None:
        with at_line(bound.line):
            path = names.join(names.split_for_writing(name))
            earlier = self.names.setdefault(path, bound)
            if (earlier.type, earlier.target) != (bound.type, bound.target):
                raise IllegalArgument(f"{path!r} is bound on {earlier.line} already.")


@contextmanager
def at_line(line: Line, lines: dict[str, Line] | None = None) -> Iterator[None]:
    """Put the line before the text of any error: the bad field's line, if that is known."""
    try:
        yield
    except ValidationError as error:
        name, problems = next(iter(error.update_error_dict({}).items()))
        text = " ".join(ValidationError(problems).messages)
        label = "" if name == NON_FIELD_ERRORS else f"{name}: "
        raise mistake((lines or {}).get(name, line), label + text) from error
    except WaypostError as error:
        raise type(error)(line.says(error)) from error


def mistake(line: Line, text: str) -> IllegalArgument:
    return IllegalArgument(line.says(text))


def unknown(line: Line, what: str, given: str, known: Iterable[str]) -> IllegalArgument:
    choices = list(known)
    near = difflib.get_close_matches(given.lower()[:100], choices, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Choose from {', '.join(choices)}."
    return mistake(line, f"{given[:100]!r} is not {what}. {hint}")


def typed(column: "models.Field[Any, Any]", text: str, line: Line) -> Any:
    """A setting's text as its column's type. The column decides, so a queue may be named `no`."""
    if column.choices:
        choices = [value for value, _ in column.flatchoices]
        if text.lower() not in choices:
            raise unknown(line, f"a choice of {column.name}", text, choices)
        return text.lower()
    try:
        if isinstance(column, models.BooleanField):
            return _BOOLEANS[text.strip().lower()]
        return column.to_python(units.plain(column.name, text))
    except ValueError as error:
        raise mistake(line, f"{column.name}: {error}") from None
    except KeyError:
        raise mistake(line, f"{column.name} is true or false, not {text!r}.") from None
    except ValidationError:
        number = "whole number" if isinstance(column, models.IntegerField) else "number"
        raise mistake(line, f"{column.name} is a plain {number}, not {text!r}.") from None
