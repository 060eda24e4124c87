"""`waypost export` and `waypost apply`."""

import base64
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from waypost.cli import definition_files, output
from waypost.cli.definition_files import ChosenFormat, FromEnvironment, Paths, Variables, format_of
from waypost.cli.output import Json, Yes
from waypost.cli.remote import transfer
from waypost.errors import IllegalArgument


def export(
    file: Annotated[Path, typer.Argument(help="Standard output, if left out.")] = Path("-"),
    format: ChosenFormat = None,
    team: Annotated[str, typer.Option(help="Only what this team owns.", show_default=False)] = "",
) -> None:
    """Write all definitions as YAML, or the names as ActiveMQ's jndi.properties."""
    content = transfer("GET", "export", format=format_of(file, format), **_of(team))
    try:
        (sys.stdout.buffer.write if str(file) == "-" else file.write_bytes)(content)
    except OSError as error:
        raise IllegalArgument(f"Cannot write {file}: {error.strerror}.") from None


def _of(team: str) -> dict[str, Any]:
    return {"team": team} if team else {}


def apply(
    paths: Paths,
    format: ChosenFormat = None,
    var: Variables = None,
    env: FromEnvironment = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove what the file leaves out.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Prune even what holds messages.")] = False,
    team: Annotated[
        str, typer.Option(help="Prune only what this team owns.", show_default=False)
    ] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the diff.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="As --dry-run, and exit with 1 if the registry differs.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Show how files of definitions differ from the registry, and apply them atomically."""
    files, format = definition_files.read(paths, format)
    variables, dry_run = definition_files.variables_of(files, var, env), dry_run or check
    body: dict[str, Any] = {} if variables is None else {"variables": variables}
    body["files"] = [
        {"name": output.as_text(name), "content_base64": base64.b64encode(content).decode()}
        for name, content in files
    ]

    def send(**options: Any) -> Any:
        # For a check, a queue that holds messages is a difference like any other.
        options |= {"format": format, "prune": prune, "force": force or check, **_of(team)}
        return json.loads(transfer("POST", "apply-files", body, **options))

    outcome = send(dry_run=dry_run or not yes)
    count = len(outcome["changes"])
    changes = "1 change" if count == 1 else f"{count} changes"
    for note in outcome["notes"]:
        print(output.as_text(note), file=sys.stderr)
    if count and not (as_json and (yes or dry_run)):
        print(outcome["diff"], file=sys.stderr if as_json else sys.stdout, flush=True)
    if count and not dry_run and not yes:
        output.confirm(f"Apply {changes}?", yes)
        outcome = send(expect=outcome["fingerprint"])
    verb = "Would apply" if dry_run else "Applied"
    output.report(outcome, as_json, f"{verb} {changes}." if count else "Nothing to change.")
    raise typer.Exit(1 if check and count else 0)
