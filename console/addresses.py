"""Addresses of pages that take more than a plain `reverse`."""

from typing import Any

from django.http import HttpRequest, QueryDict
from django.urls import reverse

from registry.models import AuditEntry


def url(view: str, *args: Any, **query: Any) -> str:
    """A console page's address. Empty query values are left out."""
    return reverse(f"console:{view}", args=args, query={k: v for k, v in query.items() if v})


def changed_query(request: HttpRequest, **changes: Any) -> str:
    """The request's query with some values replaced, or with None removed."""
    return changed(request.GET, **changes)


def changed(given: QueryDict, **changes: Any) -> str:
    query = given.copy()
    for name, value in changes.items():
        query.setlist(name, [] if value is None else [str(value)])
    return f"?{query.urlencode()}"


def name_url(path: str) -> str:
    return url("name", name=path)


def subject_url(entry: AuditEntry) -> str:
    """The page of what an audit entry is about, where the entry alone tells."""
    if entry.uid and entry.kind in ("queue", "topic") and entry.action != "delete":
        return url("destination", entry.uid)
    return name_url(entry.name) if entry.kind == "name" else ""
