"""Forgetting the senders that will not repeat a send any more."""

from collections.abc import Callable

from messaging.model.clock import Clock
from messaging.store import ops
from messaging.store.shard import Shard

SENDER_MEMORY_MS = 24 * 3600 * 1000  # how long a repeated send is recognised (EXT-23)


async def forget_old(shard: Shard, clock: Clock, kept: Callable[[], list[str]] = list) -> None:
    """`kept` gives the senders that are remembered however long they rest."""
    cursor, before_ms = "0", clock.now_ms() - SENDER_MEMORY_MS
    run = shard.writer.run
    while (cursor := await run(ops.forget_senders((), cursor, before_ms, kept()))) != "0":
        pass
