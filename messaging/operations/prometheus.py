"""The figures that a caller may see, in Prometheus's text format."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from messaging.model.storage import ShardHealth
from messaging.model.tallies import percentile_ms
from messaging.models import Alert, Notification
from messaging.operations import backlogs
from messaging.operations.alerts import viewing
from messaging.operations.callers import Caller
from messaging.operations.observe import bridges, broker, figures, series, usage
from messaging.operations.observe.figures import Figures
from registry import teams

_GAUGES = {
    "messages_ready": ("ready", "Messages that wait for a consumer."),
    "messages_in_flight": ("held", "Messages that are delivered and not yet acknowledged."),
    "messages_delayed": ("delayed", "Messages that are not yet due."),
    "message_bytes": ("bytes", "The size of the messages held."),
    "messages_unreadable": ("unreadable", "Messages in a damaged segment of the spool."),
    "memory_bytes": ("memory_bytes", "About what the messages take in Redis."),
    "spooled_bytes": ("spooled_bytes", "The size of the messages that are in the spool."),
    "consumers": ("consumers", "Open consumers."),
}
_COUNTERS = {
    "messages_sent": ("sent", "Messages sent."),
    "messages_acknowledged": ("acknowledged", "Messages acknowledged."),
    "messages_expired": ("expired", "Messages that expired."),
    "messages_dead_lettered": ("dead", "Messages moved to a dead-letter queue."),
}
# Each has a series only where the setting is not 0. The number divides it.
_SETTINGS = {
    "max_messages": ("max_depth", 1, "The depth at which it is full."),
    "max_bytes": ("max_bytes", 1, "The size at which it is full."),
    "alert_messages": ("alert_depth", 1, "The depth from which it alerts."),
    "alert_age_seconds": ("alert_age_ms", 1000, "The wait from which it alerts."),
    "alert_stuck_seconds": ("alert_stuck_ms", 1000, "How long it may stall before it alerts."),
}
_SHARD_GAUGES: dict[str, tuple[str, Callable[[ShardHealth], int]]] = {
    "up": ("1 while it answers this node.", lambda shard: not shard.trouble),
    "replicas": ("How many each write waits for.", lambda shard: shard.replicas),
    "messages": ("Those that are not yet settled.", lambda shard: shard.messages or 0),
    "primary_used_bytes": ("Its primary's memory in use.", lambda shard: shard.memory.used_bytes),
    "primary_limit_bytes": (
        "Where sends to its primary stop; 0 if nowhere.",
        lambda shard: shard.memory.send_limit_bytes,
    ),
}
_TIMES = {
    "waiting": "From being stored to the first delivery",
    "handling": "From a delivery to its acknowledgement",
}
_LABELS = ("kind", "destination", "subscription")


def render(caller: Caller) -> bytes:
    return generate_latest(_Snapshot(caller))


@dataclass
class _Snapshot(Collector):
    caller: Caller

    def collect(self) -> Iterator[Metric]:
        subscriptions = backlogs.subscriptions(self.caller)
        durable = [
            each for each in subscriptions if each.subscription and each.subscription.durable
        ]
        measured = figures.measure([*backlogs.destinations(self.caller), *durable], at_once=True)
        rows = [
            ((b.kind, b.definition.name, b.name if b.subscription else ""), found)
            for found in measured
            if not found.is_away  # A gap says so, where a zero would mislead.
            for b in [found.backlog]
        ]
        for family, table in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
            for name, (figure, text) in table.items():
                metric = family(f"waypost_{name}", text, labels=_LABELS)
                for labels, found in rows:
                    metric.add_metric(labels, getattr(found, figure))
                yield metric
        ages = GaugeMetricFamily(
            "waypost_oldest_message_age_seconds",
            "The longest wait of a ready message.",
            labels=_LABELS,
        )
        for labels, found in rows:
            ages.add_metric(labels, found.age_ms / 1000)
        yield ages
        for name, (setting, unit, text) in _SETTINGS.items():
            metric = GaugeMetricFamily(f"waypost_{name}", text, labels=_LABELS)
            for labels, found in rows:
                # A topic's limits bind each subscription, and its thresholds their sum.
                other = "topic" if setting.startswith("max_") else "subscription"
                applies = found.backlog.kind != (other if "stuck" not in setting else "topic")
                if applies and (value := getattr(found.backlog.definition, setting)):
                    metric.add_metric(labels, value / unit)
            yield metric
        yield from _of_times(rows)
        yield from self._of_teams(rows)
        yield from self._of_alerts()
        if self.caller.sees_everything:
            yield from self._of_broker()
        if self.caller.is_operator:
            yield from _of_bridges(bridges.states(self.caller))

    def _of_teams(self, rows: Sequence[tuple[tuple[str, ...], Figures]]) -> Iterator[Metric]:
        known = self.caller.catalog
        seen = teams.seen_by(known, self.caller.principal)
        owners = GaugeMetricFamily("waypost_owner", "1, with its team.", labels=(*_LABELS, "team"))
        for labels, found in rows:
            if (team := found.backlog.team(known)) and team in seen:
                owners.add_metric((*labels, team.name), 1)
        by = ("team", "resource")
        used = GaugeMetricFamily("waypost_team_used", "What counts against a quota.", labels=by)
        quota = GaugeMetricFamily("waypost_team_quota", "Only where there is one.", labels=by)
        for use in usage.of_teams(known, seen):
            used.add_metric((use.team.name, use.resource), use.used)
            if use.quota:
                quota.add_metric((use.team.name, use.resource), use.quota)
        yield from (owners, used, quota)

    def _of_alerts(self) -> Iterator[Metric]:
        firing = Counter(
            each.alert.kind for each in viewing.alerts(self.caller) if not each.silence
        )
        metric = GaugeMetricFamily("waypost_alerts_firing", "Not silenced.", labels=("alert",))
        for kind in Alert.Kind.values:
            metric.add_metric((kind,), firing[kind])
        yield metric

    def _of_broker(self) -> Iterator[Metric]:
        health = broker.health(self.caller)
        storage = health.storage
        memory, spool, left = storage.memory, storage.spool, storage.seconds_left
        failing = Notification.objects.filter(due_at__isnull=False).exclude(error="")
        gauges: list[tuple[str, str, float | None]] = [
            ("nodes", "Nodes that take clients.", len(health.nodes)),
            ("connections", "Open connections.", sum(node.connections for node in health.nodes)),
            ("last_sample_timestamp_seconds", "When Celery last looked.", health.sampled_ms / 1000),
            ("notifications_failing", "Those that wait after a failed try.", failing.count()),
            ("storage_used_bytes", "Redis's memory in use.", memory.used_bytes),
            ("storage_limit_bytes", "Where sends stop; 0 if nowhere.", memory.send_limit_bytes),
            ("storage_full", "1 while sends are refused.", bool(storage.refusal)),
            ("weak_durability", "1 if Redis may lose messages.", bool(storage.weaknesses)),
            ("storage_seconds_left", "At the present rate.", math.inf if left is None else left),
            ("disk_free_bytes", "On the disk of the private Redis.", storage.disk_free_bytes),
            ("spool_free_bytes", "On the disk of its folder.", storage.spool_free_bytes),
        ]
        if spool is not None:
            gauges += [
                ("spool_used_bytes", "The size of its segments.", spool.used_bytes),
                ("spool_failing", "1 while it cannot be used.", bool(spool.trouble)),
                ("spool_damaged_segments", "Missing ones included.", len(spool.damaged)),
            ]
        for name, text, value in gauges:
            if value is not None:
                yield GaugeMetricFamily(f"waypost_{name}", text, value)
        if storage.shards:
            yield from _of_shards(storage.shards)


def _of_times(rows: Sequence[tuple[tuple[str, ...], Figures]]) -> Iterator[Metric]:
    for name, by_key in series.recent_times().items():
        text = f"{_TIMES[name]}, over the last five to ten minutes."
        metric = GaugeMetricFamily(f"waypost_{name}_seconds", text, labels=(*_LABELS, "quantile"))
        for labels, found in rows:
            for share in series.PERCENTILES.values() if found.backlog.key in by_key else ():
                ms = percentile_ms(by_key[found.backlog.key], share) or 0
                metric.add_metric((*labels, str(share)), ms / 1000)
        yield metric


def _of_bridges(states: list[bridges.BridgeState]) -> Iterator[Metric]:
    by = ("bridge",)
    up = GaugeMetricFamily("waypost_bridge_up", "1 while it runs. None if paused.", labels=by)
    moved = CounterMetricFamily("waypost_bridge_moved", "Since it was started.", labels=by)
    for each in states:
        if each.state != "paused":
            up.add_metric((each.bridge.name,), each.state == "running")
            moved.add_metric((each.bridge.name,), each.progress.moved)
    yield from (up, moved)


def _of_shards(shards: list[ShardHealth]) -> Iterator[Metric]:
    for name, (text, read) in _SHARD_GAUGES.items():
        metric = GaugeMetricFamily(f"waypost_shard_{name}", text, labels=("shard", "primary"))
        for shard in shards:
            if name == "up" or not shard.trouble:
                metric.add_metric((str(shard.number), shard.primary), read(shard))
        yield metric
