"""Which shard a lane is on, and which of Redis Cluster's slots a shard is in.

Every destination and subscription has a *place*, which is fixed when it is made. Its shard is the
place modulo the number of shards.
"""

import itertools
from collections.abc import Mapping
from functools import cache

from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS
from redis.crc import key_slot

from messaging.model import lanes
from registry.definitions import place_in

HOME_TAG = "0"
_SLOT_TOLERANCE = 16


class Layout:
    """`moved` has the places that were given, by uid, when one Redis was moved to a cluster."""

    def __init__(self, count: int, moved: Mapping[str, int]) -> None:
        self.count = count
        self._moved = moved

    def shard_of(self, lane: str) -> int:
        return self.shard_of_uid(lanes.uid(lane)) if self.count > 1 else 0

    def shard_of_uid(self, uid: str) -> int:
        place = self._moved.get(uid)
        return (place_in(uid) if place is None else place) % self.count


def slot_of(tag: str) -> int:
    return key_slot(tag.encode())


@cache
def tags(count: int) -> tuple[str, ...]:
    """The hash tag of each shard.

    Their slots are evenly spaced, so primaries with equal ranges of slots get equal numbers of
    shards.
    """
    found = [HOME_TAG]
    for number in range(1, count):
        wanted = (slot_of(HOME_TAG) + number * SLOTS // count) % SLOTS
        tries = (f"{number}.{attempt}" for attempt in itertools.count())
        found.append(next(tag for tag in tries if 0 <= slot_of(tag) - wanted < _SLOT_TOLERANCE))
    return tuple(found)
