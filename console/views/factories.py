"""Connection factories."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from console import paging
from console.addresses import url
from console.middleware import Request
from console.views import connecting, frames
from console.views.dialogs import ask, done, form_page, get_or_post
from messaging.operations.observe import reach
from registry import addresses, audit, factories
from registry.catalog import refusal
from registry.definitions import Right
from registry.forms.objects import FactoryForm
from registry.models import ConnectionFactory

_FOLDED = {
    "Addresses": ("endpoints", "openwire_url", "amqp_url", "stomp_url"),
    "Buffers and timeouts": (
        "prefetch", "prefetch_bytes", "connect_timeout", "reconnect_timeout", "heartbeat",
    ),
}  # fmt: skip


def _frame() -> dict[str, object]:
    return {"section": "factories", "crumbs": [("Connection factories", url("factories"))]}


def _factory(request: Request, key: int) -> ConnectionFactory:
    name = get_object_or_404(ConnectionFactory, pk=key).name
    return factories.get(name, request.caller.principal)


@require_safe
def index(request: Request) -> HttpResponse:
    context = {
        "section": "factories",
        "title": "Connection factories",
        "lead": "A factory tells programs how to reach the broker. You can change it for them.",
        "page": paging.page_of(factories.visible(request.caller.principal), request),
        "may_create": request.caller.may_somewhere(Right.CONFIGURE),
    }
    return render(request, "console/names/factories.html", context)


@require_safe
def factory(request: Request, key: int) -> HttpResponse:
    found = _factory(request, key)
    context = {
        **_frame(),
        "title": found.name,
        "lead": found.description,
        "factory": found,
        "resolved": addresses.describe(found, addresses.Origin.of(request)),
        "names": frames.names_of(request, str(key)),
        "can": request.caller.rights_on(found.name),
        "audit": paging.page_of(audit.of(audit.uid_of(found)), request),
        **connecting.snippets(request, row=found),
    }
    return render(request, "console/names/factory.html", context)


@get_or_post
def edit(request: Request, key: int | None = None) -> HttpResponse:
    found = _factory(request, key) if key else None
    if found:
        request.caller.require(Right.CONFIGURE, found.name)
    elif not request.caller.may_somewhere(Right.CONFIGURE):
        raise refusal(request.caller.principal, Right.CONFIGURE, "any name")
    page = {
        **_frame(),
        "title": f"Edit {found.name}" if found else "New connection factory",
        "verb": "Save" if found else "Create",
        "back": url("factory", key) if found else url("factories"),
    }
    return form_page(
        request,
        FactoryForm,
        lambda saved: done(request, f"{saved.name} is saved.", url("factory", saved.pk)),
        page,
        _FOLDED,
        instance=found,
    )


@get_or_post
def delete(request: Request, key: int) -> HttpResponse:
    found = _factory(request, key)
    request.caller.require(Right.CONFIGURE, found.name)
    if request.method == "POST":
        factories.delete(found, request.caller.principal)
        return done(request, f"{found.name} is deleted.", url("factories"))
    reached = reach.of_paths(request.caller, request.caller.catalog.names_of(found))
    consequence = "Its names go with it. Connections that were made from it stay open."
    return ask(
        request,
        f"Delete {found.name}?",
        consequence,
        url("factory", key),
        reach=reached,
        **_frame(),
    )
