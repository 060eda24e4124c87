"""This node's copy of the directory: who and what exists now, on all nodes.

Every batch's reply brings the changes that the node has not seen, and a change applies only if
its author had seen all before it. So rules are checked here, in Python, and hold across nodes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from messaging.model import entries, lanes
from messaging.model.entries import (
    CatalogEntry,
    ConnectionEntry,
    ConsumerEntry,
    Entry,
    NodeEntry,
    SubscriptionEntry,
    TemporaryEntry,
)
from messaging.store import ops
from registry.definitions import Definition
from waypost.model.destinations import Destination, TemporaryQueue

Watcher = Callable[[Entry, bool], None]  # the entry, and whether it exists now


@dataclass
class Amendment:
    """Changes that apply together."""

    put: list[Entry] = field(default_factory=list)
    removed: dict[str, Entry] = field(default_factory=dict)
    replaying: list[str] = field(default_factory=list)
    doomed: list[str] = field(default_factory=list)
    dropped_uids: list[str] = field(default_factory=list)

    def drop_destination(self, uid: str, *, is_queue: bool) -> None:
        self.doomed.append(lanes.of_queue(uid) if is_queue else lanes.of_history(uid))
        self.dropped_uids.append(uid)

    def as_op(self) -> ops.Op[Literal["stale", "ok"]]:
        changed = [*self.put, *self.removed.values()]
        changes: list[tuple[str, str | ops.No]] = [(name, False) for name in self.removed]
        changes += [(entry.id, entries.encode(entry)) for entry in self.put]
        routes = any(isinstance(entry, SubscriptionEntry | TemporaryEntry) for entry in changed)
        catalog = any(isinstance(entry, CatalogEntry) for entry in changed)
        affects: Literal["catalog", "routes"] | None
        affects = "catalog" if catalog else "routes" if routes else None
        return ops.amend(changes, affects, self.replaying, self.doomed, self.dropped_uids)


class Directory:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.nodes: dict[str, NodeEntry] = {}
        self.servers: list[str] = []  # the nodes that take clients, oldest first
        self.connections: dict[str, ConnectionEntry] = {}
        self.connection_keys: dict[str, ConnectionEntry] = {}
        self.client_ids: dict[str, ConnectionEntry] = {}
        self.consumers: dict[str, dict[str, ConsumerEntry]] = {}  # by lane, oldest first
        self.subscriptions: dict[str, SubscriptionEntry] = {}
        self.named_subscriptions: dict[tuple[bool, str, str], SubscriptionEntry] = {}
        # By topic uid. Those of patterns and bound names are under "".
        self.topic_subscriptions: dict[str, dict[str, SubscriptionEntry]] = {}
        self.looked_up: dict[str, SubscriptionEntry] = {}  # those with a `looked_up_as`
        self.temporaries: dict[Destination, TemporaryEntry] = {}
        self.watchers: list[Watcher] = []

    def load(self, flat: list[str]) -> None:
        loaded = [entries.decode(text) for text in flat[1::2]]
        for entry in sorted(loaded, key=lambda entry: getattr(entry, "order", 0)):
            self._add(entry)

    def apply(self, changes: Iterable[tuple[str, str | bool]]) -> None:
        """Apply one amendment, then tell the watchers."""
        events: list[tuple[Entry, bool]] = []
        for name, text in changes:
            if isinstance(text, str):
                entry = entries.decode(text)
                self._add(entry)
                events.append((entry, True))
            elif name in self.entries:
                events.append((self._remove(name), False))
        for event in events:
            for watcher in list(self.watchers):
                watcher(*event)

    def remove(self, amendment: Amendment, names: Iterable[str]) -> None:
        """Add the removal of entries to `amendment`, with all that cannot outlive them."""
        names = [name for name in names if name in self.entries and name not in amendment.removed]
        amendment.removed.update((name, self.entries[name]) for name in names)
        followers: list[str] = []
        for name in names:
            match entry := self.entries[name]:
                case ConsumerEntry(lane=lane) if lane in self.subscriptions:
                    last = all(other in amendment.removed for other in self.consumers[lane])
                    # Unless it is durable, it ends with its last consumer (TOPIC-2, TOPIC-5).
                    if last and not self.subscriptions[lane].durable:
                        followers.append(lane)
                case SubscriptionEntry():
                    amendment.doomed.append(name)
                case TemporaryEntry():
                    is_queue = isinstance(entry.destination, TemporaryQueue)
                    amendment.drop_destination(name, is_queue=is_queue)
                    followers += self.topic_subscriptions.get(name, ())
        if followers:
            self.remove(amendment, set(followers))

    def sole_consumer(self, lane: str, settings: Definition | None) -> str | None:
        """The one consumer that may take from a lane while the others stand by, if any (EXT-1).

        It is the oldest of an exclusive queue, or else the oldest that asked to be exclusive.
        """
        all_exclusive = settings is not None and settings.exclusive
        entries = self.consumers.get(lane, {}).values()
        return next((entry.id for entry in entries if all_exclusive or entry.exclusive), None)

    def lanes_of_temporary(self, uid: str) -> list[str]:
        """Its own if it is a queue, or its subscriptions' if it is a topic."""
        return [lanes.of_queue(uid), *self.topic_subscriptions.get(uid, ())]

    def of_node(self, node: str) -> list[str]:
        """The names of all entries that end with a node."""
        # Connections, consumers and temporaries are named after the node that made them.
        return [name for name in self.entries if name.partition(".")[0] == node]

    def _add(self, entry: Entry) -> None:
        if old := self.subscriptions.get(entry.id):
            self._unfile(old)
        self.entries[entry.id] = entry
        match entry:
            case NodeEntry():
                self.nodes[entry.id] = entry
                self._list_servers()
            case ConnectionEntry():
                self.connections[entry.id] = self.connection_keys[entry.key] = entry
                if entry.client_id:
                    self.client_ids[entry.client_id] = entry
            case ConsumerEntry():
                self.consumers.setdefault(entry.lane, {})[entry.id] = entry
            case SubscriptionEntry():
                self.subscriptions[entry.id] = entry
                self.topic_subscriptions.setdefault(entry.topic_uid, {})[entry.id] = entry
                if entry.name and not entry.retired:
                    self.named_subscriptions[entry.key] = entry
                if entry.looked_up_as:
                    self.looked_up[entry.id] = entry
            case TemporaryEntry():
                self.temporaries[entry.destination] = entry

    def _remove(self, name: str) -> Entry:
        match entry := self.entries.pop(name):
            case NodeEntry():
                del self.nodes[name]
                self._list_servers()
            case ConnectionEntry():
                del self.connections[name]
                if self.connection_keys.get(entry.key) is entry:
                    del self.connection_keys[entry.key]
                if self.client_ids.get(entry.client_id) is entry:
                    del self.client_ids[entry.client_id]
            case ConsumerEntry():
                del self.consumers[entry.lane][name]
                if not self.consumers[entry.lane]:
                    del self.consumers[entry.lane]
            case SubscriptionEntry():
                del self.subscriptions[name]
                self._unfile(entry)
            case TemporaryEntry():
                del self.temporaries[entry.destination]
        return entry

    def _list_servers(self) -> None:
        serving = [entry for entry in self.nodes.values() if entry.addresses]
        self.servers = [entry.id for entry in sorted(serving, key=lambda e: (e.since_ms, e.id))]

    def _unfile(self, entry: SubscriptionEntry) -> None:
        del self.topic_subscriptions[entry.topic_uid][entry.id]
        if not self.topic_subscriptions[entry.topic_uid]:
            del self.topic_subscriptions[entry.topic_uid]
        if self.named_subscriptions.get(entry.key) is entry:
            del self.named_subscriptions[entry.key]
        self.looked_up.pop(entry.id, None)
