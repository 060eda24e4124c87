"""A backlog's figures at this moment, and lists of destinations by them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model.clock import now_ms
from messaging.models import Reading
from messaging.operations import backlogs, wording
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller

SAMPLE_MS = 10_000
BROKER = ""  # the key of the readings and samples of all destinations together

Order = Literal["name", "depth", "age"]

_SUMMED = (
    "ready", "held", "delayed", "unreadable", "bytes", "memory_bytes", "spooled_bytes",
    "acknowledged", "expired", "dead",
)  # fmt: skip
_MOST_ALERTS = 10
_A_TURN = 250  # backlogs measured before the event loop is given back


@dataclass(slots=True)
class Figures:
    """A topic's are those of its own subscriptions, added up."""

    backlog: Backlog
    shard: int | None = None  # on a cluster
    is_away: bool = False  # Its figures are unknown, because a shard does not answer.
    ready: int = 0
    held: int = 0
    delayed: int = 0
    unreadable: int = 0  # in a damaged segment of the spool
    bytes: int = 0
    # Where they lie. A body that subscriptions share counts for each.
    memory_bytes: int = 0
    spooled_bytes: int = 0
    retained: int = 0  # a topic's history
    consumers: int = 0
    oldest_ms: int = 0  # when the oldest ready message was stored; 0 if there is none
    # Totals since it was created.
    sent: int = 0
    acknowledged: int = 0
    expired: int = 0
    dead: int = 0
    # Messages a second, over the last ten to twenty seconds.
    in_rate: float = 0
    out_rate: float = 0

    @property
    def depth(self) -> int:
        return self.ready + self.held + self.delayed + self.unreadable

    @property
    def age_ms(self) -> int:
        return max(now_ms() - self.oldest_ms, 0) if self.oldest_ms else 0

    @property
    def alert(self) -> str:
        """Why it needs an operator: it is past a threshold, damaged, or set aside (TOPIC-6)."""
        settings = self.backlog.definition
        if self.unreadable:
            return f"has {wording.counted(self.unreadable)} in a damaged segment of the spool"
        if self.backlog.is_set_aside and self.depth:
            return f"holds {wording.counted(self.depth)} that no subscriber will get"
        if 0 < settings.alert_depth <= self.depth:
            return f"holds {wording.counted(self.depth)}; the threshold is {settings.alert_depth:,}"
        if 0 < settings.alert_age_ms <= self.age_ms:
            waited, limit = map(wording.duration, (self.age_ms, settings.alert_age_ms))
            return f"has a message that has waited {waited}; the threshold is {limit}"
        return ""


def measure(wanted: Sequence[Backlog], *, at_once: bool = False) -> list[Figures]:
    """The figures without their rates. `at_once` waits for no shard that is away."""

    async def some(admin: Admin, these: Sequence[Backlog]) -> list[Figures]:
        inspector, lanes, readers = admin.inspector, {}, {}
        for backlog in these:
            lanes[backlog.key] = readers[backlog.key] = [backlog.lane]
            if backlog.kind == "topic":
                entries = [e for e in inspector.subscriptions(backlog.definition) if not e.retired]
                readers[backlog.key] = [entry.id for entry in entries]
                # A wildcard's backlog holds the messages of other topics too.
                own = backlogs.of_subscriptions(admin, entries)
                lanes[backlog.key] = [
                    each.lane for each in own if each.definition.uid == backlog.key
                ]
        count = inspector.known_counts if at_once else inspector.counts
        counts = await count({b.lane for b in these}.union(*lanes.values()))
        oldest = await inspector.oldest_ms(lane for lane in counts if counts[lane].ready)
        found = []
        for backlog in these:
            found.append(figures := Figures(backlog, inspector.shard_of(backlog.lane)))
            if not all(lane in counts for lane in (backlog.lane, *lanes[backlog.key])):
                figures.is_away = True
                continue
            own_counts = counts[backlog.lane]
            figures.sent = own_counts.sent
            figures.retained = own_counts.ready if backlog.kind == "topic" else 0
            if figures.retained:
                figures.memory_bytes = own_counts.memory_bytes
                figures.spooled_bytes = own_counts.spooled_bytes
            figures.consumers = sum(len(inspector.consumers(each)) for each in readers[backlog.key])
            times = [oldest[lane] for lane in lanes[backlog.key] if lane in oldest]
            figures.oldest_ms = min(times, default=0)
            for lane, name in itertools.product(lanes[backlog.key], _SUMMED):
                setattr(figures, name, getattr(figures, name) + getattr(counts[lane], name))
        return found

    async def every(admin: Admin) -> list[Figures]:
        await admin.sync()
        starts = range(0, len(wanted), _A_TURN)
        return [each for at in starts for each in await some(admin, wanted[at : at + _A_TURN])]

    return runtime.run(every) if wanted else []


def read(wanted: Sequence[Backlog], *, at_once: bool = False) -> list[Figures]:
    """The figures, with rates that blend the last sample with what has happened since."""
    found = measure(wanted, at_once=at_once)
    readings = Reading.objects.in_bulk([BROKER, *(each.key for each in wanted)]) if found else {}
    since_ms = max(now_ms() - readings[BROKER].at_ms, 0) if BROKER in readings else 0
    for figures in found:
        last = readings.get(figures.backlog.key) or Reading(sent=0, acknowledged=0)
        sent = (last.in_rate or 0) * SAMPLE_MS + max(figures.sent - last.sent, 0) * 1000
        out = max(figures.acknowledged - last.acknowledged, 0) * 1000
        figures.in_rate = sent / (SAMPLE_MS + since_ms)
        figures.out_rate = ((last.out_rate or 0) * SAMPLE_MS + out) / (SAMPLE_MS + since_ms)
    return found


def listed(
    caller: Caller, text: str = "", kind: str = "", order: Order = "name"
) -> Iterator[Backlog]:
    """Destinations with `text` in a name. The last sample orders them by depth or age."""
    known, needle = caller.catalog, text.casefold()

    def is_wanted(backlog: Backlog) -> bool:
        definition = backlog.definition
        names = (definition.name, *known.bound_names.get(definition.uid, ()))
        return kind in ("", definition.kind) and needle in "\n".join(names).casefold()

    ranked: set[str] = set()
    if order != "name":
        readings = Reading.objects.filter(depth__gt=0).order_by("-depth", "key")
        if order == "age":
            readings = readings.filter(oldest_ms__gt=0).order_by("oldest_ms", "key")
        for backlog in _visible(caller, readings.values_list("key", flat=True).iterator(100)):
            ranked.add(backlog.key)
            if is_wanted(backlog):
                yield backlog
    yield from (b for b in backlogs.destinations(caller) if is_wanted(b) and b.key not in ranked)


def _visible(caller: Caller, keys: Iterator[str]) -> Iterator[Backlog]:
    definitions = filter(None, map(caller.catalog.by_uid.get, keys))
    return (each for each in map(Backlog, definitions) if each.is_listed(caller))


def alerting(caller: Caller) -> list[Backlog]:
    """What was set aside last, then the deepest of those past a threshold at the last sample."""
    keys = Reading.objects.filter(alerting=True).order_by("-depth").values_list("key", flat=True)
    set_aside = [each for each in backlogs.subscriptions(caller) if each.is_set_aside]
    set_aside.sort(key=lambda each: each.set_aside_ms, reverse=True)
    holding = [found.backlog for found in measure(set_aside, at_once=True) if found.depth]
    past_one = _visible(caller, keys.iterator(100))
    return list(itertools.islice(itertools.chain(holding, past_one), _MOST_ALERTS))
