"""Notes when names and tokens were last used, in a thread, so that no use waits for an edit."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from django.db import DatabaseError, connection
from django.utils import timezone

from registry import names
from registry.definitions import Principal
from registry.models import Lookup, Token

logger = logging.getLogger(__name__)

_writer = ThreadPoolExecutor(1, "usage")


def note_name(name: str, by: Principal, peer: str) -> None:
    """Remember a lookup, or a send or a consumer that goes through a name."""
    _once_a_minute(int(time.time() // 60), _write_lookup, names.canonical(name), by.name, peer[:64])


def note_token(digest: str) -> None:
    _once_a_minute(int(time.time() // 60), _write_token, digest)


@lru_cache(maxsize=20_000)
def _once_a_minute(minute: int, write: Callable[..., object], *arguments: str) -> None:
    def run() -> None:
        try:
            write(*arguments)
        except DatabaseError as error:
            logger.warning("A use could not be noted: %s", error)
        finally:
            connection.close()

    _writer.submit(run)


def _write_lookup(path: str, user: str, peer: str) -> None:
    Lookup.objects.bulk_create(
        [Lookup(path=path, user=user, peer=peer, at=timezone.now())],
        update_conflicts=True,
        update_fields=["at"],
        unique_fields=["path", "user", "peer"],
    )


def _write_token(digest: str) -> None:
    Token.objects.filter(digest=digest).update(last_used_at=timezone.now())
