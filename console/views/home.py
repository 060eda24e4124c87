"""Logging in, the list of destinations, and the box that goes anywhere."""

from typing import Any, get_args

from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from console import paging
from console.addresses import url
from console.middleware import Request
from messaging.operations.observe import search
from messaging.operations.observe.figures import Order
from registry.definitions import Right


class Login(LoginView):
    template_name = "console/login.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.headers.get("HX-Request"):  # The session ended while a page was open.
            return HttpResponseClientRefresh()
        return super().get(request, *args, **kwargs)


@require_safe
def home(request: Request) -> HttpResponse:
    order = request.GET.get("order")
    context = {
        "section": "home",
        "title": "Destinations",
        "text": request.GET.get("q", "").strip(),
        "kind": request.GET.get("kind", ""),
        "order": order if order in get_args(Order) else "name",
        "may_create": request.caller.may_somewhere(Right.CREATE),
    }
    return render(request, "console/home.html", context)


@require_safe
def jump(request: Request) -> HttpResponse:
    text, caller = request.GET.get("q", "").strip(), request.caller
    if text.startswith("ID:"):
        return _hunt(request, text)
    known = caller.catalog
    entry = (
        known.bindings.get(text)
        if text in known.bindings and caller.may(Right.LOOKUP, text)
        else None
    )
    found = known.queues.get(text) or known.topics.get(text)
    if entry and entry.type in ("queue", "topic"):
        found = known.by_uid[entry.target]
    if found and known.sees(caller.principal, found):
        return HttpResponseRedirect(url("destination", found.uid))
    return HttpResponseRedirect(url("name", name=text) if entry else url("home", q=text))


def _hunt(request: Request, message_id: str) -> HttpResponse:
    context: dict[str, Any] = {"title": "Find a message", "lead": message_id, "jump": message_id}
    if not request.htmx:
        return render(
            request, "console/messages/hunt.html", context | {"following": request.get_full_path()}
        )
    hunt = search.hunt(request.caller, message_id, request.GET.get("cursor", ""))
    if hunt.hit:
        backlog, stored = hunt.hit
        return HttpResponseClientRedirect(url("message", backlog.key, stored.ticket))
    searched = paging.whole_number(request, "searched") + hunt.searched
    following = hunt.cursor and url("jump", q=message_id, cursor=hunt.cursor, searched=searched)
    context = {"searched": searched, "total": hunt.total, "following": following}
    return render(request, "console/messages/hunt_step.html", context)
