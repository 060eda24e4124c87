"""Frozen views of the registry's rows, for code that must not touch SQL."""

import enum
from dataclasses import dataclass, field
from typing import Literal

from registry import cron
from waypost.model.destinations import Queue, Topic

Kind = Literal["queue", "topic"]

# The settings that name a queue, and how that queue is named while the setting is empty.
COMPANIONS = {"dead_letter_queue": "DLQ.", "expiry_queue": "EXPIRED."}
TEMPORARY_DEAD_LETTERS = "DLQ.temporary"  # of every user's temporary destinations

PLACES = 256
_PLACE_BY_ENDING = {f"{place:02x}": place for place in range(PLACES)}


def served_by(name: str) -> str:
    """The name that a dead-letter or expiry queue's own is made from. Any other stays as it is."""
    while name.startswith(("DLQ.", "EXPIRED.")) and name != TEMPORARY_DEAD_LETTERS:
        name = name.partition(".")[2]
    return name


def place_in(uid: str) -> int:
    """A uid ends with its place, which decides the shard that keeps its messages."""
    return _PLACE_BY_ENDING.get(uid[-2:], 0)


def placed(uid: str, place: int) -> str:
    return f"{uid[:-2]}{place:02x}"


class Right(enum.StrEnum):
    """What a grant allows. LOOKUP matches bound names; the others match physical names."""

    LOOKUP = "lookup"
    SEND = "send"
    CONSUME = "consume"
    BROWSE = "browse"
    REPAIR = "repair"
    CREATE = "create"
    CONFIGURE = "configure"


@dataclass(frozen=True, slots=True)
class Principal:
    """Who is calling, and by which credential, so that revoking it reaches open connections."""

    name: str
    user_id: int | None = None
    credential: str = ""


@dataclass(frozen=True, slots=True)
class Route:
    """The other end of a standing copy: a composite's target, or the topics that feed a queue."""

    kind: Kind
    name: str
    selector: str = ""


@dataclass(frozen=True, slots=True)
class Definition:
    """A queue or topic. A topic's delivery settings and limits bind each of its subscriptions."""

    uid: str  # random hex; names the destination's Redis keys, and survives a rename
    kind: Kind
    name: str
    paused: bool = False
    exclusive: bool = False
    last_value_property: str = ""
    max_depth: int = 0  # 0 is no limit, here and in max_bytes
    max_bytes: int = 0
    when_full: Literal["wait", "fail", "drop_oldest"] = "wait"
    full_wait_ms: int = 30_000
    max_deliveries: int = 7  # 0 never dead-letters
    redelivery_delay_ms: int = 1000
    redelivery_max_delay_ms: int = 30_000
    dead_letter_queue: str = ""  # empty means DLQ.<name>
    expiry_queue: str = ""  # empty means EXPIRED.<name>
    drop_expired: bool = False
    retain_count: int = 0  # a topic keeps history if either limit is set
    retain_ms: int = 0
    unused_subscription_ms: int = 0  # after which a topic's durable subscription is deleted
    keep_consumed_ms: int = 0  # for which a queue keeps a message that has been acknowledged
    trace_property: str = ""  # by which the timeline finds its messages
    forward_to: tuple[Route, ...] = ()  # EXT-14: if set, sends go to these instead
    subscribes_to: tuple[Route, ...] = ()  # EXT-18: topic patterns, on a queue
    alert_depth: int = 0
    alert_age_ms: int = 0
    alert_stuck_ms: int = 300_000
    shard_key: str = ""  # destinations that have the same are kept on one shard

    def companion(self, setting: str) -> str:
        """The name of the queue that takes its dead letters, or its expired messages."""
        return getattr(self, setting) or COMPANIONS[setting] + self.name


@dataclass(frozen=True, slots=True)
class TeamDefinition:
    id: int
    name: str
    owns: tuple[str, ...]  # patterns, which no other team's overlap
    max_bytes: int = 0  # 0 is no limit, in each of the three quotas
    max_destinations: int = 0
    max_connections: int = 0


@dataclass(frozen=True, slots=True)
class Declaration:
    """A durable subscription that is to exist whether or not a consumer has opened it."""

    client_id: str
    name: str
    shared: bool
    topic_uid: str
    selector: str
    owner: Principal

    @property
    def terms(self) -> str:
        """Differs whenever what it is to collect does."""
        return f"{self.topic_uid} {self.shared} {self.selector}"


@dataclass(frozen=True, slots=True)
class ScheduleDefinition:
    """A message that is sent at the times of `cron`, or else every so often."""

    uid: str
    name: str
    destination_uid: str
    since_ms: int  # when its times last changed. None before that is made up for.
    cron: str = ""
    time_zone: str = "UTC"
    every_ms: int = 0
    body: str = ""
    properties: tuple[tuple[str, str], ...] = ()
    ttl_ms: int = 0
    paused: bool = False

    def next_ms(self, after_ms: int) -> int:
        if self.cron:
            return cron.next_ms(self.cron, self.time_zone, after_ms)
        return self.latest_ms(after_ms) + self.every_ms

    def latest_ms(self, by_ms: int) -> int:
        if self.cron:
            return cron.latest_ms(self.cron, self.time_zone, by_ms)
        return by_ms - (by_ms - self.since_ms) % self.every_ms


@dataclass(frozen=True, slots=True)
class BridgeDefinition:
    """Moves messages from another broker to this one, or with `is_outbound` the other way."""

    uid: str
    name: str
    url: str
    since_ms: int  # when it last changed or was resumed
    source: Queue | Topic  # which may be a wildcard
    target: Queue | Topic | None = None  # With none, each message keeps its destination's name.
    into_subscription: tuple[str, str] | None = None  # a client id and a name, in place of that
    is_outbound: bool = False
    subscription: tuple[str, str] | None = None  # by which a topic is read
    selector: str = ""
    user: str = ""
    password: str = field(default="", repr=False)
    certificate: str = ""  # as PEM, to trust in place of the system's
    paused: bool = False

    @property
    def title(self) -> str:
        return f"bridge {self.name}"
