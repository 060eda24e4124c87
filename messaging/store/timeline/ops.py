"""The Lua operations of the timeline and the tallies. Their files in lua/ops have the contracts."""

from messaging.store import keys
from messaging.store.ops import No, Op

_KEYS = (keys.VOLUMES, keys.VOLUME_BYTES)


def add_volume(listed: str, start: int, end: int, data: bytes | None) -> Op[bool]:
    return Op(("add_volume", listed, start, end), (), (data,) if data else (), _KEYS)


def drop_volumes(listed: list[str], offset: int) -> Op[No]:
    return Op(("drop_volumes", listed, offset), keys=_KEYS)


def add_flows(counts: dict[str, int]) -> Op[No]:
    return Op(("add_flows", counts))


def take_tallies() -> Op[tuple[bool, list[tuple[str, str, int, int]]]]:
    return Op(("take_tallies",))
