"""Turns any sends of one producer into the `send` operation of one batch."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import msgspec

from messaging import limits
from messaging.engine import intake
from messaging.engine.capacity import INDEX_BYTES
from messaging.engine.clock import now_ms
from messaging.engine.delivery import receipts
from messaging.engine.entries import SubscriptionEntry
from messaging.engine.routing import Inlet, Leg, Route, is_limited
from messaging.engine.send import Direct, Send
from messaging.store import keys, ops, tickets
from messaging.store.tickets import LARGE_BYTES, RANKS
from registry.definitions import Definition
from waypost.envelope import DUPLICATE_ID, Envelope
from waypost.errors import IllegalState, ResourceAllocation, WaypostError

if TYPE_CHECKING:
    from messaging.engine.producer import Producer

_PREVIEW_BYTES = 512
_OFFER_BYTES = 16  # trying a selector takes about as long as storing so many


class _Tally(msgspec.Struct):
    """What the send that is being added asks of the store."""

    size: int = 0
    copies: int = 0  # index entries: one for each lane that keeps each message
    offers: int = 0
    puts: list[tuple[Any, ...]] = []
    limits: dict[str, list[Any]] = {}
    sources: set[ops.Source] = set()
    temporaries: dict[str, int] = {}  # the cost to each connection's temporary destinations


class Draft:
    def __init__(self, producer: "Producer") -> None:
        self.sends: list[Any] = []
        self.stored: list[bytes] = []  # for each put, its payload
        self.lanes: set[str] = set()
        self.settings: dict[str, Definition] = {}  # of the limited lanes
        self.size = 0
        self.work = 0  # beyond carrying those bytes, as so many more
        self.awaited = False  # whether a consumer on this node is likely to want the payloads
        self._producer = producer
        self._payloads: list[bytes] = []
        self._keys: list[str] = []
        self._sources: set[ops.Source] = set()
        self._volatile = False
        self._tally = _Tally()
        # Of the message being planned: whether its logs share its body, and the argument with that.
        self._shares = False
        self._body = 0

    def as_op(self) -> "ops.Op[ops.Stale | tuple[int, list[str | list[int]]]]":
        return ops.send(
            self.sends, self._volatile, self._sources, self.lanes, self._payloads, self._keys,
            self.work,
        )  # fmt: skip

    def add(self, send: Send) -> None:
        """Raises, adding nothing, if the send cannot be made."""
        self._tally, send.directs = (tally := _Tally()), None
        marks = len(self._payloads), len(self.stored)
        try:
            terms = self._plan(send)
        except Exception:
            del self._payloads[marks[0] :], self.stored[marks[1] :]
            send.directs = None
            raise
        finally:
            self.work += tally.copies * INDEX_BYTES + tally.offers * _OFFER_BYTES
        self.size += tally.size
        self._sources |= tally.sources
        self._append(send, tally.puts, terms)

    def add_refused(self, send: Send, refusal: WaypostError) -> None:
        # Redis has the last word: our view may be stale, or an earlier try may have been applied.
        self._volatile = True
        self._append(send, [], {"refusal": refusal.code})

    def _append(self, send: Send, puts: list[Any], terms: dict[str, Any] | None) -> None:
        if send.stamp:
            sender = self._producer.sender_prefix + send.stamp[0]
            self.sends.append((puts, sender, send.stamp[1], terms or False))
        else:
            self.sends.append((puts, False, 0, terms or False))

    def _plan(self, send: Send) -> dict[str, Any] | None:
        producer, tally = self._producer, self._tally
        duplicates: list[tuple[int, str, int, int]] = []
        if not producer.forced:
            intake.check_transaction(len(send.envelopes) + len(send.receipts), 0)
        for envelope in send.envelopes:
            intake.admit(envelope, producer.user)
            route, copies = producer.route(envelope.destination, send.into), tally.copies
            if route.volatile:
                self._volatile = True
            self._plan_members(send, envelope, route, duplicates)
            if send.is_transfer and tally.copies == copies:
                # An ordinary send that nothing takes succeeds. This would be the message's end.
                raise IllegalState(
                    f"Nothing at {envelope.destination} would keep one of these messages: it has "
                    "no subscription or route that selects it, so it was not sent there."
                )
            if not producer.forced:
                intake.check_fan_out(tally.copies, tally.offers)
        if tally.copies and not producer.forced:
            producer.admit(tally.size, tally.copies, tally.temporaries)
        if not (send.receipts or send.terms or duplicates or tally.limits):
            return None
        terms = dict(send.terms or ())
        if send.receipts:
            terms["receipts"] = receipts(send.receipts)
        if "receipts" in terms:
            terms.setdefault("outcome", "acknowledged")
            self.lanes.update(receipt[0] for receipt in terms["receipts"])
        if duplicates:
            terms.update(duplicates=duplicates, transacted=send.transacted, one_id=send.one_id)
        if tally.limits:
            terms["limits"] = list(tally.limits.values())
        return terms

    def _plan_members(
        self,
        send: Send,
        envelope: Envelope,
        route: Route,
        duplicates: list[tuple[int, str, int, int]],
    ) -> None:
        puts = self._tally.puts
        duplicate_id = (send.envelopes[0] if send.one_id else envelope).properties.get(DUPLICATE_ID)
        self._shares, self._body = route.fans_out and len(envelope.body or b"") > LARGE_BYTES, 0
        reached: set[object] = set()
        for uid, legs in route.members:
            checked = bool(uid) and duplicate_id is not None and not send.is_transfer
            first = len(puts) + 1
            self._tally.offers += len(legs)
            for leg in legs:
                if leg.destination not in reached and all(s(envelope) for s in leg.selectors):
                    reached.add(leg.destination)
                    self._plan_leg(
                        send, envelope, leg, reached, len(duplicates) + 1 if checked else 0
                    )
            if checked:
                if (key := keys.duplicates(uid)) not in self._keys:
                    self._keys.append(key)
                digest = tickets.digest(str(duplicate_id))
                duplicates.append((self._keys.index(key) + 1, digest, first, len(puts)))

    def _plan_leg(
        self, send: Send, envelope: Envelope, leg: Leg, reached: set[object], duplicate: int
    ) -> None:
        tally = self._tally
        before = tally.size + tally.copies * INDEX_BYTES
        tally.offers += len(leg.queues) + len(leg.subscriptions)
        if envelope.destination != leg.destination:
            envelope = msgspec.structs.replace(envelope, destination=leg.destination)
        if leg.history or leg.subscriptions:
            self._plan_subscriptions(send, envelope, leg, duplicate)
        for inlet in leg.queues:
            if inlet.lane not in reached and (not inlet.selector or inlet.selector(envelope)):
                reached.add(inlet.lane)
                self._count(send, inlet, self._put_in_queue(send, envelope, inlet))
        if leg.temporary:
            cost, owner = tally.size + tally.copies * INDEX_BYTES - before, leg.temporary.connection
            tally.temporaries[owner] = tally.temporaries.get(owner, 0) + cost

    def _plan_subscriptions(self, send: Send, envelope: Envelope, leg: Leg, duplicate: int) -> None:
        payload, lanes, directly = intake.pack(envelope), [], []
        for inlet in leg.subscriptions:
            entry, topic = inlet.subscription, inlet.settings
            if inlet.selector and not inlet.selector(envelope):
                continue
            if entry and entry.no_local and entry.no_local in self._producer.origins:  # TOPIC-8
                continue
            if entry and entry.direct and _goes_directly(entry, envelope, topic):
                directly.append(entry)
                continue
            lanes.append(inlet.lane)
            self._count(send, inlet, len(payload))
            if entry and entry.may_mix_topics:
                self._tally.sources.add((inlet.lane, topic.uid or topic.name, topic.name))
        if self._shares and lanes and not self._body:
            self._body = len(self._payloads) + 1
        self._put(envelope, payload, lanes, "", leg.history)
        if directly:
            suffix = tickets.suffix(len(payload), envelope.expires_ms, "", False, "")
            rank = RANKS[envelope.priority]
            send.directs = send.directs or []
            send.directs.append(
                Direct(directly, rank, suffix, payload, len(self.stored), duplicate)
            )

    def _count(self, send: Send, inlet: Inlet, size: int) -> None:
        """Add a message to what the send needs room for (EXT-12)."""
        settings, forced = inlet.settings, self._producer.forced
        if not is_limited(settings):
            return
        drops = settings.when_full == "drop_oldest"
        if send.is_transfer and not keys.is_history_lane(inlet.lane):
            drops = False
        if forced and not drops:
            return
        self.settings[inlet.lane] = settings
        limit = self._tally.limits.setdefault(
            inlet.lane, [inlet.lane, 0, 0, settings.max_depth, settings.max_bytes, drops]
        )
        limit[1] += 1
        limit[2] += size
        # Where the oldest make way, each message must fit. Elsewhere they all must, together.
        messages, size = (1, size) if drops else (limit[1], limit[2])
        if not forced and (0 < settings.max_depth < messages or 0 < settings.max_bytes < size):
            raise ResourceAllocation(
                f'This send alone is more than {settings.kind} "{settings.name}" may hold.'
            )

    def _put_in_queue(self, send: Send, envelope: Envelope, inlet: Inlet) -> int:
        """Returns the message's size. A body that other lanes hold too is stored only once."""
        value_property, lanes = inlet.settings.last_value_property, (inlet.lane,)
        if not (self._shares or send.shared_body):
            payload = intake.pack(envelope)
            self._put(envelope, payload, lanes, value_property, None)
            return len(payload)
        tally, payloads, head = self._tally, self._payloads, _head(envelope)
        size = len(head) + max(len(envelope.body or b"") - _PREVIEW_BYTES, 0) + send.body_left_out
        if not self._producer.forced:
            intake.check_size(envelope, size)
        if not (self._body or send.shared_body):
            payloads.append(intake.pack(envelope))
            tally.size += size
            self._body = len(payloads)
        payloads.append(head)
        suffix = intake.ticket_suffix(envelope, size, value_property)
        body = str(send.shared_body) if send.shared_body else self._body
        rank, due_ms = RANKS[envelope.priority], envelope.deliver_ms
        tally.puts.append((len(payloads), rank, suffix, lanes, due_ms, False, body))
        self.stored.append(b"")
        self.lanes.add(inlet.lane)
        tally.size += len(head)
        tally.copies += 1
        return size

    def _put(
        self,
        envelope: Envelope,
        payload: bytes,
        lanes: Collection[str],
        value_property: str,
        history: str | None,
    ) -> None:
        size, payloads, tally = len(payload), self._payloads, self._tally
        if size > limits.HEADER_BYTES and not self._producer.forced:
            intake.check_size(envelope, size)
        suffix = intake.ticket_suffix(envelope, size, value_property)
        put = (len(payloads) + 1, RANKS[envelope.priority], suffix, lanes, envelope.deliver_ms)
        if history:
            tally.puts.append((*put, history))
            self.lanes.add(history)
        else:
            tally.puts.append(put)
        self.stored.append(payload if lanes else b"")
        if lanes:
            self.lanes.update(lanes)
            tally.size += size
            tally.copies += len(lanes)
            payloads.append(payload)
            if size > LARGE_BYTES:
                payloads.append(_head(envelope))


def _head(envelope: Envelope) -> bytes:
    """A large message with only the start of its body, for selectors and listings."""
    preview = envelope.body and envelope.body[:_PREVIEW_BYTES]
    return intake.pack(msgspec.structs.replace(envelope, body=preview))


def _goes_directly(entry: SubscriptionEntry, envelope: Envelope, topic: Definition) -> bool:
    """EXT-19, EXT-20. What has to wait is stored."""
    if entry.direct != "all" and envelope.persistent:
        return False
    return not topic.paused and (not envelope.deliver_ms or envelope.deliver_ms <= now_ms())
