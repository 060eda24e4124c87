"""The two kinds of page that change something: a form, and a question."""

from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

from django.contrib import messages
from django.forms import BaseForm
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_http_methods

from console import once
from console.addresses import url
from console.middleware import Request
from messaging.operations.observe.reach import Reach
from registry import changes
from registry.forms.base import ServiceForm

F = TypeVar("F", bound=ServiceForm)

get_or_post = require_http_methods(["GET", "POST"])


def done(request: Request, message: str, address: str) -> HttpResponse:
    messages.success(request, message)
    return HttpResponseRedirect(address)


def form_page(
    request: Request,
    form_class: type[F],
    then: Callable[[Any], HttpResponse],
    page: dict[str, Any],
    folded: Mapping[str, Sequence[str]] | None = None,
    review: Callable[[F], Reach | None] | None = None,
    suggest: Mapping[str, str] | None = None,
    **options: Any,
) -> HttpResponse:
    """Show a form, and once it is accepted answer with `then(its result)`.

    `page` has the title, the verb on the button and the address to go back to. `folded` puts the
    less common fields under headings. `review` gives what a valid form would reach, which is shown
    first. `suggest` says what to offer in a field as it is typed. `options` go to the form.
    """
    by, row = request.caller.principal, options.get("instance")
    posted = (request.POST, request.FILES) if request.method == "POST" else ()
    # Under the lock, so that nothing changes between reading the row and saving it.
    with changes.editing(by) if posted and row else nullcontext():
        if posted and row:
            options["instance"] = get_object_or_404(type(row), pk=row.pk)
        form = form_class(*posted, **options)
        reach = review(form) if review and form.is_valid() else None
        is_reviewed = not reach or request.POST.get("reviewed") == _subject(form)
        is_done = bool(posted) and is_reviewed and form.submit(by)
    if is_done:
        return then(form.result)
    for name, what in (suggest or {}).items():
        form.fields[name].widget.attrs |= {
            "data-suggest": url("suggest", of=what),
            "autocomplete": "off",
        }
    context = {"form": form, **_sections(form, folded or {}, page.get("filled", ())), **page}
    if reach:
        context |= {"reach": reach, "reviewed": _subject(form), "must_review": not is_reviewed}
    return render(request, "console/form.html", context, status=400 if form.errors else 200)


def _subject(form: BaseForm) -> str:
    return str(form.data.get("name", "")).strip()


def show_once(request: Request, secret: str, page: dict[str, Any]) -> HttpResponse:
    """Sending the form again leads back, and makes no second secret."""
    response = render(request, "console/access/secret.html", page | {"secret": secret})
    response[once.LANDING] = page["back"]
    return response


def _sections(
    form: BaseForm, folded: Mapping[str, Sequence[str]], filled: Container[str]
) -> dict[str, Any]:
    """A section is open if a field in it is wrong, or is among those that are `filled`."""
    sections = []
    for heading, names in folded.items():
        if fields := [form[name] for name in names if name in form.fields]:
            sections.append((heading, fields, any(f.errors or f.name in filled for f in fields)))
    taken = {name for names in folded.values() for name in names}
    return {"fields": [field for field in form if field.name not in taken], "sections": sections}


def ask(request: Request, title: str, consequence: str, back: str, **page: Any) -> HttpResponse:
    """Ask before something is deleted, with any `reach`. The answer is a POST here."""
    context = {"title": title, "consequence": consequence, "back": back, "verb": "Delete"}
    return render(request, "console/question.html", context | page)
