"""The audit log, and its filter wherever a part of it is shown."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from console import paging
from console.middleware import Request
from registry import audit
from registry.models import AuditEntry


class _Days(forms.Form):
    since = forms.DateField(required=False)
    until = forms.DateField(required=False)


def filtered_log(request: Request, entries: QuerySet[AuditEntry]) -> dict[str, Any]:
    days = _Days(request.GET)
    problem = "" if days.is_valid() else "Give a day as 2026-03-02."
    found = audit.matching(entries, request.GET.get("q", ""), **days.cleaned_data)
    return {"audit": paging.page_of(found, request), "filters": True, "problem": problem}


@require_safe
def log(request: Request) -> HttpResponse:
    request.caller.require_operator()
    context = {
        "section": "audit",
        "title": "Audit log",
        "lead": "Every administrative act, however it was made.",
        **filtered_log(request, AuditEntry.objects.all()),
    }
    return render(request, "console/access/log.html", context)
