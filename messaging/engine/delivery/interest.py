"""Which lanes the destination that a consumer has asked for stands for at present."""

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.connection import Connection
from messaging.engine.routing.addresses import Addresses, Member, physical
from messaging.engine.routing.subscriptions import Reopening, Subscriptions
from messaging.model import lanes
from messaging.model.entries import SubscriptionEntry
from registry import patterns
from registry.definitions import Definition, Right
from waypost.errors import InvalidDestination
from waypost.model.destinations import Name
from waypost.wire.frames import ConsumerSpec

Wanted = dict[str, SubscriptionEntry | None]  # lanes, each with its subscription as it was opened


class Interest:
    def __init__(
        self,
        cluster: Cluster,
        addresses: Addresses,
        subscriptions: Subscriptions,
        connection: Connection,
        spec: ConsumerSpec,
    ) -> None:
        self.follows = False  # whether its queues are given by a bound name or a pattern
        self.is_mixed = False  # whether a lane may hold the messages of several topics
        self._cluster = cluster
        self._addresses = addresses
        self._subscriptions = subscriptions
        self._connection = connection
        self._spec = spec

    def lanes(self, found: Reopening, amendment: Amendment) -> Wanted:
        """Any subscription that has to be made or changed for it is added to `amendment`."""
        spec, members = self._spec, self.members()
        if spec.subscription is not None and (
            len(members) != 1 or members[0].definition.kind != "topic"
        ):
            raise InvalidDestination("A named subscription needs exactly one topic or pattern.")
        wanted: Wanted = {}
        for member in members:
            if member.definition.kind == "queue":
                self.follows = self.follows or isinstance(spec.destination, Name)
                wanted[lanes.of_queue(member.definition.uid)] = None
            else:
                entry = self._subscriptions.open(self._connection, spec, member, found, amendment)
                self.is_mixed = self.is_mixed or member.is_pattern
                wanted[entry.id] = entry
        return wanted

    def members(self) -> list[Member]:
        spec, principal = self._spec, self._connection.principal
        members: list[Member] = []
        for member in self._addresses.members(spec.destination, principal, Right.CONSUME):
            if member.temporary and member.temporary.connection != self._connection.id:
                raise InvalidDestination(f"{member.destination} is another connection's.")
            if member.definition.kind == "queue" and member.is_pattern:
                self.follows = True
                members += map(physical, self._queues_matching(member.definition.name))
            else:
                members.append(member)
        return members

    def _queues_matching(self, pattern: str) -> list[Definition]:
        catalog, principal = self._cluster.catalog, self._connection.principal
        renamed = catalog.renamed_out_of("queue", pattern)
        return [
            *(queue for name, queue in catalog.queues.items() if patterns.matches(pattern, name)),
            *(q for q in renamed if catalog.permits(principal, Right.CONSUME, q.name, "queue")),
        ]
