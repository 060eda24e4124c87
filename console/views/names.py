"""The name tree, and each name's page. A name travels in the query, where any text is safe."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from console import paging
from console.addresses import name_url
from console.middleware import Request
from console.views.dialogs import ask, done, form_page, get_or_post
from messaging.operations.callers import Caller
from registry import lookups, names, naming
from registry.catalog import refusal
from registry.definitions import Right
from registry.forms import BindingForm, RenameForm
from waypost.errors import NamingError

_RECENT = 10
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


def _children(request: Request, path: str) -> dict[str, Any]:
    known, principal = request.caller.catalog, request.caller.principal
    entries = (e for e in known.children.get(path, ()) if lookups.may_see(known, principal, e.path))
    page = paging.page_of(entries, request)
    rows = [(entry, *_target(request.caller, entry)) for entry in page.rows]
    return {
        "path": path,
        "page": page,
        "children": rows,
        "unfolded": len(known.bindings) <= _UNFOLDED,
    }


def _may_change(request: Request, path: str) -> bool:
    allowance = request.caller.catalog.allowance(request.caller.principal)
    return allowance.on_bound_name(Right.CONFIGURE, path)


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
        context["readers"] = lookups.recent(path, caller.principal)[:_RECENT]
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
    return form_page(
        request,
        BindingForm,
        lambda bound: done(request, f"{bound.path} is bound.", name_url(bound.path)),
        page,
        initial=request.GET.dict(),
    )


@get_or_post
def rename(request: Request) -> HttpResponse:
    path = _changeable_name(request)
    return form_page(
        request,
        RenameForm,
        lambda _: done(request, f"{path} is renamed.", name_url(request.POST["to"].strip())),
        {**_frame(path), "title": f"Rename {path}", "verb": "Rename", "back": name_url(path)},
        initial={"name": path, "to": path},
    )


@get_or_post
def unbind(request: Request) -> HttpResponse:
    path = _changeable_name(request)
    if request.method == "POST":
        naming.unbind(path, request.caller.principal)
        return done(request, f"{path} is unbound.", name_url(names.join(names.split(path)[:-1])))
    consequence = "Lookups of this name will fail. What it holds is left alone, messages and all."
    return ask(
        request, f"Unbind {path}?", consequence, name_url(path), verb="Unbind", **_frame(path)
    )


@require_POST
def revert(request: Request, change: int) -> HttpResponse:
    path = naming.revert(change, request.caller.principal).path
    return done(request, f"{path} holds again what it held before that change.", name_url(path))
