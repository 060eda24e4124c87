"""REST: purge, repair, import, pause, and the jobs that do the long work."""

import io
from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from messaging.api import inputs, outputs
from messaging.api.outputs import JobState, answer, job_answer, schema
from messaging.api.views import JSON_LINES, MessagingView
from messaging.models import Job
from messaging.operations import backlogs, documents
from messaging.operations.exchange import files, sending
from messaging.operations.observe import search
from messaging.operations.repair import actions, jobs
from registry import destinations
from waypost.errors import IllegalArgument

_tagged = extend_schema(tags=["repair"])
_JOB = outputs.job_responses()
_JOB_OR_COUNT = outputs.job_responses(dry_run=True)
_MOST_JOBS = 100


class _Starter(MessagingView):
    def start(self, name: str, action: str, options: dict[str, Any]) -> Response:
        caller, backlog = self.caller, self.backlog(name, options)
        selection = inputs.selection_of(options, actions.ON_MESSAGES[action].states)
        if options["dry_run"]:
            return answer(outputs.Counted(*jobs.count(caller, backlog, action, selection)))
        to = backlogs.parse(caller, options["to"]) if options.get("to") else None
        return self.awaited(jobs.start(caller, backlog, action, selection, to), options)

    def awaited(self, job: Job, options: dict[str, Any]) -> Response:
        return job_answer(jobs.get(self.caller, job.pk, options["wait"]))


@_tagged
class PurgeView(_Starter):
    @extend_schema(parameters=[inputs.Purge], request=inputs.Purge, responses=_JOB_OR_COUNT)
    def post(self, request: Request, name: str) -> Response:
        """Delete the ready and delayed messages, or those that match. Those in flight stay."""
        options = self.options_of(inputs.Purge)
        return self.start(name, "erase" if options["for_good"] else "delete", options)


@_tagged
class RepairView(_Starter):
    @extend_schema(request=inputs.Repair, responses=_JOB_OR_COUNT)
    def post(self, request: Request, name: str) -> Response:
        """Delete, move, copy, retry, replay, release or bring forward the chosen messages."""
        options = self.options_of(inputs.Repair)
        return self.start(name, options["action"], options)


@_tagged
class ImportView(_Starter):
    @extend_schema(
        parameters=[inputs.Import],
        request={JSON_LINES: OpenApiTypes.BINARY},
        responses=_JOB_OR_COUNT,
    )
    def post(self, request: Request, name: str) -> Response:
        """Send the messages of an export, unchanged. A bad line is named, and nothing is sent."""
        options = self.query(inputs.Import)
        given = (
            self.caller,
            self.backlog(name, options),
            io.BytesIO(request.body),
            options["first_line"],
        )
        if options["dry_run"]:
            return answer(outputs.Counted(files.check(*given)))
        return self.awaited(files.start_import(*given), options)


@_tagged
class ResendView(MessagingView):
    @extend_schema(request=inputs.Resend, responses={201: schema(outputs.Sent)})
    def post(self, request: Request, name: str) -> Response:
        """Send an edited copy of a message in its place. What is not changed keeps its bytes."""
        caller, options = self.caller, self.options_of(inputs.Resend)
        backlog = self.backlog(name, options)
        stored = search.one(caller, backlog, options["ticket"], whole=True)
        edited = documents.edit(stored.envelope, options["changes"])
        to = backlogs.parse(caller, options["to"]) if options["to"] else None
        sending.resend(caller, backlog, stored, edited, to, keep=options["keep"])
        return answer(outputs.Sent(edited.id), 201)


@_tagged
class PauseView(MessagingView):
    paused = True

    @extend_schema(parameters=[inputs.Address], request=inputs.Address, responses={204: None})
    def post(self, request: Request, name: str) -> Response:
        """A paused destination accepts sends, and delivers nothing until it is resumed."""
        backlog = self.backlog(name, self.options_of(inputs.Address))
        if backlog.subscription:
            raise IllegalArgument("A subscription is paused and resumed with its topic.")
        if backlog.is_consumed:
            raise IllegalArgument("Consumed messages are not delivered. Name the queue itself.")
        destinations.set_paused(backlog.definition, self.paused, self.caller.principal)
        return Response(status=204)


@_tagged
class JobsView(MessagingView):
    @extend_schema(operation_id="jobs_list", responses={200: schema(list[JobState])})
    def get(self, request: Request) -> Response:
        """The latest jobs, newest first."""
        return answer([JobState.of(job) for job in jobs.visible(self.caller)[:_MOST_JOBS]])


@_tagged
class JobView(MessagingView):
    @extend_schema(parameters=[inputs.Wait], responses={200: schema(JobState)})
    def get(self, request: Request, job: int) -> Response:
        """A job's progress."""
        return answer(JobState.of(jobs.get(self.caller, job, self.query(inputs.Wait)["wait"])))


@_tagged
class CancelView(_Starter):
    @extend_schema(parameters=[inputs.Wait], request=inputs.Wait, responses=_JOB)
    def post(self, request: Request, job: int) -> Response:
        """Stop a job after its present step. What it has done stays done."""
        options = self.options_of(inputs.Wait)
        return self.awaited(jobs.cancel(self.caller, jobs.get(self.caller, job)), options)


@_tagged
class BinView(_Starter):
    closing = "restore"

    @extend_schema(parameters=[inputs.Wait], request=inputs.Wait, responses=_JOB)
    def post(self, request: Request, job: int) -> Response:
        """`undo` puts a deletion's messages back in their places; `erase` frees their memory."""
        options, deletion = self.options_of(inputs.Wait), jobs.get(self.caller, job)
        return self.awaited(jobs.close_bin(self.caller, deletion, self.closing), options)
