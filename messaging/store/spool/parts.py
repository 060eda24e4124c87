"""A part is some of one lane's waiting messages in a segment: all ready, or all delayed.

Its index, in the segment, lists them in order and never changes. Its record, in Redis, says by
position which of them are still there. Lua finds parts by the items on the lane's shelves:

    <r >r   ready messages, by the range of their places
    <d >d   delayed ones, by the range of their due times and places
    <e >e   delayed ones, by the range of their places alone
    b       by the bins that hold some of its messages
    w       by when a node next has to attend to it
    o       every part, by its oldest entry
"""

from collections.abc import Collection, Iterable
from functools import cached_property

import msgspec

from messaging.model import strips, tickets
from messaging.model.tickets import INDEX_END, PLAIN_LENGTH

STRUCK = f"w{0:013}|"  # starts the item of a part from which Lua has struck strips


class Extent(msgspec.Struct, array_like=True, frozen=True, order=True, gc=False):
    offset: int
    length: int
    checksum: int  # CRC-32

    @property
    def end(self) -> int:
        return self.offset + self.length


class Pointer(msgspec.Struct, frozen=True, gc=False):
    """Where the bytes of a lent entry lie."""

    segment: str
    extent: Extent

    def __str__(self) -> str:
        return f"{self.segment}:{self.extent.offset}:{self.extent.length}:{self.extent.checksum}"

    @classmethod
    def of(cls, text: str) -> "Pointer":
        segment, *extent = text.split(":")
        return cls(segment, Extent(*map(int, extent)))


class Stowed(msgspec.Struct, array_like=True, gc=False):
    """An entry of a log, in a segment."""

    head: Extent
    whole: Extent | None
    patch: str


class Index(msgspec.Struct, array_like=True, gc=False):
    strips: list[str]
    dues: list[int]  # of each, if they are delayed; then each is a single ticket
    entries: dict[int, Stowed]


class Some(msgspec.Struct, frozen=True):
    """Some of a part's messages."""

    mask: str = "0"  # in hex, with a bit for each position
    count: int = 0
    bytes: int = 0

    def __bool__(self) -> bool:
        return self.count > 0

    def __add__(self, other: "Some") -> "Some":
        mask = int(self.mask, 16) | int(other.mask, 16)
        return Some(f"{mask:x}", self.count + other.count, self.bytes + other.bytes)

    def __sub__(self, other: "Some") -> "Some":
        mask = int(self.mask, 16) & ~int(other.mask, 16)
        return Some(f"{mask:x}", self.count - other.count, self.bytes - other.bytes)

    def positions(self) -> list[int]:
        bits = f"{int(self.mask, 16):b}"[::-1]
        if "0" not in bits:
            return list(range(len(bits)))
        return [position for position, bit in enumerate(bits) if bit == "1"]


def mask_of(positions: Iterable[int]) -> str:
    return f"{sum([1 << position for position in positions]):x}"


class Contents:
    """An index, spelled out by position."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.tickets = strips.tickets_of(index.strips)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {ticket: position for position, ticket in enumerate(self.tickets)}

    @cached_property
    def items(self) -> list[str]:
        """What it is in the order of: its tickets, each after its due time if it is delayed."""
        if not self.index.dues:
            return self.tickets
        return [f"{due:013}{t}" for due, t in zip(self.index.dues, self.tickets, strict=True)]

    @cached_property
    def expiring(self) -> dict[int, int]:
        """The expiry time at each position that has one."""
        if all(":" not in strip for strip in self.index.strips):
            return {}
        return {at: ms for at, ms in enumerate(map(tickets.expires_ms, self.tickets)) if ms}

    def some(self, positions: Collection[int]) -> Some:
        size = sum([int(self.tickets[at][INDEX_END:PLAIN_LENGTH]) for at in positions])
        return Some(mask_of(positions), len(positions), size)

    def strips(self, positions: Collection[int]) -> list[str]:
        """Delayed messages stay single tickets, in their order."""
        if len(positions) == len(self.tickets):
            return self.index.strips
        its = [self.tickets[position] for position in positions]
        return its if self.index.dues else strips.of_tickets(its)

    def everything(self) -> Some:
        count, size = len(self.tickets), sum([int(t[INDEX_END:PLAIN_LENGTH]) for t in self.tickets])
        return Some(f"{(1 << count) - 1:x}", count, size)


class Part(msgspec.Struct, omit_defaults=True):
    """The record. Lua reads `segment`, the count of `waiting`, and whether any is unreadable."""

    lane: str
    segment: str
    index: Extent | None  # None if it is `own_index`
    oldest: int  # entry
    waiting: Some
    # The ranges of those that wait, or wider ones.
    places: tuple[str, str] = ("", "")
    due_places: tuple[str, str] | None = None
    attend_ms: int = 0
    unreadable: Some | None = None
    bins: dict[str, Some] = {}
    struck: list[str] = []  # not counted any more, though a mask has them: its index was unreadable
    own_index: Index | None = None  # of a part that was made without writing to its segment

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    def items(self, part_id: str) -> list[str]:
        items = [f"o{self.oldest:016}", *(f"b{name}" for name in self.bins)]
        if self.attend_ms:
            items.append(f"w{self.attend_ms:013}{self.places[0]}")
        ranges = {"r": self.places}
        if self.due_places:
            ranges = {"d": self.due_places, "e": self.places}
        for shelf, (low, high) in ranges.items() if self.waiting else ():
            items += (f"<{shelf}{low}|{high}", f">{shelf}{high}|{low}")
        return [f"{item}|{part_id}" for item in items]

    def survey(self, contents: Contents | None, near_ms: int) -> None:
        """Work out the ranges, and when to attend to it."""
        times = [int(name[:13]) for name in self.bins]
        if self.waiting and not contents:
            times.append(1)  # at once, for what waits in it has to be set aside
        if contents and (waiting := self.waiting.positions()):
            first, last = contents.items[waiting[0]], contents.items[waiting[-1]]
            if dues := contents.index.dues:
                self.due_places = first[: 13 + INDEX_END], last[: 13 + INDEX_END]
                its = [contents.tickets[position] for position in waiting]
                first, last = min(its), max(its)
                times.append(max(dues[waiting[0]] - near_ms // 4, 1))
            self.places = tickets.place(first), tickets.place(last)
            times += filter(None, map(contents.expiring.get, waiting)) if contents.expiring else ()
        self.attend_ms = min(times, default=0)


decode = msgspec.json.Decoder(Part).decode
