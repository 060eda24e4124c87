"""The name tree, and each name's page. A name travels in the query, where any text is safe."""

from contextlib import suppress
from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from console import paging
from console.addresses import name_url
from console.middleware import Request
from console.views.dialogs import ask, done, form_page, get_or_post
from messaging.operations.callers import Caller
from messaging.operations.observe import reach
from registry import impact, lookups, names, naming, teams
from registry.catalog import refusal
from registry.definitions import Right
from registry.forms.objects import BindingForm, RenameForm
from registry.models import BindingChange
from waypost.errors import NamingError

_UNFOLDED = 50  # a tree of up to so many names is shown whole


def _target(caller: Caller, entry: names.Entry) -> tuple[str, str]:
    """What an entry holds, by name, and the address of its page."""
    if entry.type == "context":
        return "", name_url(entry.path)
    if entry.type == "link":
        return entry.target, name_url(names.link_path(entry.target, entry.parent))
    if entry.type == "connection_factory":
        name = caller.catalog.factories[entry.target]["name"]
        return name, reverse("console:factory", args=[entry.target])
    name = caller.catalog.by_uid[entry.target].name
    return name, reverse("console:destination", args=[entry.target])


def _is_listed(caller: Caller, entry: names.Entry) -> bool:
    known = caller.catalog
    if not lookups.may_see(known, caller.principal, entry.path):
        return False
    if not caller.team or teams.owns_name(caller.team, entry.path):
        return True
    if held := known.by_uid.get(entry.target):
        return known.team_of(held.name) == caller.team
    return any(_is_listed(caller, child) for child in known.children.get(entry.path, ()))


def _children(request: Request, path: str) -> dict[str, Any]:
    """Those of the context that `path` leads to, through links too; or all that match a filter."""
    caller, text = request.caller, request.GET.get("q", "").strip().casefold()
    known, context = caller.catalog, None
    with suppress(NamingError):
        context = names.walk_to_context(known.bindings.get, names.split(path)).path
    entries = known.children.get(context, []) if context is not None else []
    if text and context is not None:
        below = (
            known.bindings[p]
            for p in sorted(known.bindings)
            if not context or p.startswith(f"{context}/")
        )
        entries = [entry for entry in below if text in entry.path.casefold()]

    def is_shown(entry: names.Entry) -> bool:
        by_link = (
            context != path
            and not text
            and caller.may(Right.LOOKUP, names.join([entry.leaf], path))
        )
        return by_link or _is_listed(caller, entry)

    page = paging.page_of(filter(is_shown, entries), request)
    rows = [
        (entry, *_target(caller, entry), entry.type == "link" and impact.is_broken(known, entry))
        for entry in page.rows
    ]
    return {
        "path": path,
        "page": page,
        "children": rows,
        "has_children": context is not None,
        "filter": text,
        "unfolded": len(known.bindings) <= _UNFOLDED and not text,
    }


def _may_change(request: Request, path: str) -> bool:
    return request.caller.catalog.permits_on_name(request.caller.principal, Right.CONFIGURE, path)


def _changeable_name(request: Request) -> str:
    path = names.canonical(request.GET.get("name", ""))
    if not _may_change(request, path):
        raise refusal(request.caller.principal, Right.CONFIGURE, path)
    return path


def _frame(path: str) -> dict[str, Any]:
    parts = names.split(path)
    above = [(part, name_url(names.join(parts[: i + 1]))) for i, part in enumerate(parts[:-1])]
    return {"section": "name", "crumbs": [("Names", name_url("")), *above] if path else []}


@require_safe
def name(request: Request) -> HttpResponse:
    caller, path = request.caller, names.canonical(request.GET.get("name", ""))
    if not lookups.may_see(caller.catalog, caller.principal, path):
        raise refusal(caller.principal, Right.LOOKUP, path)
    context = _children(request, path)
    if request.htmx:
        return render(request, "console/names/branch.html", context)
    entry, problem = None, None
    try:
        entry = lookups.lookup(caller.catalog, path, caller.principal, follow=False)
        lookups.lookup(caller.catalog, path, caller.principal)
    except NamingError as error:
        problem = error
    if path and caller.may(Right.LOOKUP, path):
        context["history"] = paging.page_of(
            naming.history(path, caller.principal), request, "older"
        )
        context["reach"] = reach.of_name(caller, path)
    context |= _frame(path) | {
        "title": path or "Names",
        "entry": entry,
        "problem": problem,
        "target": entry and _target(caller, entry),
        "may_change": path and _may_change(request, path),
        "may_bind": caller.may_somewhere(Right.CREATE, Right.CONFIGURE),
    }
    return render(request, "console/names/name.html", context, status=200 if entry else 404)


@get_or_post
def bind(request: Request) -> HttpResponse:
    if not request.caller.may_somewhere(Right.CREATE, Right.CONFIGURE):
        raise refusal(request.caller.principal, Right.CREATE, request.GET.get("name", ""))
    verb = "Rebind" if request.GET.get("replace") else "Bind"
    page = {
        **_frame("bind"),
        "title": f"{verb} a name",
        "lead": "Programs that follow the name switch over without a restart.",
        "verb": verb,
        "back": name_url(""),
    }

    def replaced(name: str) -> reach.Reach | None:
        with suppress(NamingError):
            path = names.canonical(name)
            return reach.of_name(request.caller, path) if _may_change(request, path) else None
        return None

    page["outcome"] = (
        "Programs that go through the name follow at once, and others at their next lookup."
    )
    if request.method == "GET" and verb == "Rebind":
        page |= {"reach": replaced(asked := request.GET.get("name", "")), "reviewed": asked}
    return form_page(
        request,
        BindingForm,
        lambda bound: done(request, f"{bound.path} is bound.", name_url(bound.path)),
        page,
        review=lambda form: (
            replaced(form.cleaned_data["name"]) if form.cleaned_data["replace"] else None
        ),
        suggest={"target": "queue"},
        initial=request.GET.dict(),
    )


_BREAKS = "Links to it will lead nowhere, and programs that use this name will fail."


@get_or_post
def rename(request: Request) -> HttpResponse:
    path = _changeable_name(request)
    page = {**_frame(path), "title": f"Rename {path}", "verb": "Rename", "back": name_url(path)}
    return form_page(
        request,
        RenameForm,
        lambda _: done(request, f"{path} is renamed.", name_url(request.POST["to"].strip())),
        page | {"reach": reach.of_name(request.caller, path), "outcome": _BREAKS},
        initial={"name": path, "to": path},
    )


@get_or_post
def unbind(request: Request) -> HttpResponse:
    path = _changeable_name(request)
    if request.method == "POST":
        naming.unbind(path, request.caller.principal)
        return done(request, f"{path} is unbound.", name_url(names.join(names.split(path)[:-1])))
    consequence = "Lookups of this name will fail. What it holds is left alone, messages and all."
    page = _frame(path) | {"verb": "Unbind", "reach": reach.of_name(request.caller, path)}
    return ask(request, f"Unbind {path}?", consequence, name_url(path), outcome=_BREAKS, **page)


@get_or_post
def revert(request: Request, change: int) -> HttpResponse:
    found = get_object_or_404(BindingChange, pk=change)
    if not _may_change(request, path := found.path):
        raise refusal(request.caller.principal, Right.CONFIGURE, "that name")
    if found.renamed_from:
        path, landing = naming.whole_rename(found)
        state = f"called {landing} again, with all below it"
    elif found.old_type:
        held = f"{found.old_type.replace('_', ' ')} {found.old_target}".strip()
        landing, state = path, f"bound to the {held} again"
    else:
        landing, state = path, "unbound, as it was before"
    if request.method == "POST":
        naming.revert(change, request.caller.principal)
        return done(request, f"{path} is {state}.", name_url(landing))
    page = _frame(path) | {"verb": "Revert", "reach": reach.of_name(request.caller, path)}
    return ask(
        request, f"Revert this change of {path}?", f"It will be {state}.", name_url(path), **page
    )
