"""What a lane holds and has held, kept as it changes."""

import struct

import msgspec

INDEX_BYTES = 256  # about the most that a lane spends on a message in Redis, beyond its size


class Counts(msgspec.Struct, frozen=True):
    """The field order is the stored one, as in store/lua/includes/lanes.lua."""

    ready: int = 0
    held: int = 0
    delayed: int = 0
    bytes: int = 0
    trashed: int = 0
    # Totals since the lane began.
    sent: int = 0
    acknowledged: int = 0
    expired: int = 0
    dead: int = 0
    removed: int = 0
    # Lua's own.
    epoch: int = 0
    returns: int = 0
    returned: int = 0
    marked: int = 0
    grouped: int = 0
    sealed_until: int = 0
    doomed: int = 0
    replay_until: int = 0  # -1 once its replay has ended
    exclusive: int = 0
    frees: int = 0
    guarded: int = 0
    guarded_bytes: int = 0
    guarded_until: int = 0
    # Those of the ready and delayed messages that are in the spool.
    spooled: int = 0
    spooled_bytes: int = 0
    unreadable: int = 0  # in a damaged segment, and so neither ready nor delayed
    # Lua's own.
    spills: int = 0
    returns_lost: int = 0
    fetched_ms: int = 0  # when a message last came back from the spool
    restoring_until: int = 0
    staged: int = 0  # messages that will enter if their send to several shards is decided so
    staged_bytes: int = 0

    @property
    def depth(self) -> int:
        """Every message that is not yet settled."""
        return self.ready + self.held + self.delayed + self.unreadable

    @property
    def waiting_in_memory(self) -> int:
        return self.ready + self.delayed - self.spooled

    @property
    def memory_bytes(self) -> int:
        """About what its messages take in Redis, were it the only lane to hold them."""
        return self.bytes - self.spooled_bytes + (self.waiting_in_memory + self.held) * INDEX_BYTES


FIELDS = len(Counts.__struct_fields__)
_STORED = struct.Struct(f"<{FIELDS}d")
_BYTES = struct.Struct(f"<{8 * Counts.__struct_fields__.index('bytes')}xd")


def decode(stored: bytes) -> Counts:
    return Counts(*map(int, _STORED.unpack(stored)))


def decode_bytes(stored: bytes) -> float:
    """Only `bytes`, for sorting many lanes without decoding each."""
    size: float = _BYTES.unpack_from(stored)[0]
    return size
