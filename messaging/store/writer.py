"""Group commit: one batch in flight, and whatever gathers meanwhile forms the next."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import hiredis

from messaging.model.clock import Clock
from messaging.store import health
from messaging.store.batch import Batch, Header, Reply, decode_reply
from messaging.store.keys import Keys
from messaging.store.link import RedisLink
from messaging.store.ops import Op
from messaging.store.replicas import Replicas
from messaging.store.scripts import JOIN
from waypost.errors import ConnectionLost

logger = logging.getLogger(__name__)

R = TypeVar("R")
Builder = Callable[[Batch], None]

LEASE_MS = 8000
_WAIT_MS = 1000
_STALL_SECONDS = 0.9  # Just short of the first WAIT that times out.
_SMALL_BYTES = 64 * 1024
# Deferred work gathers for this long, then waits as long again for a batch that is going anyway.
_GATHER_SECONDS = 0.002

# A batch is built in this order. A claim follows the sends, so that it can take what they store;
# a change to the directory comes last, because the rest was planned under the old one.
OPS, SENDS, CLAIMS, AMENDMENTS = range(4)


class Fenced(ConnectionLost):
    """This node's view of Redis can no longer be trusted, so the node has to start afresh."""

    code = ConnectionLost.code


class Writer:
    """Applies each operation exactly once, and reports it only when it is durable.

    A batch whose reply is lost waits here for the next link, which either finds the reply that
    Redis kept or sends the batch again.
    """

    def __init__(
        self,
        node: str,
        keys: Keys,
        clock: Clock,
        on_trouble: Callable[[Exception], None],
        home: "Writer | None",
    ) -> None:
        """`home` is the home shard's writer, unless this is that."""
        self.reply_watchers: list[Callable[[Reply], None]] = []  # of news, ahead of the results
        self.generation = 0  # of the shard's part of the directory, as far as this node knows it
        self.sent_at = 0.0  # when the batch in flight was first sent; 0 if there is none
        self.timeline_limit = 0  # on the bytes of its records that may wait in Redis
        self.keeping: Mapping[str, int] = {}  # see `Header`
        self.replicas = Replicas()
        self._home = home or self
        self._keys = keys
        self._stalled_since: float | None = None
        self._node = node
        self._clock = clock
        self._on_trouble = on_trouble
        self._loop = asyncio.get_running_loop()
        self._link: RedisLink | None = None
        self._link_number = 0
        self._has_joined = False
        self._builders: tuple[deque[Builder], ...] = (deque(), deque(), deque(), deque())
        self._deferred: list[Builder] = []
        self._watching_deferred = False
        self._deferred_until = 0.0
        self._futures: set[asyncio.Future[Any]] = set()
        self._in_flight: Batch | None = None
        self._number = 0
        self._last_written = 0
        self._due = False
        self._closed: Exception | None = None

    def schedule(self, phase: int, builder: Builder) -> None:
        """Call `builder` when the next batch is built, so that it sees the latest state."""
        self._builders[phase].append(builder)
        if not self._due and self._in_flight is None:
            self._due = True
            self._loop.call_soon(self._flush)

    def defer(self, builder: Builder) -> None:
        """Like `schedule`, for work that nobody awaits: it joins a batch a moment later.

        A batch of its own would cost a sync, and hold up the send that usually follows. Only
        claims, and sends that no acknowledgement can affect, may overtake it.
        """
        if not self._deferred:
            self._deferred_until = time.monotonic() + _GATHER_SECONDS
        self._deferred.append(builder)
        if not self._watching_deferred:
            self._watching_deferred = True
            self._loop.call_later(2 * _GATHER_SECONDS, self._check_deferred)

    def add_deferred(self, batch: Batch) -> None:
        while self._deferred:
            self._deferred.pop()(batch)

    def _check_deferred(self) -> None:
        late = time.monotonic() - self._deferred_until
        self._watching_deferred = bool(self._deferred) and late < _GATHER_SECONDS
        if self._watching_deferred:
            self._loop.call_later(max(_GATHER_SECONDS - late, 0.001), self._check_deferred)
        elif self._deferred:
            self.schedule(OPS, self.add_deferred)

    def submit(self, op: Op[R], done: Callable[[R], None]) -> None:
        self.schedule(OPS, lambda batch: batch.add(op, done))

    def run(self, op: Op[R]) -> "asyncio.Future[R]":
        """Queue `op` at once. It is applied even if the future is cancelled."""
        future: asyncio.Future[R] = self.future()
        self.submit(op, lambda result: resolve(future, result))
        return future

    def future(self) -> "asyncio.Future[Any]":
        """A future that fails if the store closes first."""
        future = self._loop.create_future()
        if self._closed:
            future.set_exception(self._closed)
        else:
            self._futures.add(future)
            future.add_done_callback(self._futures.discard)
        return future

    async def attach(self, link: RedisLink) -> None:
        """Take a new link into use. Raises Fenced if Redis has gone back, or on without us."""
        self._link_number += 1
        try:
            kept = await link.ask(
                "EVAL", JOIN, 2, self._keys.state, self._keys.nodes,
                self._node, self._link_number, LEASE_MS, int(self._has_joined),
            )  # fmt: skip
        except hiredis.ReplyError as error:
            if str(error).startswith("FENCED"):
                raise Fenced("This node's lease ended while it was out of touch.") from None
            raise
        self._has_joined = True
        number, _, reply = kept.partition(b" ")
        applied = self._in_flight is not None and int(number) == self._number
        if not applied and int(number) != self._last_written:
            raise Fenced("Redis has lost writes that it had confirmed.")
        self._link = link
        if applied:
            self._replied(reply)
        elif self._in_flight is not None:
            self._send(self._in_flight)
        else:
            self._flush()

    def detach(self) -> None:
        self._link = None

    def close(self, reason: Exception) -> None:
        self._link, self._closed = None, reason
        for builders in self._builders:
            builders.clear()
        for future in list(self._futures):
            if not future.done():
                future.set_exception(reason)
                future.exception()  # Not every caller is still waiting.

    def _flush(self) -> None:
        if self._in_flight is not None or self._link is None:
            self._due = False
            return
        batch = Batch(self._keys, self._home.generation, self.keeping)
        self._due = True
        try:
            if self._deferred and (
                self._builders[OPS]
                or self._builders[AMENDMENTS]
                or time.monotonic() >= self._deferred_until
            ):
                self.add_deferred(batch)
            for builders in self._builders:
                if not builders:
                    continue
                # Each phase gets one turn in every batch, so a flood of sends starves no claim.
                for turn in range(len(builders)):
                    if turn and batch.full:
                        break
                    builders.popleft()(batch)
                if builders and builders is self._builders[OPS]:
                    break  # A claim must not overtake the return of earlier messages.
        except Exception as error:
            logger.exception("Building a batch failed")
            self._on_trouble(Fenced(f"Internal error: {error!r}"))
            return
        self._due = False
        if batch.callbacks:
            self._in_flight, self.sent_at = batch, time.monotonic()
            self._number += 1
            self._send(batch)
        else:
            self._flush_soon()

    def _flush_soon(self) -> None:
        if not self._due and any(self._builders):
            self._due = True
            self._loop.call_soon(self._flush)

    def _send(self, batch: Batch, *, in_one_call: bool = False) -> None:
        assert self._link is not None
        header = Header(
            self._node, self._clock.ahead_ms, self._link_number, self._number, self.generation,
            batch.home_generation, self.timeline_limit,
        )  # fmt: skip
        if in_one_call or not batch.blobs:
            self._link.send([batch.command(header)], [self._replied])
        else:
            commands = batch.transaction(header)
            self._link.send(commands, [*[ignore] * (len(commands) - 1), self._executed])

    def _executed(self, replies: list[Any] | Exception) -> None:
        if isinstance(replies, list):
            self._replied(replies[-1])
        elif str(replies).startswith("EXECABORT") and self._link and self._in_flight:
            # Nothing was done. At its memory limit Redis refuses XADD, except from our Lua.
            self._send(self._in_flight, in_one_call=True)
        else:
            self._replied(replies)

    def _replied(self, raw: bytes | Exception) -> None:
        if isinstance(raw, Exception):
            fenced = str(raw).startswith("FENCED")
            self._on_trouble(Fenced("Another node took this one for dead.") if fenced else raw)
            return
        reply = decode_reply(raw)
        if self.replicas.awaited and reply.wrote:
            self._replicate(reply, len(self.replicas.awaited), time.monotonic())
        else:
            self._complete(reply)

    def _replicate(self, reply: Reply, wanted: int, since: float) -> None:
        """Complete the batch once every awaited replica has it. `wanted` is for WAIT."""
        counts: list[int | Exception] = []

        def examine(info: bytes | Exception) -> None:
            [count] = counts
            if isinstance(count, Exception):
                self._on_trouble(count)
            elif isinstance(info, Exception):
                self._on_trouble(info)
            elif lacking := self.replicas.lacking(count, health.parse_info(info)):
                # The store keeps the replicas current, and changes the link after a failover.
                self._note_stall(lacking, since)
                self._replicate(reply, count + 1, since)
            else:
                self._complete(reply)

        if self._link is not None:
            commands = [("WAIT", wanted, _WAIT_MS), ("INFO", "replication")]
            self._link.send(commands, [counts.append, examine])

    def _note_stall(self, lacking: set[str], since: float) -> None:
        if self._stalled_since is None and time.monotonic() - since > _STALL_SECONDS:
            self._stalled_since = since
            logger.warning(
                "Writes are waiting for the Redis replica at %s, which could be promoted.",
                " and ".join(sorted(lacking)),
                extra={"action": "replication.stalled"},
            )

    def _note_end_of_stall(self, since: float) -> None:
        self._stalled_since = None
        logger.info(
            "Writes go on, after waiting %.1f s for replicas.",
            time.monotonic() - since,
            extra={"action": "replication.resumed"},
        )

    def _complete(self, reply: Reply) -> None:
        batch = self._in_flight
        assert batch is not None
        if reply.wrote:
            self._last_written = self._number
        if self._stalled_since is not None:
            self._note_end_of_stall(self._stalled_since)
        try:
            if reply.failures:
                raise RuntimeError(f"An operation failed in Redis: {reply.failures}")
            if reply.changes or reply.woken or reply.timers:
                for watcher in self.reply_watchers:
                    watcher(reply)
            for done, result in zip(batch.callbacks, reply.results, strict=True):
                done(result)
        except Fenced as error:
            self._on_trouble(error)
            return
        except Exception as error:
            # What this node believes may now be wrong. Starting afresh returns all that it holds.
            logger.exception("Completing a batch failed")
            self._on_trouble(Fenced(f"Internal error: {error!r}"))
            return
        self._in_flight, self.sent_at = None, 0.0
        if not any(self._builders):
            return
        if batch.size > _SMALL_BYTES:
            self._flush()  # Redis works on the next while the node writes to its clients.
        else:
            # A small batch costs nearly as much as a larger one, so first read what has arrived:
            # the loop polls its sockets, without waiting, between these two calls.
            self._due = True
            self._loop.call_soon(self._loop.call_soon, self._flush)


def resolve(future: "asyncio.Future[R]", result: R) -> None:
    if not future.done():
        future.set_result(result)


def ignore(result: object) -> None:
    """The callback of an operation whose result nobody needs."""
