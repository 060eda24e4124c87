"""Gathers acknowledgements, so that each shard gets them as one operation of its next batch."""

from operator import attrgetter

from messaging.model.delivery import Delivery, receipts
from messaging.model.errors import NotHeld
from messaging.model.send import Done
from messaging.store import ops
from messaging.store.batch import Batch
from messaging.store.store import Store
from messaging.store.writer import OPS, Writer
from waypost.errors import WaypostError


class Acknowledgements:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._gathered = {shard: _Gathered(shard.writer) for shard in store.shards}
        self.add = self._add_by_shard if store.is_sharded else self._gathered[store.home].add

    def _add_by_shard(self, deliveries: list[Delivery], done: Done | None = None) -> None:
        by_shard = self._store.split(deliveries, attrgetter("lane"))
        answers: list[WaypostError | None] = []

        def answered(error: WaypostError | None) -> None:
            answers.append(error)
            if done and len(answers) >= len(by_shard):
                done(next(filter(None, answers), None))

        for shard, its in by_shard.items():
            self._gathered[shard].add(its, done and answered)
        if not by_shard:
            answered(None)


class _Gathered:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._deliveries: list[Delivery] = []
        self._waiting: list[tuple[list[Delivery], Done]] = []

    def add(self, deliveries: list[Delivery], done: Done | None = None) -> None:
        if done and not self._waiting:
            self._writer.schedule(OPS, self._build)
        elif not (self._deliveries or self._waiting):
            self._writer.defer(self._build)
        self._deliveries += deliveries
        if done:
            self._waiting.append((deliveries, done))

    def _build(self, batch: Batch) -> None:
        deliveries, waiting = self._deliveries, self._waiting
        self._deliveries, self._waiting = [], []
        if not (deliveries or waiting):
            return

        def settled(lost: list[str]) -> None:
            missing = set(lost)
            for some, done in waiting:
                done(NotHeld() if missing and any(d.ticket in missing for d in some) else None)

        batch.add(ops.settle(receipts(deliveries), "acknowledged"), settled)
