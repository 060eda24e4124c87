"""A message's timeline, and the map of the flows."""

from django.http import HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from console import waterfall
from console.addresses import url
from console.middleware import Request
from console.views import frames
from messaging.operations import backlogs
from messaging.operations.backlogs import Backlog
from messaging.operations.flows import asyncapi, views
from messaging.operations.observe import broker, search
from messaging.operations.tracing import stories

_LONGEST_KEY = 1000


@require_safe
def timeline(request: Request) -> HttpResponse:
    key = request.GET.get("q", "").strip()[:_LONGEST_KEY]
    context: dict[str, object] = {"section": "timeline", "title": "Timeline", "key": key}
    if key:
        broker.require_storage()
        found = stories.trace(request.caller, key)
        hunt = url("hunt", id=key if key.startswith("ID:") else f"ID:{key}")
        if not found.stories and key.startswith("ID:") and "or_hunt" in request.GET:
            return HttpResponseRedirect(
                hunt
            )  # It may have waited since before the timeline's start.
        context |= {"trace": found, "blocks": waterfall.draw(found), "hunt": hunt}
    return render(request, "console/timeline.html", context)


@require_safe
def waiting(request: Request, key: str, sequence: int) -> HttpResponse:
    """From the timeline to the message itself."""
    backlog = frames.messages_of(request, key)
    if ticket := search.by_sequence(request.caller, backlog, sequence):
        return HttpResponseRedirect(url("message", key, ticket))
    return HttpResponseRedirect(url("destination", key, by="id", q=request.GET.get("id", "")))


def _start(request: Request) -> Backlog | None:
    key = request.GET.get("start", "")
    return frames.backlog_of(request, key) if key else None


@require_safe
def flows(request: Request) -> HttpResponse:
    context: dict[str, object] = {"section": "flows", "title": "Map", "start": _start(request)}
    if typed := request.GET.get("q", "").strip():
        if found := backlogs.by_any_name(request.caller.unfocused, typed):
            return HttpResponseRedirect(url("flows", start=found.key))
        context["problem"] = f"No destination that you may see is called “{typed}”."
    return render(request, "console/flows.html", context, status=404 if typed else 200)


@require_safe
def export(request: Request) -> HttpResponse:
    document = asyncapi.document(request.caller, views.scoped(request.caller, _start(request)))
    disposition = content_disposition_header(True, "asyncapi.json")
    return JsonResponse(
        document, json_dumps_params={"indent": 2}, headers={"Content-Disposition": disposition}
    )
