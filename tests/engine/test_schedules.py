"""Repeating messages and the registry's schedules (EXT-26), on a clock that jumps."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

from registry.definitions import ScheduleDefinition
from tests.engine.in_process import MemoryRegistry, in_engine, start_engine, until
from tests.support.naming import unique
from waypost.wire.frames import ConsumerSpec

MINUTE, HOUR, DAY = 60, 3600, 86_400


def every(seconds, repeats):
    return {"AMQ_SCHEDULED_PERIOD": seconds * 1000, "AMQ_SCHEDULED_REPEAT": repeats}


async def sent(engine, queue, count):
    """Waits for so many firings, and then gives a wrong one the time to follow."""

    async def has_them():
        return (await engine.counts(queue.name)).sent >= count

    await until(has_them)
    await engine.send(marker := await engine.queue(), "x", deliver_ms=engine.in_ms(0.3))
    await (await engine.taker(marker)).next()
    assert (await engine.counts(queue.name)).sent == count


async def define(engine, queue, **fields):
    uid, old = engine.registry.catalog.queues[queue.name].uid, engine.registry.catalog
    schedule = ScheduleDefinition(unique("u"), "own", uid, engine.clock.now_ms(), **fields)
    engine.registry.catalog = replace(old, revision=old.revision + 1, schedules=(schedule,))
    await engine.admin.announce(old.revision + 1)


@in_engine
async def test_a_message_repeats_so_often_and_a_missed_time_is_made_up_once(engine):
    queue = await engine.queue()
    await engine.send(queue, "tick", properties=every(HOUR, 3), expires_ms=engine.in_ms(30 * DAY))
    await sent(engine, queue, 0)
    for count, seconds in enumerate((HOUR, HOUR, 10 * DAY, HOUR), 1):
        engine.clock.jump(seconds)
        await sent(engine, queue, count)
    engine.clock.jump(DAY)
    await sent(engine, queue, 4)
    assert await engine.admin.jobs.lanes_in_use(with_delayed=True) == []
    firings, spec = [], ConsumerSpec(queue)
    consumer = await engine.session.subscribe(
        spec, lambda given: firings.extend(each.envelope() for each in given), print
    )
    consumer.grant(4)
    await until(lambda: len(firings) == 4)
    assert len({each.id for each in firings}) == 4
    assert all(abs(each.expires_ms - each.timestamp_ms - 30_000 * DAY) < 1000 for each in firings)


@in_engine
async def test_each_time_of_a_cron_expression_starts_its_repeats(engine):
    queue, soon = await engine.queue(), datetime.fromtimestamp(engine.in_ms(HOUR) / 1000, UTC)
    daily = {"AMQ_SCHEDULED_CRON": f"{soon.minute} {soon.hour} * * *"}
    await engine.send(queue, "tick", properties=daily | every(MINUTE, 1))
    for count, seconds in enumerate((HOUR, MINUTE, DAY - MINUTE, MINUTE), 1):
        engine.clock.jump(seconds)
        await sent(engine, queue, count)


@in_engine
async def test_a_firing_waits_for_room_and_survives_the_spool(engine):
    queue = await engine.queue(max_depth=1, when_full="fail")
    await engine.send(queue, "first")
    await engine.send(queue, "x" * 200_000, properties=every(HOUR, 1))
    await engine.spill()
    engine.clock.jump(HOUR)
    await sent(engine, queue, 1)
    taker = await engine.taker(queue)
    engine.session.settle.acknowledge([(await taker.next())[1]])
    assert (await taker.next())[0] == "x" * 200_000


def test_two_nodes_send_each_firing_once(make_redis):
    async def run(url):
        one = await start_engine(url, MemoryRegistry())
        other = await start_engine(url, one.registry)
        repeated, defined = await one.queue(), await one.queue()
        for _ in range(20):
            await one.send(repeated, "tick", properties=every(HOUR, -1))
        await define(one, defined, every_ms=HOUR * 1000)
        for count in range(1, 6):
            if count == 4:
                await one.node.stop()
            for engine in (one, other):
                engine.clock.jump(HOUR)
            await sent(other, defined, count)
            await sent(other, repeated, 20 * count)
        await other.node.stop()

    asyncio.run(run(make_redis().url))


@in_engine
async def test_a_schedule_that_was_refused_sends_once_there_is_room(engine):
    queue = await engine.queue(max_depth=1, when_full="fail")
    await engine.send(queue, "first")
    await define(engine, queue, every_ms=DAY * 1000, body="tick")
    engine.clock.jump(DAY)
    [schedule] = engine.registry.catalog.schedules

    async def is_refused():
        return (await engine.admin.timetable.last(schedule)).is_refused

    await until(is_refused)
    taker = await engine.taker(queue)
    engine.session.settle.acknowledge([(await taker.next())[1]])
    body, delivery = await taker.next()
    engine.session.settle.acknowledge([delivery])
    engine.clock.jump(MINUTE)
    await sent(engine, queue, 2)
    assert body == "tick"


def test_a_daily_time_comes_once_a_day_when_the_clocks_change():
    schedule = ScheduleDefinition("", "", "", 0, "30 2 * * *", "Europe/Paris")

    def after(month, day):
        at_ms = int(datetime(2027, month, day, 12, tzinfo=UTC).timestamp() * 1000)
        for _ in range(2):
            at_ms = schedule.next_ms(at_ms)
            assert schedule.latest_ms(at_ms + 1000 * 2 * HOUR) == at_ms
            yield f"{datetime.fromtimestamp(at_ms / 1000, UTC):%d %H:%M}"

    assert [*after(3, 27)] == ["28 01:00", "29 00:30"]
    assert [*after(10, 30)] == ["31 00:30", "01 01:30"]
