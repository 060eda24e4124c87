"""The timeline's bounds and its volumes, on an engine whose clock jumps."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest

from messaging.model.timeline import TimelineLimits, Wanted
from messaging.store.timeline import keeping
from tests.engine.in_process import MemoryRegistry, start_engine, until

KIB = 1024


@asynccontextmanager
async def running(redis, spool="", registry=None, **limits):
    limits = TimelineLimits(**{"volume_bytes": 16 * KIB} | limits)
    engine = await start_engine(redis.url, registry or MemoryRegistry(), spool, timeline=limits)
    try:
        yield engine
    finally:
        await engine.node.stop()


async def send(engine, queue, batches, body="x"):
    """Returns the ids, which do not compress."""
    ids = []
    for _ in range(batches):
        envelopes = engine.envelopes(queue, *[body] * 20)
        for envelope in envelopes:
            ids.append(f"ID:{os.urandom(16).hex()}")
            envelope.id = ids[-1]
        assert await engine.submit(envelopes) is None
    return ids


async def finds(engine, message_id):
    snapshot = await engine.admin.timelines.open()
    pages = [await snapshot.read(place) for place in await snapshot.find(Wanted([message_id]))]
    events = (e for page in pages for record in page for e in record.events if e.is_arrival)
    return any(list(each.with_any({message_id})) for e in events for each in e.arrival().sendings)


async def settled(engine):
    async def has_caught_up():
        return (await keeping.extent(engine.shard)).stream_bytes < 16 * KIB

    await until(has_caught_up)
    return await keeping.listing(engine.shard)


@pytest.mark.parametrize("has_spool", [True, False])
def test_all_is_found_until_the_oldest_makes_way(make_redis, tmp_path, has_spool):
    async def run():
        folder = tmp_path / "spool"
        async with running(
            make_redis(), folder if has_spool else "", max_bytes=200 * KIB
        ) as engine:
            topic = await engine.topic()
            first = await send(engine, topic, 70)
            oldest, *others = await settled(engine)
            assert len(others) > 1
            assert all([await finds(engine, each) for each in first[::7]])
            assert not await finds(engine, "ID:never")
            assert (await engine.admin.timelines.open()).since_ms == oldest.first_ms

            for _ in range(8):
                last = await send(engine, topic, 70)
                await settled(engine)
            await until(lambda: within(engine, 200 * KIB))
            listed = await settled(engine)
            assert not await finds(engine, first[0])
            assert all([await finds(engine, each) for each in last[::7]])
            assert (await engine.admin.timelines.open()).since_ms == listed[0].first_ms
            names = {volume.name for volume in listed if has_spool}
            await until(lambda: {file.name for file in folder.glob("*.timeline")} == names)

            engine.clock.jump(8 * 86_400)
            await until(lambda: within(engine, 0))
            assert not await engine.shard.ask("EXISTS", engine.shard.keys.volume_bytes)

    asyncio.run(run())


async def within(engine, size):
    extent = await keeping.extent(engine.shard)
    return extent.volume_bytes + extent.stream_bytes <= size


def test_damage_and_a_missing_spool_cost_only_reach(make_redis, tmp_path):
    async def run():
        folder = tmp_path / "spool"
        async with running(make_redis(), folder, max_bytes=400 * KIB) as engine:
            topic = await engine.topic()
            first = await send(engine, topic, 70)
            oldest, *_ = await settled(engine)
            (folder / oldest.name).write_bytes(os.urandom(oldest.size))
            snapshot = await engine.admin.timelines.open()
            assert await snapshot.find(Wanted(first[:1])) == []
            assert (oldest.name in snapshot.trouble, snapshot.since_ms) == (
                True,
                oldest.last_ms + 1,
            )
            assert await finds(engine, first[-1])

            folder.rename(tmp_path / "unmounted")
            started_ms = engine.clock.now_ms()
            *_, last = await send(engine, topic, 400)
            assert (await keeping.extent(engine.shard)).stream_bytes <= 200 * KIB
            (tmp_path / "unmounted").rename(folder)
            await settled(engine)
            assert (await finds(engine, last), await finds(engine, first[600])) == (True, True)
            assert (await engine.admin.timelines.open()).since_ms > started_ms

            orphan = folder / f"0-{started_ms}-{'0' * 12}.timeline"
            orphan.write_bytes(b"of a node that died before it could list this")
            engine.clock.jump(601)
            await until(lambda: not orphan.exists())

    asyncio.run(run())


def test_turning_it_off_deletes_it(make_redis, tmp_path):
    async def run():
        redis, registry, folder = make_redis(), MemoryRegistry(), tmp_path / "spool"
        async with running(redis, folder, registry) as engine:
            topic = await engine.topic()
            await send(engine, topic, 70)
            assert await settled(engine)
        async with running(redis, folder, registry, max_age_ms=0) as engine:
            await until(lambda: within(engine, 0))
            await send(engine, topic, 1)
            assert await within(engine, 0)
            await until(lambda: not list(folder.glob("*.timeline")))

    asyncio.run(run())


def test_neither_it_nor_consumed_messages_take_the_room_of_sends(make_redis):
    """With no spool, three times Redis's memory passes through a queue that keeps all."""

    async def run():
        async with running(make_redis(maxmemory="12mb"), volume_bytes=2048 * KIB) as engine:
            queue = await engine.queue(keep_consumed_ms=3_600_000)
            taker, kept = await engine.taker(queue, credit=10**9), "k" + engine.lane(queue)[1:]
            for _ in range(40):
                await send(engine, queue, 15, "x" * 3000)
                await until(lambda: len(taker.given) == 300)
                engine.session.settle.acknowledge([each for _, each in taker.given])
                taker.given.clear()
            assert (await engine.store.counts_of(kept)).removed > 8000

    asyncio.run(run())
