"""Opening and deleting subscriptions (the TOPIC rules)."""

import secrets
from typing import TYPE_CHECKING

from msgspec.structs import replace

from messaging import limits
from messaging.engine.addresses import Member
from messaging.engine.clock import now_ms
from messaging.engine.directory import Amendment
from messaging.engine.entries import Direct, SubscriptionEntry
from messaging.store import keys, reading
from registry.definitions import Principal, Right
from waypost.destinations import Name
from waypost.errors import IllegalArgument, IllegalState, InvalidDestination, JMSError
from waypost.frames import ConsumerSpec

if TYPE_CHECKING:
    from messaging.engine.connection import Connection
    from messaging.engine.node import Node


def check_spec(spec: ConsumerSpec) -> None:
    named = spec.subscription is not None
    if named != (spec.durable or spec.shared):
        raise IllegalArgument("A subscription has a name if, and only if, it is durable or shared.")
    if named and not 0 < len(spec.subscription or "") <= limits.NAME_LENGTH:
        raise InvalidDestination(f"A subscription name has 1 to {limits.NAME_LENGTH} characters.")
    if spec.shared and spec.no_local:
        raise IllegalArgument("A shared subscription cannot omit local messages.")  # TOPIC-8
    if spec.direct and (named or spec.replay):
        raise IllegalArgument("Direct delivery is for plain subscriptions, without replay.")


def plan_open(
    connection: "Connection", spec: ConsumerSpec, topic: Member, amendment: Amendment
) -> SubscriptionEntry:
    """The subscription for a new consumer: one that exists, or one added to `amendment`."""
    node, directory = connection.node, connection.node.directory
    wanted = _new_entry(connection, spec, topic)
    existing = directory.named_subscriptions.get(wanted.key) if wanted.name else None
    if existing:
        in_use = existing.id in directory.consumers
        if existing.shared != wanted.shared:  # TOPIC-7
            kind = "a shared" if existing.shared else "an unshared"
            raise JMSError(f'"{wanted.name}" is already {kind} durable subscription.')
        if in_use and not wanted.shared:  # TOPIC-4
            raise JMSError(f'Subscription "{wanted.name}" already has a consumer.')
        if _terms(existing) == _terms(wanted):
            if not in_use and existing.owner.user_id != wanted.owner.user_id:
                amendment.put.append(existing := replace(existing, owner=wanted.owner))
            return existing
        if _terms(existing)[1:] == _terms(wanted)[1:] and _is_on(node, existing, topic):
            # Another way to the same topic is no change of topic, so the backlog stays.
            if not in_use:
                existing = replace(
                    existing, topic=wanted.topic, topic_uid=wanted.topic_uid, owner=wanted.owner
                )
                amendment.put.append(existing)
            return existing
        if in_use:  # TOPIC-6
            raise JMSError(
                f'Subscription "{wanted.name}" is in use with another topic or selector.'
            )
        _require_owner(node, connection.principal, existing)
        directory.remove(amendment, [existing.id])
    amendment.put.append(wanted)
    if wanted.replaying:
        amendment.replaying.append(wanted.id)
    return wanted


async def unsubscribe(connection: "Connection", name: str) -> None:
    """TOPIC-9"""
    node = connection.node
    await node.sync()
    entry = node.directory.named_subscriptions.get((True, connection.client_id, name))
    if entry is None:
        raise InvalidDestination(f'There is no durable subscription "{name}".')
    _require_owner(node, connection.principal, entry)
    if (await reading.lane_counts(node.store, [entry.id]))[entry.id].held:
        raise JMSError(f'Subscription "{name}" has messages that are not acknowledged yet.')
    await delete(node, entry.id)


async def delete(node: "Node", lane: str) -> None:
    """Delete a subscription that has no consumer, and its backlog."""

    def plan(amendment: Amendment) -> None:
        if lane not in node.directory.subscriptions:
            raise InvalidDestination("The subscription no longer exists.")
        if lane in node.directory.consumers:
            raise JMSError("The subscription has an open consumer.")
        node.directory.remove(amendment, [lane])

    await node.amend(plan)


def _require_owner(node: "Node", principal: Principal, entry: SubscriptionEntry) -> None:
    """Only one who could consume a backlog may throw it away."""
    if topic := node.addresses.topic_of(entry):
        node.addresses.require(principal, Right.CONSUME, topic)


def _is_on(node: "Node", entry: SubscriptionEntry, topic: Member) -> bool:
    present = node.addresses.topic_of(entry)
    return present is not None and present.destination == topic.destination


def _terms(entry: SubscriptionEntry) -> tuple[object, ...]:
    return entry.topic_uid or entry.topic, entry.selector, bool(entry.no_local)


def _new_entry(connection: "Connection", spec: ConsumerSpec, topic: Member) -> SubscriptionEntry:
    if spec.durable and topic.temporary:
        raise InvalidDestination("A temporary topic cannot have a durable subscription.")  # TEMP-2
    if spec.durable and not spec.shared and not connection.client_id:
        raise IllegalState("An unshared durable subscription needs a client id.")  # TOPIC-4
    direct: Direct = ""
    if spec.direct:
        direct = "all"
    elif spec.auto_ack and spec.subscription is None and not spec.replay:
        direct = "non_persistent"
    by_name = isinstance(spec.destination, Name)
    origin = connection.client_origin if spec.durable else connection.origin
    return SubscriptionEntry(
        id=keys.subscription_lane(secrets.token_hex(8)),
        topic=spec.destination if by_name else topic.destination,
        topic_uid="" if by_name else topic.definition.uid,
        owner=connection.principal,
        since_ms=now_ms(),
        name=spec.subscription or "",
        client_id=connection.client_id,
        durable=spec.durable,
        shared=spec.shared,
        selector=spec.selector or "",
        coerce=spec.coerce,
        no_local=origin if spec.no_local else "",
        direct=direct,
        node=connection.node.id if direct else "",
        replaying=spec.replay,
    )
