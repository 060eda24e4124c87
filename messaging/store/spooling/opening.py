"""Finding messages in the spool and reading them. What cannot be read is set aside."""

import logging
from dataclasses import dataclass

from messaging.store import ops
from messaging.store.entries import Content, by_entry
from messaging.store.shard import Shard
from messaging.store.spool import parts
from messaging.store.spool.edits import Edit
from messaging.store.spool.parts import Extent, Some

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Whereabouts:
    """Where some tickets of a lane were at one instant. One that is nowhere has left the lane."""

    dues: dict[str, int]  # of all that wait; 0 for a ready one
    holders: dict[str, str]
    marks: dict[str, str]
    spooled: list[tuple[Edit, list[int]]]  # parts, each with the tickets' positions in it
    spills: int  # that the lane had made


async def look(shard: Shard, shelved: ops.Shelved, *, afresh: bool = False) -> Edit:
    """A part, with its index if that can be read."""
    part = parts.decode(shelved[1])
    contents = parts.Contents(part.own_index) if part.own_index else None
    if part.index:
        contents = await shard.segments.contents(part.segment, part.index, afresh=afresh)
    return Edit(shelved, contents, shard.policy.near_ms)


async def open_part(shard: Shard, shelved: ops.Shelved) -> Edit | None:
    """None if its index cannot be read. Then it has changed, so the caller has to look again."""
    edit = await look(shard, shelved)
    if edit.is_readable:
        return edit
    await set_aside(shard, edit, edit.part.waiting)
    return None


async def read_blobs(
    shard: Shard, edit: Edit, positions: list[int], *, whole: bool
) -> dict[Extent, bytes] | None:
    """The entries of waiting messages. None if any cannot be read, as for `open_part`."""
    wanted = extents(edit, positions, whole=whole)
    blobs = await shard.segments.read(edit.part.segment, wanted)
    if len(blobs) == len(wanted):
        return blobs
    damaged = wanted - blobs.keys()
    lost = [at for at in edit.part.waiting.positions() if extents(edit, [at]) & damaged]
    await set_aside(shard, edit, edit.contents.some(lost))
    return None


def extents(edit: Edit, positions: list[int], *, whole: bool = True) -> set[Extent]:
    contents = edit.contents
    stowed = [contents.index.entries[entry] for entry in by_entry(contents.strips(positions))]
    return {each.head for each in stowed} | {each.whole for each in stowed if whole and each.whole}


def content(edit: Edit, entry: int, blobs: dict[Extent, bytes]) -> Content:
    stowed = edit.contents.index.entries[entry]
    return Content(
        blobs[stowed.head], blobs.get(stowed.whole) if stowed.whole else None, stowed.patch
    )


async def set_aside(shard: Shard, edit: Edit, some: Some) -> None:
    """If the part has changed meanwhile, its segment may just have been collected."""
    segment = edit.part.segment
    reason = "is missing" if await shard.segments.is_missing(segment) else "fails its checksum"
    edit.set_aside(some, reason)
    if await shard.writer.run(edit.operation()) == "newly damaged":
        logger.error(
            "The segment %s in %s %s. Its unreadable messages wait until it is put back.",
            segment, shard.segments, reason, extra={"action": "spool.damaged"},
        )  # fmt: skip


async def locate(shard: Shard, lane: str, wanted: list[str]) -> Whereabouts:
    while True:
        dues, holders, marks, shelved, spills = await shard.read(ops.locate(lane, wanted))
        found = Whereabouts(
            {ticket: due for ticket, due in zip(wanted, dues, strict=True) if due is not False},
            {ticket: holder for ticket, holder in zip(wanted, holders, strict=True) if holder},
            {ticket: mark for ticket, mark in zip(wanted, marks, strict=True) if mark},
            [],
            spills,
        )
        missing = set(wanted) - found.dues.keys() - found.holders.keys()
        for each in shelved:
            if not missing:
                continue
            if not (edit := await open_part(shard, each)):
                break
            contents, waiting = edit.contents, int(edit.part.waiting.mask, 16)
            listed = (contents.positions[t] for t in missing & contents.positions.keys())
            if positions := sorted(position for position in listed if waiting >> position & 1):
                found.spooled.append((edit, positions))
                for position in positions:
                    missing.remove(ticket := contents.tickets[position])
                    found.dues[ticket] = contents.index.dues[position] if contents.index.dues else 0
        else:
            return found
