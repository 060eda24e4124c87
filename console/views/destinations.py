"""Creating, configuring and deleting destinations, and the tabs that show no messages."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST, require_safe

from console import paging
from console.addresses import url
from console.middleware import Request
from console.views import connecting, frames
from console.views.dialogs import ask, done, form_page, get_or_post
from messaging.model import limits
from messaging.operations import wording
from messaging.operations.backlogs import Backlog
from messaging.operations.observe import search, series
from messaging.operations.repair import deletions
from registry import audit, destinations
from registry.catalog import refusal
from registry.definitions import COMPANIONS, Right
from registry.forms import QueueForm, TopicForm
from registry.models import Destination
from registry.models.destinations import MODELS, SETTINGS
from waypost.errors import IllegalState, InvalidDestination

_FORMS: dict[str, type[QueueForm | TopicForm]] = {"queue": QueueForm, "topic": TopicForm}
_GROUPS = {
    "Delivery": ("paused", "exclusive", "last_value_property", "retain_count", "retain_ms"),
    "Limits": ("max_depth", "max_bytes", "when_full", "full_wait_ms"),
    "Failures and expiry": (
        "max_deliveries", "dead_letter_queue", "redelivery_delay_ms", "redelivery_max_delay_ms",
        "expiry_queue", "drop_expired",
    ),
    "Routing": ("forward_to", "subscribes_to", "shard_key"),
    "Thresholds": ("alert_depth", "alert_age_ms"),
}  # fmt: skip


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
    return form_page(request, _FORMS[kind], lambda row: _saved(request, row), page, _GROUPS)


@get_or_post
def edit(request: Request, key: str) -> HttpResponse:
    backlog = frames.backlog_of(request, key)
    backlog.require(request.caller, Right.CONFIGURE)
    row = _row(backlog)
    page = frames.below(request, backlog, f"Edit {backlog.name}") | {"verb": "Save"}
    return form_page(
        request, _FORMS[row.kind], lambda row: _saved(request, row), page, _GROUPS, instance=row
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
    return ask(request, consequence=consequence, verb="Free it", **page)


@require_POST
def pause(request: Request, key: str, paused: bool) -> HttpResponse:
    backlog = frames.backlog_of(request, key)
    destinations.set_paused(_row(backlog).definition(), paused, request.caller.principal)
    message = f"{backlog.name} is {'paused' if paused else 'resumed'}."
    return done(request, message, url("destination", key))


def _spelt(row: Destination, name: str) -> str:
    value = getattr(row, name)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        routes = (
            f"{r['kind']}://{r['name']}" + (f" where {r['selector']}" if r["selector"] else "")
            for r in value
        )
        return "; ".join(routes) or "none"
    if name == "when_full":
        return row.get_when_full_display()
    if name in COMPANIONS:
        return row.definition().companion(name)
    if not value:
        return "no limit" if name.startswith("max_") else "none"
    if isinstance(value, int):
        spell = (
            wording.duration if name.endswith("_ms") else wording.size if "bytes" in name else None
        )
        return spell(value) if spell else f"{value:,}"
    return str(value)


@require_safe
def settings(request: Request, key: str) -> HttpResponse:
    backlog = frames.backlog_of(request, key)
    row = _row(backlog)
    labels = {
        field.name: str(field.verbose_name).removesuffix(" (ms)") for field in row._meta.fields
    }
    groups = {
        heading: [(labels[name], _spelt(row, name)) for name in names if name in SETTINGS[row.kind]]
        for heading, names in _GROUPS.items()
    }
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
    entries = audit.of(backlog.key)
    return frames.tab(request, backlog, "audit", audit=paging.page_of(entries, request))
