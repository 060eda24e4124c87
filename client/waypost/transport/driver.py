"""What the two drivers share: moving bytes between the core and its socket."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from waypost.core.callbacks import OnError
from waypost.core.connection import Connection
from waypost.core.routines import CallbackSource, Routine
from waypost.errors import ConnectionLost, IllegalState
from waypost.model.settings import Settings
from waypost.transport import heartbeats
from waypost.transport.client_socket import ClientSocket

T = TypeVar("T")

# After Ctrl-C in the middle of a read or write, nobody knows where the byte stream stands.
_INTERRUPTED = ConnectionLost("a read or write was interrupted")


class Driver(ABC):
    """The core's `Host`. A subclass adds a way of waiting."""

    def __init__(self, settings: Settings, started: bool, on_error: OnError | None) -> None:
        self.connection = Connection(self, settings, started, on_error)
        self._channel = self.connection.channel
        self._socket: ClientSocket | None = None
        self._inherited = False
        _drivers.add(self)

    @abstractmethod
    def run(self, routine: Routine[Any]) -> Any: ...

    @abstractmethod
    def call(self, function: Callable[..., T], /, *arguments: Any) -> T:
        """Make a call on the core that never waits."""

    @abstractmethod
    def spawn(self, callbacks: CallbackSource) -> None: ...

    @abstractmethod
    def caller(self) -> object: ...

    @abstractmethod
    def future(self) -> Any: ...

    @abstractmethod
    def _watch(self, sock: ClientSocket, *, read: bool, write: bool) -> None:
        """Choose the events of the socket to wait for."""

    def hang_up(self, for_good: bool) -> None:
        sock, self._socket = self._socket, None
        if sock is not None:
            self._watch(sock, read=False, write=False)
            sock.close()

    def _refuse_inherited(self) -> None:
        if self._inherited:
            raise IllegalState("The connection was made before a fork: connect again in the child.")

    def _establish(self, sock: ClientSocket) -> Routine[None]:
        if self._channel.failure is not None:  # closed while dialling
            sock.close()
            return
        self._socket = sock
        self._watch(sock, read=True, write=False)
        yield from self.connection.recovery.establish()
        if self._channel.ready:
            heartbeats.keep_alive(sock, self._channel.welcome.heartbeat_ms / 1000)

    def _lose(self, error: Exception) -> None:
        self._channel.lose(ConnectionLost(getattr(error, "strerror", None) or str(error)))

    def _reconnector_failed(self, error: Exception) -> None:
        """Nobody will reconnect now, so nobody may be left waiting for that."""
        self._channel.lose(ConnectionLost(f"The connection failed: {error!r}"), retry=False)

    def _read(self) -> bool:
        """Give the core what has arrived. False if there was nothing."""
        if self._socket is None:
            return False
        try:
            data = self._socket.read()
            if data is not None:
                self._channel.feed(data)
        except OSError as error:
            self._lose(error)
            return False
        except BaseException:
            self._lose(_INTERRUPTED)
            raise
        return data is not None

    def _write(self) -> None:
        """Write the core's output, and whatever the socket did not take before."""
        sock, channel = self._socket, self._channel
        if sock is None:
            return
        try:
            congested = sock.write(channel.take_output())
        except OSError as error:
            while self._read():  # the server may have said why
                pass
            if self._socket is sock:
                self._lose(error)
            return
        except BaseException:
            self._lose(_INTERRUPTED)
            raise
        if congested != channel.congested:
            self._watch(sock, read=True, write=congested)
            self.connection.set_congested(congested)


_drivers: weakref.WeakSet[Driver] = weakref.WeakSet()


def _disown() -> None:
    """A child's sends would bear its parent's sequence numbers, and be dropped as repeats."""
    heartbeats.reset()
    for driver in _drivers:
        driver._inherited = True
        sock, driver._socket = driver._socket, None
        if sock is not None:
            sock.raw.close()  # only this process's copy


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
