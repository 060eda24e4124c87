"""Alerts, their history and their silences, and the notifiers that send them."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST, require_safe

from console import paging
from console.addresses import url
from console.middleware import Request
from console.views.dialogs import ask, done, form_page, get_or_post, show_once
from messaging.models import Alert
from messaging.operations.alerts import notifying, viewing
from messaging.operations.callers import Caller
from registry import notifiers
from registry.catalog import refusal
from registry.definitions import Principal, Right
from registry.forms.base import ServiceForm
from registry.forms.sharing import NotifierForm
from registry.models import Notifier


def _frame(*, of_notifiers: bool = False) -> dict[str, Any]:
    crumbs = [("Alerts", url("alerts")), *[("Notifiers", url("notifiers"))] * of_notifiers]
    return {"section": "alerts", "crumbs": crumbs, "back": crumbs[-1][1]}


@require_safe
def index(request: Request) -> HttpResponse:
    caller = request.caller
    context = {
        "section": "alerts",
        "title": "Alerts",
        "lead": "Each fires once, and resolves by itself when its cause has gone.",
        "silences": [
            (s, viewing.may_silence(caller, s.pattern, s.kind)) for s in viewing.silences(caller)
        ],
        "history": paging.page_of(
            viewing.alerts(caller, resolved=True, team=caller.team), request, "older"
        ),
        "may_silence": caller.may_somewhere(Right.REPAIR),
    }
    return render(request, "console/alerts/index.html", context)


class _SilenceForm(ServiceForm, forms.Form):
    pattern = forms.CharField(
        label="Destinations", help_text="A physical name, or such as billing.>."
    )
    kind = forms.ChoiceField(choices=[("", "Every kind"), *Alert.Kind.choices], required=False)
    span = forms.CharField(label="For", initial="2h", help_text="Such as 30min, 2h or 3d.")
    reason = forms.CharField(max_length=200, required=False)

    def perform(self, by: Principal, /, **data: Any) -> Any:
        return viewing.silence(Caller.now(by), **data)


@get_or_post
def silence(request: Request) -> HttpResponse:
    if not request.caller.may_somewhere(Right.REPAIR):
        raise refusal(request.caller.principal, Right.REPAIR, "any name")
    page = _frame() | {
        "title": "Silence alerts",
        "lead": "They stay listed. What still fires when the silence ends is sent then.",
        "verb": "Silence",
    }
    return form_page(
        request,
        _SilenceForm,
        lambda made: done(request, f"The alerts of {made.pattern} are silenced.", page["back"]),
        page,
        initial=request.GET.dict(),
    )


@require_POST
def unsilence(request: Request, key: int) -> HttpResponse:
    viewing.unsilence(request.caller, key)
    return done(request, "The silence has ended.", url("alerts"))


@require_safe
def list_notifiers(request: Request) -> HttpResponse:
    page = paging.page_of(notifiers.visible(request.caller.principal), request)
    context = _frame() | {
        "title": "Notifiers",
        "lead": "Each sends the alerts that match it to a webhook, a chat or a mailbox.",
        "page": page,
        "rows": [(each, *notifying.state_of(each)) for each in page.rows],
    }
    return render(request, "console/alerts/notifiers.html", context)


def _notifier(request: Request, key: int) -> Notifier:
    request.caller.require_operator()
    return get_object_or_404(Notifier, pk=key)


def _with_secret(request: Request, notifier: Notifier) -> HttpResponse:
    page = _frame(of_notifiers=True) | {
        "title": f"The signing secret of {notifier}",
        "what": "secret",
    }
    return show_once(request, notifier.secret, page)


@get_or_post
def edit_notifier(request: Request, key: int | None = None) -> HttpResponse:
    request.caller.require_operator()
    found = _notifier(request, key) if key else None
    page = _frame(of_notifiers=True) | {
        "title": f"Edit {found}" if found else "New notifier",
        "verb": "Save" if found else "Create",
    }

    def saved(notifier: Notifier) -> HttpResponse:
        if notifier.is_webhook and not found:
            return _with_secret(request, notifier)
        return done(request, f"The notifier {notifier} is saved.", page["back"])

    return form_page(request, NotifierForm, saved, page, instance=found)


@get_or_post
def renew_secret(request: Request, key: int) -> HttpResponse:
    found = _notifier(request, key)
    if request.method == "POST":
        notifiers.renew_secret(found, request.caller.principal)
        return _with_secret(request, found)
    consequence = "Calls are signed with the new one at once. Give it to the webhook's receiver."
    return ask(
        request,
        f"Make a new signing secret for {found}?",
        consequence,
        verb="Make one",
        **_frame(of_notifiers=True),
    )


@require_POST
def test_notifier(request: Request, key: int) -> HttpResponse:
    name = _notifier(request, key).name
    if error := notifying.test(request.caller, name).error:
        messages.error(request, f"The test of {name} was not delivered. {error}")
        return HttpResponseRedirect(url("notifiers"))
    return done(request, f"The test of {name} was delivered.", url("notifiers"))


@get_or_post
def delete_notifier(request: Request, key: int) -> HttpResponse:
    found = _notifier(request, key)
    if request.method == "POST":
        notifiers.delete(found, request.caller.principal)
        return done(request, f"The notifier {found} is deleted.", url("notifiers"))
    consequence = "Nothing more is sent to it, nor is what it has yet to be told."
    return ask(request, f"Delete the notifier {found}?", consequence, **_frame(of_notifiers=True))
