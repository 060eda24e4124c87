"""The commands that a server installation adds to `waypost`, through entry points."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from config import supervisor
from config.environment import Environment, StartError
from waypost.cli import definition_files, output
from waypost.errors import WaypostError


def serve(
    demo: Annotated[
        bool, typer.Option("--demo", help="Add sample destinations and light traffic.")
    ] = False,
) -> None:
    """Run the broker, its console and its private Redis, until Ctrl-C."""
    supervisor.become(demo)


def backup(file: Annotated[Path, typer.Argument(help="The zip file to write.")]) -> None:
    """Save the definitions and messages of the embedded server that is running on this machine."""
    from config import backups

    with _in_one_line():
        backups.back_up(Environment.read(), file)
    print(f"Wrote {file}. It holds messages and password hashes: keep it private.")


def restore(
    file: Annotated[Path, typer.Argument(help="A file that `waypost backup` wrote.")],
    force: Annotated[
        bool, typer.Option("--force", help="Move the data that is there now out of the way.")
    ] = False,
) -> None:
    """Fill the data folder of a stopped server from a backup."""
    from config import backups

    with _in_one_line():
        env = Environment.read()
        replaced = backups.restore(env, file, force)
    print(f"Restored {env.data_dir}." + (f" What was there is in {replaced}." if replaced else ""))


def doctor(as_json: output.Json = False) -> None:
    """Check the installation that the WAYPOST_* variables describe. Exits with 1 on a fault."""
    env = _set_django_up()
    from config.doctor import examine

    findings = [asdict(finding) for finding in examine(env)]
    output.table(findings, as_json, "check", "result", "detail", empty="")
    raise typer.Exit(any(finding["result"] == "fail" for finding in findings))


def validate(
    paths: definition_files.Paths,
    format: definition_files.ChosenFormat = None,
    var: definition_files.Variables = None,
    env: definition_files.FromEnvironment = False,
) -> None:
    """Check files of definitions with no server or login. Exits with 2 on a mistake."""
    files, format = definition_files.read(paths, format)
    variables = definition_files.variables_of(files, var, env)
    for name in [name for name in os.environ if name.startswith("WAYPOST_")]:
        del os.environ[name]
    os.environ["WAYPOST_SECRET_KEY"] = "unused"  # or reading the settings would make a data folder
    _set_django_up()
    from registry import transfer

    for note in transfer.validate(files, format.value, variables):
        print(output.as_text(note), file=sys.stderr)
    print(
        "The file has no mistake."
        if len(files) == 1
        else f"The {len(files)} files have no mistake."
    )


def move_store(
    to: Annotated[
        str, typer.Option(help="The cluster's URL.", prompt="The cluster's URL", hide_input=True)
    ],
    spool: Annotated[
        str, typer.Option(help="A folder or bucket for its spool, if not the present one.")
    ] = "",
) -> None:
    """Copy a stopped installation's messages from its one Redis to an empty Redis Cluster."""
    env = _set_django_up()
    from config import moving

    with _in_one_line():
        spool_url = spool and Environment.read({"WAYPOST_SPOOL_URL": spool}).spool_url
        messages = moving.move_store(env, to.strip(), spool_url)
    print(f"Moved {messages:,} messages. Now start with WAYPOST_REDIS_URL set to the cluster's.")
    if spool_url := spool_url or env.spool_url:
        print(f"Set WAYPOST_SPOOL_URL to {spool_url}")


def _set_django_up() -> Environment:
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    with _in_one_line():
        env = Environment.read()
        django.setup()
    return env


@contextmanager
def _in_one_line() -> Iterator[None]:
    try:
        yield
    except (StartError, OSError) as error:
        raise WaypostError(str(error)) from error


def manage(
    arguments: Annotated[list[str], typer.Argument(help="For example: changepassword admin")],
) -> None:
    """Run a Django management command on this server's data. Put -- before its options."""
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    with _in_one_line():
        execute_from_command_line(["waypost manage", *arguments])
