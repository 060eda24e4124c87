"""What a bridge needs of the engine beyond a session: to run once, and to store a message once."""

from msgspec.structs import replace

from messaging.engine.cluster import presence
from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.routing.addresses import Addresses
from messaging.engine.sending.producer import Producers
from messaging.model.entries import DutyEntry, Progress
from messaging.model.send import Send
from messaging.model.timeline import Note
from registry.catalog import Catalog
from registry.definitions import BridgeDefinition
from registry.rights import SYSTEM
from waypost.envelope import Envelope
from waypost.errors import InvalidDestination
from waypost.model.destinations import Queue


class Bridging:
    def __init__(self, cluster: Cluster, addresses: Addresses, producers: Producers) -> None:
        self.duties = cluster.directory.duties  # by the uid of each bridge that a node runs
        self._cluster = cluster
        self._addresses = addresses
        self._producers = producers

    @property
    def catalog(self) -> Catalog:
        return self._cluster.catalog

    def node_name(self, duty: DutyEntry) -> str:
        node = self._cluster.directory.nodes.get(duty.node)
        return node.name if node else ""

    async def take_on(self, uid: str) -> bool:
        """False if another node has it. This one keeps it until `give_up`, or its own end."""
        entry = DutyEntry(id=self._cluster.new_id(), node=self._cluster.node_id, subject=uid)

        def change(amendment: Amendment) -> None:
            if uid not in self.duties:
                amendment.put.append(entry)

        return uid not in self.duties and bool((await self._cluster.amend(change)).put)

    async def report(self, uid: str, progress: Progress) -> None:
        def change(amendment: Amendment) -> None:
            if entry := self._own(uid):
                amendment.put.append(replace(entry, progress=progress))

        if (entry := self._own(uid)) and entry.progress != progress:
            await self._cluster.amend(change)

    async def give_up(self, uid: str) -> None:
        if entry := self._own(uid):
            await presence.leave(self._cluster, [entry.id])

    async def forget(self, uid: str) -> None:
        """Drop a deleted bridge's list of what it has stored."""
        await self._cluster.amend(lambda amendment: amendment.dropped_uids.append(uid))

    async def store(
        self, bridge: BridgeDefinition, envelopes: list[Envelope], keys: list[str]
    ) -> None:
        """Store all or none, but for those whose keys are among the bridge's latest 20,000.

        They are all for queues, or all for topics.
        """
        send = Send(envelopes, once=(bridge.uid, keys), is_literal=True, is_impatient=True)
        send.note = Note(bridge.title, bridge.url, "bridge")
        # What has waited elsewhere pushes nothing out here, and is not lost for want of a taker.
        send.is_transfer = isinstance(envelopes[0].destination, Queue)
        send.is_routed = send.is_transfer and bridge.target is None
        if bridge.into_subscription:
            send.into, send.is_transfer = await self._lane_of(*bridge.into_subscription), True
        await self._producers.new(SYSTEM, verbatim=True).send(send)

    async def _lane_of(self, client_id: str, name: str) -> str:
        await self._cluster.sync()
        entry = self._cluster.directory.named_subscriptions.get((True, client_id, name))
        if entry is None or not self._addresses.of_lane(entry.id):
            title = ":".join(filter(None, (client_id, name)))
            raise InvalidDestination(
                f'There is no durable subscription "{title}" here. Declare it.'
            )
        return entry.id

    def _own(self, uid: str) -> DutyEntry | None:
        entry = self.duties.get(uid)
        return entry if entry and entry.node == self._cluster.node_id else None
