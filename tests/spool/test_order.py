"""Whatever is where, a lane lists and delivers as one list would."""

import functools
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from messaging.engine.admin import new_bin
from messaging.model import strips, tickets
from messaging.store import keys
from messaging.store.recent import Recent
from messaging.store.spooling import fetching, loans, tidying
from registry.rights import SYSTEM
from tests.engine.in_process import in_engine, until

HOUR_MS = 3_600_000


@given(
    st.sets(st.tuples(st.sampled_from("af"), st.integers(1, 3), st.integers(1, 6), st.booleans()))
)
def test_strips_hold_exactly_their_tickets(chosen):
    places = {(rank, entry, index): extras for rank, entry, index, extras in chosen}
    wanted = [
        f"{rank}{entry:016}{index:02}{index * 7:09}" + ":5:ab::" * extras
        for (rank, entry, index), extras in places.items()
    ]
    joined = strips.of_tickets(wanted)
    assert strips.tickets_of(joined) == sorted(wanted)
    assert sum(map(strips.count, joined)) == len(wanted)
    assert sum(map(strips.size, joined)) == sum(map(tickets.size, wanted))
    for its in (strips.tickets_of([strip]) for strip in joined):
        assert tickets.index(its[-1]) - tickets.index(its[0]) == len(its) - 1


class Walk:
    """Random acts on one queue, beside a dictionary of what it should hold."""

    def __init__(self, engine, queue, chance):
        self.engine, self.queue, self.chance = engine, queue, chance
        self.lane, self.repair = engine.lane(queue), engine.admin.repair
        self.waiting = {}  # by body: its priority's rank, its number, and its due time
        self.bins = {}
        self.sent = self.spilled = 0

    def ready(self):
        return sorted((b for b, its in self.waiting.items() if not its[2]), key=self.waiting.get)

    def delayed(self):
        found = (body for body, its in self.waiting.items() if its[2])
        return sorted(found, key=lambda body: (self.waiting[body][2], self.waiting[body]))

    async def listed(self, state):
        inspector, found, cursor = self.engine.admin.inspector, {}, ""
        while cursor is not None:
            page = await inspector.listing(self.lane, state, cursor, self.chance.choice([7, 1000]))
            cursor = page.cursor
            for stored in await inspector.messages(self.lane, page.tickets, whole=True):
                assert stored.state == state
                assert stored.envelope.body.decode() not in found
                found[stored.envelope.body.decode()] = stored.ticket
        return found

    async def some(self, *states):
        found = [each for state in states for each in (await self.listed(state)).items()]
        return dict(self.chance.sample(found, self.chance.randint(0, min(len(found), 120))))

    async def act_send(self):
        chance = self.chance
        priority, size = chance.choice([4, 4, 4, 9, 0]), chance.choice([1, 1, 300, 5000])
        due_ms = chance.choice([0, 0, 0, self.engine.in_ms(3600 + chance.randrange(100))])
        bodies = []
        for _ in range(chance.choice([1, 5, 130])):
            self.sent += 1
            bodies.append(f"{self.sent} ".ljust(size, "x"))
            self.waiting[bodies[-1]] = -priority, self.sent, due_ms
        await self.engine.send(self.queue, *bodies, priority=priority, deliver_ms=due_ms)

    act_send_more = act_send

    async def act_spill(self):
        self.spilled += await self.engine.spill()

    async def act_fetch(self):
        chosen = await self.some("ready", "delayed")
        await fetching.fetch(self.engine.shard, self.lane, list(chosen.values()))

    async def act_lend(self):
        shard = self.engine.shard
        await fetching.fetch_first(shard, self.lane, self.chance.choice([1, 50_000]), lend=True)
        shard.recent = Recent(self.engine.store.layout.shard_of)  # as on another node

    async def act_hasten(self):
        chosen = await self.some("delayed")
        assert await self.repair.deliver_now(self.lane, list(chosen.values())) == len(chosen)
        self.waiting |= {body: (*self.waiting[body][:2], 0) for body in chosen}

    async def act_trash(self):
        chosen, name = await self.some("ready", "delayed"), new_bin(100 * HOUR_MS)
        assert await self.repair.trash(self.lane, list(chosen.values()), name, SYSTEM) == len(
            chosen
        )
        self.bins[name] = {body: self.waiting.pop(body) for body in chosen}

    async def act_close_a_bin(self):
        if self.bins:
            name, restores = self.chance.choice(sorted(self.bins)), self.chance.random() < 0.6
            restore = functools.partial(self.repair.restore, by=SYSTEM)
            step, count = restore if restores else self.repair.empty, 0
            while done := await step(self.lane, name):
                count += done
            trashed = self.bins.pop(name)
            assert count == len(trashed)
            self.waiting |= trashed if restores else {}

    async def act_consume(self):
        expected = self.ready()[: self.chance.choice([1, 20, 200])]
        taker, settle = (
            await self.engine.taker(self.queue, len(expected)),
            self.engine.session.settle,
        )
        assert await taker.ready_now() == expected
        taken = [each for each in taker.given if self.chance.random() < 0.8]
        settle.acknowledge([delivery for _, delivery in taken])
        await taker.consumer.close(seen=0)
        for body, _ in taken:
            del self.waiting[body]

    async def act_tidy(self):
        self.engine.shard.policy = replace(self.engine.shard.policy, quiet_ms=0)
        self.engine.clock.jump(self.engine.shard.policy.loan_ms / 1000)
        await loans.repay_due(self.engine.shard)
        await tidying.collect(self.engine.shard)

    async def check(self):
        ready, inspector = await self.listed("ready"), self.engine.admin.inspector
        assert (list(ready), list(await self.listed("delayed"))) == (self.ready(), self.delayed())
        counts = await self.engine.counts(self.queue.name)
        assert (counts.ready, counts.depth) == (len(ready), len(self.waiting))
        assert counts.trashed == sum(map(len, self.bins.values()))
        if in_order := list(ready.values()):
            for position in (1, len(ready), *self.chance.choices(range(1, len(ready) + 1), k=3)):
                assert await inspector.cursor_at(self.lane, position) == in_order[position - 1]
            oldest = min(map(tickets.stored_ms, in_order))
            assert await inspector.oldest_ms([self.lane]) == {self.lane: oldest}


@pytest.mark.parametrize("seed", range(3))
def test_a_random_walk_keeps_to_the_model(seed, make_redis, tmp_path):
    """QUEUE-1, QUEUE-8"""

    async def scenario(engine):
        walk = Walk(engine, await engine.queue(), chance := random.Random(seed))
        acts = [getattr(walk, name) for name in dir(walk) if name.startswith("act_")]
        for _ in range(90):
            await chance.choice(acts)()
            await walk.check()
        assert walk.spilled > 100

        for state in ("ready", "delayed"):
            left = list((await walk.listed(state)).values())
            for start in range(0, len(left), 1000):
                await walk.repair.erase(walk.lane, left[start : start + 1000], SYSTEM)
        while await walk.repair.empty(walk.lane):
            pass
        await walk.act_tidy()
        counts, ask = await engine.counts(walk.queue.name), engine.shard.ask
        assert (counts.depth, counts.bytes, counts.spooled, counts.spooled_bytes) == (0, 0, 0, 0)
        assert [await ask("XLEN", key) for key in (keys.HOME.blobs, keys.HOME.log(walk.lane))] == [
            0,
            0,
        ]
        its_keys = (
            keys.HOME.parts,
            keys.HOME.segments,
            keys.HOME.loans,
            keys.HOME.blob_shares,
            *keys.HOME.of_lane(walk.lane)[1:],
        )
        assert await ask("EXISTS", *its_keys) == 0
        await until(lambda: not [*(tmp_path / "spool").glob("*.segment")])

    in_engine(scenario)(make_redis, tmp_path)
