"""Counts that gather in the store until they are sampled: times by bucket, and traffic by user."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

# A time's bucket is the number of steps from the least, each about 19% longer than the last.
LEAST_US, STEPS_TO_DOUBLE = 100, 4

Buckets = Counter[int]
# Where a send went: the bound name that it used, if any, and the uids of the destinations.
Addressed = tuple[str, tuple[str, ...]]


class Flow(msgspec.Struct, array_like=True, frozen=True):
    """A user's sends to an address, or a user's deliveries from a lane."""

    user: str
    end: Addressed | str


@dataclass
class Tallies:
    waiting: dict[str, Buckets] = field(default_factory=dict)  # by lane
    handling: dict[str, Buckets] = field(default_factory=dict)
    flows: Counter[Flow] = field(default_factory=Counter)

    def add(self, kind: str, name: str, bucket: int, count: int) -> None:
        """`name` is a lane, or a Flow as JSON."""
        if kind == "flows":
            self.flows[msgspec.json.decode(name, type=Flow)] += count
        else:
            times = self.waiting if kind == "waiting" else self.handling
            times.setdefault(name, Counter())[bucket] += count


def percentile_ms(buckets: Mapping[int, int], share: float) -> float | None:
    """The middle of the bucket that it falls in, so within a tenth of the true time."""
    left = share * sum(buckets.values())
    for bucket in sorted(buckets):
        if (left := left - buckets[bucket]) <= 0:
            return float(LEAST_US * 2 ** ((bucket + 0.5) / STEPS_TO_DOUBLE) / 1000)
    return None
