"""Messages that this node has just stored, so that delivering them needs no read."""

from itertools import count

_GENERATION_BYTES = 8 * 1024 * 1024


class Recent:
    """Payloads by sequence. When the newer half is full, the older is dropped."""

    def __init__(self) -> None:
        self._newer: dict[int, bytes] = {}
        self._older: dict[int, bytes] = {}
        self._bytes = 0

    def add(self, first_sequence: int, payloads: list[bytes]) -> None:
        size = sum(map(len, payloads)) + 100 * len(payloads)
        if size > _GENERATION_BYTES:
            return
        self._bytes += size
        if self._bytes > _GENERATION_BYTES:
            self._older, self._newer, self._bytes = self._newer, {}, size
        self._newer.update(zip(count(first_sequence), payloads))

    def get(self, tickets: list[str]) -> list[bytes | None]:
        newer, older = self._newer.get, self._older.get
        return [newer(sequence := int(ticket[1:17])) or older(sequence) for ticket in tickets]
