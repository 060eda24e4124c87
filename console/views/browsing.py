"""Lists of messages: the tabs, searching, dead letters by cause, and a topic's tail."""

from contextlib import suppress
from typing import Any

from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from console import paging, panels
from console.addresses import changed_query, url
from console.middleware import Request
from console.views import frames
from messaging.api.views import streamed
from messaging.model.stored import State
from messaging.operations import backlogs, dead_letters
from messaging.operations.backlogs import Backlog
from messaging.operations.exchange import files
from messaging.operations.observe import diagnosis, search
from messaging.operations.observe.search import EVERYTHING
from registry.definitions import Right
from waypost.envelope import dead_origin
from waypost.errors import InvalidSelector, WaypostError
from waypost.selectors import compile_selector

SEARCH_BY = {
    "text": "Body text",
    "selector": "Selector",
    "id": "Message id",
    "correlation_id": "Correlation id",
}
_MOST_CAUSES = 100
_SEARCHED: tuple[State, ...] = ("ready", "held", "delayed")


def _rows(backlog: Backlog, state: str, found: search.Found) -> dict[str, Any]:
    holders = diagnosis.holders(found.messages if state == "held" else [])
    return {
        "backlog": backlog,
        "state": state,
        "rows": [(stored, holders.get(stored.ticket)) for stored in found.messages],
    }


@require_safe
def messages(request: Request, key: str) -> HttpResponse:
    backlog, state = frames.messages_of(request, key), frames.state_of(request)
    if backlog.kind == "topic" and "state" not in request.GET:
        return frames.tab(request, backlog, "subscriptions")
    context: dict[str, Any] = {"state": state, "search_by": SEARCH_BY, "only": EVERYTHING}
    if backlog.allows(request.caller, Right.BROWSE):
        try:
            context["only"] = frames.filter_of(request)
        except InvalidSelector as error:
            context["problem"] = error
        else:
            context["total"] = getattr(search.counts(backlog), state)
            front = search.page(request.caller, backlog, limit=1).messages
            context["has_dead_letters"] = front and dead_origin(front[0].envelope)
            if context["only"]:
                context["following"] = url("search", key) + changed_query(request)
                context |= {"total": _searchable(backlog), "state": "any"}
                context["searched"] = paging.whole_number(request, "searched")
            else:
                context |= _page(request, backlog, context["total"])
    tab = "consumed" if backlog.is_consumed else state
    return frames.tab(request, backlog, "messages", tab, **context)


def _searchable(backlog: Backlog) -> int:
    counts = search.counts(backlog)
    return counts.depth - counts.unreadable


def _page(request: Request, backlog: Backlog, total: int) -> dict[str, Any]:
    """Ready messages are paged by position, to any depth at one cost; the others by cursor."""
    state, cursor = frames.state_of(request), request.GET.get("cursor", "")
    first = min(paging.whole_number(request, "from", 1), max(total, 1))
    if state == "ready":
        cursor = search.cursor_at(backlog, first - 1)
    found = search.page(request.caller, backlog, state, cursor=cursor, limit=paging.SIZE)
    links: dict[str, str] = {}

    def link(label: str, **query: Any) -> None:
        links[label] = changed_query(request, **{"from": None, "cursor": None, **query})

    if cursor:
        link("First")
    if cursor and state == "ready":
        link("Previous", **{"from": max(first - paging.SIZE, 1)})
    if found.cursor is not None and state == "ready":
        link("Next", **{"from": first + paging.SIZE})
        link("Last", **{"from": max(total - paging.SIZE + 1, 1)})
    elif found.cursor is not None:
        link("Next", cursor=found.cursor)
    return _rows(backlog, state, found) | {
        "first": first,
        "last": first + len(found.messages) - 1,
        "links": links,
    }


@require_safe
def search_step(request: Request, key: str) -> HttpResponse:
    """One moment's worth of a search of every tab. The page asks for the next until cancelled."""
    backlog = frames.messages_of(request, key)
    state = next((each for each in _SEARCHED if each == request.GET.get("in")), _SEARCHED[0])
    matched = min(paging.whole_number(request, "matched"), paging.SIZE - 1)
    only, cursor = frames.filter_of(request), request.GET.get("cursor", "")
    found = search.page(request.caller, backlog, state, only, cursor, limit=paging.SIZE - matched)
    matched += len(found.messages)
    searched = paging.whole_number(request, "searched") + found.searched
    context = _rows(backlog, "any", found) | {
        "can": backlog.rights(request.caller),
        "matched": matched,
        "searched": searched,
        "total": max(_searchable(backlog), searched),
    }
    counts = search.counts(backlog)
    ahead = [each for each in _SEARCHED[_SEARCHED.index(state) + 1 :] if getattr(counts, each)]
    if found.cursor is not None or ahead:
        on = {
            "in": state if found.cursor is not None else ahead[0],
            "cursor": found.cursor,
            "searched": searched,
        }
        if matched < paging.SIZE:
            context["following"] = request.path + changed_query(request, matched=matched, **on)
        else:
            context["more"] = url("destination", key) + changed_query(request, matched=None, **on)
    return render(request, "console/destinations/search_step.html", context)


@require_safe
def dead(request: Request, key: str) -> HttpResponse:
    """A backlog's dead letters by cause. On a dead-letter queue itself, all that it holds."""
    caller, backlog = request.caller, frames.backlog_of(request, key)
    queue = backlogs.dead_letters_of(caller, backlog) or (
        backlog if backlog.kind == "queue" else None
    )
    context: dict[str, Any] = {"queue": queue, "may": queue and queue.rights(caller)}
    if not request.htmx or queue is None or "whole" in request.GET:
        return frames.tab(request, backlog, "dead", **context)
    causes, searched = search.causes(caller, queue)
    own = [each for each in causes if queue is backlog or _belongs(each, backlog)]
    context |= {
        "causes": [(each, _place(request, each.origin)) for each in own[:_MOST_CAUSES]],
        "searched": searched,
        "total": search.counts(queue).ready,
    }
    return render(request, "console/destinations/causes.html", context)


def _belongs(cause: search.Cause, backlog: Backlog) -> bool:
    if backlog.subscription:
        return cause.origin == backlog.key
    return cause.destination == str(backlog.destination)


def _place(request: Request, origin: str) -> Backlog | None:
    with suppress(WaypostError):
        return dead_letters.place_of(request.caller, origin)
    return None


@require_safe
def tail(request: Request, key: str) -> HttpResponse:
    backlog, selector = frames.backlog_of(request, key), request.GET.get("selector", "").strip()
    try:
        compile_selector(selector)
    except InvalidSelector as error:
        return frames.tab(request, backlog, "tail", problem=error)
    live = panels.sign("tail", {"key": key, "selector": selector})
    return frames.tab(request, backlog, "tail", live=live)


@require_safe
def export(request: Request, key: str) -> StreamingHttpResponse:
    backlog = frames.messages_of(request, key)
    pieces = files.export(request.caller, backlog, frames.selection_of(request, search.STATES))
    return streamed(pieces, f"{backlog.name}.jsonl")
