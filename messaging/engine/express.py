"""The short way for most sends: small messages, to one queue that has nothing to decide.

They are encoded as they arrive, while Redis is busy with the batch before, and those of all
producers are stored by one operation. This way never refuses or waits. If anything is in doubt it
leaves the sends to a `Draft`, which knows every rule.
"""

from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec.structs import replace

from messaging import limits
from messaging.engine.intake import admit, pack, ticket_suffix
from messaging.engine.send import Parcel, Send
from messaging.store import bundles, ops
from messaging.store.batch import Batch
from messaging.store.tickets import LARGE_BYTES, RANKS
from messaging.store.writer import SENDS
from waypost.envelope import DUPLICATE_ID
from waypost.errors import WaypostError

if TYPE_CHECKING:
    from messaging.engine.node import Node
    from messaging.engine.producer import Producer

_BATCH_BYTES = 2 * limits.MIB
_BATCH_LANES = 128


def wrap(send: Send, producer: "Producer") -> Parcel | None:
    """The parcel of a send that can go this way."""
    envelopes = send.envelopes
    if send.receipts or send.terms or send.into or send.refusal or send.is_transfer:
        return None
    if not 0 < len(envelopes) <= limits.TRANSACTION_MESSAGES:
        return None
    address, user = envelopes[0].destination, producer.user
    payloads, ranks, suffixes, total = [], [], [], 0
    try:
        route = producer.route(address, None)
        if not (queue := route.plain_queue):
            return None
        for envelope in envelopes:
            if envelope.destination != address:
                return None
            if len(envelope.body or b"") > LARGE_BYTES or DUPLICATE_ID in envelope.properties:
                return None
            admit(envelope, user)
            if envelope.deliver_ms:
                return None
            payload = pack(envelope if address == queue else replace(envelope, destination=queue))
            if (size := len(payload)) > LARGE_BYTES:
                return None
            total += size
            payloads.append(payload)
            ranks.append(RANKS[envelope.priority])
            suffixes.append(ticket_suffix(envelope, size))
    except WaypostError:
        return None
    stamp = (producer.sender_prefix + send.stamp[0], send.stamp[1]) if send.stamp else ()
    return Parcel(route, stamp, payloads, ranks, suffixes, total)


class _Load(msgspec.Struct):
    """What one batch appends to one queue."""

    volatile: bool
    size: int = 0
    parts: list[tuple["Producer", int]] = []  # how many of each producer's first sends
    stamps: list[str | int] = []
    payloads: list[bytes] = []
    ranks: list[str] = []
    suffixes: list[str] = []


class Express:
    def __init__(self, node: "Node") -> None:
        self._node = node
        self._waiting: deque[Producer] = deque()
        self._scheduled = False

    def enlist(self, producer: "Producer") -> None:
        """Take the producer's first sends into the next batch."""
        self._waiting.append(producer)
        if not self._scheduled:
            self._scheduled = True
            self._node.store.writer.schedule(SENDS, self._build)

    def _build(self, batch: Batch) -> None:
        node, waiting, room = self._node, self._waiting, _BATCH_BYTES
        version = None if node.definitions.stale else node.router.version
        loads: dict[str, _Load] = {}
        while waiting and room > 0:
            producer = waiting.popleft()
            if not (parcels := producer.parcels(version)):
                producer.draft(batch)
                if batch.full:
                    break
                continue
            route = parcels[0].route
            if (load := loads.get(route.lane)) is None:
                load = loads[route.lane] = _Load(route.volatile)
                room -= _BATCH_BYTES // _BATCH_LANES
            load.parts.append((producer, len(parcels)))
            for parcel in parcels:
                load.stamps += parcel.stamp
                load.payloads += parcel.payloads
                load.ranks += parcel.ranks
                load.suffixes += parcel.suffixes
                load.size += parcel.size
                room -= parcel.size
        self._scheduled = bool(waiting)
        if waiting:
            node.store.writer.schedule(SENDS, self._build)
        for lane, load in loads.items():
            self._add(batch, lane, load)

    def _add(self, batch: Batch, lane: str, load: _Load) -> None:
        try:
            self._node.capacity.take(load.size, len(load.payloads))
        except WaypostError:
            self._stored(load, [], False)
            return
        bundled = bundles.split(load.payloads, load.size)
        op = ops.append(
            lane, load.volatile, load.stamps, bundled, load.ranks, load.suffixes, load.size
        )
        batch.add(op, partial(self._stored, load, bundled if self._node.expect((lane,)) else []))

    def _stored(self, load: _Load, awaited: list[list[bytes]], first: int | Literal[False]) -> None:
        if first is False:
            for producer, count in load.parts:
                producer.unwrap(count)
            return
        for producer, count in load.parts:
            producer.confirm(count)
        # Senders can make their next messages while these are dealt.
        for producer, _ in load.parts:
            if producer.connection:
                producer.connection.tell(producer.connection.on_confirmed)
        self._node.recent.add_bundles(first, awaited)
