"""`waypost export` and `waypost apply`."""

import enum
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from waypost.cli import output
from waypost.cli.messages import read_file
from waypost.cli.output import Json, Yes
from waypost.cli.remote import transfer
from waypost.errors import IllegalArgument


class Format(enum.StrEnum):
    YAML = "yaml"
    PROPERTIES = "properties"


ChosenFormat = Annotated[
    Format | None, typer.Option(help="By default YAML, unless the file ends in .properties.")
]


def _format(file: Path, chosen: Format | None) -> str:
    is_properties = ".properties" in map(str.lower, file.suffixes)
    return chosen or (Format.PROPERTIES if is_properties else Format.YAML)


def export(
    file: Annotated[Path, typer.Argument(help="Standard output, if left out.")] = Path("-"),
    format: ChosenFormat = None,
) -> None:
    """Write all definitions as YAML, or the names as ActiveMQ's jndi.properties."""
    content = transfer("GET", "export", format=_format(file, format))
    try:
        (sys.stdout.buffer.write if str(file) == "-" else file.write_bytes)(content)
    except OSError as error:
        raise IllegalArgument(f"Cannot write {file}: {error.strerror}.") from None


def apply(
    file: Annotated[Path, typer.Argument(help="YAML or jndi.properties; - is standard input.")],
    format: ChosenFormat = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove what the file leaves out.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Prune even what holds messages.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the diff.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Show how a file of definitions differs from the registry, and apply it atomically."""
    content = read_file(file)

    def send(**options: Any) -> Any:
        options |= {"format": _format(file, format), "prune": prune, "force": force}
        return json.loads(transfer("POST", "apply", content, **options))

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
