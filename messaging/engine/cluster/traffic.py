"""Counts what each user sends and is given on this node, and adds that to the store's tallies."""

from collections import Counter, defaultdict

import msgspec

from messaging.model import lanes
from messaging.model.tallies import Addressed, Flow, Tallies
from messaging.store.shard import Shard
from messaging.store.store import Store
from messaging.store.timeline import ops
from messaging.store.writer import ignore


class Traffic:
    def __init__(self, store: Store) -> None:
        self._store = store
        # By user, and then by the address that was sent to or the lane that was delivered from.
        self.of_user: defaultdict[str, Counter[Addressed | str]] = defaultdict(Counter)

    async def report(self) -> None:
        fields = {}
        for user, counts in self.of_user.items():
            for end, count in counts.items():
                if count and not _is_temporary(end):
                    fields[msgspec.json.encode(Flow(user, end)).decode()] = count
            counts.clear()
        if fields:
            writer = self._store.home_or_other().writer
            writer.defer(lambda batch: batch.add(ops.add_flows(fields), ignore))

    async def take(self) -> Tallies:
        """What all nodes have counted since this was last called."""
        tallies = Tallies()

        async def take(shard: Shard) -> None:
            has_more = True
            while has_more:
                has_more, taken = await shard.read(ops.take_tallies())
                for each in taken:
                    tallies.add(*each)

        await self._store.ask_each(take, (group[0] for group in self._store.by_primary()))
        return tallies


def _is_temporary(end: Addressed | str) -> bool:
    if isinstance(end, str):
        return lanes.is_queue(end) and lanes.is_listed(end)
    return not end[1]
