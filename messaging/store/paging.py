"""A lane's waiting messages in order, whether they are in Redis or the spool."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable

from messaging.model import strips, tickets
from messaging.model.stored import STEP
from messaging.model.tickets import beside, place_of
from messaging.store import ops
from messaging.store.shard import Shard
from messaging.store.spool import parts
from messaging.store.spooling import opening

_DUE_DIGITS = 13
_FROM_THE_BACK = 20 * STEP  # A position so near the end is counted from there.


async def merge(
    shard: Shard, page: ops.Page, start: str, limit: int, *, backwards: bool = False
) -> tuple[list[str], str | None] | None:
    """Up to `limit` items of a page and its parts that lie beyond the place `start`, nearest first.

    Also gives the place up to which none is left out, or None if the page has no more. Gives None
    alone if a part has changed, so that the page has to be read again.
    """
    listed, is_cut, shelved, next_part = page
    width, nearest = len(start), max if backwards else min
    items = sorted(strips.tickets_of(listed))
    edges = [items[0 if backwards else -1][:width]] if is_cut else []
    if next_part:
        edges.append(beside(next_part, 1 if backwards else -1))

    def within(ordered: list[str]) -> list[str]:
        edge = nearest(edges, default="" if backwards else "~")
        low, high = (edge, start) if backwards else (start + "~", edge + "~")
        found = ordered[bisect_left(ordered, low) : bisect_right(ordered, high)]
        if len(found) > limit:
            found = found[-limit:] if backwards else found[:limit]
            edges.append(found[0 if backwards else -1][:width])
        return found

    items = within(items)
    beginnings = [(_range(each)[backwards], each) for each in shelved]
    for beginning, each in sorted(beginnings, reverse=backwards):
        if nearest(beginning, *edges, beginning) != beginning:
            break
        if not (edit := await opening.open_part(shard, each)):
            return None
        its = [edit.contents.items[position] for position in edit.part.waiting.positions()]
        items = within(sorted(items + its))
    return items[::-1] if backwards else items, nearest(edges, default=None)


def last_place(page: ops.Page) -> str:
    """Where the last of a page's parts ends."""
    return max((_range(each)[1] for each in page[2]), default="")


def _range(shelved: ops.Shelved) -> tuple[str, str]:
    part = parts.decode(shelved[1])
    return part.due_places or part.places


async def _walk(
    shard: Shard,
    page: Callable[[str, int], ops.Op[ops.Page]],
    start: str | None,
    limit: int,
    *,
    backwards: bool = False,
) -> list[str]:
    found: list[str] = []
    while start is not None and (wanted := min(limit - len(found), STEP + 1)):
        listed = await shard.read(page(start, wanted))
        if merged := await merge(shard, listed, start, wanted, backwards=backwards):
            found, start = found + merged[0], merged[1]
    return found


async def ready_after(shard: Shard, lane: str, cursor: str, limit: int) -> list[str]:
    """Ready tickets in delivery order."""
    return await _walk(
        shard, lambda *page: ops.page_ready(lane, *page, backwards=False), place_of(cursor), limit
    )


async def ready_before(shard: Shard, lane: str, cursor: str, limit: int) -> list[str]:
    """The ready tickets before a cursor, nearest first."""

    def page(place: str, wanted: int) -> ops.Op[ops.Page]:
        return ops.page_ready(lane, place, wanted, backwards=True)

    return await _walk(shard, page, place_of(cursor), limit, backwards=True)


async def delayed_after(
    shard: Shard, lane: str, due_ms: int, cursor: str, limit: int
) -> list[tuple[str, int]]:
    """Tickets with their due times, in the order of those."""
    start = f"{min(due_ms, 10**_DUE_DIGITS - 1):0{_DUE_DIGITS}}{place_of(cursor)}"
    found = await _walk(shard, lambda *page: ops.page_delayed(lane, *page), start, limit)
    return [(item[_DUE_DIGITS:], int(item[:_DUE_DIGITS])) for item in found]


async def ready_at(shard: Shard, lane: str, position: int, ready: int) -> str | None:
    """The ticket at a position, counted from 0, in a lane that has `ready` of them."""
    if position >= ready:
        return None
    if ready - position < min(position, _FROM_THE_BACK):
        return next(reversed(await ready_before(shard, lane, "~", ready - position)), None)
    place, skipped = "", 0
    while True:
        counted, reached, covering = await shard.read(
            ops.skip_ready(lane, place, position - skipped)
        )
        if not reached:
            return None
        skipped += counted
        if reached == place or skipped == position:
            break
        place = reached
    for each in covering:  # Those that begin earlier were counted whole.
        if _range(each)[0] < reached and (edit := await opening.open_part(shard, each)):
            its = map(edit.contents.tickets.__getitem__, edit.part.waiting.positions())
            skipped -= sum(ticket >= reached for ticket in its)
    found = await ready_after(shard, lane, beside(reached, -1), position - skipped + 1)
    return found[-1] if found else None


async def oldest(shard: Shard, wanted: list[str]) -> dict[str, int]:
    """When each lane's oldest ready message was stored. Lanes with none are left out."""
    found = zip(wanted, await shard.read(ops.oldest(wanted)), strict=True)
    return {lane: tickets.stored_ms(place) for lane, place in found if place}
