"""The operations that go to Redis together, as one call of lua/batch.lua."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from messaging.model import lanes
from messaging.store.keys import Keys
from messaging.store.link import Command
from messaging.store.ops import Op
from messaging.store.scripts import BATCH

R = TypeVar("R")

# Past either of these a batch takes no more, so that no call keeps Redis for long.
_FULL_BYTES = 4 * 1024 * 1024
_FULL_OPS = 256

_encode = msgspec.msgpack.Encoder().encode


class Header(msgspec.Struct, array_like=True, gc=False):
    """In the order in which batch.lua unpacks it."""

    node: str
    clock_ahead_ms: int = 0
    # A batch that only reads leaves the next five at 0.
    link: int = 0
    number: int = 0
    generation: int = 0  # of this shard's part of the directory, as far as the node knows it
    home_generation: int = 0  # likewise of the home shard's, which has the routes
    timeline_limit: int = 0  # see timeline.lua
    # The batch fills in the rest.
    lanes: dict[str, int] | None = None  # the index of each one's first key
    keeping: dict[str, int] | None = None  # those that keep consumed messages, and for how long
    calls: list[tuple[Any, ...]] | None = None
    blobs: int = 0
    blobs_are_arguments: bool = False


class Reply(msgspec.Struct, array_like=True, gc=False):
    wrote: bool
    results: list[Any]
    woken: tuple[str, ...] = ()
    timers: tuple[tuple[str, int], ...] = ()
    changes: tuple[tuple[int, list[tuple[str, str | bool]]], ...] = ()
    failures: tuple[tuple[int, str], ...] = ()


decode_reply = msgspec.msgpack.Decoder(Reply).decode


class Batch:
    __slots__ = (
        "_all_keeping", "_arguments", "_calls", "_keeping", "_keys", "_lanes", "_of", "blobs",
        "callbacks", "home_generation", "size",
    )  # fmt: skip

    def __init__(
        self, of: Keys, home_generation: int = 0, keeping: Mapping[str, int] | None = None
    ) -> None:
        self.home_generation = home_generation  # under which it was built, however late it is sent
        self._of = of
        self._all_keeping = keeping
        self._keeping: dict[str, int] = {}
        self._keys = list(of.shared)
        self._lanes: dict[str, int] = {}
        self._arguments: list[bytes] = []
        self._calls: list[tuple[Any, ...]] = []
        self.blobs: list[bytes] = []
        self.size = 0
        self.callbacks: list[Callable[[Any], None]] = []

    @property
    def full(self) -> bool:
        return self.size > _FULL_BYTES or len(self._calls) >= _FULL_OPS

    def add(self, op: Op[R], done: Callable[[R], None]) -> None:
        for lane in op.lanes:
            if lane not in self._lanes:
                self._declare(lane)
        self._calls.append((len(self._arguments) + 1, len(self._keys), len(self.blobs), *op.call))
        if op.keys:
            self._keys += [self._of.prefix + key for key in op.keys]
        if op.arguments:
            self._arguments += op.arguments
            self.size += sum(map(len, op.arguments))
        if op.blobs:
            self.blobs += op.blobs
            self.size += sum(map(len, op.blobs))
        self.size += op.weight
        self.callbacks.append(done)

    def command(self, header: Header) -> Command:
        """The call, with any blobs among its arguments."""
        header.blobs_are_arguments = True
        return (*self._call(header), *self.blobs)

    def transaction(self, header: Header) -> list[Command]:
        """The call, after commands that add its blobs. Lua would hash every byte of them."""
        adding = [("XADD", self._of.blobs, "0-*", "m", blob) for blob in self.blobs]
        return [("MULTI",), *adding, self._call(header), ("EXEC",)]

    def _declare(self, lane: str) -> None:
        self._lanes[lane] = len(self._keys) + 1
        self._keys += self._of.of_lane(lane)
        if self._all_keeping and lane in self._all_keeping:
            self._keeping[lane] = self._all_keeping[lane]
            self._declare(lanes.of_consumed(lanes.uid(lane)))

    def _call(self, header: Header) -> Command:
        header.lanes, header.calls, header.blobs = self._lanes, self._calls, len(self.blobs)
        header.keeping = self._keeping
        return ("FCALL", BATCH, len(self._keys), *self._keys, _encode(header), *self._arguments)
