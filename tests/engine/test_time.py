"""Rules that take minutes or days, in milliseconds: the engine runs on a clock that jumps."""

import pytest

from messaging.model.errors import NoRoom
from messaging.model.logins import Hello
from registry.rights import SYSTEM
from tests.engine.in_process import HELLO, in_engine, until
from waypost import IllegalState, Xid
from waypost.errors import ConnectionLost, XAUnknownBranch
from waypost.wire.frames import ConsumerSpec

MINUTE, HOUR, DAY = 60, 3600, 86_400


@in_engine
async def test_consumers_take_turns_as_far_as_their_credit_goes(engine):
    """QUEUE-2"""
    queue = await engine.queue()
    small, large = await engine.taker(queue, credit=1), await engine.taker(queue, credit=3)
    await engine.send(queue, *"abcdef")
    assert (await small.ready_now(), await large.ready_now()) == (["a"], ["b", "c", "d"])
    small.consumer.grant(5)
    assert await small.ready_now() == ["a", "e", "f"]


@in_engine
async def test_a_delayed_message_is_dispatched_when_it_is_due(engine):
    queue = await engine.queue()
    taker = await engine.taker(queue)
    await engine.send(queue, "tomorrow", deliver_ms=engine.in_ms(DAY))
    await engine.send(queue, "in an hour", deliver_ms=engine.in_ms(HOUR))
    engine.clock.jump(HOUR - MINUTE)
    assert await taker.ready_now() == []
    engine.clock.jump(MINUTE)
    assert (await taker.next())[0] == "in an hour"
    assert (await engine.counts(queue.name)).delayed == 1
    engine.clock.jump(DAY)
    assert (await taker.next())[0] == "tomorrow"


@in_engine
async def test_back_off_doubles_up_to_its_limit_and_ends_in_a_dead_letter(engine):
    """EXT-6, EXT-8"""
    queue = await engine.queue(
        max_deliveries=6, redelivery_delay_ms=HOUR * 1000, redelivery_max_delay_ms=3 * HOUR * 1000
    )
    taker = await engine.taker(queue)
    await engine.send(queue, "poison")
    for count, hours in enumerate([0, 1, 2, 3, 3], 1):
        _, delivery = await taker.next()
        assert delivery.count == count
        await engine.session.settle.fail([delivery])
        if hours:
            engine.clock.jump(hours * HOUR - MINUTE)
            await engine.admin.sync()
            assert await taker.ready_now() == []
            engine.clock.jump(MINUTE)
    await engine.session.settle.fail([(await taker.next())[1]])
    assert (await engine.counts(queue.name)).dead == 1
    assert (await engine.counts(f"DLQ.{queue.name}")).ready == 1


@in_engine
async def test_a_waiting_message_expires_with_no_consumer(engine):
    """EXT-9"""
    queue = await engine.queue()
    await engine.send(queue, "short", expires_ms=engine.in_ms(HOUR))
    await engine.send(queue, "long", expires_ms=engine.in_ms(DAY))
    engine.clock.jump(HOUR)

    async def is_moved():
        return (await engine.counts(queue.name)).expired == 1

    await until(is_moved)
    assert (await engine.counts(f"EXPIRED.{queue.name}")).ready == 1
    assert await (await engine.taker(queue)).ready_now() == ["long"]


@in_engine
async def test_a_lease_lasts_until_its_renewed_end(engine):
    """ACK-14"""
    queue, leases = await engine.queue(), engine.admin.leases
    await engine.send(queue, "leased")
    leased = await engine.admin.calls.receive(
        SYSTEM, HELLO, ConsumerSpec(queue), wait_ms=0, lease_ms=HOUR * 1000
    )
    taker = await engine.taker(queue)
    engine.clock.jump(HOUR - MINUTE)
    await leases.renew(SYSTEM, leased.receipt, HOUR * 1000)
    engine.clock.jump(HOUR - MINUTE)
    await leases.return_ended(engine.shard)
    assert await taker.ready_now() == []
    engine.clock.jump(MINUTE)
    assert (await taker.next())[1].count == 2
    with pytest.raises(IllegalState, match="lease has ended"):
        await leases.acknowledge(SYSTEM, leased.receipt)


@in_engine
async def test_a_send_waits_for_room_only_as_long_as_the_queue_says(engine):
    """EXT-12"""
    queue = await engine.queue(max_depth=1, full_wait_ms=HOUR * 1000)
    await engine.send(queue, "first")
    waiting = engine.start_send(queue, "second")
    engine.clock.jump(HOUR - MINUTE)
    for _ in range(3):  # Each is a batch, in which the send is tried again.
        engine.clock.jump(1)
        await engine.admin.sync()
    assert not waiting.done()
    engine.clock.jump(MINUTE)
    assert isinstance(await waiting, NoRoom)


@in_engine
async def test_a_repeated_send_is_recognised_for_a_day(engine):
    """EXT-23"""
    queue = await engine.queue()

    async def depth_after_sending():
        await engine.send(queue, "once", stamp=("sender", 1))
        return (await engine.counts(queue.name)).depth

    async def is_forgotten():
        return not await engine.session.has_noted("sender")

    assert await depth_after_sending() == 1
    engine.clock.jump(DAY - HOUR)
    assert await depth_after_sending() == 1
    engine.clock.jump(2 * HOUR)
    await until(is_forgotten)
    assert await depth_after_sending() == 2


@in_engine
async def test_a_branch_that_is_never_prepared_times_out(engine):
    """XA-7"""
    xa, xid = engine.session.xa, Xid(1, b"slow")

    def is_known():
        try:
            xa.join(xid)
        except XAUnknownBranch:
            return False
        return True

    await xa.start(xid)
    engine.clock.jump(4 * MINUTE)
    await engine.admin.sync()
    assert is_known()
    engine.clock.jump(MINUTE)
    await until(lambda: not is_known())


@in_engine
async def test_a_login_that_its_client_gave_up_does_not_end_the_later_one(engine):
    hello, ends = Hello("test", "here", "lasting id"), []
    later = await engine.node.sessions.open(SYSTEM, hello, ends.append)
    engine.clock.ahead_ms -= 3000  # to when the abandoned one began to wait
    with pytest.raises(ConnectionLost, match="connected again"):
        await engine.node.sessions.open(SYSTEM, hello, ends.append)
    assert (later.connection.closing, ends) == (False, [])


@in_engine
async def test_a_selector_on_the_delivery_count_judges_a_returned_message_anew(engine):
    """SEL-23"""
    queue = await engine.queue()
    await engine.send(queue, *"abc")
    fresh = await engine.taker(queue, credit=1, selector="NOT JMSRedelivered")
    await fresh.next()
    _, failed = await (await engine.taker(queue, credit=1)).next()
    await engine.session.settle.fail([failed])
    fresh.consumer.grant(5)
    assert (await fresh.next())[0] == "c"
    body, again = await (await engine.taker(queue, selector="JMSRedelivered")).next()
    assert (body, again.count) == ("b", 2)
