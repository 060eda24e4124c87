"""What a node does before it listens: migrate, furnish a new registry, and wait for Redis."""

import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from django.conf import settings
from django.contrib.auth.models import Group
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from config import embedded_redis
from config.environment import Environment, StartError
from registry import first_start
from registry.models import Registry

# Not the key of Waypost 0.1.0, whose lock a pooler may still be holding.
_MIGRATION_LOCK = int.from_bytes(b"waypost1")
_TURN_SECONDS = 0.1


def prepare_registry(env: Environment) -> None:
    try:
        _migrate()
        _furnish(env.admin_password)
        _share_secret_key(env)
        role = settings.WAYPOST_ANONYMOUS_ROLE
        if role and not Group.objects.filter(name=role).exists():
            known = ", ".join(Group.objects.order_by("name").values_list("name", flat=True))
            raise StartError(f"WAYPOST_ANONYMOUS_ROLE is {role!r}, which is none of: {known}.")
    except DatabaseError as error:
        where = "WAYPOST_DATABASE_URL" if env.database_url else env.sqlite_file
        raise StartError(f"Cannot use the database ({where}): {error}") from error
    finally:
        connection.close()


def wait_for_embedded_redis(env: Environment, is_alive: Callable[[], bool] = lambda: True) -> None:
    """Return once Redis has read its log back. If it dies instead, the supervisor ends a node."""
    while is_alive():
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.connect(str(env.redis_socket))
            probe.sendall(b"PING\r\n")
            if probe.recv(64).startswith(b"+PONG"):
                return
        time.sleep(0.02)
    raise StartError(f"Redis did not start. {embedded_redis.last_words(env)}")


def share_connections() -> None:
    """From now on, requests borrow from a bounded pool of PostgreSQL connections.

    Not sooner, because a pool hides why it cannot connect, which a failed start has to say.
    """
    if connection.vendor == "postgresql":
        from config.postgres.base import DatabaseWrapper

        DatabaseWrapper.uses_pool = True


def _migrate() -> None:
    if _needs_migrating():
        with _turn_to_migrate():
            if _needs_migrating():
                call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def _needs_migrating() -> bool:
    executor = MigrationExecutor(connection)
    loader = executor.loader
    for app, name in loader.applied_migrations.keys() - loader.graph.nodes.keys():
        if app in ("registry", "messaging"):
            raise StartError(f"The database is from a newer Waypost ({app} {name}). Upgrade.")
    return bool(executor.migration_plan(loader.graph.leaf_nodes()))


@contextmanager
def _turn_to_migrate() -> Iterator[None]:
    """Nodes that start together on one PostgreSQL take turns.

    The lock belongs to a transaction on a second connection. Behind a pooler such as PgBouncer, a
    session's lock would stay with a server connection that outlives this process.
    """
    if connection.vendor != "postgresql":
        yield
        return
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        while True:
            cursor.execute("BEGIN")
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
            if cursor.fetchone()[0]:
                break
            # To wait inside the transaction would keep a pooler's connection from the migration.
            cursor.execute("ROLLBACK")
            time.sleep(_TURN_SECONDS)
        yield
        cursor.execute("ROLLBACK")


def _furnish(chosen: str) -> None:
    password = chosen or secrets.token_hex(12)
    if first_start.furnish(password) and not chosen:
        print(f"Log in as admin with this password, shown only now: {password}", flush=True)


def _share_secret_key(env: Environment) -> None:
    """All nodes sign with the first one's key, so that a login is good on each of them."""
    if env.chosen_secret_key:
        return
    Registry.objects.filter(secret_key="").update(secret_key=settings.SECRET_KEY)
    shared = Registry.get().secret_key
    if shared != settings.SECRET_KEY:
        settings.SECRET_KEY = shared
        env.store_secret_key(shared)
