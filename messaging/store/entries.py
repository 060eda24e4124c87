"""Reading the entries of a log from Redis, and getting messages out of them.

An entry's bytes are in the log itself, in a blob, or for a moment still in the spool. A large
message's entry has only its head, and another blob has the whole of it. Entries of several logs may
name one blob, so each has a *patch* that says what differs for it:

    ""          Nothing; the blobs are its own.
    SAME        Nothing, though others may name them.
    BODY_ONLY   Its head has the headers, and only the body of the whole counts.
    Otherwise   A destination as JSON, which replaces the one in each message.
"""

from collections.abc import Collection, Iterable

import msgspec
from msgspec.structs import replace

from messaging.model import tickets
from messaging.store import bundles
from messaging.store.shard import Shard
from messaging.store.spool.parts import Pointer
from waypost.envelope import decode, encode
from waypost.model.destinations import Destination

SAME, BODY_ONLY = "=", "+"

_decode_destination = msgspec.json.Decoder(Destination).decode


class Content(msgspec.Struct, gc=False):
    """An entry as it is stored."""

    head: bytes
    whole: bytes | None = None  # if it is large, and that was asked for
    patch: str = ""


class Location(msgspec.Struct, gc=False):
    blob: int = 0  # 0 if the entry is in the log itself, or lent
    whole_blob: int = 0  # 0 if it is not large
    patch: str = ""
    lent: Pointer | None = None  # see spooling/loans.py

    @property
    def is_logged(self) -> bool:
        return not (self.blob or self.lent)

    @classmethod
    def of(cls, field: bytes | None) -> "Location":
        """From an entry's field among its log's shares, which log.lua describes."""
        _, *location = (field or b"1").decode().split(" ", 3)
        if not location:
            return cls()
        head, whole_blob, patch = location
        if head.isdigit():
            return cls(int(head), int(whole_blob), patch)
        return cls(patch=patch, lent=Pointer.of(head))

    def field(self, shares: int) -> str:
        if self == Location():
            return str(shares)
        return f"{shares} {self.lent or self.blob} {self.whole_blob} {self.patch}"


def readdressing(destination: Destination) -> str:
    return msgspec.json.encode(destination).decode()


def is_unchanged(patch: str) -> bool:
    return patch in ("", SAME)


def unpack(content: Content, ticket: str) -> list[bytes]:
    """All the messages of the entry that a ticket names."""
    patch, stored = content.patch, content.whole or content.head
    if patch == BODY_ONLY and content.whole:
        whole = decode(stored)
        return [encode(replace(decode(content.head), body=whole.body, amqp=whole.amqp))]
    payloads = bundles.unpack(stored, is_alone=not tickets.index(ticket))
    if is_unchanged(patch) or patch == BODY_ONLY:
        return payloads
    destination = _decode_destination(patch)
    return [encode(replace(decode(each), destination=destination)) for each in payloads]


def by_entry(wanted: Iterable[str]) -> dict[int, list[str]]:
    """Tickets or strips, by their entry."""
    found: dict[str, list[str]] = {}
    for ticket in wanted:
        found.setdefault(ticket[1 : tickets.ENTRY_END], []).append(ticket)
    return {int(entry): its for entry, its in found.items()}


async def locate(shard: Shard, lane: str, wanted: list[int]) -> dict[int, Location]:
    """An entry that has left Redis seems to be in the log."""
    fields = await shard.ask("HMGET", shard.keys.shares(lane), *wanted)
    return dict(zip(wanted, map(Location.of, fields), strict=True))


async def read(
    shard: Shard, lane: str, located: dict[int, Location], *, whole: bool
) -> dict[int, Content]:
    """Those of the entries whose bytes are in Redis."""
    numbers = {at.blob for at in located.values() if at.blob}
    if whole:
        numbers.update(at.whole_blob for at in located.values() if at.whole_blob)
    blobs = await read_blobs(shard, numbers)
    logged = await read_logged(
        shard, lane, [entry for entry, at in located.items() if at.is_logged]
    )
    found = {}
    for entry, at in located.items():
        head = blobs.get(at.blob) if at.blob else logged.get(entry)
        if head and (not (whole and at.whole_blob) or at.whole_blob in blobs):
            found[entry] = Content(head, blobs.get(at.whole_blob), at.patch)
    return found


async def read_blobs(shard: Shard, numbers: Collection[int]) -> dict[int, bytes]:
    # Blobs may be large, so no range may include one that is not wanted.
    spans: list[list[int]] = []
    for number in sorted(numbers):
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    commands = [
        ("XRANGE", shard.keys.blobs, b"0-%d" % first, b"0-%d" % last) for first, last in spans
    ]
    pages = await shard.ask_all(commands) if commands else ()
    return {int(blob_id[2:]): fields[1] for page in pages for blob_id, fields in page}


async def read_logged(shard: Shard, lane: str, wanted: Collection[int]) -> dict[int, bytes]:
    if not wanted:
        return {}
    # Entries are mostly neighbours in the log, and then one range has them all.
    log, count = shard.keys.log(lane), len(wanted)
    pages = [await shard.ask("XRANGE", log, min(wanted), max(wanted), "COUNT", count)]
    if len(pages[0]) == count:
        reached = int(pages[0][-1][0][:-2])
        if rest := [("XRANGE", log, entry, entry) for entry in wanted if entry > reached]:
            pages += await shard.ask_all(rest)
    return {int(entry_id[:-2]): fields[1] for page in pages for entry_id, fields in page}
