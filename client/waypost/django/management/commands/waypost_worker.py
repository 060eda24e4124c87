from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DEFAULT_DB_ALIAS
from django.utils.module_loading import autodiscover_modules

from waypost.django.conf import configuration
from waypost.django.relay import Relay
from waypost.errors import WaypostError
from waypost.workers.worker import Worker, load_handlers, log_to_console


class Command(BaseCommand):
    help = "Run message-driven handlers, and the outbox's relay beside them."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("modules", nargs="*", help="The default is each app's handlers.py.")
        parser.add_argument("--database", default=DEFAULT_DB_ALIAS, help="Where the outbox is.")
        parser.add_argument("--no-relay", action="store_true", help="A relay runs elsewhere.")

    def handle(self, *arguments: Any, **options: Any) -> None:
        if not options["modules"]:
            autodiscover_modules("handlers")
        log_to_console()
        settings = configuration()
        try:
            worker = Worker(load_handlers(options["modules"]), settings.factory, **settings.login)
            if options["no_relay"]:
                worker.run()
            else:
                _run_together(worker, Relay(options["database"]))
        except WaypostError as error:
            raise CommandError(str(error)) from None


def _run_together(worker: Worker, relay: Relay) -> None:
    """When either ends, so does the other."""
    with ThreadPoolExecutor(1, "waypost-relay") as thread:
        relaying = thread.submit(relay.run)
        relaying.add_done_callback(lambda _: worker.stop())
        try:
            worker.run()
        finally:
            relay.stop()
    relaying.result()
