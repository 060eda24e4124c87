"""Carrying jobs out, in any process, so that a kill at any moment loses and doubles nothing.

A step's tickets are written to SQL before the step is taken, and every step is safe to repeat.
One runner at a time holds a job, for as long as it keeps saying that it is alive.
"""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import msgspec
from django.db import connection, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from messaging.hosting import background, runtime
from messaging.model.clock import now_ms
from messaging.model.errors import ShardAway
from messaging.model.stored import STEP, Transferred
from messaging.models import Job
from messaging.operations import backlogs
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.observe import search
from messaging.operations.repair import actions, undo_room
from messaging.operations.repair.selections import Selection
from registry import audit
from registry.definitions import Principal
from registry.models.base import new_uid
from waypost import envelope as envelopes
from waypost.errors import ConnectionLost, IllegalState, JMSSecurity, WaypostError

logger = logging.getLogger(__name__)

TASK = "messaging.tasks.run_job"
KEPT = timedelta(days=7)

_PULSE_SECONDS = 1.5
_SILENCE = timedelta(seconds=5)  # after which another runner may take a job over


def begin(job: Job) -> Job:
    """Do a job of one step at once, and hand a longer one on."""
    if job.total <= STEP:
        run(job.pk)
    job.refresh_from_db()
    if job.is_running:
        action = actions.ALL.get(job.action)
        if (action and action.is_urgent) or not background.enqueue(TASK, job.pk):
            threading.Thread(target=_run_alone, args=[job.pk], daemon=True).start()
    return job


def _run_alone(job_id: int) -> None:
    try:
        run(job_id)
    finally:
        connection.close()


def _unattended() -> QuerySet[Job]:
    silent = Q(runner="") | Q(heard_at__lt=timezone.now() - _SILENCE)
    return Job.objects.filter(silent, status=Job.Status.RUNNING)


def abandoned() -> list[int]:
    return list(_unattended().values_list("pk", flat=True))


def forget_old() -> None:
    now = timezone.now()
    Job.objects.filter(created_at__lt=now - KEPT).exclude(status=Job.Status.RUNNING).delete()
    Job.objects.filter(
        created_at__lt=now - timedelta(hours=1), status=Job.Status.PREPARING
    ).delete()


def run(job_id: int) -> None:
    """Work on a job until it ends, unless another runner is."""
    runner = new_uid()
    if not _unattended().filter(pk=job_id).update(runner=runner, heard_at=timezone.now()):
        return
    mine = Job.objects.filter(pk=job_id, runner=runner)
    with _pulse(mine):
        try:
            is_repeat = True  # An earlier runner may have taken the step that it left pending.
            while (job := mine.first()) and job.is_running:
                _advance(job, mine, is_repeat)
                is_repeat = False
        except (ConnectionLost, ShardAway) as error:
            logger.warning("Job %s will go on once storage answers: %s", job_id, error)
        except WaypostError as error:
            if job := mine.first():
                job.changed += _gone(job)
                _fail(job, mine, error)
        finally:
            mine.update(runner="")


@contextmanager
def _pulse(mine: QuerySet[Job]) -> Iterator[None]:
    """A step may wait long for room in a full queue, so a thread of its own says we are alive."""
    ended = threading.Event()

    def beat() -> None:
        try:
            while not ended.wait(_PULSE_SECONDS):
                mine.update(heard_at=timezone.now())
        finally:
            connection.close()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _advance(job: Job, mine: QuerySet[Job], is_repeat: bool) -> None:
    """Take one step, and record it along with the next."""
    caller = Caller.now(job.principal)  # so that a revoked right stops the job
    if not caller.catalog.is_valid(job.principal):
        raise JMSSecurity("The login that started this job has been changed or revoked.")
    backlog = backlogs.by_key(caller, job.backlog)
    if job.action == "import":
        backlog.require(caller, *actions.IMPORT_RIGHTS)
        _send_chunk(job, backlog)
    else:
        action = actions.ALL[job.action]
        backlog.require(caller, *action.rights)
        if job.undo_until and job.undo_until <= timezone.now():
            # Its bin is about to be emptied, so going on would delete for good.
            raise IllegalState("The time to undo this deletion ran out before it could finish.")
        if job.pending or job.action in actions.ON_BINS:
            earlier = _gone(job) if is_repeat else 0
            size = undo_room.size_under_quota(caller, backlog) if job.action == "delete" else 0
            result = runtime.run(lambda admin: action.step(admin, job))
            if size:
                job.size += max(size - undo_room.size_under_quota(caller, backlog), 0)
            done = result if isinstance(result, Transferred) else Transferred(result)
            if isinstance(done.error, ConnectionLost | ShardAway):
                raise done.error
            job.changed, job.pending = job.changed + earlier + done.count, []
            job.left = Counter(job.left) + done.left
            if done.error:
                _fail(job, mine, done.error)
                return
            if job.action in actions.ON_BINS:
                job.examined, job.cursor = job.changed, "" if done.count else None
        job.refresh_from_db(fields=["cancelling"])  # The step may have waited long.
        if job.action in actions.ON_MESSAGES and not job.cancelling:
            _choose(job, backlog)
    job.step += 1
    if job.cursor is None and not job.pending:
        _finish(job, mine, Job.Status.DONE)
    elif job.cancelling:
        _finish(job, mine, Job.Status.CANCELLED)
    else:
        _save(job, mine, step=job.step, cursor=job.cursor, pending=job.pending)


def _choose(job: Job, backlog: Backlog) -> None:
    if job.cursor is None:
        return
    selection = msgspec.json.decode(job.selection, type=Selection)
    job.pending, examined, job.cursor = selection.step(job.lane, job.cursor)
    job.examined += examined
    if job.cursor is None and selection.tickets is None and selection.states != ("held",):
        unread = Counter({"in a damaged segment": search.counts(backlog).unreadable})
        job.left = Counter(job.left) + unread


def _gone(job: Job) -> int:
    """How many of the pending messages have left, by a step whose count was never recorded."""
    if not job.pending or not actions.ON_MESSAGES[job.action].takes_away:
        return 0
    return len(job.pending) - len(search.read(job.lane, job.pending))


def _send_chunk(job: Job, backlog: Backlog) -> None:
    chunk = job.chunks.filter(step=job.step).first()
    if chunk is None:
        job.cursor = None
        return
    read = [envelopes.decode(each) for each in msgspec.msgpack.decode(chunk.envelopes)]
    batch = [envelope for envelope in read if not 0 < envelope.expires_ms <= now_ms()]
    for envelope in batch:  # It may have been renamed since the file was read.
        envelope.destination = backlog.destination
    stamp = f"job {job.uid}", job.step
    runtime.run(lambda admin: admin.repair.put(batch, backlog.definition, job.principal, stamp))
    job.changed, job.examined = job.changed + len(batch), job.examined + len(read)
    job.left = Counter(job.left) + Counter({"that had expired": len(read) - len(batch)})


def _save(job: Job, mine: QuerySet[Job], **fields: Any) -> int:
    return mine.update(
        examined=job.examined, changed=job.changed, size=job.size, left=job.left, **fields
    )


def _fail(job: Job, mine: QuerySet[Job], error: WaypostError) -> None:
    _finish(job, mine, Job.Status.FAILED, error=str(error).replace("\0", ""))


def _finish(job: Job, mine: QuerySet[Job], status: Job.Status, error: str = "") -> None:
    with transaction.atomic():
        if not _save(job, mine, status=status, error=error, pending=[]):
            return
        job.chunks.all().delete()
        if job.action in actions.ON_BINS and status == Job.Status.FAILED:
            # The rest is still in the bin, for someone else to settle.
            deletion = Job.objects.filter(action="delete", bin=job.bin)
            deletion.update(undo_until=F("created_at") + actions.UNDO)
        note(
            job,
            job.principal,
            words_for(job),
            status=status.value,
            messages=job.changed,
            error=error,
        )


def words_for(job: Job) -> str:
    """What the audit log calls it: the words on the button that starts it."""
    if job.action not in ("delete", "erase"):
        return actions.ALL[job.action].verb.lower() if job.action in actions.ALL else job.action
    is_purge = job.selection and msgspec.json.decode(job.selection, type=Selection).is_purge
    return ("purge" if is_purge else "delete messages") + " for good" * (job.action == "erase")


def note(job: Job, by: Principal, action: str, **detail: Any) -> None:
    """Put something about a job in the audit log, under its destination or subscription."""
    definition = Caller.now(job.principal).catalog.by_uid.get(
        backlogs.without_consumed(job.backlog)
    )
    audit.record(
        by,
        action,
        definition,
        kind="subscription",
        name=job.subject,
        uid=job.backlog,
        job=job.pk,
        **detail,
    )
