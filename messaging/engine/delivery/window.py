"""A consumer's prefetch window, for protocols whose clients free it by acknowledging."""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from itertools import takewhile
from typing import Generic, TypeVar

from messaging.engine.delivery.consumer import Consumer
from messaging.engine.delivery.settler import Settler
from messaging.model.delivery import Delivery

Key = TypeVar("Key", bound=Hashable)


class Window(Generic[Key]):
    """Keeps what a client has been sent and has not settled, by the key that the client will use.

    `write` sends one delivery and returns its key. If it raises, that delivery alone fails.
    """

    consumer: Consumer  # set by the session that opens it

    def __init__(self, settler: Settler, write: Callable[[Delivery], Key]) -> None:
        self.unsettled: dict[Key, Delivery] = {}
        self.prefetch = 0
        self.written = 0
        self.closed = False
        self._settler = settler
        self._write = write
        self._in_order = True  # whether `unsettled` is in the client's order
        self._ahead: set[int] = set()  # the tags that the client takes before all others
        self._filling: dict[int, bool] = {}  # the tags that take up room, in order

    def resize(self, prefetch: int) -> None:
        change, self.prefetch = prefetch - self.prefetch, prefetch
        self.consumer.grant(change)

    def deliver(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            try:
                self.unsettled[self._write(delivery)] = delivery
            except Exception as error:
                self._settler.undeliverable(delivery, error)
                self.consumer.grant(min(self.prefetch, 1))
                continue
            self.written += 1
            if self.prefetch:
                self._filling[delivery.tag] = True

    def take(self, keys: Iterable[Key]) -> dict[Key, Delivery]:
        """Remove deliveries for the caller to settle, and make room for as many more."""
        taken, freed = {}, 0
        for key in keys:
            taken[key] = delivery = self.unsettled.pop(key)
            freed += self._filling.pop(delivery.tag, False)
        if freed:
            self.consumer.grant(freed)
        return taken

    def through(self, last: Key) -> list[Key]:
        """The keys up to `last`, in the order in which the client takes them."""
        ahead = self._ahead
        if not self._in_order:
            self.unsettled = dict(
                sorted(self.unsettled.items(), key=lambda i: (i[1].tag not in ahead, i[1].tag))
            )
            self._in_order = True
        return [*takewhile(lambda key: key != last, self.unsettled), last]

    def put_ahead(self, delivery: Delivery) -> None:
        """The client has this one from an earlier connection, and will replay it first."""
        self._ahead.add(delivery.tag)
        self._in_order = False
        self.consumer.grant(self._filling.pop(delivery.tag, False))

    def ahead(self) -> list[Key]:
        return [key for key, delivery in self.unsettled.items() if delivery.tag in self._ahead]

    def free_through(self, last: Delivery) -> None:
        """The application has all up to `last`: they stay unsettled, but take no more room."""
        tags = list(takewhile(last.tag.__ge__, self._filling))
        for tag in tags:
            del self._filling[tag]
        self.consumer.grant(len(tags))

    def restore(self, taken: dict[Key, Delivery], *, fills: bool) -> None:
        """The transaction that settled these has rolled back. They are not sent again.

        They take up room again if `fills`. Where the consumer has closed, they count as failed.
        """
        if self.closed:
            reason = "Its transaction rolled back."
            self._settler.fail(list(taken.values()), reason, back_off=False)
            return
        self.unsettled.update(taken)
        self._in_order = False
        if fills:
            self._filling.update((delivery.tag, True) for delivery in taken.values())
            self.consumer.grant(-len(taken))

    async def close(self, seen: int | None, perhaps_seen: int) -> None:
        """Close the consumer, and return what is unsettled by its tag (ACK-13).

        Those up to `seen` count as failed. Further ones up to `perhaps_seen` are only flagged as
        redelivered, and the rest go back untouched.
        """
        self.closed = True
        left, surely = list(self.unsettled.values()), seen or 0
        unsure = [delivery for delivery in left if surely < delivery.tag <= perhaps_seen]
        flagging = self._settler.release(unsure, "orphaned")
        failed = [delivery for delivery in left if delivery.tag <= surely]
        await asyncio.gather(flagging, self.consumer.close(seen, failed))
