"""Acting on many messages: asking first with the count, and the jobs that follow."""

from typing import Any

import msgspec
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe

from console import forms, paging
from console.addresses import changed_query, tab_left, url
from console.middleware import Request
from console.views import frames
from console.views.dialogs import ask, form_page, get_or_post
from messaging.model import limits
from messaging.models import Job
from messaging.operations import backlogs, wording
from messaging.operations.callers import Caller
from messaging.operations.repair import actions, deletions, jobs
from waypost.errors import IllegalArgument, InvalidDestination, JMSSecurity, NamingError

_WAIT_SECONDS = 1.0  # a job that takes longer is watched on a page of its own
_UNDO = wording.duration(limits.UNDO_MS)


def _started(request: Request, job: Job) -> HttpResponse:
    job = jobs.get(request.caller, job.pk, _WAIT_SECONDS)
    if job.status != Job.Status.DONE:
        return HttpResponseRedirect(url("job", job.pk))
    own = url("destination", job.backlog)
    back = tab_left(request, own)
    if not (jobs.can_undo(job) and back.startswith(own)):  # whose page has the button to undo
        messages.success(request, jobs.summary(job))
    is_there = backlogs.exists(Caller.now(request.caller.principal), job.backlog)
    return HttpResponseRedirect(back if is_there else url("home"))


@get_or_post
def act(request: Request, key: str) -> HttpResponse:
    """The query says what to do to which messages. A GET counts them; a POST does it."""
    caller, backlog = request.caller, frames.messages_of(request, key)
    name = request.GET.get("action", "delete")
    selection = frames.selection_of(request)
    if (last := request.POST.get("last", request.GET.get("last", ""))).isdecimal() and len(
        last
    ) < 18:
        selection = msgspec.structs.replace(selection, last_sequence=int(last))
    selection = jobs.authorise(caller, backlog, name, selection)
    action, problem = actions.ON_MESSAGES[name], None
    if request.method == "POST":
        name = "erase" if name == "delete" and "for_good" in request.POST else name
        try:
            to = backlogs.parse(caller, request.POST.get("to", "")) if action.takes_target else None
            started = jobs.start(caller, backlog, name, selection, to)
        except (NamingError, InvalidDestination, IllegalArgument, JMSSecurity) as error:
            problem = error
        else:
            return _started(request, started)

    found = jobs.preview(caller, backlog, name, selection, request.GET.get("cursor", ""))
    progress = {
        "count": paging.whole_number(request, "count") + found.count,
        "searched": paging.whole_number(request, "searched") + found.searched,
        "last": selection.last_sequence,
    }
    is_purge = name == "delete" and selection.is_purge
    verb = "Purge" if is_purge else action.verb
    title = f"Purge {backlog.title}?" if is_purge else f"{verb} from {backlog.title}?"
    context: dict[str, Any] = frames.below(request, backlog, title) | progress
    context |= {
        "name": name,
        "action": action,
        "verb": verb,
        "selection": selection,
        "parts": msgspec.to_builtins(selection.only),
        "total": found.total,
        "held": 0 if name == "release" or selection.tickets else found.held,
        "explanation": actions.ALL[name].explanation,
        "problem": problem,
        "following": found.cursor
        and request.path + changed_query(request, cursor=found.cursor, **progress),
    }
    template = "act_step" if request.htmx else "act"
    return render(
        request, f"console/messages/{template}.html", context, status=400 if problem else 200
    )


@get_or_post
def import_(request: Request, key: str) -> HttpResponse:
    backlog = frames.backlog_of(request, key)
    backlog.require(request.caller, *actions.IMPORT_RIGHTS)
    page = frames.below(request, backlog, f"Import into {backlog.name}") | {
        "lead": "Messages keep their ids, headers and bytes. If a line is wrong, none is sent.",
        "verb": "Import",
    }
    return form_page(
        request,
        forms.ImportForm,
        lambda job: _started(request, job),
        page,
        caller=request.caller,
        backlog=backlog,
    )


@require_safe
def job(request: Request, number: int) -> HttpResponse:
    found = jobs.get(request.caller, number)
    context = {"section": "jobs", "crumbs": [("Jobs", url("jobs"))], "title": f"Job {number}"}
    return render(request, "console/broker/job.html", context | {"job": found})


@require_POST
def cancel(request: Request, number: int) -> HttpResponse:
    jobs.cancel(request.caller, jobs.get(request.caller, number))
    return HttpResponseRedirect(url("job", number))


@require_POST
def undo(request: Request, number: int) -> HttpResponse:
    deletion = jobs.get(request.caller, number)
    return _started(request, jobs.close_bin(request.caller, deletion, "restore"))


@get_or_post
def erase(request: Request, number: int) -> HttpResponse:
    deletion = jobs.get(request.caller, number)
    jobs.require_steering(request.caller, deletion)
    if request.method == "POST":
        return _started(request, jobs.close_bin(request.caller, deletion, "empty"))
    title = f"Delete {wording.counted(deletion.changed)} for good?"
    if deletion.action in deletions.ACTIONS:
        page = {"title": title, "lead": jobs.summary(deletion), "back": url("job", number)}
    else:
        page = frames.below(request, frames.messages_of(request, deletion.backlog), title)
    return ask(
        request, consequence=actions.ALL["empty"].explanation, verb="Delete for good", **page
    )
