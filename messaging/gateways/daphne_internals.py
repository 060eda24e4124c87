"""All that Waypost uses of Daphne, Twisted and Autobahn beyond their documented interfaces.

ASGI has no word for back-pressure, and Daphne would buffer without limit in both directions.
tests/server/test_daphne_internals.py fails, and names the part, if an upgrade moves one of these.
"""

import math
from typing import Any

from messaging.gateways.arrivals import unacknowledged_bytes

_SCOPE_KEY = "waypost.protocol"


def offer_socket(scope: dict[str, Any], protocol: Any) -> None:
    """Call this from `Server.create_application`, so that `Socket` can find the protocol."""
    if scope["type"] == "websocket":
        scope[_SCOPE_KEY] = protocol


def response_has_begun(request: Any) -> bool:
    return bool(request._response_started)


def client_is_not_reading(request: Any) -> bool:
    return bool(request.channel._waitingForTransport)


def leave_body_unparsed(request: Any) -> None:
    """Twisted would parse a form, which Django does anyway, and refuse a malformed one unasked."""
    request._parsePOSTFormSubmission = False


class Socket:
    """What lies beneath a WebSocket's ASGI scope. `producer` hears when the socket is full."""

    def __init__(self, scope: dict[str, Any], producer: object) -> None:
        self._protocol = scope[_SCOPE_KEY]
        self._transport = self._protocol.transport
        # Daphne pings by itself, and would drop a client whose pong we are not reading.
        self._protocol.autoPingTimeout = 0
        # Its timer for closing rounds down to a whole second, and a reset could then overtake the
        # reason that we gave. The gateway has a timer of its own.
        self._protocol.closeHandshakeTimeout = 0
        self._transport.unregisterProducer()
        self._transport.registerProducer(producer, True)

    @property
    def is_open(self) -> bool:
        return bool(self._protocol.state == self._protocol.STATE_OPEN)

    def limit_messages(self, size: int) -> None:
        self._protocol.maxFramePayloadSize = self._protocol.maxMessagePayloadSize = size

    def on_the_way(self) -> float:
        """The bytes that were written and have not reached the client's machine."""
        tcp = getattr(self._transport, "transport", self._transport)  # beneath any TLS
        if not (self.is_open and tcp.connected):
            return math.inf
        buffered: int = len(tcp.dataBuffer) - tcp.offset + tcp._tempDataLen
        return buffered + unacknowledged_bytes(tcp.getHandle())

    def set_reading(self, reading: bool) -> None:
        (self._transport.resumeProducing if reading else self._transport.pauseProducing)()

    def abort(self) -> None:
        self._transport.abortConnection()
