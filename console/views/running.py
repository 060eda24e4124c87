"""Schedules, repeating messages and bridges."""

from typing import Any, Literal

from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST, require_safe

from console import paging
from console.addresses import url
from console.middleware import Request
from console.views.dialogs import ask, done, form_page, get_or_post
from messaging.operations import schedules as timed
from registry import bridges, changes, schedules
from registry.api.errors import describe
from registry.forms.running import BridgeForm, ScheduleForm
from waypost.errors import IllegalState

Kind = Literal["schedule", "bridge"]

_SERVICES: dict[str, Any] = {"schedule": schedules, "bridge": bridges}
_FORMS: dict[str, Any] = {"schedule": ScheduleForm, "bridge": BridgeForm}
_LEADS = {
    "schedule": "What is sent by the clock. Each firing is sent once, whichever nodes are up.",
    "bridge": "Each moves messages from or to ActiveMQ, Artemis or another Waypost.",
}
_CONSEQUENCES = {
    "schedule": "It sends no more. What it has sent stays.",
    "bridge": "Messages stay where they are. A subscription by which it reads a topic stays too, "
    "and goes on collecting until you delete it.",
}


def _frame(kind: Kind) -> dict[str, Any]:
    back = url(f"{kind}s")
    return {"section": f"{kind}s", "crumbs": [(f"{kind.title()}s", back)], "back": back}


def _row(request: Request, kind: Kind, uid: str) -> Any:
    request.caller.require_operator()
    return get_object_or_404(_FORMS[kind].Meta.model, uid=uid)


@require_safe
def index(request: Request, kind: Kind) -> HttpResponse:
    context = {
        "section": f"{kind}s",
        "title": f"{kind.title()}s",
        "lead": _LEADS[kind],
        "kind": kind,
        "new": url(f"new-{kind}"),
        "defined": paging.whole_number(request, "defined", 1),
    }
    return render(request, "console/running.html", context)


@get_or_post
def edit(request: Request, kind: Kind, uid: str = "") -> HttpResponse:
    request.caller.require_operator()
    found = _row(request, kind, uid) if uid else None
    page: dict[str, Any] = _frame(kind) | {
        "title": f"Edit {found}" if found else f"New {kind}",
        "verb": "Save" if found else "Create",
        "filled": [name for name, value in vars(found).items() if value] if found else (),
    }
    return form_page(
        request,
        _FORMS[kind],
        lambda row: done(request, f"The {kind} {row} is saved.", page["back"]),
        page,
        folded={"More": ("subscription", "selector", "certificate")},
        instance=found,
    )


@require_POST
def pause(request: Request, kind: Kind, uid: str, paused: bool) -> HttpResponse:
    with changes.editing(by := request.caller.principal):
        found = _row(request, kind, uid)
        found.paused = paused
        try:
            _SERVICES[kind].save(found, by)
        except ValidationError as error:
            raise IllegalState(describe(error)) from None
    state = "paused" if paused else "resumed"
    return done(request, f"The {kind} {found} is {state}.", url(f"{kind}s"))


@get_or_post
def delete(request: Request, kind: Kind, uid: str) -> HttpResponse:
    found = _row(request, kind, uid)
    if request.method == "POST":
        _SERVICES[kind].delete(found, request.caller.principal)
        return done(request, f"The {kind} {found} is deleted.", url(f"{kind}s"))
    return ask(request, f"Delete the {kind} {found}?", _CONSEQUENCES[kind], **_frame(kind))


@require_POST
def pause_repeating(request: Request, paused: bool) -> HttpResponse:
    timed.steer(request.caller, request.GET.get("id", ""), "pause" if paused else "resume")
    return done(request, f"The message is {'paused' if paused else 'resumed'}.", url("schedules"))


@get_or_post
def cancel_repeating(request: Request) -> HttpResponse:
    message_id = request.GET.get("id", "")
    if request.method == "POST":
        timed.steer(request.caller, message_id, "cancel")
        return done(request, "The message repeats no more.", url("schedules"))
    names = ", ".join(it.name for it in timed.targets_of(request.caller, message_id).values())
    consequence = "This cannot be undone: its program must send it again. What it has sent stays."
    page = _frame("schedule") | {"verb": "Stop for good", "lead": f"{message_id}, to {names}"}
    return ask(request, "Stop repeating this message?", consequence, **page)
