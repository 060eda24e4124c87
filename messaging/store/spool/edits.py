"""Works out one change to a part, and all that follows from it for its lane."""

from collections import Counter
from collections.abc import Collection, Mapping

from messaging.model import lanes, strips, tickets
from messaging.model.delivery import Outcome
from messaging.model.timeline import Note
from messaging.store.ops import Op, Shelved
from messaging.store.spool import ops, parts
from messaging.store.spool.parts import STRUCK, Contents, Extent, Pointer, Some


class Edit:
    """A part as Redis had it. `operation` applies only if the part is still so, and only once.

    `contents` is None where the index cannot be read. Then no single message can be named.
    """

    def __init__(self, shelved: Shelved, contents: Contents | None, near_ms: int) -> None:
        self.id, record, left = shelved
        self.part = part = parts.decode(record)
        self._contents, self._near_ms = contents, near_ms
        self._state = "delayed" if part.due_places else "ready"
        self._counts: Counter[str] = Counter()
        self._blobs: list[bytes] = []
        old_items = [*part.items(self.id), STRUCK + self.id]
        self._change = ops.PartChange(self.id, record, left, old_items, self._counts)
        if struck := left.split():
            part.waiting -= Some("0", sum(map(strips.count, struck)), sum(map(strips.size, struck)))
            part.struck += struck
        if contents and part.struck:
            gone = Some(
                parts.mask_of(map(contents.positions.__getitem__, strips.tickets_of(part.struck)))
            )
            part.waiting -= gone
            part.unreadable = part.unreadable and part.unreadable - gone
            part.struck = []

    @property
    def is_readable(self) -> bool:
        return self._contents is not None

    @property
    def contents(self) -> Contents:
        assert self._contents is not None
        return self._contents

    def fetch(self, positions: list[int], blobs: Mapping[Extent, bytes], loan_ms: int = 0) -> None:
        """Put waiting messages back in Redis. `blobs` are their entries.

        With `loan_ms`, the entries of all but large messages are only lent, for that long.
        """
        contents, dues = self.contents, self.contents.index.dues
        self._unspool(self._waiting_at(positions))
        fetched = ops.Fetched(
            contents.strips(positions), [dues[at] for at in positions if dues], [], loan_ms
        )
        self._change.fetched = fetched
        numbers: dict[Extent | None, int] = {None: 0}

        def number_of(extent: Extent | None) -> int:
            if extent and extent not in numbers:
                self._blobs.append(blobs[extent])
                numbers[extent] = len(self._blobs)
            return numbers[extent]

        by_entry: dict[str, ops.FetchedEntry] = {}
        for strip in fetched.strips:
            if (entry := strip[1 : tickets.ENTRY_END]) not in by_entry:
                stowed = contents.index.entries[int(entry)]
                head: int | str
                if loan_ms and not stowed.whole:
                    head = str(Pointer(self.part.segment, stowed.head))
                else:
                    head = number_of(stowed.head)
                is_shared = not lanes.is_queue(self.part.lane) or tickets.index(strip) > 0
                by_entry[entry] = ops.FetchedEntry(
                    entry, 0, is_shared, head, number_of(stowed.whole), stowed.patch
                )
            by_entry[entry].tickets += strips.count(strip)
        fetched.entries += by_entry.values()

    def remove(self, positions: list[int], outcome: Outcome, bin_: str | None) -> None:
        """Delete waiting messages. With a bin they can be restored until that is emptied."""
        some = self._waiting_at(positions)
        self._unspool(some)
        self._counts.update({self._state: -some.count, outcome: some.count})
        self._change.leaving = self.contents.strips(positions)
        if bin_:
            self.part.bins[bin_] = self.part.bins.get(bin_, Some()) + some
            self._counts["trashed"] += some.count
        else:
            self._change.erased = self._change.leaving

    def restore(self, bin_: str) -> int:
        some = self.part.bins.pop(bin_)
        self.part.waiting += some
        self._counts.update(
            {self._state: some.count, "spooled": some.count, "spooled_bytes": some.bytes}
        )
        self._counts.update(trashed=-some.count, removed=-some.count)
        self._change.entering, self._change.restarts_scans = (
            self.contents.strips(some.positions()),
            True,
        )
        return some.count

    def empty(self, bins: Collection[str]) -> int:
        some = sum((self.part.bins.pop(name) for name in bins), Some())
        self._counts["trashed"] -= some.count
        if self.is_readable:
            self._change.erased = self.contents.strips(some.positions())
        return some.count

    def set_aside(self, some: Some, damage: str) -> None:
        """Waiting messages cannot be read. They stay in the lane's depth, and out of the way."""
        self.part.waiting -= some
        self.part.unreadable = (self.part.unreadable or Some()) + some
        self._counts.update({self._state: -some.count, "spooled": -some.count})
        self._counts["unreadable"] += some.count
        self._change.damage = damage

    def mend(self, positions: list[int]) -> None:
        """Messages that were set aside can be read again."""
        some = self.contents.some(positions)
        self.part.waiting += some
        self.part.unreadable = (self.part.unreadable or Some()) - some
        self._counts.update({self._state: some.count, "spooled": some.count})
        self._counts["unreadable"] -= some.count
        self._change.mended, self._change.restarts_scans = self.contents.strips(positions), True

    def give_up(self) -> int:
        """Delete for good the messages that were set aside."""
        some, self.part.unreadable = self.part.unreadable or Some(), None
        self._counts.update(unreadable=-some.count, removed=some.count, spooled_bytes=-some.bytes)
        if self.is_readable:
            self._change.leaving = self._change.erased = self.contents.strips(some.positions())
        else:
            self._counts["bytes"] -= some.bytes
        return some.count

    def move(self, segment: str, index: Extent) -> None:
        """Its messages have been written to another segment, in the same positions."""
        self.part.segment, self.part.index, self._change.new_segment = segment, index, segment
        self.part.own_index = None

    def operation(self, note: Note | None = None) -> Op[ops.Changed]:
        part, change = self.part, self._change
        change.note = note.text() if note else ""
        part.unreadable = part.unreadable or None
        if part.unreadable and self._contents:
            change.unreadable = self._contents.strips(part.unreadable.positions())
        if part.waiting or part.unreadable or part.bins:
            part.survey(self._contents, self._near_ms)
            change.record, change.items = part.encode(), part.items(self.id)
            change.attend_ms = part.attend_ms
        change.counts = dict(self._counts)
        return ops.change_part(part.lane, change, self._blobs)

    def _unspool(self, some: Some) -> None:
        self.part.waiting -= some
        self._counts.update(spooled=-some.count, spooled_bytes=-some.bytes)

    def _waiting_at(self, positions: list[int]) -> Some:
        is_all = len(positions) == self.part.waiting.count
        return self.part.waiting if is_all else self.contents.some(positions)
