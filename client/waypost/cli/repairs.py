"""`waypost purge`, `repair`, `messages`, `pause`, `resume` and `job`."""

import enum
import io
import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from waypost.cli import addressing, deleting, output, remote
from waypost.cli.addressing import CorrelationId, MessageId, Selector, Since, Text, Until, Where
from waypost.cli.messages import State, read_file
from waypost.cli.output import Json, Yes
from waypost.errors import IllegalArgument, IllegalState, NameNotFound
from waypost.model.files import read_lines
from waypost.model.repairs import RepairAction

_PART_BYTES = 32 * 1024 * 1024  # well within what the server takes in one request

messages = typer.Typer(help="Export and import messages, and edit one.")
job = typer.Typer(help="Watch, cancel and undo bulk operations.")

JobId = Annotated[int, typer.Argument(metavar="JOB")]
ChosenState = Annotated[State | None, typer.Option(help="By default ready and delayed.")]


# The command line spells them with hyphens.
Action = enum.StrEnum("Action", {each.name: each.replace("_", "-") for each in RepairAction})  # type: ignore[misc]


def _await(state: dict[str, Any]) -> dict[str, Any]:
    while state["status"] in ("preparing", "running"):
        if sys.stderr.isatty():
            print(
                f"Job {state['id']}: {state['examined']:,} of {state['total']:,}",
                end="\r",
                file=sys.stderr,
            )
        state = remote.call("GET", f"jobs/{state['id']}", wait=1)
    if state["status"] == "failed":
        raise IllegalState(f"{state['error']} {state['summary']}")
    return state


def _finish(state: dict[str, Any], as_json: bool) -> None:
    state = _await(state)
    sentence = ("Cancelled. " if state["status"] == "cancelled" else "") + output.as_text(
        state["summary"]
    )
    if state["undo_until"]:
        sentence += "\n" + deleting.undo_hint(state, "them")
    output.report(state, as_json, sentence)


def repair(
    action: Action,
    name: Where,
    to: Annotated[str | None, typer.Option(help="For move and copy: the target.")] = None,
    selector: Selector = None,
    text: Text = None,
    message_id: MessageId = None,
    correlation_id: CorrelationId = None,
    cause: Annotated[str | None, typer.Option(help="As `waypost causes` prints it.")] = None,
    origin: Annotated[str | None, typer.Option(help="As `waypost causes` prints it.")] = None,
    state: ChosenState = None,
    since: Since = None,
    until: Until = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Act on all the messages that match. It asks first, with the count, and returns when done.

    `delete` can be undone for a time; `erase` deletes for good. `retry` sends each dead letter
    back to where it failed. `release` takes messages in flight from their consumers. `replay`
    sends the messages of consumed://QUEUE to that queue again.
    """
    options = addressing.given(
        action=action.replace("-", "_"),
        to=to,
        selector=selector,
        text=text,
        id=message_id,
        correlation_id=correlation_id,
        cause=cause,
        origin=origin,
        state=state,
        since_ms=addressing.epoch_ms(since),
        until_ms=addressing.epoch_ms(until),
    )
    if not yes:
        count = addressing.slow_call("repair", name, dry_run=True, **options)["count"]
        counted = f"{count:,} message{'' if count == 1 else 's'}"
        output.confirm(f"{action.capitalize()} {counted} in {name}?", yes)
    _finish(addressing.slow_call("repair", name, wait=0, **options), as_json)


def purge(
    name: Where,
    selector: Selector = None,
    for_good: Annotated[
        bool, typer.Option("--for-good", help="Free the memory now, with no undo.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Delete the ready and delayed messages, and return when done. Those in flight stay."""
    action = Action(RepairAction.ERASE if for_good else RepairAction.DELETE)
    repair(action, name, selector=selector, yes=yes, as_json=as_json)


def causes(name: Where, as_json: Json = False) -> None:
    """Group a dead-letter queue's messages by where and why they failed."""
    rows = addressing.call("GET", "causes", name)["causes"]
    output.table(rows, as_json, "count", "origin", "cause", empty="No dead letters.")


def pause(name: Where) -> None:
    """Deliver nothing until resumed. Sends are still accepted."""
    addressing.call("POST", "pause", name)
    print(f"Paused {name}.")


def resume(name: Where) -> None:
    """Deliver again after a pause."""
    addressing.call("POST", "resume", name)
    print(f"Resumed {name}.")


@messages.command()
def export(
    name: Where,
    file: Annotated[Path, typer.Argument(help="Standard output, if left out.")] = Path("-"),
    selector: Selector = None,
    text: Text = None,
    state: Annotated[State | None, typer.Option(help="By default all of them.")] = None,
) -> None:
    """Write the messages as JSON Lines, those in flight too, and take none."""
    lines = addressing.stream("export-messages", name, selector=selector, text=text, state=state)
    first = next(lines, None)  # A refusal comes before the file is touched.
    try:
        with nullcontext(sys.stdout.buffer) if str(file) == "-" else file.open("wb") as out:
            out.write(first + b"\n" if first else b"")
            out.writelines(line + b"\n" for line in lines)
    except OSError as error:
        raise IllegalArgument(f"Cannot write {file}: {error.strerror}.") from None


def _parts(content: bytes) -> Iterator[tuple[int, bytes]]:
    """A file in pieces of whole lines, in UTF-8, each with the number of its first."""
    first, part = 1, bytearray()
    for number, line in read_lines(io.BytesIO(content)):
        part += line.encode()
        if len(part) >= _PART_BYTES:
            yield first, bytes(part)
            first, part = number + 1, bytearray()
    if part:
        yield first, bytes(part)


@messages.command("import")
def import_(
    name: Where,
    file: Annotated[Path, typer.Argument(help="An export; - is standard input.")],
    as_json: Json = False,
) -> None:
    """Send the messages of an export, unchanged. A bad line is named, and nothing is sent."""
    parts = list(_parts(read_file(file)))
    if len(parts) > 1:
        for line, part in parts:
            addressing.slow_call("import-messages", name, part, first_line=line, dry_run=True)
    done = [
        _await(addressing.slow_call("import-messages", name, part, first_line=line))
        for line, part in parts
    ]
    count = sum(state["changed"] for state in done)
    left = sum((Counter(state["left"]) for state in done), Counter[str]())
    told = "".join(f" Left out {number:,} {reason}." for reason, number in left.items())
    output.report(done, as_json, f"Imported {count:,} message{'' if count == 1 else 's'}.{told}")


@messages.command()
def resend(
    name: Where,
    message_id: Annotated[str, typer.Argument(metavar="ID")],
    changes: Annotated[str, typer.Argument(help='JSON, such as {"body": "new"}.')] = "{}",
    to: Annotated[
        str, typer.Option(help="By default where it is, or where a dead letter failed.")
    ] = "",
    keep: Annotated[bool, typer.Option("--keep", help="Leave the original in place.")] = False,
    as_json: Json = False,
) -> None:
    """Send an edited copy of a ready message in its place."""
    try:
        fields = json.loads(changes)
    except ValueError as error:
        raise IllegalArgument(f"The changes are not JSON: {error}.") from None
    page: dict[str, Any] = {"cursor": "", "messages": []}
    while not page["messages"]:
        if page["cursor"] is None:
            raise NameNotFound(f"No ready message in {name} has the id {message_id}.")
        page = addressing.call("GET", "browse", name, id=message_id, cursor=page["cursor"], limit=1)
    body = {"ticket": page["messages"][0]["ticket"], "changes": fields, "to": to, "keep": keep}
    answer = addressing.call("POST", "resend", name, body)
    output.report(answer, as_json, f"Sent {answer['id']}.")


@job.command("list")
def list_jobs(as_json: Json = False) -> None:
    """The latest jobs, newest first."""
    columns = ("id", "created_at", "user", "status", "summary", "undo_until")
    output.table(remote.call("GET", "jobs"), as_json, *columns, empty="No jobs.")


@job.command()
def wait(job_id: JobId, as_json: Json = False) -> None:
    """Return when a job has ended."""
    _finish(remote.call("GET", f"jobs/{job_id}"), as_json)


@job.command()
def cancel(job_id: JobId, as_json: Json = False) -> None:
    """Stop a job. What it has done stays done."""
    _finish(remote.call("POST", f"jobs/{job_id}/cancel"), as_json)


@job.command()
def undo(job_id: JobId, as_json: Json = False) -> None:
    """Bring back purged or deleted messages, or a deleted destination or subscription."""
    _finish(remote.call("POST", f"jobs/{job_id}/undo"), as_json)


@job.command()
def erase(job_id: JobId, yes: Yes = False, as_json: Json = False) -> None:
    """Delete the messages of a purge or a deletion for good, and free their memory."""
    output.confirm(f"Give up the chance to undo job {job_id}?", yes)
    _finish(remote.call("POST", f"jobs/{job_id}/erase"), as_json)
