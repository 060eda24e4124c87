"""The answers of the message routes, as types that give both the JSON and its schema."""

from typing import Annotated, Any

import msgspec
from drf_spectacular.utils import OpenApiResponse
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
from registry.api.schema import ERROR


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


def _typed_value_schema() -> dict[str, Any]:
    """What `documents.load_value` takes: a plain value, or one wrapped as in `{"short": 7}`."""

    def whole(bits: int) -> dict[str, Any]:
        return {"type": "integer", "minimum": -(2 ** (bits - 1)), "maximum": 2 ** (bits - 1) - 1}

    real = {"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]}
    letter = {"type": "string", "minLength": 1, "maxLength": 1}
    types = {
        "boolean": {"type": "boolean"},
        "byte": whole(8),
        "short": whole(16),
        "int": whole(32),
        "long": whole(64),
        "float": real,
        "double": real,
        "char": {"anyOf": [letter, {"type": "integer", "minimum": 0, "maximum": 0xFFFF}]},
        "string": {"type": "string"},
        "bytes": schema(bytes),
    }
    wrapped = {"type": "object", "properties": types, "additionalProperties": False}
    plain = {"type": ["string", "number", "boolean", "null"]}
    return {"anyOf": [plain, wrapped | {"minProperties": 1, "maxProperties": 1}]}


def message_fields() -> dict[str, Any]:
    """The schema of each field that a message's JSON may have."""
    fields: dict[str, Any] = schema(documents.Document)["properties"]
    fields["properties"]["additionalProperties"] = _typed_value_schema()
    return fields


def _message_schema(*also: str) -> dict[str, Any]:
    """The schema of what `documents.dump` gives, with the fields in `also` added to it."""
    fields = message_fields()
    always = [
        "id", "destination", "timestamp_ms", "persistent", "priority", "expires_ms", "deliver_ms",
        "correlation_id", "reply_to", "type", "user", "properties", "body_type", "content_type",
        "body", *also,
    ]  # fmt: skip
    sometimes = ["body_base64", "foreign_base64", "amqp_base64"]
    sometimes += ["held_by", "held_since_ms", "consumed_ms"] if "state" in also else []
    return {
        "type": "object",
        "description": "A message. `POST send` takes it as it is.",
        "properties": {name: fields[name] for name in always + sometimes},
        "required": always,
    }


REPLY = _message_schema()
LEASED = _message_schema("receipt", "lease_until_ms", "deliveries")
Message = Annotated[
    dict[str, Any], Meta(extra_json_schema=_message_schema("ticket", "state", "deliveries"))
]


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
    consumed = {"consumed_ms": stored.consumed_ms} if stored.consumed_ms else {}
    return documents.dump(stored.envelope) | place | held | consumed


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


def job_responses(*, dry_run: bool = False) -> dict[int, Any]:
    """The schemas of what `job_answer` gives. With `dry_run`, the answer may be a count."""
    job = schema(JobState)
    failed = job | {
        "title": "FailedJob",
        "properties": job["properties"] | ERROR["properties"],
        "required": job["required"] + ERROR["required"],
    }
    ended = OpenApiResponse(job, "The job has ended.")
    if dry_run:
        either = {"oneOf": [job, schema(Counted)]}
        ended = OpenApiResponse(either, "The job has ended; or, for a dry run, the count.")
    return {
        200: ended,
        202: OpenApiResponse(job, "The job is still running."),
        409: OpenApiResponse({"anyOf": [failed, ERROR]}, "The job failed, or could not start."),
    }


def job_answer(job: Job) -> Response:
    """202 while the job runs, and 409 in the form of any error if it has failed."""
    state = msgspec.to_builtins(JobState.of(job))
    if job.status == Job.Status.FAILED:
        told = f"{job.error} {jobs.summary(job)}"
        return Response(state | {"code": "IllegalState", "message": told}, 409)
    return Response(state, 202 if job.is_running else 200)


class Status(Struct, kw_only=True):
    """In a list, the figures of a destination whose shard is away are null."""

    kind: str
    name: str
    paused: bool
    ready: int | None
    held: int | None
    delayed: int | None
    unreadable: int | None
    depth: int | None
    bytes: int | None
    memory_bytes: int | None
    spooled_bytes: int | None
    consumers: int | None
    age_ms: int | None
    sent: int | None
    acknowledged: int | None
    expired: int | None
    dead: int | None
    in_rate: float | None
    out_rate: float | None
    alert: str
    shard: int | None


def status(found: Figures) -> dict[str, Any]:
    backlog = found.backlog
    named: dict[str, Any] = {
        "kind": backlog.kind,
        "name": backlog.name,
        "paused": backlog.definition.paused,
    }
    if found.is_away:
        named |= {"shard": found.shard, "alert": "is on a shard that is away"}
        return dict.fromkeys(Status.__struct_fields__) | named
    return named | {f: getattr(found, f) for f in Status.__struct_fields__ if f not in named}


class GivenUp(Struct):
    deleted: int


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
