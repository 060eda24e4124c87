"""Every Redis key, with its type and what deletes it. docs/storage.md explains the layout.

All keys carry one shard's hash tag, and each script call declares the ones it may touch.
"""

from functools import lru_cache

from messaging.model import lanes

FORMAT = 1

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

# The log of all topics, as `log`, `large` and `shares` describe it. It also keeps the large bodies
# that several queues share.
TOPICS_LOG, TOPICS_LARGE, TOPICS_SHARES = (
    f"{_PREFIX}topics:{part}" for part in ("log", "large", "shares")
)

# In the order that batch.lua names them.
SHARED = (
    STATE, NODES, DIRECTORY, CHANGES, LANES, TIMERS, SENDERS, LEASES, BRANCHES, BRANCH_SENDS,
    TOPICS_LOG, TOPICS_LARGE, TOPICS_SHARES,
)  # fmt: skip


def log(lane: str) -> str:
    """Stream: messages, with the body cut short if it is large. All topics share one."""
    return f"{_PREFIX}{lane}:log" if lanes.is_queue(lane) else TOPICS_LOG


def large(lane: str) -> str:
    """Stream: the whole of each large message, under its id in the log."""
    return f"{_PREFIX}{lane}:large" if lanes.is_queue(lane) else TOPICS_LARGE


def shares(lane: str) -> str:
    """Hash: entry of the log -> how many tickets name it, where that is more than one."""
    return f"{_PREFIX}{lane}:shares" if lanes.is_queue(lane) else TOPICS_SHARES


def ready(lane: str) -> str:
    """Sorted set of tickets, all scored 0, so that their text is their order."""
    return f"{_PREFIX}{lane}:ready"


def held(lane: str) -> str:
    """Hash: ticket -> holder."""
    return f"{_PREFIX}{lane}:held"


def trash(lane: str) -> str:
    """Sorted set of "bin|due|ticket", all scored 0."""
    return f"{_PREFIX}{lane}:trash"


@lru_cache(maxsize=4096)
def of_lane(lane: str) -> tuple[str, ...]:
    """A lane's keys, in the order that includes/lanes.lua names them. Dropping it deletes them."""
    prefix = f"{_PREFIX}{lane}:"
    return (
        log(lane),
        large(lane),
        shares(lane),
        ready(lane),
        held(lane),
        prefix + "delayed",  # sorted set: ticket -> when it is due
        prefix + "expiring",  # sorted set: waiting ticket -> when it expires
        prefix + "returned",  # sorted set: ready ticket that re-entered out of turn -> a counter
        prefix + "marks",  # hash: see docs/storage.md
        prefix + "groups",  # hash: message group -> the consumer that owns it
        trash(lane),
        prefix + "members",  # sorted set of a group followed by one of its tickets, all scored 0
        prefix + "idle",  # sorted set: owned group with no message -> since when
        prefix + "sources",  # hash: topic -> the last sequence that it fed the lane, and its name
    )


def duplicates(uid: str) -> str:
    """Sorted set: a destination's latest duplicate ids (EXT-10). Goes with the destination."""
    return f"{_PREFIX}d{uid}:duplicates"


def channel(node: str) -> str:
    """The pub/sub channel on which a node hears wake-ups and direct messages."""
    return f"{_PREFIX}node:{node}"
