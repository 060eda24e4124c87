"""Works out routes from the catalog and the directory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import msgspec

from messaging.engine.cluster.cluster import Cluster
from messaging.engine.routing.addresses import Addresses, Member
from messaging.engine.routing.routes import Endpoint, Placement, Route, Selector, Target
from messaging.engine.routing.sources import Sources
from messaging.model import lanes, reserved
from messaging.model.clock import Clock
from messaging.model.entries import Entry, SubscriptionEntry, TemporaryEntry
from messaging.model.errors import Missing
from registry import patterns
from registry.definitions import Definition, Principal, Right
from waypost.errors import InvalidDestination
from waypost.model.destinations import Destination, Name, Queue, Temporary, Topic
from waypost.selectors import compile_selector

KEPT_ROUTES = 1000


def retains(topic: Definition) -> bool:
    return bool(topic.retain_count or topic.retain_ms)


class Router:
    """`version` changes whenever a route may have."""

    def __init__(
        self, cluster: Cluster, addresses: Addresses, sources: Sources, clock: Clock
    ) -> None:
        self.version = 0
        self.layout = cluster.store.layout
        self._cluster = cluster
        self._addresses = addresses
        self._sources = sources
        self._clock = clock
        self._routes: dict[tuple[Destination, Principal], Route] = {}
        self._topic_endpoints: dict[str, Endpoint] = {}
        cluster.directory.watchers.append(self._entry_changed)
        cluster.catalog_copy.watchers.append(self._catalog_changed)

    def route(self, address: Destination, principal: Principal) -> Route:
        """It is kept for the user's other senders, many of which send only once."""
        if (route := self._routes.get((address, principal))) is None:
            if len(self._routes) >= KEPT_ROUTES:
                self._routes.clear()
            route = self._routes[address, principal] = self._work_out(address, principal)
        return route

    def _work_out(self, address: Destination, principal: Principal) -> Route:
        members = self._addresses.members(address, principal, Right.SEND)
        if any(member.is_pattern for member in members):
            raise InvalidDestination(f"Cannot send to {address}: it has a wildcard.")
        reached = [(m.definition.uid, list(self._endpoints(m, (), ()))) for m in members]
        volatile = any(each.temporary or each.history for _, its in reached for each in its)
        traced_by = [member.definition.trace_property for member in members]
        traced_by += (each.trace_property for _, its in reached for each in its)
        first = members[0]
        shard = self.layout.shard_of_uid(first.definition.uid)
        nowhere = Placement(shard, first.destination, first.definition.uid, None, (), ())
        uids = (m.definition.uid for m in members if not isinstance(m.destination, Temporary))
        return Route(
            reached, self._clock, volatile=volatile, traced_by=traced_by, nowhere=nowhere,
            addressed=(address.name if isinstance(address, Name) else "", tuple(uids)),
            schedules=list({m.definition.uid: self._schedules_of(m) for m in members}.values()),
        )  # fmt: skip

    async def check(self, address: Destination, principal: Principal) -> None:
        """Fail as a send would for want of a right or of the destination, which this may create."""
        if not reserved.is_request(address):
            await self._addresses.resolve(address, principal, Right.SEND, create=True)
            self.route(address, principal)

    def route_to(self, uid: str, principal: Principal) -> Route:
        if member := self._addresses.by_uid(uid):
            return self.route(member.destination, principal)
        raise InvalidDestination("The target has been deleted.")

    def own_copy(self, address: Destination) -> str:
        """The lane of a queue that forwards and also keeps a copy. For any other it is empty."""
        queue = self._cluster.catalog.find("queue", address.name)
        if queue and any((to.kind, to.name) == ("queue", queue.name) for to in queue.forward_to):
            return lanes.of_queue(queue.uid) if isinstance(address, Queue) else ""
        return ""

    def route_into(self, lane: str, destination: Destination, principal: Principal) -> Route:
        """The way into one lane, past any selector or forwarding: for dead letters and retries."""
        member = self._addresses.of_lane(lane)
        if member is None:
            raise InvalidDestination("The queue or subscription no longer exists.")
        shard = self.layout.shard_of(lane)
        if subscription := self._cluster.directory.subscriptions.get(lane):
            # The subscription may have moved on, but the message is still its own topic's.
            topic = self._cluster.catalog.find("topic", destination.name) or Definition(
                "", "topic", destination.name
            )
            for name in {member.definition.name, topic.name}:
                self._cluster.catalog.require(principal, Right.SEND, name, "topic")
            stored = msgspec.structs.replace(subscription, direct="", no_local="")
            endpoint = Endpoint(destination, shard, (), (Target(lane, shard, topic, None, stored),))
        else:
            self._addresses.require(principal, Right.SEND, member)
            queue = Target(lane, shard, member.definition)
            endpoint = Endpoint(destination, shard, (queue,), temporary=member.temporary)
        return Route([("", [endpoint])], self._clock, volatile=True)

    def _schedules_of(self, member: Member) -> Placement:
        uid = member.definition.uid
        shard, its_lanes = self.layout.shard_of_uid(uid), (lanes.of_schedules(uid),)
        return Placement(shard, member.destination, uid, member.temporary, its_lanes, ())

    def _entry_changed(self, entry: Entry, exists: bool) -> None:
        if isinstance(entry, TemporaryEntry):
            self._forget(entry.id)
        elif isinstance(entry, SubscriptionEntry):
            # A named one may just have left another topic, or follow a name to one.
            self._forget("" if entry.name else entry.topic_uid)

    def _catalog_changed(self) -> None:
        self._forget("")
        for cached in ("_subscribing_queues", "_virtual_consumers"):
            vars(self).pop(cached, None)

    def _forget(self, topic_uid: str) -> None:
        """The subscriptions of this topic have changed; with "", those of any."""
        self.version += 1
        self._routes.clear()
        if topic_uid:
            self._topic_endpoints.pop(topic_uid, None)
        else:
            self._topic_endpoints.clear()

    def _endpoints(
        self, member: Member, selectors: tuple[Selector, ...], path: tuple[str, ...]
    ) -> Iterator[Endpoint]:
        definition = member.definition
        # A composite that lists itself, or is reached again through another, keeps a copy.
        if not definition.forward_to or definition.uid in path:
            if definition.kind == "queue":
                queue = self._queue_target(definition)
                yield Endpoint(
                    member.destination, queue.shard, (queue,), (), "", selectors, member.temporary
                )
            else:
                yield replace(self._topic_endpoint(member), selectors=selectors)
            return
        for route in definition.forward_to:
            try:
                target = self._addresses.member(
                    Queue(route.name) if route.kind == "queue" else Topic(route.name)
                )
            except Missing as missing:
                raise InvalidDestination(
                    f'{member.destination} forwards to {route.kind} "{missing.name}", which does '
                    "not exist."
                ) from None
            selector = compile_selector(route.selector)
            narrowed = (*selectors, selector) if selector else selectors
            yield from self._endpoints(target, narrowed, (*path, definition.uid))

    def _topic_endpoint(self, member: Member) -> Endpoint:
        topic = member.definition
        if endpoint := self._topic_endpoints.get(topic.uid):
            return endpoint
        entries = self._sources.subscriptions_fed_by(member)
        queues: list[Target] = []
        if not member.temporary:
            for name in self._cluster.catalog.physical_names(topic):
                queues += self._virtual_consumers.get(name, ())
            queues += [
                target
                for pattern, target in self._subscribing_queues
                if self._cluster.catalog.matches(pattern, topic)
            ]
            queues = [self._fed_by(topic, target) for target in queues]
        shard_of = self.layout.shard_of
        targets = [
            Target(e.id, shard_of(e.id), topic, compile_selector(e.selector, coerce=e.coerce), e)
            for e in entries
        ]
        shard = shard_of(history := lanes.of_history(topic.uid))
        if retains(topic):
            kept = replace(
                topic, max_depth=topic.retain_count, max_bytes=0, when_full="drop_oldest"
            )
            targets.append(Target(history, shard, kept))
        endpoint = Endpoint(
            member.destination,
            shard,
            tuple(queues),
            tuple(targets),
            history,
            (),
            member.temporary,
            topic.trace_property,
        )
        self._topic_endpoints[topic.uid] = endpoint
        return endpoint

    def _fed_by(self, topic: Definition, target: Target) -> Target:
        """The limits of one team's queue must not refuse what others publish."""
        queue, team_of = target.settings, self._cluster.catalog.team_of
        if team_of(queue.name) in (None, team_of(topic.name)):
            return target
        depth = queue.max_depth if queue.when_full == "drop_oldest" else 0
        return replace(target, settings=replace(queue, max_depth=depth, max_bytes=0))

    def _queue_target(self, queue: Definition, selector: str = "") -> Target:
        lane = lanes.of_queue(queue.uid)
        return Target(lane, self.layout.shard_of(lane), queue, compile_selector(selector))

    @cached_property
    def _subscribing_queues(self) -> list[tuple[str, Target]]:
        """The queues that subscribe to topics, each with its pattern (EXT-15, EXT-18)."""
        virtual = self._virtual_consumers.items()
        return [
            (route.name, self._queue_target(queue, route.selector))
            for queue in self._cluster.catalog.queues.values()
            for route in queue.subscribes_to
        ] + [(topic, each) for topic, its in virtual if patterns.is_wildcard(topic) for each in its]

    @cached_property
    def _virtual_consumers(self) -> dict[str, list[Target]]:
        """The queues that take a virtual topic's messages by their names, by topic (EXT-15)."""
        by_topic: dict[str, list[Target]] = {}
        for queue in self._cluster.catalog.queues.values():
            for name in self._cluster.catalog.physical_names(queue):
                if topic := patterns.virtual_topic_of(name):
                    by_topic.setdefault(topic, []).append(self._queue_target(queue))
        return by_topic
