"""Features whose state in Redis has to reach messages that have left it."""

from unittest.mock import patch

from messaging.store import keys, reading
from messaging.store.spooling import fetching
from registry.rights import SYSTEM
from tests.engine.in_process import Taker, in_engine, until
from waypost import Queue
from waypost.wire.frames import ConsumerSpec


def numbered(count, prefix=""):
    return [f"{prefix}{number}" for number in range(count)]


async def selective(engine, queue, selector, credit=1000):
    taker, spec = Taker(), ConsumerSpec(queue, selector=selector)
    taker.consumer = await engine.session.subscribe(spec, taker.on_deliveries, print)
    taker.consumer.grant(credit)
    return taker


@in_engine
async def test_a_selector_finds_its_messages_behind_a_backlog_and_leaves_that_on_disk(engine):
    """QUEUE-2"""
    queue = await engine.queue()
    for number in range(5):
        await engine.send(queue, *numbered(1000))
        await engine.send(queue, f"wanted {number}", properties={"wanted": True})
    assert await engine.spill() == 5005
    taker = await selective(engine, queue, "wanted")
    assert await taker.ready_now() == numbered(5, "wanted ")
    assert (await engine.counts(queue.name)).spooled == 5000


@in_engine
async def test_a_selector_hears_of_a_message_that_came_back_and_was_spilled_unseen(engine):
    """QUEUE-2, QUEUE-8"""
    queue = await engine.queue()
    await engine.send(queue, "first", "second", properties={"wanted": True})
    holder = await engine.taker(queue, credit=1)
    assert await holder.ready_now() == ["first"]
    taker = await selective(engine, queue, "wanted", credit=1)
    assert await taker.ready_now() == ["second"]
    await holder.consumer.close(seen=0)
    assert await engine.spill() == 1
    taker.consumer.grant(1)
    assert await taker.ready_now() == ["second", "first"]


@in_engine
async def test_a_freed_group_passes_on_in_order_with_its_spooled_messages(engine):
    """EXT-2. The second group is more than a consumer remembers having passed over."""
    for count in (100, 3000):
        queue = await engine.queue()
        await engine.send(queue, *numbered(count), properties={"JMSXGroupID": "g"})
        owner = await engine.taker(queue, credit=1)
        assert await owner.ready_now() == ["0"]
        await engine.send(queue, "free")
        await engine.spill()
        other = await engine.taker(queue, credit=count + 1)
        assert await other.ready_now() == ["free"]
        await owner.consumer.close(seen=0)
        assert await other.ready_now() == ["free", *numbered(count)]


@in_engine
async def test_a_last_value_replaces_one_in_the_spool(engine):
    """EXT-11"""
    queue = await engine.queue(last_value_property="key")
    for key in "abc":
        await engine.send(queue, f"old {key}", properties={"key": key})
    assert await engine.spill() == 3
    await engine.send(queue, "new b", properties={"key": "b"})
    assert (await engine.counts(queue.name)).depth == 3
    assert await (await engine.taker(queue)).ready_now() == ["old a", "old c", "new b"]


@in_engine
async def test_a_part_whose_values_are_all_replaced_is_given_up(engine):
    queue = await engine.queue(last_value_property="key")
    await engine.send(queue, "old", properties={"key": "k"})
    await engine.spill()
    await engine.send(queue, "new", properties={"key": "k"})
    engine.clock.jump(2)

    async def has_no_part():
        return not await engine.shard.ask("EXISTS", keys.HOME.parts)

    await until(has_no_part)
    assert await (await engine.taker(queue)).ready_now() == ["new"]


@in_engine
async def test_a_limit_drops_the_oldest_from_the_spool_before_it_confirms(engine):
    """EXT-12"""
    queue = await engine.queue(max_depth=100, when_full="drop_oldest")
    await engine.send(queue, *numbered(100, "old "))
    assert await engine.spill() == 100
    await engine.send(queue, *numbered(70, "new "))
    assert (await engine.counts(queue.name)).depth == 100
    expected = numbered(100, "old ")[70:] + numbered(70, "new ")
    assert await (await engine.taker(queue)).ready_now() == expected


@in_engine
async def test_spooled_messages_fall_due_in_order_and_no_sooner(engine):
    """QUEUE-7"""
    queue = await engine.queue()
    await engine.send(queue, *numbered(50, "late "), deliver_ms=engine.in_ms(7200))
    await engine.send(queue, *numbered(1500), deliver_ms=(due_ms := engine.in_ms(3600)))
    assert await engine.spill() == 1550
    await engine.send(queue, "in memory", deliver_ms=due_ms)
    taker = await engine.taker(queue, credit=2000)
    assert await taker.ready_now() == []
    engine.clock.jump(3600)
    await until(lambda: len(taker.given) == 1501)
    assert await taker.ready_now() == [*numbered(1500), "in memory"]
    assert (await engine.counts(queue.name)).spooled == 50


@in_engine
async def test_messages_expire_in_the_spool_with_nobody_looking(engine):
    """QUEUE-6, EXT-9"""
    queue = await engine.queue()
    for number in range(30):
        await engine.send(queue, "x" * 5000, expires_ms=engine.in_ms(3600))
        await engine.send(queue, f"{number}")
    assert await engine.spill() == 60
    engine.clock.jump(3601)

    async def have_expired():
        counts = await engine.counts(f"EXPIRED.{queue.name}")
        return counts and counts.depth == 30

    await until(have_expired)
    assert (await engine.counts(queue.name)).spooled == 30
    expired = await engine.taker(type(queue)(f"EXPIRED.{queue.name}"))
    assert await expired.ready_now() == ["x" * 5000] * 30
    assert await (await engine.taker(queue)).ready_now() == numbered(30)


@in_engine
async def test_a_blob_whose_call_never_ran_is_collected(engine):
    queue = await engine.queue()
    await engine.shard.ask("XADD", keys.HOME.blobs, "0-*", "m", "orphan")
    await engine.send(queue, "x" * 5000)
    assert await engine.shard.ask("XLEN", keys.HOME.blobs) == 1
    assert await (await engine.taker(queue)).ready_now() == ["x" * 5000]


@in_engine
async def test_messages_come_back_even_when_redis_refuses_plain_writes(engine):
    queue, sent = await engine.queue(), [f"{number:04}" * 2000 for number in range(20)]
    await engine.send(queue, *sent)
    await engine.spill()
    await engine.shard.ask("CONFIG", "SET", "maxmemory", 1)
    assert await (await engine.taker(queue)).ready_now() == sent


@in_engine
async def test_a_move_keeps_its_order_when_messages_are_spilled_under_it(engine):
    source, target, fetch = await engine.queue(), await engine.queue(), fetching.fetch
    for body in numbered(4):
        await engine.send(source, body)
    lane, spilled = engine.lane(source), []
    wanted = (await reading.listing(engine.shard, lane, "ready")).tickets

    async def fetch_and_lose_the_first(store, lane, its):
        spills = await fetch(store, lane, its)
        if not spilled:
            spilled.append(await engine.spill())
            await fetch(store, lane, its[1:])
        return spills

    with patch.object(fetching, "fetch", fetch_and_lose_the_first):
        to = engine.registry.catalog.queues[target.name]
        await engine.admin.repair.move(lane, wanted, to, SYSTEM)
    assert (spilled, await (await engine.taker(target)).ready_now()) == ([4], numbered(4))


async def spooled_queues(engine, count, messages):
    queues = [await engine.queue() for _ in range(count)]
    for _ in range(messages // 100):
        await engine.send(Queue(",".join(each.name for each in queues)), *["x" * 4000] * 100)
    assert await engine.spill() == count * messages
    return queues


@in_engine
async def test_many_backlogs_that_are_consumed_at_once_share_what_is_read_ahead(engine):
    queues = await spooled_queues(engine, 100, 600)
    takers = [await engine.taker(queue, credit=1) for queue in queues]
    for taker in takers:
        await taker.next()
    counts = [await engine.counts(queue.name) for queue in queues]
    assert sum(each.spooled_bytes for each in counts) > sum(each.bytes for each in counts) / 2


@in_engine
async def test_a_consumer_of_many_backlogs_waits_for_the_spool_once(engine):
    """EXT-4"""
    queues = await spooled_queues(engine, 20, 100)
    taker = await engine.taker(Queue(",".join(each.name for each in queues)), credit=1)
    await taker.next()
    assert sum([(await engine.counts(queue.name)).spooled < 100 for queue in queues]) == 1
