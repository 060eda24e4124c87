"""How full the store is, and how safe."""

from dataclasses import dataclass, field

# Sends stop here, so that there is room left to deliver, move and delete.
SEND_MEMORY_SHARE = 0.8


@dataclass(frozen=True)
class Memory:
    used_bytes: int = 0
    limit_bytes: int = 0  # 0 if the store has no limit

    @property
    def send_limit_bytes(self) -> int:
        return int(self.limit_bytes * SEND_MEMORY_SHARE)


@dataclass(frozen=True)
class SpoolUsage:
    used_bytes: int = 0
    trouble: str = ""  # why the last try to write to it failed, if it did
    damaged: dict[str, str] = field(default_factory=dict)  # what is wrong, by segment


@dataclass(frozen=True)
class Usage:
    memory: Memory
    journal_bytes: int  # the file of all writes, which only compacting shrinks
    is_compacting: bool
    spool: SpoolUsage | None = None  # None if there is no spool
    growth: int = 0  # of all that waits, in bytes a second, over about the last minute


@dataclass(frozen=True)
class StorageHealth:
    version: str
    memory: Memory
    disk_free_bytes: int | None
    weaknesses: list[str]  # settings that the operator has accepted, by which messages may be lost
    replicas: int  # that each confirmation waits for
    refusal: str  # why sends are refused, or empty
    spool: SpoolUsage | None
    spool_location: str
    spool_free_bytes: int | None  # None for a bucket
    seconds_left: int | None  # until it is full at the present rate; None if it is not filling
