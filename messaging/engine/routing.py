"""Which lanes a message sent to a destination may enter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from messaging.engine import origins
from messaging.engine.addresses import Member, Missing
from messaging.engine.entries import SubscriptionEntry, TemporaryEntry
from messaging.store import keys
from registry import patterns
from registry.definitions import Definition, Principal, Right
from waypost.envelope import Envelope
from waypost.errors import InvalidDestination
from waypost.model.destinations import Destination, Queue, Topic
from waypost.selectors import compile_selector

if TYPE_CHECKING:
    from messaging.engine.node import Node

Selector = Callable[[Envelope], bool]


@dataclass(frozen=True, slots=True)
class Inlet:
    """A lane, with what decides whether a message enters it."""

    lane: str
    settings: Definition
    selector: Selector | None = None
    subscription: SubscriptionEntry | None = None


@dataclass(frozen=True, slots=True)
class Leg:
    """One physical destination that a send reaches, and the lanes that it feeds."""

    destination: Destination
    queues: tuple[Inlet, ...] = ()
    subscriptions: tuple[Inlet, ...] = ()
    history: str | None = None  # set for a topic
    selectors: tuple[Selector, ...] = ()
    temporary: TemporaryEntry | None = None


@dataclass(frozen=True, slots=True)
class Route:
    members: tuple[tuple[str, tuple[Leg, ...]], ...]  # each addressed destination's uid and legs
    # Whether it rests on subscriptions or temporaries, which change more often than definitions.
    volatile: bool
    version: object  # of the router, when it was worked out
    # Set if all that a send involves is one queue with no limit and no last value.
    plain_queue: Destination | None = None
    lane: str = ""  # of that queue
    fans_out: bool = False  # whether several logs may take a message, which then share a large body


def is_limited(settings: Definition) -> bool:
    return bool(settings.max_depth or settings.max_bytes)


def retains(topic: Definition) -> bool:
    return bool(topic.retain_count or topic.retain_ms)


def queue_inlet(queue: Definition, selector: str = "") -> Inlet:
    return Inlet(keys.queue_lane(queue.uid), queue, compile_selector(selector))


class Router:
    """Works under one catalog. `version` changes whenever a route may have."""

    def __init__(self, node: "Node") -> None:
        self.version = object()
        self._node = node
        self._catalog = node.catalog
        self._topic_legs: dict[str, Leg] = {}

    def forget(self, topic_uid: str) -> None:
        """The subscriptions of this topic have changed; with "", those of any."""
        self.version = object()
        if topic_uid:
            self._topic_legs.pop(topic_uid, None)
        else:
            self._topic_legs.clear()

    def route(self, address: Destination, principal: Principal) -> Route:
        members = self._node.addresses.members(address, principal, Right.SEND)
        if any(member.is_pattern for member in members):
            raise InvalidDestination(f"Cannot send to {address}: it has a wildcard.")  # EXT-5
        legs = tuple((m.definition.uid, tuple(self._legs(m, (), ()))) for m in members)
        all_legs = [leg for _, member_legs in legs for leg in member_legs]
        volatile = any(m.temporary for m in members) or any(leg.history for leg in all_legs)
        if len(all_legs) == 1 and not (leg := all_legs[0]).history and not leg.selectors:
            settings = leg.queues[0].settings
            if not (is_limited(settings) or settings.last_value_property or leg.temporary):
                return Route(legs, volatile, self.version, leg.destination, leg.queues[0].lane)
        logs = sum(len(leg.queues) + bool(leg.subscriptions) for leg in all_legs)
        return Route(legs, volatile, self.version, fans_out=logs > 1)

    def route_into(self, lane: str, destination: Destination, principal: Principal) -> Route:
        """The way into one lane, past any selector or forwarding: for dead letters and retries."""
        member = self._node.addresses.of_lane(lane)
        if member is None:
            raise InvalidDestination("The queue or subscription no longer exists.")
        if subscription := self._node.directory.subscriptions.get(lane):
            # The subscription may have moved on, but the message is still its own topic's.
            topic = self._catalog.find("topic", destination.name) or Definition(
                "", "topic", destination.name
            )
            for name in {member.definition.name, topic.name}:
                self._catalog.require(principal, Right.SEND, name)
            stored = msgspec.structs.replace(subscription, direct="", no_local="")
            leg = Leg(destination, (), (Inlet(lane, topic, None, stored),))
        else:
            self._node.addresses.require(principal, Right.SEND, member)
            leg = Leg(destination, (Inlet(lane, member.definition),), temporary=member.temporary)
        return Route((("", (leg,)),), volatile=True, version=self.version)

    def _legs(
        self, member: Member, selectors: tuple[Selector, ...], path: tuple[str, ...]
    ) -> Iterator[Leg]:
        definition = member.definition
        # A composite that lists itself, or is reached again through another, keeps a copy.
        if not definition.forward_to or definition.uid in path:
            if definition.kind == "queue":
                inlets = (queue_inlet(definition),)
                yield Leg(member.destination, inlets, (), None, selectors, member.temporary)
            else:
                yield replace(self._topic_leg(member), selectors=selectors)
            return
        for route in definition.forward_to:
            try:
                target = self._node.addresses.member(
                    Queue(route.name) if route.kind == "queue" else Topic(route.name)
                )
            except Missing as missing:
                raise InvalidDestination(
                    f'{member.destination} forwards to {route.kind} "{missing.name}", which does '
                    "not exist."
                ) from None
            selector = compile_selector(route.selector)
            narrowed = (*selectors, selector) if selector else selectors
            yield from self._legs(target, narrowed, (*path, definition.uid))

    def _topic_leg(self, member: Member) -> Leg:
        topic = member.definition
        if leg := self._topic_legs.get(topic.uid):
            return leg
        entries = origins.subscriptions_fed_by(self._node, member)
        queues: list[Inlet] = []
        if not member.temporary:
            for name in self._catalog.physical_names(topic):
                queues += self._virtual_consumers.get(name, ())
            queues += [
                inlet
                for pattern, inlet in self._promotions
                if self._catalog.matches(pattern, topic)
            ]
        inlets = [
            Inlet(entry.id, topic, compile_selector(entry.selector, coerce=entry.coerce), entry)
            for entry in entries
        ]
        history = keys.history_lane(topic.uid)
        if retains(topic):
            kept = replace(
                topic, max_depth=topic.retain_count, max_bytes=0, when_full="drop_oldest"
            )
            inlets.append(Inlet(history, kept))
        leg = Leg(member.destination, tuple(queues), tuple(inlets), history, (), member.temporary)
        self._topic_legs[topic.uid] = leg
        return leg

    @cached_property
    def _promotions(self) -> list[tuple[str, Inlet]]:
        """EXT-18"""
        return [
            (route.name, queue_inlet(queue, route.selector))
            for queue in self._catalog.queues.values()
            for route in queue.subscribes_to
        ]

    @cached_property
    def _virtual_consumers(self) -> dict[str, list[Inlet]]:
        """EXT-15"""
        by_topic: dict[str, list[Inlet]] = {}
        for queue in self._catalog.queues.values():
            for name in self._catalog.physical_names(queue):
                if topic := patterns.virtual_topic_of(name):
                    by_topic.setdefault(topic, []).append(queue_inlet(queue))
        return by_topic
