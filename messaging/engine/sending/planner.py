"""Turns a send into a plan. Every send passes through here, whoever makes it."""

import logging
import secrets
from collections.abc import Callable, Collection, Iterator, Sequence

import msgspec

from messaging.engine.routing.router import KEPT_ROUTES, Router
from messaging.engine.routing.routes import Placement, Route, Target, addressed_to
from messaging.engine.sending import admission
from messaging.engine.sending.admission import admit, pack
from messaging.engine.sending.plans import Plan, Run
from messaging.model import lanes, reserved, scheduling, tickets
from messaging.model.clock import Clock
from messaging.model.counts import INDEX_BYTES
from messaging.model.errors import IsRequest
from messaging.model.send import Send
from messaging.model.tickets import HISTORY_RANK, LARGE_BYTES, RANKS, suffix
from messaging.model.timeline import Note, Tags, tags_of
from messaging.store import entries, ops
from registry.definitions import Principal
from waypost.envelope import DUPLICATE_ID, Envelope
from waypost.errors import (
    IllegalState,
    MessageFormat,
    ResourceAllocation,
    UnsupportedOperation,
    WaypostError,
)
from waypost.model.destinations import Destination, Name

logger = logging.getLogger(__name__)

_PREVIEW_BYTES = 512
_OFFER_BYTES = 16  # trying a selector takes about as long as storing so many
_REPLAY_RANKS = HISTORY_RANK * len(RANKS)


class Planner:
    """Plans the sends of one user.

    `origins` identify the sender, so that no-local subscriptions can skip its messages. `verbatim`
    keeps JMSXUserID and the broker's properties, for moves and imports. `forced` also passes
    limits, for what the broker must be able to finish. `on_name` hears of the bound names in use.
    `note` tells the timeline who is sending.
    """

    def __init__(
        self,
        router: Router,
        principal: Principal,
        origins: Collection[str],
        on_name: Callable[[str], None],
        note: Note,
        clock: Clock,
        *,
        verbatim: bool,
        forced: bool,
    ) -> None:
        self.forced = forced
        self._router = router
        self._principal = principal
        self._user = None if verbatim or forced else principal.name
        self._by_amqp = note.protocol.startswith("amqp")
        self._origins = origins
        self._on_name = on_name
        self._note = note
        self._clock = clock
        self._is_sharded = router.layout.count > 1
        self._routes: dict[Destination | str, Route] = {}  # by address or uid
        self._routes_version = router.version

    def plan(self, send: Send) -> Plan:
        """The plan holds for as long as the router's version does. It may be a refusal."""
        note = send.note or self._note
        if send.envelopes and (send.receipts or send.removal) and not note.act:
            note = msgspec.structs.replace(note, commit=secrets.token_urlsafe(9))
        plan = Plan(self._router.version, [], note)
        if self._routes_version != plan.routes_version:
            self._routes_version, self._routes = plan.routes_version, {}
        try:
            if send.refusal is None:
                self._place_all(plan, send)
                self._add_up(plan, send)
        except WaypostError as error:
            plan = Plan(plan.routes_version, [], note, error, work=plan.work)
        except Exception:
            logger.exception("Planning a send failed")
            refusal = MessageFormat("The server could not handle the message.")
            plan = Plan(plan.routes_version, [], note, refusal, work=plan.work)
        if self._is_sharded:
            plan.shards = self._shards(plan, send)
            plan.plain = plan.plain if len(plan.shards) == 1 else None
        return plan

    def _shards(self, plan: Plan, send: Send) -> tuple[int, ...]:
        """A branch's record decides, and so do messages that wait: neither can be reserved.

        So does a job's target, which therefore has the outcome of each of the job's stamps.
        """
        layout, removed = self._router.layout, send.removal.receipts if send.removal else ()
        touched = [layout.shard_of_uid(send.to_uid)] if send.to_uid and send.stamp else []
        if plan.refusal or send.refusal:
            return tuple(touched)
        if plan.plain and not touched:
            return (plan.plain.shard,)
        touched += [send.branch.shard] if send.branch else []
        touched += (layout.shard_of(receipt.lane) for receipt in removed)
        touched += (run.placement.shard for run in plan.runs)
        touched += sorted(map(layout.shard_of, {d.lane for d in send.receipts if d.holder}))
        touched += (layout.shard_of_uid(uid) for uid, _ in plan.checks or ())
        return (touched[0], *sorted(set(touched) - {touched[0]})) if touched else ()

    def _route(self, address: Destination, send: Send) -> Route:
        router, by = self._router, self._principal
        if into := send.into or (send.is_routed and router.own_copy(address)):
            return router.route_into(into, address, by)
        if send.may_ask and not send.to_uid and reserved.is_request(address):
            raise IsRequest(f"{address} takes only requests to the broker.")
        if len(self._routes) >= KEPT_ROUTES:
            self._routes.clear()
        route = router.route_to(send.to_uid, by) if send.to_uid else router.route(address, by)
        self._routes[send.to_uid or address] = route
        if isinstance(address, Name):
            self._on_name(address.name)
        return route

    def _place_all(self, plan: Plan, send: Send) -> None:
        envelopes, runs, user = send.envelopes, plan.runs, self._user
        if (len(envelopes) > 1 or send.receipts) and not self.forced:
            admission.check_transaction(len(envelopes) + len(send.receipts), 0)
        address = placed_in = None
        # The runs that the last message went into, for the placements `placed_in`. Each shard has
        # its own, and those of the other shards wait aside.
        open_runs: list[Run] = []
        aside: dict[int, tuple[Sequence[Placement] | None, list[Run]]] = {}
        shard, ranks = 0, _REPLAY_RANKS if send.is_replay else RANKS
        copies = offers = 0
        once = send.once and iter(send.once[1])
        for envelope in envelopes:
            admit(envelope, user, self._by_amqp)
            if envelope.destination != address:
                address = envelope.destination
                placed_in, aside = None, {}  # A run has one address.
                is_plain = not (send.into or send.is_routed)
                known = self._routes.get(send.to_uid or address) if is_plain else None
                route = known or self._route(address, send)
                plan.volatile = plan.volatile or route.volatile
                plan.addressed[address] = route.addressed
            identified = envelopes[0] if send.one_id else envelope
            if envelope.properties and send.may_ask and scheduling.repeats(envelope):
                envelope, placements = self._as_job(envelope, route), route.schedules
            else:
                placements = route.fixed or route.place(envelope, self._origins)
            if route.offers > 1 or send.is_transfer:
                copies += _count_copies(send, envelope, placements)
                offers += route.offers
                plan.work = offers * _OFFER_BYTES
                if not self.forced:
                    admission.check_fan_out(copies, offers)
            tags: str | Tags = envelope.id
            if (
                envelope.properties
                or envelope.correlation_id
                or envelope.cause
                or envelope.reply_to
            ):
                tags = tags_of(envelope, route.traced_by)
            checks = None
            if send.once and once:
                checks = _add_own_check(plan, placements, (send.once[0], next(once)))
            elif DUPLICATE_ID in identified.properties and not send.is_transfer:
                checks = _add_checks(plan, route, identified, once=send.one_id)
            for sharers in (placements,) if len(placements) == 1 else _sharing(placements):
                if (first := sharers[0]).shard != shard:
                    aside[shard], shard = (placed_in, open_runs), first.shard
                    placed_in, open_runs = aside.get(shard, (None, []))
                destination = first.destination
                placed = envelope if destination == address else addressed_to(envelope, destination)
                size = len(payload := pack(placed))
                is_large = size > LARGE_BYTES or send.shared_body is not None
                if (
                    is_large
                    or checks
                    or not (sharers is placed_in or sharers == placed_in)
                    or open_runs[0].due_ms != envelope.deliver_ms
                ):
                    runs += (open_runs := _begin_runs(sharers, envelope, checks))
                    placed_in = None if is_large or checks else sharers
                if is_large:
                    payload, size = self._make_large(open_runs, placed, payload, send)
                open_runs[0].payloads.append(payload)
                open_runs[0].messages.append(tags)
                open_runs[0].ranks.append(ranks[envelope.priority])
                for run in open_runs:
                    run.suffixes.append(suffix(envelope, size, run.placement.value_property))
                    run.size += size

    def _as_job(self, envelope: Envelope, route: Route) -> Envelope:
        if any(placement.temporary for placement in route.schedules):
            raise UnsupportedOperation("A message to a temporary destination cannot repeat.")
        return scheduling.as_job(envelope, self._principal, self._clock.now_ms())

    def _make_large(
        self, runs: list[Run], envelope: Envelope, payload: bytes, send: Send
    ) -> tuple[bytes, int]:
        """Give runs the whole of their one message. Returns its head, and its size."""
        size = len(payload)
        if send.shared_body:
            size = max(size + send.shared_body.bytes_left_out, LARGE_BYTES + 1)
            runs[0].patch = entries.BODY_ONLY
        else:
            for run in runs:
                run.body = payload
        if not self.forced:
            admission.check_size(envelope, size)
        return _head(envelope), size

    def _add_up(self, plan: Plan, send: Send) -> None:
        """Work out what the runs ask of the broker, its lanes and the owners of temporaries."""
        for run in plan.runs:
            placement = run.placement
            if not placement.lanes:
                continue
            size, copies = run.size, len(run.ranks) * len(placement.lanes)
            plan.size += 0 if run.follows else size
            plan.copies += copies
            for target in placement.limited:
                self._add_to_limit(plan, send, target, run)
            if placement.temporary:
                costs, owner = plan.temporaries or {}, placement.temporary.connection
                costs[owner] = costs.get(owner, 0) + size + copies * INDEX_BYTES
                plan.temporaries = costs
        plan.work += plan.copies * INDEX_BYTES
        if len(plan.runs) == 1 and len(run.ranks) == len(send.envelopes) and not (
            run.body or run.patch or run.due_ms or plan.checks
            or placement.limited or placement.value_property or placement.direct
            or send.receipts or send.removal or send.branch or send.is_trial
        ):  # fmt: skip
            plan.plain = placement

    def _add_to_limit(self, plan: Plan, send: Send, target: Target, run: Run) -> None:
        """Add a run to what the send needs room for in a lane (EXT-12)."""
        lane, settings = target.lane, target.settings
        drops = settings.when_full == "drop_oldest"
        if send.is_transfer and not lanes.is_history(lane):
            drops = False
        if self.forced and not drops:
            return
        plan.limits = plan.limits or {}
        if lane not in plan.limits:
            limit = ops.Limit(lane, settings.max_depth, settings.max_bytes, drops, target.source)
            plan.limits[lane] = limit, settings
        limit = plan.limits[lane][0]
        limit.messages += len(run.ranks)
        limit.bytes += run.size
        # Where the oldest make way, each message must fit. Elsewhere they all must, together.
        messages, size = limit.messages, limit.bytes
        if drops:
            messages, size = 1, run.size if len(run.ranks) == 1 else max(map(len, run.payloads))
        if not self.forced and (0 < limit.max_depth < messages or 0 < limit.max_bytes < size):
            raise ResourceAllocation(
                f'This send alone is more than {settings.kind} "{settings.name}" may hold.'
            )


def _sharing(placements: Sequence[Placement]) -> Iterator[list[Placement]]:
    """Those that can do with the same bytes, a stored one first.

    Direct subscribers cannot, nor can another shard.
    """
    by_shard: dict[int, list[Placement]] = {}
    for placement in sorted(placements, key=lambda placement: not placement.lanes):
        if not placement.direct:
            by_shard.setdefault(placement.shard, []).append(placement)
    yield from by_shard.values()
    yield from ([placement] for placement in placements if placement.direct)


def _begin_runs(
    sharers: Sequence[Placement], opening: Envelope, checks: dict[str, int] | None
) -> list[Run]:
    first = sharers[0]
    payloads: list[bytes] = []
    ranks: list[str] = []
    messages: list[str | Tags] = []
    address, due_ms, runs = opening.destination, opening.deliver_ms, []
    for placement in sharers:
        check = checks.get(placement.addressed_uid, 0) if checks else 0
        runs.append(Run(placement, payloads, ranks, [], address, messages, due_ms, check))
    # Where messages are dropped or replaced one by one, a survivor would keep its bundle.
    if len(runs) == 1:
        runs[0].is_bundled = not (first.limited or first.value_property)
        return runs
    is_bundled = not any(placement.limited or placement.value_property for placement in sharers)
    for run in runs:
        run.follows, run.is_bundled = run is not runs[0], is_bundled
        if run.placement.destination != first.destination:
            run.patch = entries.readdressing(run.placement.destination)
        elif sharers[1].lanes:
            run.patch = entries.SAME
    return runs


def _count_copies(send: Send, envelope: Envelope, placements: Sequence[Placement]) -> int:
    copies = sum(len(placement.lanes) for placement in placements)
    if send.is_transfer and not copies:
        # An ordinary send that nothing takes succeeds. This would be the message's end.
        raise IllegalState(
            f"Nothing at {envelope.destination} would keep one of these messages: it has no "
            "subscription or route that selects it, so it was not sent there."
        )
    return copies


def _add_checks(plan: Plan, route: Route, identified: Envelope, *, once: bool) -> dict[str, int]:
    """Have each addressed destination check a duplicate id. Gives the checks' numbers by uid."""
    digest = tickets.digest(str(identified.properties[DUPLICATE_ID]))
    checks = plan.checks = plan.checks or []
    numbers = {}
    # A composite may name one destination twice, by its present name and a former one.
    for check in dict.fromkeys((uid, digest) for uid, _ in route.members if uid):
        if once and check in checks:
            numbers[check[0]] = checks.index(check) + 1
        else:
            checks.append(check)
            numbers[check[0]] = len(checks)
    return numbers


def _add_own_check(
    plan: Plan, placements: Sequence[Placement], check: tuple[str, str]
) -> dict[str, int]:
    """Like `_add_checks`, where the sender keeps its own list of what has been stored."""
    plan.checks = plan.checks or []
    plan.checks.append(check)
    return {placement.addressed_uid: len(plan.checks) for placement in placements}


def _head(envelope: Envelope) -> bytes:
    """A large message with only the start of its body, for selectors and listings."""
    preview = envelope.body and envelope.body[:_PREVIEW_BYTES]
    return pack(msgspec.structs.replace(envelope, body=preview, amqp=None))
