"""STOMP over WebSocket."""

from collections.abc import Iterator

from messaging.gateways.stomp.frames import MAX_HEAD_BYTES
from messaging.gateways.stomp.gateway import StompGateway
from messaging.gateways.websocket import GatewayConsumer
from messaging.model import limits


class StompConsumer(GatewayConsumer):
    gateway = StompGateway
    subprotocols = ("v12.stomp", "v11.stomp", "v10.stomp")

    @property
    def max_message_bytes(self) -> int:
        return limits.MESSAGE_BYTES + MAX_HEAD_BYTES

    def messages(self, pieces: list[bytes]) -> Iterator[bytes | str]:
        """A frame to a message, as text where it can be: simple clients expect both."""
        for frame in pieces:
            if len(frame) > self.max_message_bytes:
                yield from super().messages([frame])
                continue
            try:
                yield frame.decode()
            except UnicodeDecodeError:
                yield frame
