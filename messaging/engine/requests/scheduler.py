"""ActiveMQ's messages for listing and cancelling what is scheduled (EXT-26)."""

from collections.abc import AsyncIterator

from messaging.engine.routing.routes import addressed_to
from messaging.engine.scheduling.jobs import IsWanted, Jobs, due_ms
from messaging.model import limits
from messaging.model.scheduling import JOB_ID, as_listed
from registry.definitions import Principal, Right
from waypost.envelope import Envelope
from waypost.errors import IllegalArgument
from waypost.model.conversions import convert

_ACTION = "AMQ_SCHEDULER_ACTION"
_START, _END = "ACTION_START_TIME", "ACTION_END_TIME"


class Scheduler:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    async def answer(self, request: Envelope, by: Principal) -> AsyncIterator[list[Envelope]]:
        action, job_id = request.properties.get(_ACTION), request.properties.get(JOB_ID)
        is_due = _within_times(request)
        if action == "BROWSE":
            async for replies in self._browse(request, by, is_due):
                yield replies
        elif action == "REMOVE" and job_id:
            await self._cancel(
                lambda it: it.envelope.id == job_id and self._jobs.may(by, Right.REPAIR, it), by
            )
        elif action == "REMOVEALL":  # Programs mean their own, though ActiveMQ takes everyone's.
            await self._cancel(lambda it: it.envelope.user == by.name and is_due(it), by)
        else:
            raise IllegalArgument(
                f"{_ACTION} must be BROWSE, REMOVEALL, or REMOVE with the property {JOB_ID}."
            )

    async def _browse(
        self, request: Envelope, by: Principal, is_due: IsWanted
    ) -> AsyncIterator[list[Envelope]]:
        if (reply_to := request.reply_to) is None:
            raise IllegalArgument("A request to browse what is scheduled needs a reply-to.")
        listed: set[str] = set()  # A topic's message waits in each subscription.
        for lane in await self._jobs.lanes_in_use(with_delayed=True):
            async for page in self._jobs.waiting(lane):
                heads = {
                    it.envelope.id: it
                    for it in page
                    if it.envelope.id not in listed
                    if is_due(it) and self._jobs.may(by, Right.BROWSE, it)
                }
                listed.update(heads)
                async for found in self._jobs.whole(lane, heads.values()):
                    yield [addressed_to(as_listed(it.envelope), reply_to) for it in found]

    async def _cancel(self, is_wanted: IsWanted, by: Principal) -> None:
        for lane in await self._jobs.lanes_in_use(with_delayed=True):
            await self._jobs.cancel(lane, is_wanted, by)


def _within_times(request: Envelope) -> IsWanted:
    start, end = (request.properties.get(name) for name in (_START, _END))
    start_ms = 0 if start is None else convert(start, "long")
    end_ms = limits.LATEST_TIME_MS if end is None else convert(end, "long")
    return lambda stored: bool(start_ms <= due_ms(stored) <= end_ms)
