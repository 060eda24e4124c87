"""Takes a consumer's direct messages, which bypass the store (EXT-19, EXT-20)."""

from collections.abc import Callable, Container

import msgspec

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.directory import Amendment
from messaging.engine.delivery.consumer import Consumer
from messaging.engine.delivery.dispatchers import Dispatchers
from messaging.engine.tasks import Tasks
from messaging.model.delivery import Delivery


class DirectFeeds:
    """A consumer that falls behind misses messages if it `may_miss`. Otherwise they are stored."""

    def __init__(
        self,
        cluster: Cluster,
        dispatchers: Dispatchers,
        tasks: Tasks,
        consumer: Consumer,
        make_delivery: Callable[[str, str, bytes], Delivery],  # of a lane, a ticket and a payload
        *,
        may_miss: bool,
    ) -> None:
        self._cluster = cluster
        self._dispatchers = dispatchers
        self._tasks = tasks
        self._consumer = consumer
        self._make_delivery = make_delivery
        self._may_miss = may_miss
        self._lanes: set[str] = set()
        self._stopping: set[str] = set()

    def listen(self, lane: str) -> None:
        """Before its subscription is made, since a message may come before that is confirmed."""
        self._lanes.add(lane)
        self._dispatchers.direct[lane] = self._accept

    def keep_only(self, lanes: Container[str]) -> None:
        for lane in [each for each in self._lanes if each not in lanes]:
            self._lanes.remove(lane)
            del self._dispatchers.direct[lane]

    def _accept(self, lane: str, messages: list[tuple[str, bytes]]) -> None:
        consumer = self._consumer
        for ticket, payload in messages:
            if consumer.is_overrun():
                if self._may_miss:
                    consumer.missed += 1
                    continue
                self._stop(lane)
            consumer.put_back([self._make_delivery(lane, ticket, payload)])
        consumer.resume()

    def _stop(self, lane: str) -> None:
        """The subscriber has fallen behind, so from now on its messages are stored (EXT-20)."""

        def change(amendment: Amendment) -> None:
            if entry := self._cluster.directory.subscriptions.get(lane):
                amendment.put.append(msgspec.structs.replace(entry, direct=""))

        if lane not in self._stopping:
            self._stopping.add(lane)
            self._tasks.spawn(self._cluster.amend(change))
