"""Every Redis key, with its type and what deletes it. docs/storage.md explains the layout.

All keys carry one shard's hash tag, and each script call declares the ones it may touch.
"""

from functools import lru_cache

from messaging.model import lanes

FORMAT = 2

_PREFIX = "waypost:{0}:"

# Hash: format, identity, counters, and each node's link number and last reply. Never deleted.
STATE = _PREFIX + "state"
# Sorted set: node -> when its lease ends. A member goes when the node has been cleared away.
NODES = _PREFIX + "nodes"
# Hash: the nodes, connections, consumers, subscriptions and temporaries that exist now.
DIRECTORY = _PREFIX + "directory"
# Stream: the latest changes to the directory, one entry a generation. Capped.
CHANGES = _PREFIX + "changes"
# Hash: lane -> its counts. A field goes when the lane is dropped.
LANES = _PREFIX + "lanes"
# Sorted set: lane -> when it next needs tending. Tending removes or moves the member.
TIMERS = _PREFIX + "timers"
# Hash: sender -> its last sequence and its refused ones. A clean close or the sweep deletes fields.
SENDERS = _PREFIX + "senders"
# Sorted set: REST lease -> when it ends. Settling or expiry removes the member.
LEASES = _PREFIX + "leases"
# Hashes: xid -> a prepared or operator-settled branch, and the sends of a prepared one.
BRANCHES = _PREFIX + "branches"
BRANCH_SENDS = _PREFIX + "branch-sends"

# Stream: bundles and large messages, each a blob that is written beside the Lua call and never
# through it. Its ids are "0-<number>". A blob goes with the last entry that names it.
BLOBS = _PREFIX + "blobs"
# Hash: blob -> how many entries name it, where that is more than one.
BLOB_SHARES = _PREFIX + "blob-shares"
# Hash: part -> its record, and "<part>-" -> the strips struck from it. Goes with its last message.
PARTS = _PREFIX + "parts"
# Hash: segment -> its record, and "<segment>#" -> how many parts name it. Goes before its file.
SEGMENTS = _PREFIX + "segments"
# Sorted set: segment -> when to see whether it is still needed. The review removes the member.
SEGMENT_REVIEWS = _PREFIX + "segment-reviews"
# Hash: damaged segment -> what is wrong with it. Goes when it is mended or no longer needed.
DAMAGED = _PREFIX + "damaged"
# String that a backup sets, with an expiry. While it exists no segment is deleted.
KEEP_SPOOL = _PREFIX + "keep-spool"

# In the order that batch.lua names them.
SHARED = (
    STATE, NODES, DIRECTORY, CHANGES, LANES, TIMERS, SENDERS, LEASES, BRANCHES, BRANCH_SENDS,
    BLOBS, BLOB_SHARES, PARTS, SEGMENTS, SEGMENT_REVIEWS,
)  # fmt: skip


def of_log(lane: str, part: str) -> str:
    """Each queue has a log. All topics share one."""
    return f"{_PREFIX}{lane if lanes.is_queue(lane) else 'topics'}:{part}"


def log(lane: str) -> str:
    """Stream: small messages, and the heads of large ones."""
    return of_log(lane, "log")


def shares(lane: str) -> str:
    """Hash: entry of the log -> how many tickets name it, and its blobs. See includes/log.lua."""
    return of_log(lane, "shares")


def of_index(lane: str, index: str) -> str:
    return f"{_PREFIX}{lane}:{index}"


def holds(lane: str) -> str:
    """Sorted set of "strip|holder", all scored 0."""
    return of_index(lane, "holds")


def trash(lane: str) -> str:
    """Sorted set of "bin|due|ticket", all scored 0."""
    return of_index(lane, "trash")


@lru_cache(maxsize=4096)
def of_lane(lane: str) -> tuple[str, ...]:
    """A lane's keys, in the order that includes/lanes.lua names them. Dropping it deletes them."""
    prefix = of_index(lane, "")
    return (
        log(lane),
        shares(lane),
        prefix + "ready",  # sorted set of strips, all scored 0, so that their text is their order
        holds(lane),
        prefix + "delayed",  # sorted set: ticket -> when it is due
        prefix + "expiring",  # sorted set: waiting ticket -> when it expires
        prefix + "returned",  # sorted set: ready ticket that re-entered out of turn -> a counter
        prefix + "marks",  # hash: see docs/storage.md
        prefix + "groups",  # hash: message group -> the consumer that owns it
        prefix + "idle",  # sorted set: owned group with no message -> since when
        prefix + "freed",  # sorted set: group that has lately lost its owner -> a counter
        trash(lane),
        prefix + "sources",  # hash: topic -> the last sequence that it fed the lane, and its name
        prefix + "shelves",  # sorted set of the items that list its parts, all scored 0
    )


def duplicates(uid: str) -> str:
    """Sorted set: a destination's latest duplicate ids (EXT-10). Goes with the destination."""
    return f"{_PREFIX}d{uid}:duplicates"


def channel(node: str) -> str:
    """The pub/sub channel on which a node hears wake-ups and direct messages."""
    return f"{_PREFIX}node:{node}"
