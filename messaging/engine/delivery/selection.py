"""A pass for consumers that cannot take just anything: selectors (QUEUE-2) and groups (EXT-2).

Each feed scans on from its own cursors and judges the headers that it has not seen. The feeds
then pick from their candidates in turn, and one claim takes those that are still there.
"""

from messaging.engine.delivery.feed import FIRST_SCAN, Feed
from messaging.model import tickets
from messaging.model.stored import STEP
from messaging.store import ops, reading
from messaging.store.store import Store
from waypost.envelope import Envelope, decode

_PAST_ALL = "~"


async def choose(store: Store, feeds: list[Feed]) -> list[ops.Hold]:
    """Claim for each feed of one lane the next messages that it may have, if any."""
    nothing: list[ops.Hold] = [("", [], False) for _ in feeds]
    if not feeds:
        return nothing
    lane, state = feeds[0].lane, feeds[0].state
    wakes = state.wakes
    searches = [feed.search for feed in feeds]
    frontiers, exhausted = await _scan(store, feeds)
    if any(search is not feed.search for feed, search in zip(feeds, searches, strict=True)):
        return nothing  # A selector has changed meanwhile.
    picks = _pick(feeds, frontiers)
    holds = nothing
    if any(picks):
        takers = [ops.Choice(feed.id, picked) for feed, picked in zip(feeds, picks, strict=True)]
        op = ops.claim_chosen(lane, searches[0].epoch, takers, bool(state.owner))
        result = await store.writer.run(op)
        if result == "stale":
            return nothing
        if result == "reserved":
            for feed in feeds:
                feed.drained_at = wakes
            return nothing
        holds = result
        claimed = {ticket for hold in holds for ticket in hold[1]}
        tried = dict(zip(feeds, map(set, picks), strict=True))
        for feed in state.feeds:
            gone = claimed | tried[feed] if feed in tried else claimed
            feed.search.candidates = [t for t in feed.search.candidates if t not in gone]
    for feed, done in zip(feeds, exhausted, strict=True):
        if done and not feed.search.candidates:
            feed.drained_at = wakes
    return holds


async def _scan(store: Store, feeds: list[Feed]) -> tuple[list[str], list[bool]]:
    """Extend the feeds' candidates.

    Returns, for each feed, the ticket up to which no better candidate can be hiding, and whether
    it has now seen all.
    """
    searches, scans, bounds = [feed.search for feed in feeds], [], []
    for feed, search in zip(feeds, searches, strict=True):
        need = max(1, min(feed.consumer.allowance()[0], STEP))
        # With enough candidates, only a higher priority is worth a look.
        below = search.candidates[need - 1] if len(search.candidates) >= need else None
        bounds.append(below)
        limit = max(search.limit, need)
        scans.append(
            ops.scan(
                feed.lane, feed.id, search.epoch, search.cursors, search.returns_seen, below, limit
            )
        )
    results = await store.read_all(scans)
    unjudged = {t for feed, r in zip(feeds, results, strict=True) if feed.selector for t in r[3]}
    heads = await _heads(store, feeds[0].lane, list(unjudged))
    frontiers, exhausted = [], []
    for feed, search, below, result in zip(feeds, searches, bounds, results, strict=True):
        epoch, afresh, grouped, found, frontier, cursors, search.returns_seen, more_returns = result
        search.epoch, feed.state.grouped = epoch, grouped
        if afresh:
            search.candidates = []
        search.cursors = {ticket[0]: ticket for ticket in cursors}
        if selector := feed.selector:
            found = [ticket for ticket in found if ticket in heads and selector(heads[ticket])]
        search.add(found)
        search.limit = min(4 * search.limit, STEP) if frontier and not found else FIRST_SCAN
        frontiers.append("" if more_returns else frontier or _PAST_ALL)
        exhausted.append(not (frontier or more_returns or below))
    return frontiers, exhausted


async def _heads(store: Store, lane: str, wanted: list[str]) -> dict[str, Envelope]:
    payloads = {t: p for t, p in zip(wanted, store.recent.get(wanted), strict=True) if p}
    missing = [ticket for ticket in wanted if ticket not in payloads]
    payloads |= await reading.payloads(store, lane, missing, whole=False)
    return {ticket: decode(payload) for ticket, payload in payloads.items()}


def _pick(feeds: list[Feed], frontiers: list[str]) -> list[list[str]]:
    picks: list[list[str]] = [[] for _ in feeds]
    taken: set[str] = set()
    # A group stays with whoever picks from it first, or its messages could overtake each other.
    groups: dict[str, Feed] = {}
    turns = [
        (feed, iter(feed.search.candidates), frontier, picked, list(feed.consumer.allowance()))
        for feed, frontier, picked in zip(feeds, frontiers, picks, strict=True)
    ]
    while turns and len(taken) < STEP:
        again = []
        for turn in turns:
            feed, candidates, frontier, picked, room = turn
            if room[0] <= 0 or room[1] <= 0:
                continue
            for ticket in candidates:
                if ticket > frontier:
                    break
                group = tickets.group(ticket)
                if ticket in taken or (group and groups.setdefault(group, feed) is not feed):
                    continue
                taken.add(ticket)
                picked.append(ticket)
                room[0] -= 1
                room[1] -= tickets.size(ticket)
                again.append(turn)
                break
        turns = again
    return picks
