"""Creating, configuring and deleting destinations, and the tabs that show no messages."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST, require_safe

from console import paging
from console.addresses import url
from console.middleware import Request
from console.views import connecting, frames
from console.views.dialogs import ask, done, form_page, get_or_post
from messaging.operations import broker, figures, series, wording
from messaging.operations.backlogs import Backlog
from registry import audit, destinations
from registry.catalog import refusal
from registry.definitions import Right
from registry.forms import QueueForm, TopicForm
from registry.models import Destination
from registry.models.destinations import MODELS, SETTINGS
from waypost.errors import InvalidDestination

_FORMS: dict[str, type[QueueForm | TopicForm]] = {"queue": QueueForm, "topic": TopicForm}
_GROUPS = {
    "Delivery": ("paused", "exclusive", "last_value_property", "retain_count", "retain_ms"),
    "Limits": ("max_depth", "max_bytes", "when_full", "full_wait_ms"),
    "Failures and expiry": (
        "max_deliveries", "dead_letter_queue", "redelivery_delay_ms", "redelivery_max_delay_ms",
        "expiry_queue", "drop_expired",
    ),
    "Routing": ("forward_to", "subscribes_to"),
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
    if request.method == "POST" and backlog.subscription:
        broker.delete_subscription(caller, backlog)
        return done(request, f"The subscription {backlog.name} is deleted.", url("subscriptions"))
    if request.method == "POST":
        # Without the warning about messages, any that have come since stop the deletion.
        destinations.delete(_row(backlog), caller.principal, force="force" in request.POST)
        return done(request, f"The {backlog.kind} {backlog.name} is deleted.", url("home"))
    (found,) = figures.measure([backlog])
    count = found.depth + found.retained
    going = {"queue": "Its names go with it.", "topic": "Its names and subscriptions go with it."}
    held = (
        f"It holds {wording.counted(count)}, which will be deleted for good."
        if count
        else "It is empty."
    )
    page = frames.below(request, backlog, f"Delete the {backlog.kind} {backlog.name}?")
    if count:
        page |= {"hidden": {"force": "on"}, "verb": f"Delete it and {wording.counted(count)}"}
    return ask(request, consequence=f"{held} {going.get(backlog.kind, '')}", **page)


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
    if not value:
        implied = {"dead_letter_queue": f"DLQ.{row.name}", "expiry_queue": f"EXPIRED.{row.name}"}
        return implied.get(name, "no limit" if name.startswith("max_") else "none")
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
    return frames.tab(request, backlog, "settings", row=row, groups=groups)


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
    entries = audit.of_destination(backlog.definition)
    if backlog.subscription:
        entries = audit.of("subscription", backlog.name)
    return frames.tab(request, backlog, "audit", audit=paging.page_of(entries, request))
