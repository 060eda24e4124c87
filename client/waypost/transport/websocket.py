"""The native byte stream inside binary WebSocket messages, with no I/O."""

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from waypost.wire.frames import WEBSOCKET_CHUNK, WEBSOCKET_PATH


class WebSocketLayer:
    """Raises ConnectionError once the WebSocket is refused or broken."""

    def __init__(self, url: str) -> None:
        self._protocol = ClientProtocol(parse_uri(url.rstrip("/") + WEBSOCKET_PATH), max_size=None)
        self._protocol.send_request(self._protocol.connect())

    @property
    def is_open(self) -> bool:
        return self._protocol.state is State.OPEN

    def wrap(self, data: bytes) -> bytes:
        """The bytes for the socket: `data`, after any handshake or pong that is due."""
        if self.is_open:
            for start in range(0, len(data), WEBSOCKET_CHUNK):
                self._protocol.send_binary(data[start : start + WEBSOCKET_CHUNK])
        return b"".join(self._protocol.data_to_send())

    def unwrap(self, data: bytes) -> bytes:
        protocol = self._protocol
        protocol.receive_data(data)
        if error := protocol.handshake_exc or protocol.parser_exc:
            raise ConnectionError(str(error))
        return b"".join(
            event.data
            for event in protocol.events_received()
            if isinstance(event, Frame) and event.opcode in (Opcode.BINARY, Opcode.CONT)
        )
