import signal
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DEFAULT_DB_ALIAS

from waypost.django.models import OutboxMessage
from waypost.django.relay import Relay
from waypost.errors import WaypostError


class Command(BaseCommand):
    help = "Send the outbox's messages to Waypost, and prune the inbox."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--database", default=DEFAULT_DB_ALIAS)
        parser.add_argument("--once", action="store_true", help="Send what waits, then exit.")

    def handle(self, *arguments: Any, **options: Any) -> None:
        relay = Relay(options["database"])
        if not options["once"]:
            # Stopping at any point is safe, so SIGTERM may do what Ctrl-C does.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            relay.run(until_empty=options["once"])
        except KeyboardInterrupt:
            return
        except WaypostError as error:
            raise CommandError(str(error)) from None
        if refused := OutboxMessage.objects.using(options["database"]).exclude(error="").first():
            raise CommandError(f"{refused} was refused: {refused.error}")
