"""The `waypost` command. Only the command that is asked for is imported."""

import os
import pkgutil
import sys
from typing import Annotated

import typer

from waypost import errors
from waypost.cli import output

# Each is a function, or a Typer of subcommands. A server adds its own through entry points.
COMMANDS = {
    "queue": "waypost.cli.objects:queue",
    "topic": "waypost.cli.objects:topic",
    "factory": "waypost.cli.objects:factory",
    "send": "waypost.cli.messages:send",
    "receive": "waypost.cli.messages:receive",
    "browse": "waypost.cli.messages:browse",
    "find": "waypost.cli.messages:find",
    "tail": "waypost.cli.messages:tail",
    "purge": "waypost.cli.repairs:purge",
    "repair": "waypost.cli.repairs:repair",
    "causes": "waypost.cli.repairs:causes",
    "pause": "waypost.cli.repairs:pause",
    "resume": "waypost.cli.repairs:resume",
    "messages": "waypost.cli.repairs:messages",
    "job": "waypost.cli.repairs:job",
    "status": "waypost.cli.observing:status",
    "health": "waypost.cli.observing:health",
    "connection": "waypost.cli.observing:connection",
    "subscription": "waypost.cli.observing:subscription",
    "transaction": "waypost.cli.observing:transaction",
    "lookup": "waypost.cli.names:lookup",
    "name": "waypost.cli.names:name",
    "export": "waypost.cli.definitions:export",
    "apply": "waypost.cli.definitions:apply",
    "worker": "waypost.cli.worker:worker",
    "user": "waypost.cli.access:user",
    "group": "waypost.cli.access:group",
    "grant": "waypost.cli.access:grant",
    "token": "waypost.cli.access:token",
    "whoami": "waypost.cli.access:whoami",
    "audit": "waypost.cli.access:audit",
}

_EXIT_CODES: dict[type, int] = {
    errors.WaypostError: 1,
    errors.IllegalArgument: 2,
    errors.InvalidName: 2,
    errors.InvalidSelector: 2,
    errors.MessageFormat: 2,
    errors.NameNotFound: 3,
    errors.InvalidDestination: 3,
    errors.JMSSecurity: 4,
    errors.NameAlreadyBound: 5,
    errors.NotContext: 5,
    errors.ContextNotEmpty: 5,
    errors.IllegalState: 5,
    errors.ConnectionLost: 6,
    errors.ResourceAllocation: 7,
}


def _waypost(
    url: Annotated[
        str, typer.Option(help="The server, in place of WAYPOST_URL.", show_default=False)
    ] = "",
    user: Annotated[
        str, typer.Option(help="The user, in place of WAYPOST_USER.", show_default=False)
    ] = "",
) -> None:
    """Waypost: queues, topics and the names that lead to them.

    Log in with WAYPOST_USER and WAYPOST_PASSWORD, or with WAYPOST_TOKEN.

    Exit codes: 1 failed, 2 bad input, 3 not found, 4 not allowed, 5 conflict, 6 unreachable,
    7 full.
    """
    if url:
        os.environ["WAYPOST_URL"] = url
    if user:
        os.environ["WAYPOST_USER"] = user
        os.environ.pop("WAYPOST_TOKEN", None)


def _commands(asked: str) -> dict[str, str]:
    known = COMMANDS
    if asked not in known:
        from importlib.metadata import entry_points

        known = {
            point.name: point.value for point in entry_points(group="waypost.commands")
        } | known
    return {asked: known[asked]} if asked in known else known


def main() -> None:
    output.tolerate_any_text()
    app = typer.Typer(
        callback=_waypost,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    for name, location in _commands("".join(sys.argv[1:2])).items():
        command = pkgutil.resolve_name(location)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, no_args_is_help=True)
        else:
            app.command(name)(command)
    try:
        app(prog_name="waypost")
    except errors.WaypostError as error:
        print(f"waypost: {error}", file=sys.stderr)
        sys.exit(next(_EXIT_CODES[cls] for cls in type(error).__mro__ if cls in _EXIT_CODES))
