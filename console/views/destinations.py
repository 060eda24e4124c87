"""Creating, configuring and deleting destinations, and the tabs that show no messages."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST, require_safe

from console import settings_page
from console.addresses import tab_left, url
from console.middleware import Request
from console.views import connecting, frames
from console.views.audit_log import filtered_log
from console.views.dialogs import ask, done, form_page, get_or_post
from messaging.model import limits
from messaging.operations import wording
from messaging.operations.backlogs import Backlog
from messaging.operations.observe import reach, search, series
from messaging.operations.repair import deletions
from registry import audit, destinations
from registry.catalog import refusal
from registry.definitions import COMPANIONS, Right
from registry.forms.objects import QueueForm, TopicForm
from registry.models import Destination
from registry.models.destinations import MODELS
from waypost.errors import IllegalState, InvalidDestination

_FORMS: dict[str, type[QueueForm | TopicForm]] = {"queue": QueueForm, "topic": TopicForm}
_SUGGESTED = dict.fromkeys(COMPANIONS, "queue")


def _row(backlog: Backlog) -> Destination:
    if backlog.subscription:
        raise InvalidDestination("A subscription has the settings of its topic.")
    return get_object_or_404(MODELS[backlog.kind], uid=backlog.key)


def _saved(request: Request, row: Destination) -> HttpResponse:
    return done(request, f"The {row.kind} {row.name} is saved.", url("destination", row.uid))


@get_or_post
def create(request: Request, kind: str) -> HttpResponse:
    if not request.caller.may_somewhere(Right.CREATE):
        raise refusal(request.caller.principal, Right.CREATE, "any name")
    page = {
        "section": "home",
        "crumbs": [("Destinations", url("home"))],
        "title": f"New {kind}",
        "lead": {
            "queue": "Each message waits until one consumer has acknowledged it.",
            "topic": "Every subscription gets a copy of each message.",
        }[kind],
        "verb": "Create",
        "back": url("home"),
    }
    return form_page(
        request,
        _FORMS[kind],
        lambda row: _saved(request, row),
        page,
        settings_page.GROUPS,
        suggest=_SUGGESTED,
    )


@get_or_post
def edit(request: Request, key: str) -> HttpResponse:
    backlog = frames.backlog_of(request, key)
    backlog.require(request.caller, Right.CONFIGURE)
    row = _row(backlog)
    page = frames.below(request, backlog, f"Edit {backlog.name}") | {"verb": "Save"}

    def if_renamed(form: QueueForm | TopicForm) -> reach.Reach | None:
        return reach.of_backlog(request.caller, backlog) if "name" in form.edited else None

    page["outcome"] = "All of these follow the rename, and its old name goes on leading to it."
    return form_page(
        request,
        _FORMS[row.kind],
        lambda row: done(request, f"The {row.kind} {row.name} is saved.", page["back"]),
        page,
        settings_page.GROUPS,
        if_renamed,
        _SUGGESTED,
        instance=row,
    )


@get_or_post
def delete(request: Request, key: str) -> HttpResponse:
    backlog, caller = frames.backlog_of(request, key), request.caller
    backlog.require(caller, Right.REPAIR if backlog.subscription else Right.CONFIGURE)
    problem = None
    if request.method == "POST":
        # No more messages go than the question had named.
        agreed = request.POST.get("messages", "")
        most = int(agreed) if agreed.isascii() and agreed.isdigit() and len(agreed) < 13 else 0
        try:
            if backlog.subscription:
                deletions.delete_subscription(caller, backlog, most)
            else:
                destinations.delete(_row(backlog), caller.principal, messages=most)
        except IllegalState:
            if _going_with(backlog) <= most:
                raise
            problem = "More messages have come since you were asked. Nothing was deleted."
        else:
            back = url("subscriptions" if backlog.subscription else "home")
            return done(request, f"The {backlog.kind} {backlog.name} is deleted.", back)
    count = _going_with(backlog)
    going = {"queue": "Its names go with it.", "topic": "Its names and subscriptions go with it."}
    sentences = (
        f"It holds {wording.counted(count)}." if count else "It is empty.",
        going.get(backlog.kind, ""),
        f"You can undo this for {wording.duration(limits.UNDO_MS)}.",
    )
    page = frames.below(request, backlog, f"Delete the {backlog.kind} {backlog.name}?")
    page["reach"] = reach.of_backlog(caller, backlog)
    page["outcome"] = (
        "Links will lead nowhere, forwarded sends will fail, and its consumers are closed."
    )
    if count:
        page |= {"hidden": {"messages": count}, "verb": f"Delete it and {wording.counted(count)}"}
    response = ask(request, consequence=" ".join(filter(None, sentences)), problem=problem, **page)
    response.status_code = 409 if problem else 200
    return response


def _going_with(backlog: Backlog) -> int:
    if backlog.subscription:
        return search.counts(backlog).depth
    return deletions.depth_of(backlog.definition)


@get_or_post
def free(request: Request, key: str) -> HttpResponse:
    backlog, name = frames.backlog_of(request, key), request.GET.get("name", "")
    backlog.require(request.caller, Right.CONFIGURE)
    row, back = _row(backlog), url("settings", key)
    if request.method == "POST":
        destinations.free_name(row, name, request.caller.principal)
        return done(request, f"The name {name} is free.", back)
    consequence = (
        f"Programs that still use it will no longer reach {backlog.name}. They will fail, or "
        f"create a new {backlog.kind} if they have the right to."
    )
    page = frames.below(request, backlog, f"Free the name {name}?") | {"back": back}
    page["reach"] = reach.of_backlog(request.caller, backlog)
    return ask(request, consequence=consequence, verb="Free it", **page)


@require_POST
def pause(request: Request, key: str, paused: bool) -> HttpResponse:
    backlog = frames.backlog_of(request, key)
    destinations.set_paused(_row(backlog).definition(), paused, request.caller.principal)
    message = f"{backlog.name} is {'paused' if paused else 'resumed'}."
    return done(request, message, tab_left(request, url("destination", key)))


@require_safe
def settings(request: Request, key: str) -> HttpResponse:
    backlog = frames.backlog_of(request, key)
    row = _row(backlog)
    groups = settings_page.in_groups(row, request.caller.catalog.policies)
    formerly = request.caller.catalog.physical_names(backlog.definition)[1:]
    return frames.tab(request, backlog, "settings", row=row, groups=groups, former_names=formerly)


@require_safe
def consumers(request: Request, key: str) -> HttpResponse:
    return frames.tab(request, frames.backlog_of(request, key), "consumers")


@require_safe
def charts(request: Request, key: str) -> HttpResponse:
    span = request.GET.get("span", "")
    spans = {name: wording.duration(length_ms) for name, (length_ms, _) in series.SPANS.items()}
    backlog = frames.backlog_of(request, key)
    return frames.tab(
        request, backlog, "charts", span=span if span in spans else "15m", spans=spans
    )


@require_safe
def connect(request: Request, key: str) -> HttpResponse:
    backlog = frames.backlog_of(request, key)
    return frames.tab(
        request, backlog, "connect", **connecting.snippets(request, row=_row(backlog))
    )


@require_safe
def log(request: Request, key: str) -> HttpResponse:
    backlog = frames.backlog_of(request, key)
    return frames.tab(request, backlog, "audit", **filtered_log(request, audit.of(backlog.key)))
