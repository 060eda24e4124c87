"""An engine in the test's own process, on a real Redis, with no Django and a clock that jumps."""

import asyncio
import inspect
from contextlib import asynccontextmanager
from dataclasses import replace

from messaging.engine.node import Node, NodeConfig
from messaging.model import lanes
from messaging.model.clock import Clock
from messaging.model.logins import Hello
from messaging.model.send import Send
from messaging.model.spooling import SpoolPolicy
from messaging.store.shard import StoreConfig
from registry.catalog import Account, Catalog
from registry.definitions import Definition, placed
from registry.rights import ALL, SYSTEM
from tests.support import tiny_spool
from tests.support.naming import unique
from waypost import Queue, Topic
from waypost.envelope import BodyType, Envelope
from waypost.wire.frames import ConsumerSpec

HELLO = Hello("test", "here")
_TIMEOUT_SECONDS = 20


class JumpingClock(Clock):
    """Runs like any other, and can also be moved on."""

    def __init__(self):
        self._timers = {}  # each one's due time and the loop's own timer

    def call_later(self, seconds, callback):
        timer = _Timer(self, callback)
        self._set(timer, self.monotonic() + seconds)
        return timer

    def jump(self, seconds):
        self.ahead_ms += round(seconds * 1000)
        for timer, (due, _) in sorted(self._timers.items(), key=lambda item: item[1][0]):
            timer.cancel()
            self._set(timer, due)

    def _set(self, timer, due):
        loop = asyncio.get_running_loop()
        self._timers[timer] = due, loop.call_later(due - self.monotonic(), timer.fire)


class _Timer:
    def __init__(self, clock, callback):
        self._clock, self._callback = clock, callback

    def cancel(self):
        if entry := self._clock._timers.pop(self, None):
            entry[1].cancel()

    def fire(self):
        self.cancel()
        self._callback()


class MemoryRegistry:
    def __init__(self):
        self.catalog = Catalog(accounts={SYSTEM.credential: Account(SYSTEM, ALL)})

    def add(self, kind, name, place=0, **settings):
        new, old = Definition(placed(unique("u"), place), kind, name, **settings), self.catalog
        self.catalog = replace(
            old,
            revision=old.revision + 1,
            by_uid={**old.by_uid, new.uid: new},
            **{f"{kind}s": {**getattr(old, f"{kind}s"), name: new}},
        )

    async def load(self, previous=None):
        return self.catalog

    async def create_companion(self, name, place, settings):
        self.add("queue", name, place, **settings)

    def note_use(self, name, by, peer):
        pass


class Taker:
    """A consumer, with what it has been given and the test has not looked at yet."""

    def __init__(self):
        self.given = []

    def on_deliveries(self, deliveries):
        self.given += [(delivery.envelope().body.decode(), delivery) for delivery in deliveries]

    async def ready_now(self):
        """The bodies that it can have without any time passing."""
        await self.consumer.catch_up()
        return [body for body, _ in self.given]

    async def next(self):
        await until(lambda: self.given)
        return self.given.pop(0)


class Engine:
    def __init__(self, node, registry, clock, session):
        self.admin, self.registry, self.clock, self.session = node.admin, registry, clock, session
        self.node, self.store = node, node._cluster.store
        self.shard = self.store.home

    async def queue(self, **settings):
        self.registry.add("queue", name := unique("q"), **settings)
        await self.admin.announce(self.registry.catalog.revision)
        return Queue(name)

    async def topic(self, name=None, **settings):
        self.registry.add("topic", name := name or unique("t"), **settings)
        await self.admin.announce(self.registry.catalog.revision)
        return Topic(name)

    def envelopes(self, to, *bodies, **headers):
        now_ms = self.clock.now_ms()
        return [
            Envelope(f"ID:{unique('m')}", to, now_ms, BodyType.TEXT, body.encode(), **headers)
            for body in bodies
        ]

    def submit(self, envelopes, stream=0, **fields):
        """Returns a future of the error, if any."""
        outcome = asyncio.get_running_loop().create_future()
        send = Send(envelopes, lambda _, error: outcome.set_result(error), **fields)
        self.session.send(send, stream)
        return outcome

    def start_send(self, queue, *bodies, stamp=None, **headers):
        return self.submit(self.envelopes(queue, *bodies, **headers), stamp=stamp)

    async def send(self, queue, *bodies, **options):
        assert await self.start_send(queue, *bodies, **options) is None

    async def taker(self, queue, credit=100, **options):
        taker, spec = Taker(), ConsumerSpec(queue, **options)
        taker.consumer = await self.session.subscribe(spec, taker.on_deliveries, print)
        taker.consumer.grant(credit)
        return taker

    async def counts(self, name):
        """Of the queue with this name; None if there is none."""
        if queue := self.registry.catalog.queues.get(name):
            lane = lanes.of_queue(queue.uid)
            return (await self.admin.inspector.counts([lane]))[lane]
        return None

    def lane(self, queue):
        return lanes.of_queue(self.registry.catalog.queues[queue.name].uid)

    async def spill(self):
        """Move all that waits to the spool. Returns how many messages."""
        return await tiny_spool.spill_all(self.store, self.clock.now_ms())

    def in_ms(self, seconds):
        return self.clock.now_ms() + round(seconds * 1000)


async def until(condition):
    """Wait for a condition, which may be a coroutine function."""
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        while not (await result if asyncio.iscoroutine(result := condition()) else result):
            await asyncio.sleep(0.002)


async def start_engine(url, registry, spool="", hello=HELLO, dead=(), timeline=None, **policy):
    """It clears the `dead` nodes away at once."""
    clock = JumpingClock()
    store = StoreConfig(url, "test", True, False, str(spool), SpoolPolicy(**policy))
    store = replace(store, timeline=timeline) if timeline is not None else store
    config = NodeConfig(store, "test", {"host": "nowhere"})
    node = Node(config, registry.catalog, registry, clock)
    await node.start(lambda other: other.id in dead)
    return Engine(node, registry, clock, await node.sessions.open(SYSTEM, hello, print))


@asynccontextmanager
async def running_engine(url, spool="", **policy):
    engine = await start_engine(url, MemoryRegistry(), spool, **policy)
    try:
        yield engine
        assert not engine.node.ended.done()
    finally:
        await engine.node.stop()


def in_engine(scenario):
    """Run an async test, whose one argument is an `Engine`. It spills only when it is told to."""

    def test(make_redis, tmp_path):
        async def run():
            async with running_engine(
                make_redis().url, tmp_path / "spool", part_messages=40
            ) as running:
                await scenario(running)

        asyncio.run(run())

    test.__name__, test.__doc__ = scenario.__name__, inspect.getdoc(scenario)
    return test
