"""AMQP over WebSocket."""

from collections.abc import Iterator

from messaging.gateways.amqp.codec.frames import AMQP_HEADER, SASL_HEADER
from messaging.gateways.amqp.gateway import AmqpGateway
from messaging.gateways.websocket import GatewayConsumer
from messaging.model import limits


class AmqpConsumer(GatewayConsumer):
    gateway = AmqpGateway
    subprotocols = ("amqp", "AMQPWSB10")

    @property
    def max_message_bytes(self) -> int:
        """A client may put all the frames of a message in one."""
        return limits.MESSAGE_BYTES + limits.MIB

    def messages(self, pieces: list[bytes]) -> Iterator[bytes | str]:
        """The binding gives a protocol header a message of its own."""
        if AMQP_HEADER in pieces or SASL_HEADER in pieces:
            yield from pieces
        else:
            yield from super().messages(pieces)
