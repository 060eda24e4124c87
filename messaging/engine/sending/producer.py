"""An ordered stream of sends."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import islice

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.cluster.traffic import Traffic
from messaging.engine.connection import Connection, sender_prefix
from messaging.engine.routing.addresses import Addresses
from messaging.engine.routing.advisor import Advisor
from messaging.engine.routing.name_uses import NameUses
from messaging.engine.routing.router import Router
from messaging.engine.sending.capacity import Capacities
from messaging.engine.sending.outbox import Outbox, Turn
from messaging.engine.sending.outcomes import error_of, explain, must_wait
from messaging.engine.sending.planner import Planner
from messaging.engine.sending.plans import Pending, Plan, weight_of
from messaging.engine.sending.quotas import Quotas
from messaging.engine.sending.recall import outwait_earlier_selves, recall
from messaging.engine.tasks import Tasks
from messaging.model import limits, reserved
from messaging.model.clock import Clock
from messaging.model.errors import IsRequest, Missing, NoRoom, Outrun
from messaging.model.send import Send
from messaging.model.timeline import Note
from messaging.store.ops import Outcomes
from messaging.store.writer import resolve
from registry.definitions import Principal
from registry.rights import SYSTEM
from waypost import errors
from waypost.envelope import Envelope
from waypost.errors import WaypostError

_TURN_SENDS = 1000
# A pipelining sender gets a part of its window stored at a time, so that it, the node and the
# store all have work at once.
_TURN_BYTES = 192 * 1024
_TURN_WORK = 2 * limits.MIB  # which is some thousands of copies, for one to many subscriptions
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.1  # between tries at a full destination, in seconds
_SPOOL_PAUSE = 0.02  # between tries, while the spool is making room
_SPOOL_PATIENCE = 20.0  # then a send is refused after all
_AWAY_PAUSE = 0.05  # between looks at a shard that is away


class Requests:
    """The way to the part that answers messages to the broker, which itself needs producers."""

    answer: Callable[[Envelope, Principal], Awaitable[None]]


@dataclass(frozen=True)
class Producers:
    """What all the producers of a node use."""

    cluster: Cluster
    addresses: Addresses
    router: Router
    capacities: Capacities
    quotas: Quotas
    name_uses: NameUses
    outbox: Outbox
    traffic: Traffic
    advisor: Advisor
    requests: Requests
    tasks: Tasks
    clock: Clock

    def new(
        self,
        principal: Principal,
        connection: Connection | None = None,
        *,
        origins: Collection[str] = (),
        verbatim: bool = False,
        forced: bool = False,
    ) -> "Producer":
        """`Planner` explains the options."""
        on_name = partial(self.name_uses.note, principal, connection)
        note = connection.note if connection else Note(principal.name)
        planner = Planner(
            self.router, principal, origins, on_name, note, self.clock,
            verbatim=verbatim, forced=forced,
        )  # fmt: skip
        return Producer(self, planner, principal, connection)

    async def send_all(self, sends: list[Send]) -> None:
        """Make sends of the broker's own, in order."""
        producer = self.new(SYSTEM, forced=True)
        for error in filter(None, await asyncio.gather(*map(producer.start, sends))):
            raise error


class Producer:
    """Makes its sends in order: one that has to wait holds up those behind it, and no others."""

    def __init__(
        self,
        shared: Producers,
        planner: Planner,
        principal: Principal,
        connection: Connection | None,
    ) -> None:
        self.sender_prefix = sender_prefix(principal)
        self.origin = connection.origin if connection else ""
        self._shared = shared
        self._planner = planner
        self._principal = principal
        self._connection = connection
        self._queue: deque[Pending] = deque()
        self._turn_sends = _TURN_SENDS
        self._may_merge = True
        self._pause = _FIRST_PAUSE
        self._slowed_since: float | None = None
        self._store = store = shared.cluster.store
        # On a cluster, where it may be given repeats: the last number that each sender had reached.
        may_repeat = connection and connection.hello.may_repeat
        self._recalled: dict[str, int] | None = {} if may_repeat and store.is_sharded else None

    def submit(self, send: Send) -> None:
        if send.stamp and not 0 <= send.stamp[1] < 1 << 53:  # Lua's numbers are doubles.
            raise errors.ProtocolError(f"A send cannot have the number {send.stamp[1]}.")
        queue, pending = self._queue, Pending(send, self._shared.clock.monotonic())
        outbox = self._shared.outbox
        # Planning now overlaps with the store's work on the batch before. So that no client can
        # take the node for long, only so much is planned between batches, and the rest in its turn.
        if outbox.work_ahead < 2 * _TURN_WORK:
            pending.plan = self._planner.plan(send)
            outbox.work_ahead += pending.plan.work
        if self._connection:
            pending.weight = weight_of(send, pending.plan)
            pending.awaited_elsewhere = self._connection.sending(send, pending.weight)
        queue.append(pending)
        if len(queue) == 1:
            self._resume()

    def start(self, send: Send) -> "asyncio.Future[WaypostError | None]":
        """Submit a send, replacing its callback with a future of the error, if any."""
        future = self._store.home.writer.future()
        send.done = lambda _, error: resolve(future, error)
        self.submit(send)
        return future

    async def send(self, send: Send) -> None:
        if error := await self.start(send):
            raise error

    # For the outbox.

    def turn(self, shard: int) -> Turn | None:
        shared = self._shared
        if shared.cluster.catalog_copy.stale:
            shared.cluster.catalog_copy.when_current(self._resume)
            return None
        sends: list[Pending] = []
        version, plain, size, work = shared.router.version, None, 0, 0
        is_sharded = self._store.is_sharded
        shards: tuple[int, ...] = (shard,)
        for pending in islice(self._queue, self._turn_sends):
            plan = pending.plan
            if plan is None or plan.routes_version != version:
                plan = pending.plan = self._planner.plan(pending.send)
            if is_sharded:
                if sends and self._shards_of(pending, shard) != shards:
                    break
                if not sends and (shards := self._shards_of(pending, shard))[:1] != (shard,):
                    self._resume()
                    return None
                plan = pending.plan or plan  # A repeat has just got another.
            refusal = plan.refusal
            if isinstance(refusal, IsRequest) or (
                isinstance(refusal, Missing) and str(refusal) not in pending.tried_creating
            ):
                if sends:
                    break
                shared.tasks.spawn(self._prepare(pending, refusal))
                return None
            pending.refusal = pending.send.refusal or refusal or self._admit(plan, pending.send)
            if isinstance(pending.refusal, Outrun) and self._may_wait_for_spool(pending):
                if sends:
                    break
                shared.clock.call_later(_SPOOL_PAUSE, self._resume)
                return None
            if pending.refusal or not self._may_merge:
                plain = None
            elif not sends:
                plain = plan.plain
            elif plain is not plan.plain and plain != plan.plain:
                plain = None  # Stopping here instead would give each destination a batch.
            sends.append(pending)
            size, work = size + plan.size, work + plan.work
            if size > _TURN_BYTES or work > _TURN_WORK:
                break
        self._may_merge = True
        if plain:
            self._turn_sends = _TURN_SENDS
        if is_sharded and self._connection:
            self._connection.stamped_shards.add(shard)
        return Turn(sends, size + work, plain, shards)

    def try_again(self, *, may_merge: bool) -> None:
        self._may_merge = may_merge
        self._resume()

    def confirm(self, count: int) -> None:
        """Answer the first sends, which were merged and stored, and go on with the rest."""
        queue = self._queue
        finished = [queue.popleft() for _ in range(count)] if count > 1 else (queue.popleft(),)
        if queue:
            self._resume()
        for pending in finished:
            pending.send.followed = pending is not finished[-1]
            self._answer(pending, None, True)

    def finish(self, outcomes: Outcomes) -> None:
        """Like `confirm`, for sends that have an outcome each."""
        queue, last, count = self._queue, outcomes[-1], len(outcomes)
        has_to_wait = must_wait(last)
        finished = [queue.popleft() for _ in range(count - has_to_wait)]
        if not has_to_wait:
            self._turn_sends, self._pause = min(2 * self._turn_sends, _TURN_SENDS), _FIRST_PAUSE
            if queue:
                self._resume()
        for following, pending in enumerate(finished, 1):
            outcome, error = outcomes[following - 1], None
            pending.send.followed = following < count and outcomes[following] == "ok"
            if outcome != "ok" and outcome != "repeat" and isinstance(outcome, str):
                error = explain(pending, outcome)
            self._answer(pending, error, not error and outcome != "repeat")
        if has_to_wait and not self._gives_up():
            if last == "busy":
                self._shared.clock.call_later(_FIRST_PAUSE, self._resume)
            else:
                self._wait_for_room(str(last).removeprefix("full "), len(finished))

    def flush_answers(self) -> None:
        if self._connection:
            self._connection.tell(self._connection.on_confirmed)

    def _resume(self) -> None:
        if self._store.is_sharded:
            self._find_shard()
        else:
            self._shared.outbox.enlist(self, 0)

    def _find_shard(self) -> None:
        """Enlist with the shard that decides the first send, once all that it needs are there."""
        shared, first, store = self._shared, self._queue[0], self._store
        if shared.cluster.catalog_copy.stale:
            shared.cluster.catalog_copy.when_current(self._resume)
            return
        if first.plan is None or first.plan.routes_version != shared.router.version:
            first.plan = self._planner.plan(first.send)
        if not (shards := self._shards_of(first, store.home_or_other().number)):
            shared.tasks.spawn(self._recall(first.send), vital=True)
            return
        away = next((store.shards[n] for n in shards if store.shards[n].is_away), None)
        if away is None:
            shared.outbox.enlist(self, shards[0])
        elif away.is_lost and not self._planner.forced and not first.send.refusal:
            first.send.refusal, first.plan = away.absence(), None
            self._find_shard()
        elif not (shared.tasks.is_over or self._gives_up()):
            shared.clock.call_later(_AWAY_PAUSE, self._resume)

    def _shards_of(self, pending: Pending, any_shard: int) -> tuple[int, ...]:
        """Empty if it has to wait for `_recall` first."""
        send, home = pending.send, self._store.home
        if self._connection and self._connection.may_overtake:
            return ()
        if send.stamp and self._recalled is not None:
            if (last := self._recalled.get(send.stamp[0])) is None:
                return ()
            if send.stamp[1] <= last:  # The home shard has its first outcome, and gives that.
                if not send.refusal:
                    send.refusal = error_of(errors.ConnectionLost.code)
                    pending.plan = self._planner.plan(send)
                return (home.number,)
        assert pending.plan is not None
        # Only the home shard can tell that a refusal rests on old routes.
        return pending.plan.shards or (any_shard if home.is_away else home.number,)

    async def _recall(self, send: Send) -> None:
        cluster, connection, recalled = self._shared.cluster, self._connection, self._recalled
        assert connection is not None
        assert recalled is not None
        while any(shard.is_away for shard in self._store.shards):
            if self._gives_up():
                return
            await self._shared.clock.sleep(_AWAY_PAUSE)
        try:
            if connection.may_overtake:
                await outwait_earlier_selves(cluster, connection)
            if send.stamp:
                name = send.stamp[0]
                recalled[name] = await recall(cluster, connection, self.sender_prefix + name)
        except errors.ConnectionLost:
            if not self._gives_up():
                raise
            return
        self._resume()

    def _gives_up(self) -> bool:
        """A client that has gone may be told elsewhere that a send failed, so none may wait."""
        queue = self._queue
        if not (self._connection and self._connection.closing and queue[0].awaited_elsewhere):
            return False
        while queue:
            error = errors.ConnectionLost("The connection ended while a send was waiting.")
            self._answer(queue.popleft(), error, False)
        return True

    def _admit(self, plan: Plan, send: Send) -> NoRoom | None:
        """Take room for a send from its teams, the owner of each temporary, and the broker."""
        if self._planner.forced or not plan.copies:
            return None
        capacities = self._shared.capacities
        try:
            # A team that is full can still retry its dead letters, since a move adds nothing.
            if self._shared.quotas.uses and not (send.removal and send.is_transfer):
                self._shared.quotas.take(plan)
            if plan.temporaries:
                for connection, cost in plan.temporaries.items():
                    owner = self._shared.cluster.directory.connections.get(connection)
                    capacities.take_temporary(owner.user_id if owner else None, cost)
            if len(plan.shards) == 1:
                capacities.by_shard[plan.shards[0]].take(plan.size, plan.copies, plan.lanes)
            else:
                for shard in {run.placement.shard for run in plan.runs if run.placement.lanes}:
                    capacities.by_shard[shard].take(*plan.cost_on(shard), plan.lanes)
        except NoRoom as refusal:
            return refusal
        self._slowed_since = None
        return None

    def _may_wait_for_spool(self, pending: Pending) -> bool:
        now = self._shared.clock.monotonic()
        self._slowed_since = self._slowed_since or now
        # A client that has gone may be told elsewhere that its send failed, so it must.
        is_abandoned = self._connection and self._connection.closing and pending.awaited_elsewhere
        return now - self._slowed_since < _SPOOL_PATIENCE and not is_abandoned

    async def _prepare(self, pending: Pending, need: Missing | IsRequest) -> None:
        try:
            if isinstance(need, Missing):
                pending.tried_creating += (str(need),)
                await self._create(need)
            else:
                await self._take_requests(pending.send)
        except WaypostError as error:
            pending.send.refusal = error
        pending.plan = None
        self._resume()

    async def _create(self, missing: Missing) -> None:
        await self._shared.cluster.sync()
        if not self._shared.cluster.catalog.find(missing.kind, missing.name):
            await self._shared.addresses.create(missing, self._principal)

    async def _take_requests(self, send: Send) -> None:
        """They are answered before the send is confirmed, so a cancelled message stays so."""
        every = send.envelopes
        send.envelopes = [each for each in every if not reserved.is_request(each.destination)]
        for each in every:
            if reserved.is_request(each.destination):
                await self._shared.requests.answer(each, self._principal)

    def _answer(self, pending: Pending, error: WaypostError | None, applied: bool) -> None:
        send, plan = pending.send, pending.plan
        if applied and plan and send.envelopes and not (plan.note.act or send.is_trial):
            sent = self._shared.traffic.of_user[plan.note.user]
            if len(plan.addressed) > 1:
                sent.update(plan.addressed[each.destination] for each in send.envelopes)
            else:
                for only in plan.addressed.values():
                    sent[only] += len(send.envelopes)
            if self._shared.advisor.listeners:
                self._shared.advisor.stored(
                    (run.placement, [run.body] if run.body else run.payloads) for run in plan.runs
                )
        if connection := self._connection:
            connection.sent(send, pending.weight, pending.awaited_elsewhere, applied)
            connection.tell(send.done, send, error)
        else:
            send.done(send, error)

    def _wait_for_room(self, lane: str, progress: int) -> None:
        """The first send has found a lane full. It waits or fails, as that lane says (EXT-12)."""
        queue, clock = self._queue, self._shared.clock
        first = queue[0]
        assert first.plan is not None
        assert first.plan.limits is not None
        _, full = first.plan.limits[lane]
        self._turn_sends = progress + 1
        waited_ms = (clock.monotonic() - first.submitted) * 1000
        if full.when_full != "wait" or waited_ms >= full.full_wait_ms or first.send.is_impatient:
            what = "Queue" if full.kind == "queue" else "A subscription of topic"
            # A transfer stops here, rather than go on with whichever later messages still fit.
            for refused in queue if first.send.is_transfer else [first]:
                refused.send.refusal = NoRoom(f'{what} "{full.name}" is full.')
            self._resume()
        else:
            self._pause = _FIRST_PAUSE if progress else min(2 * self._pause, _LONGEST_PAUSE)
            clock.call_later(self._pause, self._resume)
