"""The replies of ActiveMQ's statistics plugin, for the destinations that a user may see."""

import secrets
from collections.abc import AsyncIterator, Iterable
from typing import Any

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.routing.addresses import physical
from messaging.engine.routing.sources import Sources
from messaging.model import lanes, reserved
from messaging.model.clock import Clock
from messaging.model.counts import Counts
from messaging.store import reading
from registry import patterns
from registry.definitions import Definition, Principal
from waypost.envelope import BodyType, Envelope, encode
from waypost.errors import IllegalArgument, UnsupportedOperation
from waypost.model.values import Long

_BROKER, _DESTINATION = reserved.STATISTICS + "Broker", reserved.STATISTICS + "Destination"
_RESET = _BROKER + ".Reset"
_WITH_END = _DESTINATION + ".List.End.With.Null"
_WITH_OLDEST = _DESTINATION + ".Include.First.Message.Timestamp"
_PAGE = 500

Figures = dict[str, Any]


class Statistics:
    def __init__(self, cluster: Cluster, sources: Sources, clock: Clock) -> None:
        self._cluster = cluster
        self._sources = sources
        self._clock = clock

    async def answer(self, request: Envelope, by: Principal) -> AsyncIterator[list[Envelope]]:
        name = request.destination.name
        if _RESET in request.properties or not (name == _BROKER or name.startswith(_DESTINATION)):
            asked = _RESET if _RESET in request.properties else name
            raise UnsupportedOperation(f"Waypost does not answer {asked}.")
        if request.reply_to is None:
            raise IllegalArgument(f"A request to {name} needs a reply-to.")
        await self._cluster.sync_all()
        catalog = self._cluster.catalog
        seen = [each for each in catalog.by_uid.values() if catalog.sees(by, each)]
        if name == _BROKER:
            yield [self._reply(request, self._add_up(seen, await self._counts(seen)))]
            return
        pattern = name.replace(_WITH_END, "").removeprefix(_DESTINATION).removeprefix(".")
        patterns.check_pattern(pattern)
        kind = request.destination.kind
        wanted = [each for each in seen if each.kind == kind and catalog.matches(pattern, each)]
        for start in range(0, len(wanted), _PAGE):
            counts = await self._counts(page := wanted[start : start + _PAGE])
            yield [self._reply(request, await self._of(each, counts, request)) for each in page]
        if _WITH_END in name or _WITH_END in request.properties:
            yield [self._reply(request, {})]

    async def _of(self, it: Definition, counts: dict[str, Counts], request: Envelope) -> Figures:
        figures = {"destinationName": str(physical(it).destination), **self._add_up([it], counts)}
        if _WITH_OLDEST in request.properties and it.kind == "queue":
            lane = lanes.of_queue(it.uid)
            for oldest_ms in (
                await reading.oldest_ms(self._cluster.store.of(lane), [lane])
            ).values():
                figures["firstMessageTimestamp"] = Long(oldest_ms)
        return figures

    def _backlogs(self, it: Definition) -> list[str]:
        if it.kind == "queue":
            return [lanes.of_queue(it.uid)]
        return [entry.id for entry in self._sources.subscriptions_fed_by(physical(it))]

    async def _counts(self, those: Iterable[Definition]) -> dict[str, Counts]:
        wanted = {n for it in those for n in (lanes.of_destination(it), *self._backlogs(it))}
        return await self._cluster.store.every_count(wanted)

    def _add_up(self, those: list[Definition], counts: dict[str, Counts]) -> Figures:
        backlogs = {lane for it in those for lane in self._backlogs(it) if lane in counts}
        held, consumers = [counts[lane] for lane in backlogs], self._cluster.directory.consumers
        size, stored = sum(c.depth for c in held), sum(c.bytes for c in held)
        amounts = {
            "size": size - sum(c.delayed for c in held),  # which ActiveMQ keeps in its scheduler
            "enqueueCount": sum(counts[lanes.of_destination(it)].sent for it in those),
            "dequeueCount": sum(c.acknowledged + c.dead + c.expired + c.removed for c in held),
            "dispatchCount": sum(c.acknowledged + c.dead + c.held for c in held),
            "expiredCount": sum(c.expired for c in held),
            "inflightCount": sum(c.held for c in held),
            "averageMessageSize": stored // (size or 1),
            "memoryUsage": sum(c.memory_bytes for c in held),
            "storeUsage": stored,
            "consumerCount": sum(len(consumers.get(lane, ())) for lane in backlogs),
        }
        named = {"brokerName": "Waypost", "brokerId": self._cluster.catalog.registry_id}
        return named | {name: Long(amount) for name, amount in amounts.items()}

    def _reply(self, request: Envelope, figures: Figures) -> Envelope:
        assert request.reply_to is not None
        return Envelope(
            f"ID:{secrets.token_hex(16)}", request.reply_to, self._clock.now_ms(), BodyType.MAP,
            encode(figures), persistent=False, type="Advisory",
            correlation_id=request.correlation_id,
        )  # fmt: skip
