"""What a node knows of one connected client: who it is, and what is under way to and from it."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from typing import TypeVarTuple

from messaging.model import limits, tickets
from messaging.model.delivery import Delivery
from messaging.model.errors import NotHeld
from messaging.model.logins import Hello
from messaging.model.send import Send
from messaging.model.timeline import Note
from registry.definitions import Principal
from waypost.errors import ConnectionLost, WaypostError

logger = logging.getLogger(__name__)

Arguments = TypeVarTuple("Arguments")


def sender_prefix(principal: Principal) -> str:
    """Starts a stamp's name, so that one user cannot make another's sends look like repeats."""
    return f"{principal.user_id}:"


class Connection:
    """The state that a session's producers, consumers and transactions share.

    `on_failure` is called if the gateway raises. `on_abandoned` gets deliveries that come back
    from a transaction when there is no client any more to give them to.
    """

    def __init__(
        self,
        own_id: str,
        principal: Principal,
        hello: Hello,
        since_ms: int,
        on_failure: Callable[[WaypostError], None],
        on_abandoned: Callable[[list[Delivery]], object],
    ) -> None:
        self.id = own_id
        self.principal = principal
        self.hello = hello
        self.since_ms = since_ms
        self.client_id = ""
        self.note = Note(principal.name, hello.peer, hello.protocol)  # for the timeline
        # A subscription that omits local messages names one of the origins (TOPIC-8).
        lasting_id = hello.connection_id or own_id
        self.origin = "connection " + tickets.digest(f"{principal.user_id}:{lasting_id}")
        self.origins = {self.origin}
        self.stamped_shards: set[int] = set()  # of a cluster, that have its senders' records
        self.may_overtake = hello.may_repeat  # what an earlier connection left half made
        self.closing = False
        self.writable = True  # whether the client is reading
        self.outstanding: dict[int, Delivery] = {}  # handed over and not settled, by tag
        self.last_tag = 0
        self.uncommitted_bytes = 0  # of messages that wait in the node for a commit
        self.congested = False  # the gateway should stop reading until some sends are answered
        self.on_congestion: Callable[[], None] = lambda: None  # called when that changes
        self.on_confirmed: Callable[[], None] = lambda: None  # time to flush answers to sends
        self._on_failure = on_failure
        self._on_abandoned = on_abandoned
        self._unanswered_bytes = 0
        self._awaited_elsewhere = 0
        self._answered: asyncio.Event | None = None  # only while something waits for it

    @property
    def client_origin(self) -> str:
        return "client " + self.client_id

    def scope(self, is_global: bool) -> str:
        """What qualifies the name of a subscription."""
        return "" if is_global else self.client_id

    def take_client_id(self, client_id: str) -> None:
        self.client_id = client_id
        self.origins.add(self.client_origin)

    def tell(self, callback: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        """Call a gateway back. Whatever goes wrong in there ends this connection, and no more."""
        try:
            callback(*arguments)
        except Exception:
            logger.exception("A gateway failed, and its connection is closed")
            self.writable = False
            reason = ConnectionLost("The server had an internal error.")
            asyncio.get_running_loop().call_soon(self._on_failure, reason)

    def begin_closing(self) -> None:
        self.closing = True
        self._wake()

    # Sends.

    def sending(self, send: Send, weight: int) -> bool:
        """Count a send that takes `weight` bytes in the node, and take its receipts.

        Returns whether its outcome is awaited elsewhere: by the client's next connection, which
        may repeat it, or by the consumers that would get its receipts.
        """
        self._unanswered_bytes += weight
        if self._unanswered_bytes > limits.UNCONFIRMED_BYTES and not self.congested:
            self.congested = True
            self.tell(self.on_congestion)
        if send.receipts:
            wanted, send.receipts = send.receipts, self.take(send.receipts)
            if len(send.receipts) < len(wanted):
                send.refusal = NotHeld()
        if send.stamp or send.receipts:
            self._awaited_elsewhere += 1
            return True
        return False

    def sent(self, send: Send, weight: int, awaited_elsewhere: bool, applied: bool) -> None:
        """The reverse of `sending`, once the send has its outcome."""
        self._unanswered_bytes -= weight
        self._awaited_elsewhere -= awaited_elsewhere
        if send.receipts and not applied:
            self.give_back(send.receipts)
        if self._answered and (self.closing or not self._unanswered_bytes):
            self._wake()
        if self.congested and self._unanswered_bytes <= limits.UNCONFIRMED_BYTES:
            self.congested = False
            self.tell(self.on_congestion)

    async def all_sent(self) -> None:
        """Wait until every send so far has its outcome, or the connection closes."""
        while self._unanswered_bytes and not self.closing:
            await self._an_answer()

    async def none_awaited_elsewhere(self) -> None:
        while self._awaited_elsewhere:
            await self._an_answer()

    def forget_sends(self) -> None:
        """The node has ended, so no send will get an outcome."""
        self._awaited_elsewhere = 0
        self._wake()

    async def _an_answer(self) -> None:
        self._answered = self._answered or asyncio.Event()
        await self._answered.wait()

    def _wake(self) -> None:
        if self._answered:
            self._answered.set()
            self._answered = None

    # Deliveries.

    def take(self, deliveries: Iterable[Delivery]) -> list[Delivery]:
        """Stop listing deliveries as outstanding. Returns those that were."""
        taken, pop = [], self.outstanding.pop
        for delivery in deliveries:
            if pop(delivery.tag, None) is not None:
                taken.append(delivery)
                consumer = delivery.consumer
                assert consumer is not None
                consumer.unsettled -= 1
                consumer.unsettled_bytes -= len(delivery.payload)
                if not consumer.unsettled:
                    consumer.all_settled()
        return taken

    def give_back(self, deliveries: Iterable[Delivery]) -> None:
        """The reverse of `take`, for receipts whose transaction did not commit."""
        if self.closing:
            self._on_abandoned(list(deliveries))
            return
        for delivery in deliveries:
            assert delivery.consumer is not None
            self.outstanding[delivery.tag] = delivery
            delivery.consumer.unsettled += 1
            delivery.consumer.unsettled_bytes += len(delivery.payload)
