"""Why a destination is stuck, in one plain sentence."""

from dataclasses import dataclass

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model.clock import now_ms
from messaging.model.entries import ConsumerEntry
from messaging.model.stored import State, Stored
from messaging.operations import backlogs
from messaging.operations.callers import Caller
from messaging.operations.observe import figures, search, storage
from messaging.operations.observe.figures import Figures
from messaging.operations.wording import counted, duration, size
from registry import impact
from waypost.selectors import compile_selector

_STALLED_MS = 2000  # a ready message that has waited so long is not just passing through
_LONG_HOLD_MS = 30_000
_LOOKED_AT = 20


@dataclass(frozen=True)
class Diagnosis:
    code: str
    sentence: str


def diagnose(caller: Caller, found: Figures) -> Diagnosis | None:
    """None if messages flow, or none is waiting."""
    settings = found.backlog.definition
    if found.is_away:
        return Diagnosis(
            "shard_away",
            "Its shard of the store is away, so it takes and delivers nothing, and its figures are "
            "unknown. The Health page has the details.",
        )
    if found.backlog.is_set_aside:
        return Diagnosis(
            "set_aside",
            "It was set aside when its subscription was opened with another topic or selector. "
            "Nothing consumes it: move its messages to a queue, or delete it.",
        )
    if settings.paused:
        what = f"Its topic {settings.name}" if found.backlog.subscription else "It"
        return Diagnosis(
            "paused", f"{what} is paused: sends are accepted, and nothing is delivered."
        )
    if not found.backlog.subscription and (
        missing := impact.missing_targets(caller.catalog, settings)
    ):
        return Diagnosis(
            "no_target", f"It forwards to {missing[0]}, which does not exist, so sends fail."
        )
    if found.backlog.kind == "topic":
        return _of_subscriptions(caller, found)
    hindrance = _hindrance(found) if found.ready or found.held else None
    if limit := _limit_reached(found):
        outcome = {"wait": "senders wait", "fail": "sends fail"}.get(
            settings.when_full, "each send drops the oldest message"
        )
        cause = f": {hindrance.sentence[0].lower()}{hindrance.sentence[1:]}" if hindrance else "."
        return Diagnosis("full", f"It is full at {limit}, so {outcome}{cause}")
    return hindrance


def _limit_reached(found: Figures) -> str:
    settings = found.backlog.definition
    if 0 < settings.max_depth <= found.depth:
        return counted(settings.max_depth)
    if found.depth and 0 < settings.max_bytes < found.bytes + found.bytes // found.depth:
        return size(settings.max_bytes)  # Another message like these would not fit.
    return ""


def _of_subscriptions(caller: Caller, topic: Figures) -> Diagnosis | None:
    if not topic.depth:
        return None
    each = figures.measure(backlogs.subscriptions(caller, topic.backlog.definition))
    live = [found for found in each if not found.backlog.is_set_aside]
    deepest = sorted(live, key=lambda found: -found.depth)[:3]
    for found in figures.read([found.backlog for found in deepest]):
        if stuck := diagnose(caller, found):
            cause = stuck.sentence[0].lower() + stuck.sentence[1:]
            return Diagnosis(stuck.code, f"In subscription {found.backlog.name}, {cause}")
    return None


def _hindrance(found: Figures) -> Diagnosis | None:
    lane = found.backlog.lane

    async def consumers_of(admin: Admin) -> list[ConsumerEntry]:
        standing_by = admin.inspector.standing_by(lane)
        return [each for each in admin.inspector.consumers(lane) if each.id not in standing_by]

    consumers = runtime.run(consumers_of)
    waiting = f"{counted(found.ready)} {'is' if found.ready == 1 else 'are'} waiting"
    resume_ms = [consumer.backing_off_until_ms - now_ms() for consumer in consumers]
    if resume_ms and min(resume_ms) > 0:
        return Diagnosis(
            "backing_off",
            f"Delivery is backing off after a failure, and resumes in {duration(min(resume_ms))}.",
        )
    if found.ready and not consumers:
        return Diagnosis("no_consumer", f"No consumer is connected, and {waiting}.")
    if found.ready and found.spooled_bytes and not found.held and storage.spool_trouble():
        return Diagnosis(
            "spool_failed", f"The spool cannot be used, and {waiting}. The Health page says why."
        )
    if found.ready and consumers and _none_is_selected(lane, consumers):
        which = f"the first {_LOOKED_AT} of the " if found.ready > _LOOKED_AT else "the "
        texts = " or ".join(f"“{text}”" for text in sorted({c.selector for c in consumers})[:3])
        return Diagnosis(
            "no_selector_matches",
            f"No selector matches {which}{counted(found.ready, 'waiting message')}: "
            f"consumers ask only for {texts}.",
        )
    is_stalled = found.age_ms > _STALLED_MS and not found.out_rate
    if held := found.held and _first(lane, "held"):
        longest = min(held, key=lambda stored: stored.held_since_ms)
        held_ms = now_ms() - longest.held_since_ms
        who = holders([longest])[longest.ticket]
        if is_stalled:
            return Diagnosis(
                "prefetch_full",
                f"Prefetch is full: {counted(found.held)} in flight, unacknowledged for up to "
                f"{duration(held_ms)} by {who}, while {found.ready:,} more wait.",
            )
        if held_ms > _LONG_HOLD_MS:
            return Diagnosis(
                "held", f"A message has been held for {duration(held_ms)} by {who}, unacknowledged."
            )
    elif is_stalled and consumers:
        return Diagnosis(
            "not_receiving",
            f"Consumers are connected but ask for nothing, and {waiting}: their connections may "
            "be stopped, or they pull on demand.",
        )
    return None


def _first(lane: str, state: State) -> list[Stored]:
    return search.read(lane, search.listing(lane, state, "", _LOOKED_AT).tickets)


def _none_is_selected(lane: str, consumers: list[ConsumerEntry]) -> bool:
    selectors = [compile_selector(each.selector, coerce=each.coerce) for each in consumers]
    if not all(selectors):
        return False
    front = _first(lane, "ready")
    return bool(front) and not any(s and s(each.for_selectors) for s in selectors for each in front)


def holders(held: list[Stored]) -> dict[str, str]:
    """Who holds each message, in words, by its ticket."""

    async def describe(admin: Admin) -> dict[str, str]:
        found = {}
        for stored in held:
            who = stored.held_by
            if consumer := admin.inspector.consumer(who):
                connection = admin.inspector.connection(consumer.connection)
                who = f"{connection.user} at {connection.peer}" if connection else ""
            else:
                who = {"lease": "a REST lease", "xa": "a prepared transaction"}.get(
                    who.partition("-")[0], ""
                )
            found[stored.ticket] = who or "a consumer that has closed"
        return found

    return runtime.run(describe) if held else {}
