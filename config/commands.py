"""The commands that a server installation adds to `waypost`, through entry points."""

import os
from typing import Annotated

import typer

from config import supervisor


def serve(
    demo: Annotated[
        bool, typer.Option("--demo", help="Add sample destinations and light traffic.")
    ] = False,
) -> None:
    """Run the broker, its console and its private Redis, until Ctrl-C."""
    supervisor.become(demo)


def manage(
    arguments: Annotated[list[str], typer.Argument(help="For example: changepassword admin")],
) -> None:
    """Run a Django management command on this server's data. Put -- before its options."""
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    execute_from_command_line(["waypost manage", *arguments])
