"""Entering a connection in the directory, where a client id is unique across all nodes."""

import asyncio

import msgspec

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.connection import Connection
from messaging.model import limits
from messaging.model.entries import ConnectionEntry
from messaging.model.logins import Hello
from waypost import errors

_EVICTION_SECONDS = 15.0  # longer than a dead node's lease
_POLL_SECONDS = 0.02


def revoked() -> errors.JMSSecurity:
    return errors.JMSSecurity("This login has been changed or revoked.")


async def enter(cluster: Cluster, connection: Connection, hello: Hello, now_ms: int) -> None:
    await _evict_earlier_self(cluster, connection)
    entry = ConnectionEntry(
        id=connection.id,
        node=cluster.node_id,
        key=connection.origin,
        user=connection.principal.name,
        protocol=hello.protocol,
        peer=hello.peer,
        since_ms=now_ms,
        user_id=connection.principal.user_id,
    )
    await _register(cluster, connection, entry, hello.client_id)


async def set_client_id(cluster: Cluster, connection: Connection, client_id: str) -> None:
    await _register(cluster, connection, cluster.directory.connections[connection.id], client_id)


async def _register(
    cluster: Cluster, connection: Connection, entry: ConnectionEntry, client_id: str | None
) -> None:
    if client_id is not None and not 0 < len(client_id) <= limits.NAME_LENGTH:
        raise errors.InvalidClientID(f"A client id has 1 to {limits.NAME_LENGTH} characters.")

    def change(amendment: Amendment) -> None:
        if not cluster.catalog.is_valid(connection.principal):
            raise revoked()
        if client_id in cluster.directory.client_ids:
            raise errors.InvalidClientID(f'Another connection has the client id "{client_id}".')
        amendment.put.append(msgspec.structs.replace(entry, client_id=client_id or ""))

    await cluster.amend(change)
    if client_id:
        connection.client_id = client_id
        connection.origins.add(connection.client_origin)


async def _evict_earlier_self(cluster: Cluster, connection: Connection) -> None:
    """A client that reconnects may still look connected, here or on another node."""
    await cluster.sync()
    try:
        async with asyncio.timeout(_EVICTION_SECONDS):
            while earlier := cluster.directory.connection_keys.get(connection.origin):
                cluster.notices.disconnect(earlier.id, "The client has connected again.")
                await asyncio.sleep(_POLL_SECONDS)
                await cluster.sync()
    except TimeoutError:
        raise errors.ConnectionLost("This client's earlier connection has not ended.") from None
