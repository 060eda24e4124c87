"""Reading messages and indexes. Nothing here changes anything."""

from collections.abc import AsyncIterator

import msgspec
from msgspec.structs import replace

from messaging.model import counts, tickets
from messaging.model.branches import BranchRecord
from messaging.model.counts import Counts
from messaging.model.stored import STEP, Listing, State, Stored
from messaging.store import bundles, keys, ops
from messaging.store.store import Store
from waypost.envelope import decode, encode
from waypost.errors import IllegalArgument

_NOTHING = Counts()
_FIELDS_A_CALL = 2000
_OLDEST_A_CALL = 200


async def payloads(store: Store, lane: str, wanted: list[str], *, whole: bool) -> dict[str, bytes]:
    """The stored bytes by ticket. Unless `whole`, no large bodies.

    A message that has left its lane may still be found, while others keep its entry in the log.
    """
    small: dict[bytes, list[str]] = {}
    large: dict[bytes, list[str]] = {}
    sharing: list[str] = []
    for ticket in wanted:
        by_entry = small
        if whole and tickets.size(ticket) > tickets.LARGE_BYTES:
            if tickets.shared_body(ticket):
                sharing.append(ticket)
            else:
                by_entry = large
        by_entry.setdefault(b"%d-0" % tickets.entry(ticket), []).append(ticket)
    log, found = keys.log(lane), {}
    if len(small) > 1:
        # Tickets are mostly neighbours in the log, and then one range has them all.
        for entry_id, fields in await store.ask(
            "XRANGE", log, min(small), max(small), "COUNT", len(small)
        ):
            if entry_id in small:
                found.update(bundles.pick(fields, small.pop(entry_id)))
    singles = [("XRANGE", log, i, i) for i in small]
    singles += [("XRANGE", keys.large(lane), i, i) for i in large]
    for entries in await store.ask_all(singles) if singles else ():
        for entry_id, fields in entries:
            found.update(bundles.pick(fields, small.get(entry_id) or large[entry_id]))
    if sharing:
        await _add_shared_bodies(store, found, sharing)
    return found


async def _add_shared_bodies(store: Store, heads: dict[str, bytes], sharing: list[str]) -> None:
    ids = [b"%d-0" % tickets.shared_body(ticket) for ticket in sharing]
    answers = await store.ask_all([("XRANGE", keys.TOPICS_LARGE, i, i) for i in ids])
    for ticket, entries in zip(sharing, answers, strict=True):
        if (head := heads.pop(ticket, None)) and entries:
            [(_, (_, whole))] = entries
            heads[ticket] = encode(replace(decode(head), body=decode(whole).body))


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
    found, cursor = {}, None
    while cursor != b"0":
        cursor, flat = await store.ask("HSCAN", keys.LANES, cursor or 0, "COUNT", _FIELDS_A_CALL)
        for lane, value in zip(flat[::2], flat[1::2], strict=True):
            found[lane.decode()] = counts.decode(value)
    return found


async def ready_after(store: Store, lane: str, ticket: str, limit: int) -> list[str]:
    """Ready tickets in delivery order. An empty `ticket` starts at the front."""
    page = await store.ask(
        "ZRANGE", keys.ready(lane), "(" + ticket, "+", "BYLEX", "LIMIT", 0, limit
    )
    return [member.decode() for member in page]


async def ready_before(store: Store, lane: str, ticket: str, limit: int) -> list[str]:
    """The ready tickets before `ticket`, nearest first. "~" starts at the back."""
    page = await store.ask(
        "ZRANGE", keys.ready(lane), "(" + ticket, "-", "BYLEX", "REV", "LIMIT", 0, limit
    )
    return [member.decode() for member in page]


async def ready_at(store: Store, lane: str, position: int) -> str | None:
    page = await store.ask("ZRANGE", keys.ready(lane), position, position)
    return page[0].decode() if page else None


async def delayed_after(
    store: Store, lane: str, due_ms: int, ticket: str, limit: int
) -> list[tuple[str, int]]:
    flat = await store.read(ops.page_delayed(lane, due_ms, ticket, limit))
    return [(member, int(due)) for member, due in zip(flat[::2], flat[1::2], strict=True)]


async def held(store: Store, lane: str, cursor: str, limit: int) -> tuple[str, dict[str, str]]:
    """About `limit` held tickets with their holders, and the next cursor: "0" at the end."""
    following, flat = await store.ask("HSCAN", keys.held(lane), cursor, "COUNT", limit)
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return following.decode(), {ticket.decode(): holder.decode() for ticket, holder in pairs}


async def trashed(store: Store, lane: str, after: str, limit: int) -> list[str]:
    """Entries of the trash, each "bin|due|ticket". An empty `after` starts at the front."""
    page = await store.ask("ZRANGE", keys.trash(lane), "(" + after, "+", "BYLEX", "LIMIT", 0, limit)
    return [member.decode() for member in page]


async def oldest_ms(store: Store, wanted: list[str]) -> dict[str, int]:
    """When each lane's oldest ready message was stored. Lanes with none are left out."""
    found = {}
    for start in range(0, len(wanted), _OLDEST_A_CALL):
        some = wanted[start : start + _OLDEST_A_CALL]
        for lane, ticket in zip(some, await store.read(ops.oldest(some)), strict=True):
            if ticket:
                found[lane] = tickets.stored_ms(ticket)
    return found


async def last_sequence(store: Store) -> int:
    """No ticket so far has a higher sequence, and each later one will."""
    return int(await store.ask("HGET", keys.STATE, "sequence") or 0)


async def listing(
    store: Store, lane: str, state: State, cursor: str = "", limit: int = 50
) -> Listing:
    """Tickets after `cursor`, at a cost that does not depend on the depth.

    Ready ones come in delivery order, and their cursor is the last ticket. Delayed ones come
    by due time. Held ones come in no order, and about `limit` at a time.
    """
    limit = min(limit, STEP)
    if state == "ready":
        found = await ready_after(store, lane, cursor, limit + 1)
        return Listing(found[:limit], found[limit - 1] if len(found) > limit else None)
    number, _, ticket = cursor.partition("-")
    if number and not (number.isascii() and number.isdigit() and len(number) < 20):
        raise IllegalArgument(f'"{cursor}" is not a cursor of {state} messages.')
    if state == "held":
        following, holders = await held(store, lane, number or "0", limit)
        return Listing(sorted(holders), None if following == "0" else following)
    page = await delayed_after(store, lane, int(number or 0), ticket, limit + 1)
    last = f"{page[limit - 1][1]}-{page[limit - 1][0]}" if len(page) > limit else None
    return Listing([ticket for ticket, _ in page[:limit]], last)


async def cursor_at(store: Store, lane: str, position: int) -> str:
    """The cursor of the ready page that starts at `position`, counted from 0."""
    if position <= 0:
        return ""
    return await ready_at(store, lane, position - 1) or "~"


async def messages(
    store: Store, lane: str, wanted: list[str], *, whole: bool = False
) -> list[Stored]:
    """Those of the tickets that are still in the lane. Unless `whole`, no large bodies."""
    wanted = list(filter(tickets.is_ticket, wanted))
    read = await payloads(store, lane, wanted, whole=whole)
    found = []
    for ticket, due_ms, holder, mark in zip(
        wanted, *await store.read(ops.locate(lane, wanted)), strict=True
    ):
        if ticket in read and (holder or due_ms is not False):
            found.append(
                Stored(
                    lane=lane,
                    ticket=ticket,
                    state="held" if holder else "delayed" if due_ms else "ready",
                    envelope=decode(read[ticket]),
                    whole=whole or tickets.size(ticket) <= tickets.LARGE_BYTES,
                    deliveries=int((mark or "0").partition(",")[0]) + bool(holder),
                    due_ms=due_ms or 0,
                    holder=holder or "",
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
