"""The broker as a whole: connections, subscriptions, nodes, storage and XA branches."""

from collections import defaultdict
from dataclasses import dataclass

from django.contrib.auth.models import User

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model.branches import BranchRecord, key_of
from messaging.model.entries import ConnectionEntry, ConsumerEntry
from messaging.model.storage import StorageHealth
from messaging.models import Reading
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.observe import storage as rooms
from messaging.operations.observe.figures import BROKER
from messaging.operations.wording import counted
from registry import audit
from waypost.errors import ConnectionLost, JMSSecurity, NameNotFound, WaypostError


@dataclass(frozen=True)
class Consumer:
    entry: ConsumerEntry
    connection: ConnectionEntry
    backlog: Backlog | None  # None for a temporary destination
    standby: bool


def _consumers(admin: Admin, lanes: list[str]) -> list[Consumer]:
    found = []
    for lane in lanes:
        governing, entries = admin.inspector.governing(lane), admin.inspector.consumers(lane)
        backlog = None
        if governing and not admin.inspector.is_temporary(lane):
            backlog = Backlog(governing, admin.inspector.subscription(lane))
        standing_by = admin.inspector.standing_by(lane)
        for entry in entries:
            if connection := admin.inspector.connection(entry.connection):
                found.append(Consumer(entry, connection, backlog, entry.id in standing_by))
    return found


def consumers(backlog: Backlog) -> list[Consumer]:
    async def read(admin: Admin) -> list[Consumer]:
        await admin.sync()
        if backlog.kind != "topic":
            return _consumers(admin, [backlog.lane])
        return _consumers(admin, [e.id for e in admin.inspector.subscriptions(backlog.definition)])

    return runtime.run(read)


def connections(caller: Caller) -> list[tuple[ConnectionEntry, list[Consumer]]]:
    """Those that the caller may see, oldest first."""

    async def read(admin: Admin) -> tuple[list[ConnectionEntry], list[Consumer]]:
        await admin.list_sessions()
        await admin.sync()
        return admin.inspector.connections(), _consumers(admin, admin.inspector.consumed_lanes())

    entries, reading = runtime.run(read)
    by_connection = defaultdict(list)
    for consumer in reading:
        if not consumer.backlog or consumer.backlog.is_visible(caller):
            by_connection[consumer.connection.id].append(consumer)
    return [
        (entry, by_connection[entry.id])
        for entry in sorted(entries, key=lambda entry: (entry.since_ms, entry.id))
        if caller.catalog.sees_connection(caller.principal, entry.user_id, entry.team_id)
        if not caller.team or caller.team.id == entry.team_id
    ]


def connection(caller: Caller, connection_id: str) -> ConnectionEntry:
    for entry, _ in connections(caller.unfocused):
        if entry.id == connection_id:
            return entry
    raise NameNotFound("That connection has ended already.")


def close_connection(caller: Caller, connection_id: str) -> None:
    """End a connection with all its consumers. What they held returns, flagged as redelivered."""
    caller.require_operator()
    entry = connection(caller, connection_id)

    async def close(admin: Admin) -> None:
        admin.repair.disconnect(entry.id)

    runtime.run(close)
    user = audit.uid_of(User(pk=entry.user_id)) if entry.user_id else ""
    audit.record(
        caller.principal,
        "close connection",
        kind="user",
        name=entry.user,
        uid=user,
        peer=entry.peer,
    )


@dataclass(frozen=True)
class NodeState:
    id: str
    name: str
    since_ms: int
    addresses: dict[str, str]
    connections: int


@dataclass(frozen=True)
class Health:
    storage: StorageHealth
    nodes: list[NodeState]
    holders: list[rooms.Holder]
    damaged: list[rooms.Damage]
    sampled_ms: int  # when Celery last measured the destinations; 0 if it never has


def health(caller: Caller) -> Health:
    if not caller.sees_everything:
        raise JMSSecurity("The broker's health is shown to those with a right on every name.")

    sampled = Reading.objects.filter(key=BROKER).values_list("at_ms", flat=True).first()

    async def read(admin: Admin) -> Health:
        await admin.list_sessions()
        await admin.sync()
        served = [entry.node for entry in admin.inspector.connections()]
        nodes = [
            NodeState(n.id, n.name, n.since_ms, n.addresses, served.count(n.id))
            for n in admin.inspector.nodes()
        ]
        storage = await admin.inspector.storage(afresh=True)
        holders, damaged = await rooms.holders(admin), await rooms.damage(admin, storage)
        return Health(storage, nodes, holders, damaged, sampled or 0)

    return runtime.run(read)


def require_storage() -> None:
    """Fail at once during an outage, where the engine would wait for its end."""
    if runtime.is_running() and not runtime.current().admin.inspector.store_is_up:
        raise ConnectionLost("Redis does not answer. Nothing is sent or delivered until it does.")


def cautions() -> list[str]:
    """What every page should say about storage."""

    async def read(admin: Admin) -> list[str]:
        storage = await admin.inspector.storage(afresh=False)
        found = [storage.refusal] if storage.refusal else []
        if away := sum(bool(shard.trouble) for shard in storage.shards):
            found.append(
                f"Of the store's {len(storage.shards)} shards, {away} "
                f"{'is' if away == 1 else 'are'} away. The destinations there wait, and all others "
                "go on. The Health page has the details."
            )
        if storage.spool and storage.spool.trouble:
            found.append(
                "The spool cannot be used, so the messages in it wait and backlogs stay in memory. "
                "The Health page says why."
            )
        if storage.spool and (count := len(storage.spool.damaged)):
            found.append(
                f"The spool has {counted(count, 'damaged segment')}, so some messages cannot be "
                "delivered. The Health page names them."
            )
        if storage.weaknesses:
            found.append(
                "Confirmed messages can be lost: this broker runs with weaker durability. "
                f"In Redis, {'; '.join(storage.weaknesses)}."
            )
        return found

    try:
        require_storage()
        return runtime.run(read)
    except WaypostError as error:
        return [str(error)]


@dataclass(frozen=True)
class Branch:
    xid: str  # format id, global id and qualifier, the last two in hex
    state: str  # "prepared", or as an operator settled it: "committed" or "rolled_back"
    user: str
    prepared_ms: int
    sends: dict[str, int]  # how many messages go to each destination
    receipts: int


def _records(caller: Caller) -> dict[str, BranchRecord]:
    caller.require_operator()
    return {key_of(each.xid): each for each in runtime.run(lambda admin: admin.branches.records())}


def branches(caller: Caller) -> list[Branch]:
    """The XA branches in doubt, and those that an operator has settled, oldest first."""
    return [
        Branch(
            xid, r.state, r.owner.name, r.prepared_ms, r.sends, sum(map(len, r.receipts.values()))
        )
        for xid, r in _records(caller).items()
    ]


def settle_branch(caller: Caller, xid: str, *, commit: bool) -> None:
    """Decide a branch in the transaction manager's place (XA-8)."""
    record = _records(caller).get(xid)
    if record is None or record.state != "prepared":
        raise NameNotFound(f"No branch in doubt has the xid {xid}.")
    runtime.run(lambda admin: admin.branches.settle(record.xid, commit=commit))
    action = "commit branch" if commit else "roll back branch"
    audit.record(caller.principal, action, kind="xid", name=xid, owner=record.owner.name)
