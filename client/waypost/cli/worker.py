"""`waypost worker`."""

from typing import Annotated

import typer

from waypost.cli.remote import rest
from waypost.workers.worker import Worker, load_handlers, log_to_console


def worker(
    modules: Annotated[
        list[str], typer.Argument(metavar="MODULE...", help="Imported from the current folder.")
    ],
    factory: Annotated[
        str, typer.Option(help="The bound name of the connection factory.")
    ] = "ConnectionFactory",
) -> None:
    """Run the functions that are decorated with `@waypost.message_driven`.

    SIGTERM or Ctrl-C lets running handlers finish; a second one ends the process at once.
    """
    handlers = load_handlers(modules)
    log_to_console()
    access = rest().access
    login = {"user": access.user, "password": access.password, "token": access.token}
    Worker(handlers, factory, url=access.url, **login).run()
