"""All definitions as a file: download them, or see a file's diff and apply it."""

from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from console.addresses import url
from console.middleware import Request
from console.views.dialogs import done, get_or_post
from messaging.operations import wording
from registry import transfer
from registry.addresses import Origin
from registry.api.errors import describe
from waypost.errors import WaypostError


@require_safe
def download(request: Request, format: transfer.Format, file_name: str) -> HttpResponse:
    return HttpResponse(
        transfer.export(request.caller.principal, format, Origin.of(request)),
        content_type="text/plain; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, file_name)},
    )


def _content(request: Request) -> tuple[bytes, transfer.Format]:
    """The file as uploaded or typed. After the diff, the page sends back exactly those bytes."""
    posted = request.POST
    format: transfer.Format = "properties" if posted.get("format") == "properties" else "yaml"
    if "expect" in posted:
        return bytes.fromhex(posted.get("content", "")), format
    if file := request.FILES.get("file"):
        is_properties = str(file.name).lower().endswith(".properties")
        return file.read(transfer.MAX_BYTES + 1), "properties" if is_properties else format
    return posted.get("text", "").encode(), format


@get_or_post
def apply(request: Request) -> HttpResponse:
    request.caller.require_operator()
    context: dict[str, Any] = {
        "section": "definitions",
        "title": "Definitions",
        "lead": "Destinations, factories, names and rights as one file for version control.",
    }
    if request.method == "POST":
        expect = request.POST.get("expect", "")
        prune, force = "prune" in request.POST, "force" in request.POST
        try:
            content, format = _content(request)
            outcome = transfer.apply(
                content, format, request.caller.principal,
                dry_run=not expect, prune=prune, force=force, expect=expect,
            )  # fmt: skip
        except (WaypostError, ValidationError, ValueError) as error:
            context["problem"] = describe(error) if isinstance(error, ValidationError) else error
        else:
            if expect:
                applied = wording.counted(len(outcome.changes), "change")
                return done(request, f"Applied {applied}.", url("definitions"))
            context |= {"outcome": outcome, "content": content.hex(), "format": format}
    status = 400 if "problem" in context else 200
    return render(request, "console/names/definitions.html", context, status=status)
