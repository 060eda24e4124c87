"""The two kinds of page that change something: a form, and a question."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from django.contrib import messages
from django.forms import BaseForm
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from console.middleware import Request
from registry.forms import ServiceForm

F = TypeVar("F", bound=ServiceForm)

get_or_post = require_http_methods(["GET", "POST"])


def done(request: Request, message: str, url: str) -> HttpResponse:
    messages.success(request, message)
    return HttpResponseRedirect(url)


def form_page(
    request: Request,
    form_class: type[F],
    then: Callable[[Any], HttpResponse],
    page: dict[str, Any],
    folded: Mapping[str, Sequence[str]] | None = None,
    **options: Any,
) -> HttpResponse:
    """Show a form, and once it is accepted answer with `then(its result)`.

    `page` has the title, the verb on the button and the address to go back to. `folded` puts the
    less common fields under headings. `options` go to the form.
    """
    posted = (request.POST, request.FILES) if request.method == "POST" else ()
    form = form_class(*posted, **options)
    if posted and form.submit(request.caller.principal):
        return then(form.result)
    context = {"form": form, **_sections(form, folded or {}), **page}
    template = page.get("template", "console/form.html")
    return render(request, template, context, status=400 if posted else 200)


def _sections(form: BaseForm, folded: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    sections = []
    for heading, names in folded.items():
        if fields := [form[name] for name in names if name in form.fields]:
            sections.append((heading, fields, any(field.errors for field in fields)))
    taken = {name for names in folded.values() for name in names}
    return {"fields": [field for field in form if field.name not in taken], "sections": sections}


def ask(request: Request, title: str, consequence: str, back: str, **page: Any) -> HttpResponse:
    """Ask before something is deleted. The answer is a POST to the same address."""
    context = {"title": title, "consequence": consequence, "back": back, "verb": "Delete"}
    return render(request, "console/question.html", context | page)
