"""Addresses of pages that take more than a plain `reverse`."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from django.http import HttpRequest, QueryDict
from django.urls import Resolver404, resolve, reverse
from django.utils.http import url_has_allowed_host_and_scheme

from registry.models import AuditEntry

_TABS = (
    "destination",
    "dead",
    "tail",
    "consumers",
    "charts",
    "settings",
    "connect",
    "destination-audit",
)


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


def referrer(request: HttpRequest) -> str:
    """The path and query of the console's page that a request came from, if it did."""
    try:
        came_from = urlsplit(request.headers.get("Referer", ""))
    except ValueError:
        return ""
    address = urlunsplit(came_from._replace(scheme="", netloc="", fragment=""))
    return address if came_from.netloc == request.get_host() and is_own(address) else ""


def is_own(address: str) -> bool:
    return address.startswith("/") and url_has_allowed_host_and_scheme(address, None)


def tab_left(request: HttpRequest, default: str) -> str:
    """The tab of a destination that the user left for this act, or else `default`."""
    address = request.POST.get("back") or referrer(request)
    with suppress(Resolver404):
        if is_own(address) and resolve(urlsplit(address).path).url_name in _TABS:
            return address
    return default


def name_url(path: str) -> str:
    return url("name", name=path)


def subject_url(entry: AuditEntry) -> str:
    """The page of what an audit entry is about, where the entry alone tells."""
    if entry.uid and entry.kind in ("queue", "topic") and entry.action != "delete":
        return url("destination", entry.uid)
    return name_url(entry.name) if entry.kind == "name" else ""
