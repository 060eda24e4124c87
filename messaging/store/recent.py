"""Entries that this node has just stored or read, so that delivering them needs no read."""

from messaging.model import lanes, strips
from messaging.model.tickets import ENTRY_END, INDEX_END, PLAIN_LENGTH

_GENERATION_BYTES = 8 * 1024 * 1024


class Recent:
    """The whole messages of each entry, by its log and id. An entry never changes.

    When the newer half is full, the older is dropped.
    """

    def __init__(self) -> None:
        self._newer: dict[str, list[bytes]] = {}
        self._older: dict[str, list[bytes]] = {}
        self._bytes = 0

    def add(self, lane: str, entry: int, payloads: list[bytes]) -> None:
        size = sum(map(len, payloads)) + 100 * len(payloads)
        if size > _GENERATION_BYTES:
            return
        self._bytes += size
        if self._bytes > _GENERATION_BYTES:
            self._older, self._newer, self._bytes = self._newer, {}, size
        self._newer[f"{lane}{entry}" if lanes.is_queue(lane) else str(entry)] = payloads

    def get(self, lane: str, wanted: list[str], *, taking: bool = False) -> list[bytes | None]:
        """The payload for each ticket of the strips.

        If `taking`, a queue's entry is dropped with its last message. Its memory is reused hot.
        """
        found: list[bytes | None] = []
        log = lane if lanes.is_queue(lane) else ""
        for strip in wanted:
            key = log + strip[1:ENTRY_END]
            count = strips.count(strip) if len(strip) > PLAIN_LENGTH else 1
            if payloads := self._newer.get(key) or self._older.get(key):
                start = (int(strip[ENTRY_END:INDEX_END]) or 1) - 1
                found += payloads[start : start + count]
                if taking and log and start + count == len(payloads):
                    self._newer.pop(key, None)
            else:
                found += [None] * count
        return found
