"""The numbering and flow control of one AMQP session. Its window counts frames, not messages."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from messaging.gateways.amqp.codec import frames
from messaging.gateways.amqp.codec.composites import Composite
from messaging.gateways.amqp.codec.performatives import Accepted, Begin, Flow, TransactionalState
from messaging.gateways.amqp.peer import Peer

SERIAL = 0xFFFFFFFF  # Counts and numbers wrap around past this.
WINDOW = 2**31 - 1  # ours. It is links' credit, and the socket, that hold a sender back.
_ACCEPTED = Accepted().encode()


def remaining(granted: int, their_count: int, our_count: int) -> int:
    """What is left of a grant, which the client made when it had counted `their_count`."""
    return max(granted - ((our_count - their_count) & SERIAL), 0)


class _Rest(NamedTuple):
    """What the window had no room for of a message."""

    handle: int
    number: int
    settled: bool
    data: memoryview


class Channel:
    def __init__(self, peer: Peer, number: int, begin: Begin) -> None:
        self.peer = peer
        self.number = number  # the client's, which serves for our frames and as a stream too
        self.room = begin.incoming_window  # how many frames may be sent now
        self.received = begin.next_outgoing_id
        self.has_coordinator = False
        self.releases_seen = False  # whether the application may get what the client releases now
        self.ended = False
        self._write = peer.gateway.write
        self._sent = self._deliveries = 0
        self._rest: _Rest | None = None
        self._waiting: dict[Callable[[], object], None] = {}
        self._first_accepted: int | None = None
        self._last_accepted = 0
        self._accepted_in: bytes | None = None

    def write(self, performative: Composite) -> None:
        if not self.ended:
            self.flush_accepted()
            self.peer.write(self.number, performative)

    def write_flow(self, *link: int, drain: bool | None = None) -> None:
        """`link` is a handle, its delivery count and its credit."""
        flow = Flow(self.received & SERIAL, WINDOW, self._sent, WINDOW, drain=drain)
        if link:
            flow.handle, flow.delivery_count, flow.link_credit = link
        self.write(flow)

    def accept(self, number: int, transaction: bytes | None) -> None:
        """Accept and settle a client's delivery, together with its neighbours."""
        is_next = number == self._last_accepted + 1 and transaction == self._accepted_in
        if self._first_accepted is None or not is_next:
            self.flush_accepted()
            self._first_accepted, self._accepted_in = number, transaction
            if transaction is not None:  # Other sends are answered in batches, which flush.
                asyncio.get_running_loop().call_soon(self.flush_accepted)
        self._last_accepted = number

    def flush_accepted(self) -> None:
        first, self._first_accepted = self._first_accepted, None
        if first is not None and not self.ended:
            name = self._accepted_in
            state = _ACCEPTED if name is None else TransactionalState(name, Accepted()).encode()
            self._write(frames.settlement(self.number, first, self._last_accepted, state))

    def on_flow(self, flow: Flow) -> None:
        self.room = remaining(flow.incoming_window, flow.next_incoming_id or 0, self._sent)
        if self.room and (rest := self._take_rest()):
            self._transfer(*rest)

    def wake(self) -> None:
        """Call back those that wait for room, if there is some."""
        if self.room and self._waiting:
            waiting, self._waiting = self._waiting, {}
            for callback in waiting:
                callback()

    def when_room_grows(self, callback: Callable[[], object]) -> None:
        self._waiting[callback] = None

    def send(self, handle: int, message: bytes, settled: bool) -> int:
        """Only while there is `room`. Gives the delivery's number."""
        number, self._deliveries = self._deliveries, (self._deliveries + 1) & SERIAL
        self._transfer(handle, number, settled, message)
        return number

    def forget(self, handle: int, callback: Callable[[], object]) -> None:
        """A link has ended, and with it any message that it had half sent."""
        self._waiting.pop(callback, None)
        if self._rest and self._rest.handle == handle:
            self._take_rest()

    def _take_rest(self) -> _Rest | None:
        rest, self._rest = self._rest, None
        if rest:
            self.peer.count_unfinished(-len(rest.data))
        return rest

    def _transfer(self, handle: int, number: int, settled: bool, data: bytes | memoryview) -> None:
        most = self.peer.max_frame_bytes - frames.TRANSFER_BYTES
        while self.room:
            self.room, self._sent = self.room - 1, (self._sent + 1) & SERIAL
            size = min(len(data), most)
            start = frames.transfer(self.number, handle, number, settled, size < len(data), size)
            self._write(start + data[:size])
            if size == len(data):
                return
            data = memoryview(data)[size:]
        self._rest = _Rest(handle, number, settled, memoryview(data))
        self.peer.count_unfinished(len(data))
