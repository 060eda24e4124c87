"""Reading messages and indexes. Nothing here changes anything."""

from msgspec.structs import replace

from messaging.store import bundles, counts, keys, ops, tickets
from messaging.store.counts import Counts
from messaging.store.store import Store
from waypost.envelope import decode, encode

_NOTHING = Counts()
_FIELDS_A_CALL = 2000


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
