"""A topic's retained history (EXT-16): trimming it, and giving it to a new subscription."""

from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.routing.router import retains
from messaging.engine.routing.sources import Sources
from messaging.model import lanes, tickets
from messaging.model.clock import Clock
from messaging.model.entries import SubscriptionEntry
from messaging.model.send import Send
from messaging.model.stored import STEP, in_steps
from messaging.model.timeline import Note
from messaging.store import ops, paging, reading
from messaging.store.shard import Shard
from messaging.store.spooling import fetching, removing
from registry.definitions import Definition
from waypost.envelope import Envelope, decode
from waypost.selectors import compile_selector


class Histories:
    def __init__(
        self,
        cluster: Cluster,
        sources: Sources,
        let_spool_catch_up: Callable[[Shard], Awaitable[None]],
        send_all: Callable[[list[Send]], Awaitable[None]],
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._sources = sources
        self._send_all = send_all
        self._let_spool_catch_up = let_spool_catch_up
        self._clock = clock

    async def fill(self, subscription: SubscriptionEntry) -> None:
        """Fill a subscription from history. If this is cut short, its next consumer repeats it."""
        lane, shard = subscription.id, self._store.of(subscription.id)
        await self._outwait_crossings(shard)
        last = await shard.writer.run(ops.replay(lane, ends=False))
        # It has been collecting since it was made, and must not get those a second time.
        had = {tickets.sequence(t) async for page in self._collected(lane) for t in page}
        retaining = filter(retains, self._cluster.catalog.topics.values()) if last > 0 else ()
        for topic in [each for each in retaining if self._sources.collects(subscription, each)]:
            if self._store.of(lanes.of_history(topic.uid)) is shard:
                await self._adopt(subscription, topic, had)
            else:
                await self._copy(subscription, topic)
        await shard.writer.run(ops.replay(lane, ends=True))

        def change(amendment: Amendment) -> None:
            if entry := self._cluster.directory.subscriptions.get(subscription.id):
                amendment.put.append(msgspec.structs.replace(entry, replaying=False))

        await self._cluster.amend(change)

    async def trim_all(self, shard: Shard) -> None:
        every = ((lanes.of_history(t.uid), t) for t in self._cluster.catalog.topics.values())
        topics = {lane: topic for lane, topic in every if self._store.of(lane) is shard}
        for lane, counts in (await reading.lane_counts(shard, list(topics))).items():
            if counts.ready:
                await self._trim(topics[lane], counts.ready)

    async def _trim(self, topic: Definition, kept: int) -> None:
        """Drop what a topic's `kept` messages of history hold beyond its present limits."""
        history = lanes.of_history(topic.uid)
        shard = self._store.of(history)
        excess = kept - topic.retain_count if topic.retain_count or not retains(topic) else 0
        while page := await paging.ready_after(shard, history, "", STEP):
            oldest = self._oldest_ms(topic)
            old = [t for n, t in enumerate(page) if n < excess or tickets.stored_ms(t) < oldest]
            if old:
                await removing.remove(shard, history, old, "removed")
            if len(old) < STEP:
                return
            excess -= len(old)

    def _oldest_ms(self, topic: Definition) -> int:
        return self._clock.now_ms() - topic.retain_ms if topic.retain_ms else 0

    async def _outwait_crossings(self, shard: Shard) -> None:
        """A message that is staged is in neither the history nor the subscription yet."""
        if self._store.is_sharded:
            await reading.outwait_staged(shard, lambda _: True)

    async def _collected(self, lane: str) -> AsyncIterator[list[str]]:
        async for page in reading.all_tickets(self._store.of(lane), lane):
            yield [ticket for ticket in page if ticket[0] != tickets.HISTORY_RANK]

    async def _selected(
        self, subscription: SubscriptionEntry, history: str, page: list[str]
    ) -> dict[str, Envelope]:
        """Those of a history's tickets that a subscription is to have, with their heads."""
        selector = compile_selector(subscription.selector, coerce=subscription.coerce)
        heads = await reading.payloads(self._store.of(history), history, page, whole=False)
        found = {ticket: decode(heads[ticket]) for ticket in page if ticket in heads}
        now_ms = self._clock.now_ms()
        return {
            ticket: head
            for ticket, head in found.items()
            if not 0 < head.expires_ms <= now_ms and (not selector or selector(head))
        }

    async def _adopt(
        self, subscription: SubscriptionEntry, topic: Definition, had: set[int]
    ) -> None:
        """Share the stored messages of a history on the same shard."""
        history, oldest = lanes.of_history(topic.uid), self._oldest_ms(topic)
        # Newest first: trimming takes the oldest meanwhile, and so cannot leave a gap.
        cursor = "~"
        while page := await paging.ready_before(self._store.of(history), history, cursor, STEP):
            cursor = page[-1]
            page = [ticket for ticket in page if tickets.stored_ms(ticket) >= oldest]
            if not page:
                return
            page = [ticket for ticket in page if tickets.sequence(ticket) not in had]
            items = {}
            for ticket, head in (await self._selected(subscription, history, page)).items():
                own = tickets.with_suffix(ticket, tickets.suffix(head, tickets.size(ticket)))
                items[ticket] = ops.Adoption(ticket, own, head.deliver_ms)
            for step in in_steps(list(items)):
                await self._adopt_step(subscription.id, topic, [items[ticket] for ticket in step])

    async def _adopt_step(self, lane: str, topic: Definition, items: list[ops.Adoption]) -> None:
        shard, history = self._store.of(lane), lanes.of_history(topic.uid)
        await shard.writer.run(ops.note_sources(lane, [ops.Source(lane, topic.uid, topic.name)]))
        await self._let_spool_catch_up(shard)
        while True:
            spills = await fetching.fetch(shard, history, [item.in_history for item in items])
            if await shard.writer.run(ops.adopt(lane, history, items, spills)) != "stale":
                return

    async def _copy(self, subscription: SubscriptionEntry, topic: Definition) -> None:
        """Send the messages of a history on another shard, each under a stamp of its own."""
        lane, history = subscription.id, lanes.of_history(topic.uid)
        here, there = self._store.of(lane), self._store.of(history)
        await self._outwait_crossings(there)
        last = await there.last_sequence()
        await self._outwait_crossings(here)
        had = set()
        async for page in self._collected(lane):
            heads = (await reading.payloads(here, lane, page, whole=False)).values()
            had |= {(head.id, head.destination) for head in map(decode, heads)}
        cursor, oldest = "", self._oldest_ms(topic)
        while page := await paging.ready_after(there, history, cursor, STEP):
            cursor = page[-1]
            page = [
                t for t in page if tickets.sequence(t) <= last and tickets.stored_ms(t) >= oldest
            ]
            selected = await self._selected(subscription, history, page)
            wanted = [t for t, head in selected.items() if (head.id, head.destination) not in had]
            for step in in_steps(wanted):
                await self._let_spool_catch_up(here)
                found = await reading.payloads(there, history, step, whole=True)
                name, sends = f"replay {lane} {history}", []
                for ticket in filter(found.__contains__, step):
                    stamp = name, tickets.sequence(ticket)
                    sends.append(
                        Send(
                            [decode(found[ticket])],
                            stamp=stamp,
                            into=lane,
                            is_replay=True,
                            note=Note(act="history"),
                        )
                    )
                await self._send_all(sends)
            if tickets.sequence(cursor) >= last:
                return
