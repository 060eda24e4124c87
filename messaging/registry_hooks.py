"""Keeps the registry's changes and the stored messages in step."""

import logging

from django.conf import settings

from messaging import runtime
from messaging.engine.node import Node
from registry import hooks
from registry.definitions import Definition
from registry.models import Registry
from waypost.errors import WaypostError

logger = logging.getLogger(__name__)


def _has_store() -> bool:
    """Until a node has first started, there are no messages and nobody to tell."""
    return runtime.is_running() or Registry.get().has_store


def _announce(revision: int) -> None:
    async def announce(node: Node) -> None:
        if node.store.is_up:
            await node.announce(revision)

    try:
        if _has_store():
            runtime.run(announce)
    except WaypostError as error:
        # Nodes also look for changes by themselves, every few seconds.
        logger.info("No node was told of a change to the definitions: %s", error)


def _guard(definition: Definition, force: bool) -> None:
    if _has_store():
        runtime.run(lambda node: node.repair.seal(definition, force=force))


def _drop(definition: Definition) -> None:
    if _has_store():
        is_queue = definition.kind == "queue"
        runtime.run(lambda node: node.repair.drop(definition.uid, is_queue=is_queue))


def _depth(definition: Definition) -> int:
    async def count(node: Node) -> int:
        lanes = [node.inspector.lane(definition)] if definition.kind == "queue" else []
        lanes += node.directory.topic_subscriptions.get(definition.uid, ())
        counts = await node.inspector.counts(lanes)
        return sum(each.depth for each in counts.values())

    return runtime.run(count) if _has_store() else 0


def _other_nodes() -> list[hooks.NodeAddress]:
    async def others(node: Node) -> list[dict[str, str]]:
        return [entry.addresses for entry in node.inspector.nodes() if entry.id != node.id]

    if settings.WAYPOST_EMBEDDED or not runtime.ready():  # a lookup never waits for Redis
        return []
    ports = ("http_port", "openwire_port", "stomp_port")
    return [
        hooks.NodeAddress(found["advertised_host"], *(int(found[port]) for port in ports))
        for found in runtime.run(others)
    ]


def register() -> None:
    hooks.provide_depth(_depth)
    hooks.provide_nodes(_other_nodes)
    hooks.on_change(_announce)
    hooks.guard_delete(_guard)
    hooks.on_deleted(_drop)
