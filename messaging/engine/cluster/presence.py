"""Listing a connection in the directory, where a client id is unique across all nodes."""

import asyncio
from collections.abc import Iterable
from functools import partial

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.connection import Connection
from messaging.model import limits
from messaging.model.entries import ConnectionEntry
from waypost import errors

_EVICTION_SECONDS = 15.0  # longer than a dead node's lease
_POLL_SECONDS = 0.02


def revoked() -> errors.JMSSecurity:
    return errors.JMSSecurity("This login has been changed or revoked.")


async def enter(cluster: Cluster, connection: Connection) -> bool:
    """Returns whether listing it is put off. The caller then has to `register` it."""
    hello, is_put_off = connection.hello, False
    _check_client_id(hello.client_id)
    if not hello.is_call:  # which is listed by `join`, where its consumer is
        await cluster.sync()
        if not (is_put_off := _may_be_put_off(cluster, connection)):
            try:
                async with asyncio.timeout(_EVICTION_SECONDS):
                    await evict_earlier_selves(cluster, connection)
            except TimeoutError:
                raise errors.ConnectionLost(
                    "This client's earlier connection has not ended."
                ) from None
            await register(cluster, connection)
    if hello.client_id:
        connection.take_client_id(hello.client_id)
    return is_put_off


async def register(cluster: Cluster, connection: Connection) -> None:
    hello = connection.hello
    await _register(cluster, connection, None if hello.shares_client_id else hello.client_id)


async def set_client_id(cluster: Cluster, connection: Connection, client_id: str) -> None:
    _check_client_id(client_id)
    if cluster.directory.shards[connection.id] != cluster.store.home.number:
        await leave(cluster, [connection.id])
    await _register(cluster, connection, client_id)


def join(cluster: Cluster, connection: Connection, amendment: Amendment) -> None:
    """List a connection beside its consumer, unless it is listed already."""
    if connection.id not in cluster.directory.connections:
        amendment.put.append(_entry(cluster, connection, connection.client_id))


async def leave(cluster: Cluster, names: Iterable[str]) -> None:
    """Take entries out of the directory, each shard's together. The last name's shard goes last."""
    directory, by_shard = cluster.directory, dict[int, list[str]]()
    for name in filter(directory.shards.__contains__, names):
        number = directory.shards[name]
        by_shard[number] = by_shard.pop(number, [])
        by_shard[number].append(name)
    removals = [
        partial(cluster.amend, partial(directory.remove, names=its), cluster.store.shards[number])
        for number, its in by_shard.items()
    ]
    if len(removals) > 1:
        await asyncio.gather(*(remove() for remove in removals[:-1]))
    if removals:
        await removals[-1]()


async def evict_earlier_selves(cluster: Cluster, connection: Connection) -> None:
    """A client that reconnects may still look connected, here or on another node."""
    directory = cluster.directory
    while earlier := directory.connection_keys.get(connection.origin, set()) - {connection.id}:
        if connection.closing:
            raise errors.ConnectionLost("The connection is closed.")
        latest_ms = max(directory.connections[other].since_ms for other in earlier)
        if latest_ms > connection.since_ms and connection.id not in directory.connections:
            # The client gave this attempt up while it waited, and has got in by a later one.
            raise errors.ConnectionLost("The client has connected again.")
        for other in earlier:
            cluster.notices.disconnect(other, "The client has connected again.")
        listing = [cluster.store.shards[directory.shards[other]] for other in earlier]
        await asyncio.sleep(_POLL_SECONDS)
        await cluster.sync(listing)
        if all(shard.is_away for shard in listing):
            return  # Only what it repeats has to wait for that.


def _may_be_put_off(cluster: Cluster, connection: Connection) -> bool:
    """Whether nothing depends on its being listed yet.

    Many programs connect, send one message and go, and so never need a write to the directory.
    """
    catalog, hello, by = cluster.catalog, connection.hello, connection.principal
    is_unique = hello.has_generated_id and hello.client_id not in cluster.directory.client_ids
    reserves_id = hello.client_id and not (hello.shares_client_id or is_unique)
    return catalog.is_valid(by) and not (
        reserves_id
        or hello.connection_id  # Its next connection has to find it.
        or cluster.directory.listeners  # They hear of every connection.
        or cluster.store.home.is_away
        or any(catalog.teams[team].max_connections for team in catalog.roles(by))
    )


def _check_client_id(client_id: str | None) -> None:
    if client_id is not None and not 0 < len(client_id) <= limits.NAME_LENGTH:
        raise errors.InvalidClientID(f"A client id has 1 to {limits.NAME_LENGTH} characters.")


async def _register(cluster: Cluster, connection: Connection, client_id: str | None) -> None:
    """Only the home shard can give out a client id. Without one, any shard will do."""
    shard = cluster.store.home if client_id else cluster.store.home_or_other()
    await shard.reach()
    await cluster.amend(lambda a: a.put.append(_entry(cluster, connection, client_id or "")), shard)
    if client_id:
        connection.take_client_id(client_id)


def _entry(cluster: Cluster, connection: Connection, client_id: str) -> ConnectionEntry:
    if not cluster.catalog.is_valid(connection.principal):
        raise revoked()
    if client_id in cluster.directory.client_ids:
        raise errors.InvalidClientID(f'Another connection has the client id "{client_id}".')
    return ConnectionEntry(
        id=connection.id,
        node=cluster.node_id,
        key=connection.origin,
        user=connection.principal.name,
        protocol=connection.hello.protocol,
        peer=connection.hello.peer,
        since_ms=connection.since_ms,
        client_id=client_id,
        user_id=connection.principal.user_id,
        team_id=_team_with_room(cluster, connection),
    )


def _team_with_room(cluster: Cluster, connection: Connection) -> int:
    """A member of several teams is refused only if all are full. No quota keeps an operator out."""
    catalog, by = cluster.catalog, connection.principal
    if not (roles := catalog.roles(by)) or catalog.is_operator(by):
        return 0
    for team in map(catalog.teams.__getitem__, sorted(roles)):
        others = cluster.directory.team_connections.get(team.id, ())
        if connection.id in others or not 0 < team.max_connections <= len(others):
            return team.id
    raise errors.ResourceAllocation(
        f"Team {team.name!r} may have {team.max_connections:,} connections, and has them all. "
        "Close one, or ask an operator to raise the quota."
    )
