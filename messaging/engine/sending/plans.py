"""A plan is a send as the store will take it: checked, routed and encoded."""

from collections.abc import Iterator

import msgspec

from messaging.engine.routing.routes import Placement
from messaging.model.send import Send
from messaging.model.tallies import Addressed
from messaging.model.timeline import Note, Tags
from messaging.store import ops
from registry.definitions import Definition
from waypost.errors import WaypostError
from waypost.model.destinations import Destination


class Run(msgspec.Struct):
    """Messages that follow each other into the same lanes. A large one is a run by itself.

    Where messages reach several logs, the runs of the others follow the first and share its lists
    of payloads, ranks and messages. The bytes are then stored once.
    """

    placement: Placement
    payloads: list[bytes]  # of a large message, only the head
    ranks: list[str]  # the start of each one's ticket
    suffixes: list[str]  # and its end
    address: Destination  # as the sender gave it
    messages: list[str | Tags]  # for the timeline
    due_ms: int = 0
    check: int = 0  # which of the plan's duplicate checks they must pass, counted from 1
    size: int = 0  # of the whole messages together
    body: bytes | None = None  # the whole of a large message
    patch: str = ""  # how its messages differ from the shared bytes: see store/entries.py
    follows: bool = False
    is_bundled: bool = True


class Plan(msgspec.Struct):
    routes_version: int
    runs: list[Run]
    note: Note
    refusal: WaypostError | None = None
    volatile: bool = False  # as for a Route
    size: int = 0  # bytes to store
    copies: int = 0  # index entries: one for each lane that keeps each message
    work: int = 0  # the cost of routing and indexing it, as so many bytes on top of `size`
    checks: list[tuple[str, str]] | None = None  # a destination's uid, and a duplicate id's digest
    limits: dict[str, tuple[ops.Limit, Definition]] | None = None  # by lane
    temporaries: dict[str, int] | None = None  # its cost to each connection's temporaries
    addressed: dict[Destination, Addressed] = {}  # by each address that its messages have
    # Set if the send is one run of small messages and nothing else, so that it can be merged.
    plain: Placement | None = None
    # On a cluster, all that it touches. The first decides its outcome. Empty if any would do.
    shards: tuple[int, ...] = (0,)

    def cost_on(self, shard: int) -> tuple[int, int]:
        """One shard's share of `size` and of `copies`."""
        runs = [run for run in self.runs if run.placement.shard == shard and run.placement.lanes]
        copies = sum(len(run.ranks) * len(run.placement.lanes) for run in runs)
        return sum(run.size for run in runs if not run.follows), copies

    def lanes(self) -> Iterator[str]:
        return (lane for run in self.runs for lane in run.placement.lanes)


class Pending(msgspec.Struct):
    """A send that has been submitted and has no outcome yet."""

    send: Send
    submitted: float
    plan: Plan | None = None
    weight: int = 0  # roughly the memory that it takes in the node
    awaited_elsewhere: bool = False  # see `Connection.sending`
    refusal: WaypostError | None = None  # the node's answer in the present turn
    tried_creating: tuple[str, ...] = ()


def weight_of(send: Send, plan: Plan | None) -> int:
    """Roughly the memory that a send takes in the node."""
    if plan and plan.plain:
        return 1024 + 2 * plan.runs[0].size + 256 * len(send.envelopes)
    total = 512 + (plan.size + plan.work if plan else 0)
    for e in send.envelopes:
        total += 256 + len(e.body or b"") + len(e.id) + len(e.destination.name)
        total += len(e.amqp or b"")
        if e.properties or e.correlation_id or e.type or e.reply_to or e.content_type or e.foreign:
            total += len(repr((e.properties, e.correlation_id, e.type, e.reply_to, e.content_type)))
            total += len(e.foreign or b"")
    return total
