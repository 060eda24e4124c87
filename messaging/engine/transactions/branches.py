"""The XA branches in a node's memory. Until one is prepared, it is nowhere else."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from messaging.engine.connection import Connection
from messaging.engine.transactions.buffer import Buffer
from messaging.model import limits
from messaging.model.branches import key_of
from messaging.model.clock import Clock
from messaging.model.delivery import Delivery
from messaging.store import reading
from messaging.store.shard import Shard
from waypost import errors
from waypost.wire.frames import Xid

TIMEOUT_SECONDS = 300.0

# Called with a connection's receipts, which are outstanding again, when their branch rolls back.
OnRollback = Callable[[list[Delivery]], object]


@dataclass
class Branch:
    xid: Xid
    connections: list[Connection]
    started: float
    state: Literal["active", "suspended", "idle", "finishing", "prepared"] = "active"
    associations: int = 1
    shard: Shard | None = None  # that has its record, once it is prepared
    failure: str = ""  # why it can only roll back
    buffer: Buffer = field(default_factory=Buffer)
    receipts: list[tuple[Connection, list[Delivery], OnRollback]] = field(default_factory=list)

    def deliveries(self) -> list[Delivery]:
        return [delivery for _, some, _ in self.receipts for delivery in some]

    def origins(self) -> list[str]:
        return [origin for connection in self.connections for origin in connection.origins]


def unknown() -> errors.XAUnknownBranch:
    return errors.XAUnknownBranch("No transaction branch has this xid.")


def duplicate() -> errors.XADuplicateBranch:
    return errors.XADuplicateBranch("A branch with this xid exists already.")


class Branches:
    """A prepared branch stays here too, so that a rollback can give its clients their messages."""

    def __init__(self, clock: Clock) -> None:
        self.by_key: dict[str, Branch] = {}
        self._clock = clock

    def begin(self, connection: Connection, xid: Xid) -> Branch:
        if key_of(xid) in self.by_key:
            raise duplicate()
        own = [b for b in self.by_key.values() if b.connections[0] is connection]
        if sum(branch.state != "prepared" for branch in own) >= limits.ACTIVE_BRANCHES:
            raise errors.XAError(f"A connection may have {limits.ACTIVE_BRANCHES} open branches.")
        branch = self.by_key[key_of(xid)] = Branch(xid, [connection], self._clock.monotonic())
        return branch

    def find(self, connection: Connection, xid: Xid, states: tuple[str, ...]) -> Branch:
        """A connection sees only the branches that its user started."""
        branch = self.by_key.get(key_of(xid))
        if not branch or branch.connections[0].principal.user_id != connection.principal.user_id:
            raise unknown()
        if branch.state not in states:
            raise errors.XAWrongState(f"The branch is {branch.state}, not {' or '.join(states)}.")
        return branch

    def forget(self, branch: Branch) -> None:
        self.by_key.pop(key_of(branch.xid), None)
        branch.buffer.take()

    def roll_back(self, branch: Branch, cause: str = "") -> errors.XARolledBack:
        """Returns the error that says so."""
        self.forget(branch)
        for connection, deliveries, on_rollback in branch.receipts:
            connection.give_back(deliveries)
            if not connection.closing:
                connection.tell(on_rollback, deliveries)
        return errors.XARolledBack(f"The branch was rolled back: {cause}")

    def abandon(self, connection: Connection) -> None:
        """A connection has ended, and with it its branches that are not prepared (XA-7)."""
        for branch in list(self.by_key.values()):
            if connection in branch.connections and branch.state == "prepared":
                self.forget(branch)
            elif connection in branch.connections and branch.state != "finishing":
                self.roll_back(branch)

    async def time_out(self) -> None:
        """Roll back what was left open for too long, and forget what another node has finished."""
        now = self._clock.monotonic()
        for key, branch in list(self.by_key.items()):
            is_late = now - branch.started >= TIMEOUT_SECONDS
            if shard := branch.shard:
                is_there = shard.is_away or await reading.branch(shard, key)
                if not is_there and self.by_key.get(key) is branch:
                    self.forget(branch)
            elif is_late and branch.state != "finishing" and self.by_key.get(key) is branch:
                self.roll_back(branch)
