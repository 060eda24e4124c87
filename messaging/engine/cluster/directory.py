"""This node's copy of the directory: who and what exists now, on all nodes.

Every batch's reply brings the changes that the node has not seen, and a change applies only if
its author had seen all before it. So rules are checked here, in Python, and hold across nodes.

Each shard has its own part, with its own log of changes. The home shard's has the nodes, the routes
and the unique names. A consumer is listed where its lane is.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from messaging.model import entries, lanes
from messaging.model.entries import (
    CatalogEntry,
    ConnectionEntry,
    ConsumerEntry,
    DutyEntry,
    Entry,
    ListenerEntry,
    NodeEntry,
    SubscriptionEntry,
    TemporaryEntry,
)
from messaging.store import ops
from registry.definitions import Definition
from waypost.model.destinations import Destination, TemporaryQueue

Key = TypeVar("Key")
Watcher = Callable[[Entry, bool], None]  # the entry, and whether it exists now


@dataclass
class Amendment:
    """Changes that apply together, on one shard."""

    put: list[Entry] = field(default_factory=list)
    removed: dict[str, Entry] = field(default_factory=dict)
    doomed: list[str] = field(default_factory=list)
    dropped_uids: list[str] = field(default_factory=list)

    def drop_destination(self, uid: str, *, is_queue: bool) -> None:
        self.doomed.append(lanes.of_queue(uid) if is_queue else lanes.of_history(uid))
        if not lanes.is_listed(self.doomed[-1]):
            self.doomed += [lanes.of_schedules(uid), *[lanes.of_consumed(uid)] * is_queue]
        self.dropped_uids.append(uid)

    def changes(self) -> list[tuple[str, str | ops.No]]:
        removals: list[tuple[str, str | ops.No]] = [(name, False) for name in self.removed]
        return removals + [(entry.id, entries.encode(entry)) for entry in self.put]

    def effects(self, is_here: Callable[[str], bool]) -> ops.Effects:
        """What it does on the shard that has the uids for which `is_here` holds."""
        changed = [*self.put, *self.removed.values()]
        routes = any(isinstance(entry, SubscriptionEntry | TemporaryEntry) for entry in changed)
        catalog = any(isinstance(entry, CatalogEntry) for entry in changed)
        return ops.Effects(
            "catalog" if catalog else "routes" if routes else False,
            [lane for lane in self.doomed if is_here(lanes.uid(lane))],
            list(filter(is_here, self.dropped_uids)),
        )


class Directory:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.shards: dict[str, int] = {}  # that lists each entry
        self.nodes: dict[str, NodeEntry] = {}
        self.servers: list[str] = []  # the nodes that take clients, oldest first
        self.connections: dict[str, ConnectionEntry] = {}
        # The ids of the connections that have each. Only across shards can two meet, and briefly.
        self.connection_keys: dict[str, set[str]] = {}
        self.client_ids: dict[str, set[str]] = {}
        self.team_connections: dict[int, set[str]] = {}
        self.consumers: dict[str, dict[str, ConsumerEntry]] = {}  # by lane, oldest first
        self.subscriptions: dict[str, SubscriptionEntry] = {}
        self.named_subscriptions: dict[tuple[bool, str, str], SubscriptionEntry] = {}
        # By topic uid. Those of patterns and bound names are under "".
        self.topic_subscriptions: dict[str, dict[str, SubscriptionEntry]] = {}
        self.looked_up: dict[str, SubscriptionEntry] = {}  # those with a `looked_up_as`
        self.temporaries: dict[Destination, TemporaryEntry] = {}
        self.listeners: dict[str, ListenerEntry] = {}
        self.duties: dict[str, DutyEntry] = {}  # by subject
        self.watchers: list[Watcher] = []

    def load(self, shard: int, flat: list[str]) -> None:
        loaded = [entries.decode(text) for text in flat[1::2]]
        for entry in sorted(loaded, key=lambda entry: getattr(entry, "order", 0)):
            self._add(shard, entry)

    def apply(self, shard: int, changes: Iterable[tuple[str, str | bool]]) -> None:
        """Apply one amendment, then tell the watchers."""
        events: list[tuple[Entry, bool]] = []
        for name, text in changes:
            if isinstance(text, str):
                entry = entries.decode(text)
                self._add(shard, entry)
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

        Of those on an exclusive queue, or else of those that asked to be exclusive, it is the
        oldest with the highest priority.
        """
        all_exclusive = settings is not None and settings.exclusive
        entries = self.consumers.get(lane, {}).values()
        rivals = [entry for entry in entries if all_exclusive or entry.exclusive]
        return max(rivals, key=lambda entry: entry.priority).id if rivals else None

    def lanes_of_temporary(self, uid: str) -> list[str]:
        """Its own if it is a queue, or its subscriptions' if it is a topic."""
        return [lanes.of_queue(uid), *self.topic_subscriptions.get(uid, ())]

    def of_node(self, shard: int, node: str) -> list[str]:
        """The names of a shard's entries that end with a node."""
        # All but subscriptions and the catalog are named after the node that made them.
        return [n for n, its in self.shards.items() if its == shard and n.partition(".")[0] == node]

    def _add(self, shard: int, entry: Entry) -> None:
        if old := self.subscriptions.get(entry.id):
            self._unfile(old)
        elif earlier := self.connections.get(entry.id):
            _discard(self.team_connections, earlier.team_id, entry.id)
        self.entries[entry.id], self.shards[entry.id] = entry, shard
        match entry:
            case NodeEntry():
                self.nodes[entry.id] = entry
                self._list_servers()
            case ConnectionEntry():
                self.connections[entry.id] = entry
                self.connection_keys.setdefault(entry.key, set()).add(entry.id)
                if entry.team_id:
                    self.team_connections.setdefault(entry.team_id, set()).add(entry.id)
                if entry.client_id:
                    self.client_ids.setdefault(entry.client_id, set()).add(entry.id)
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
            case ListenerEntry():
                self.listeners[entry.id] = entry
            case DutyEntry():
                self.duties[entry.subject] = entry

    def _remove(self, name: str) -> Entry:
        del self.shards[name]
        match entry := self.entries.pop(name):
            case NodeEntry():
                del self.nodes[name]
                self._list_servers()
            case ConnectionEntry():
                del self.connections[name]
                _discard(self.connection_keys, entry.key, name)
                _discard(self.client_ids, entry.client_id, name)
                _discard(self.team_connections, entry.team_id, name)
            case ConsumerEntry():
                del self.consumers[entry.lane][name]
                if not self.consumers[entry.lane]:
                    del self.consumers[entry.lane]
            case SubscriptionEntry():
                del self.subscriptions[name]
                self._unfile(entry)
            case TemporaryEntry():
                del self.temporaries[entry.destination]
            case ListenerEntry():
                del self.listeners[name]
            case DutyEntry():
                del self.duties[entry.subject]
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


def _discard(index: dict[Key, set[str]], key: Key, name: str) -> None:
    if names := index.get(key):
        names.discard(name)
        if not names:
            del index[key]
