"""When messages go to the spool and come back, and in what portions."""

from dataclasses import dataclass

from messaging.model.limits import MIB
from messaging.model.stored import STEP


@dataclass(frozen=True)
class SpoolPolicy:
    # Spilling starts when messages take this much of Redis, or a quarter of its room if that is
    # less. It goes on until they take half as much.
    start_bytes: int = 256 * MIB
    ahead_bytes: int = 4 * MIB  # that are brought back ahead of a lane's consumers
    loan_ms: int = 1000  # for which what comes back may leave its bytes in the spool
    near_ms: int = 10_000  # a message that falls due or expires so soon is not spilled
    part_messages: int = STEP
    part_bytes: int = MIB
    segment_bytes: int = 8 * MIB
    quiet_ms: int = 60_000  # for which a thinned segment is left alone before it is rewritten
    look_seconds: float = 0.25  # between looks for something to spill or to collect
