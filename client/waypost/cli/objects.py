"""`waypost queue`, `waypost topic` and `waypost factory`."""

import json
from typing import Annotated, Any

import typer

from waypost.cli import deleting, output
from waypost.cli.output import Json, Yes
from waypost.cli.remote import call
from waypost.errors import IllegalArgument
from waypost.naming.rest import path_of

Name = Annotated[str, typer.Argument(help="Its own name, not one that it is bound to.")]
Bind = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Bind it to this name, such as jms/orders. Repeatable."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="SETTING=VALUE",
        help="A setting, as `show` lists them. Separate a list with commas. Repeatable.",
    ),
]

Unset = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SETTING", help="Drop a value, for a policy's or the default. Repeatable."
    ),
]

_LISTS = ("endpoints", "former_names", "forward_to", "match", "owns", "subscribes_to")


def body_of(
    settings: list[str] | None, bind: list[str] | None = None, unset: list[str] | None = None
) -> dict[str, Any]:
    body: dict[str, Any] = {key.strip().replace("-", "_"): None for key in unset or ()}
    body |= {"bind": bind} if bind else {}
    for setting in settings or ():
        key, equals, value = setting.partition("=")
        if not equals:
            raise IllegalArgument(f"--set takes SETTING=VALUE, not {setting!r}.")
        key = key.strip().replace("-", "_")
        body[key] = _list(key, value) if key in _LISTS else value
    return body


def _list(key: str, text: str) -> Any:
    if not text.lstrip().startswith("["):
        return [part.strip() for part in text.split(",") if part.strip()]
    try:
        return json.loads(text)
    except ValueError as error:
        raise IllegalArgument(f"{key} starts as a JSON list, but is not one: {error}.") from None


def _commands(kind: str, collection: str, *columns: str) -> typer.Typer:
    app = typer.Typer(help=f"Create, show, change and delete a {kind}.")

    def where(row: dict[str, Any]) -> str:
        return f", bound to {', '.join(row['names'])}." if row["names"] else "."

    @app.command("list")
    def list_(as_json: Json = False) -> None:
        """List all that you may see."""
        rows = call("GET", collection)
        empty = f"There is no {kind} yet."
        output.table(rows, as_json, "name", "names", *columns, "description", empty=empty)

    @app.command()
    def create(
        name: Name, bind: Bind = None, settings: Settings = None, as_json: Json = False
    ) -> None:
        """Create one. Without --bind, it is bound under its own name."""
        row = call("POST", collection, {**body_of(settings, bind), "name": name})
        output.report(row, as_json, f"Created {kind} {row['name']}{where(row)}")

    @app.command()
    def show(name: Name, as_json: Json = False) -> None:
        """Show its settings."""
        output.record(call("GET", f"{collection}/{path_of(name)}"), as_json)

    @app.command()
    def update(
        name: Name,
        bind: Bind = None,
        settings: Settings = None,
        unset: Unset = None,
        as_json: Json = False,
    ) -> None:
        """Change its settings, or add names. `--set name=NEW` renames it.

        A queue's or topic's old name still leads to it, until `--set former_names=` frees that.
        """
        row = call("PATCH", f"{collection}/{path_of(name)}", body_of(settings, bind, unset))
        output.report(row, as_json, f"Updated {kind} {row['name']}{where(row)}")

    @app.command()
    def delete(
        name: Name,
        force: Annotated[bool, typer.Option("--force", help="Even if it holds messages.")] = False,
        yes: Yes = False,
    ) -> None:
        """Delete it, and the names that hold it."""
        path = f"{collection}/{path_of(name)}"
        if kind == "connection factory":
            call("DELETE", path)
            print(f"Deleted {kind} {name}.")
        elif force:
            deleting.delete_with_messages(f"{kind}://{name}", path, yes, force=True)
        else:
            call("DELETE", path)
            deleting.report(kind, name)

    return app


queue = _commands("queue", "queues", "paused")
topic = _commands("topic", "topics", "paused")
factory = _commands("connection factory", "factories", "domain", "transport")
