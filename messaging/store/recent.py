"""Messages that this node has just stored, so that delivering them needs no read."""

from messaging.model.tickets import ENTRY_END, INDEX_END

_PER_ENTRY = 10 ** (INDEX_END - ENTRY_END)  # places, one for each index
_GENERATION_BYTES = 8 * 1024 * 1024


class Recent:
    """Payloads by the digits of a ticket's entry and index, which are one number.

    When the newer half is full, the older is dropped.
    """

    def __init__(self) -> None:
        self._newer: dict[int, bytes] = {}
        self._older: dict[int, bytes] = {}
        self._bytes = 0

    def add(self, entry: int, bundles: list[list[bytes]]) -> None:
        """Keep the messages that one write has stored, from this entry of a log on."""
        for bundle in bundles:
            size = sum(map(len, bundle)) + 100 * len(bundle)
            if size > _GENERATION_BYTES:
                return
            self._bytes += size
            if self._bytes > _GENERATION_BYTES:
                self._older, self._newer, self._bytes = self._newer, {}, size
            if len(bundle) > 1:
                self._newer.update(enumerate(bundle, _PER_ENTRY * entry + 1))
            else:
                self._newer[_PER_ENTRY * entry] = bundle[0]
            entry += len(bundle) + 1

    def get(self, tickets: list[str]) -> list[bytes | None]:
        newer, older = self._newer.get, self._older.get
        return [newer(place := int(ticket[1:INDEX_END])) or older(place) for ticket in tickets]

    def take(self, tickets: list[str]) -> list[bytes | None]:
        """Like `get`, for messages that nobody else will want. Their memory is then reused hot."""
        newer, older = self._newer.pop, self._older.pop
        return [
            newer(place := int(ticket[1:INDEX_END]), None) or older(place, None)
            for ticket in tickets
        ]
