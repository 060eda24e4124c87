"""Every Redis key, with its type and what deletes it. docs/storage.md explains the layout.

Each shard has all of them, under its own hash tag. A call declares the ones that it may touch.
"""

from functools import lru_cache

from messaging.model import lanes

FORMAT = 2

# An operation that needs one of these two names it, and its batch adds the shard's prefix.
# Hash: damaged segment -> what is wrong with it. Goes when it is mended or no longer needed.
DAMAGED = "damaged"
# String that a backup sets, with an expiry. While it exists no segment is deleted.
KEEP_SPOOL = "keep-spool"
# Likewise these, which only a send to several shards needs. See lua/ops/crossings.lua.
# Hash: crossing -> the record of its staged share, and "<crossing>!" -> that of its decision.
CROSSINGS = "crossings"
CROSSING_SENDS = "crossing-sends"  # hash: crossing -> the share itself
# Sorted set: the record of each volume of the timeline, by where it ends. The oldest are dropped.
VOLUMES = "volumes"
VOLUME_BYTES = "volume-bytes"  # hash: volume -> its bytes, where there is no spool
# Sorted set: loan -> when it falls due. Goes when it is repaid. See spooling/loans.py.
LOANS = "loans"


def duplicates(uid: str) -> str:
    """Sorted set: a destination's latest duplicate ids (EXT-10). Goes with the destination."""
    return f"d{uid}:duplicates"


class Keys:
    def __init__(self, tag: str) -> None:
        self.prefix = prefix = f"waypost:{{{tag}}}:"
        # Hash: format, identity, counters, and each node's link number and last reply. It stays.
        self.state = prefix + "state"
        # Sorted set: node -> when its lease ends. A member goes when the node has been cleared.
        self.nodes = prefix + "nodes"
        # Hash: the shard's entries of the directory.
        self.directory = prefix + "directory"
        # Stream: the latest changes to those, one entry a generation. Capped.
        self.changes = prefix + "changes"
        # Hash: lane -> its counts. A field goes when the lane is dropped.
        self.lanes = prefix + "lanes"
        # Sorted set: lane -> when it next needs tending. Tending removes or moves the member.
        self.timers = prefix + "timers"
        # Hash: sender -> its last sequence and its refused ones, until a clean close or the sweep.
        self.senders = prefix + "senders"
        # Sorted set: REST lease -> when it ends. Settling or expiry removes the member.
        self.leases = prefix + "leases"
        # Hashes: xid -> a prepared or operator-settled branch, and the sends of a prepared one.
        self.branches = prefix + "branches"
        self.branch_sends = prefix + "branch-sends"
        # Stream: bundles and large messages, each a blob that is written beside the Lua call and
        # never through it. Its ids are "0-<number>". A blob goes with the last entry that names it.
        self.blobs = prefix + "blobs"
        # Hash: blob -> how many entries name it, where that is more than one.
        self.blob_shares = prefix + "blob-shares"
        # Hash: part -> its record; "<part>-" -> the strips struck from it. Goes when it is empty.
        self.parts = prefix + "parts"
        # Hash: segment -> its record; "<segment>#" -> its parts and loans. Goes before its file.
        self.segments = prefix + "segments"
        # Sorted set: segment -> when to see whether it is still needed. The review removes it.
        self.segment_reviews = prefix + "segment-reviews"
        # Stream: the timeline's latest records, until they are put in a volume. Capped.
        self.timeline = prefix + "timeline"
        self.volumes = prefix + VOLUMES
        self.volume_bytes = prefix + VOLUME_BYTES
        self.loans = prefix + LOANS
        self.damaged = prefix + DAMAGED
        self.keep_spool = prefix + KEEP_SPOOL
        self.crossings = prefix + CROSSINGS

        # In the order that batch.lua names them.
        self.shared = (
            self.state, self.nodes, self.directory, self.changes, self.lanes, self.timers,
            self.senders, self.leases, self.branches, self.branch_sends, self.blobs,
            self.blob_shares, self.parts, self.segments, self.segment_reviews, self.timeline,
        )  # fmt: skip
        self.of_lane = lru_cache(maxsize=4096)(self._of_lane)

    def of_log(self, lane: str, part: str) -> str:
        """Each queue has a log. All topics of a shard share one."""
        return f"{self.prefix}{lanes.log_owner(lane) or 'topics'}:{part}"

    def log(self, lane: str) -> str:
        """Stream: small messages, and the heads of large ones."""
        return self.of_log(lane, "log")

    def shares(self, lane: str) -> str:
        """Hash: entry of the log -> how many tickets name it, and its blobs. See log.lua."""
        return self.of_log(lane, "shares")

    def of_index(self, lane: str, index: str) -> str:
        return f"{self.prefix}{lane}:{index}"

    def holds(self, lane: str) -> str:
        """Sorted set of "strip|holder", all scored 0."""
        return self.of_index(lane, "holds")

    def trash(self, lane: str) -> str:
        """Sorted set of "bin|due|ticket", all scored 0."""
        return self.of_index(lane, "trash")

    def channel(self, node: str) -> str:
        """The sharded pub/sub channel on which a node hears wake-ups and direct messages."""
        return f"{self.prefix}node:{node}"

    def _of_lane(self, lane: str) -> tuple[str, ...]:
        """A lane's keys, in the order that lanes.lua names them. Dropping it deletes them."""
        prefix = self.of_index(lane, "")
        return (
            self.log(lane),
            self.shares(lane),
            prefix + "ready",  # sorted set of strips, all scored 0: their text is their order
            self.holds(lane),
            prefix + "delayed",  # sorted set: ticket -> when it is due
            prefix + "expiring",  # sorted set: waiting ticket -> when it expires
            prefix + "returned",  # sorted set: ticket that re-entered out of turn -> a counter
            prefix + "marks",  # hash: see docs/storage.md
            prefix + "groups",  # hash: message group -> the consumer that owns it
            prefix + "idle",  # sorted set: owned group with no message -> since when
            prefix + "freed",  # sorted set: group that has lately lost its owner -> a counter
            self.trash(lane),
            prefix + "sources",  # hash: topic -> the last sequence that it fed the lane, its name
            prefix + "shelves",  # sorted set of the items that list its parts, all scored 0
        )


HOME = Keys("0")  # of the first shard, which is the only one of a single Redis
