"""All definitions as a file: download them, or see a file's diff and apply it."""

from itertools import zip_longest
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
from registry.catalog import refusal
from registry.definitions import Right
from waypost.errors import IllegalArgument, WaypostError


@require_safe
def download(request: Request, format: transfer.ExportFormat, file_name: str) -> HttpResponse:
    team = request.caller.team.name if request.caller.team and format == "yaml" else ""
    return HttpResponse(
        transfer.export(request.caller.principal, format, Origin.of(request), team),
        content_type="text/plain; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, file_name)},
    )


def _format(given: list[str], default: transfer.Format) -> transfer.Format:
    """An activemq.xml may come with .properties files."""
    return "xml" if "xml" in given else "properties" if "properties" in given else default


def _files(request: Request) -> tuple[list[tuple[str, bytes]], transfer.Format]:
    """As uploaded or typed. After the diff, the page sends back exactly those bytes."""
    posted = request.POST
    format = _format([posted.get("format", "")], "yaml")
    if "expect" in posted:
        sent_back = zip_longest(
            posted.getlist("file_name"), posted.getlist("content"), fillvalue=""
        )
        return [(name, bytes.fromhex(content)) for name, content in sent_back], format
    if uploaded := request.FILES.getlist("file"):
        files = [(str(file.name), file.read(transfer.MAX_BYTES + 1)) for file in uploaded]
        return files, _format([name.lower().rpartition(".")[2] for name, _ in files], format)
    return [("", posted.get("text", "").encode())], format


def _variables(text: str) -> dict[str, str] | None:
    lines = [line.strip().partition("=") for line in text.splitlines() if line.strip()]
    if not all(equals for _, equals, _ in lines):
        raise IllegalArgument("Give each variable on a line of its own, as NAME=value.")
    return {name.strip(): value.strip() for name, _, value in lines} or None


@get_or_post
def apply(request: Request) -> HttpResponse:
    caller, posted = request.caller, request.POST
    if not caller.may_somewhere(Right.CONFIGURE):
        raise refusal(caller.principal, Right.CONFIGURE, "any name")
    context: dict[str, Any] = {
        "section": "definitions",
        "title": "Definitions",
        "lead": "Destinations, policies, names, teams and rights as files for version control.",
    }
    if request.method == "POST":
        expect = posted.get("expect", "")
        try:
            files, format = _files(request)
            # If anything is wrong, the form comes back with the text in it.
            if len(files) == 1 and len(files[0][1]) <= transfer.MAX_BYTES:
                context |= {"text": files[0][1].decode("utf-8-sig", "replace"), "format": format}
            outcome = transfer.apply(
                files, format, caller.principal, variables=_variables(posted.get("variables", "")),
                dry_run=not expect, prune="prune" in posted, force="force" in posted, expect=expect,
                team=caller.team.name if caller.team else "",
            )  # fmt: skip
        except (WaypostError, ValidationError, ValueError) as error:
            context["problem"] = describe(error) if isinstance(error, ValidationError) else error
        else:
            if expect:
                applied = wording.counted(len(outcome.changes), "change")
                return done(request, f"Applied {applied}.", url("definitions"))
            sent_back = [(name, content.hex()) for name, content in files]
            context |= {"outcome": outcome, "files": sent_back, "format": format}
    status = 400 if "problem" in context else 200
    return render(request, "console/names/definitions.html", context, status=status)
