"""Giving each destination its place, which decides its shard on a Redis Cluster.

A new one goes to the primary that has the fewest. One that belongs with another goes with that: by
a shard key, as its dead-letter or expiry queue, or as a queue of its virtual topic.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from django.conf import settings
from django.core.exceptions import ValidationError

from registry import hooks, patterns
from registry.definitions import COMPANIONS, Definition, place_in, placed
from registry.loading import current_catalog
from registry.models import Destination, Placing

# A write to a shard has a fixed cost, which its destinations share. Yet only whole shards can move
# to a new primary. So each shard gets this many before its primary's next shard gets any.
_ENOUGH_TO_SHARE = 16


class Placer:
    """Knows the shards of the destinations that it has been shown or has placed."""

    def __init__(self, primaries: Sequence[Sequence[int]]) -> None:
        """Each primary is the numbers of its shards."""
        self._primaries = primaries
        self._counts: Counter[int] = Counter()
        self._shards: dict[tuple[str, str], int] = {}  # by kind and name, and by "key" and that

    def of_key(self, definition: Definition) -> int | None:
        return self._shards.get(("key", definition.shard_key))

    def note(self, definition: Definition, shard: int) -> None:
        self._counts[shard] += 1
        self._shards[definition.kind, definition.name] = shard
        if definition.shard_key:
            self._shards.setdefault(("key", definition.shard_key), shard)

    def place(self, definition: Definition) -> int:
        found = (self._shards.get(other) for other in _belongs_with(definition))
        if (shard := next((each for each in found if each is not None), None)) is None:
            count = self._counts.__getitem__
            shards = min(self._primaries, key=lambda its: sum(map(count, its)))
            filling = [each for each in shards if count(each) < _ENOUGH_TO_SHARE]
            # A new key gets a shard as nearly to itself as there is.
            shard = filling[0] if filling and not definition.shard_key else min(shards, key=count)
        self.note(definition, shard)
        return shard


def in_placing_order(definitions: Iterable[Definition]) -> list[Definition]:
    """Each comes after any whose name its own is made from."""
    return sorted(definitions, key=lambda each: len(each.name) * any(_namesakes(each)))


def assign(saved: Sequence[tuple[Destination | None, Destination]]) -> None:
    """For rows that are about to be written, each after the row as it is stored, if it is.

    Raises ValidationError if a changed key would take a destination to another shard.
    """
    new = {row.uid: row for _, row in saved if not row.is_placed}
    rekeyed = [row for old, row in saved if old and row.shard_key not in ("", old.shard_key)]
    if (count := settings.WAYPOST_SHARDS) == 1 or not (new or rekeyed):
        return
    moved = dict(Placing.objects.values_list("uid", "place"))

    def shard_of(uid: str) -> int:
        return int(moved.get(uid, place_in(uid)) % count)

    placer = Placer(hooks.primaries() or [[shard] for shard in range(count)])
    catalog = current_catalog()
    for uid, known in catalog.by_uid.items():
        placer.note(known, shard_of(uid))
    for row in rekeyed:
        if placer.of_key(row.definition()) not in (None, shard_of(row.uid)):
            raise ValidationError({"shard_key": _CANNOT_MOVE.format(row.name)})
        placer.note(row.definition(), shard_of(row.uid))
    for definition in in_placing_order(row.definition(catalog.policies) for row in new.values()):
        row = new[definition.uid]
        row.uid, row.is_placed = placed(row.uid, placer.place(definition)), True


_CANNOT_MOVE = (
    "{!r} is on another shard than the destinations with this key, and cannot move. Create a new "
    "one with the key, and rebind its names to that."
)


def _belongs_with(definition: Definition) -> Iterator[tuple[str, str]]:
    return iter([("key", definition.shard_key)]) if definition.shard_key else _namesakes(definition)


def _namesakes(definition: Definition) -> Iterator[tuple[str, str]]:
    if definition.kind == "queue":
        if topic := patterns.virtual_topic_of(definition.name):
            yield "topic", topic
        for prefix in filter(definition.name.startswith, COMPANIONS.values()):
            yield from ((kind, definition.name.removeprefix(prefix)) for kind in ("queue", "topic"))
