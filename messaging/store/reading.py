"""Reading messages and indexes, wherever they are. This changes no message."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator

import msgspec

from messaging.model import counts, strips, tickets
from messaging.model.branches import BranchRecord
from messaging.model.counts import Counts
from messaging.model.stored import STEP, Listing, State, Stored
from messaging.store import entries, ops, paging
from messaging.store.link import hash_fields
from messaging.store.shard import Shard
from messaging.store.spooling import loans, opening
from waypost.envelope import decode
from waypost.errors import IllegalArgument

_NOTHING = Counts()
_FIELDS_A_CALL = 2000
_OLDEST_A_CALL = 200
_STAGED_POLL_SECONDS = 0.01
_TRIES = 100  # at reading a message that keeps moving between Redis and the spool


async def payloads(
    shard: Shard, lane: str, wanted: list[str], *, whole: bool, held: bool = False
) -> dict[str, bytes]:
    """The stored bytes by ticket. Unless `whole`, no large bodies. What is `held` is in no part.

    A message that has left its lane may still be found, while others keep its entry in the log.
    """
    found: dict[str, bytes] = {}

    def pick(entry: int, content: entries.Content, its: list[str]) -> None:
        unpacked = entries.unpack(content, its[0])
        if len(its) < len(unpacked):  # The others are likely to be wanted next.
            shard.recent.add(lane, entry, unpacked)
        for ticket in its:
            if (index := tickets.index(ticket) or 1) <= len(unpacked):
                found[ticket] = unpacked[index - 1]

    for _ in range(_TRIES):
        if not (by_entry := entries.by_entry(wanted)):
            break
        located = await entries.locate(shard, lane, list(by_entry))
        read = await entries.read(shard, lane, located, whole=whole)
        read |= await loans.read(shard, lane, located, wanted, claimed=held)
        for entry, content in read.items():
            pick(entry, content, by_entry.pop(entry))
        if held or not (missing := [ticket for its in by_entry.values() for ticket in its]):
            break
        where = await opening.locate(shard, lane, missing)
        for edit, positions in where.spooled:
            if blobs := await opening.read_blobs(shard, edit, positions, whole=whole):
                spooled = entries.by_entry(edit.contents.tickets[at] for at in positions)
                for entry, its in spooled.items():
                    pick(entry, opening.content(edit, entry, blobs), its)
        wanted = [ticket for ticket in (*where.dues, *where.holders) if ticket not in found]
    return found


async def knows_sender(shard: Shard, name: str) -> bool:
    return bool(await shard.ask("HEXISTS", shard.keys.senders, name))


async def lane_counts(shard: Shard, lanes: list[str]) -> dict[str, Counts]:
    stored = await _stored_counts(shard, lanes)
    return {lane: counts.decode(value) if value else _NOTHING for lane, value in stored}


async def lane_sizes(shard: Shard, lanes: list[str]) -> dict[str, int]:
    stored = await _stored_counts(shard, lanes)
    return {lane: int(counts.decode_bytes(value)) for lane, value in stored if value}


async def _stored_counts(shard: Shard, lanes: list[str]) -> Iterator[tuple[str, bytes | None]]:
    starts = range(0, len(lanes), _FIELDS_A_CALL)
    pages = await shard.ask_all(
        [("HMGET", shard.keys.lanes, *lanes[start : start + _FIELDS_A_CALL]) for start in starts]
    )
    return zip(lanes, (value for page in pages for value in page), strict=True)


async def all_counts(shard: Shard) -> dict[str, Counts]:
    return {lane: counts.decode(its) for lane, its in (await packed_counts(shard)).items()}


async def packed_counts(shard: Shard) -> dict[str, bytes]:
    return await hash_fields(shard.ask, shard.keys.lanes)


async def held_after(shard: Shard, lane: str, cursor: str, limit: int) -> list[str]:
    """Held tickets, in the order in which they would be delivered."""
    place = tickets.place_of(cursor)
    start, most = "[" + place[: tickets.ENTRY_END], limit + 100  # Its entry may have 99 before it.
    page = await shard.ask("ZRANGE", shard.keys.holds(lane), start, "+", "BYLEX", "LIMIT", 0, most)
    found = strips.tickets_of(item.decode().partition("|")[0] for item in page)
    return [ticket for ticket in found if tickets.place(ticket) > place][:limit]


async def trashed(shard: Shard, lane: str, after: str, limit: int) -> list[str]:
    """Entries of the trash, each "bin|due|ticket". An empty `after` starts at the front."""
    page = await shard.ask(
        "ZRANGE", shard.keys.trash(lane), "(" + after, "+", "BYLEX", "LIMIT", 0, limit
    )
    return [member.decode() for member in page]


async def oldest_ms(shard: Shard, wanted: list[str]) -> dict[str, int]:
    """When each lane's oldest ready message was stored. Lanes with none are left out."""
    found: dict[str, int] = {}
    for start in range(0, len(wanted), _OLDEST_A_CALL):
        found |= await paging.oldest(shard, wanted[start : start + _OLDEST_A_CALL])
    return found


async def listing(
    shard: Shard, lane: str, state: State, cursor: str = "", limit: int = 50
) -> Listing:
    """Tickets after `cursor`, at a cost that does not depend on the depth.

    Ready and held ones come in delivery order, and their cursor is the last ticket. Delayed ones
    come by due time.
    """
    limit = min(limit, STEP)
    if state != "delayed":
        after = paging.ready_after if state == "ready" else held_after
        found = await after(shard, lane, cursor, limit + 1)
        return Listing(found[:limit], found[limit - 1] if len(found) > limit else None)
    number, _, ticket = cursor.partition("-")
    if number and not (number.isascii() and number.isdigit() and len(number) < 20):
        raise IllegalArgument(f'"{cursor}" is not a cursor of {state} messages.')
    page = await paging.delayed_after(shard, lane, int(number or 0), ticket, limit + 1)
    last = f"{page[limit - 1][1]}-{page[limit - 1][0]}" if len(page) > limit else None
    return Listing([ticket for ticket, _ in page[:limit]], last)


async def cursor_at(shard: Shard, lane: str, position: int) -> str:
    """The cursor of the ready page that starts at `position`, counted from 0."""
    if position <= 0:
        return ""
    ready = (await lane_counts(shard, [lane]))[lane].ready
    return await paging.ready_at(shard, lane, position - 1, ready) or "~"


async def messages(
    shard: Shard, lane: str, wanted: list[str], *, whole: bool = False
) -> list[Stored]:
    """Those of the tickets that are still in the lane. Unless `whole`, no large bodies."""
    wanted = list(filter(tickets.is_ticket, wanted))
    where = await opening.locate(shard, lane, wanted)
    wanted = [ticket for ticket in wanted if ticket in where.dues or ticket in where.holders]
    read = await payloads(shard, lane, wanted, whole=whole)
    found = []
    for ticket in wanted:
        if ticket in read:
            due_ms, holder = where.dues.get(ticket, 0), where.holders.get(ticket, "")
            found.append(
                Stored(
                    lane=lane,
                    ticket=ticket,
                    state="held" if holder else "delayed" if due_ms else "ready",
                    envelope=decode(read[ticket]),
                    whole=whole or tickets.size(ticket) <= tickets.LARGE_BYTES,
                    deliveries=int(where.marks.get(ticket, "0").partition(",")[0]) + bool(holder),
                    due_ms=due_ms,
                    holder=holder,
                )
            )
    return found


async def all_tickets(shard: Shard, lane: str) -> AsyncIterator[list[str]]:
    """Every ticket, the trash included. Ready ones come last, since the others turn into that."""
    after = ""
    while entries := await trashed(shard, lane, after, STEP):
        after = entries[-1]
        yield [each.rpartition("|")[2] for each in entries]
    states: tuple[State, ...] = ("held", "delayed", "ready")
    for state in states:
        cursor: str | None = ""
        while cursor is not None:
            page = await listing(shard, lane, state, cursor, STEP)
            cursor = page.cursor
            yield page.tickets


async def branch(shard: Shard, xid: str) -> BranchRecord | None:
    text = await shard.ask("HGET", shard.keys.branches, xid)
    return msgspec.json.decode(text, type=BranchRecord) if text else None


async def branches(shard: Shard) -> list[BranchRecord]:
    """The branches in doubt, and those that an operator has settled."""
    stored = await shard.ask("HVALS", shard.keys.branches)
    return [msgspec.json.decode(text, type=BranchRecord) for text in stored]


async def branch_sends(shard: Shard, xid: str) -> bytes | None:
    """What its `BranchChange` gave, while the branch is prepared."""
    stored: bytes | None = await shard.ask("HGET", shard.keys.branch_sends, xid)
    return stored


async def staged(shard: Shard) -> dict[str, ops.Staged]:
    """The shares of crossings that wait on a shard for their decision, by id."""
    fields = await hash_fields(shard.ask, shard.keys.crossings)
    return {
        crossing: msgspec.json.decode(record, type=ops.Staged)
        for crossing, record in fields.items()
        if not crossing.endswith("!")
    }


async def outwait_staged(shard: Shard, is_awaited: Callable[[ops.Staged], bool]) -> None:
    """Return once those of the shares that are staged now have been finished."""
    waiting = [crossing for crossing, record in (await staged(shard)).items() if is_awaited(record)]
    while waiting and any(await shard.ask("HMGET", shard.keys.crossings, *waiting)):
        await asyncio.sleep(_STAGED_POLL_SECONDS)
