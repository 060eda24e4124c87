"""A topic's retained history (EXT-16): trimming it, and giving it to a new subscription."""

from typing import TYPE_CHECKING

import msgspec

from messaging.engine import intake, origins
from messaging.engine.clock import now_ms
from messaging.engine.directory import Amendment
from messaging.engine.entries import SubscriptionEntry
from messaging.engine.routing import retains
from messaging.store import keys, ops, reading, tickets
from registry.definitions import Definition
from waypost.envelope import decode
from waypost.selectors import compile_selector

if TYPE_CHECKING:
    from messaging.engine.node import Node


async def run(node: "Node", subscription: SubscriptionEntry) -> None:
    """Fill a subscription from history. If this is cut short, its next consumer does it again."""
    retaining = filter(retains, node.catalog.topics.values())
    for topic in [each for each in retaining if origins.collects(node, subscription, each)]:
        await _adopt(node, subscription, topic)
    await node.store.writer.run(ops.end_replay(subscription.id))

    def plan(amendment: Amendment) -> None:
        if entry := node.directory.subscriptions.get(subscription.id):
            amendment.put.append(msgspec.structs.replace(entry, replaying=False))

    await node.amend(plan)


async def trim(node: "Node", topic: Definition, kept: int) -> None:
    """Drop what a topic's `kept` messages of history hold beyond its present limits."""
    history = keys.history_lane(topic.uid)
    excess = kept - topic.retain_count if topic.retain_count or not retains(topic) else 0
    while page := await reading.ready_after(node.store, history, "", ops.STEP):
        oldest = _oldest_ms(topic)
        old = [t for n, t in enumerate(page) if n < excess or tickets.stored_ms(t) < oldest]
        if old:
            await node.store.writer.run(ops.remove(history, old, "removed"))
        if len(old) < ops.STEP:
            return
        excess -= len(old)


def _oldest_ms(topic: Definition) -> int:
    return now_ms() - topic.retain_ms if topic.retain_ms else 0


async def _adopt(node: "Node", subscription: SubscriptionEntry, topic: Definition) -> None:
    history, oldest = keys.history_lane(topic.uid), _oldest_ms(topic)
    selector = compile_selector(subscription.selector, coerce=subscription.coerce)
    # Newest first: trimming takes the oldest meanwhile, and so cannot leave a gap.
    cursor = "~"
    while page := await reading.ready_before(node.store, history, cursor, ops.STEP):
        cursor = page[-1]
        page = [ticket for ticket in page if tickets.stored_ms(ticket) >= oldest]
        if not page:
            return
        items = []
        for ticket, head in (
            await reading.payloads(node.store, history, page, whole=False)
        ).items():
            envelope = decode(head)
            if not 0 < envelope.expires_ms <= now_ms() and (not selector or selector(envelope)):
                suffix = intake.ticket_suffix(envelope, tickets.size(ticket))
                items.append((ticket, tickets.with_suffix(ticket, suffix), envelope.deliver_ms))
        if items:
            lane, run = subscription.id, node.store.writer.run
            await run(ops.note_sources(lane, [(lane, topic.uid, topic.name)]))
            await run(ops.adopt(lane, history, items))
