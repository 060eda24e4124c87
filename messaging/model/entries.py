"""What the directory holds. Entries are stored as JSON: add fields with a default."""

from typing import Literal

import msgspec

from registry.definitions import Principal
from waypost.model.destinations import Destination, Name, Temporary


class _Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="entry"):
    id: str  # unique among all entries


class CatalogEntry(_Entry, frozen=True, kw_only=True, tag="catalog"):
    """The latest revision of the definitions that any node has announced."""

    revision: int


class NodeEntry(_Entry, frozen=True, kw_only=True, tag="node"):
    name: str
    since_ms: int
    # What a node that serves clients listens on; empty for a worker or a command.
    addresses: dict[str, str] = {}


class ConnectionEntry(_Entry, frozen=True, kw_only=True, tag="connection"):
    node: str
    key: str  # the same across a client's reconnects
    user: str
    protocol: str
    peer: str
    since_ms: int
    client_id: str = ""
    user_id: int | None = None
    team_id: int = 0  # whose quota of connections it counts against


class ConsumerEntry(_Entry, frozen=True, kw_only=True, tag="consumer"):
    """A consumer's use of one lane. Holders and group owners go by its id."""

    node: str
    connection: str
    lane: str
    order: int  # lower is older
    since_ms: int
    selector: str = ""
    coerce: bool = False
    exclusive: bool = False
    priority: int = 0
    backing_off_until_ms: int = 0


Direct = Literal["", "non_persistent", "all"]
Retirement = Literal["set_aside", "unsubscribed", "deleted"]


class Retired(msgspec.Struct, frozen=True):
    """How a durable subscription stopped collecting. Its messages are still there."""

    how: Retirement
    by: Principal
    at_ms: int
    recorded: bool = False  # whether the audit log has it
    was_set_aside: bool = False  # before it was deleted


class SubscriptionEntry(_Entry, frozen=True, kw_only=True, tag="subscription"):
    """A subscription. Its id is its lane."""

    topic: Destination  # as it was asked for: a topic, a pattern or a bound name
    owner: Principal
    since_ms: int
    topic_uid: str = ""  # set for one physical topic, so that a rename keeps the subscription
    name: str = ""
    client_id: str = ""
    durable: bool = False
    shared: bool = False
    selector: str = ""
    coerce: bool = False
    no_local: str = ""  # the origin whose messages it omits
    direct: Direct = ""
    node: str = ""  # where direct messages go
    replaying: bool = False
    looked_up_as: str = ""  # the bound name from which its program got the physical topic
    binding_id: int = 0  # of its bound name, by which it finds that again after a rename
    # The topic that it last took by its bound name, or had when it was set aside. It stands in
    # while the name leads nowhere, and its name decides the rights once it has been deleted.
    last_topic_uid: str = ""
    last_topic_name: str = ""
    tracks_sources: bool = False  # whether Redis knows all the topics that have fed it
    retired: Retired | None = None
    declared: str = ""  # the terms of the declaration for which it was made, or has been adopted
    unused_since_ms: int = 0  # kept only where unused subscriptions expire

    @property
    def bound_name(self) -> str:
        """The name whose rebinding it follows, if any."""
        return self.topic.name if isinstance(self.topic, Name) else self.looked_up_as

    @property
    def may_mix_topics(self) -> bool:
        return bool(self.name) or not self.topic_uid

    @property
    def is_deleted(self) -> bool:
        return self.retired is not None and self.retired.how != "set_aside"

    @property
    def title(self) -> str:
        """What people know it by."""
        if not self.name:
            return f"subscriber {self.id[1:7]}"
        title = ":".join(filter(None, (self.client_id, self.name)))
        is_set_aside = self.retired and not self.is_deleted
        return f"{title} (set aside {self.id[1:7]})" if is_set_aside else title

    @property
    def key(self) -> tuple[bool, str, str]:
        return self.durable, self.client_id, self.name


class TemporaryEntry(_Entry, frozen=True, kw_only=True, tag="temporary"):
    """A temporary destination. Its id serves as a destination's uid."""

    destination: Temporary
    connection: str


class ListenerEntry(_Entry, frozen=True, kw_only=True, tag="listener"):
    """A consumer of advisories that other nodes have to pass on."""

    node: str
    topics: tuple[str, ...]  # patterns


class Progress(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a bridge has done since its node took it on."""

    state: Literal["connecting", "running", "failing"] = "connecting"
    moved: int = 0
    rate: float = 0  # messages a second, of late
    error: str = ""  # the last
    error_ms: int = 0


class DutyEntry(_Entry, frozen=True, kw_only=True, tag="duty"):
    """Work that one node does for them all, until it gives that up or dies."""

    node: str
    subject: str
    progress: Progress = Progress()


Entry = (
    CatalogEntry | NodeEntry | ConnectionEntry | ConsumerEntry | SubscriptionEntry | TemporaryEntry
    | ListenerEntry | DutyEntry
)  # fmt: skip

_decode = msgspec.json.Decoder(Entry).decode


def encode(entry: Entry) -> str:
    return msgspec.json.encode(entry).decode()


def decode(text: str) -> Entry:
    entry: Entry = _decode(text)
    return entry
