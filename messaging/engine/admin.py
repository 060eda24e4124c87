"""The one door for operations: what is done to the broker from outside a client's session.

Those who come this way check an operator's rights themselves. The engine checks only the rights
that a client would need too, such as to send.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from messaging.engine.cluster.traffic import Traffic
from messaging.engine.delivery.leases import Leases
from messaging.engine.operating.bridging import Bridging
from messaging.engine.operating.calls import Calls
from messaging.engine.operating.deletions import Deletions, check_deletion
from messaging.engine.operating.inspector import Inspector
from messaging.engine.operating.repair import Repair, new_bin
from messaging.engine.operating.timelines import Timelines
from messaging.engine.routing.retirement import Retirements
from messaging.engine.routing.standing import Standing
from messaging.engine.scheduling.jobs import Jobs
from messaging.engine.scheduling.timetable import Timetable
from messaging.engine.sending import admission
from messaging.engine.sending.quotas import Quotas
from messaging.engine.session import Consumer, OnEnd, Session
from messaging.engine.transactions.prepared import Prepared
from messaging.model.entries import SubscriptionEntry
from messaging.model.logins import Hello
from messaging.store.timeline.finding import Place, Snapshot
from registry.definitions import Principal, Right
from waypost.envelope import Envelope

__all__ = [
    "Admin",
    "Consumer",
    "Place",
    "Session",
    "Snapshot",
    "check_deletion",
    "new_bin",
    "pack_import",
]


@dataclass(frozen=True)
class Admin:
    node_id: str
    inspector: Inspector
    repair: Repair
    deletions: Deletions  # of destinations
    retirements: Retirements  # of subscriptions
    standing: Standing
    quotas: Quotas
    branches: Prepared
    leases: Leases
    calls: Calls
    timelines: Timelines
    jobs: Jobs
    timetable: Timetable
    bridging: Bridging
    traffic: Traffic
    # Hear of every change to the directory and the catalog that was made before this call.
    sync: Callable[[], Awaitable[None]]
    # Make every node load this revision of the catalog before it sends or delivers again.
    announce: Callable[[int], Awaitable[None]]
    # Check a right on every topic whose messages a subscription holds.
    require: Callable[[Principal, Right, SubscriptionEntry], Awaitable[None]]
    connect: Callable[[Principal, Hello, OnEnd], Awaitable[Session]]
    list_sessions: Callable[[], Awaitable[None]]  # see `Sessions.list_all`


def pack_import(envelope: Envelope) -> bytes:
    """Encode a message from a file, or raise what a send of it would."""
    admission.admit(envelope, None)
    admission.check_size(envelope, len(packed := admission.pack(envelope)))
    return packed
