"""Samples the store's tallies: how long messages wait and are handled, and who moves them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model import lanes, tickets
from messaging.model.tallies import Buckets, Tallies
from messaging.models import Flow
from messaging.operations.observe.figures import BROKER

KEPT_MS = 86_400_000  # for which a flow stays on the map


@dataclass
class Sampled:
    """By backlog. A topic has its subscriptions' times too."""

    waiting: defaultdict[str, Buckets] = field(default_factory=lambda: defaultdict(Counter))
    handling: defaultdict[str, Buckets] = field(default_factory=lambda: defaultdict(Counter))
    flows: Counter[tuple[str, bool, str, str]] = field(
        default_factory=Counter
    )  # as a Flow names them


def take() -> Sampled:
    async def read(admin: Admin) -> tuple[Tallies, dict[str, list[str]]]:
        tallies = await admin.traffic.take()
        await admin.sync()
        delivering = (flow.end for flow in tallies.flows if isinstance(flow.end, str))
        every = {*tallies.waiting, *tallies.handling, *delivering}
        return tallies, {lane: _keys_of(admin, lane) for lane in every}

    (tallies, keys), sampled = runtime.run(read), Sampled()
    for by_lane, by_key in (
        (tallies.waiting, sampled.waiting),
        (tallies.handling, sampled.handling),
    ):
        for lane, buckets in by_lane.items():
            for key in (*keys[lane], BROKER):
                by_key[key].update(buckets)
    for flow, count in tallies.flows.items():
        if not isinstance(flow.end, str):
            name, uids = flow.end
            sampled.flows.update({(flow.user, True, uid, name): count for uid in uids})
        elif keys[flow.end]:
            sampled.flows[flow.user, False, keys[flow.end][0], ""] += count
    return sampled


def _keys_of(admin: Admin, lane: str) -> list[str]:
    """A subscription with no name has no figures of its own."""
    governing, entry = admin.inspector.governing(lane), admin.inspector.subscription(lane)
    if governing is None or admin.inspector.is_temporary(lane):
        return []
    own = [lane] if entry and entry.name and not lanes.is_queue(lane) else []
    return [*own, *filter(None, [governing.uid])]


def save_flows(sampled: Sampled, at_ms: int, gap_ms: int) -> None:
    Flow.objects.bulk_create(
        [
            Flow(
                tickets.digest(repr((user, sends, key, name))),
                user,
                sends,
                key,
                name,
                count * 1000 / gap_ms,
                at_ms,
            )
            for (user, sends, key, name), count in sampled.flows.items()
        ],
        update_conflicts=True,
        unique_fields=["key"],
        update_fields=["rate", "at_ms"],
    )


def forget_old(at_ms: int) -> None:
    Flow.objects.filter(at_ms__lt=at_ms - KEPT_MS).delete()
