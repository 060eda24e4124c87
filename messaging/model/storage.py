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

    @classmethod
    def together(cls, usages: "list[Usage]") -> "SpoolUsage":
        """The primaries of a cluster share one spool."""
        spools = [usage.spool for usage in usages if usage.spool]
        return cls(
            sum(each.used_bytes for each in spools),
            max((each.trouble for each in spools), default=""),
            dict(sorted(item for each in spools for item in each.damaged.items())),
        )


@dataclass(frozen=True)
class Usage:
    memory: Memory
    journal_bytes: int  # the file of all writes, which only compacting shrinks
    is_compacting: bool
    spool: SpoolUsage | None = None  # None if there is no spool
    growth: int = 0  # of all that waits, in bytes a second, over about the last minute
    timeline_memory_bytes: int = 0


@dataclass(frozen=True)
class ShardHealth:
    number: int
    slot: int
    primary: str  # its address, when it was last reached
    trouble: str  # why it is away, or empty
    replicas: int
    memory: Memory  # of its primary, which other shards may share
    messages: int | None  # None while it is away, or unless the health is measured afresh


@dataclass(frozen=True)
class StorageHealth:
    """On a cluster, of all primaries together."""

    version: str
    memory: Memory
    disk_free_bytes: int | None
    weaknesses: list[str]  # settings that the operator has accepted, by which messages may be lost
    replicas: int  # that each confirmation waits for, at least
    refusal: str  # why sends are refused, or empty
    spool: SpoolUsage | None
    spool_location: str
    spool_free_bytes: int | None  # None for a bucket
    seconds_left: int | None  # until it is full at the present rate; None if it is not filling
    shards: list[ShardHealth]  # empty for a single Redis
