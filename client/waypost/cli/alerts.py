"""`waypost alert` and `waypost notifier`."""

from typing import Annotated, Any

import typer

from waypost.cli import output
from waypost.cli.output import Json
from waypost.cli.remote import call
from waypost.errors import IllegalArgument, WaypostError
from waypost.naming.rest import path_of

Match = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Only these destinations' alerts. Repeatable."),
]

alert = typer.Typer(help="List alerts, and silence them.")
notifier = typer.Typer(help="Manage where alerts are sent.")


@alert.command("list")
def list_alerts(
    resolved: Annotated[bool, typer.Option("--resolved", help="The history instead.")] = False,
    team: str | None = None,
    limit: int = 100,
    as_json: Json = False,
) -> None:
    """List the alerts that fire, newest first."""
    rows = call("GET", "alerts", resolved=resolved, team=team, limit=limit)
    columns = ("id", "fired_at", "resolved_at" if resolved else "silenced", "kind", "text")
    output.table(rows, as_json, *columns, empty="None has resolved." if resolved else "None fires.")


@alert.command()
def silence(
    pattern: Annotated[str, typer.Argument(help="A physical name, or such as `billing.>`.")],
    span: Annotated[str, typer.Option("--for", help="Such as 30min or 2d.")] = "1h",
    kind: Annotated[str, typer.Option(help="Only this kind, as `list` shows it.")] = "",
    reason: str = "",
    as_json: Json = False,
) -> None:
    """Keep alerts from being sent for a time. They are still listed."""
    row = call(
        "POST", "silences", {"pattern": pattern, "span": span, "kind": kind, "reason": reason}
    )
    output.report(row, as_json, f"Silence {row['id']} lasts until {output.as_text(row['until'])}.")


@alert.command()
def silences(as_json: Json = False) -> None:
    """List the silences in force."""
    columns = ("id", "pattern", "kind", "until", "actor", "reason")
    output.table(call("GET", "silences"), as_json, *columns, empty="None is in force.")


@alert.command()
def unsilence(id: Annotated[int, typer.Argument(min=1, help="As `silences` shows it.")]) -> None:
    """End a silence."""
    call("DELETE", f"silences/{id}")
    print(f"Ended silence {id}.")


@notifier.command("list")
def list_notifiers(as_json: Json = False) -> None:
    """List the notifiers."""
    rows = call("GET", "notifiers")
    output.table(rows, as_json, "name", "address", "match", empty="There are no notifiers.")


@notifier.command("create")
def create_notifier(name: str, match: Match = None, as_json: Json = False) -> None:
    """Create a notifier. Its URL is asked for, or read from standard input."""
    row = call("POST", "notifiers", {"name": name, "url": _url(), "match": match or []})
    output.report(row, as_json, f"Created notifier {name}, which sends to {row['address']}")


@notifier.command("update")
def update_notifier(
    name: str,
    match: Match = None,
    url: Annotated[bool, typer.Option("--url", help="Ask for a new one.")] = False,
    as_json: Json = False,
) -> None:
    """Replace a notifier's patterns or its URL."""
    body: dict[str, Any] = {"match": match} if match else {}
    row = call("PATCH", f"notifiers/{path_of(name)}", body | ({"url": _url()} if url else {}))
    output.report(row, as_json, f"Updated notifier {name}.")


def _url() -> str:
    if not (url := output.ask_secret("The URL").strip()):
        raise IllegalArgument("Give the URL on standard input.")
    return url


@notifier.command()
def secret(name: str) -> None:
    """Give a webhook a new signing secret, and print it. It cannot be shown again."""
    print(call("POST", f"notifiers/{path_of(name)}/secret")["secret"])


@notifier.command("test")
def test_notifier(name: str) -> None:
    """Send a test, and say how it went."""
    if error := call("POST", f"notifiers/{path_of(name)}/test")["error"]:
        raise WaypostError(f"The test was not delivered. {error}")
    print("The test was delivered.")


@notifier.command("delete")
def delete_notifier(name: str) -> None:
    """Delete a notifier."""
    call("DELETE", f"notifiers/{path_of(name)}")
    print(f"Deleted notifier {name}.")
