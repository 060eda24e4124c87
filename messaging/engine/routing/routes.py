"""A route is where a send to one address may go. For each message it gives the placements."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import msgspec

from messaging.model.clock import Clock
from messaging.model.entries import SubscriptionEntry, TemporaryEntry
from messaging.model.tallies import Addressed
from messaging.store.ops import Source
from registry.definitions import Definition
from waypost.envelope import Envelope
from waypost.model.destinations import Destination

Selector = Callable[[Envelope], bool]


@dataclass(frozen=True, slots=True)
class Target:
    """A lane, with what decides whether a message enters it."""

    lane: str
    shard: int
    settings: Definition
    selector: Selector | None = None
    subscription: SubscriptionEntry | None = None

    @property
    def source(self) -> str:
        """What its topic is known by, if the lane may hold the messages of others too."""
        is_mixed = self.subscription and self.subscription.may_mix_topics
        return self.settings.uid or self.settings.name if is_mixed else ""

    @property
    def takes_everything(self) -> bool:
        entry = self.subscription
        return not (self.selector or (entry and (entry.no_local or entry.direct)))


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One physical destination that a send reaches, and the lanes that it feeds."""

    destination: Destination
    shard: int
    queues: tuple[Target, ...] = ()
    subscriptions: tuple[Target, ...] = ()
    history: str = ""  # set for a topic
    selectors: tuple[Selector, ...] = ()  # of the forwarding that leads here
    temporary: TemporaryEntry | None = None
    trace_property: str = ""  # a topic's, which may have no target to name it


class Placement(msgspec.Struct, frozen=True):
    """One stored copy of a message, and the lanes that share it: a queue, or subscriptions."""

    shard: int
    destination: Destination  # as consumers will see it
    addressed_uid: str  # of the destination whose duplicate ids apply, if any
    temporary: TemporaryEntry | None
    lanes: tuple[str, ...]
    limited: tuple[Target, ...]  # those of the lanes that have a limit
    value_property: str = ""  # by which a queue keeps only the last value
    history: str = ""
    direct: tuple[SubscriptionEntry, ...] = ()  # these get it without the store
    sources: tuple[Source, ...] = ()
    queue: str = ""  # the name of one that is fed by `destination`


class Route:
    """`members` are the addressed destinations: the uid of each, and the endpoints behind it.

    `traced_by` are the properties that the timeline is to keep. `nowhere` stands in where no
    selector takes a message, so that the timeline has it all the same. `addressed` is for the map,
    and leaves temporaries out. `schedules` are the placements of a message that repeats.
    """

    def __init__(
        self,
        members: Sequence[tuple[str, Sequence[Endpoint]]],
        clock: Clock,
        *,
        volatile: bool,
        traced_by: Collection[str] = (),
        nowhere: Placement | None = None,
        addressed: Addressed = ("", ()),
        schedules: Sequence[Placement] = (),
    ) -> None:
        endpoints = [endpoint for _, its in members for endpoint in its]
        targets = [t for each in endpoints for t in (*each.queues, *each.subscriptions)]
        self.members = members
        self.addressed = addressed
        self.schedules = schedules
        self.traced_by = {*traced_by, *(t.settings.trace_property for t in targets)} - {""}
        self._nowhere = [nowhere] if nowhere else []
        # Whether it rests on subscriptions or temporaries, which change more than the catalog.
        self.volatile = volatile
        self.offers = max(len(targets), len(endpoints))  # the decisions that one message takes
        self._clock = clock
        # The placements of every message, where nothing about a message can change them.
        self.fixed: list[Placement] | None = None
        if all(t.takes_everything for t in targets) and not any(e.selectors for e in endpoints):
            self.fixed = self.place(Envelope("", endpoints[0].destination, 0), ())

    def place(self, envelope: Envelope, origins: Collection[str]) -> list[Placement]:
        """A destination or queue that is reached in several ways gets one copy (EXT-14)."""
        placements = []
        reached: set[object] = set()
        for uid, endpoints in self.members:
            for endpoint in endpoints:
                destination = endpoint.destination
                if destination in reached or not all(s(envelope) for s in endpoint.selectors):
                    continue
                reached.add(destination)
                placed = addressed_to(envelope, destination)
                if endpoint.history or endpoint.subscriptions:
                    placements += self._in_subscriptions(placed, uid, endpoint, origins)
                for queue in endpoint.queues:
                    if queue.lane not in reached and (not queue.selector or queue.selector(placed)):
                        reached.add(queue.lane)
                        placements.append(_in_queue(uid, endpoint, queue))
        return placements or self._nowhere

    def _in_subscriptions(
        self, envelope: Envelope, uid: str, endpoint: Endpoint, origins: Collection[str]
    ) -> list[Placement]:
        """One for each shard. The topic's own counts the message, and passes on the direct ones."""
        by_shard: dict[int, list[Target]] = {endpoint.shard: []}
        direct = []
        for target in endpoint.subscriptions:
            entry = target.subscription
            if target.selector and not target.selector(envelope):
                continue
            if entry and entry.no_local and entry.no_local in origins:
                continue
            if entry and entry.direct and self._goes_directly(entry, envelope, target.settings):
                direct.append(entry)
            else:
                by_shard.setdefault(target.shard, []).append(target)
        own = by_shard.pop(endpoint.shard)
        return [
            _in_lanes(uid, endpoint, endpoint.shard, own, endpoint.history, direct),
            *(_in_lanes(uid, endpoint, shard, its, "", ()) for shard, its in by_shard.items()),
        ]

    def _goes_directly(
        self, entry: SubscriptionEntry, envelope: Envelope, topic: Definition
    ) -> bool:
        """A subscriber that accepts loss is served without the store, unless the message has to
        wait (EXT-19, EXT-20)."""
        if topic.paused or (entry.direct != "all" and envelope.persistent):
            return False
        return not envelope.deliver_ms or envelope.deliver_ms <= self._clock.now_ms()


def addressed_to(envelope: Envelope, destination: Destination) -> Envelope:
    if envelope.destination == destination:
        return envelope
    return msgspec.structs.replace(envelope, destination=destination)


def _in_lanes(
    uid: str,
    endpoint: Endpoint,
    shard: int,
    targets: list[Target],
    history: str,
    direct: Sequence[SubscriptionEntry],
) -> Placement:
    stored, limited, sources = [], [], []
    for target in targets:
        entry, topic = target.subscription, target.settings
        stored.append(target.lane)
        if _is_limited(topic):
            limited.append(target)
        if entry and entry.may_mix_topics:
            drops = _is_limited(topic) and topic.when_full == "drop_oldest"
            sources.append(Source(target.lane, target.source, topic.name, drops))
    return Placement(
        shard, endpoint.destination, uid, endpoint.temporary, tuple(stored), tuple(limited),
        history=history, direct=tuple(direct), sources=tuple(sources),
    )  # fmt: skip


def _in_queue(uid: str, endpoint: Endpoint, queue: Target) -> Placement:
    limited = (queue,) if _is_limited(queue.settings) else ()
    return Placement(
        queue.shard, endpoint.destination, uid, endpoint.temporary, (queue.lane,), limited,
        queue.settings.last_value_property, queue=queue.settings.name if endpoint.history else "",
    )  # fmt: skip


def _is_limited(settings: Definition) -> bool:
    return bool(settings.max_depth or settings.max_bytes)
