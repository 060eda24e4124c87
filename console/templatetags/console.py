"""Tags and filters for the console's templates."""

import functools
import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import msgspec
from django import template
from django.http import QueryDict
from django.middleware.csrf import get_token
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from console import (
    addresses,
    cells,
    charts,
    once,
    paging,
    panels,
    settings_page,
    viewers,
    waterfall,
)
from messaging.operations import wording
from messaging.operations.callers import Caller
from messaging.operations.observe import broker
from messaging.operations.observe.search import Filter
from messaging.operations.repair import jobs
from registry import teams
from registry.definitions import Right, TeamDefinition

register = template.Library()

register.filter("size", wording.size)
register.filter("duration", wording.duration)
register.filter("brief", wording.brief)
register.filter("tone", waterfall.tone)
register.filter("counted", wording.counted)
register.filter("compact", charts.compact)
register.filter("coloured", viewers.coloured)
register.filter("summary", jobs.summary)
register.filter("name_url", addresses.name_url)
register.filter("subject_url", addresses.subject_url)

for _filter in (
    cells.moment,
    cells.clock,
    cells.relative,
    cells.rate,
    cells.preview,
    cells.property_list,
):
    register.filter(_filter.__name__, _filter)
for _tag in (
    cells.icon,
    cells.name_cell,
    cells.figure_cells,
    cells.message_cell,
    cells.ready_cells,
):
    register.simple_tag(_tag)


def _anyone(caller: Caller) -> bool:
    return True


def _configures(caller: Caller) -> bool:
    return caller.may_somewhere(Right.CONFIGURE)


_operator, _sees_all = attrgetter("is_operator"), attrgetter("sees_everything")

# Heading, then each entry's section, label and icon, and to whom it is offered.
_NAVIGATION: dict[str, list[tuple[str, str, str, Callable[[Caller], bool]]]] = {
    "Messages": [
        ("home", "Destinations", "overview", _anyone),
        ("subscriptions", "Subscriptions", "subscription", _anyone),
        ("flows", "Map", "map", _anyone),
        ("timeline", "Timeline", "timeline", _anyone),
        ("schedules", "Schedules", "schedule", _anyone),
        ("alerts", "Alerts", "warning", _anyone),
        ("jobs", "Jobs", "jobs", _anyone),
    ],
    "Registry": [
        ("name", "Names", "names", _anyone),
        ("factories", "Factories", "connection_factory", _anyone),
        ("policies", "Policies", "policy", _anyone),
        ("definitions", "Definitions", "file", _configures),
    ],
    "Broker": [
        ("connections", "Connections", "connections", _anyone),
        ("bridges", "Bridges", "bridge", _operator),
        ("transactions", "Transactions", "transactions", _operator),
        ("health", "Health", "health", _sees_all),
    ],
    "Access": [
        ("teams", "Teams", "team", _anyone),
        ("access", "Users and rights", "user", _operator),
        ("audit", "Audit log", "clock", _operator),
    ],
}
_address_of = functools.cache(addresses.url)


@dataclass(frozen=True)
class _Entry:
    key: str
    label: str
    icon: str
    url: str


@register.simple_tag(takes_context=True)
def navigation(context: template.RequestContext) -> list[tuple[str, list[_Entry]]]:
    caller = _caller(context)
    return [
        (
            heading,
            [
                _Entry(key, label, icon, _address_of(key))
                for key, label, icon, is_for in entries
                if is_for(caller)
            ],
        )
        for heading, entries in _NAVIGATION.items()
    ]


@register.simple_tag(takes_context=True)
def teams_to_view(context: template.RequestContext) -> list[TeamDefinition]:
    """Empty where there is nothing to choose between."""
    caller = _caller(context)
    seen = teams.seen_by(caller.catalog, caller.principal)
    return seen if len(seen) > 1 or caller.sees_everything or caller.team else []


@register.simple_tag(takes_context=True)
def guards(context: template.RequestContext) -> SafeString:
    """What each form that changes something sends along: its marks, and where the user was."""
    request = context["request"]
    marks = {
        "csrfmiddlewaretoken": get_token(request),
        once.FIELD: secrets.token_urlsafe(16),
        "back": context.get("here") or addresses.tab_left(request, ""),
    }
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', marks.items())


def _caller(context: template.RequestContext) -> Caller:
    caller: Caller = context["request"].caller
    return caller


@register.simple_tag
def notice(tone: str, text: object) -> SafeString:
    role = "alert" if tone == "error" else "status"
    return format_html(
        '<div class="notice {}" role="{}">{}<span>{}</span></div>',
        tone,
        role,
        cells.icon(tone),
        text,
    )


@register.simple_tag
def cautions() -> SafeString:
    return format_html_join("", "{}", ([notice("warning", text)] for text in broker.cautions()))


@register.simple_block_tag
def empty(content: SafeString, picture: str, heading: str) -> SafeString:
    """What stands in place of a list with nothing in it."""
    return format_html(
        '<div class="empty">{}<h3>{}</h3>{}</div>', cells.icon(picture), heading, content
    )


@register.simple_tag(takes_context=True)
def panel(context: template.RequestContext, name: str, /, **arguments: Any) -> SafeString:
    """A part of the page that live.js keeps current."""
    content = panels.render(_caller(context), name, arguments)
    return format_html(
        '<div class="stack" data-live="{}">{}</div>', panels.sign(name, arguments), content
    )


@register.simple_tag(takes_context=True)
def paged_panel(context: template.RequestContext, name: str, /, **arguments: Any) -> SafeString:
    """A panel that lists one page of something. It takes its place in the list from the query."""
    request = context["request"]
    number = paging.whole_number(request, "page", 1)
    return panel(context, name, page=number, query=request.GET.urlencode(), **arguments)


@register.simple_tag(takes_context=True)
def requery(context: template.RequestContext, **changes: Any) -> str:
    """The page's query with changes. A panel has no request, and carries the query itself."""
    given = QueryDict(context["query"]) if "query" in context else context["request"].GET
    return addresses.changed(given, **changes)


@register.inclusion_tag("console/parts/pager.html", takes_context=True)
def pager(context: template.RequestContext, page: paging.Page[Any]) -> dict[str, Any]:
    return {
        "number": page.number,
        "previous": page.number > 1 and requery(context, **{page.parameter: page.number - 1}),
        "next": page.has_next and requery(context, **{page.parameter: page.number + 1}),
    }


@register.filter
def number(count: int) -> str:
    return f"{count:,}"


@register.filter
def spaced(word: str) -> str:
    return word.replace("_", " ")


@register.filter
def details(detail: dict[str, Any]) -> str:
    """An audit entry's detail, in one line."""
    texts = {
        spaced(key): value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in detail.items()
    }
    return ", ".join(f"{key}: {text}" for key, text in texts.items() if text)


@register.filter
def in_short(settings: dict[str, Any]) -> str:
    """A policy's settings, in one line."""
    return ", ".join(f"{key}: {settings_page.spelt(key, value)}" for key, value in settings.items())


@register.filter
def parts(only: Filter) -> list[tuple[str, str]]:
    return list(msgspec.to_builtins(only).items())


@register.simple_tag(takes_context=True)
def tabs(context: template.RequestContext) -> SafeString:
    """The tabs of a destination's or subscription's page, with their counts."""
    backlog, found = context["backlog"], context["figures"]
    base = addresses.url("destination", backlog.key)
    entries: list[tuple[str, str, str, int | None]] = [
        ("ready", "Ready", "", found.ready),
        ("held", "In flight", "?state=held", found.held),
        ("delayed", "Delayed", "?state=delayed", found.delayed),
    ]
    if context["consumed"] is not None:
        entries.append(("consumed", "Consumed", "", context["consumed"]))
    if backlog.kind == "topic":
        entries = [
            ("subscriptions", "Subscriptions", "", None),
            ("tail", "Tail", "tail/", None),
            ("ready", "History", "?state=ready", found.retained),
        ]
    entries.append(("dead", "Dead", "dead/", context["dead"]))
    plain = (
        "consumers",
        "charts",
        *(() if backlog.subscription else ("settings", "connect")),
        "audit",
    )
    entries += [(name, name.capitalize(), f"{name}/", None) for name in plain]
    current = SafeString(' aria-current="page"')
    return format_html_join(
        "",
        '<a href="{}{}"{}>{} <span class="badge">{}</span></a>',
        (
            (
                addresses.url("destination", backlog.consumed.key) if name == "consumed" else base,
                path,
                current if name == context["tab"] else "",
                label,
                number(count) if count else "",
            )
            for name, label, path, count in entries
        ),
    )
