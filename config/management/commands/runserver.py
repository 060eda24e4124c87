"""`manage.py runserver` runs the whole broker, since the pages are of no use without it."""

import os
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from config import supervisor


class Command(BaseCommand):
    help = "Runs `waypost serve`. It does not reload on changes."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("addrport", nargs="?", default="", help="A port, or address:port.")
        parser.add_argument("--demo", action="store_true", help="Add samples and light traffic.")
        parser.add_argument("--noreload", action="store_true", help="Is always so.")

    def handle(self, *args: Any, addrport: str, demo: bool, **options: Any) -> None:
        host, _, port = addrport.rpartition(":")
        for variable, value in (("WAYPOST_HOST", host), ("WAYPOST_HTTP_PORT", port)):
            if value:
                os.environ[variable] = value
        supervisor.become(demo)
