"""SQL for the engine, in threads beside its event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from django.db import Error, connection

from messaging.hosting import records
from messaging.model.entries import SubscriptionEntry
from messaging.model.errors import DatabaseFailed
from messaging.model.logins import Credentials
from registry import auth, blocking, destinations, naming, usage
from registry.catalog import Catalog
from registry.definitions import Definition, Kind, Principal
from registry.loading import load_catalog, unchanged_catalog
from waypost.errors import ConnectionLost

R = TypeVar("R")

# Apart, because a write waits for the reload that it causes.
_loading = ThreadPoolExecutor(1, "waypost-catalog")
_writing = ThreadPoolExecutor(2, "waypost-sql")
# Hashing a password is slow on purpose, and may take no more than this from messages.
_logins = ThreadPoolExecutor(2, "waypost-login")
_providers = ThreadPoolExecutor(2, "waypost-sign-on")  # so that a slow one holds up no other login


async def in_sql(function: Callable[[], R], threads: ThreadPoolExecutor = _writing) -> R:
    """Call a function that uses the database, on a connection that the thread keeps for itself.

    Requests wait for these threads in the middle of their transactions. Were those to hold all of
    the pool's connections, and these threads to need one, neither could ever go on.
    """

    def call() -> R:
        connection.uses_pool = False  # type: ignore[attr-defined]
        was_connected = connection.connection is not None
        try:
            return function()
        except Error:
            connection.close()
            if not was_connected:
                raise
        return call()  # The thread's connection may date from before a restart of the database.

    try:
        return await asyncio.get_running_loop().run_in_executor(threads, call)
    except Error as error:
        raise DatabaseFailed(f"the database failed: {error}") from None


async def authenticate(given: Credentials, peer: str) -> Principal:
    if not given:
        return auth.anonymous()
    check = partial(
        auth.authenticate, given.user, given.password, given.token,
        peer=peer, certificate=given.certificate,
    )  # fmt: skip
    if known := unchanged_catalog():
        with suppress(blocking.MustWait):
            return blocking.at_once(known, check)
    try:
        try:
            return await in_sql(partial(check, may_ask=False), _logins)
        except auth.MustAsk:
            return await in_sql(check, _providers)
    except DatabaseFailed:
        raise ConnectionLost("The server cannot check logins just now.") from None


class SqlRegistry:
    """The engine's `RegistryAccess`."""

    async def load(self, previous: Catalog | None = None) -> Catalog:
        if previous and (known := unchanged_catalog()):  # A view has read this revision already.
            is_same = (known.registry_id, known.revision) == (
                previous.registry_id,
                previous.revision,
            )
            return previous if is_same else known
        return await in_sql(lambda: load_catalog(previous), _loading)

    async def create(self, kind: Kind, name: str, by: Principal) -> None:
        await in_sql(lambda: destinations.ensure(kind, name, by))

    async def create_companion(self, name: str, place: int, settings: dict[str, Any]) -> None:
        await in_sql(lambda: destinations.ensure_companion(name, place, **settings))

    async def delete(self, uid: str, by: Principal) -> None:
        await in_sql(lambda: destinations.destroy(uid, by))

    async def was_rebound(self, old_uid: str, new_uid: str) -> bool:
        return await in_sql(lambda: naming.names_rebound(old_uid, new_uid))

    async def record_retirement(
        self, entry: SubscriptionEntry, topic: Definition, messages: int
    ) -> None:
        await in_sql(lambda: records.subscription_retired(entry, topic, messages))

    def note_use(self, name: str, by: Principal, peer: str) -> None:
        usage.note_name(name, by, auth.address_of(peer))
