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
    "policy": "waypost.cli.sharing:policy",
    "schedule": "waypost.cli.running:schedule",
    "bridge": "waypost.cli.running:bridge",
    "send": "waypost.cli.messages:send",
    "receive": "waypost.cli.messages:receive",
    "browse": "waypost.cli.messages:browse",
    "find": "waypost.cli.messages:find",
    "trace": "waypost.cli.following:trace",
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
    "asyncapi": "waypost.cli.following:asyncapi",
    "worker": "waypost.cli.worker:worker",
    "alert": "waypost.cli.alerts:alert",
    "notifier": "waypost.cli.alerts:notifier",
    "team": "waypost.cli.sharing:team",
    "user": "waypost.cli.access:user",
    "group": "waypost.cli.access:group",
    "grant": "waypost.cli.access:grant",
    "token": "waypost.cli.access:token",
    "password": "waypost.cli.access:password",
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


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        # The server's package contains the client, so either may be what is installed.
        found = (
            each
            for name in ("waypost", "waypost-client")
            for each in metadata.distributions(name=name)
        )
        print(next((f"{each.name} {each.version}" for each in found), "waypost (not installed)"))
        raise typer.Exit


def _waypost(
    url: Annotated[
        str, typer.Option(help="The server, in place of WAYPOST_URL.", show_default=False)
    ] = "",
    user: Annotated[
        str, typer.Option(help="The user, in place of WAYPOST_USER.", show_default=False)
    ] = "",
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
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


def _add_commands(app: typer.Typer, asked: str) -> None:
    """Add only the command that is asked for, or all if it is not known which that is."""
    if asked == "--version":
        return
    if asked not in COMMANDS:
        from waypost.cli import server_commands  # reading entry points is slow

        if server_commands.add(app, asked):
            return
    for name in [asked] if asked in COMMANDS else COMMANDS:
        command = pkgutil.resolve_name(COMMANDS[name])
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, no_args_is_help=True)
        else:
            app.command(name)(command)


def main() -> None:
    output.tolerate_any_text()
    app = typer.Typer(
        callback=_waypost,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    _add_commands(app, "".join(sys.argv[1:2]))
    try:
        app(prog_name="waypost")
    except errors.WaypostError as error:
        print(f"waypost: {error}", file=sys.stderr)
        sys.exit(next(_EXIT_CODES[cls] for cls in type(error).__mro__ if cls in _EXIT_CODES))
