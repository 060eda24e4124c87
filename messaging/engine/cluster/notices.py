"""What nodes tell each other over pub/sub. Any notice may be lost; only direct messages matter.

Each goes by the shard that it is about, so it needs no other to be up.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import msgspec

from messaging.engine.cluster.directory import Directory
from messaging.model.advisories import Event
from messaging.model.entries import ListenerEntry, SubscriptionEntry
from messaging.store.batch import Reply
from messaging.store.shard import Shard
from messaging.store.store import Store


class _Notice(msgspec.Struct, array_like=True, gc=False):
    pass


class Wake(_Notice, tag=0):
    lanes: Sequence[str]


class Changed(_Notice, tag=1):
    """The shard's part of the directory has changed."""


class DirectMessages(_Notice, tag=2):
    messages: list[tuple[list[str], str, bytes]]  # lanes, ticket, payload


class Disconnect(_Notice, tag=3):
    connection: str
    reason: str


class Advice(_Notice, tag=4):
    listeners: list[str]
    event: Event


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Wake | Changed | DirectMessages | Disconnect | Advice).decode


def _unheard(*_: object) -> None:
    pass


class Notices:
    """The part that acts on a kind of notice sets its `on_` callback."""

    def __init__(self, node_id: str, store: Store, directory: Directory) -> None:
        self.on_wake: Callable[[Sequence[str]], object] = _unheard
        self.on_changed: Callable[[Shard], object] = _unheard
        self.on_direct: Callable[[str, list[tuple[str, bytes]]], object] = _unheard
        self.on_disconnect: Callable[[str, str], object] = _unheard
        self.on_advice: Callable[[list[str], Event], object] = _unheard
        self._node_id = node_id
        self._store = store
        self._directory = directory
        self._direct: dict[tuple[Shard, str], list[tuple[list[str], str, bytes]]] = {}  # by node
        for shard in store.shards:
            shard.on_notice = partial(self._hear, shard)

    def wake(self, shard: Shard, reply: Reply) -> None:
        """Tell whoever consumes from the lanes in which a batch has left something ready."""
        if not reply.woken:
            return
        self.on_wake(reply.woken)
        servers, consumers = self._directory.servers, self._directory.consumers
        if len(servers) > 1 or self._node_id not in servers:
            by_node: dict[str, list[str]] = {}
            for lane in reply.woken:
                for other in {entry.node for entry in consumers.get(lane, {}).values()}:
                    by_node.setdefault(other, []).append(lane)
            by_node.pop(self._node_id, None)
            for other, its_lanes in by_node.items():
                self._tell(shard, other, Wake(its_lanes))

    def changed(self, shard: Shard) -> None:
        for other in self._directory.servers:
            if other != self._node_id:
                self._tell(shard, other, Changed())

    def disconnect(self, connection: str, reason: str) -> None:
        if entry := self._directory.connections.get(connection):
            self._tell(self._store.home_or_other(), entry.node, Disconnect(connection, reason))

    def advise(self, listeners: Iterable[ListenerEntry], event: Event) -> None:
        by_node: dict[str, list[str]] = {}
        for entry in listeners:
            by_node.setdefault(entry.node, []).append(entry.id)
        for other, its in by_node.items():
            self._tell(self._store.home_or_other(), other, Advice(its, event))

    def deliver(
        self,
        shard: Shard,
        subscriptions: Iterable[SubscriptionEntry],
        messages: list[tuple[str, bytes]],
    ) -> None:
        """Pass messages, each a ticket and a payload, to subscribers without storing them."""
        if not self._direct:
            asyncio.get_running_loop().call_soon(self._flush_direct)
        by_node: dict[str, list[str]] = {}
        for entry in subscriptions:
            by_node.setdefault(entry.node, []).append(entry.id)
        for other, lanes in by_node.items():
            waiting = self._direct.setdefault((shard, other), [])
            waiting.extend((lanes, *message) for message in messages)

    def _flush_direct(self) -> None:
        waiting, self._direct = self._direct, {}
        for (shard, other), messages in waiting.items():
            self._tell(shard, other, DirectMessages(messages))

    def _tell(self, shard: Shard, other: str, notice: _Notice) -> None:
        if other == self._node_id:
            self._receive(shard, notice)
        else:
            shard.notify(other, _encode(notice))

    def _hear(self, shard: Shard, data: bytes) -> None:
        self._receive(shard, _decode(data))

    def _receive(self, shard: Shard, notice: _Notice) -> None:
        match notice:
            case Wake():
                self.on_wake(notice.lanes)
            case Changed():
                self.on_changed(shard)
            case DirectMessages():
                by_lane: dict[str, list[tuple[str, bytes]]] = {}
                for lanes, ticket, payload in notice.messages:
                    for lane in lanes:
                        by_lane.setdefault(lane, []).append((ticket, payload))
                for lane, messages in by_lane.items():
                    self.on_direct(lane, messages)
            case Disconnect():
                self.on_disconnect(notice.connection, notice.reason)
            case Advice():
                self.on_advice(notice.listeners, notice.event)
