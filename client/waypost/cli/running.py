"""`waypost bridge` and `waypost schedule`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from waypost.cli import output
from waypost.cli.messages import read_file
from waypost.cli.objects import Settings, body_of
from waypost.cli.output import Json
from waypost.cli.remote import call
from waypost.errors import IllegalArgument
from waypost.naming.rest import path_of

Password = Annotated[
    bool, typer.Option("--password", help="Ask for it, or read it from standard input.")
]
Certificate = Annotated[Path | None, typer.Option(help="For ssl://, a PEM file of those to trust.")]
Properties = Annotated[
    list[str] | None,
    typer.Option("--property", metavar="NAME=TEXT", help="Of each message. Repeatable."),
]
Which = Annotated[str, typer.Argument(help="A schedule's name, or a repeating message's ID:….")]

bridge = typer.Typer(help="Move messages from or to ActiveMQ, Artemis or another Waypost.")
schedule = typer.Typer(help="Manage what is sent by the clock.")


@bridge.command("list")
def list_bridges(as_json: Json = False) -> None:
    """List the bridges, and how each is doing."""
    states = {row["name"]: row for row in call("GET", "bridge-states")}
    rows = [row | states.get(row["name"], {}) for row in call("GET", "bridges")]
    columns = ("name", "direction", "from", "url", "state", "moved", "rate", "error")
    output.table(rows, as_json, *columns, empty="There are no bridges.")


@bridge.command("create")
def create_bridge(
    name: str,
    url: Annotated[str, typer.Argument(help="The other broker, such as tcp://old:61616.")],
    source: Annotated[str, typer.Argument(help="Such as `queue://orders.>` or topic://prices.")],
    out: Annotated[bool, typer.Option("--out", help="From this broker to the other.")] = False,
    settings: Settings = None,
    password: Password = False,
    certificate: Certificate = None,
    as_json: Json = False,
) -> None:
    """Create a bridge, which starts at once. `--set` takes user, to, subscription and selector."""
    body = {"name": name, "url": url, "from": source, "direction": "out" if out else "in"}
    row = call("POST", "bridges", body | _bridge_body(settings, password, certificate))
    output.report(row, as_json, f"Created bridge {name}. `waypost bridge list` shows how it does.")


@bridge.command("update")
def update_bridge(
    name: str,
    settings: Settings = None,
    password: Password = False,
    certificate: Certificate = None,
    as_json: Json = False,
) -> None:
    """Change a bridge, which then starts anew."""
    row = call("PATCH", f"bridges/{path_of(name)}", _bridge_body(settings, password, certificate))
    output.report(row, as_json, f"Updated bridge {name}.")


def _bridge_body(settings: list[str] | None, asks: bool, pem: Path | None) -> dict[str, Any]:
    if "password" in (body := body_of(settings)):
        raise IllegalArgument("Other users can see a command's arguments. Use --password.")
    if pem:
        body["certificate"] = read_file(pem).decode("utf-8-sig", "replace")
    return body | ({"password": output.ask_secret("Its password")} if asks else {})


@bridge.command("show")
def show_bridge(name: str, as_json: Json = False) -> None:
    """Show a bridge's settings and its state."""
    _show("bridge", name, as_json)


@bridge.command("pause")
def pause_bridge(name: str) -> None:
    """Stop a bridge, and leave its messages at their source."""
    call("PATCH", f"bridges/{path_of(name)}", {"paused": True})
    print(f"Paused bridge {name}.")


@bridge.command("resume")
def resume_bridge(name: str) -> None:
    """Start a paused bridge."""
    call("PATCH", f"bridges/{path_of(name)}", {"paused": False})
    print(f"Resumed bridge {name}.")


@bridge.command("delete")
def delete_bridge(name: str) -> None:
    """Delete a bridge. A subscription by which it read a topic stays, and goes on collecting."""
    call("DELETE", f"bridges/{path_of(name)}")
    print(f"Deleted bridge {name}.")


@schedule.command("list")
def list_schedules(as_json: Json = False) -> None:
    """List the registry's schedules."""
    states = {row["name"]: row for row in call("GET", "schedule-states")}
    rows = [_dated(row | states.get(row["name"], {})) for row in call("GET", "schedules")]
    columns = ("name", "to", "cron", "time_zone", "every_ms", "state", "last", "next")
    output.table(rows, as_json, *columns, empty="There are no schedules.")


@schedule.command("messages")
def list_repeating(limit: int = 1000, as_json: Json = False) -> None:
    """List the messages that programs have sent to be repeated."""
    rows = [_dated(row) for row in call("GET", "repeating", limit=limit)]
    columns = ("id", "to", "user", "cron", "period_ms", "repeats", "next", "paused")
    output.table(rows, as_json, *columns, empty="No message repeats.")


@schedule.command("create")
def create_schedule(
    name: str,
    to: Annotated[str, typer.Argument(help="A physical name, or such as topic://ticks.")],
    settings: Settings = None,
    properties: Properties = None,
    as_json: Json = False,
) -> None:
    """Create a schedule. `--set` takes cron and time_zone, or every_ms; and body and ttl_ms."""
    row = call("POST", "schedules", {"name": name, "to": to} | _schedule_body(settings, properties))
    output.report(row, as_json, f"Created schedule {name}.")


@schedule.command("update")
def update_schedule(
    name: str, settings: Settings = None, properties: Properties = None, as_json: Json = False
) -> None:
    """Change a schedule. Any `--property` replaces them all."""
    row = call("PATCH", f"schedules/{path_of(name)}", _schedule_body(settings, properties))
    output.report(row, as_json, f"Updated schedule {name}.")


def _schedule_body(settings: list[str] | None, properties: list[str] | None) -> dict[str, Any]:
    parts = [each.partition("=") for each in properties or ()]
    if not all(equals for _, equals, _ in parts):
        raise IllegalArgument("--property takes NAME=TEXT.")
    return body_of(settings) | ({"properties": {k: v for k, _, v in parts}} if parts else {})


@schedule.command("show")
def show_schedule(name: str, as_json: Json = False) -> None:
    """Show a schedule's settings and its state."""
    _show("schedule", name, as_json)


@schedule.command("pause")
def pause_schedule(which: Which) -> None:
    """Send nothing until it is resumed."""
    _steer(which, "pause", "PATCH", {"paused": True})
    print(f"Paused {output.as_text(which)}.")


@schedule.command("resume")
def resume_schedule(which: Which) -> None:
    """Go on after a pause."""
    _steer(which, "resume", "PATCH", {"paused": False})
    print(f"Resumed {output.as_text(which)}.")


@schedule.command("delete")
def delete_schedule(which: Which) -> None:
    """Delete it for good. What it has sent stays."""
    _steer(which, "cancel", "DELETE", None)
    print(f"Deleted {output.as_text(which)}.")


def _steer(which: str, act: str, method: str, body: dict[str, bool] | None) -> None:
    if ":" in which:  # which no schedule's name has
        call("POST", f"repeating/{act}", {"id": which})
    else:
        call(method, f"schedules/{path_of(which)}", body)


def _show(kind: str, name: str, as_json: bool) -> None:
    row = call("GET", f"{kind}s/{path_of(name)}")
    state: Any = next((its for its in call("GET", f"{kind}-states") if its["name"] == name), {})
    output.record(_dated(row | state), as_json)


def _dated(row: dict[str, Any]) -> dict[str, Any]:
    """Adds its times as people read them."""
    return row | {
        name: f"{datetime.fromtimestamp(min(ms / 1000, 253e9), UTC):%Y-%m-%dT%H:%M:%SZ}"
        for name in ("last", "next")
        if (ms := row.get(f"{name}_ms"))
    }
