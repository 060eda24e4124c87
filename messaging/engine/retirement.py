"""How a durable subscription ends without losing its messages (TOPIC-6, TOPIC-9).

It first only stops collecting and gives up its name. One that was replaced stays, set aside, until
someone deletes it. One that was deleted stays for as long as that can be undone.
"""

import logging
from typing import TYPE_CHECKING

from django.db import Error
from msgspec.structs import replace

from messaging import limits, records
from messaging.engine import origins
from messaging.engine.clock import now_ms
from messaging.engine.definitions import in_sql
from messaging.engine.directory import Amendment
from messaging.engine.entries import Retired, Retirement, SubscriptionEntry
from messaging.store import reading
from registry.definitions import Principal, Right
from waypost.errors import IllegalState, InvalidDestination, JMSError

if TYPE_CHECKING:
    from messaging.engine.connection import Connection
    from messaging.engine.node import Node

logger = logging.getLogger(__name__)


def retired(
    node: "Node", entry: SubscriptionEntry, how: Retirement, by: Principal
) -> SubscriptionEntry:
    """The entry as it is to be from now on. Call `record` once that has been applied."""
    topic = node.addresses.topic_of(entry)
    if topic and not topic.is_pattern:
        uid, name = topic.definition.uid, topic.definition.name
        entry = replace(entry, last_topic_uid=uid, last_topic_name=name)
        if how == "set_aside":
            entry = replace(entry, topic_uid="")  # so that it does not go with the topic
    return replace(entry, retired=Retired(how, by, now_ms(), was_set_aside=bool(entry.retired)))


async def unsubscribe(connection: "Connection", name: str) -> None:
    """TOPIC-9. Its owner must be able to read it all, and anyone else to repair it (TOPIC-13)."""
    node, by = connection.node, connection.principal
    await node.sync()
    entry = node.directory.named_subscriptions.get((True, connection.client_id, name))
    if entry is None or node.addresses.of_lane(entry.id) is None:
        raise InvalidDestination(f'There is no durable subscription "{name}".')
    is_owner = entry.owner.user_id == by.user_id
    await origins.require(node, by, Right.CONSUME if is_owner else Right.REPAIR, entry)
    if (await reading.lane_counts(node.store, [entry.id]))[entry.id].held:
        raise JMSError(f'Subscription "{name}" has messages that are not acknowledged yet.')
    await delete(node, entry.id, "unsubscribed", by)


async def delete(node: "Node", lane: str, how: Retirement, by: Principal) -> None:
    """Delete a subscription that has no consumer, so that it can be restored for a time."""

    def plan(amendment: Amendment) -> None:
        entry = node.directory.subscriptions.get(lane)
        if entry is None or entry.is_deleted:
            raise InvalidDestination("The subscription no longer exists.")
        if lane in node.directory.consumers:
            raise JMSError("The subscription has an open consumer.")
        amendment.put.append(retired(node, entry, how, by))

    await node.amend(plan)
    await record(node, lane)


async def restore(node: "Node", lane: str, by: Principal) -> str:
    """Undo a deletion, and give its title. If its name has been taken since, it is set aside."""

    def plan(amendment: Amendment) -> None:
        entry = node.directory.subscriptions.get(lane)
        if entry is None or not (entry.retired and entry.is_deleted):
            raise IllegalState("The subscription can no longer be restored.")
        if entry.topic_uid and not node.addresses.topic_of(entry):
            raise IllegalState("The subscription's topic has been deleted. Undo that first.")
        if entry.retired.was_set_aside or entry.key in node.directory.named_subscriptions:
            amendment.put.append(retired(node, entry, "set_aside", by))
        else:
            amendment.put.append(replace(entry, retired=None))

    await node.amend(plan)
    title = node.directory.subscriptions[lane].title
    await record(node, lane)
    return title


async def erase(node: "Node", lane: str) -> None:
    """Give up a retired subscription, and its messages, for good."""

    def plan(amendment: Amendment) -> None:
        if (entry := node.directory.subscriptions.get(lane)) and entry.retired:
            node.directory.remove(amendment, [lane])

    await node.amend(plan)


async def record(node: "Node", lane: str) -> None:
    """Put a retirement in the audit log. A client's own that leaves no message needs no record."""
    entry = node.directory.subscriptions.get(lane)
    if entry is None or entry.retired is None or entry.retired.recorded:
        return
    was = entry.retired
    counts = (await reading.lane_counts(node.store, [lane]))[lane]
    if was.how != "deleted" and not (counts.depth or counts.trashed):
        await erase(node, lane)
        return
    try:
        topic = node.addresses.governing(entry).definition
        await in_sql(records.subscription_retired, entry, topic, counts.depth)
    except Error as error:
        logger.warning("The end of a subscription will be recorded later: %s", error)
        return

    def plan(amendment: Amendment) -> None:
        if (latest := node.directory.subscriptions.get(lane)) and latest.retired == was:
            recorded = replace(was, recorded=True, at_ms=now_ms())  # The time to undo starts now.
            amendment.put.append(replace(latest, retired=recorded))

    await node.amend(plan)


async def tidy(node: "Node", at_ms: int) -> None:
    """Record what a crash left unrecorded, and erase what can no longer be restored."""
    for entry in list(node.directory.subscriptions.values()):
        if entry.retired is None:
            continue
        if not entry.retired.recorded:
            await record(node, entry.id)
        elif entry.is_deleted and entry.retired.at_ms + limits.KEPT_DELETED_MS <= at_ms:
            await erase(node, entry.id)
