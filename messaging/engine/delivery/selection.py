"""A pass for consumers that cannot take just anything: selectors (QUEUE-2) and groups (EXT-2).

Each feed scans on from its own cursors and judges the headers that it has not seen. The feeds
then pick from their candidates in turn, and one claim takes those that are still there.
"""

import msgspec

from messaging.engine.delivery.feed import FIRST_SCAN, Feed, Search
from messaging.engine.delivery.heads import read_heads
from messaging.model import tickets
from messaging.model.stored import STEP, in_steps
from messaging.store import ops, paging
from messaging.store.shard import Shard
from messaging.store.spooling import fetching

_PAST_ALL = "~"


class Progress(msgspec.Struct):
    """What one scan has shown a feed. Its search takes that in only once all has been read."""

    scanned: ops.Scanned
    found: list[str]
    cursors: dict[str, str]
    frontier: str  # the ticket up to which no better candidate can be hiding
    is_exhausted: bool  # whether it has now seen all


async def choose(shard: Shard, feeds: list[Feed]) -> list[ops.Hold] | None:
    """Claim for each feed of one lane the next messages that it may have, if any.

    None if the store has turned the claim back as stale.
    """
    nothing: list[ops.Hold] = [("", [], False) for _ in feeds]
    if not feeds:
        return nothing
    lane, state = feeds[0].lane, feeds[0].state
    wakes = state.wakes
    searches = [feed.search for feed in feeds]
    progress = await _scan(shard, feeds)
    if not progress or any(s is not feed.search for feed, s in zip(feeds, searches, strict=True)):
        return nothing  # The spool or a selector has changed meanwhile.
    picks = _pick(feeds, [each.frontier for each in progress])
    holds = nothing
    if any(picks):
        seen = searches[0].seen
        if progress[0].scanned.is_spooled:
            next_ones = next(in_steps([t for search in searches for t in search.candidates[:STEP]]))
            picked = [ticket for its in picks for ticket in its]
            spills = await fetching.fetch(shard, lane, picked, next_ones)
            seen = msgspec.structs.replace(seen, spills=spills)
        takers = [
            ops.Choice(feed.id, its, feed.note) for feed, its in zip(feeds, picks, strict=True)
        ]
        result = await shard.writer.run(ops.claim_chosen(lane, seen, takers, bool(state.owner)))
        if result == "stale":
            return None
        if result == "reserved":
            for feed in feeds:
                feed.drained_at = wakes
            return nothing
        holds = result
        claimed = {ticket for hold in holds for ticket in hold[1]}
        refused = {search: set(its) - claimed for search, its in zip(searches, picks, strict=True)}
        for search in (feed.search for feed in state.feeds):
            search.pass_over(its := refused.get(search, ()))
            search.candidates = [t for t in search.candidates if t not in claimed and t not in its]
    for feed, search, its_progress in zip(feeds, searches, progress, strict=True):
        if its_progress.is_exhausted and search is feed.search and not search.candidates:
            feed.drained_at = wakes
    return holds


async def _scan(shard: Shard, feeds: list[Feed]) -> list[Progress] | None:
    """Extend the feeds' candidates. None if that has to be tried again."""
    lane, searches, scans, bounds = feeds[0].lane, [feed.search for feed in feeds], [], []
    for feed, search in zip(feeds, searches, strict=True):
        need = max(1, min(feed.consumer.allowance()[0], STEP))
        # With enough candidates, only a higher priority is worth a look.
        below = search.candidates[need - 1][0] if len(search.candidates) >= need else ""
        bounds.append(below)
        scans.append(ops.scan(lane, search.seen, search.cursors, below, max(search.limit, need)))
    progress = []
    for result, below in zip(await shard.read_all(scans), bounds, strict=True):
        if not (listed := await _list(shard, msgspec.convert(result, ops.Scanned), below)):
            return None
        progress.append(listed)
    unjudged = {
        t for f, each in zip(feeds, progress, strict=True) if f.selector for t in each.found
    }
    with_counts = any(feed.reads_count for feed in feeds)
    heads = await read_heads(shard, lane, list(unjudged), with_counts=with_counts)
    for feed, each in zip(feeds, progress, strict=True):
        if feed.reads_count and (returned := set(each.scanned.returned)):
            # What it thought of these no longer holds.
            feed.search.candidates = [t for t in feed.search.candidates if t not in returned]
        if selector := feed.selector:
            each.found = [t for t in each.found if t in heads and selector(heads[t])]
    others: list[list[str]] = [[] for _ in feeds]
    if progress[0].scanned.is_grouped and any(each.found for each in progress):
        others = await shard.read_all(
            [ops.others_groups(lane, f.id, p.found) for f, p in zip(feeds, progress, strict=True)]
        )
    feeds[0].state.grouped = progress[0].scanned.is_grouped
    is_sound = list(map(_take_in, searches, progress, others))
    return progress if all(is_sound) else None


async def _list(shard: Shard, scanned: ops.Scanned, below: str) -> Progress | None:
    progress = Progress(scanned, scanned.returned, {}, _PAST_ALL, is_exhausted=not below)
    for start, (listed, is_cut, parts, next_part) in scanned.pages:
        page: ops.Page = listed, is_cut, parts, isinstance(next_part, str) and next_part
        if not (merged := await paging.merge(shard, page, start, STEP)):
            return None
        found, reached = merged
        progress.found += found
        last = max(tickets.place(found[-1]) if found else start, paging.last_place(page))
        progress.cursors[start[0]] = reached or last
        if not scanned.is_complete or reached:
            progress.frontier, progress.is_exhausted = progress.cursors[start[0]] + "~", False
        if reached:
            break
    if scanned.has_more_returns:
        progress.frontier, progress.is_exhausted = "", False
    return progress


def _take_in(search: Search, progress: Progress, others: list[str]) -> bool:
    """Returns False if the search has had to start afresh, so that nothing can be picked yet."""
    scanned = progress.scanned
    search.seen = scanned.seen
    if scanned.is_afresh:
        search.start_afresh()
    elif scanned.freed and not search.take_in_freed(
        None if scanned.freed is True else scanned.freed
    ):
        search.start_afresh()
        return False
    search.cursors |= progress.cursors
    search.pass_over(others)
    found = sorted(set(progress.found).difference(others)) if others else progress.found
    search.add(found)
    search.limit = FIRST_SCAN if found or scanned.is_complete else min(4 * search.limit, STEP)
    return True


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
        again, top = [], turns[0][0].priority  # The feeds come with the highest first.
        for turn in turns:
            feed, candidates, frontier, picked, room = turn
            if feed.priority < top:
                again.append(turn)
                continue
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
