"""What the server remembers of a client's producers."""

from messaging.engine.session import Session
from messaging.gateways.openwire.identifiers import CONSUMER_ID, PRODUCER_ID, SESSION_ID, Id
from messaging.model import limits
from waypost.errors import ResourceAllocation


class JavaProducers:
    """Each producer's window and name."""

    def __init__(self, session: Session) -> None:
        self.windowed: set[Id] = set()
        self._session = session
        self._names: dict[Id, str] = {}

    def add_window(self, producer: Id) -> None:
        _check_room(len(self.windowed))
        self.windowed.add(producer)

    def stamp_name(self, producer: Id) -> str:
        """Under this name the engine knows a send that `failover:` repeats (EXT-23)."""
        name = self._names.get(producer)
        if name is None:
            _check_room(len(self._names))
            name = self._names[producer] = str(producer)[-limits.NAME_LENGTH :]
        return name

    def remove(self, removed: Id) -> None:
        """Forget a producer, or all those of a session or connection."""
        self.windowed = {producer for producer in self.windowed if not removed.covers(producer)}
        for producer in list(filter(removed.covers, self._names)):
            self._session.forget_sender(self._names.pop(producer))
        if removed.kind == PRODUCER_ID:
            self._session.remove_producer(removed)
        elif removed.kind != CONSUMER_ID:
            self._session.remove_producers(removed.covers)
        if removed.kind == SESSION_ID:
            self._session.end_stream(removed.session)


def _check_room(count: int) -> None:
    if count >= limits.PRODUCERS:
        raise ResourceAllocation(f"A connection may have {limits.PRODUCERS} producers.")
