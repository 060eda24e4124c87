"""A backlog is anything that operators look into.

That is a queue, a subscription, a topic's history, or the consumed messages that a queue keeps.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, cast

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model import lanes
from messaging.model.entries import SubscriptionEntry
from messaging.operations.callers import Caller
from registry.catalog import Catalog, refusal
from registry.definitions import Declaration, Definition, Right, TeamDefinition
from waypost.errors import InvalidDestination, JMSSecurity, WaypostError
from waypost.model.destinations import Destination, Name, Queue, Topic, parse_destination

AddressKind = Literal["name", "queue", "topic", "subscription", "consumed"]


@dataclass(frozen=True, slots=True)
class Backlog:
    definition: Definition  # whose rights and settings govern it: for a subscription, its topic
    subscription: SubscriptionEntry | None = None
    is_consumed: bool = False

    @property
    def key(self) -> str:
        """Names it in addresses and in SQL, and survives a rename."""
        return self.lane if self.subscription or self.is_consumed else self.definition.uid

    @property
    def kind(self) -> str:
        if self.is_consumed:
            return "consumed"
        return "subscription" if self.subscription else self.definition.kind

    @property
    def lane(self) -> str:
        if self.is_consumed:
            return lanes.of_consumed(self.definition.uid)
        return self.subscription.id if self.subscription else lanes.of_destination(self.definition)

    @property
    def consumed(self) -> "Backlog":
        return Backlog(self.definition, is_consumed=True)

    @property
    def owner(self) -> "Backlog":
        """For consumed messages, their queue. Any other is its own."""
        return Backlog(self.definition) if self.is_consumed else self

    @property
    def name(self) -> str:
        return self.subscription.title if self.subscription else self.definition.name

    @property
    def title(self) -> str:
        """For a sentence that must not be taken to mean the queue itself."""
        return f"the consumed messages of {self.name}" if self.is_consumed else self.name

    @property
    def set_aside_ms(self) -> int:
        retired = self.subscription.retired if self.subscription else None
        return retired.at_ms if retired else 0

    @property
    def is_set_aside(self) -> bool:
        return self.set_aside_ms > 0

    @property
    def destination(self) -> Destination:
        return (Queue if self.owner.kind == "queue" else Topic)(self.definition.name)

    def team(self, known: Catalog) -> TeamDefinition | None:
        if self.subscription:
            return known.team_of_subscription(self.definition.name, self.subscription.owner)
        return known.team_of(self.name)

    def is_visible(self, caller: Caller) -> bool:
        return caller.sees_everything or caller.catalog.sees(caller.principal, self.definition)

    def is_listed(self, caller: Caller) -> bool:
        return self.is_visible(caller) and (
            not caller.team or caller.team == self.team(caller.catalog)
        )

    def require(self, caller: Caller, *rights: Right) -> None:
        """On a subscription, a right is needed on every topic whose messages it holds."""
        for right in rights:
            caller.require(right, self.definition.name, self.definition.kind)
            if self.subscription:
                _require_on_all(caller, right, self.subscription)

    def allows(self, caller: Caller, right: Right) -> bool:
        try:
            self.require(caller, right)
        except JMSSecurity:
            return False
        return True

    def rights(self, caller: Caller) -> dict[str, bool]:
        """For a page to offer only what would be allowed."""
        on_its_name = caller.rights_on(self.definition.name, self.definition.kind)
        can = {r: held and self.allows(caller, Right(r)) for r, held in on_its_name.items()}
        # To move, copy, retry or resend is to take a message here and send it somewhere.
        return can | {
            "reroute": can["repair"] and can["consume"] and caller.may_somewhere(Right.SEND)
        }


def _require_on_all(caller: Caller, right: Right, entry: SubscriptionEntry) -> None:
    if not caller.catalog.allowance(caller.principal).everywhere(right):
        runtime.run(lambda admin: admin.require(caller.principal, right, entry))


def of_subscriptions(admin: Admin, entries: Iterable[SubscriptionEntry]) -> list[Backlog]:
    topics = ((admin.inspector.governing(entry.id), entry) for entry in entries)
    return [Backlog(topic, entry) for topic, entry in topics if topic]


def subscriptions(caller: Caller, topic: Definition | None = None) -> list[Backlog]:
    """The subscriptions that the caller may see, named ones first."""

    async def read(admin: Admin) -> list[Backlog]:
        await admin.sync()
        return of_subscriptions(admin, admin.inspector.subscriptions(topic))

    visible = (b for b in runtime.run(read) if b.is_listed(caller.unfocused if topic else caller))
    return sorted(
        visible, key=lambda each: (not (each.subscription and each.subscription.name), each.name)
    )


def fulfilling(declared: list[Declaration]) -> list[str]:
    """The key of each one's subscription. Empty if another of that name is in its way."""

    async def read(admin: Admin) -> list[str]:
        await admin.sync()
        return [entry.id if entry else "" for entry in map(admin.standing.fulfilling, declared)]

    return runtime.run(read) if declared else []


def without_consumed(key: str) -> str:
    """A queue's key, given that of its consumed messages. Any other stays as it is."""
    return lanes.uid(key) if key and lanes.is_consumed(key) else key


def by_key(caller: Caller, key: str) -> Backlog:
    async def subscription(admin: Admin) -> list[Backlog]:
        await admin.sync()
        entry = admin.inspector.subscription(key)
        return of_subscriptions(admin, [entry] if entry else [])

    definition = caller.catalog.by_uid.get(uid := without_consumed(key))
    if definition and (uid == key or definition.kind == "queue"):
        found = [Backlog(definition, is_consumed=uid != key)]
    else:
        found = runtime.run(subscription)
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
    if kind == "consumed":
        return find(caller, name, "queue").consumed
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


def by_any_name(caller: Caller, text: str) -> Backlog | None:
    """Like `parse`, for what a person types: a bare name may also be a physical one."""
    for address in (text, f"queue://{text}", f"topic://{text}"):
        with suppress(WaypostError):
            return parse(caller, address)
    return None


_visible: dict[tuple[object, ...], list[Backlog]] = {}


def destinations(caller: Caller) -> list[Backlog]:
    """The queues and topics that the caller may see, by name. Kept until the catalog changes."""
    known = caller.catalog
    key = known.registry_id, known.revision, caller.principal.credential, caller.team
    if (found := _visible.get(key)) is None:
        visible = (each for each in map(Backlog, known.by_uid.values()) if each.is_listed(caller))
        found = sorted(visible, key=lambda each: (each.name.casefold(), each.name, each.kind))
        if len(_visible) >= 16:
            _visible.clear()
        _visible[key] = found
    return found


def dead_letters_of(caller: Caller, backlog: Backlog) -> Backlog | None:
    """The queue that a backlog's dead letters go to, once it exists (EXT-6)."""
    definition = caller.catalog.queues.get(backlog.definition.companion("dead_letter_queue"))
    return Backlog(definition) if definition else None
