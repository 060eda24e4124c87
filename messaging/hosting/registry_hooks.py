"""Keeps the registry's changes and the stored messages in step."""

import logging
from collections.abc import Sequence

from django.conf import settings

from messaging.engine.admin import Admin
from messaging.hosting import records, runtime
from registry import blocking, hooks
from registry.definitions import Declaration, Definition
from registry.models import Registry
from waypost.errors import WaypostError

logger = logging.getLogger(__name__)


def _has_store() -> bool:
    """Until a node has first started, there are no messages and nobody to tell."""
    return runtime.is_running() or Registry.get().has_store


def _announce(revision: int) -> None:
    async def announce(admin: Admin) -> None:
        if admin.inspector.store_is_up:
            await admin.announce(revision)
            # So that a declared subscription collects from the moment that its maker is answered.
            await admin.standing.declare()

    try:
        if _has_store():
            runtime.run(announce)
    except WaypostError as error:
        # Nodes also look for changes by themselves, every few seconds.
        logger.info("No node was told of a change to the definitions: %s", error)


def _guard(condemned: hooks.Condemned) -> list[int]:
    if not (condemned and _has_store()):
        return [0] * len(condemned)
    return runtime.run(lambda admin: admin.deletions.seal(condemned))


def _guard_declaration(wanted: Declaration) -> None:
    async def check(admin: Admin) -> None:
        await admin.sync()
        admin.standing.require_name(wanted)

    if _has_store():
        runtime.run(check)


def _depths(definitions: Sequence[Definition]) -> list[int]:
    if not (definitions and _has_store()):
        return [0] * len(definitions)
    return runtime.run(lambda admin: admin.deletions.depths(definitions))


def _other_nodes() -> list[hooks.NodeAddress]:
    def others(admin: Admin) -> list[dict[str, str]]:
        return [entry.addresses for entry in admin.inspector.nodes() if entry.id != admin.node_id]

    async def ask(admin: Admin) -> list[dict[str, str]]:
        return others(admin)

    if settings.WAYPOST_EMBEDDED or not runtime.ready():  # a lookup never waits for Redis
        return []
    is_on_loop = blocking.catalog_on_loop() is not None
    ports = ("http_port", "openwire_port", "stomp_port", "amqp_port")
    return [
        hooks.NodeAddress(found["advertised_host"], *(int(found[port]) for port in ports))
        for found in (others(runtime.current().admin) if is_on_loop else runtime.run(ask))
    ]


def _primaries() -> list[list[int]]:
    async def ask(admin: Admin) -> list[list[int]]:
        return admin.inspector.primaries()

    try:
        return runtime.run(ask) if _has_store() else []
    except WaypostError:
        return []


def register() -> None:
    hooks.provide_depth(_depths)
    hooks.provide_nodes(_other_nodes)
    hooks.provide_primaries(_primaries)
    hooks.on_change(_announce)
    hooks.guard_declaration(_guard_declaration)
    hooks.guard_delete(_guard)
    hooks.on_deleting(records.destination_deleted)
