"""Reading messages and indexes, wherever they are. This changes no message."""

from collections.abc import AsyncIterator, Iterator

import msgspec

from messaging.model import counts, strips, tickets
from messaging.model.branches import BranchRecord
from messaging.model.counts import Counts
from messaging.model.stored import STEP, Listing, State, Stored
from messaging.store import entries, keys, paging
from messaging.store.spooling import opening
from messaging.store.store import Store
from waypost.envelope import decode
from waypost.errors import IllegalArgument

_NOTHING = Counts()
_FIELDS_A_CALL = 2000
_OLDEST_A_CALL = 200
_TRIES = 100  # at reading a message that keeps moving between Redis and the spool


async def payloads(
    store: Store, lane: str, wanted: list[str], *, whole: bool, held: bool = False
) -> dict[str, bytes]:
    """The stored bytes by ticket. Unless `whole`, no large bodies. What is `held` is in Redis.

    A message that has left its lane may still be found, while others keep its entry in the log.
    """
    found: dict[str, bytes] = {}

    def pick(entry: int, content: entries.Content, its: list[str]) -> None:
        unpacked = entries.unpack(content, its[0])
        if len(its) < len(unpacked):  # The others are likely to be wanted next.
            store.recent.add(lane, entry, unpacked)
        for ticket in its:
            if (index := tickets.index(ticket) or 1) <= len(unpacked):
                found[ticket] = unpacked[index - 1]

    for _ in range(_TRIES):
        if not (by_entry := entries.by_entry(wanted)):
            break
        located = await entries.locate(store, lane, list(by_entry))
        for entry, content in (await entries.read(store, lane, located, whole=whole)).items():
            pick(entry, content, by_entry.pop(entry))
        if held or not (missing := [ticket for its in by_entry.values() for ticket in its]):
            break
        where = await opening.locate(store, lane, missing)
        for edit, positions in where.spooled:
            if blobs := await opening.read_blobs(store, edit, positions, whole=whole):
                spooled = entries.by_entry(edit.contents.tickets[at] for at in positions)
                for entry, its in spooled.items():
                    pick(entry, opening.content(edit, entry, blobs), its)
        wanted = [ticket for ticket in (*where.dues, *where.holders) if ticket not in found]
    return found


async def knows_sender(store: Store, name: str) -> bool:
    return bool(await store.ask("HEXISTS", keys.SENDERS, name))


async def lane_counts(store: Store, lanes: list[str]) -> dict[str, Counts]:
    starts = range(0, len(lanes), _FIELDS_A_CALL)
    pages = await store.ask_all(
        [("HMGET", keys.LANES, *lanes[start : start + _FIELDS_A_CALL]) for start in starts]
    )
    stored = (value for page in pages for value in page)
    return {
        lane: counts.decode(value) if value else _NOTHING
        for lane, value in zip(lanes, stored, strict=True)
    }


async def all_counts(store: Store) -> dict[str, Counts]:
    return {lane.decode(): counts.decode(its) for lane, its in (await _lanes(store)).items()}


async def fullest(store: Store) -> Iterator[tuple[str, Counts]]:
    """Every lane with its counts, those that hold the most bytes first."""
    found = sorted((await _lanes(store)).items(), key=lambda item: -counts.decode_bytes(item[1]))
    return ((lane.decode(), counts.decode(its)) for lane, its in found)


async def _lanes(store: Store) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    cursor = None
    while cursor != b"0":
        cursor, flat = await store.ask("HSCAN", keys.LANES, cursor or 0, "COUNT", _FIELDS_A_CALL)
        found.update(zip(flat[::2], flat[1::2], strict=True))
    return found


async def held_after(store: Store, lane: str, cursor: str, limit: int) -> list[str]:
    """Held tickets, in the order in which they would be delivered."""
    place = tickets.place_of(cursor)
    start, most = "[" + place[: tickets.ENTRY_END], limit + 100  # Its entry may have 99 before it.
    page = await store.ask("ZRANGE", keys.holds(lane), start, "+", "BYLEX", "LIMIT", 0, most)
    found = strips.tickets_of(item.decode().partition("|")[0] for item in page)
    return [ticket for ticket in found if tickets.place(ticket) > place][:limit]


async def trashed(store: Store, lane: str, after: str, limit: int) -> list[str]:
    """Entries of the trash, each "bin|due|ticket". An empty `after` starts at the front."""
    page = await store.ask("ZRANGE", keys.trash(lane), "(" + after, "+", "BYLEX", "LIMIT", 0, limit)
    return [member.decode() for member in page]


async def oldest_ms(store: Store, wanted: list[str]) -> dict[str, int]:
    """When each lane's oldest ready message was stored. Lanes with none are left out."""
    found: dict[str, int] = {}
    for start in range(0, len(wanted), _OLDEST_A_CALL):
        found |= await paging.oldest(store, wanted[start : start + _OLDEST_A_CALL])
    return found


async def last_sequence(store: Store) -> int:
    """No ticket so far has a higher sequence, and each later one will."""
    return int(await store.ask("HGET", keys.STATE, "sequence") or 0)


async def listing(
    store: Store, lane: str, state: State, cursor: str = "", limit: int = 50
) -> Listing:
    """Tickets after `cursor`, at a cost that does not depend on the depth.

    Ready and held ones come in delivery order, and their cursor is the last ticket. Delayed ones
    come by due time.
    """
    limit = min(limit, STEP)
    if state != "delayed":
        after = paging.ready_after if state == "ready" else held_after
        found = await after(store, lane, cursor, limit + 1)
        return Listing(found[:limit], found[limit - 1] if len(found) > limit else None)
    number, _, ticket = cursor.partition("-")
    if number and not (number.isascii() and number.isdigit() and len(number) < 20):
        raise IllegalArgument(f'"{cursor}" is not a cursor of {state} messages.')
    page = await paging.delayed_after(store, lane, int(number or 0), ticket, limit + 1)
    last = f"{page[limit - 1][1]}-{page[limit - 1][0]}" if len(page) > limit else None
    return Listing([ticket for ticket, _ in page[:limit]], last)


async def cursor_at(store: Store, lane: str, position: int) -> str:
    """The cursor of the ready page that starts at `position`, counted from 0."""
    if position <= 0:
        return ""
    ready = (await lane_counts(store, [lane]))[lane].ready
    return await paging.ready_at(store, lane, position - 1, ready) or "~"


async def messages(
    store: Store, lane: str, wanted: list[str], *, whole: bool = False
) -> list[Stored]:
    """Those of the tickets that are still in the lane. Unless `whole`, no large bodies."""
    wanted = list(filter(tickets.is_ticket, wanted))
    where = await opening.locate(store, lane, wanted)
    wanted = [ticket for ticket in wanted if ticket in where.dues or ticket in where.holders]
    read = await payloads(store, lane, wanted, whole=whole)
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


async def all_tickets(store: Store, lane: str) -> AsyncIterator[list[str]]:
    """Every ticket, the trash included. Ready ones come last, since the others turn into that."""
    after = ""
    while entries := await trashed(store, lane, after, STEP):
        after = entries[-1]
        yield [each.rpartition("|")[2] for each in entries]
    states: tuple[State, ...] = ("held", "delayed", "ready")
    for state in states:
        cursor: str | None = ""
        while cursor is not None:
            page = await listing(store, lane, state, cursor, STEP)
            cursor = page.cursor
            yield page.tickets


async def branch(store: Store, xid: str) -> BranchRecord | None:
    text = await store.ask("HGET", keys.BRANCHES, xid)
    return msgspec.json.decode(text, type=BranchRecord) if text else None


async def branches(store: Store) -> list[BranchRecord]:
    """The branches in doubt, and those that an operator has settled, oldest first."""
    stored = await store.ask("HVALS", keys.BRANCHES)
    records = [msgspec.json.decode(text, type=BranchRecord) for text in stored]
    return sorted(records, key=lambda record: record.prepared_ms)


async def branch_sends(store: Store, xid: str) -> bytes | None:
    """What was given to `ops.prepare`, while the branch is prepared."""
    stored: bytes | None = await store.ask("HGET", keys.BRANCH_SENDS, xid)
    return stored
