"""`waypost doctor`: checks an installation, running or not. It changes no definition or message."""

import asyncio
import resource
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import hiredis
import httpx
import redis
from cryptography import x509
from django.conf import settings
from django.core import checks
from django.db import Error as DatabaseError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from kombu.exceptions import KombuError

from config import children, doctor_redis, doctor_storage, embedded_redis, listening
from config.celery import app as celery_app
from config.doctor_storage import Verdict
from config.environment import Environment, StartError
from messaging.model import limits
from registry.loading import load_catalog
from registry.models import Registry
from waypost.errors import WaypostError

_PATIENCE_S = 5
_LOW_DISK = 1024 * limits.MIB
_RENEW_WITHIN = timedelta(days=14)


@dataclass(frozen=True)
class Finding:
    check: str
    result: str
    detail: str


def examine(env: Environment) -> Iterator[Finding]:
    for name, check in _CHECKS.items():
        try:
            found = check(env)
            for its_name, verdict in found if isinstance(found, list) else [(name, found)]:
                yield Finding(its_name, *verdict)
        except (StartError, WaypostError, DatabaseError, OSError, hiredis.ReplyError) as error:
            yield Finding(name, "fail", " ".join(str(error).split()) or "No answer.")


def _data_folder(env: Environment) -> Verdict:
    free = shutil.disk_usage(env.data_dir).free
    if env.data_dir.stat().st_mode & 0o077:
        return "fail", f"Other users can read {env.data_dir}. Run: chmod 700 on it."
    return "warn" if free < _LOW_DISK else "ok", f"{env.data_dir}, {free // limits.MIB:,} MiB free"


def _server(env: Environment) -> Verdict:
    if not children.is_claimed(env):
        listening.check_ports(env)
        return "ok", "Not running. Its ports are free."
    try:
        # No login is sent, and the certificate need not name the loopback address.
        answer = httpx.get(f"{env.local_url}/readyz", verify=False, trust_env=False)
    except httpx.TransportError as error:
        return "fail", f"Running, but {env.local_url} does not answer: {error}"
    if not answer.is_success:
        return "fail", "Running, but not ready: its database or its Redis does not answer."
    return "ok", f"Ready at {env.local_url}"


def _database(env: Environment) -> Verdict:
    name = "PostgreSQL" if env.database_url else "SQLite"
    if not _is_migrated(env):
        return "warn", f"{name} lacks tables, which the next start will create."
    if not env.database_url:
        with connection.cursor() as cursor:
            if (found := cursor.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                return "fail", f"{env.sqlite_file} is damaged: {found}"
    known = load_catalog()
    if not known.has_operator:
        return "warn", "There is no operator. Run: waypost manage createsuperuser"
    return "ok", f"{name}, {len(known.queues):,} queues, {len(known.topics):,} topics"


def _is_migrated(env: Environment) -> bool:
    if not env.database_url and not env.sqlite_file.exists():
        return False
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def _redis(env: Environment) -> list[tuple[str, Verdict]]:
    if env.embedded:
        program = embedded_redis.program(env)
        if not children.is_claimed(env):
            return [("Redis", ("ok", f"{program} starts with the server."))]
    try:
        registry = Registry.objects.filter(has_store=True).first() if _is_migrated(env) else None
    except DatabaseError:  # which has a line of its own
        registry = None
    examining = doctor_redis.examine(env, registry.uid if registry else None)
    return asyncio.run(asyncio.wait_for(examining, _PATIENCE_S))


def _celery(env: Environment) -> Verdict:
    """Celery reaches Redis through another library than the engine, so it can fail on its own."""
    if env.embedded and not children.is_claimed(env):
        return "ok", "It starts with the server."
    try:
        with celery_app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
            waiting = broker.default_channel.client.llen(celery_app.conf.task_default_queue)
    except (KombuError, redis.RedisError) as error:
        return "fail", f"It cannot use Redis, so long jobs and chores would not run: {error}"
    return "ok", f"It reaches Redis, where {waiting:,} tasks wait."


def _tls(env: Environment) -> Verdict:
    listening.check_exposure(env)
    if listening.tls_context(env) is None:
        if listening.is_loopback(env):
            return "ok", "Off, on loopback only."
        return "warn", f"Off, so whoever can reach {env.host} can read passwords and messages."
    [leaf, *_] = x509.load_pem_x509_certificates(Path(env.tls_cert).read_bytes())
    left = leaf.not_valid_after_utc - datetime.now(UTC)
    detail = f"The certificate is valid until {leaf.not_valid_after_utc:%Y-%m-%d}."
    return "fail" if left < timedelta() else "warn" if left < _RENEW_WITHIN else "ok", detail


def _security(env: Environment) -> Verdict:
    over_https = settings.SECURE_SSL_REDIRECT  # the deployment checks assume it
    found = checks.run_checks(include_deployment_checks=over_https)
    concerns = [f"{each.id}: {each.msg}" for each in found if not each.is_silenced()]
    if settings.DEBUG:
        concerns.append("WAYPOST_DEBUG is on.")
    if settings.WAYPOST_ANONYMOUS_ROLE:
        concerns.append(f"Clients without a login have the role {settings.WAYPOST_ANONYMOUS_ROLE}.")
    return ("warn", " ".join(concerns)) if concerns else ("ok", "Django's checks pass.")


def _sign_on(env: Environment) -> list[tuple[str, Verdict]]:
    """A row for each identity provider that is set up."""
    found: list[tuple[str, Verdict]] = []
    if settings.WAYPOST_OIDC:
        from registry.signon import oidc

        found.append(("OpenID Connect", ("ok", f"{oidc.provider().metadata['issuer']} answers.")))
    if settings.WAYPOST_LDAP:
        from registry.signon import ldap

        ldap.check()
        found.append(("LDAP", ("ok", f"{settings.WAYPOST_LDAP.base} can be searched.")))
    return found


def _open_files(env: Environment) -> Verdict:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard == resource.RLIM_INFINITY or hard > limits.CONNECTIONS:
        return "ok", f"Enough for {limits.CONNECTIONS:,} connections."
    return "warn", f"The limit of {hard:,} is too low for {limits.CONNECTIONS:,} connections."


_CHECKS: dict[str, Callable[[Environment], Verdict | list[tuple[str, Verdict]]]] = {
    "Data folder": _data_folder,
    "Server": _server,
    "Database": _database,
    "Redis": _redis,
    "Spool": doctor_storage.spool,
    "Room": doctor_storage.room,
    "Celery": _celery,
    "TLS": _tls,
    "Sign-on": _sign_on,
    "Security": _security,
    "Open files": _open_files,
}
