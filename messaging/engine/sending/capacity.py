"""Refuses sends while there is still room to deliver and delete, the largest holders' first."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from messaging.model import limits
from messaging.model.counts import INDEX_BYTES, Counts
from messaging.model.errors import NoRoom, Outrun
from messaging.model.lanes import is_consumed
from messaging.model.limits import MIB
from messaging.model.storage import Memory, Usage

logger = logging.getLogger(__name__)

DISK_RESERVE = 64 * MIB

_LEAST_WASTE = 4 * MIB  # that is worth compacting the store's journal for
_IDLE_WASTE = 64 * MIB  # the same with plenty of disk: the next start would have to replay it
# A lane takes no more once less room is left than this share of what it holds, or than the most.
_LEFT_FOR_OTHERS = 1 / 16
_MOST_LEFT_FOR_OTHERS = 1024 * MIB
_TIGHT_AHEAD_BYTES = 64 * 1024
_LEAST_AHEAD_BYTES = 16 * 1024
_STREAM_BYTES = 32 * MIB  # of the timeline's newest records, on one primary
_VOLUMES_IN_MEMORY_BYTES = 64 * MIB  # of its older ones, where there is no spool
_SPARE_MEMORY_BYTES = 1024 * MIB
_LANES_FULLY_AHEAD = 8  # Any more share what so many would have.

Lanes = Callable[[], Iterable[str]]  # asked for only when room is short


@dataclass
class Room:
    """How many more bytes may be stored somewhere, as last measured."""

    free: float
    shortage: str
    holders: dict[str, int] = field(default_factory=dict)  # the lanes that hold more than is free
    taken: int = 0  # since that measurement

    def refuses(self, cost: int, lanes: Lanes) -> bool:
        # A measurement is asked for well before the room is used up. Until it comes, refusing a
        # small holder on the estimate would refuse sends that consumers have long made room for.
        if cost > self.free:
            return True
        held = (
            max((self.holders.get(lane, 0) for lane in lanes()), default=0) if self.holders else 0
        )
        left = self.free - self.taken - cost
        return held > 0 and left < min(held * _LEFT_FOR_OTHERS, _MOST_LEFT_FOR_OTHERS)

    def count(self, cost: int) -> bool:
        """Take some of it. Returns whether it is time to measure again."""
        self.taken += cost
        return self.taken > self.free / 2


def disk_room(disk_free_bytes: int, memory: Memory) -> float:
    """The store compacts its journal by writing all of its data again, beside the old one."""
    return (disk_free_bytes - DISK_RESERVE - memory.used_bytes) / 2


class Capacity:
    """The room in one Redis, and on the disks behind it."""

    def __init__(self, on_low: Callable[[], None] = lambda: None) -> None:
        self.usage = Usage(Memory(), 0, is_compacting=False)
        self.disk_free_bytes: int | None = None  # known only where the node runs Redis itself
        self.spool_free_bytes: int | None = None  # known only where the spool is a folder
        self.wants_compacting = False  # whether the store should free some disk now
        self.shards: list[int] = []  # that it has, if it is a cluster's primary
        self._on_low = on_low
        self._memory, self._disk = Room(float("inf"), ""), Room(float("inf"), "")
        self._spool_is_behind = False
        self._has_consumed = False  # that queues keep, and that make way when room is short
        self._refused = 0  # the cost of the send that was warned about, until there is room again

    @property
    def memory(self) -> Memory:
        return self.usage.memory

    @property
    def refusal(self) -> str:
        """Why sends are refused at present, to all or some, or an empty string."""
        cost = self._refused if 0 < self._refused <= MIB else 1
        rooms = filter(self._is_final, (self._disk, self._memory))
        return next((room.shortage for room in rooms if room.refuses(cost, room.holders.keys)), "")

    @property
    def seconds_left(self) -> int | None:
        """Until sends are refused, if what waits goes on growing as it does."""
        spool = self.usage.spool
        # Of the disk's room, each byte in the spool takes only a half.
        free = 2 * self._disk.free if spool else self._disk.free
        if not spool or spool.trouble:
            free = min(free, self._memory.free)
        is_filling = self.usage.growth > 0 and free < float("inf")
        return int(max(free, 0) / self.usage.growth) if is_filling else None

    @property
    def can_spill(self) -> bool:
        """Whether the disk has room for that."""
        return self._disk.free > 0

    @property
    def memory_is_tight(self) -> bool:
        return 0 < self.memory.send_limit_bytes < 2 * self.memory.used_bytes

    @property
    def is_short(self) -> bool:
        """Whether it matters yet which lanes hold the most."""
        return self.memory_is_tight or self._disk.free < 4 * _MOST_LEFT_FOR_OTHERS

    @property
    def kept_bytes(self) -> int:
        """The size of a queue that the broker makes, and that keeps only the newest (EXT-9)."""
        return self.at_most(limits.KEPT_BYTES, share=8)

    @property
    def timeline_stream_bytes(self) -> int:
        """For each shard. This and `timeline_room` fit into the memory that sends leave free."""
        return self.at_most(_STREAM_BYTES, share=16) // (len(self.shards) or 1)

    def timeline_room(self, held: int, *, shards: int) -> float:
        """How many bytes of volumes one shard may have, which has `held` now."""
        if self.usage.spool:
            return self.spare_room(held, shards=shards)
        return self.at_most(_VOLUMES_IN_MEMORY_BYTES, share=16) // (len(self.shards) or 1)

    def spare_room(self, held: int, *, shards: int) -> float:
        """For what one shard may drop. It shrinks to nothing before any send is refused."""
        spool = self.usage.spool
        if spool and not (spool.trouble and self.memory_is_tight):
            free, used, sharing = self._disk.free, spool.used_bytes + self.memory.used_bytes, shards
        else:
            free = min(self._memory.free, self._disk.free, 4 * _SPARE_MEMORY_BYTES)
            used, sharing = self.memory.used_bytes, len(self.shards) or 1
        needed = 2 * min(used * _LEFT_FOR_OTHERS, _MOST_LEFT_FOR_OTHERS)
        return ((free - needed) / sharing + held) / 4 if free > needed else 0

    def ahead_bytes(self, most: int, lanes: int = 1) -> int:
        """How much each of so many lanes may bring back from the spool before consumers ask for it.

        Together they stay well below where spilling starts, or it would all be written again.
        """
        together = self.at_most(_LANES_FULLY_AHEAD * most, share=32)
        most = min(most, _TIGHT_AHEAD_BYTES) if self.memory_is_tight else most
        return min(most, max(together // lanes, _LEAST_AHEAD_BYTES))

    def at_most(self, most: int, *, share: int) -> int:
        """Less than `most` on a small broker."""
        return min(most, self.memory.send_limit_bytes // share or most)

    def take(self, size: int, copies: int, lanes: Lanes) -> None:
        """Admit `size` bytes of messages, which these lanes index `copies` times together.

        Raises NoRoom, or Outrun if room is being made.
        """
        cost = size + copies * INDEX_BYTES
        for room in (self._disk, self._memory):
            if room.refuses(cost, lanes):
                self._on_low()
                if not self._is_final(room):
                    raise Outrun(room.shortage)
                if not self._refused:
                    extra = {"action": "broker.full"}
                    logger.warning("Sends are refused. %s", room.shortage, extra=extra)
                self._refused = min(self._refused or cost, cost)
                raise NoRoom(room.shortage)
        if self._disk.count(cost) | self._memory.count(cost):
            self._on_low()

    def record(
        self,
        usage: Usage,
        disk_free_bytes: int | None,
        spool_free_bytes: int | None,
        lanes: Mapping[str, Counts],
    ) -> None:
        """Take in what the store uses. `lanes` may be left empty unless room `is_short`."""
        was, self.usage = self.usage, usage
        self.disk_free_bytes, self.spool_free_bytes = disk_free_bytes, spool_free_bytes
        self._memory, self._disk = self._memory_room(lanes), self._disk_room(lanes)
        memory, spool = usage.memory, usage.spool
        spillable = sum(c.memory_bytes for c in lanes.values() if c.waiting_in_memory > c.held)
        self._spool_is_behind = (
            spool is not None
            and self.can_spill
            and not spool.trouble
            and spillable > memory.send_limit_bytes / 4
        )
        self._has_consumed = any(c.ready for lane, c in lanes.items() if is_consumed(lane))
        if disk_free_bytes is not None:
            # Left to itself the store compacts by size alone, which a small disk never reaches.
            waste = usage.journal_bytes - memory.used_bytes
            is_idle = 0 <= usage.journal_bytes - was.journal_bytes < MIB
            most = (
                min(self._disk.free, _IDLE_WASTE + memory.used_bytes)
                if is_idle
                else self._disk.free
            )
            self.wants_compacting = (
                waste > max(most, _LEAST_WASTE)
                and disk_free_bytes > memory.used_bytes
                and not usage.is_compacting
            )
        # With a margin, so that a broker which hovers at its limit warns only once.
        cost = self._refused + memory.used_bytes // 10
        if self._refused and not any(
            r.refuses(cost, r.holders.keys) for r in (self._disk, self._memory)
        ):
            self._refused = 0
            logger.info("There is room for sends again.", extra={"action": "broker.room"})

    def _is_final(self, room: Room) -> bool:
        """Whether a shortage of it stays until someone consumes or deletes messages."""
        return not (self._has_consumed or (room is self._memory and self._spool_is_behind))

    def _memory_room(self, lanes: Mapping[str, Counts]) -> Room:
        memory = self.memory
        if not memory.limit_bytes:
            return Room(float("inf"), "")
        free = memory.send_limit_bytes - memory.used_bytes + self.usage.timeline_memory_bytes
        spool = self.usage.spool
        cause = " Or mend the spool, which cannot be used." if spool and spool.trouble else ""
        shards = ", ".join(map(str, self.shards))
        what = f"The primary with shards {shards}" if shards else "The broker"
        return Room(
            free,
            f"{what} is full: Redis uses {memory.used_bytes // MIB} MiB, and sends stop at "
            f"{memory.send_limit_bytes // MIB} MiB, first to the destinations that hold the most. "
            f"Consume or delete messages.{cause}",
            {lane: held for lane, c in lanes.items() if (held := c.memory_bytes) > free},
        )

    def _disk_room(self, lanes: Mapping[str, Counts]) -> Room:
        rooms = [(float("inf"), 0)]
        if self.disk_free_bytes is not None:
            rooms.append((disk_room(self.disk_free_bytes, self.memory), self.disk_free_bytes))
        if self.spool_free_bytes is not None:
            rooms.append((disk_room(self.spool_free_bytes, Memory()), self.spool_free_bytes))
        free, free_bytes = min(rooms)
        return Room(
            free,
            f"The broker's disk is full: {free_bytes // MIB} MiB are free, and sends stop first to "
            "the destinations that hold the most. Free some space, or consume or delete messages.",
            {lane: counts.bytes for lane, counts in lanes.items() if counts.bytes > free},
        )


class Capacities:
    """Shards that are on one primary have one `Capacity`."""

    def __init__(self, shards: int) -> None:
        self.on_low: Callable[[], None] = lambda: None
        self.temporaries: dict[int | None, Room] = {}  # of the users who have sent to any, by id
        self._by_primary: dict[object, Capacity] = {}
        self.by_shard = [self._of_primary(None)] * shards

    def distinct(self) -> list[Capacity]:
        return list(dict.fromkeys(self.by_shard))

    def assign(self, primary: object, shards: list[int]) -> Capacity:
        """Note where shards are now."""
        capacity = self._of_primary(primary)
        capacity.shards = shards if len(self.by_shard) > 1 else []
        for shard in shards:
            self.by_shard[shard] = capacity
        return capacity

    def take_temporary(self, owner: int | None, cost: int) -> None:
        """Admit messages to one user's temporary destinations, which no operator has limited."""
        if owner not in self.temporaries:
            self.record_temporaries(owner, 0)
        if (room := self.temporaries[owner]).refuses(cost, tuple):
            self.on_low()
            raise NoRoom(room.shortage)
        if room.count(cost):
            self.on_low()

    def record_temporaries(self, owner: int | None, used: int) -> None:
        most = min(each.at_most(limits.TEMPORARY_BYTES, share=4) for each in self.distinct())
        shortage = f"The temporary destinations of one user may hold {most:,} bytes together."
        self.temporaries[owner] = Room(most - used, shortage)

    def _of_primary(self, primary: object) -> Capacity:
        if primary not in self._by_primary:
            self._by_primary[primary] = Capacity(lambda: self.on_low())
        return self._by_primary[primary]
