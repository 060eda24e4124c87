"""What all the sessions and links of one AMQP connection share."""

from typing import Any

from messaging.gateways.amqp.codec import frames
from messaging.gateways.amqp.codec.composites import Composite
from messaging.gateways.amqp.codec.conditions import Violation
from messaging.gateways.amqp.codec.performatives import Open
from messaging.gateways.amqp.mapping.addresses import Addresses
from messaging.gateways.amqp.mapping.reading import MessageReader
from messaging.gateways.amqp.transactions import Transactions
from messaging.gateways.sequential import SequentialGateway
from messaging.model import limits
from waypost.errors import ResourceAllocation


class Peer:
    def __init__(self, gateway: SequentialGateway[Any], opening: Open) -> None:
        self.gateway = gateway
        self.session = session = gateway.session
        self.addresses = Addresses(session.interpret)
        self.reader = MessageReader(self.addresses, session.principal.name)
        self.transactions = Transactions(gateway)
        self.max_frame_bytes = min(opening.max_frame_size or frames.MAX_BYTES, frames.MAX_BYTES)
        # Its habits say more than the protocol does: which messages its application has seen,
        # and which of its sends are repeats.
        self.is_qpid_jms = (opening.properties or {}).get("product") == "QpidJMS"
        self.links = 0
        self._unfinished_bytes = 0

    def write(self, channel: int, performative: Composite) -> None:
        frame = frames.pack(channel, performative)
        if len(frame) > self.max_frame_bytes:
            raise Violation(
                "amqp:frame-size-too-small",
                f"An answer takes {len(frame)} bytes, which is over the client's max-frame-size.",
            )
        self.gateway.write(frame)

    def count_unfinished(self, size: int) -> None:
        """Add to, or take from, the bytes of messages of which some frames are still to travel."""
        self._unfinished_bytes += size
        if size > 0 and self._unfinished_bytes > limits.TRANSACTION_BYTES:
            raise ResourceAllocation(
                f"A connection may have {limits.TRANSACTION_BYTES} bytes in unfinished messages."
            )
