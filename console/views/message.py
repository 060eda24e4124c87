"""One message: its page, its body, and writing or editing it."""

from contextlib import suppress
from typing import Any

import msgspec
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from console import forms, paging, viewers
from console.addresses import url
from console.middleware import Request
from console.views import frames
from console.views.dialogs import done, form_page, get_or_post
from messaging.model.stored import Stored
from messaging.operations import dead_letters, documents
from messaging.operations.exchange import sending
from messaging.operations.observe import diagnosis, search
from registry.definitions import Right
from waypost.envelope import (
    BROKER_PREFIX,
    DEAD_DELIVERIES,
    DEAD_REASON,
    JSON,
    BodyType,
    Envelope,
    dead_origin,
)
from waypost.errors import WaypostError
from waypost.model.conversions import convert
from waypost.model.values import type_name

# A larger body is read from Redis only when it is asked for.
AT_ONCE_BYTES = 64 * 1024


def _viewer(request: Request, key: str, stored: Stored) -> dict[str, Any]:
    envelope = stored.envelope
    data = envelope.body or b""
    is_binary = envelope.body_type is not BodyType.TEXT and envelope.content_type != JSON
    view = request.GET.get("view", "")
    fields = None
    if envelope.body_type in (BodyType.MAP, BodyType.STREAM) and view != "hex":
        fields = documents.readable_body(envelope.body_type, data, None)
    if fields is not None:
        data, is_binary = msgspec.json.encode(fields), False
    if view not in viewers.VIEWS:
        view = viewers.likely_view(data, binary=is_binary)
    return {
        "rendering": viewers.render(data, view, paging.whole_number(request, "offset")),
        "size": len(data),
        "views": viewers.VIEWS,
        "page_url": url("message", key, stored.ticket),
        "body_url": url("body", key, stored.ticket),
    }


def _properties(envelope: Envelope) -> list[tuple[str, str, str | None]]:
    return [
        (name, type_name(value), convert(value, "string"))
        for name, value in envelope.properties.items()
        if not name.startswith(BROKER_PREFIX)
    ]


@require_safe
def message(request: Request, key: str, ticket: str) -> HttpResponse:
    backlog = frames.messages_of(request, key)
    stored = search.one(request.caller, backlog, ticket)
    if not stored.whole and (stored.size <= AT_ONCE_BYTES or "view" in request.GET):
        stored = search.one(request.caller, backlog, ticket, whole=True)
    envelope = stored.envelope
    context = frames.below(request, backlog, envelope.id) | {
        "stored": stored,
        "envelope": envelope,
        "properties": _properties(envelope),
        "holder": stored.holder and diagnosis.holders([stored])[ticket],
        "body_url": url("body", key, ticket),
        **(_viewer(request, key, stored) if stored.whole else {}),
    }
    if dead_origin(envelope):
        context["death"] = {
            "origin": dead_letters.sent_to(request.caller.catalog, envelope),
            "reason": envelope.properties.get(DEAD_REASON),
            "deliveries": envelope.properties.get(DEAD_DELIVERIES),
        }
    return render(request, "console/messages/message.html", context)


@require_safe
def body(request: Request, key: str, ticket: str) -> HttpResponse:
    stored = search.one(request.caller, frames.messages_of(request, key), ticket, whole=True)
    if "download" not in request.GET:
        return render(request, "console/messages/body.html", _viewer(request, key, stored))
    # Never under the sender's content type: a browser would run HTML or SVG as this origin.
    return HttpResponse(
        stored.envelope.body or b"",
        content_type="application/octet-stream",
        headers={"Content-Disposition": content_disposition_header(True, f"{ticket[:19]}.bin")},
    )


@get_or_post
def send(request: Request, key: str) -> HttpResponse:
    backlog = frames.backlog_of(request, key)
    backlog.require(request.caller, Right.SEND)
    page = frames.below(request, backlog, f"Send a message to {backlog.definition.name}")
    return form_page(
        request,
        forms.SendForm,
        lambda sent: done(request, f"Sent {sent.id}.", page["back"]),
        page | {"verb": "Send"},
        {"Headers": forms.HEADERS},
        caller=request.caller,
        backlog=backlog,
    )


@get_or_post
def resend(request: Request, key: str, ticket: str) -> HttpResponse:
    caller, backlog = request.caller, frames.messages_of(request, key)
    backlog.require(caller, Right.REPAIR, Right.CONSUME)
    stored, home = search.one(caller, backlog, ticket, whole=True), None
    with suppress(WaypostError):  # Where it failed may be gone.
        home = sending.home_of(caller, backlog, stored)
    page = frames.below(request, backlog, "Edit and resend") | {
        "lead": "The copy gets a new id. Whatever you leave alone keeps its type and its bytes.",
        "verb": "Resend",
        "back": url("message", key, ticket),
    }
    return form_page(
        request,
        forms.ResendForm,
        lambda sent: done(request, f"Sent the edited copy, {sent.id}.", url("destination", key)),
        page,
        {"Headers": forms.HEADERS},
        suggest={"to": "address"},
        caller=caller,
        backlog=backlog,
        stored=stored,
        home=home,
    )
