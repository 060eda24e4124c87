"""A backlog is anything that operators look into: a queue, a subscription or a topic's history."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal, cast

from messaging import runtime
from messaging.engine import origins
from messaging.engine.entries import SubscriptionEntry
from messaging.engine.node import Node
from messaging.operations.callers import Caller
from messaging.store import keys
from registry.catalog import refusal
from registry.definitions import Definition, Right
from waypost.errors import InvalidDestination, JMSSecurity
from waypost.model.destinations import Destination, Name, Queue, Topic, parse_destination

AddressKind = Literal["name", "queue", "topic", "subscription"]


@dataclass(frozen=True, slots=True)
class Backlog:
    definition: Definition  # whose rights and settings govern it: for a subscription, its topic
    subscription: SubscriptionEntry | None = None

    @property
    def key(self) -> str:
        """Names it in addresses and in SQL, and survives a rename."""
        return self.subscription.id if self.subscription else self.definition.uid

    @property
    def kind(self) -> str:
        return "subscription" if self.subscription else self.definition.kind

    @property
    def lane(self) -> str:
        if self.subscription:
            return self.subscription.id
        return (keys.queue_lane if self.kind == "queue" else keys.history_lane)(self.key)

    @property
    def name(self) -> str:
        return self.subscription.title if self.subscription else self.definition.name

    @property
    def is_set_aside(self) -> bool:
        return bool(self.subscription and self.subscription.retired)

    @property
    def destination(self) -> Destination:
        return (Queue if self.kind == "queue" else Topic)(self.definition.name)

    def is_visible(self, caller: Caller) -> bool:
        return caller.sees_everything or caller.catalog.sees(caller.principal, self.definition)

    def require(self, caller: Caller, *rights: Right) -> None:
        """On a subscription, a right is needed on every topic whose messages it holds."""
        by, entry = caller.principal, self.subscription
        for right in rights:
            caller.require(right, self.definition.name)
            if entry and not caller.catalog.allowance(by).everywhere(right):
                runtime.run(partial(origins.require, by=by, right=right, entry=entry))

    def allows(self, caller: Caller, right: Right) -> bool:
        try:
            self.require(caller, right)
        except JMSSecurity:
            return False
        return True

    def rights(self, caller: Caller) -> dict[str, bool]:
        """For a page to offer only what would be allowed."""
        on_its_name = caller.rights_on(self.definition.name)
        return {r: held and self.allows(caller, Right(r)) for r, held in on_its_name.items()}


def of_subscriptions(node: Node, entries: Iterable[SubscriptionEntry]) -> list[Backlog]:
    members = ((node.addresses.of_lane(entry.id), entry) for entry in entries)
    return [Backlog(member.definition, entry) for member, entry in members if member]


def subscriptions(caller: Caller, topic: Definition | None = None) -> list[Backlog]:
    """The subscriptions that the caller may see, named ones first."""

    async def read(node: Node) -> list[Backlog]:
        await node.sync()
        return of_subscriptions(node, node.inspector.subscriptions(topic))

    visible = (each for each in runtime.run(read) if each.is_visible(caller))
    return sorted(
        visible, key=lambda each: (not (each.subscription and each.subscription.name), each.name)
    )


def by_key(caller: Caller, key: str) -> Backlog:
    async def subscription(node: Node) -> list[Backlog]:
        await node.sync()
        entry = node.directory.subscriptions.get(key)
        return of_subscriptions(node, [entry] if entry else [])

    definition = caller.catalog.by_uid.get(key)
    found = [Backlog(definition)] if definition else runtime.run(subscription)
    if not found or not found[0].is_visible(caller):
        raise InvalidDestination("There is no such destination or subscription that you may see.")
    return found[0]


def exists(caller: Caller, key: str) -> bool:
    try:
        return bool(by_key(caller, key))
    except InvalidDestination:
        return False


def find(caller: Caller, name: str, kind: AddressKind = "name") -> Backlog:
    """By a bound name, a physical name, or a subscription's id. Nothing is created."""
    if kind == "subscription":
        return by_key(caller, name)
    if kind == "name":
        caller.require(Right.LOOKUP, name)
        return Backlog(caller.catalog.resolve(name))
    definition = caller.catalog.find(kind, name)
    # The same refusal whether it exists or not.
    if not Backlog(definition or Definition("", kind, name)).is_visible(caller):
        raise refusal(caller.principal, Right.LOOKUP, name)
    if definition is None:
        raise InvalidDestination(f"There is no {kind} named {name!r}.")
    return Backlog(definition)


def parse(caller: Caller, text: str) -> Backlog:
    """A bound name, or a physical one as `queue://orders` or `topic://prices`."""
    destination = parse_destination(text.strip(), Name)
    if not isinstance(destination, Name | Queue | Topic):
        raise InvalidDestination(f"{destination} is temporary. Name a queue or a topic.")
    return find(caller, destination.name, cast(AddressKind, destination.kind))


_visible: dict[tuple[str, int, str], list[Backlog]] = {}


def destinations(caller: Caller) -> list[Backlog]:
    """The queues and topics that the caller may see, by name. Kept until the catalog changes."""
    known = caller.catalog
    key = known.registry_id, known.revision, caller.principal.credential
    if (found := _visible.get(key)) is None:
        visible = (each for each in map(Backlog, known.by_uid.values()) if each.is_visible(caller))
        found = sorted(visible, key=lambda each: (each.name.casefold(), each.name, each.kind))
        if len(_visible) >= 16:
            _visible.clear()
        _visible[key] = found
    return found


def dead_letters_of(caller: Caller, backlog: Backlog) -> Backlog | None:
    """The queue that a backlog's dead letters go to, once it exists (EXT-6)."""
    definition = caller.catalog.queues.get(backlog.definition.companion("dead_letter_queue"))
    return Backlog(definition) if definition else None
