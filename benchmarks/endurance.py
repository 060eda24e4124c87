"""Many connections at once, then a soak: python -m benchmarks.endurance [--minutes 15]"""

import argparse
import asyncio
import resource
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import psutil
import uvloop

import waypost
from benchmarks import brokers, report
from tests.support import stored
from tests.support.server import Server
from waypost import aio

_BODY = bytes(1024)
_SAMPLES = 5


def factories(server: Server) -> list[aio.ConnectionFactory]:
    token = server.login("application").token
    endpoints = f"tcp://127.0.0.1:{server.openwire_port}", f"ws://127.0.0.1:{server.http_port}"
    return [aio.ConnectionFactory(url, token=token, connect_timeout=60) for url in endpoints]


async def crowd(server: Server, count: int) -> str:
    """Half on each transport. Each connection sends a message to the next one's own queue."""
    both, opening = factories(server), asyncio.Semaphore(50)
    async with AsyncExitStack() as stack:

        async def join(number):
            async with opening:
                session = (await stack.enter_async_context(both[number % 2].connect())).session()
                queue = await session.temporary_queue()
                return session, queue, await session.consumer(queue)

        async def pass_on(number):
            session, _, consumer = members[number]
            await session.send(members[(number + 1) % count][1], str(number))
            return (await consumer.receive(timeout=60)).body == str((number - 1) % count)

        started = time.perf_counter()
        members = await asyncio.gather(*map(join, range(count)))
        joined = time.perf_counter()
        if not all(await asyncio.gather(*map(pass_on, range(count)))):
            raise SystemExit("A connection got the wrong message.")
        resident = psutil.Process(server.pid("node")).memory_info().rss
        return (
            f"{count:,} connections opened in {joined - started:.1f} s, and all sent and received "
            f"within {time.perf_counter() - joined:.1f} s. The node used {resident / 1e6:.0f} MB."
        )


async def soak(server: Server, minutes: float) -> str:
    """Steady traffic of every kind, from connections that last a few seconds each."""
    queue, topic = waypost.Queue(server.queue(redelivery_delay_ms=0)), waypost.Topic(server.topic())
    both, end, handled = factories(server), time.monotonic() + 60 * minutes, 0

    async def client(number):
        nonlocal handled
        while time.monotonic() < end:
            async with both[number % 2].connect(client_id=f"soak-{number}") as connection:
                session = connection.session("transacted")
                mine = f"client = {number}"
                consumers = [
                    await session.consumer(queue, selector=mine),
                    await session.consumer(topic, selector=mine, subscription="soak"),
                    await session.consumer(temporary := await session.temporary_queue()),
                ]
                for turn in range(30):
                    properties = {"client": number, "JMSXGroupID": f"{number} {time.time()}"}
                    for destination in (queue, topic, temporary):
                        await session.send_batch(
                            destination, [_BODY] * 10, properties=properties, ttl=3600
                        )
                    await session.commit()
                    for settle in (session.rollback, session.commit)[turn % 10 > 0 :]:
                        for consumer in consumers * 10:
                            if await consumer.receive(timeout=60) is None:
                                raise SystemExit("A message did not come.")
                        await settle()
                    handled += 30
                    await asyncio.sleep(0.1)

    node, redis = psutil.Process(server.pid("node")), stored.client_of(server)
    rows = []

    async def sample():
        for number in range(1, _SAMPLES + 1):
            await asyncio.sleep(end - time.monotonic() - 60 * minutes * (1 - number / _SAMPLES) - 1)
            used = node.memory_info().rss / 1e6, redis.info("memory")["used_memory"] / 1e6
            figures = f"{used[0]:.0f}", str(node.num_fds()), f"{used[1]:.1f}"
            rows.append([f"{minutes * number / _SAMPLES:g}", f"{handled:,}", *figures])

    await asyncio.gather(sample(), *map(client, range(4)))
    return report.table(["Minute", "Messages", "Node, MB", "Node's descriptors", "Redis, MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=2000)
    parser.add_argument("--minutes", type=float, default=15)
    options = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * options.connections + 1024), most))
    for measure, amount in ((crowd, options.connections), (soak, options.minutes)):
        with tempfile.TemporaryDirectory() as folder, brokers.waypost(Path(folder)) as server:
            print(uvloop.run(measure(server, amount)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
