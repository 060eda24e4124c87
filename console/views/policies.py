"""Policies, and durable subscriptions that are declared ahead of their consumers."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from console import paging, settings_page
from console.addresses import url
from console.middleware import Request
from console.views.dialogs import ask, done, form_page, get_or_post
from messaging.operations import backlogs
from messaging.operations.wording import counted
from registry import declarations, patterns, policies
from registry.catalog import refusal
from registry.definitions import COMPANIONS, Right
from registry.forms.sharing import DeclarationForm, PolicyForm
from registry.models import DeclaredSubscription, Policy
from waypost.errors import JMSSecurity

_NAMED = 10


def _frame() -> dict[str, Any]:
    return {
        "section": "policies",
        "crumbs": [("Policies", url("policies"))],
        "back": url("policies"),
    }


def _policy(request: Request, key: int) -> Policy:
    for policy in policies.visible(request.caller.principal):
        if policy.pk == key:
            request.caller.require(Right.CONFIGURE, policy.pattern)
            return policy
    raise Http404("There is no such policy that you may see.")


@require_safe
def index(request: Request) -> HttpResponse:
    caller = request.caller
    owned = caller.team.owns if caller.team else [patterns.EVERYTHING]
    listed = (
        p
        for p in policies.visible(caller.principal)
        if any(patterns.overlap(p.pattern, o) for o in owned)
    )
    page = paging.page_of(listed, request)
    context = {
        "section": "policies",
        "title": "Policies",
        "lead": "Settings by pattern. The most specific wins, and a destination's own over all.",
        "page": page,
        "rows": [
            (
                p,
                len(policies.reached(caller.catalog, p, caller.principal)),
                caller.may(Right.CONFIGURE, p.pattern),
            )
            for p in page.rows
        ],
        "may_create": caller.may_somewhere(Right.CONFIGURE),
    }
    return render(request, "console/policies.html", context)


@get_or_post
def edit(request: Request, key: int | None = None) -> HttpResponse:
    if not request.caller.may_somewhere(Right.CONFIGURE):
        raise refusal(request.caller.principal, Right.CONFIGURE, "any name")
    found = _policy(request, key) if key else None
    page: dict[str, Any] = _frame() | {
        "title": f"Edit the policy {found}" if found else "New policy",
        "lead": "A field that is left empty is left to other policies and the defaults.",
        "verb": "Save" if found else "Create",
        "filled": found.settings if found else {},
    }
    return form_page(
        request,
        PolicyForm,
        lambda saved: done(request, f"The policy {saved} is saved.", url("policies")),
        page,
        settings_page.GROUPS,
        suggest=dict.fromkeys(COMPANIONS, "queue"),
        instance=found,
    )


@get_or_post
def delete(request: Request, key: int) -> HttpResponse:
    found, caller = _policy(request, key), request.caller
    if request.method == "POST":
        policies.delete(found, caller.principal)
        return done(request, f"The policy {found} is deleted.", url("policies"))
    reached = [each.name for each in policies.reached(caller.catalog, found, caller.principal)]
    named = (
        ": " + ", ".join(reached[:_NAMED]) + " and more" * (len(reached) > _NAMED)
        if reached
        else ""
    )
    consequence = (
        f"It matches {counted(len(reached), 'destination')}{named}. What they have from it, they "
        "will have from other policies or the defaults."
    )
    return ask(request, f"Delete the policy {found}?", consequence, **_frame())


def declared(request: Request) -> dict[str, Any]:
    """For the page of subscriptions."""
    caller, known = request.caller, request.caller.catalog
    rows = [
        r
        for r in declarations.visible(caller.principal)
        if caller.team in (None, declarations.team_of(known, r))
    ]
    page = paging.page_of(rows, request, "declared")
    collecting = backlogs.fulfilling([row.declaration() for row in page.rows])
    return {
        "declared_page": page,
        "declared": [
            (
                row,
                known.by_uid[row.topic_uid],
                key,
                declarations.may_change(known, row, caller.principal),
            )
            for row, key in zip(page.rows, collecting, strict=True)
        ],
        "may_declare": caller.may_somewhere(Right.CONSUME),
    }


def _declaration(request: Request, key: int) -> DeclaredSubscription:
    caller = request.caller
    for row in declarations.visible(caller.principal):
        if row.pk == key:
            if not declarations.may_change(caller.catalog, row, caller.principal):
                raise JMSSecurity("Another user has declared it. Changing it takes repair.")
            return row
    raise Http404("There is no such declaration that you may see.")


def _subscriptions() -> dict[str, Any]:
    back = url("subscriptions")
    return {"section": "subscriptions", "crumbs": [("Subscriptions", back)], "back": back}


@get_or_post
def declare(request: Request, key: int | None = None) -> HttpResponse:
    if not request.caller.may_somewhere(Right.CONSUME):
        raise refusal(request.caller.principal, Right.CONSUME, "any name")
    found = _declaration(request, key) if key else None
    page = _subscriptions() | {
        "title": f"Edit the declaration of {found}" if found else "Declare a subscription",
        "lead": "With another topic or selector, what it has collected is set aside."
        if found
        else "It collects from now on, before any consumer has opened it.",
        "verb": "Save" if found else "Declare",
    }
    return form_page(
        request,
        DeclarationForm,
        lambda saved: done(request, f"The subscription {saved} is declared.", page["back"]),
        page,
        suggest={"topic": "topic"},
        instance=found,
    )


@get_or_post
def undeclare(request: Request, key: int) -> HttpResponse:
    found = _declaration(request, key)
    if request.method == "POST":
        declarations.delete(found, request.caller.principal)
        return done(request, f"{found} is no longer declared.", url("subscriptions"))
    consequence = "The subscription stays and goes on collecting, until it is deleted or expires."
    return ask(
        request,
        f"Remove the declaration of {found}?",
        consequence,
        verb="Remove",
        **_subscriptions(),
    )
