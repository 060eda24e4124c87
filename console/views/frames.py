"""What the pages of one destination or subscription share."""

from datetime import UTC, datetime
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from console.addresses import tab_left, url
from console.middleware import Request
from messaging.model.stored import State
from messaging.operations import backlogs
from messaging.operations.backlogs import Backlog
from messaging.operations.observe import broker, search
from messaging.operations.observe.search import Filter
from messaging.operations.repair.selections import WAITING, Selection
from registry import lookups
from waypost.errors import IllegalArgument


def messages_of(request: Request, key: str) -> Backlog:
    broker.require_storage()
    return backlogs.by_key(request.caller, key)


def backlog_of(request: Request, key: str) -> Backlog:
    """For a page that is not about messages: the key of consumed ones stands for their queue."""
    return messages_of(request, key).owner


def names_of(request: Request, key: str) -> list[str]:
    """The names of a destination or factory that the caller may look up."""
    known, by = request.caller.catalog, request.caller.principal
    return [path for path in known.bound_names.get(key, ()) if lookups.may_see(known, by, path)]


def filter_of(request: Request) -> Filter:
    """The search form has one box and says what it holds; a link may set several parts."""
    parts = {name: request.GET.get(name, "") for name in Filter.__struct_fields__}
    by = request.GET.get("by", "text")
    if by in parts and (text := request.GET.get("q", "").strip()):
        parts[by] = text
    return Filter(**parts)


def state_of(request: Request) -> State:
    return next((state for state in search.STATES if state == request.GET.get("state")), "ready")


def _top(backlog: Backlog) -> tuple[str, list[tuple[str, str]]]:
    if backlog.subscription:
        return "subscriptions", [("Subscriptions", url("subscriptions"))]
    return "home", [("Destinations", url("home"))]


def below(request: Request, backlog: Backlog, title: str) -> dict[str, Any]:
    """For a page that lies below the backlog's own, such as a form."""
    section, crumbs = _top(backlog)
    own = url("destination", backlog.key)
    return {
        "section": section,
        "crumbs": [*crumbs, (backlog.name, own)],
        "title": title,
        "back": tab_left(request, own),
        "backlog": backlog,
        "can": backlog.rights(request.caller),
    }


def tab(
    request: Request, backlog: Backlog, template: str, name: str = "", /, **context: Any
) -> HttpResponse:
    """One of the tabs of the backlog's own page."""
    frame = below(request, backlog, backlog.name)
    frame |= {
        "crumbs": _top(backlog)[1],
        "names": names_of(request, backlog.owner.key),
        "tab": name or template,
        "team": backlog.team(request.caller.catalog),
    }
    return render(request, f"console/destinations/{template}.html", frame | context)


def selection_of(request: Request, states: tuple[State, ...] = WAITING) -> Selection:
    """The ticked messages, or with none ticked all that match, as the query describes them."""
    if ticked := request.GET.getlist("ticket"):
        return Selection(states=search.STATES, tickets=tuple(ticked))
    if "state" in request.GET:
        states = (state_of(request),)
    since_ms, until_ms = _moment(request, "since"), _moment(request, "until")
    return Selection(only=filter_of(request), states=states, since_ms=since_ms, until_ms=until_ms)


def _moment(request: Request, name: str) -> int:
    """From a field for a date and time, which is in UTC like every time on a page. 0 if empty."""
    if not (text := request.GET.get(name, "")):
        return 0
    try:
        return max(int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000), 1)
    except ValueError:
        raise IllegalArgument(f"{text!r:.80} is not a date and a time.") from None
