"""The parts of pages that stay current. One function and one template serve the first render
and every update, and each checks the caller's rights anew.
"""

from collections.abc import Callable
from typing import Any

from django.core import signing
from django.template.loader import render_to_string

from console import charts, flow_map, paging
from console.addresses import url
from messaging.model.clock import now_ms
from messaging.model.entries import ConnectionEntry
from messaging.models import Alert, Job, Reading
from messaging.operations import backlogs, schedules, wording
from messaging.operations.alerts import viewing
from messaging.operations.callers import Caller
from messaging.operations.flows import views
from messaging.operations.observe import bridges, broker, diagnosis, figures, series, usage
from messaging.operations.observe.figures import BROKER, Order
from messaging.operations.repair import jobs
from messaging.operations.tracing.latest import latest_sent
from registry.definitions import Right
from waypost.errors import JMSSecurity

Context = dict[str, Any]

_SALT = "console.panels"
_MOST_JOBS = 3
_READ_AFRESH = (Alert.Kind.DEPTH, Alert.Kind.AGE, Alert.Kind.SET_ASIDE)
_UNWATCHED_MS = 60_000


def destinations(
    caller: Caller, page: int, text: str, kind: str, order: Order, query: str
) -> Context:
    listed = paging.numbered(figures.listed(caller, text, kind, order), page)
    return {
        "page": listed,
        "rows": figures.read(listed.rows, at_once=True),
        "order": order,
        "query": query,
        "is_filtered": bool(text or kind or page > 1),
        "may_create": caller.may_somewhere(Right.CREATE),
    }


def alerts(caller: Caller) -> Context:
    found = figures.read(figures.alerting(caller), at_once=True)
    others = (each for each in viewing.alerts(caller, team=caller.team) if not each.silence)
    rest = (each for each in others if each.alert.kind not in _READ_AFRESH)
    return {
        "alerts": [each for each in found if each.alert],
        # The newest stands for them all, so that the destinations stay in view.
        "newest": next(rest, None),
        "has_more": next(rest, None) is not None,
    }


def firing(caller: Caller, page: int, query: str) -> Context:
    listed = paging.numbered(viewing.alerts(caller, team=caller.team), page)
    rows = []
    for each in listed.rows:
        pattern, kind = viewing.pattern_for(caller, each), each.alert.kind
        may = viewing.may_silence(caller, pattern, kind) and not each.silence
        rows.append((each, url("silence", pattern=pattern, kind=kind) if may else ""))
    sampled_ms = Reading.objects.filter(key=BROKER).values_list("at_ms", flat=True).first() or 0
    return {
        "page": listed,
        "rows": rows,
        "query": query,
        "is_unwatched": sampled_ms and now_ms() - sampled_ms > _UNWATCHED_MS,
    }


def quotas(caller: Caller, team: int) -> Context:
    seen = caller.focused_on(team).team
    return {"uses": usage.of_teams(caller.catalog, [seen] if seen else [])}


def pausing(caller: Caller, key: str) -> Context:
    return {"backlog": backlogs.by_key(caller, key)}


def deletions(caller: Caller, action: str = "") -> Context:
    undoable = jobs.undoable_deletions(caller)
    latest = (undoable.filter(action=action) if action else undoable)[:_MOST_JOBS]
    return {"deletions": [each for each in latest if jobs.may_steer(caller, each)]}


def graphs(caller: Caller, key: str, span: str) -> Context:
    if key != BROKER:
        backlogs.by_key(caller, key)
    elif not caller.sees_everything:
        raise JMSSecurity("The whole broker's figures take a right on every name.")
    found, span_ms = series.read(key, span), series.SPANS[span][0]
    ages = {"": found.age_ms}
    times = {"Waiting time": found.waiting_ms, "Handling time": found.handling_ms}
    return {
        "charts": [
            charts.draw("Depth", {"": found.depth}, span_ms),
            charts.draw("Per second", {"in": found.in_rate, "out": found.out_rate}, span_ms),
            charts.draw("Oldest message", ages, span_ms, wording.duration, charts.round_duration),
            *(
                charts.draw(title, lines, span_ms, wording.brief, charts.round_brief)
                for title, lines in times.items()
                if key != BROKER
            ),
        ],
        "compact": key == BROKER,
    }


def flows(caller: Caller, start: str) -> Context:
    drawing = views.drawing(caller, backlogs.by_key(caller, start) if start else None)
    return {
        "picture": flow_map.draw(drawing, start),
        "start": start,
        "left_out": drawing.left_out,
    }


def latest(caller: Caller) -> Context:
    return {"rows": latest_sent(caller)}


def status(caller: Caller, key: str, tab: str) -> Context:
    backlog = backlogs.by_key(caller, key).owner
    keeps = backlog.definition.keep_consumed_ms and backlog.kind == "queue"
    dead_letters = backlogs.dead_letters_of(caller, backlog)
    found, *dead = figures.read([backlog, *filter(None, [dead_letters])], at_once=True)
    running = Job.objects.defer("pending", "selection").filter(
        backlog=key, status=Job.Status.RUNNING
    )
    is_own = dead and not (backlog.subscription or backlog.definition.dead_letter_queue)
    return {
        "backlog": backlog,
        "figures": found,
        "dead": dead[0].ready if is_own else None,
        "dead_letters": dead[0].ready if dead else found.ready,
        "consumed": figures.measure([backlog.consumed], at_once=True)[0].ready if keeps else None,
        "stuck": diagnosis.diagnose(caller, found),
        "running": running[:_MOST_JOBS],
        "undoable": jobs.undoable(backlog if key == backlog.key else backlog.consumed)[:_MOST_JOBS],
        "can": backlog.rights(caller),
        "tab": tab,
    }


def subscriptions(caller: Caller, page: int, query: str, topic: str = "") -> Context:
    definition = backlogs.by_key(caller, topic).definition if topic else None
    listed = paging.numbered(backlogs.subscriptions(caller, definition), page)
    return {"page": listed, "rows": figures.read(listed.rows, at_once=True), "query": query}


def consumers(caller: Caller, page: int, query: str, key: str) -> Context:
    listed = paging.numbered(broker.consumers(backlogs.by_key(caller, key)), page)
    return {"page": listed, "query": query, "key": key, "is_operator": caller.is_operator}


def connections(caller: Caller, page: int, query: str, text: str) -> Context:
    def words(entry: ConnectionEntry, readers: list[broker.Consumer]) -> str:
        consumed = (f"{r.backlog.name} {r.backlog.definition.name}" for r in readers if r.backlog)
        return " ".join((entry.user, entry.peer, entry.client_id, entry.protocol, *consumed))

    every = broker.connections(caller)
    wanted = (each for each in every if text.casefold() in words(*each).casefold())
    return {
        "page": paging.numbered(wanted, page),
        "query": query,
        "is_operator": caller.is_operator,
    }


def health(caller: Caller) -> Context:
    found = broker.health(caller)
    left = found.storage.seconds_left
    time_left = None if left is None else wording.duration(left * 1000)
    return {"health": found, "time_left": time_left, "is_operator": caller.is_operator}


def bridge_list(caller: Caller, page: int, query: str) -> Context:
    return {"page": paging.numbered(bridges.states(caller), page), "query": query}


def schedule_list(caller: Caller, number: int) -> Context:
    listed = paging.numbered(caller.catalog.schedules, number, "defined")
    return {"page": listed, "rows": schedules.defined(caller, listed.rows), "query": ""}


def repeating(caller: Caller, page: int, query: str) -> Context:
    found = schedules.repeating(caller, page * paging.SIZE + 1)
    return {"page": paging.numbered(found, page), "query": query}


def job_list(caller: Caller, page: int, query: str) -> Context:
    return {"page": paging.numbered(jobs.visible(caller), page), "query": query}


def job(caller: Caller, number: int) -> Context:
    found = jobs.get(caller, number)
    return {
        "job": found,
        "can_undo": jobs.can_undo(found),
        "may_repair": jobs.may_steer(caller, found),
        "is_there": backlogs.exists(caller, found.backlog),
    }


_PANELS: dict[str, Callable[..., Context]] = {
    "alerts": alerts,
    "bridge_list": bridge_list,
    "connections": connections,
    "consumers": consumers,
    "deletions": deletions,
    "destinations": destinations,
    "firing": firing,
    "flows": flows,
    "graphs": graphs,
    "health": health,
    "job": job,
    "job_list": job_list,
    "latest": latest,
    "pausing": pausing,
    "quotas": quotas,
    "repeating": repeating,
    "schedule_list": schedule_list,
    "status": status,
    "subscriptions": subscriptions,
}


def render(caller: Caller, name: str, arguments: Context) -> str:
    broker.require_storage()
    return render_to_string(f"console/panels/{name}.html", _PANELS[name](caller, **arguments))


def sign(name: str, arguments: Context) -> str:
    """What a page sends back to ask for updates. Signed, so that it needs no other checking."""
    return signing.Signer(salt=_SALT).sign_object([name, arguments])


def unsign(text: str) -> tuple[str, Context]:
    name, arguments = signing.Signer(salt=_SALT).unsign_object(text)
    return name, arguments
