"""Finds the records of some messages, of those that led to them, and of those that followed.

Only an arrival has a message's id. Every later event names it by its lane and its sequence there.
So each round looks for ids, then for their sequences, and then for what those are linked to.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, NamedTuple

from messaging.engine.admin import Place, Snapshot
from messaging.hosting import runtime
from messaging.model import lanes
from messaging.model.timeline import (
    KEY_LENGTH,
    MOST_PAGES,
    Arrival,
    Event,
    Record,
    Sending,
    Tags,
    Wanted,
)
from messaging.model.typed_ids import spellings
from messaging.operations.tracing.sites import Sites
from waypost.model.destinations import Destination, Temporary

MOST_MATCHES = 50
MOST_MESSAGES = 200  # with those that are linked to them
_MOST_ROUNDS = 30

Link = Literal["cause", "reply"]
Way = Literal["earlier", "later"]


class Moment(NamedTuple):
    """An event's place in time. Those of one batch have the same microsecond."""

    at_us: int
    shard: int
    position: int


@dataclass
class Copy:
    """One arrival of one message."""

    moment: Moment
    tags: Tags
    sending: Sending
    arrival: Arrival
    lanes: list[str]
    sequence: int  # 0 if it was not stored
    is_duplicate: bool

    @property
    def addresses(self) -> tuple[Destination, Destination]:
        """As its sender gave it, and what that led to."""
        return self.sending.address, self.arrival.destination


@dataclass
class Stay:
    """A copy's time in one lane."""

    copy: Copy
    lane: str
    events: dict[Moment, Event] = field(default_factory=dict)


@dataclass
class Found:
    copies: dict[tuple[Moment, int], Copy] = field(default_factory=dict)
    stays: dict[tuple[str, int], Stay] = field(default_factory=dict)
    causes: dict[str, Link] = field(default_factory=dict)  # the messages that led to it, by id


class Gathering:
    def __init__(self, snapshot: Snapshot, sites: Sites, since_ms: int) -> None:
        self.messages: dict[str, Found] = {}  # by id
        self.matches: list[str] = []
        self.is_cut = False
        self.lacks_steps = False
        self._snapshot = snapshot
        self._sites = sites
        self._since_us = since_ms * 1000
        self._places: dict[tuple[frozenset[str], frozenset[int]], list[Place]] = {}
        self._pages: dict[Place, list[Record]] = {}

    def run(self, key: str) -> None:
        keys = {*spellings(key), key[:KEY_LENGTH], key if key.startswith("ID:") else f"ID:{key}"}
        for copy in self._copies(keys):
            is_match = not keys.isdisjoint({*copy.tags.keys()} - {copy.tags.cause})
            if is_match and copy.tags.id not in self.matches and self._shows(copy):
                if len(self.matches) == MOST_MATCHES:
                    self.is_cut = True
                    break
                self.matches.append(copy.tags.id)
        self._load(self.matches)
        ways: tuple[Way, ...] = ("later", "earlier")
        for way in ways:
            ids, passed = set(self.matches), set(self.matches)
            for _ in range(_MOST_ROUNDS):
                links = self._later(ids) if way == "later" else self._earlier(ids)
                if not (ids := self._take_in(links, way) - passed):
                    break
                passed |= ids
            else:
                self.is_cut = True

    def add_drops(self, gone: Collection[str]) -> None:
        """Tell the stays in lanes that no longer exist when those were dropped."""
        stays = [stay for found in self.messages.values() for stay in found.stays.values()]
        for moment, event in self._events(Wanted(keys=gone)):
            if event.what == "dropped":
                for stay in (each for each in stays if each.lane == event.lanes):
                    stay.events[moment] = event

    def _take_in(self, links: list[tuple[str, str, Link]], way: Way) -> set[str]:
        """Each link is an earlier id and a later. Returns the ids at their far ends."""
        far = list(dict.fromkeys(link[way == "later"] for link in links))
        new = [each for each in far if each not in self.messages]
        room = MOST_MESSAGES - len(self.messages)
        self.is_cut |= len(new) > room
        self._load(new[:room])
        for earlier, later, link in links:
            if earlier != later and earlier in self.messages and later in self.messages:
                causes = self.messages[later].causes
                causes[earlier] = "reply" if causes.get(earlier) == "reply" else link
        return {each for each in far if each in self.messages}

    def _load(self, ids: Collection[str]) -> None:
        """Of messages that the caller may see a step of. A temporary is open to a linked one."""
        loaded: dict[str, Found] = defaultdict(Found)
        for number, copy in self._numbered_copies(ids):
            if copy.tags.id in ids:
                loaded[copy.tags.id].copies[copy.moment, number] = copy
        stays: dict[int, dict[str, tuple[Found, Stay]]] = defaultdict(dict)
        for message_id, found in loaded.items():
            copies = found.copies.values()
            if any(self._shows(c) or isinstance(c.arrival.destination, Temporary) for c in copies):
                self.messages[message_id] = found
                for copy in copies:
                    for lane in copy.lanes:
                        stays[copy.sequence][lane] = found, Stay(copy, lane)
        events = sorted(self._mentions(stays), key=lambda each: each[0])
        for moment, event, sequence in events:
            assert isinstance(event.lanes, str)
            its = stays[sequence]
            if event.what == "adopted" and event.detail in its:
                found, kept = its[event.detail]
                its[event.lanes] = found, Stay(kept.copy, event.lanes)
            if event.lanes in its:
                its[event.lanes][1].events[moment] = event
        for sequence, its in stays.items():
            for lane, (found, stay) in its.items():
                if not lanes.is_history(lane):
                    found.stays[lane, sequence] = stay

    def _later(self, ids: set[str]) -> list[tuple[str, str, Link]]:
        by_commit: dict[str, list[str]] = defaultdict(list)
        requests: dict[tuple[str, object], str] = {}  # by correlation id and where replies go
        for message_id in ids:
            found = self.messages[message_id]
            for event in chain.from_iterable(s.events.values() for s in found.stays.values()):
                if event.what == "acknowledged" and (commit := event.note().commit):
                    by_commit[commit].append(message_id)
            for tags in (copy.tags for copy in found.copies.values()):
                if tags.reply_to and tags.correlation_id:
                    requests[tags.correlation_id, tags.reply_to] = message_id
        links: list[tuple[str, str, Link]] = []
        others = {*by_commit, *(correlation_id for correlation_id, _ in requests)}
        for copy in chain(self._copies(ids), self._copies(others)):
            tags = copy.tags
            found_by = (requests.get((tags.correlation_id, each)) for each in copy.addresses)
            request = next(filter(None, found_by), None)
            if request or tags.correlation_id in ids:
                links.append((request or tags.correlation_id, tags.id, "reply"))
            elif tags.cause in ids:
                links.append((tags.cause, tags.id, "cause"))
            elif not tags.cause:  # which is more exact than all that its transaction received
                causes = by_commit.get(copy.sending.note.commit, ())
                links += ((cause, tags.id, "cause") for cause in causes)
        return links

    def _earlier(self, ids: set[str]) -> list[tuple[str, str, Link]]:
        links: list[tuple[str, str, Link]] = []
        by_commit: dict[str, list[str]] = defaultdict(list)
        replies: dict[tuple[str, object], str] = {}
        for message_id in ids:
            for copy in self.messages[message_id].copies.values():
                tags = copy.tags
                if tags.cause:
                    links.append((tags.cause, message_id, "cause"))
                elif commit := copy.sending.note.commit:
                    by_commit[commit].append(message_id)
                if tags.correlation_id.startswith("ID:"):
                    links.append((tags.correlation_id, message_id, "reply"))
                if tags.correlation_id:
                    replies |= {(tags.correlation_id, each): message_id for each in copy.addresses}
        for copy in self._copies({correlation_id for correlation_id, _ in replies}):
            if reply := replies.get((copy.tags.correlation_id, copy.tags.reply_to)):
                links.append((copy.tags.id, reply, "reply"))
        received: dict[tuple[str, int], list[str]] = {}
        for _, event in self._events(Wanted(keys=by_commit)):
            if event.what == "acknowledged" and (sent := by_commit.get(event.note().commit)):
                for sequence in chain.from_iterable(event.spans()):
                    if len(received) <= MOST_MESSAGES:
                        received[str(event.lanes), sequence] = sent
        sequences = sorted({sequence for _, sequence in received})
        for moment, event in self._events(Wanted(sequences=sequences)):
            if event.is_arrival and any(_among(sequences, span) for span in event.spans()):
                for _, copy in _copies_in(moment, event, None):
                    for lane in copy.lanes:
                        later = received.get((lane, copy.sequence), ())
                        links += ((copy.tags.id, each, "cause") for each in later)
        return links

    def _shows(self, copy: Copy) -> bool:
        return self._sites.shows_any(copy.arrival, copy.lanes)

    def _copies(self, keys: Collection[str]) -> Iterator[Copy]:
        return (copy for _, copy in self._numbered_copies(keys))

    def _numbered_copies(self, keys: Collection[str]) -> Iterator[tuple[int, Copy]]:
        """Those with any of the keys, newest first."""
        wanted = set(keys)
        for moment, event in self._events(Wanted(keys=wanted)):
            if event.is_arrival:
                yield from reversed(list(_copies_in(moment, event, wanted)))

    def _mentions(self, sequences: Collection[int]) -> Iterator[tuple[Moment, Event, int]]:
        wanted = sorted(sequences)
        for moment, event in self._events(Wanted(sequences=wanted)):
            if not event.is_arrival:
                for span in event.spans():
                    yield from ((moment, event, each) for each in _among(wanted, span))

    def _events(self, wanted: Wanted) -> Iterator[tuple[Moment, Event]]:
        """All that are on the pages which may have what is wanted, newest first."""
        if not (wanted.keys or wanted.sequences):
            return
        asked = frozenset(wanted.keys), frozenset(wanted.sequences)
        if asked not in self._places:
            self._places[asked] = runtime.run(lambda _: self._snapshot.find(wanted))
        if len(self._places[asked]) > MOST_PAGES:
            self.is_cut |= bool(wanted.keys)
            self.lacks_steps |= bool(wanted.sequences)
        for place in self._places[asked][:MOST_PAGES]:
            for record in reversed(self._page(place)):
                if record.at_us >= self._since_us:
                    for position in reversed(range(len(record.events))):
                        yield Moment(record.at_us, place.shard, position), record.events[position]

    def _page(self, place: Place) -> list[Record]:
        if place not in self._pages:
            if len(self._pages) >= MOST_PAGES // 4:
                self._pages.clear()
            self._pages[place] = runtime.run(lambda _: self._snapshot.read(place))
        return self._pages[place]


def _among(ordered: list[int], span: range) -> list[int]:
    return ordered[bisect_left(ordered, span.start) : bisect_left(ordered, span.stop)]


def _copies_in(moment: Moment, event: Event, keys: set[str] | None) -> Iterator[tuple[int, Copy]]:
    """Each with its position among the arrival's messages. With `keys`, those that have any."""
    arrival, its_lanes, before = event.arrival(), list(event.lanes), 0
    sequences: list[int] = []
    for sending in arrival.sendings:
        for at, tags in sending.with_any(keys):
            sequences = sequences or [*chain.from_iterable(event.spans())]
            sequence = sequences[before + at] if its_lanes else 0
            is_duplicate = event.what == "duplicate"
            yield (
                before + at,
                Copy(moment, tags, sending, arrival, its_lanes, sequence, is_duplicate),
            )
        before += len(sending.messages)
