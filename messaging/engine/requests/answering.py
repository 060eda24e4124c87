"""Passes each request to the part that knows its answer, and sends that back."""

from collections.abc import AsyncIterator

from messaging.engine.requests.scheduler import Scheduler
from messaging.engine.requests.statistics import Statistics
from messaging.engine.sending.producer import Producers
from messaging.model import reserved
from messaging.model.send import Send
from registry.definitions import Principal
from waypost.envelope import Envelope


class Answering:
    def __init__(self, producers: Producers, scheduler: Scheduler, statistics: Statistics) -> None:
        self._producers = producers
        self._scheduler = scheduler
        self._statistics = statistics

    async def answer(self, request: Envelope, by: Principal) -> None:
        """Replies go with the rights of the one who asks."""
        pages: AsyncIterator[list[Envelope]]
        if request.destination.name == reserved.SCHEDULER:
            pages = self._scheduler.answer(request, by)
        else:
            pages = self._statistics.answer(request, by)
        producer = self._producers.new(by, verbatim=True)
        async for replies in pages:
            await producer.send(Send(replies, is_literal=True))
