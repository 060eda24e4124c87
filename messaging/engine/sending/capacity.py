"""Refuses sends while there is still room to deliver and delete."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from messaging.model import limits
from messaging.model.errors import NoRoom
from messaging.model.limits import MIB
from messaging.model.storage import Memory, Usage

logger = logging.getLogger(__name__)

INDEX_BYTES = 256  # about what each queue or subscription spends on a message, beyond its size

_DISK_RESERVE = 64 * MIB
_LEAST_WASTE = 4 * MIB  # that is worth compacting the store's journal for


class Room:
    """How many more bytes may be stored somewhere, as last measured."""

    def __init__(self, free: float, shortage: str, on_low: Callable[[], None]) -> None:
        self.free = free
        self.shortage = shortage
        self.taken = 0  # since that measurement
        self._on_low = on_low

    def take(self, cost: int) -> None:
        """Count bytes that are about to be stored. Raises NoRoom if they do not fit."""
        if cost > self.free:
            self._on_low()
            raise NoRoom(self.shortage)
        # A measurement is asked for well before the room is used up. Until it comes, refusing on
        # the estimate would refuse sends that consumers have long made room for.
        self.taken += cost
        if self.taken > self.free / 2:
            self._on_low()


def disk_room(disk_free_bytes: int, memory: Memory) -> float:
    """The store compacts its journal by writing all of its data again, beside the old one."""
    return (disk_free_bytes - _DISK_RESERVE - memory.used_bytes) / 2


class Capacity:
    def __init__(self, data_dir: Path | None) -> None:
        self.memory = Memory()
        self.disk_free_bytes: int | None = None  # known only where the node runs Redis itself
        self.wants_compacting = False  # whether the store should free some disk now
        self.on_low: Callable[[], None] = lambda: None
        self.temporaries: dict[int | None, Room] = {}  # of the users who have sent to any, by id
        self._data_dir = data_dir
        self._room = Room(float("inf"), "", self._low)
        self._refused = 0  # the cost of the send that was warned about, until there is room again

    @property
    def refusal(self) -> str:
        """Why sends are refused at present, or an empty string."""
        is_full = self._room.free <= 0 or 0 < self._room.free < self._refused <= MIB
        return self._room.shortage if is_full else ""

    @property
    def kept_bytes(self) -> int:
        """The size of a queue that the broker makes, and that keeps only the newest (EXT-9)."""
        return self._at_most(limits.KEPT_BYTES, share=8)

    @property
    def temporary_bytes(self) -> int:
        return self._at_most(limits.TEMPORARY_BYTES, share=4)

    def take(self, size: int, copies: int = 1) -> None:
        """Admit `size` bytes of messages, which queues and subscriptions index `copies` times."""
        cost = size + copies * INDEX_BYTES
        try:
            self._room.take(cost)
        except NoRoom as refusal:
            if not self._refused:
                logger.warning("Sends are refused. %s", refusal, extra={"action": "broker.full"})
            self._refused = min(self._refused or cost, cost)
            raise

    def take_temporary(self, owner: int | None, cost: int) -> None:
        """Admit messages to one user's temporary destinations, which no operator has limited."""
        if owner not in self.temporaries:
            self.record_temporaries(owner, 0)
        self.temporaries[owner].take(cost)

    def record_temporaries(self, owner: int | None, used: int) -> None:
        most = self.temporary_bytes
        shortage = f"The temporary destinations of one user may hold {most:,} bytes together."
        self.temporaries[owner] = Room(most - used, shortage, self._low)

    def record(self, usage: Usage) -> None:
        """Take in what the store uses, and look at the disk."""
        self.memory = memory = usage.memory
        free, shortage = float("inf"), ""
        if memory.limit_bytes:
            free = memory.send_limit_bytes - memory.used_bytes
            shortage = (
                f"The broker is full: Redis uses {memory.used_bytes // MIB} MiB, and sends stop at "
                f"{memory.send_limit_bytes // MIB} MiB. Consume or delete messages."
            )
        if self._data_dir:
            self.disk_free_bytes = shutil.disk_usage(self._data_dir).free
            on_disk = disk_room(self.disk_free_bytes, memory)
            # Left to itself the store compacts by size alone, which a small disk never reaches.
            waste = usage.journal_bytes - memory.used_bytes
            self.wants_compacting = (
                waste > max(on_disk, _LEAST_WASTE)
                and self.disk_free_bytes > memory.used_bytes
                and not usage.is_compacting
            )
            if on_disk < free:
                free = on_disk
                shortage = (
                    f"The broker's disk is full: {self.disk_free_bytes // MIB} MiB are free. Free "
                    "some space, or consume or delete messages."
                )
        self._room = Room(free, shortage, self._low)
        # With a margin, so that a broker which hovers at its limit warns only once.
        if self._refused and free > self._refused + memory.used_bytes / 10:
            self._refused = 0
            logger.info("There is room for sends again.", extra={"action": "broker.room"})

    def _at_most(self, most: int, *, share: int) -> int:
        return min(most, self.memory.send_limit_bytes // share or most)

    def _low(self) -> None:
        self.on_low()
