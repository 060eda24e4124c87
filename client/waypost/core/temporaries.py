"""A connection's temporary destinations, remembered so that a reconnect can restore them."""

import os
from collections.abc import Iterator
from typing import TypeVar

from waypost.core.channel import Channel
from waypost.core.routines import Routine
from waypost.errors import InvalidDestination
from waypost.model.destinations import Temporary, TemporaryQueue, TemporaryTopic
from waypost.wire import frames

T = TypeVar("T", TemporaryQueue, TemporaryTopic)


class Temporaries:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._owned: set[Temporary] = set()

    def __iter__(self) -> Iterator[Temporary]:
        return iter(self._owned)

    def create(self, kind: type[T]) -> Routine[T]:
        destination = kind(os.urandom(16).hex())
        while destination not in self._owned:
            yield from self._channel.ask(frames.CreateTemporary, destination)
            if self._channel.ready:  # else it went with the socket, before we knew to restore it
                self._owned.add(destination)
        return destination

    def delete(self, destination: Temporary) -> Routine[None]:
        if destination not in self._owned:
            raise InvalidDestination(f"{destination} is not a temporary of this connection.")
        yield from self._channel.ask(frames.DeleteTemporary, destination)
        self._owned.discard(destination)
