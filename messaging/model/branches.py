"""An XA branch as the store keeps it."""

from typing import Literal

import msgspec

from messaging.model.delivery import Receipt
from messaging.model.timeline import Note
from registry.definitions import Principal
from waypost.errors import XAInvalid
from waypost.wire.frames import Xid


class BranchRecord(msgspec.Struct, frozen=True):
    """A branch that is prepared, or that an operator has settled and nobody has forgotten yet."""

    xid: Xid
    state: Literal["prepared", "committed", "rolled_back"]
    owner: Principal
    prepared_ms: int
    holder: str
    origins: list[str]
    sends: dict[str, int]  # how many messages go to each destination
    receipts: dict[str, list[str]]  # the tickets received from each lane
    uids: dict[str, str]  # of the destinations in `sends`, which may be renamed meanwhile
    shard: int = 0  # that has this record
    note: Note | None = None  # who prepared it, for the timeline

    def held(self) -> list[Receipt]:
        return [Receipt(lane, self.holder, some) for lane, some in self.receipts.items()]


def key_of(xid: Xid) -> str:
    """An xid as text: its format id, then its global id and qualifier in hex."""
    if not (0 < len(xid.global_id) <= 64 and len(xid.qualifier) <= 64):
        raise XAInvalid("An xid's global id has 1 to 64 bytes, and its qualifier up to 64.")
    return f"{xid.format_id}:{xid.global_id.hex()}:{xid.qualifier.hex()}"
