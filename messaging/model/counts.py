"""What a lane holds and has held, kept as it changes."""

import struct

import msgspec

_STORED = struct.Struct("<20d")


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
    replay_until: int = 0
    restarted: int = 0
    exclusive: int = 0

    @property
    def depth(self) -> int:
        """Every message that is not yet settled."""
        return self.ready + self.held + self.delayed


def decode(stored: bytes) -> Counts:
    """A lane that was last written before a count was added lacks it at the end."""
    return Counts(*map(int, _STORED.unpack(stored.ljust(_STORED.size, b"\0"))))
