"""Sends that reach several shards, held or killed at each of their steps."""

import asyncio
import inspect
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from messaging.engine.chores import membership
from messaging.engine.sending.crossings import Crossing
from messaging.model.errors import NotHeld
from messaging.model.logins import Hello
from registry.definitions import Route
from registry.rights import SYSTEM
from tests.engine.in_process import HELLO, MemoryRegistry, start_engine, until
from tests.support import stored
from waypost import Queue, Topic, Xid, errors
from waypost.envelope import DUPLICATE_ID
from waypost.wire.frames import ConsumerSpec

CLIENT = Hello("test", "here", "lasting id")
RECONNECTED = replace(CLIENT, may_repeat=True)
LARGE = "x" * 20_000


class Scene:
    """An engine on a cluster. Its crossings can be held before a step, and it can be killed."""

    def __init__(self, cluster, monkeypatch):
        self.cluster, self.monkeypatch = cluster, monkeypatch
        self.registry = MemoryRegistry()

    async def start(self, hello=CLIENT, dead=()):
        self.engine = await start_engine(self.cluster.url, self.registry, "", hello, dead)
        return self.engine

    async def replace_node(self, hello=RECONNECTED):
        self.engine.node.end(errors.ConnectionLost("It was killed."))
        return await self.start(hello, [self.engine.node.id])

    def hold(self, step, on_shard=None):
        """Holds the next call of a step. Returns events: it has arrived, and it may go on."""
        original, arrived, released = getattr(Crossing, step), asyncio.Event(), asyncio.Event()

        async def held(crossing, *arguments):
            if not arrived.is_set() and (on_shard is None or arguments[0].number == on_shard):
                arrived.set()
                await released.wait()
            return await original(crossing, *arguments)

        self.monkeypatch.setattr(Crossing, step, held)
        return arrived, released

    async def waiting(self, queue):
        """The bodies that a new consumer gets. It acknowledges them."""
        taker = await self.engine.taker(queue)
        found = await taker.ready_now()
        self.engine.session.settle.acknowledge([delivery for _, delivery in taker.given])
        await taker.consumer.close()
        return found

    async def settled(self):
        stores = self.cluster.stores()
        await until(lambda: not any(client.exists(keys.crossings) for client, keys in stores))

    async def assert_nothing_is_left(self):
        await self.settled()
        await self.engine.admin.sync()
        for client, keys in self.cluster.stores():
            left = stored.lane_counts(client, keys).values()
            assert {(c.depth, c.bytes, c.staged, c.staged_bytes) for c in left} <= {(0, 0, 0, 0)}
            assert client.xlen(keys.blobs) == 0
            assert not client.exists(keys.blob_shares, keys.prefix + "crossing-sends")


def in_scene(scenario):
    async def run(scene, **arguments):
        await scene.start()
        try:
            async with asyncio.timeout(60):
                await scenario(scene, scene.engine, **arguments)
                await scene.assert_nothing_is_left()
        finally:
            await scene.engine.node.stop()

    def test(cluster, monkeypatch, **arguments):
        asyncio.run(run(Scene(cluster, monkeypatch), **arguments))

    own = list(inspect.signature(test).parameters.values())[:2]
    test.__signature__ = inspect.Signature(
        [*own, *list(inspect.signature(scenario).parameters.values())[2:]]
    )
    test.__name__, test.__doc__ = scenario.__name__, inspect.getdoc(scenario)
    return test


async def queues(engine, *places, **settings):
    return [await engine.queue(place=place, **settings) for place in places]


def both(*destinations):
    return Queue(",".join(each.name for each in destinations))


async def received(engine, queue, body):
    await engine.send(queue, body)
    taker = await engine.taker(queue, credit=1)
    return (await taker.next())[1]


@asynccontextmanager
async def held_at(scene, step, start):
    """While a crossing waits before a step. Gives the future of its outcome."""
    arrived, released = scene.hold(step)
    outcome = start()
    await arrived.wait()
    yield outcome
    released.set()


@pytest.mark.parametrize(
    ("step", "shard", "is_decided"),
    [("_stage", 3, False), ("_decide", None, False), ("_finish", 2, True), ("_finish", 3, True)],
)
@in_scene
async def test_a_commit_whose_node_dies_is_whole_or_absent(scene, engine, step, shard, is_decided):
    """TX-2, TX-5, EXT-23"""
    first, second, source = await queues(engine, 1, 2, 3)
    receipt = await received(engine, source, "order")
    arrived, _ = scene.hold(step, shard)
    work = engine.envelopes(first, "one", LARGE) + engine.envelopes(second, "two", LARGE)
    engine.submit(work, receipts=[receipt], transacted=True, stamp=("s", 1))
    await arrived.wait()
    await engine.admin.sync()  # The other shard has had its step.

    engine = await scene.replace_node()
    void = errors.TransactionRolledBack("The connection was lost before the commit.")
    answer = await engine.submit([], transacted=True, refusal=void, stamp=("s", 1))
    await engine.send(second, "later", stamp=("s", 2))
    await scene.settled()
    found = [await scene.waiting(queue) for queue in (first, second, source)]
    if is_decided:
        assert (answer, found) == (None, [["one", LARGE], ["two", LARGE, "later"], []])
    else:
        assert (answer, found) == (void, [[], ["later"], ["order"]])


@pytest.mark.parametrize("is_cleared_first", [True, False])
@in_scene
async def test_nothing_overtakes_an_unstamped_commit_that_was_in_doubt(
    scene, engine, is_cleared_first
):
    """QUEUE-3, as for Java's failover: transport, which goes on without asking for the outcome."""
    first, second = await queues(engine, 1, 2)
    arrived, _ = scene.hold("_finish")
    engine.submit(engine.envelopes(both(first, second), "in doubt"), transacted=True)
    await arrived.wait()
    if not is_cleared_first:  # as if the deciding shard had been away just then
        scene.monkeypatch.setattr(membership, "finish_abandoned", lambda *_: asyncio.sleep(0))
    engine = await scene.replace_node(CLIENT if is_cleared_first else RECONNECTED)
    await engine.send(second, "later")
    await scene.settled()
    assert [await scene.waiting(q) for q in (first, second)] == [
        ["in doubt"],
        ["in doubt", "later"],
    ]


@in_scene
async def test_a_commit_within_one_shard_stages_nothing(scene, engine):
    source, target = await queues(engine, 4, 4)
    receipt = await received(engine, source, "order")
    arrived, _ = scene.hold("_stage")
    work = engine.envelopes(target, "invoice")
    assert await engine.submit(work, receipts=[receipt], transacted=True) is None
    assert not arrived.is_set()
    assert await scene.waiting(target) == ["invoice"]


@in_scene
async def test_a_repeat_finds_its_first_outcome_after_the_routes_have_changed(scene, engine):
    """EXT-23"""
    old, new = await queues(engine, 1, 2)
    [full] = await queues(engine, 3, max_depth=1, when_full="fail")
    streams = [(old, None), (full, None), (full, "ResourceAllocation"), (old, None)]
    streams += [(full, "ResourceAllocation")]
    for number, (queue, refusal) in enumerate(streams):
        error = await engine.start_send(queue, f"m{number}", stamp=("s", number))
        assert (error and error.code) == refusal

    engine = await scene.replace_node()
    again = [engine.start_send(new, f"m{number}", stamp=("s", number)) for number in range(6)]
    outcomes = [error and error.code for error in await asyncio.gather(*again)]
    assert outcomes == [refusal for _, refusal in streams] + [None]
    found = [await scene.waiting(queue) for queue in (old, full, new)]
    assert found == [["m0", "m3"], ["m1"], ["m5"]]


@pytest.mark.parametrize("full_at", [0, 1])
@in_scene
async def test_a_full_queue_refuses_the_whole_send(scene, engine, full_at):
    """EXT-12, EXT-14"""
    free, full = (
        await engine.queue(place=1),
        await engine.queue(place=2, max_depth=2, when_full="fail"),
    )
    address = both(full, free) if full_at == 0 else both(free, full)
    outcomes = await asyncio.gather(*(engine.start_send(address, str(n)) for n in range(4)))
    assert [error and error.code for error in outcomes] == [None, None] + 2 * ["ResourceAllocation"]
    assert [await scene.waiting(queue) for queue in (free, full)] == [["0", "1"]] * 2


@in_scene
async def test_a_staged_send_keeps_its_room(scene, engine):
    """EXT-12"""
    free, small = (
        await engine.queue(place=1),
        await engine.queue(place=2, max_depth=1, when_full="fail"),
    )
    async with held_at(
        scene, "_decide", lambda: engine.start_send(both(free, small), "a")
    ) as first:
        error = await engine.submit(engine.envelopes(small, "b"), stream=1)
        assert isinstance(error, errors.ResourceAllocation)
    assert await first is None
    assert [await scene.waiting(queue) for queue in (free, small)] == [["a"]] * 2


@pytest.mark.parametrize("first_fails", [False, True])
@in_scene
async def test_a_staged_duplicate_id_counts_only_if_its_send_is_made(scene, engine, first_fails):
    """EXT-10"""
    deciding = await engine.queue(place=1, max_depth=1, when_full="fail")
    staged = await engine.queue(place=2)
    marked = {"properties": {DUPLICATE_ID: "4711"}}
    if first_fails:
        await engine.send(deciding, "in the way")
    address = both(deciding, staged)
    async with held_at(
        scene, "_decide", lambda: engine.start_send(address, "a", **marked)
    ) as first:
        second = engine.submit(engine.envelopes(staged, "b", **marked), stream=1)
        await engine.admin.sync()
        await engine.admin.sync()
        assert not second.done()
    assert (bool(await first), await second) == (first_fails, None)
    assert await scene.waiting(staged) == ["b" if first_fails else "a"]
    await scene.waiting(deciding)


@in_scene
async def test_a_forwarding_queues_duplicate_ids_guard_targets_on_other_shards(scene, engine):
    """EXT-10, EXT-14"""
    targets = await queues(engine, 1, 2)
    front = await engine.queue(place=3, forward_to=tuple(Route("queue", t.name) for t in targets))
    for body, its_id in (("a", 1), ("again", 1), ("b", 2)):
        await engine.send(front, body, properties={DUPLICATE_ID: its_id})
    repeated = engine.envelopes(front, "c", properties={DUPLICATE_ID: 2})
    assert isinstance(await engine.submit(repeated, transacted=True), errors.TransactionRolledBack)
    assert [await scene.waiting(queue) for queue in targets] == [["a", "b"]] * 2


@in_scene
async def test_a_receipt_that_was_taken_back_fails_the_commit_everywhere(scene, engine):
    """ACK-14, TX-2"""
    target, kept, taken = await queues(engine, 1, 2, 3)
    receipts = [await received(engine, queue, queue.name) for queue in (kept, taken)]
    assert await engine.admin.repair.release(receipts[1].lane, [receipts[1].ticket], SYSTEM) == 1
    error = await engine.submit(engine.envelopes(target, "work"), receipts=receipts)
    assert isinstance(error, NotHeld)
    engine.session.settle.acknowledge(receipts[:1])  # which it still holds
    assert [await scene.waiting(queue) for queue in (target, taken)] == [[], [taken.name]]


@in_scene
async def test_a_deletion_counts_what_is_staged(scene, engine):
    first, second = await queues(engine, 1, 2)
    async with held_at(
        scene, "_decide", lambda: engine.start_send(both(first, second), "a")
    ) as sent:
        with pytest.raises(errors.IllegalState, match="holds 1 message"):
            await engine.admin.deletions.seal([(scene.registry.catalog.queues[second.name], 0)])
    assert await sent is None
    assert [await scene.waiting(queue) for queue in (first, second)] == [["a"]] * 2


@in_scene
async def test_a_subscription_that_ends_under_a_staged_send_leaves_nothing(scene, engine):
    queue, topic = await engine.queue(place=1), await engine.topic(place=2)
    taker = await engine.taker(topic)
    [lane] = taker.consumer.feeds
    work = engine.envelopes(queue, "a") + engine.envelopes(topic, LARGE)
    client, keys = scene.cluster.stores()[2]
    async with held_at(scene, "_finish", lambda: engine.submit(work)) as sent:
        await taker.consumer.close()
        await until(lambda: not client.hexists(keys.lanes, lane))
    assert await sent is None
    assert not client.hexists(keys.lanes, lane)
    assert await scene.waiting(queue) == ["a"]


@pytest.mark.parametrize("commits", [True, False])
@pytest.mark.parametrize("step", ["_decide", "_finish"])
@in_scene
async def test_an_xa_branch_over_four_shards_outlives_its_node(scene, engine, step, commits):
    """XA-5, XA-7: the node dies in the middle of the commit or the rollback."""
    first, second, *sources = await queues(engine, 1, 2, 3, 4)
    receipts = [await received(engine, source, "order") for source in sources]
    xa, xid = engine.session.xa, Xid(1, b"branch")
    await xa.start(xid)
    xa.enlist(xid, engine.envelopes(both(first, second), "work"), receipts, list)
    xa.end(xid)
    await xa.prepare(xid)

    def end(xa):
        return xa.commit(xid, one_phase=False) if commits else xa.rollback(xid)

    arrived, _ = scene.hold(step)
    ending = asyncio.ensure_future(end(xa))
    await arrived.wait()
    engine = await scene.replace_node()
    await asyncio.gather(ending, return_exceptions=True)
    assert await engine.session.xa.recover() == ([xid] if step == "_decide" else [])
    if step == "_decide":
        await end(engine.session.xa)
    await scene.settled()
    found = [await scene.waiting(queue) for queue in (first, second, *sources)]
    assert found == ([["work"]] * 2 + [[]] * 2 if commits else [[]] * 2 + [["order"]] * 2)


@pytest.mark.parametrize("step", ["_decide", "_finish"])
@in_scene
async def test_a_move_whose_node_dies_neither_loses_nor_doubles(scene, engine, step):
    source, target = await queues(engine, 1, 2)
    await engine.send(source, "a", LARGE, "c")
    lane, to = engine.lane(source), scene.registry.catalog.queues[target.name]
    tickets = (await engine.admin.inspector.listing(lane, "ready", "", 10)).tickets
    arrived, _ = scene.hold(step)
    moving = asyncio.ensure_future(engine.admin.repair.move(lane, tickets, to, SYSTEM))
    await arrived.wait()
    await scene.replace_node()
    await asyncio.gather(moving, return_exceptions=True)
    await scene.settled()
    found = [await scene.waiting(queue) for queue in (source, target)]
    assert found[:: 1 if step == "_decide" else -1] == [["a", LARGE, "c"], []]


@in_scene
async def test_a_large_dead_letter_reaches_a_queue_on_another_shard_whole(scene, engine):
    """EXT-6"""
    dead = await engine.queue(place=1)
    queue = await engine.queue(place=2, dead_letter_queue=dead.name)
    assert await engine.session.settle.dead_letter([await received(engine, queue, LARGE)])
    assert await scene.waiting(dead) == [LARGE]


@in_scene
async def test_a_wildcard_replays_every_shards_history_once_and_then_goes_on(scene, engine):
    """EXT-16, TOPIC-12: publishers do not pause for the subscription."""
    topics = [await engine.topic(f"news.{n}", place=n, retain_count=10_000) for n in range(12)]
    sent = dict.fromkeys(topics, 0)
    is_over = asyncio.Event()

    async def publish(stream, topic):
        while not is_over.is_set():
            work = engine.envelopes(topic, f"{topic.name} {sent[topic]}")
            assert await engine.submit(work, stream) is None
            sent[topic] += 1

    publishing = asyncio.gather(*(publish(*each) for each in enumerate(topics)))
    await until(lambda: min(sent.values()) > 5)
    taker = await engine.taker(Topic("news.>"), credit=10**6, replay=True)
    reached = max(sent.values())
    await until(lambda: min(sent.values()) > reached)
    is_over.set()
    await publishing
    await until(lambda: len(taker.given) >= sum(sent.values()))
    found = [body.split() for body in await taker.ready_now()]
    for topic, count in sent.items():
        assert [int(n) for name, n in found if name == topic.name] == list(range(count))
    await taker.consumer.close()
    scene.assert_nothing_is_left = scene.settled  # The histories stay.


@in_scene
async def test_a_node_that_has_not_heard_of_a_subscription_is_turned_back(scene, engine):
    """TOPIC-12: the other node gets no notice, and the topic is not on the home shard."""
    topic = await engine.topic(place=5)
    other = await start_engine(scene.cluster.url, scene.registry, hello=HELLO)
    other.node._cluster.notices.on_changed = lambda shard: None
    await other.send(topic, "before")
    taker = await engine.taker(topic)
    await other.send(topic, "after")
    assert await taker.ready_now() == ["after"]
    await other.node.stop()
    await taker.consumer.close()
    client, keys = scene.cluster.stores()[5]
    await until(lambda: len(client.hkeys(keys.lanes)) == 1)


@in_scene
async def test_a_lane_whose_subscription_went_with_a_dying_node_is_dropped(scene, engine):
    topic = await engine.topic(place=5)
    spec = ConsumerSpec(topic)
    [lane] = (await engine.session.subscribe(spec, print, print)).feeds
    await engine.send(topic, LARGE)
    cluster = engine.node._cluster

    async def never(amendment):
        pass

    cluster._tell_other_shards = never
    await cluster.amend(lambda amendment: cluster.directory.remove(amendment, [lane]))
    client, keys = scene.cluster.stores()[5]
    assert client.hexists(keys.lanes, lane)
    engine.clock.jump(61)
    await until(lambda: not client.hexists(keys.lanes, lane))
