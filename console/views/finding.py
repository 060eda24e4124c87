"""The box that goes anywhere, and the suggestions under a field."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from django.http import HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRedirect

from console import paging
from console.addresses import name_url, url
from console.middleware import Request
from messaging.operations import backlogs
from messaging.operations.callers import Caller
from messaging.operations.observe import search
from registry import access, factories, lookups
from registry.definitions import Right

_MOST_FOUND = 50
_MOST_SUGGESTED = 15


@require_safe
def jump(request: Request) -> HttpResponse:
    text, caller = request.GET.get("q", "").strip(), request.caller.unfocused
    if text.startswith("ID:"):
        return HttpResponseRedirect(url("timeline", q=text, or_hunt=1))
    if not text:
        return HttpResponseRedirect(url("home"))
    if backlog := backlogs.by_any_name(caller, text):
        return HttpResponseRedirect(url("destination", backlog.key))
    if text in caller.catalog.bindings and caller.may(Right.LOOKUP, text):
        return HttpResponseRedirect(name_url(text))
    part = text.rpartition("://")[2].casefold()
    found = list(islice(_pages(caller, part), _MOST_FOUND + 1))
    as_message = url("timeline", q=text)
    if not found and "://" not in text:
        return HttpResponseRedirect(as_message)
    context = {
        "title": f"Names with “{text}”",
        "jump": text,
        "found": found[:_MOST_FOUND],
        "is_cut": len(found) > _MOST_FOUND,
        "as_message": as_message,
    }
    return render(request, "console/found.html", context)


def _pages(caller: Caller, part: str) -> Iterator[tuple[str, str, str]]:
    """The kind, name and address of all that the caller may see and has `part` in its name."""
    for each in (*backlogs.destinations(caller), *backlogs.subscriptions(caller)):
        if part in each.name.casefold():
            yield each.kind, each.name, url("destination", each.key)
    for factory in factories.visible(caller.principal):
        if part in factory.name.casefold():
            yield "connection_factory", factory.name, url("factory", factory.pk)
    yield from (("names", p, name_url(p)) for p in _paths(caller) if part in p.casefold())


def _paths(caller: Caller) -> Iterator[str]:
    known = caller.catalog
    return (
        path for path in sorted(known.bindings) if lookups.may_see(known, caller.principal, path)
    )


@require_safe
def hunt(request: Request) -> HttpResponse:
    """Look through all that waits, for a message that the timeline does not have."""
    message_id = request.GET.get("id", "").strip() or "ID:"
    context: dict[str, Any] = {"title": "Find a message", "lead": message_id, "jump": message_id}
    if not request.htmx:
        return render(
            request, "console/messages/hunt.html", context | {"following": request.get_full_path()}
        )
    step = search.hunt(request.caller, message_id, request.GET.get("cursor", ""))
    if step.hit:
        backlog, stored = step.hit
        return HttpResponseClientRedirect(url("message", backlog.key, stored.ticket))
    searched = paging.whole_number(request, "searched") + step.searched
    following = step.cursor and url("hunt", id=message_id, cursor=step.cursor, searched=searched)
    context = {"searched": searched, "total": step.total, "following": following}
    return render(request, "console/messages/hunt_step.html", context)


@require_safe
def suggest(request: Request) -> HttpResponse:
    """What might be meant in a field. Those that start with the text come first."""
    typed = request.GET.get("q", "").strip().casefold()
    choices = _choices(
        request.caller.unfocused, request.GET.get("type") or request.GET.get("of", "")
    )
    found = sorted(
        (each for each in choices if typed in each.casefold()),
        key=lambda each: not each.casefold().rpartition("://")[2].startswith(typed),
    )
    return JsonResponse(found[:_MOST_SUGGESTED], safe=False)


def _choices(caller: Caller, what: str) -> Iterable[str]:
    known, by = caller.catalog, caller.principal
    match what:
        case "queue" | "topic":
            return (each.name for each in backlogs.destinations(caller) if each.kind == what)
        case "destination":
            return (str(each.destination) for each in backlogs.destinations(caller))
        case "connection_factory":
            return (factory.name for factory in factories.visible(by))
        case "link":
            return _paths(caller)
        case "address":
            targets = [
                b for b in backlogs.destinations(caller) if caller.may(Right.SEND, b.name, b.kind)
            ]
            bound = (path for each in targets for path in known.bound_names.get(each.key, ()))
            return [
                *(p for p in bound if caller.may(Right.LOOKUP, p)),
                *(str(b.destination) for b in targets),
            ]
        case "user" if caller.is_operator:
            return access.users(by).values_list("username", flat=True)
        case "group" if caller.is_operator:
            return access.groups(by).values_list("name", flat=True)
    return ()
