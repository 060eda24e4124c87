"""A topic's retained history (EXT-16): trimming it, and giving it to a new subscription."""

from collections.abc import Awaitable, Callable

import msgspec

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.routing.router import retains
from messaging.engine.routing.sources import Sources
from messaging.model import lanes, tickets
from messaging.model.clock import Clock
from messaging.model.entries import SubscriptionEntry
from messaging.model.stored import STEP, in_steps
from messaging.store import ops, paging, reading
from messaging.store.spooling import fetching, removing
from registry.definitions import Definition
from waypost.envelope import decode
from waypost.selectors import compile_selector


class Histories:
    def __init__(
        self,
        cluster: Cluster,
        sources: Sources,
        let_spool_catch_up: Callable[[], Awaitable[None]],
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self._sources = sources
        self._let_spool_catch_up = let_spool_catch_up
        self._clock = clock

    async def fill(self, subscription: SubscriptionEntry) -> None:
        """Fill a subscription from history. If this is cut short, its next consumer repeats it."""
        retaining = filter(retains, self._cluster.catalog.topics.values())
        for topic in [each for each in retaining if self._sources.collects(subscription, each)]:
            await self._adopt(subscription, topic)
        await self._cluster.store.writer.run(ops.end_replay(subscription.id))

        def change(amendment: Amendment) -> None:
            if entry := self._cluster.directory.subscriptions.get(subscription.id):
                amendment.put.append(msgspec.structs.replace(entry, replaying=False))

        await self._cluster.amend(change)

    async def trim_all(self) -> None:
        topics = {
            lanes.of_history(topic.uid): topic for topic in self._cluster.catalog.topics.values()
        }
        for lane, counts in (await reading.lane_counts(self._cluster.store, list(topics))).items():
            if counts.ready:
                await self._trim(topics[lane], counts.ready)

    async def _trim(self, topic: Definition, kept: int) -> None:
        """Drop what a topic's `kept` messages of history hold beyond its present limits."""
        history = lanes.of_history(topic.uid)
        excess = kept - topic.retain_count if topic.retain_count or not retains(topic) else 0
        while page := await paging.ready_after(self._cluster.store, history, "", STEP):
            oldest = self._oldest_ms(topic)
            old = [t for n, t in enumerate(page) if n < excess or tickets.stored_ms(t) < oldest]
            if old:
                await removing.remove(self._cluster.store, history, old, "removed")
            if len(old) < STEP:
                return
            excess -= len(old)

    def _oldest_ms(self, topic: Definition) -> int:
        return self._clock.now_ms() - topic.retain_ms if topic.retain_ms else 0

    async def _adopt(self, subscription: SubscriptionEntry, topic: Definition) -> None:
        history, oldest = lanes.of_history(topic.uid), self._oldest_ms(topic)
        selector = compile_selector(subscription.selector, coerce=subscription.coerce)
        # Newest first: trimming takes the oldest meanwhile, and so cannot leave a gap.
        cursor = "~"
        while page := await paging.ready_before(self._cluster.store, history, cursor, STEP):
            cursor = page[-1]
            page = [ticket for ticket in page if tickets.stored_ms(ticket) >= oldest]
            if not page:
                return
            heads = await reading.payloads(self._cluster.store, history, page, whole=False)
            items = {}
            for ticket in filter(heads.__contains__, page):
                envelope = decode(heads[ticket])
                if not 0 < envelope.expires_ms <= self._clock.now_ms() and (
                    not selector or selector(envelope)
                ):
                    suffix = tickets.suffix(envelope, tickets.size(ticket))
                    own = tickets.with_suffix(ticket, suffix)
                    items[ticket] = ops.Adoption(ticket, own, envelope.deliver_ms)
            for step in in_steps(list(items)):
                await self._adopt_step(subscription.id, topic, [items[ticket] for ticket in step])

    async def _adopt_step(self, lane: str, topic: Definition, items: list[ops.Adoption]) -> None:
        store, history = self._cluster.store, lanes.of_history(topic.uid)
        await store.writer.run(ops.note_sources(lane, [ops.Source(lane, topic.uid, topic.name)]))
        if store.segments.exist:
            await self._let_spool_catch_up()
        while True:
            spills = await fetching.fetch(store, history, [item.in_history for item in items])
            if await store.writer.run(ops.adopt(lane, history, items, spills)) != "stale":
                return
