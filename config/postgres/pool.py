"""The few connections that all of a node's requests share."""

import threading
from collections.abc import Callable
from typing import Any

import psycopg
from django.db import OperationalError
from psycopg_pool import ConnectionPool

_SIZE = 10

_QUEUE_SECONDS = 60.0  # A turn takes milliseconds, but writers may queue behind a long edit.
_RETRY_SECONDS = 0.5  # While PostgreSQL is down, requests are refused rather than kept waiting.

_pool: ConnectionPool[Any] | None = None
_lock = threading.Lock()
# Edits of the registry take turns at one lock. Those that queue for it must leave room for reads.
_transactions = threading.BoundedSemaphore(4)


def current(
    parameters: Callable[[], dict[str, Any]], configure: Callable[[Any], Any]
) -> ConnectionPool[Any]:
    """The pool. One that has lost PostgreSQL closes itself, and this makes the next."""
    global _pool
    with _lock:
        if _pool is None or _pool.closed:
            _pool = ConnectionPool(
                name="waypost",
                kwargs=parameters() | {"autocommit": True},
                configure=configure,
                check=_check,
                min_size=0,
                max_size=_SIZE,
                timeout=_QUEUE_SECONDS,
                reconnect_timeout=_RETRY_SECONDS,
                reconnect_failed=_close_if_empty,
                open=True,
            )
        return _pool


def begin_transaction() -> None:
    if not _transactions.acquire(timeout=_QUEUE_SECONDS):
        raise OperationalError("The database is busy with other changes.")


def end_transaction() -> None:
    _transactions.release()


def _check(connection: psycopg.Connection[Any]) -> None:
    try:
        ConnectionPool.check_connection(connection)
    except psycopg.Error:
        # After a restart all are dead, and the pool would pause longer after each that it tried.
        if _pool:
            _pool.drain()
        raise


def _close_if_empty(pool: ConnectionPool[Any]) -> None:
    """Closing fails the requests that wait. It joins the thread that calls this, so not here."""
    if not pool.get_stats()["pool_size"]:
        threading.Thread(target=pool.close, args=[0], daemon=True).start()
