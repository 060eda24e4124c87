"""The answers of the message routes, as types that give both the JSON and its schema."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from rest_framework.response import Response

from messaging.model.stored import Stored
from messaging.models import Job
from messaging.operations import documents
from messaging.operations.backlogs import Backlog
from messaging.operations.observe import broker
from messaging.operations.observe.diagnosis import Diagnosis
from messaging.operations.observe.figures import Figures
from messaging.operations.repair import jobs

Message = Annotated[dict[str, Any], Meta(description="A message, as `POST send` takes it.")]


def answer(value: object, status: int = 200) -> Response:
    return Response(msgspec.to_builtins(value), status)


def schema(shape: Any) -> dict[str, Any]:
    """The JSON schema of a type, with its parts written out in place."""
    (root,), parts = msgspec.json.schema_components([shape], ref_template="{name}")

    def expand(node: Any) -> Any:
        if isinstance(node, list):
            return [expand(each) for each in node]
        if not isinstance(node, dict):
            return node
        return (
            expand(parts[node["$ref"]])
            if "$ref" in node
            else {k: expand(v) for k, v in node.items()}
        )

    expanded: dict[str, Any] = expand(root)
    return expanded


class Sent(Struct):
    id: str


class SentAll(Struct):
    ids: list[str]


class Lease(Struct):
    lease_until_ms: int


class Page(Struct):
    messages: list[Message]
    cursor: str | None
    searched: int
    total: int


def message(stored: Stored, held_by: str | None = None) -> Message:
    place = {"ticket": stored.ticket, "state": stored.state, "deliveries": stored.deliveries}
    held = {"held_by": held_by, "held_since_ms": stored.held_since_ms} if held_by else {}
    return documents.dump(stored.envelope) | place | held


class Place(Struct):
    """What goes in a route to reach a backlog: `name`, with `kind` in the query."""

    kind: str
    name: str

    @classmethod
    def of(cls, backlog: Backlog) -> "Place":
        return cls(backlog.kind, backlog.key if backlog.subscription else backlog.name)


class Hunted(Struct):
    place: Place | None
    message: Message | None
    cursor: str | None
    searched: int
    total: int


class Counted(Struct):
    count: int
    held: int = 0


class JobState(Struct):
    id: int
    action: str
    subject: str
    user: str
    created_at: str
    status: str
    total: int
    examined: int
    changed: int
    left: Annotated[dict[str, int], Meta(description="How many it left alone, by the reason.")]
    summary: str
    error: str
    undo_until: str | None

    @classmethod
    def of(cls, job: Job) -> "JobState":
        undo_until = msgspec.to_builtins(job.undo_until) if jobs.can_undo(job) else None
        return cls(
            job.pk, job.action, job.subject, job.actor, msgspec.to_builtins(job.created_at),
            job.status, job.total, job.examined, job.changed, job.left, jobs.summary(job),
            job.error, undo_until,
        )  # fmt: skip


def job_answer(job: Job) -> Response:
    """202 while the job runs, and 409 in the form of any error if it has failed."""
    state = msgspec.to_builtins(JobState.of(job))
    if job.status == Job.Status.FAILED:
        told = f"{job.error} {jobs.summary(job)}"
        return Response(state | {"code": "IllegalState", "message": told}, 409)
    return Response(state, 202 if job.is_running else 200)


class Status(Struct, kw_only=True):
    kind: str
    name: str
    paused: bool
    ready: int
    held: int
    delayed: int
    depth: int
    bytes: int
    consumers: int
    age_ms: int
    sent: int
    acknowledged: int
    expired: int
    dead: int
    in_rate: float
    out_rate: float
    alert: str


def status(found: Figures) -> dict[str, Any]:
    backlog = found.backlog
    named = {"kind": backlog.kind, "name": backlog.name, "paused": backlog.definition.paused}
    return named | {f: getattr(found, f) for f in Status.__struct_fields__ if f not in named}


class ConsumerState(Struct):
    connection: str
    user: str
    peer: str
    of: Place | None
    selector: str
    standby: bool
    since_ms: int

    @classmethod
    def of_consumer(cls, each: broker.Consumer) -> "ConsumerState":
        connection, place = each.connection, Place.of(each.backlog) if each.backlog else None
        return cls(
            connection.id, connection.user, connection.peer, place, each.entry.selector,
            each.standby, each.entry.since_ms,
        )  # fmt: skip


class FullStatus(Status, kw_only=True):
    stuck: Diagnosis | None
    deletion_takes: Annotated[int, Meta(description="How many messages would go with it.")]
    readers: list[ConsumerState]


class SubscriptionState(Status, kw_only=True):
    id: str
    topic: str
    selector: str
    durable: bool
    shared: bool
    set_aside: bool


class ConnectionState(Struct):
    id: str
    user: str
    peer: str
    protocol: str
    client_id: str
    node: str
    since_ms: int
    consumers: list[ConsumerState]
