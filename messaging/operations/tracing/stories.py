"""Tells what the timeline has of some messages as steps, as far as the caller may see them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, cast

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from messaging.engine.admin import Admin, Snapshot
from messaging.hosting import runtime
from messaging.model import lanes
from messaging.model.clock import now_ms
from messaging.model.timeline import NOBODY, Note, TimelineLimits
from messaging.operations.callers import Caller
from messaging.operations.tracing import deletions
from messaging.operations.tracing.deletions import Deletion
from messaging.operations.tracing.gathering import Copy, Found, Gathering, Link, Moment, Stay
from messaging.operations.tracing.sites import Site, Sites
from waypost.errors import IllegalArgument
from waypost.model.destinations import Temporary

Word = Literal[
    "sent", "imported", "duplicate", "routed", "unrouted", "copied", "replayed", "delivered",
    "failed", "returned", "acknowledged", "dead", "expired", "moved", "retried", "edited",
    "deleted", "restored", "dropped", "replaced",
]  # fmt: skip
ENDINGS = {
    "acknowledged", "dead", "expired", "moved", "retried", "edited", "deleted", "dropped",
    "replaced",
}  # fmt: skip

_EPOCH = datetime.fromtimestamp(0, UTC)
# The store's events that users know by another word, each with its reason.
_TOLD: dict[str, tuple[Word, str]] = {
    "adopted": ("routed", "From the topic's history."),
    "unseen": ("returned", "It was fetched ahead, and the application never had it."),
    "crashed": ("returned", "Its consumer vanished."),
    "orphaned": ("returned", "It was taken back from its consumer."),
    "excused": ("returned", "The broker had no room for its commit."),
    "displaced": ("dropped", "It was the oldest, and made room for a newer one."),
    "replaced": ("replaced", "A newer message has the same last value."),
    "dropped": ("deleted", "Its queue or subscription has ended."),
    "removed": ("deleted", ""),
}


class Step(msgspec.Struct, kw_only=True):
    event: Word
    at: datetime
    id: Annotated[str, Meta(description="The message's.")]
    destination: Annotated[str, Meta(description="By its present name, such as queue://orders.")]
    subscription: str = ""
    user: str = ""
    peer: str = ""
    protocol: str = ""
    reason: str = ""
    address: Annotated[str, Meta(description="As the sender gave it.")] = ""
    waited_ms: Annotated[float | None, Meta(description="Until this delivery.")] = None
    handled_ms: Annotated[float | None, Meta(description="Since the delivery that it ends.")] = None
    caused_by: Annotated[list[str], Meta(description="Messages that it followed from.")] = []
    keys: Annotated[dict[str, str], Meta(description="What else finds it.")] = {}


@dataclass
class Leg:
    """A message's time in one queue or subscription."""

    site: Site
    sequence: int
    due: datetime | None  # if it was sent with a delay
    steps: list[Step]

    @property
    def is_open(self) -> bool:
        return self.steps[-1].event not in ENDINGS


@dataclass
class Story:
    """Of one message."""

    id: str
    is_match: bool  # or else it is linked to one
    causes: dict[str, Link]
    keys: dict[str, str] = field(default_factory=dict)
    sendings: list[Step] = field(default_factory=list)
    legs: list[Leg] = field(default_factory=list)
    has_hidden: bool = False  # steps that the caller may not see

    @property
    def steps(self) -> list[Step]:
        """Oldest first. Within one batch, a send reaches all its lanes before anything else."""
        sent_at = {step.at for step in self.sendings}
        reached = [leg.steps[0] for leg in self.legs if leg.steps[0].at in sent_at]
        rest = (step for leg in self.legs for step in leg.steps[leg.steps[0].at in sent_at :])
        return sorted([*self.sendings, *reached, *rest], key=lambda step: step.at)


@dataclass
class Trace:
    stories: list[Story]  # oldest first
    since_ms: int  # how far back the timeline is whole; 0 if it is off
    is_cut: bool  # more messages match, or are linked, than one search follows
    trouble: str

    @property
    def steps(self) -> list[Step]:
        return sorted((step for each in self.stories for step in each.steps), key=lambda s: s.at)


def trace(caller: Caller, key: str) -> Trace:
    async def open_(admin: Admin) -> tuple[Snapshot, TimelineLimits]:
        return await admin.timelines.open(), admin.timelines.limits

    if not (key := key.strip().encode(errors="replace").decode()):
        raise IllegalArgument("Give a message id, or another key to look for.")
    snapshot, limits = runtime.run(open_)
    if not limits:
        return Trace([], 0, False, "The timeline is turned off.")
    sites, oldest_ms = Sites(caller), max(now_ms() - limits.max_age_ms, 1)
    gathering = Gathering(snapshot, sites, oldest_ms)
    gathering.run(key)
    stays = [stay for found in gathering.messages.values() for stay in found.stays.values()]
    ended = deletions.of(
        {lane for stay in stays for lane in (stay.lane, stay.copy.arrival.history)}
    )
    sites.load_subscriptions({stay.lane for stay in stays}, ended)
    gone = {stay.lane for stay in stays if not sites.of_lane(stay.lane, stay.copy.arrival).key}
    gathering.add_drops(gone)
    teller = _Teller(sites, ended)
    stories = [
        teller.story(each, found, is_match=each in gathering.matches)
        for each, found in gathering.messages.items()
    ]
    stories = sorted((each for each in stories if each.steps), key=lambda each: each.steps[0].at)
    since_ms = max(snapshot.since_ms, oldest_ms)
    too_many = "There are more steps than one search reads, so earlier ones are left out."
    trouble = f"{snapshot.trouble} {too_many * gathering.lacks_steps}".strip()
    return Trace(stories, since_ms, gathering.is_cut, trouble)


def _time(moment: Moment) -> datetime:
    return _EPOCH + timedelta(microseconds=moment.at_us)


def _ms_between(earlier: datetime, later: datetime) -> float:
    return max((later - earlier) / timedelta(milliseconds=1), 0)


class _Teller:
    def __init__(self, sites: Sites, ended: dict[str, list[Deletion]]) -> None:
        self._sites = sites
        self._ended = ended

    def story(self, message_id: str, found: Found, *, is_match: bool) -> Story:
        story = Story(message_id, is_match, found.causes)

        def shows(site: Site) -> bool:
            is_linked = isinstance(site.destination, Temporary) and bool(found.causes)
            story.has_hidden |= not (site.is_visible or is_linked)
            return site.is_visible or is_linked

        copies = [found.copies[each] for each in sorted(found.copies)]
        for site, step in self._sendings(copies):
            if shows(site):
                story.sendings.append(step)
        for stay in sorted(found.stays.values(), key=lambda stay: stay.copy.moment):
            if shows(site := self._sites.of_lane(stay.lane, stay.copy.arrival)):
                story.legs.append(self._leg(stay, site))
        story.keys = {name: value for copy in copies for name, value in copy.tags.named().items()}
        for first in story.steps[:1]:
            first.caused_by, first.keys = list(found.causes), story.keys
        return story

    def _sendings(self, copies: list[Copy]) -> Iterator[tuple[Site, Step]]:
        """One send may arrive in several places, and an id may be sent more than once."""
        sends: list[list[Copy]] = []
        reached: set[object] = set()
        for copy in (
            each for each in copies if each.sending.note.act in ("", "edited", "imported")
        ):
            where = copy.arrival.destination, *copy.lanes
            if not sends or where in reached or copy.is_duplicate != sends[-1][0].is_duplicate:
                sends.append([])
                reached = set()
            sends[-1].append(copy)
            reached.add(where)
        for send in sends:
            sited = [(self._sites.of_arrival(copy.arrival, copy.lanes), copy) for copy in send]
            site, first = next((each for each in sited if each[0].is_visible), sited[0])
            note, address = first.sending.note, first.sending.address
            step = _step(
                "imported" if note.act == "imported" else "sent", send[0].moment, first, site, note
            )
            step.address = str(address) if self._sites.shows_address(address) else ""
            if first.is_duplicate:
                step.event, step.reason = "duplicate", "Its duplicate id had been seen before."
            elif note.act == "edited":
                step.reason = "It is an edited copy."
            yield site, step
            kept = {
                copy.arrival.destination
                for copy in send
                if copy.is_duplicate or copy.arrival.has_direct
                or not all(map(lanes.is_history, copy.lanes))
            }  # fmt: skip
            for site, copy in sited:
                if copy.arrival.destination not in kept:
                    kept.add(copy.arrival.destination)
                    reason = "No queue or subscription took it." + " The topic retains it." * bool(
                        copy.lanes
                    )
                    yield site, _step("unrouted", copy.moment, copy, site, Note(reason=reason))

    def _leg(self, stay: Stay, site: Site) -> Leg:
        copy, steps = stay.copy, []
        note, due_ms = copy.sending.note, copy.arrival.due_ms
        due = _EPOCH + timedelta(milliseconds=due_ms) if due_ms * 1000 > copy.moment.at_us else None
        if stay.lane in copy.lanes:
            by = (
                Note(note.user)
                if note.act in ("moved", "retried", "copied", "replayed")
                else NOBODY
            )
            if note.act == "history":
                by = Note(reason=_TOLD["adopted"][1])
            word: Word = note.act if note.act in ("copied", "replayed") else "routed"
            steps.append(_step(word, copy.moment, copy, site, by))
        delivery: Step | None = None  # that is under way
        ready = _time(copy.moment)
        for moment, event in sorted(stay.events.items(), key=lambda item: item[0]):
            note = event.note()
            word, reason = _TOLD.get(event.what, (cast(Word, event.what), ""))
            if event.what == "removed" and note.act:
                word = cast(Word, note.act)
            is_over = bool(steps) and steps[-1].event in ENDINGS
            if (word in ("failed", "returned") and not delivery) or (
                event.what == "dropped" and is_over
            ):
                continue  # It has gone back after its back-off, or had left the lane already.
            step = _step(word, moment, copy, site, note)
            step.reason = step.reason or reason
            if word == "delivered":
                delivery, step.waited_ms = step, _ms_between(max(ready, due or ready), step.at)
            elif delivery:
                ending = replace(step, event="failed") if word == "dead" else step
                ending.handled_ms = _ms_between(delivery.at, step.at)
                if word != "deleted" and (not note.user or word == "acknowledged"):
                    ending.user, ending.peer = delivery.user, delivery.peer
                    ending.protocol = delivery.protocol
                steps += [ending] if ending is not step else []
                delivery = None
            ready = step.at
            steps.append(step)
        self._add_deletions(stay, site, steps)
        return Leg(site, copy.sequence, due, steps)

    def _add_deletions(self, stay: Stay, site: Site, steps: list[Step]) -> None:
        its = (*self._ended.get(stay.lane, ()), *self._ended.get(stay.copy.arrival.history, ()))
        if its:
            steps[:] = [step for step in steps if step.reason != _TOLD["dropped"][1]]
        for each in sorted(its, key=lambda each: each.at):
            undone_at = each.undone_at
            before = [step for step in steps if not undone_at or step.at <= undone_at]
            if not before or before[-1].event in ENDINGS:
                continue
            by = Note(each.user, reason="Its destination or subscription was deleted.")
            steps.append(deleted := _step("deleted", stay.copy.moment, stay.copy, site, by))
            # One that stands comes last, also where a consumer gave the message back after it.
            deleted.at = max(each.at, before[0 if undone_at else -1].at)
            if undone_at:
                steps.append(
                    replace(deleted, event="restored", at=undone_at, user=each.undone_by, reason="")
                )
            steps.sort(key=lambda step: step.at)


def _step(word: Word, moment: Moment, copy: Copy, site: Site, note: Note) -> Step:
    return Step(
        event=word, at=_time(moment), id=copy.tags.id, destination=str(site.destination),
        subscription=site.subscription, user=note.user, peer=note.peer, protocol=note.protocol,
        reason=note.reason,
    )  # fmt: skip
