"""From the other broker to this one. Each message is stored once, whatever fails and when.

The store lists a message's key in the step that stores it, and only then is the message
acknowledged at its source. One that comes again is found in that list.
"""

import copy
from itertools import islice

from messaging.bridges.frames import Received
from messaging.bridges.run import BATCH, BATCH_BYTES, Run
from waypost.envelope import BROKER_PREFIX, DEAD_DELIVERIES, DEAD_ORIGIN, DEAD_REASON, Envelope
from waypost.errors import ConnectionLost, MessageFormat, MessageTooLarge, WaypostError
from waypost.model.destinations import Topic

_RETRY_SECONDS = 0.5
_OF_DEAD_LETTERS = (DEAD_ORIGIN, DEAD_REASON, DEAD_DELIVERIES)  # The rest are ids of lanes there.


class Inbound(Run):
    async def move(self) -> None:
        remote, source = self._remote, self.bridge.source
        # Its client id is always the same, so it gets in only once an earlier connection has been
        # cleared away, and what that held has gone back to the front.
        client_id, name = self._subscription
        await remote.connect(client_id)
        await remote.subscribe(source, self._loops.selector(), name * isinstance(source, Topic))
        self._connected()
        most = BATCH
        while waiting := await remote.waiting():
            batch = _first(list(islice(waiting, most)))
            try:
                moved = await self._store(batch)
            except ConnectionLost:
                raise
            except WaypostError as error:
                if len(batch) > 1:  # Fewer may fit, and those ahead of a bad one should go.
                    most = 1
                elif isinstance(error, MessageFormat | MessageTooLarge):
                    raise  # Letting go of it allows an operator to remove it at its source.
                else:
                    self._failed(str(error))
                    await self._rest(_RETRY_SECONDS)
                continue
            remote.acknowledge(len(batch))
            self._moved(moved)
            most = min(2 * most, BATCH)

    async def _store(self, batch: list[Received]) -> int:
        going = {each.key: message for each in batch if (message := self._for_here(each))}
        if going:
            try:
                await self._admin.bridging.store(self.bridge, [*going.values()], [*going])
            except (MessageFormat, MessageTooLarge) as error:
                first = next(iter(going.values()))
                raise type(error)(f"Message {first.id} cannot be moved. {error}") from None
        return len(going)

    def _for_here(self, received: Received) -> Envelope | None:
        """A copy, since a batch may be tried again."""
        if isinstance(original := received.message, WaypostError):
            raise original
        if original is None:
            return None
        message = copy.copy(original)
        message.properties = {
            name: value
            for name, value in original.properties.items()
            if name in _OF_DEAD_LETTERS or not name.startswith(BROKER_PREFIX)
        }
        # No login has a colon, so nobody there can pass for a user here.
        message.user = original.user and f"{self.bridge.name}:{original.user}"
        here, there = self._remote.broker_id, self._admin.bridging.catalog.registry_id
        if not self._loops.readdress(message, original.destination, here, there):
            return None
        return message


def _first(waiting: list[Received]) -> list[Received]:
    size = 0
    for count, each in enumerate(waiting, 1):
        if (size := size + each.size) > BATCH_BYTES:
            return waiting[:count]
    return waiting
