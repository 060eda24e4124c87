"""The messages of an open transaction, local or XA, and the limits on them."""

from collections import Counter

from messaging.engine.connection import Connection
from messaging.engine.sending import admission
from messaging.model import limits
from waypost.envelope import Envelope
from waypost.errors import ResourceAllocation


class Buffer:
    def __init__(self) -> None:
        self.envelopes: list[Envelope] = []
        self._bytes = 0
        self._bytes_of: Counter[Connection] = Counter()  # several may work in one XA branch

    def add(self, connection: Connection, envelope: Envelope, receipts: int) -> None:
        """Keep a message for the commit. One that would pass a limit is refused now, not then."""
        size = len(admission.pack(envelope))
        admission.check_size(envelope, size)
        admission.check_transaction(len(self.envelopes) + receipts + 1, self._bytes + size)
        if connection.uncommitted_bytes + size > limits.OPEN_TRANSACTION_BYTES:
            raise ResourceAllocation(
                f"A connection's open transactions may hold {limits.OPEN_TRANSACTION_BYTES} bytes "
                "together."
            )
        connection.uncommitted_bytes += size
        self._bytes += size
        self._bytes_of[connection] += size
        self.envelopes.append(envelope)

    def take(self) -> list[Envelope]:
        """Empty the buffer, which frees its connections' share of the limit."""
        while self._bytes_of:
            connection, size = self._bytes_of.popitem()
            connection.uncommitted_bytes -= size
        envelopes, self.envelopes, self._bytes = self.envelopes, [], 0
        return envelopes
