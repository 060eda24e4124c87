"""Drives Waypost with the Python client. java/Drive.java is its twin for the other brokers.

Reads one workload a line and answers "seconds p50 p99", after checking that every message came
exactly once. Run as: python -m benchmarks.drive TRANSPORT
"""

import asyncio
import struct
import sys
import time
from contextlib import AsyncExitStack

import uvloop

import waypost
from waypost import aio

_STAMP = struct.Struct(">iq")  # the message's number, and when it was sent
_PATIENCE = 300


class Run:
    def __init__(self, line: str) -> None:
        self.name, *numbers = line.split()
        self.count, self.senders, self.consumers, self.batch, self.size, self.rate = map(
            int, numbers[:6]
        )
        self.persistent, self.topic, self.selective = (flag == "1" for flag in numbers[6:])
        self.destination = waypost.Topic(self.name) if self.topic else waypost.Queue(self.name)
        copies = self.consumers if self.topic else 1
        self.tallies = [bytearray(self.count) for _ in range(copies)]
        self.left = self.count * copies
        self.latencies: list[int] = []
        self.done = asyncio.Event()

    def listener(self, number: int):
        tally, batch = self.tallies[number if self.topic else 0], self.batch
        taken = 0

        async def acknowledge(message, is_last):
            await message.acknowledge()
            if is_last:
                self.done.set()

        def on_message(message):
            nonlocal taken
            index, sent_ns = _STAMP.unpack_from(message.body)
            if self.rate:
                self.latencies.append(time.monotonic_ns() - sent_ns)
            tally[index] += 1
            self.left -= 1
            taken += 1
            if batch > 1 and taken % batch == 0:
                return acknowledge(message, not self.left)
            if not self.left:
                self.done.set()
            return None

        return on_message

    async def send(self, session, first: int, last: int) -> None:
        padding, options = bytes(self.size - _STAMP.size), {"persistent": self.persistent}
        started = time.monotonic()
        for start in range(first, last, self.batch):
            if self.rate and (wait := started + (start - first) / self.rate - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            if self.batch == 1:
                body = _STAMP.pack(start, time.monotonic_ns()) + padding
                await session.send(self.destination, body, **options)
                continue
            bodies = [_STAMP.pack(index, 0) + padding for index in range(start, start + self.batch)]
            if self.selective:
                options["properties"] = {"share": start // self.batch % self.consumers}
            await session.send_batch(self.destination, bodies, **options)

    async def measure(self, factory, transport: str) -> str:
        async with AsyncExitStack() as stack:

            async def open_session(ack, client_id=None):
                connecting = factory.connect(transport=transport, client_id=client_id)
                return (await stack.enter_async_context(connecting)).session(ack)

            for number in range(self.consumers):
                name = f"{self.name}-{number}" if self.topic else None
                session = await open_session("client" if self.batch > 1 else "auto", name)
                selector = f"share = {number}" if self.selective else None
                consumer = await session.consumer(
                    self.destination, subscription=name, selector=selector
                )
                consumer.listen(self.listener(number))
            sessions = [await open_session("auto") for _ in range(self.senders)]
            each = self.count // self.senders
            started = time.perf_counter()
            async with asyncio.timeout(_PATIENCE):
                await asyncio.gather(
                    *(self.send(s, n * each, (n + 1) * each) for n, s in enumerate(sessions))
                )
                await self.done.wait()
            seconds = time.perf_counter() - started
        if any(tally.count(1) != self.count for tally in self.tallies):
            raise SystemExit("A message was lost or repeated.")
        ordered = sorted(self.latencies) or [0]
        return f"{seconds} {ordered[len(ordered) // 2]} {ordered[len(ordered) * 99 // 100]}"


async def main(transport: str) -> None:
    async with aio.InitialContext() as names:
        factory = await names.lookup("ConnectionFactory")
    while line := await asyncio.to_thread(sys.stdin.readline):
        print(await Run(line).measure(factory, transport), flush=True)


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))
