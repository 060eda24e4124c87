"""A Java consumer: how its messages are identified, and what its acknowledgements mean."""

import asyncio
import re
import time
from collections.abc import Callable

from messaging.engine.session import Browser, Session, Window
from messaging.gateways.activemq import as_shown
from messaging.gateways.openwire import advisories, whole
from messaging.gateways.openwire.commands import AckType, ConsumerInfo, MessageAck
from messaging.gateways.openwire.dialects import Dialect
from messaging.gateways.openwire.dispatch import DispatchWriter
from messaging.gateways.openwire.identifiers import CONNECTION_CONSUMER
from messaging.gateways.openwire.primitives import ABSENT
from messaging.gateways.openwire.repeats import Repeats
from messaging.model import lanes
from messaging.model.delivery import Delivery
from waypost.envelope import GROUP_ID, GROUP_SEQUENCE, Envelope
from waypost.errors import (
    ConnectionLost,
    IllegalState,
    MessageFormat,
    UnsupportedOperation,
    WaypostError,
)
from waypost.model.destinations import Queue, TemporaryQueue
from waypost.wire.frames import ConsumerSpec

UNKNOWN = -2  # as the last message seen

# Dispatch numbers are tags added to this, so that those from before a restart are lower.
_FIRST_NUMBER = time.time_ns() // 1000
_MOST_PULLS = 4
_SUPPRESSED = "Suppressing duplicate delivery"
_ATTEMPTS = re.compile(r"Delivery\[(\d{1,9})\]")
_AUDIT_SPAN = 1 << 16  # the client's audit takes time in proportion to a jump in the sequence
_LAG_MS = 2000
_KEPT_GROUPS = 10_000

Write = Callable[[bytes], None]
Held = dict[bytes, Delivery]  # by identity on the wire


def spec_of(info: ConsumerInfo) -> ConsumerSpec:
    is_topic = not isinstance(info.destination, Queue | TemporaryQueue)
    if info.pending_limit > 0 and is_topic and info.subscription is None:  # Elsewhere it is void.
        raise UnsupportedOperation(
            "Waypost does not support maximumPendingMessageLimit. Give the topic a max_depth, with "
            "when_full: drop_oldest."
        )
    return ConsumerSpec(
        info.destination,
        info.selector,
        info.subscription,
        durable=info.subscription is not None,
        no_local=info.no_local and is_topic,
        replay=info.retroactive and is_topic,
        exclusive=info.exclusive,
        priority=info.priority,
    )


class Receiver:
    """While a consumer lives the client redelivers from its own memory, so nothing is sent twice.

    `audited` says that the client drops what it takes for repeats, as a `failover:` client does.
    """

    def __init__(
        self,
        session: Session,
        info: ConsumerInfo,
        write: Write,
        dialect: Dialect,
        *,
        audited: bool,
    ) -> None:
        self._session = session
        self._info = info
        self._write = write
        self._repeats = Repeats(session, info.id) if audited else None
        self._frames = DispatchWriter(info.id, info.destination, dialect)
        self._window: Window[bytes]
        self._seen = 0  # the highest tag that the application is known to have had
        self._last_enlisted: bytes | None = None
        self._copies: set[str] = set()  # tickets that the client mistook for repeats
        self._dialect = dialect
        self._groups: dict[str, bool] = {}  # that it has had messages of, the latest last
        self._pulls = 0
        self._last_timeout_ms: int | None = None

    async def open(self, on_end: Callable[[WaypostError], None]) -> None:
        if self._repeats:
            await self._repeats.open()
        self._window = await self._session.open_window(spec_of(self._info), self._send, on_end)
        self.set_prefetch(self._info.prefetch)

    def set_prefetch(self, prefetch: int) -> None:
        self._window.resize(prefetch)

    def pull(self, timeout_ms: int) -> None:
        """0 waits for ever and -1 not at all. The client has no timer of its own."""
        if self._pulls >= _MOST_PULLS:
            self._write(self._frames.nothing())
        elif not self._window.prefetch:
            self._last_timeout_ms = timeout_ms
            self._pulls += 1
            self._session.spawn(self._pull(max(timeout_ms, 0) if timeout_ms else None))

    def acknowledged(self, ack: MessageAck) -> Held:
        """Apply an acknowledgement. Gives what it consumes, for the caller to settle.

        Ids that are not held are ignored, since `failover:` repeats them; but a transaction must
        not commit without its receipts.
        """
        last = self._window.unsettled.get(ack.last or b"")
        kind, repeats = ack.type, self._repeats
        if ack.consumes:
            if repeats:
                if kind != AckType.INDIVIDUAL or ack.transaction is not None:
                    repeats.mode_is_not_individual()
                elif ack.last and ack.last in repeats.kept:
                    return {ack.last: repeats.kept.pop(ack.last)}
            if ack.transaction is not None:
                # An XA branch that is resumed acknowledges all of its work again.
                if last is None and ack.last != self._last_enlisted:
                    raise IllegalState("A message that it received has gone to another consumer.")
                if isinstance(ack.transaction, int):
                    self._require_first(ack)
                self._last_enlisted = ack.last
            return self._take(ack, last) if last else {}
        if last is None:
            return {}
        if kind == AckType.POISON and (ack.cause or "").startswith(_SUPPRESSED):
            self._suppressed(self._take_unseen(ack, last))
        elif kind == AckType.POISON:
            self._poisoned(self._take(ack, last), ack.cause or "The client rejected it.")
        elif kind == AckType.EXPIRED:
            self._session.settle.expire(list(self._take_unseen(ack, last).values()))
        elif kind == AckType.DELIVERED and ack.first is None and repeats and last.count > 1:
            self._window.put_ahead(last)  # Its open transaction had it before the failover.
        elif kind == AckType.DELIVERED or kind == AckType.REDELIVERED:
            self._seen = max(self._seen, last.tag)
            self._window.free_through(last)
        else:
            raise UnsupportedOperation(f"Waypost does not support acknowledgement type {kind}.")
        return {}

    def restore(self, taken: Held) -> None:
        """Their transaction rolled back. The client replays them, unless the consumer is gone."""
        self._window.restore(taken, fills=False)

    async def close(self, last_seen: int) -> None:
        """Return what is held: counted if the application had it, and flagged if it may have.

        A session or connection reports only the highest number that any of its consumers saw.
        """
        limit = last_seen - _FIRST_NUMBER
        if last_seen == UNKNOWN or self._info.id.session == CONNECTION_CONSUMER:
            limit = self._session.connection.last_tag
        elif any(delivery.tag == limit for delivery in self._window.unsettled.values()):
            self._seen = max(self._seen, limit)
        repeats = [self._repeats.close()] if self._repeats else []
        await self._window.close(self._seen, limit)
        await asyncio.gather(*repeats)

    def _send(self, delivery: Delivery) -> bytes:
        envelope, origin = as_shown(delivery)
        key, number = self._identify(delivery, envelope), _FIRST_NUMBER + delivery.tag
        attachment, starts_group = ABSENT, False
        if delivery.lane == lanes.ADVISORIES:
            envelope, attachment = advisories.for_java(envelope, self._dialect)
        elif self._dialect is Dialect.WHOLE:
            envelope = whole.wrap(envelope, delivery.source(envelope))
        elif GROUP_ID in envelope.properties:
            starts_group = self._starts_group(envelope)
        self._write(
            self._frames.message(
                envelope, key, number, delivery.count - 1, attachment, origin, delivery.stored_ms,
                starts_group,
            )
        )  # fmt: skip
        return key

    def _starts_group(self, envelope: Envelope) -> bool:
        """For JMSXGroupFirstForConsumer."""
        group, number = envelope.properties[GROUP_ID], envelope.properties.get(GROUP_SEQUENCE)
        was_ours = self._groups.pop(group, False)
        if not (isinstance(number, int) and number < 0):
            self._groups[group] = True
        if len(self._groups) > _KEPT_GROUPS:
            del self._groups[next(iter(self._groups))]
        return not was_ours

    def _identify(self, delivery: Delivery, envelope: Envelope) -> bytes:
        """A place in the backlog will do, except for the client's audit, which remembers runs of
        numbers from a few producers. It gets the sender's own numbering, where an id shows one.
        """
        if not self._repeats:
            return DispatchWriter.key(delivery.lane, delivery.position)
        if delivery.ticket not in self._copies:
            sender = envelope.id[-200:].rstrip("0123456789")
            run, number = divmod(int(envelope.id[-200:].removeprefix(sender) or 0), _AUDIT_SPAN)
            # An operator's copy has its original's id, but was stored longer after it was sent.
            lag = (delivery.stored_ms - envelope.timestamp_ms + _LAG_MS // 2) // _LAG_MS
            key = DispatchWriter.key(f"{delivery.lane} {lag} {sender}{run}", number)
            if key not in self._window.unsettled and key not in self._repeats.kept:
                return key
        self._copies.discard(delivery.ticket)
        return DispatchWriter.key(f"{delivery.lane} {delivery.position} {delivery.tag}", 0)

    def _take(self, ack: MessageAck, last: Delivery) -> Held:
        """Remove the range that an acknowledgement names."""
        self._seen = max(self._seen, last.tag)
        if ack.first == ack.last or ack.type == AckType.INDIVIDUAL:
            return self._window.take([ack.last or b""])
        keys = self._range(ack)
        if not 0 < len(keys) <= ack.count:
            # The client has reordered its buffer. To guess could consume an unseen message.
            raise IllegalState(
                f"An acknowledgement of {ack.count} messages names a range of {len(keys)}. With "
                "messagePrioritySupported or nonBlockingRedelivery, acknowledge each message alone."
            )
        return self._window.take(keys)

    def _range(self, ack: MessageAck) -> list[bytes]:
        window, last = self._window, ack.last or b""
        keys = window.through(last)
        if ack.first is None or ack.first not in window.unsettled:
            return keys
        if self._repeats and window.unsettled[ack.first].count > 1:
            # What a rollback replays from an earlier socket comes first, in an order of its own.
            if last in (ahead := window.ahead()) and len(ahead) <= ack.count:
                return ahead
            if ack.first in keys and len(keys) <= ack.count:
                return keys
        return keys[keys.index(ack.first) :] if ack.first in keys else []

    def _require_first(self, ack: MessageAck) -> None:
        """A `failover:` client can replay a message of an earlier socket that is another's by now.

        If its commit were only refused it would replay it again. A reconnect makes it forget.
        """
        first, repeats = ack.first, self._repeats
        if (
            repeats
            and first
            and not (first in self._window.unsettled or repeats.has_dropped(first))
        ):
            raise ConnectionLost("A message that it received has gone to another consumer.")

    def _take_unseen(self, ack: MessageAck, last: Delivery) -> Held:
        """Remove what the client dropped on arrival, ahead of what it has buffered."""
        seen = self._seen
        taken = self._take(ack, last)
        self._seen = seen
        return taken

    def _poisoned(self, taken: Held, cause: str) -> None:
        deliveries = list(taken.values())
        if attempts := _ATTEMPTS.match(cause):
            for delivery in deliveries:
                delivery.count = max(delivery.count, int(attempts[1]))
        self._session.settle.give_up(deliveries, cause)

    def _suppressed(self, dropped: Held) -> None:
        deliveries = list(dropped.values())
        if self._repeats and all(delivery.count > 1 for delivery in deliveries):
            self._repeats.add(dropped)
        else:
            # A first delivery is no repeat: it is an operator's copy, with the original's id.
            self._copies.update(delivery.ticket for delivery in deliveries)
            self._session.settle.release(deliveries, "unseen")
        if self._last_timeout_ms is not None:
            self.pull(self._last_timeout_ms)  # the client still waits, and will not ask again

    async def _pull(self, wait_ms: int | None) -> None:
        window, written = self._window, self._window.written
        try:
            # Again if what came could not be written for Java, and was dead-lettered.
            while window.written == written and await window.consumer.pull(wait_ms):
                pass
        finally:
            self._pulls -= 1
        if window.written == written and not window.closed:
            self._write(self._frames.nothing())


class QueueBrowser:
    """To the client, a consumer whose acknowledgements only ask for more."""

    def __init__(
        self, session: Session, info: ConsumerInfo, write: Write, dialect: Dialect
    ) -> None:
        self._session = session
        self._info = info
        self._write = write
        self._frames = DispatchWriter(info.id, info.destination, dialect)
        self._browser: Browser

    async def open(self, on_end: Callable[[WaypostError], None]) -> None:
        def ended(error: WaypostError | None) -> None:
            if error:
                on_end(error)
            self._write(self._frames.nothing())

        self._browser = await self._session.open_browser(spec_of(self._info), self._send, ended)
        self._browser.grant(self._info.prefetch)

    def set_prefetch(self, prefetch: int) -> None:
        self._browser.grant(prefetch)

    def pull(self, timeout_ms: int) -> None:
        self._browser.grant(1)

    def acknowledged(self, ack: MessageAck) -> Held:
        self._browser.grant(ack.count)
        return {}

    async def close(self, last_seen: int) -> None:
        self._browser.close()

    def _send(self, copy: Delivery) -> None:
        key, (envelope, origin) = DispatchWriter.key(copy.lane, copy.position), as_shown(copy)
        try:
            self._write(self._frames.message(envelope, key, 0, copy.count - 1, origin=origin))
        except MessageFormat:
            self._browser.grant(1)  # a Java consumer would not get it either
