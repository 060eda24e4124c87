"""Figures over time. Each sample is added to three tiers at once, so none needs a later roll-up."""

from collections import Counter
from dataclasses import dataclass, field

from django.db import transaction

from messaging.model.clock import now_ms
from messaging.model.tallies import Buckets, percentile_ms
from messaging.models import Reading, Sample
from messaging.operations import backlogs
from messaging.operations.callers import Caller
from messaging.operations.observe import figures, traffic
from messaging.operations.observe.figures import BROKER, SAMPLE_MS, Figures
from messaging.operations.observe.traffic import Sampled
from registry.rights import SYSTEM

_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000

# Each span that can be charted, with its length and its step.
SPANS = {
    "15m": (15 * _MINUTE, SAMPLE_MS),
    "1h": (_HOUR, SAMPLE_MS),
    "6h": (6 * _HOUR, 5 * _MINUTE),
    "1d": (_DAY, 5 * _MINUTE),
    "1w": (7 * _DAY, _HOUR),
}
_TIERS = {step: length for length, step in SPANS.values()}  # the longest span of each step
# A backlog that holds messages and does not change still gets a row this often, to start a chart.
_REPEAT_MS = _HOUR
_KEPT_BEYOND_MS = 2 * _REPEAT_MS

_TIMES = ("waiting", "handling")
PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
_LEVELS = ("depth", "oldest_ms", "sent", "acknowledged", "in_rate", "out_rate", "alerting")


def measure_all() -> list[Figures]:
    """Every destination and named subscription."""
    caller = Caller.now(SYSTEM)
    named = [b for b in backlogs.subscriptions(caller) if b.subscription and b.subscription.name]
    return figures.measure([*backlogs.destinations(caller), *named], at_once=True)


def is_due(at_ms: int) -> bool:
    """Not for the turns that piled up while the worker was away."""
    return not Reading.objects.filter(key=BROKER, at_ms__gt=at_ms - SAMPLE_MS // 4).exists()


def save(measured: list[Figures], at_ms: int, sampled: Sampled | None = None) -> None:
    """Write down what has changed."""
    sampled = sampled or Sampled()
    with transaction.atomic():
        earlier = {reading.key: reading for reading in Reading.objects.all()}
        whole = earlier.pop(BROKER, None)
        gap_ms = at_ms - whole.at_ms if whole else SAMPLE_MS
        if not is_due(at_ms):
            return
        total = _blank(BROKER, at_ms)
        changes: list[tuple[Reading, int, int]] = []
        for each in measured:
            last = earlier.pop(each.backlog.key, None)
            if each.is_away and last:  # It stays as it was last seen.
                each.ready, each.oldest_ms = last.depth, last.oldest_ms
                each.sent, each.acknowledged = last.sent, last.acknowledged
            if last is None and not (each.sent or each.depth):
                continue
            last = last or _blank(each.backlog.key, at_ms)
            sent = max(each.sent - last.sent, 0)
            out = max(each.acknowledged - last.acknowledged, 0)
            now = Reading(
                last.key, at_ms, each.depth, each.oldest_ms, each.sent, each.acknowledged,
                sent * 1000 / gap_ms, out * 1000 / gap_ms, bool(each.alert),
            )  # fmt: skip
            is_old = now.depth and at_ms - last.at_ms >= _REPEAT_MS
            has_times = now.key in sampled.waiting or now.key in sampled.handling
            if (
                is_old
                or has_times
                or any(getattr(now, name) != getattr(last, name) for name in _LEVELS)
            ):
                changes.append((now, sent, out))
            if not each.backlog.subscription:  # Its topic has counted it.
                total.depth, total.sent = total.depth + now.depth, total.sent + sent
                total.acknowledged += out
                total.oldest_ms = min(filter(None, (total.oldest_ms, now.oldest_ms)), default=0)
        changes.append((total, total.sent, total.acknowledged))
        for key in earlier:  # of backlogs that are gone
            Reading.objects.filter(key=key).delete()
        Reading.objects.bulk_create(
            [reading for reading, _, _ in changes],
            update_conflicts=True,
            unique_fields=["key"],
            update_fields=["at_ms", *_LEVELS],
        )
        for step_ms in _TIERS:
            _add_to_tier(changes, sampled, step_ms, at_ms // step_ms * step_ms, gap_ms)
        traffic.save_flows(sampled, at_ms, gap_ms)


def _blank(key: str, at_ms: int) -> Reading:
    return Reading(key, at_ms, 0, 0, 0, 0, 0, 0, False)


def _add_to_tier(
    changes: list[tuple[Reading, int, int]],
    sampled: Sampled,
    step_ms: int,
    start_ms: int,
    gap_ms: int,
) -> None:
    begun = {each.key: each for each in Sample.objects.filter(step_ms=step_ms, at_ms=start_ms)}
    samples = []
    for reading, sent, acknowledged in changes:
        sample = begun.get(reading.key) or Sample(key=reading.key, step_ms=step_ms, at_ms=start_ms)
        sample.pk = None
        sample.depth, sample.oldest_ms = reading.depth, reading.oldest_ms
        sample.peak_depth = max(sample.peak_depth, reading.depth)
        sample.sent += sent
        sample.acknowledged += acknowledged
        sample.measured_ms += gap_ms
        sample.waiting = _added(sample.waiting, sampled.waiting.get(reading.key))
        sample.handling = _added(sample.handling, sampled.handling.get(reading.key))
        samples.append(sample)
    Sample.objects.bulk_create(
        samples,
        update_conflicts=True,
        unique_fields=["key", "step_ms", "at_ms"],
        update_fields=[
            "depth",
            "oldest_ms",
            "peak_depth",
            "sent",
            "acknowledged",
            "measured_ms",
            *_TIMES,
        ],
    )


def _added(stored: list[tuple[int, int]], more: Buckets | None) -> list[tuple[int, int]]:
    return list((Counter(dict(stored)) + more).items()) if more else stored


def forget_old(at_ms: int | None = None) -> None:
    traffic.forget_old(at_ms or now_ms())
    for step_ms, length_ms in _TIERS.items():
        before_ms = (at_ms or now_ms()) - length_ms - _KEPT_BEYOND_MS
        Sample.objects.filter(step_ms=step_ms, at_ms__lt=before_ms).delete()


@dataclass
class Series:
    """One value a step from `start_ms`, and None for a step in which nothing was measured."""

    start_ms: int
    step_ms: int
    depth: list[float | None] = field(default_factory=list)  # the step's peak
    in_rate: list[float | None] = field(default_factory=list)
    out_rate: list[float | None] = field(default_factory=list)
    age_ms: list[float | None] = field(default_factory=list)
    # By percentile. These are also None where no message was delivered, or none acknowledged.
    waiting_ms: dict[str, list[float | None]] = field(default_factory=dict)
    handling_ms: dict[str, list[float | None]] = field(default_factory=dict)


def read(key: str, span: str, at_ms: int | None = None) -> Series:
    length_ms, step_ms = SPANS[span]
    at_ms = at_ms or now_ms()
    start_ms = (at_ms - length_ms) // step_ms * step_ms
    tier = Sample.objects.filter(step_ms=step_ms)
    # The broker's own row is written at every turn, so it tells when measuring went on.
    turns = tier.filter(key=BROKER, at_ms__gte=start_ms)
    measured = dict(turns.values_list("at_ms", "measured_ms"))
    columns = ("at_ms", "peak_depth", "depth", "oldest_ms", "sent", "acknowledged")
    own = tier.filter(key=key).values_list(*columns)
    rows = {row[0]: row[1:] for row in own.filter(at_ms__gte=start_ms)}
    before = own.filter(at_ms__lt=start_ms).order_by("-at_ms").first()
    depth, oldest_ms = before[2:4] if before else (0, 0)
    series = Series(start_ms, step_ms)
    for moment in range(start_ms, at_ms + 1, step_ms):
        peak, depth, oldest_ms, sent, out = rows.get(moment, (depth, depth, oldest_ms, 0, 0))
        values: tuple[float | None, ...] = (None,) * 4
        if over_ms := measured.get(moment):
            age_ms = max(min(moment + step_ms, at_ms) - oldest_ms, 0) if oldest_ms else 0
            values = peak, sent * 1000 / over_ms, out * 1000 / over_ms, age_ms
        lists = (series.depth, series.in_rate, series.out_rate, series.age_ms)
        for column, value in zip(lists, values, strict=True):
            column.append(value)
    timed = list(tier.filter(key=key, at_ms__gte=start_ms).values_list("at_ms", *_TIMES))
    for number, lines in enumerate((series.waiting_ms, series.handling_ms), 1):
        buckets = {row[0]: dict(row[number]) for row in timed if row[number]}
        for name, share in PERCENTILES.items():
            moments = range(start_ms, at_ms + 1, step_ms)
            lines[name] = [
                percentile_ms(buckets[m], share) if m in buckets else None for m in moments
            ]
    return series


def recent_times() -> dict[str, dict[str, Buckets]]:
    """Of the last five to ten minutes: for "waiting" and "handling", the buckets by backlog."""
    step_ms = 5 * _MINUTE
    rows = Sample.objects.filter(step_ms=step_ms, at_ms__gt=now_ms() - 2 * step_ms)
    found: dict[str, dict[str, Buckets]] = {name: {} for name in _TIMES}
    for key, *times in rows.values_list("key", *_TIMES):
        for name, pairs in zip(_TIMES, times, strict=True):
            if pairs:
                found[name].setdefault(key, Counter()).update(dict(pairs))
    return found
