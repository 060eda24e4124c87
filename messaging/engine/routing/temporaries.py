"""The temporary destinations of one connection. They end with it (the TEMP rules)."""

from collections.abc import Callable

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.connection import Connection
from messaging.engine.routing.addresses import Addresses
from messaging.model import limits
from messaging.model.entries import TemporaryEntry
from registry.definitions import placed
from waypost import errors
from waypost.model.destinations import Destination, Temporary


class Temporaries:
    def __init__(self, connection: Connection, cluster: Cluster, addresses: Addresses) -> None:
        self.ids: dict[Destination, str] = {}  # of their entries in the directory
        self._connection = connection
        self._cluster = cluster
        self._addresses = addresses

    async def create(self, destination: Temporary) -> None:
        connection, cluster = self._connection, self._cluster
        uid = placed(cluster.new_id() + ".00", cluster.store.any_up().number)
        entry = TemporaryEntry(id=uid, destination=destination, connection=connection.id)

        def change(amendment: Amendment) -> None:
            if connection.closing:
                raise errors.IllegalState("The connection is closed.")
            self._addresses.require_use_of_temporaries(connection.principal)
            if destination in cluster.directory.temporaries:
                raise errors.InvalidDestination(f"{destination} exists already.")
            amendment.put.append(entry)

        if not 0 < len(destination.name) <= limits.NAME_LENGTH:
            raise errors.InvalidDestination(
                f"A temporary destination's name has 1 to {limits.NAME_LENGTH} characters."
            )
        if len(self.ids) >= limits.TEMPORARIES:
            raise errors.ResourceAllocation(
                f"A connection may have {limits.TEMPORARIES} temporary destinations."
            )
        if destination not in self.ids:
            await cluster.store.home.reach()
            await cluster.amend(change)
            self.ids[destination] = entry.id

    async def delete(self, destination: Temporary, is_consumed: Callable[[str], bool]) -> None:
        """`is_consumed` says whether a lane has an open consumer, which forbids this (TEMP-3)."""
        directory = self._cluster.directory

        def change(amendment: Amendment) -> None:
            uid = self.ids[destination]
            if any(map(is_consumed, directory.lanes_of_temporary(uid))):
                raise errors.JMSError(f"{destination} has an open consumer.")
            directory.remove(amendment, [uid])

        if destination not in self.ids:
            raise errors.InvalidDestination(f"{destination} is not this connection's.")
        await self._cluster.amend(change)
        del self.ids[destination]
