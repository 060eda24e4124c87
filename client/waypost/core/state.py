"""The few facts that every part of a connection, or of a session, has to see."""

import itertools
from typing import Any, Literal

from waypost.core.channel import Channel
from waypost.errors import IllegalState
from waypost.model.settings import Settings

AckMode = Literal["auto", "client", "dups_ok", "individual", "transacted", "xa"]


class ConnectionState:
    def __init__(self, settings: Settings, started: bool) -> None:
        self.settings = settings
        self.started = started  # messages may be handed to the application
        self.numbers = itertools.count(1)  # for sessions and consumers


class SessionState:
    def __init__(self, channel: Channel, ack: AckMode) -> None:
        self.ack = ack
        self.closing = self.closed = False
        self.front: Any = None  # the session object that the application holds
        self._channel = channel

    def require_open(self) -> None:
        if self.closed:
            raise IllegalState("The session is closed.")
        if self._channel.failure is not None:
            self._channel.require_alive()
