"""One page of a list that may be long. Nothing is counted, and nothing past the page is read."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from django.db.models import QuerySet
from django.http import HttpRequest

SIZE = 20

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: list[T]
    number: int
    has_next: bool
    parameter: str


def whole_number(request: HttpRequest, name: str, least: int = 0) -> int:
    """A number from the query. What is missing or is not one counts as `least`."""
    text = request.GET.get(name, "")
    return max(int(text), least) if text.isdecimal() and len(text) < 12 else least


def page_of(items: Iterable[T], request: HttpRequest, parameter: str = "page") -> Page[T]:
    return numbered(items, whole_number(request, parameter, 1), parameter)


def numbered(items: Iterable[T], number: int, parameter: str = "page") -> Page[T]:
    start, stop = (number - 1) * SIZE, number * SIZE + 1
    rows = list(
        items[start:stop] if isinstance(items, QuerySet) else itertools.islice(items, start, stop)
    )
    return Page(rows[:SIZE], number, len(rows) > SIZE, parameter)
