"""Drives Waypost with the Python client. java/Drive.java is its twin for the other brokers.

Reads one workload a line and answers "seconds p50 p99", after checking that every message came
exactly once. Java's threads run in parallel and Python's do not, so the consumers get a process of
their own. Run as: python -m benchmarks.drive TRANSPORT
"""

import asyncio
import multiprocessing
import os
import struct
import sys
import time
from contextlib import AsyncExitStack

import uvloop

import waypost
from waypost import aio

_STAMP = struct.Struct(">iq")  # the message's number, and when it was sent
_PATIENCE = 1800
_NOISE = os.urandom(
    16 * 1024 * 1024
)  # Bodies are cut from this, so that nothing can compress them.


class Run(AsyncExitStack):
    def __init__(self, line: str, transport: str) -> None:
        super().__init__()
        self.name, *numbers = line.split()
        self.count, self.senders, self.consumers, self.batch = map(int, numbers[:4])
        self.size, self.rate, self.ahead = map(int, numbers[4:7])
        self.persistent, self.topic, self.selective, self.sends, self.receives = (
            flag == "1" for flag in numbers[7:12]
        )
        self.destination = waypost.Topic(self.name) if self.topic else waypost.Queue(self.name)
        with waypost.InitialContext() as names:
            found = names.lookup("ConnectionFactory")
        endpoints = found.transports[transport]
        self.factory = aio.ConnectionFactory(endpoints, user=found.user, password=found.password)

    async def session(self, ack: str = "auto", client_id: str | None = None):
        connection = await self.enter_async_context(self.factory.connect(client_id=client_id))
        return connection.session(ack)


async def send(run: Run, session, starts) -> None:
    length, options = run.size - _STAMP.size, {"persistent": run.persistent}

    def body(index: int, sent_ns: int) -> bytes:
        at = index * length % (len(_NOISE) - length)
        return _STAMP.pack(index, sent_ns) + _NOISE[at : at + length]

    started = time.monotonic()
    for start in starts:
        if run.rate and (wait := started + start / run.rate - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        if run.batch == 1:
            await session.send(run.destination, body(start, time.monotonic_ns()), **options)
            continue
        bodies = [body(index, 0) for index in range(start, start + run.batch)]
        if run.selective:
            options["properties"] = {"share": start // run.batch % run.consumers}
        await session.send_batch(run.destination, bodies, **options)


async def send_all(run: Run) -> float:
    """Returns when the first send began."""
    async with run, asyncio.timeout(_PATIENCE):
        sessions = [await run.session() for _ in range(run.senders)]
        each, started = run.count // run.senders, time.monotonic()
        senders = []
        for number, session in enumerate(sessions):
            # To pipeline, several tasks share the session and take its batches in turn.
            starts = iter(range(number * each, (number + 1) * each, run.batch))
            senders += [send(run, session, starts) for _ in range(run.ahead // run.batch or 1)]
        await asyncio.gather(*senders)
    return started


async def receive_all(run: Run, on_ready) -> tuple[float, list[int]]:
    """Returns when the last message was handled, and the latencies."""
    tallies = [bytearray(run.count) for _ in range(run.consumers if run.topic else 1)]
    left, latencies, done = run.count * len(tallies), [], asyncio.Event()

    def listener(tally):
        def on_message(message):
            nonlocal left
            index, sent_ns = _STAMP.unpack_from(message.body)
            if run.rate:
                latencies.append(time.monotonic_ns() - sent_ns)
            tally[index] += run.sends or index == run.count - left  # A backlog comes in order.
            if not (left := left - 1):
                done.set()

        return on_message

    async with run, asyncio.timeout(_PATIENCE):
        for number in range(run.consumers):
            name = f"{run.name}-{number}" if run.topic else None
            # Like the other clients, neither mode waits for an answer. "dups_ok" sends every 100.
            session = await run.session("dups_ok" if run.batch > 1 else "auto", name)
            selector = f"share = {number}" if run.selective else None
            consumer = await session.consumer(run.destination, subscription=name, selector=selector)
            consumer.listen(listener(tallies[number if run.topic else 0]))
        on_ready()
        await done.wait()
        ended = time.monotonic()
    if any(tally.count(1) != run.count for tally in tallies):
        raise SystemExit("A message was lost, repeated or out of order.")
    return ended, sorted(latencies) or [0]


def consume(pipe, transport: str) -> None:
    while line := pipe.recv():
        pipe.send(uvloop.run(receive_all(Run(line, transport), lambda: pipe.send("ready"))))


def main(transport: str) -> None:
    context = multiprocessing.get_context("spawn")
    pipe, other_end = context.Pipe()
    context.Process(target=consume, args=(other_end, transport), daemon=True).start()
    other_end.close()
    for line in sys.stdin:
        run, started, latencies = Run(line, transport), time.monotonic(), [0]
        if run.receives:
            pipe.send(line)
            pipe.recv()
        if run.sends:
            started = uvloop.run(send_all(run))
        ended = time.monotonic()
        if run.receives:
            ended, latencies = pipe.recv()
        count = len(latencies)
        print(ended - started, latencies[count // 2], latencies[count * 99 // 100], flush=True)
    pipe.send("")


if __name__ == "__main__":
    main(sys.argv[1])
