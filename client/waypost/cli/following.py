"""`waypost trace` and `asyncapi`."""

import sys
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from waypost.cli import output, remote
from waypost.cli.output import Json


def trace(
    key: Annotated[
        str,
        typer.Argument(help="A message id, correlation id, group, trace id or traced property."),
    ],
    as_json: Json = False,
) -> None:
    """Show what has happened to a message, and to those that it led to or followed from."""
    found = remote.call("GET", "trace", key=key)
    steps = found["steps"]
    numbers = {each: n for n, each in enumerate(dict.fromkeys(step["id"] for step in steps), 1)}
    rows = steps if as_json else [_row(step, numbers) for step in steps]
    columns = ("at", "message", "event", "where", "who", "took", "detail")
    output.table(rows, as_json, *columns, empty="No message that you may browse has this key.")
    notes = [found["trouble"], "There are more messages than are shown." * found["is_cut"]]
    if found["since_ms"] and not steps:
        since = datetime.fromtimestamp(found["since_ms"] / 1000, UTC)
        notes.append(f"The timeline reaches back to {since:%Y-%m-%d %H:%M:%S} UTC.")
    for note in filter(None, notes):
        print(output.as_text(note), file=sys.stderr)


def _row(step: dict[str, Any], numbers: dict[str, int]) -> dict[str, Any]:
    times = (("waited", step["waited_ms"]), ("handled", step["handled_ms"]))
    details = [step["reason"]]
    if step["event"] == "sent":
        details += [step["id"], step["address"] if step["address"] != step["destination"] else ""]
    details += (f"after {numbers[each]}" for each in step["caused_by"] if each in numbers)
    return {
        "at": f"{datetime.fromisoformat(step['at']):%Y-%m-%d %H:%M:%S.%f}"[:-3] + " UTC",
        "message": numbers[step["id"]],
        "event": step["event"],
        "where": " ".join(filter(None, (step["destination"], step["subscription"]))),
        "who": " at ".join(filter(None, (step["user"], step["peer"]))),
        "took": [f"{what} {ms:,.1f} ms" for what, ms in times if ms is not None],
        "detail": [each for each in details if each],
    }


def asyncapi(
    start: Annotated[
        str | None, typer.Argument(help="Only what leads to and from this destination.")
    ] = None,
    team: Annotated[str | None, typer.Option(help="Only around this team's destinations.")] = None,
) -> None:
    """Print who sends to and consumes from which destinations, as an AsyncAPI 3 document."""
    output.print_json(remote.call("GET", "asyncapi", start=start, team=team))
