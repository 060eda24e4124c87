"""Gives the producers that have sends their turns in the store's next batch."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

import msgspec

from messaging.engine.cluster.notices import Notices
from messaging.engine.routing.routes import Placement
from messaging.engine.sending.packing import Packer
from messaging.engine.sending.plans import Pending
from messaging.engine.tasks import Tasks
from messaging.model import limits
from messaging.model.errors import SpoolFailed
from messaging.store import entries, ops
from messaging.store.batch import Batch
from messaging.store.spooling import fetching
from messaging.store.store import Store
from messaging.store.writer import SENDS

logger = logging.getLogger(__name__)

_MERGED_BYTES = 3 * limits.MIB  # in one batch, work included
_MERGED_OPERATIONS = 128

Outcomes = list[str | list[int]]  # one for each send that was tried: see send.lua


class Turn(msgspec.Struct):
    """The first sends of a producer, which go into one batch."""

    sends: list[Pending]
    cost: int  # their size and work, in bytes
    plain: Placement | None  # set if all of them can be merged, since all go there


class Sender(Protocol):
    sender_prefix: str

    def turn(self) -> Turn | None:
        """None if it has to wait first. It then enlists again by itself."""

    def confirm(self, count: int) -> None: ...
    def finish(self, outcomes: Outcomes) -> None: ...
    def try_again(self, *, may_merge: bool) -> None: ...
    def flush_answers(self) -> None: ...


class Outbox:
    """Takes the producers in the order in which they enlisted, until the batch is full.

    `expect` hears which lanes a batch sends to, and says whether any has a consumer on this node.
    """

    def __init__(
        self, store: Store, notices: Notices, expect: Callable[[Iterable[str]], bool], tasks: Tasks
    ) -> None:
        self.work_ahead = 0  # of the plans that producers have made since the last batch
        self._store = store
        self._notices = notices
        self._expect = expect
        self._tasks = tasks
        self._waiting: deque[Sender] = deque()
        self._scheduled = False

    def enlist(self, sender: Sender) -> None:
        self._waiting.append(sender)
        if not self._scheduled:
            self._scheduled = True
            self._store.writer.schedule(SENDS, self._build)

    def _build(self, batch: Batch) -> None:
        waiting, room, self.work_ahead = self._waiting, _MERGED_BYTES, 0
        merged: dict[object, list[tuple[Sender, Turn]]] = {}
        while waiting and room > 0 and len(merged) < _MERGED_OPERATIONS:
            sender = waiting.popleft()
            if not (turn := sender.turn()):
                continue
            if plain := turn.plain:
                merged.setdefault((plain.lanes, plain.history), []).append((sender, turn))
                room -= turn.cost
                continue
            # Acknowledgements make room in a full queue, and free last values.
            self._store.writer.add_deferred(batch)
            packer = Packer()
            for pending in turn.sends:
                packer.add(pending, sender.sender_prefix)
            self._add(batch, packer, [(sender, turn)])
            if batch.full:
                break
        self._scheduled = bool(waiting)
        if waiting:
            self._store.writer.schedule(SENDS, self._build)
        for turns in merged.values():
            packer = Packer()
            packer.add_merged([(turn.sends, sender.sender_prefix) for sender, turn in turns])
            self._add(batch, packer, turns)

    def _add(self, batch: Batch, packer: Packer, turns: Sequence[tuple[Sender, Turn]]) -> None:
        is_expected = self._expect(packer.lanes)
        batch.add(packer.operation(), partial(self._stored, packer, turns, is_expected))

    def _stored(
        self,
        packer: Packer,
        turns: Sequence[tuple[Sender, Turn]],
        is_expected: bool,
        result: ops.SendResult,
    ) -> None:
        if result == "stale" or result[1][0] == "split":
            for sender, _ in turns:
                sender.try_again(may_merge=result == "stale")
            return
        before, outcomes, untrimmed = result
        if untrimmed:
            answer = partial(self._stored, packer, turns, is_expected, (before, outcomes, []))
            self._tasks.spawn(self._trim(untrimmed, answer), vital=True)
            return
        for sender, turn in turns:
            if turn.plain:
                sender.confirm(len(turn.sends))
            else:
                sender.finish(outcomes)
        for sender, _ in turns:
            sender.flush_answers()  # so that clients make their next messages while these are dealt
        for packed in packer.packed:
            run, outcome = packed.run, outcomes[packed.send] if packed.send < len(outcomes) else ""
            if outcome != "ok" and (isinstance(outcome, str) or run.check in outcome):
                continue  # It was not tried, or was refused, or is a duplicate.
            if turns[0][1].sends[packed.send].send.is_trial:
                continue
            if is_expected and run.placement.lanes and entries.is_unchanged(run.patch):
                for entry, bundle in zip(packed.entries(before), packed.bundles, strict=True):
                    self._store.recent.add(run.placement.lanes[0], entry, bundle)
            if run.placement.direct:
                self._notices.deliver(run.placement.direct, packed.messages(before))

    async def _trim(self, untrimmed: list[ops.Untrimmed], answer: Callable[[], None]) -> None:
        """Lanes that drop their oldest are within their limits before the senders are answered."""
        try:
            for each in untrimmed:
                await fetching.trim(self._store, each)
        except SpoolFailed as error:
            logger.warning("A destination stays over its limit until its next send. %s", error)
        answer()
