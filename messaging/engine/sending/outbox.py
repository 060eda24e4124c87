"""Gives the producers that have sends their turns in the next batch of a shard."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

import msgspec

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.routing.routes import Placement
from messaging.engine.sending.crossings import Crossing
from messaging.engine.sending.packing import Packer
from messaging.engine.sending.plans import Pending
from messaging.engine.tasks import Tasks
from messaging.model import limits
from messaging.model.errors import SpoolFailed
from messaging.store import entries, ops
from messaging.store.batch import Batch
from messaging.store.shard import Shard
from messaging.store.spooling import fetching
from messaging.store.writer import SENDS

logger = logging.getLogger(__name__)

_MERGED_BYTES = 3 * limits.MIB  # in one batch, work included
_MERGED_OPERATIONS = 128


class Turn(msgspec.Struct):
    """The first sends of a producer, which go into one batch."""

    sends: list[Pending]
    cost: int  # their size and work, in bytes
    plain: Placement | None  # set if all of them can be merged, since all go there
    shards: tuple[int, ...]  # that each of them touches, the deciding one first


class Sender(Protocol):
    sender_prefix: str
    origin: str

    def turn(self, shard: int) -> Turn | None:
        """None if it has to wait first. It then enlists again by itself."""

    def confirm(self, count: int) -> None: ...
    def finish(self, outcomes: ops.Outcomes) -> None: ...
    def try_again(self, *, may_merge: bool) -> None: ...
    def flush_answers(self) -> None: ...


class Outbox:
    """Takes the producers in the order in which they enlisted, until the batch is full.

    `expect` hears which lanes a batch sends to, and says whether any has a consumer on this node.
    """

    def __init__(
        self, cluster: Cluster, expect: Callable[[Iterable[str]], bool], tasks: Tasks
    ) -> None:
        self.work_ahead = 0  # of the plans that producers have made since the last batch
        self._cluster = cluster
        self._store = store = cluster.store
        self._expect = expect
        self._tasks = tasks
        self._waiting: list[deque[Sender]] = [deque() for _ in store.shards]
        self._scheduled = [False] * len(store.shards)
        self._builders = [partial(self._build, shard) for shard in store.shards]

    def enlist(self, sender: Sender, shard: int) -> None:
        self._waiting[shard].append(sender)
        if not self._scheduled[shard]:
            self._scheduled[shard] = True
            self._store.shards[shard].writer.schedule(SENDS, self._builders[shard])

    def _build(self, shard: Shard, batch: Batch) -> None:
        number = shard.number
        waiting, room, self.work_ahead = self._waiting[number], _MERGED_BYTES, 0
        merged: dict[object, list[tuple[Sender, Turn]]] = {}
        while waiting and room > 0 and len(merged) < _MERGED_OPERATIONS:
            sender = waiting.popleft()
            if not (turn := sender.turn(number)):
                continue
            if plain := turn.plain:
                merged.setdefault((plain.lanes, plain.history, plain.destination), []).append(
                    (sender, turn)
                )
                room -= turn.cost
                continue
            if len(turn.shards) > 1:
                crossing = Crossing(
                    self._cluster, turn.shards, turn.sends, sender.sender_prefix, sender.origin
                )
                self._tasks.spawn(self._cross(crossing, sender), vital=True)
                room -= turn.cost
                continue
            # Acknowledgements make room in a full queue, and free last values.
            shard.writer.add_deferred(batch)
            packer = Packer()
            for pending in turn.sends:
                packer.add(pending, sender.sender_prefix)
            self._add(shard, batch, packer, [(sender, turn)])
            if batch.full:
                break
        self._scheduled[number] = bool(waiting)
        if waiting:
            shard.writer.schedule(SENDS, self._builders[number])
        for turns in merged.values():
            packer = Packer()
            packer.add_merged([(turn.sends, sender.sender_prefix) for sender, turn in turns])
            self._add(shard, batch, packer, turns)

    def _add(
        self, shard: Shard, batch: Batch, packer: Packer, turns: Sequence[tuple[Sender, Turn]]
    ) -> None:
        is_expected = self._expect(packer.out.lanes)
        batch.add(ops.send(packer.out), partial(self._stored, shard, packer, turns, is_expected))

    def _stored(
        self,
        shard: Shard,
        packer: Packer,
        turns: Sequence[tuple[Sender, Turn]],
        is_expected: bool,
        result: ops.SendResult,
    ) -> None:
        if result == "stale":
            for sender, _ in turns:
                self._store.after_news(shard, partial(sender.try_again, may_merge=True))
            return
        before, outcomes, untrimmed = result
        if outcomes[0] == "split":
            for sender, _ in turns:
                sender.try_again(may_merge=False)
            return
        if untrimmed:
            trimming = self._tasks.spawn(self._trim(shard, untrimmed), vital=True)
            answer = partial(
                self._stored, shard, packer, turns, is_expected, (before, outcomes, [])
            )
            trimming.add_done_callback(lambda _: self._tasks.is_over or answer())
            return
        for sender, turn in turns:
            if turn.plain:
                sender.confirm(len(turn.sends))
            else:
                sender.finish(outcomes)
        for sender, _ in turns:
            sender.flush_answers()  # so that clients make their next messages while these are dealt
        self._pass_on(shard, packer, before, outcomes, is_expected)

    async def _cross(self, crossing: Crossing, sender: Sender) -> None:
        async def on_stored(shard: Shard, packer: Packer, stored: ops.Stored) -> None:
            before, outcomes, untrimmed = stored
            is_consumed = self._cluster.directory.consumers.keys() & packer.out.lanes
            self._pass_on(shard, packer, before, outcomes, bool(is_consumed))
            await self._trim(shard, untrimmed)

        if outcomes := await crossing.make(on_stored):
            sender.finish(outcomes)
            sender.flush_answers()
        else:
            await self._store.home.writer.run(ops.nothing())
            sender.try_again(may_merge=True)

    def _pass_on(
        self, shard: Shard, packer: Packer, before: int, outcomes: ops.Outcomes, is_expected: bool
    ) -> None:
        """Keep what was stored for this node's consumers, and deliver what goes directly."""
        for packed in packer.packed:
            run, outcome = packed.run, outcomes[packed.send] if packed.send < len(outcomes) else ""
            if outcome != "ok" and (isinstance(outcome, str) or run.check in outcome):
                continue  # It was not tried, or was refused, or is a duplicate.
            if packer.out.sends[packed.send].is_trial:
                continue
            if is_expected and run.placement.lanes and entries.is_unchanged(run.patch):
                for entry, bundle in zip(packed.entries(before), packed.bundles, strict=True):
                    shard.recent.add(run.placement.lanes[0], entry, bundle)
            if run.placement.direct:
                self._cluster.notices.deliver(shard, run.placement.direct, packed.messages(before))

    async def _trim(self, shard: Shard, untrimmed: list[ops.Untrimmed]) -> None:
        """Lanes that drop their oldest are within their limits before the senders are answered."""
        try:
            for each in untrimmed:
                await fetching.trim(shard, each)
        except SpoolFailed as error:
            logger.warning("A destination stays over its limit until its next send. %s", error)
