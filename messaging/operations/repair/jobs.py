"""Starting, watching, cancelling and undoing jobs. The module `running` carries them out."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec
from django.db.models import Q, QuerySet
from django.utils import timezone

from messaging.engine.admin import new_bin
from messaging.model import limits
from messaging.models import Job
from messaging.operations import backlogs, dead_letters, wording
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.observe import search
from messaging.operations.repair import actions, deletions, running, undo_room
from messaging.operations.repair.selections import Selection
from registry import changes
from registry.definitions import Definition, Right
from waypost.errors import IllegalArgument, IllegalState, NameNotFound, WaypostError

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Preview:
    """One step of counting what an action would touch."""

    count: int
    searched: int
    total: int
    held: int  # in flight, and so left alone
    cursor: str | None


def authorise(caller: Caller, backlog: Backlog, action: str, selection: Selection) -> Selection:
    """The selection as the action would take it, if the caller may."""
    if action not in actions.ON_MESSAGES:
        raise IllegalArgument(f"The action must be one of: {', '.join(actions.ON_MESSAGES)}.")
    able = actions.ON_MESSAGES[action]
    backlog.require(caller, *able.rights)
    if selection.only:  # A count of matches tells what messages hold.
        backlog.require(caller, Right.BROWSE)
    settings = backlog.definition
    if backlog.kind == "topic" and not (settings.retain_count or settings.retain_ms):
        raise IllegalArgument(
            f"The topic {backlog.name} keeps no messages itself. Name one of its subscriptions."
        )
    if action == "replay" and not backlog.is_consumed:
        raise IllegalArgument(
            "Only consumed messages can be replayed. Name them as consumed://QUEUE, once the "
            "queue has the setting keep_consumed_ms."
        )
    states = tuple(state for state in selection.states if state in able.states) or None
    if states is None:
        raise IllegalArgument(f"{able.verb} applies to {' and '.join(able.states)} messages only.")
    if action == "copy" and selection.tickets is None:
        states = states[-1:]  # A delayed message that fell due meanwhile would be met twice.
    only = msgspec.structs.replace(
        selection.only, origin=dead_letters.lane_of(caller.catalog, selection.only.origin)
    )
    return msgspec.structs.replace(selection, states=states, only=only).frozen(backlog.lane)


def preview(
    caller: Caller, backlog: Backlog, action: str, selection: Selection, cursor: str = ""
) -> Preview:
    selection = authorise(caller, backlog, action, selection)
    counts = search.counts(backlog)
    total = len(selection.tickets or ()) or sum(getattr(counts, s) for s in selection.states)
    if selection.is_everything:
        return Preview(total, total, total, counts.held, None)
    matched = searched = 0
    following: str | None = cursor
    deadline = time.monotonic() + search.STEP_SECONDS
    while following is not None and time.monotonic() < deadline:
        chosen, examined, following = selection.step(backlog.lane, following)
        matched, searched = matched + len(chosen), searched + examined
    return Preview(matched, searched, total, counts.held, following)


def count(caller: Caller, backlog: Backlog, action: str, selection: Selection) -> tuple[int, int]:
    """How many messages an action would touch, and how many are in flight."""
    selection = selection.frozen(backlog.lane)
    found = preview(caller, backlog, action, selection)
    total = found.count
    while found.cursor is not None:
        found = preview(caller, backlog, action, selection, found.cursor)
        total += found.count
    return total, found.held


def create(caller: Caller, backlog: Backlog, action: str, **fields: Any) -> Job:
    by = caller.principal
    return Job.objects.create(
        action=action,
        backlog=backlog.key,
        lane=backlog.lane,
        subject=backlog.title.replace("\0", ""),
        actor=by.name,
        actor_id=by.user_id,
        credential=by.credential,
        **fields,
    )


def start(
    caller: Caller, backlog: Backlog, action: str, selection: Selection, to: Backlog | None = None
) -> Job:
    """Act on messages. The job that is returned may have finished already."""
    selection = authorise(caller, backlog, action, selection)
    if actions.ON_MESSAGES[action].takes_target != (to is not None):
        raise IllegalArgument("Moving and copying take a target, and no other action does.")
    if to:
        to.require(caller, Right.SEND)
        if to.subscription or to.is_consumed:
            raise IllegalArgument("The target must be a queue or a topic.")
        if action == "move" and to.key == backlog.key:
            raise IllegalArgument(
                f"The messages are in {backlog.name} already. Name another target."
            )
    if action == "erase" and selection.is_purge:
        for earlier in undoable(backlog):
            close_bin(caller, earlier, "empty")
    counts = search.counts(backlog)
    job = create(
        caller,
        backlog,
        action,
        selection=msgspec.json.encode(selection).decode(),
        total=len(selection.tickets or ()) or sum(getattr(counts, s) for s in selection.states),
        target=str(to.destination) if to else "",
        target_uid=to.key if to else "",
        bin=new_bin(limits.KEPT_DELETED_MS) if action == "delete" else "",
        undo_until=timezone.now() + actions.UNDO if action == "delete" else None,
    )
    # Which parts of the filter were used, but not their text: that may quote a body.
    filtered = sorted(msgspec.to_builtins(selection.only))
    running.note(
        job,
        caller.principal,
        f"start {running.words_for(job)}",
        to=job.target,
        filter=", ".join(filtered),
    )
    return running.begin(job)


def visible(caller: Caller) -> QuerySet[Job]:
    """Newest first: the caller's own, and those on whatever they may see."""
    jobs, known = Job.objects.defer("pending", "selection"), caller.catalog
    if caller.sees_everything and not caller.team:
        return jobs
    seen = {each.key for each in (*backlogs.destinations(caller), *backlogs.subscriptions(caller))}
    used = Job.objects.order_by().values_list("backlog", flat=True).distinct()
    keys = {key for key in used if backlogs.without_consumed(key) in seen}
    gone = Job.objects.filter(action__in=deletions.ACTIONS)
    for key, subject, topic in gone.values_list("backlog", "subject", "target"):
        name = topic or subject  # A subscription goes by its topic.
        as_it_was = Backlog(Definition(key, "queue", name))
        if key not in known.by_uid and as_it_was.is_listed(caller):
            keys.add(key)
    own = Q() if caller.team else Q(actor_id=caller.principal.user_id)
    return jobs.filter(Q(backlog__in=keys) | own)


def get(caller: Caller, job_id: int, wait_s: float = 0) -> Job:
    """A job, once it has ended or `wait_s` have passed."""
    deadline = time.monotonic() + wait_s
    row = visible(caller.unfocused).filter(pk=job_id)
    while job := row.first():
        if not job.is_running or time.monotonic() >= deadline:
            return job
        time.sleep(_POLL_SECONDS)
    raise NameNotFound(f"There is no job {job_id} that you may see.")


def undoable(backlog: Backlog) -> QuerySet[Job]:
    """The deletions of its messages that can still be undone."""
    jobs = Job.objects.filter(backlog=backlog.key, undo_until__gt=timezone.now(), changed__gt=0)
    return jobs.exclude(status=Job.Status.RUNNING).defer("pending", "selection")


def undoable_deletions(caller: Caller) -> QuerySet[Job]:
    """The deletions of whole destinations and subscriptions that can still be undone."""
    return visible(caller).filter(action__in=deletions.ACTIONS, undo_until__gt=timezone.now())


def can_undo(job: Job) -> bool:
    in_time = job.undo_until is not None and job.undo_until > timezone.now()
    return in_time and (job.changed > 0 or job.action in deletions.ACTIONS) and not job.is_running


def require_steering(caller: Caller, job: Job) -> None:
    """Raise unless the caller may cancel or undo a job, and what it acted on is still there."""
    if job.action in deletions.ACTIONS:
        deletions.require_steering(caller, job)
    else:
        backlogs.by_key(caller, job.backlog).require(caller, Right.REPAIR)


def may_steer(caller: Caller, job: Job) -> bool:
    try:
        require_steering(caller, job)
    except WaypostError:
        return False
    return True


def cancel(caller: Caller, job: Job) -> Job:
    """Stop after the present step. What has been done stays done."""
    require_steering(caller, job)
    if job.action in actions.ON_BINS:
        raise IllegalState("This job cannot be cancelled.")
    if Job.objects.filter(pk=job.pk, status=Job.Status.RUNNING).update(cancelling=True):
        running.note(job, caller.principal, f"cancel {running.words_for(job)}")
        running.run(job.pk)  # In case no runner is there to notice.
    return get(caller, job.pk)


def close_bin(caller: Caller, deletion: Job, action: str) -> Job:
    """Settle a deletion: "restore" its messages to their places, or "empty" them for good."""
    if deletion.action in deletions.ACTIONS:
        return _close_deletion(caller, deletion, action)
    backlog = backlogs.by_key(caller, deletion.backlog)
    backlog.require(caller, Right.REPAIR)
    with changes.editing(caller.principal):  # one at a time, so that two do not take the same room
        deletion = Job.objects.get(pk=deletion.pk)
        if not can_undo(deletion):
            raise IllegalState("Nothing of this job is waiting to be restored or deleted for good.")
        if action == "restore":
            undo_room.require(caller, backlog.team(caller.catalog), deletion.size)
        # Whoever comes second, with the opposite wish perhaps, finds nothing left to settle.
        Job.objects.filter(pk=deletion.pk).update(undo_until=None)
        job = create(
            caller, backlog, action, bin=deletion.bin, total=deletion.changed, size=deletion.size
        )
    return running.begin(job)


def _close_deletion(caller: Caller, deletion: Job, action: str) -> Job:
    subject, by, count = deletion.subject, caller.principal, deletion.changed
    if action == "restore":
        subject = deletions.undo(caller, deletion)
    else:
        deletions.erase(caller, deletion)
    return Job.objects.create(
        action=action, backlog=deletion.backlog, lane=deletion.lane, subject=subject,
        actor=by.name, actor_id=by.user_id, credential=by.credential, status=Job.Status.DONE,
        total=count, examined=count, changed=count,
    )  # fmt: skip


def summary(job: Job) -> str:
    """What a job has done so far, and what it has had to leave."""
    count = wording.counted(job.changed)
    if job.action in deletions.ACTIONS:
        held = f" and its {count}" if job.changed else ""
        return f"Deleted the {deletions.kind_of(job)} {job.subject}{held}."
    action = actions.ALL.get(job.action)
    if action is None:
        left = "".join(f" Left out {n:,} {reason}." for reason, n in job.left.items())
        return f"Imported {count} into {job.subject}.{left}"
    verb, _, adverb = action.past.partition(" ")
    words = [verb, count, adverb, "to" if job.action == "restore" else "from", job.subject]
    words += ["to", job.target] if job.target else []
    left = "".join(f" Left {n:,} {reason}." for reason, n in job.left.items())
    if job.status == Job.Status.FAILED and action.takes_away and action.sends:
        left += " The rest stay where they were."
    return " ".join(filter(None, words)) + "." + left
