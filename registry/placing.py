"""Giving each destination its place, which decides its shard on a Redis Cluster.

Destinations take the places in turn, so they spread evenly. One that belongs with another takes
that one's: by a shard key, as its dead-letter or expiry queue, or as a queue of its virtual topic.
"""

from collections.abc import Iterable, Iterator, Sequence

from django.conf import settings
from django.core.exceptions import ValidationError

from registry import patterns
from registry.definitions import COMPANIONS, PLACES, Definition, place_in, placed
from registry.loading import current_catalog
from registry.models import Destination, Placing, Registry


class Placer:
    """Knows the places of the destinations that it has been shown or has placed."""

    def __init__(self, next_place: int) -> None:
        self.next_place = next_place
        self._places: dict[tuple[str, str], int] = {}  # by kind and name, and by "key" and that

    def of_key(self, definition: Definition) -> int | None:
        return self._places.get(("key", definition.shard_key))

    def note(self, definition: Definition, place: int) -> None:
        self._places[definition.kind, definition.name] = place
        if definition.shard_key:
            self._places.setdefault(("key", definition.shard_key), place)

    def place(self, definition: Definition) -> int:
        found = (self._places.get(other) for other in _belongs_with(definition))
        if (place := next((each for each in found if each is not None), None)) is None:
            place, self.next_place = self.next_place, (self.next_place + 1) % PLACES
        self.note(definition, place)
        return place


def in_placing_order(definitions: Iterable[Definition]) -> list[Definition]:
    """Each comes after any whose name its own is made from."""
    return sorted(definitions, key=lambda each: len(each.name) * any(_namesakes(each)))


def assign(saved: Sequence[tuple[Destination | None, Destination]]) -> None:
    """For rows that are about to be written, each after the row as it is stored, if it is.

    Raises ValidationError if a changed key would take a destination to another shard.
    """
    new = {row.uid: row for _, row in saved if not row.is_placed}
    rekeyed = [row for old, row in saved if old and row.shard_key not in ("", old.shard_key)]
    if not (new or rekeyed):
        return
    definitions = in_placing_order(row.definition() for row in new.values())
    placer, moved = Placer(Registry.get().next_place), dict[str, int]()
    if rekeyed or any(any(_belongs_with(each)) for each in definitions):
        moved = dict(Placing.objects.values_list("uid", "place"))
        for uid, known in current_catalog().by_uid.items():
            placer.note(known, moved.get(uid, place_in(uid)))
    for row in rekeyed:
        place, wanted = moved.get(row.uid, place_in(row.uid)), placer.of_key(row.definition())
        if wanted is not None and (place - wanted) % settings.WAYPOST_SHARDS:
            raise ValidationError({"shard_key": _CANNOT_MOVE.format(row.name)})
        placer.note(row.definition(), place)
    for definition in definitions:
        row = new[definition.uid]
        row.uid, row.is_placed = placed(row.uid, placer.place(definition)), True
    Registry.objects.update(next_place=placer.next_place)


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
