"""Messages that are back in Redis while their bytes are only in the spool."""

import asyncio
from dataclasses import replace

import pytest

from messaging.engine.operating.repair import new_bin
from messaging.model.errors import SpoolFailed
from messaging.model.timeline import NOBODY
from messaging.store import reading
from messaging.store.keys import HOME
from messaging.store.recent import Recent
from messaging.store.spool import ops
from messaging.store.spooling import fetching, loans, tidying
from registry.rights import SYSTEM
from tests.engine.in_process import in_engine, until
from tests.spool import backlog
from tests.spool.backlog import segments
from tests.spool.test_damage import flip
from tests.support import stored

SENT = [f"{number:04}" * 250 for number in range(60)]  # in four bundles
LARGE = "large" * 2000


def folder_of(engine):
    return engine.shard.segments._files.path


async def lend(engine, lane):
    """As if a node had lent all of it, and died. The loans do not fall due unless time jumps."""
    engine.shard.policy = replace(engine.shard.policy, loan_ms=3_600_000)
    await fetching.fetch_first(engine.shard, lane, 2**30, lend=True)
    engine.shard.recent = Recent(engine.store.layout.shard_of)
    assert await has_loans(engine)


async def lent_queue(engine, *bodies):
    queue = await engine.queue()
    await engine.send(queue, *bodies)
    await engine.spill()
    await lend(engine, engine.lane(queue))
    return queue


async def has_loans(engine):
    return await engine.shard.ask("EXISTS", engine.shard.keys.loans)


async def blobs(engine):
    return await engine.shard.ask("XLEN", engine.shard.keys.blobs)


async def let_loans_fall_due(engine):
    await engine.shard.ask(
        "ZUNIONSTORE", engine.shard.keys.loans, 1, engine.shard.keys.loans, "WEIGHTS", 0
    )
    await loans.repay_due(engine.shard)
    await tidying.collect(engine.shard)


async def acknowledge(engine, taker):
    done = asyncio.get_running_loop().create_future()
    engine.session.settle.acknowledge([each for _, each in taker.given], done.set_result)
    await done


async def browse(engine, queue, state="ready"):
    page = await reading.listing(engine.shard, engine.lane(queue), state, limit=1000)
    found = await reading.messages(engine.shard, engine.lane(queue), page.tickets, whole=True)
    return [each.envelope.body.decode() for each in found]


@in_engine
async def test_what_is_acknowledged_in_time_is_never_written_again(engine):
    queue = await lent_queue(engine, *SENT)
    assert await browse(engine, queue) == SENT
    taker = await engine.taker(queue)
    assert await taker.ready_now() == SENT
    await tidying.collect(engine.shard)
    assert (await blobs(engine), len(segments(folder_of(engine)))) == (0, 1)
    await acknowledge(engine, taker)
    await let_loans_fall_due(engine)
    assert (await blobs(engine), await has_loans(engine)) == (0, 0)
    await until(lambda: not segments(folder_of(engine)))


@in_engine
async def test_what_is_left_gets_its_bytes_wherever_it_is(engine):
    queue = await lent_queue(engine, *SENT)
    lane, repair, trash = engine.lane(queue), engine.admin.repair, new_bin(10**8)
    taker = await engine.taker(queue, credit=20)
    assert await taker.ready_now() == SENT[:20]
    last = (await reading.listing(engine.shard, lane, "ready")).tickets[-20:]
    assert await repair.trash(lane, last, trash, SYSTEM) == 20
    assert await engine.spill() == 0
    await let_loans_fall_due(engine)
    await until(lambda: not segments(folder_of(engine)))
    assert await browse(engine, queue, "held") + await browse(engine, queue) == SENT[:40]
    assert await repair.restore(lane, trash, SYSTEM) == 20
    taker.consumer.grant(100)
    assert await taker.ready_now() == SENT
    await acknowledge(engine, taker)
    assert await blobs(engine) == 0


@in_engine
async def test_a_node_that_has_seen_a_stale_primary_cannot_end_a_loan(engine):
    queue = await lent_queue(engine, *SENT)
    for loan in await engine.shard.ask("ZRANGE", engine.shard.keys.loans, 0, -1):
        await engine.shard.writer.run(ops.repay(engine.lane(queue), loan.decode(), [], [], 10**6))
    await tidying.collect(engine.shard)
    assert await (await engine.taker(queue)).ready_now() == SENT


@in_engine
async def test_a_subscription_outlives_the_one_that_its_entries_were_lent_for(engine):
    topic = await engine.topic()
    going, staying = [await engine.taker(topic, credit=0) for _ in range(2)]
    [first], [second] = going.consumer.feeds, staying.consumer.feeds
    await engine.send(topic, *SENT)
    await engine.spill()
    await lend(engine, first)
    await fetching.fetch_first(engine.shard, second, 2**30)
    assert await blobs(engine) == 0
    await going.consumer.close()

    async def is_dropped():
        return first not in await reading.all_counts(engine.shard)

    await until(is_dropped)
    await let_loans_fall_due(engine)
    await until(lambda: not segments(folder_of(engine)))
    staying.consumer.grant(100)
    assert await staying.ready_now() == SENT
    assert await is_dropped()


async def consume(engine, queue):
    await (taker := await engine.taker(queue)).ready_now()
    return taker


async def select(engine, queue):
    await (taker := await engine.taker(queue, selector="JMSPriority = 4")).ready_now()
    return taker


async def look(engine, queue):
    await browse(engine, queue)


async def repay(engine, queue):
    await let_loans_fall_due(engine)


def a_damaged_loan_found_by(notice):
    async def test(engine):
        queue = await lent_queue(engine, *SENT)
        [file] = segments(folder_of(engine))
        flip(file, offset := file.read_bytes().index(SENT[20].encode()))
        taker = await notice(engine, queue)
        counts = await engine.counts(queue.name)
        assert (counts.depth, 0 < counts.unreadable < 20) == (60, True)
        assert await tidying.unreadable(engine.shard, file.name) == {
            engine.lane(queue): counts.unreadable
        }
        taker = taker or await engine.taker(queue)
        got = await taker.ready_now()
        lost = [body for body in SENT if body not in got]
        assert (got, len(lost)) == (sorted(got), counts.unreadable)

        flip(file, offset)
        await tidying.mend(engine.shard, file.name)
        await until(lambda: len(taker.given) == 60)
        assert await taker.ready_now() == got + lost
        assert {delivery.count for _, delivery in taker.given} == {1}

    return in_engine(test)


test_a_consumer_finds_damage = a_damaged_loan_found_by(consume)
test_a_selector_finds_damage = a_damaged_loan_found_by(select)
test_a_browser_finds_damage = a_damaged_loan_found_by(look)
test_repaying_finds_damage = a_damaged_loan_found_by(repay)


@in_engine
async def test_held_and_delayed_messages_of_a_lost_segment_can_be_given_up(engine):
    queue = await lent_queue(engine, *SENT)
    taker = await engine.taker(queue, credit=10)
    await taker.ready_now()
    engine.shard.recent = Recent(engine.store.layout.shard_of)
    delayed = [delivery for _, delivery in taker.given[:5]]
    await engine.session.settle.fail(delayed, None, delay_ms=3_600_000)
    [file] = segments(folder_of(engine))
    file.unlink()
    assert await browse(engine, queue, "held") + await browse(engine, queue, "delayed") == []
    await let_loans_fall_due(engine)
    assert (await engine.counts(queue.name)).unreadable == 60
    assert await tidying.give_up(engine.shard, file.name, NOBODY) == 60
    await let_loans_fall_due(engine)
    counts = await engine.counts(queue.name)
    assert (counts.depth, counts.bytes, counts.spooled_bytes) == (0, 0, 0)
    keys = engine.shard.keys
    assert not await engine.shard.ask("EXISTS", keys.loans, keys.segments, keys.parts, keys.damaged)


@in_engine
async def test_nothing_overtakes_a_loan_that_is_out_of_reach(engine):
    queue = await lent_queue(engine, *SENT[:30], LARGE, *SENT[30:])
    await engine.send(queue, "never spilled")
    folder = folder_of(engine)
    folder.rename(away := folder.with_name("away"))
    folder.mkdir()
    taker = await engine.taker(queue)
    assert await taker.ready_now() == []
    with pytest.raises(SpoolFailed):
        await browse(engine, queue)
    counts = await engine.counts(queue.name)
    assert (counts.ready, counts.held, counts.unreadable) == (62, 0, 0)

    folder.rmdir()
    away.rename(folder)
    await until(lambda: len(taker.given) == 62)
    assert await taker.ready_now() == [*SENT[:30], LARGE, *SENT[30:], "never spilled"]
    assert {delivery.count for _, delivery in taker.given} == {1}


@in_engine
async def test_only_a_fast_consumer_gets_loans(engine):
    engine.shard.policy = engine.store.policy = replace(
        engine.shard.policy, ahead_bytes=16_000, loan_ms=1000
    )
    queue = await engine.queue()
    await engine.send(queue, *SENT * 5)
    await engine.spill()
    taker = await engine.taker(queue, credit=0)
    for _ in range(10):
        engine.clock.jump(1)
        taker.consumer.grant(1)
        await taker.ready_now()
    assert not await has_loans(engine)
    taker.consumer.grant(290)
    assert await taker.ready_now() == SENT * 5
    assert await has_loans(engine)


def test_loans_survive_a_backup(make_server, session_of, tmp_path):
    server = make_server(TINY_SPOOL=1).start()
    session = session_of(server, ack="individual")
    backlog.send(session, queue := server.queue(), range(2000))
    backlog.lend(server, session.consumer(queue, prefetch=10))
    server.cli("backup", file := tmp_path / "backup.zip")
    server.kill()
    restored = make_server()
    restored.cli("restore", file)
    assert stored.client_of(restored.start()).exists(HOME.loans)
    assert backlog.receive(session_of(restored).consumer(queue), 2000) == list(range(2000))
