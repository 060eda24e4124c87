"""Entries that this node has just stored or read, so that delivering them needs no read."""

from collections.abc import Callable

from messaging.model import lanes, strips
from messaging.model.tickets import ENTRY_END, INDEX_END, PLAIN_LENGTH

_GENERATION_BYTES = 8 * 1024 * 1024


class Recent:
    """The whole messages of each entry, by its log and id. An entry never changes.

    When the newer half is full, the older is dropped.
    """

    def __init__(self, shard_of: Callable[[str], int]) -> None:
        self._shard_of = shard_of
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
        self._newer[f"{self._log(lane)}{entry}"] = payloads

    def get(self, lane: str, wanted: list[str]) -> list[bytes | None]:
        """The payload for each ticket of the strips."""
        return self._get(self._log(lane), wanted, [])

    def take(self, lane: str, hands: list[list[str]]) -> list[list[bytes | None]]:
        """Like `get` for each hand. A queue's entry goes with its last message."""
        log = self._log(lane)
        spent: list[str] = []
        found = [self._get(log, hand, spent) for hand in hands]
        # Its memory is then reused hot. But not sooner: a later hand may have an earlier message.
        for key in spent if log is lane else ():
            self._newer.pop(key, None)
        return found

    def _log(self, lane: str) -> str:
        return lanes.log_owner(lane) or f"{self._shard_of(lane)}:"

    def _get(self, log: str, wanted: list[str], spent: list[str]) -> list[bytes | None]:
        found: list[bytes | None] = []
        for strip in wanted:
            key = log + strip[1:ENTRY_END]
            count = strips.count(strip) if len(strip) > PLAIN_LENGTH else 1
            if payloads := self._newer.get(key) or self._older.get(key):
                start = (int(strip[ENTRY_END:INDEX_END]) or 1) - 1
                found += payloads[start : start + count]
                if start + count == len(payloads):
                    spent.append(key)
            else:
                found += [None] * count
        return found
