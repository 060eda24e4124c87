"""A strip is neighbouring tickets of one entry and rank, written as one item of an index.

    f176722560000000001000001150,02000001150,03000000987
    the first ticket             then the index and size of each further one

Redis spends about as much on a strip as on a ticket. Only plain tickets are joined, and any ticket
is a strip of one. Lua reads strips in store/lua/includes/tickets.lua.
"""

from bisect import bisect_left
from collections.abc import Iterable
from operator import add

from messaging.model.tickets import ALONE, ENTRY_END, INDEX_END, PLAIN_LENGTH, SIZE_DIGITS

_TAIL = PLAIN_LENGTH - ENTRY_END + 1
_INDEXES = [f"{index:02}" for index in range(1, 100)]


def count(strip: str) -> int:
    is_longer = strip[PLAIN_LENGTH : PLAIN_LENGTH + 1] == ","
    return 1 + (len(strip) - PLAIN_LENGTH) // _TAIL if is_longer else 1


def size(strip: str) -> int:
    ends = range(PLAIN_LENGTH, PLAIN_LENGTH + count(strip) * _TAIL, _TAIL)
    return sum([int(strip[end - SIZE_DIGITS : end]) for end in ends])


def rough_size(strip: str) -> int:
    """Quicker than `size`: as if all were like the first."""
    return count(strip) * int(strip[INDEX_END:PLAIN_LENGTH])


def tickets_of(strips: Iterable[str]) -> list[str]:
    found: list[str] = []
    for strip in strips:
        found += strip.replace(",", "," + strip[:ENTRY_END]).split(",")
    return found


def of_tickets(tickets: list[str]) -> list[str]:
    """The strips of distinct tickets, in order."""
    if len(tickets) < 2:
        return tickets
    tickets, strips, at = sorted(tickets), [], 0
    while at < len(tickets):
        start = tickets[at][:ENTRY_END]
        end = bisect_left(tickets, start + "~", at)
        joined = ",".join(tickets[at:end])
        indexes = int(tickets[end - 1][ENTRY_END:INDEX_END]) - int(joined[ENTRY_END:INDEX_END])
        if indexes == end - at - 1 and ":" not in joined:
            strips.append(joined.replace("," + start, ","))
        else:
            strips += tickets[at:end]
        at = end
    return strips


def of_entry(ranks: list[str], suffixes: list[str], *, joined: bool) -> list[str]:
    """The strips of an entry that is about to be stored, less its id. Lua puts that in."""
    if len(ranks) == 1:
        return [ranks[0] + ALONE + suffixes[0]]
    tails = list(map(add, _INDEXES, suffixes))
    if joined and ranks.count(ranks[0]) == len(ranks) and ":" not in (text := ",".join(tails)):
        return [ranks[0] + text]
    return list(map(add, ranks, tails))
