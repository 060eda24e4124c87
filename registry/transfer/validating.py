"""Checks a document without a registry: all but rights, quotas and what else exists."""

import copy
from typing import Any

from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError

from registry import names, patterns
from registry.models import DeclaredSubscription, Destination, Policy, Schedule, Team
from registry.models.base import clean_patterns
from registry.transfer.document import Document, Item, at_line
from registry.transfer.sections import COLUMNS


def check(document: Document) -> None:
    teams: list[Team] = []
    for kind, items in document.items.items():
        for item in items.values():
            with at_line(item.line, item.lines):
                row = _check_item(kind, item)
                if isinstance(row, Team):
                    row.pk = len(teams) + 1
                    row.check_overlap(teams)
                    teams.append(row)
            for line, pattern, _ in item.values.get("grants", ()):
                with at_line(line):
                    clean_patterns("pattern", [patterns.split_kind(pattern)[1]])
    for bound in document.names.values():
        with at_line(bound.line):
            names.link_path(bound.target if bound.type == "link" else "", "")


def _check_item(kind: str, item: Item) -> Any:
    model, columns = COLUMNS[kind]
    values = {k: copy.copy(v) for k, v in item.values.items() if k in columns and v is not None}
    if kind == "user":
        return User(username=item.name).clean_fields(exclude={"password"})
    if kind == "group":
        return Group(name=item.name).clean_fields()
    row = (
        Policy(name=item.name, settings=values)
        if kind == "policy"
        else model(name=item.name, **values)
    )
    if isinstance(row, DeclaredSubscription) and not item.values.get("topic"):
        raise ValidationError("A subscription needs a `topic`.")
    if isinstance(row, Schedule):
        row.properties = item.values.get("properties", {})
        if not item.values.get("to"):
            raise ValidationError("A schedule needs a `to`.")
    row.clean_fields(exclude={"topic_uid", "destination_uid"})
    if isinstance(row, Policy):
        row.clean(offline=True)
    elif not isinstance(row, Destination):
        row.clean()
    elif problems := row.problems(offline=True):
        raise ValidationError(problems)
    return row
