"""A large mapping that is changed a little at a time, while others still read it as it was."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

V = TypeVar("V")

_MOST_CHANGES = 1000  # Past this, they are worked into a copy of the whole.


def changed(before: Mapping[str, V], changes: dict[str, V | None]) -> Mapping[str, V]:
    """None removes a key."""
    if isinstance(before, _Layered):
        changes, before = before.changes | changes, before.base
    layered = _Layered(before, changes)
    return layered if len(changes) <= min(_MOST_CHANGES, len(before) // 100) else layered.whole


class _Layered(Mapping[str, V]):
    def __init__(self, base: Mapping[str, V], changes: dict[str, V | None]) -> None:
        self.base, self.changes = base, changes

    @cached_property
    def whole(self) -> dict[str, V]:
        whole = dict(self.base)
        for key, value in self.changes.items():
            if value is None:
                whole.pop(key, None)
            else:
                whole[key] = value
        return whole

    def get(self, key: str, default: Any = None) -> Any:
        value = self.changes[key] if key in self.changes else self.base.get(key)
        return default if value is None else value

    def __getitem__(self, key: str) -> V:
        value: V | None = self.get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole)

    def __len__(self) -> int:
        return len(self.whole)
