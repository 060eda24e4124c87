"""`waypost lookup` and `waypost name`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from waypost.cli import output
from waypost.cli.output import Json
from waypost.cli.remote import call
from waypost.errors import IllegalArgument
from waypost.naming.rest import path_of

Name = Annotated[str, typer.Argument(help="A bound name, such as jms/orders.")]
Queue = Annotated[str | None, typer.Option(help="The queue with this physical name.")]
Topic = Annotated[str | None, typer.Option(help="The topic with this physical name.")]
Factory = Annotated[str | None, typer.Option(help="The connection factory with this name.")]
Link = Annotated[str | None, typer.Option(help="A link to this other name.")]
Context = Annotated[bool, typer.Option("--context", help="A new, empty context.")]

name = typer.Typer(help="List, bind and move names, and see their history.")


def lookup(
    name: Name,
    follow: Annotated[bool, typer.Option(help="Follow a final link.")] = True,
    as_json: Json = False,
) -> None:
    """Show what a name is bound to."""
    output.record(call("GET", f"lookup/{path_of(name)}", follow=follow), as_json)


@name.command("list")
def list_(
    context: Annotated[str, typer.Argument(help="The root, if left out.")] = "",
    recursive: Annotated[bool, typer.Option("--recursive", "-r", help="All below it.")] = False,
    as_json: Json = False,
) -> None:
    """List the names in a context."""
    rows = list(_children(context, recursive))
    if not as_json:
        for row in rows:
            if row["type"] != "context":
                row["holds"] = row["object"].get("target", row["object"]["name"])
    output.table(rows, as_json, "path", "type", "holds", empty="The context is empty.")


def _children(context: str, recursive: bool) -> Iterator[dict[str, Any]]:
    for row in call("GET", f"names/{path_of(context)}"):
        yield row
        if recursive and row["type"] == "context":
            yield from _children(row["path"], recursive)


def _writer(method: str, command: str, help: str) -> None:
    @name.command(command, help=help)
    def write(
        name: Name,
        queue: Queue = None,
        topic: Topic = None,
        factory: Factory = None,
        link: Link = None,
        context: Context = False,
        as_json: Json = False,
    ) -> None:
        given = {"queue": queue, "topic": topic, "connection_factory": factory, "link": link}
        chosen = [(type, target) for type, target in given.items() if target is not None]
        chosen += [("context", "")] if context else []
        if len(chosen) != 1:
            raise IllegalArgument("Give one of --queue, --topic, --factory, --link and --context.")
        type, target = chosen[0]
        body = {"type": type, "target": target, "parents": True}
        bound = call(method, f"names/{path_of(name)}", body)
        output.report(bound, as_json, f"{name} now holds {_holding(type, target)}.")


_writer("POST", "bind", "Bind a free name. Missing contexts are created.")
_writer("PUT", "rebind", "Bind a name in place of what it holds. Open clients follow.")


@name.command()
def unbind(name: Name) -> None:
    """Remove a name or an empty context. What it held is left alone."""
    call("DELETE", f"names/{path_of(name)}")
    print(f"{name} is unbound.")


@name.command()
def rename(name: Name, to: Annotated[str, typer.Argument(help="A free name.")]) -> None:
    """Move a name, with all that is below it."""
    call("POST", "rename", {"name": name, "to": to, "parents": True})
    print(f"{name} is now {to}.")


@name.command()
def history(name: Name, as_json: Json = False) -> None:
    """Show who changed a name, and when."""
    rows = call("GET", f"history/{path_of(name)}")
    if not as_json:
        for row in rows:
            row["before"] = _holding(row["old_type"], row["old_target"])
            row["after"] = _holding(row["new_type"], row["new_target"])
    empty = f"{name} has never been bound."
    output.table(rows, as_json, "id", "at", "actor", "before", "after", empty=empty)


@name.command()
def revert(change: Annotated[int, typer.Argument(min=1, help="An id from `history`.")]) -> None:
    """Give a name back what it held before one change."""
    undone = call("POST", f"revert/{change}")
    print(f"{undone['path']} holds {_holding(undone['old_type'], undone['old_target'])} again.")


@name.command()
def lookups(name: Name, as_json: Json = False) -> None:
    """Show who has looked a name up lately."""
    rows = call("GET", f"lookups/{path_of(name)}")
    output.table(rows, as_json, "user", "peer", "at", empty=f"Nobody has looked {name} up lately.")


def _holding(type: str, target: str) -> str:
    return f"{type.replace('_', ' ')} {target}".strip() or "nothing"
