"""A volume is a stretch of one shard's records, compressed and indexed. It never changes.

It holds up to 16 *pages* of records, each one Zstandard frame, and then its index. That is a sorted
array of 32-bit numbers: the hash of something to look for, whose last four bits are replaced by a
page that has it. The index is cut into *buckets* by its first bits, and a search reads only one.
"""

import itertools
import re
import secrets
import struct
import time
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import msgspec
import zstandard

from messaging.model.timeline import Record, Wanted

PAGES = 16
_BUCKET_BITS = 3
_HASH = 2**32 - PAGES  # the bits of an index's number that are not its page
# Sequences are microseconds. Those of the same 4 ms are indexed as one.
_SEQUENCE_BITS = 12
_NAME = re.compile(r"(\d{1,3})-(\d{13})-[0-9a-f]{12}\.timeline")  # its shard, its time, and chance

_decode_records = msgspec.msgpack.Decoder(list[Record]).decode


class Volume(msgspec.Struct, frozen=True, gc=False):
    """Its record in Redis."""

    name: str
    in_spool: bool
    size: int
    start: int  # the offsets of its records in the shard's timeline
    end: int
    first_ms: int
    last_ms: int
    sequences: tuple[int, int]  # the least and the greatest that it mentions
    ends: list[int]  # of each page in the file, and then of each bucket
    checksums: list[int]  # of the buckets

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    def page(self, number: int) -> tuple[int, int]:
        """Its offset and length."""
        start = self.ends[number - 1] if number else 0
        return start, self.ends[number] - start

    def bucket(self, number: int) -> tuple[int, int]:
        return self.page(len(self.ends) - len(self.checksums) + number)


decode = msgspec.json.Decoder(Volume).decode


def parse_name(name: str) -> tuple[int, int] | None:
    """A volume's shard, and when it was written. None if this is no volume's name."""
    found = _NAME.fullmatch(name)
    return (int(found[1]), int(found[2])) if found else None


def hashes_of(wanted: Wanted) -> tuple[set[int], set[int]]:
    """Those of the keys, and of the sequences."""
    ticks = {sequence >> _SEQUENCE_BITS for sequence in wanted.sequences}
    return _hashes(map(_stem, wanted.keys), 0), _hashes(map(str, ticks), 0)


def _stem(key: str) -> str:
    """Most message ids end in a count. Without its last digit, ten of them are indexed as one."""
    return key[:-1] if key.startswith("ID:") else key


def _hashes(texts: Iterable[str], page: int) -> set[int]:
    return {each & _HASH | page for each in map(zlib.crc32, map(str.encode, texts))}


def bucket_of(hashed: int) -> int:
    return hashed >> (32 - _BUCKET_BITS)


def pages_with(bucket: bytes, hashes: Iterable[int]) -> set[int]:
    """The numbers are big-endian, so that they sort as their bytes do."""
    places, found = range(0, len(bucket), 4), set()
    for hashed in hashes:
        at = 4 * bisect_left(places, hashed.to_bytes(4), key=lambda at: bucket[at : at + 4])
        while (
            at < len(bucket) and (number := int.from_bytes(bucket[at : at + 4])) & _HASH == hashed
        ):
            found.add(number % PAGES)
            at += 4
    return found


@dataclass
class Page:
    packed: bytes  # a MessagePack array of records
    records: list[Record]
    index: set[int]
    ticks: set[int]

    @classmethod
    def of(cls, stored: Sequence[bytes], number: int = 0) -> "Page":
        packed = b"".join([b"\xdd", len(stored).to_bytes(4), *stored])
        records = _decode_records(packed)
        stems: set[str] = set()
        keys: set[str] = set()
        ticks: set[int] = set()
        for record in records:
            for event in record.events:
                runs = event.runs
                for at in range(0, len(runs), 2):
                    ticks.add(runs[at] >> _SEQUENCE_BITS)
                    ticks.add(runs[at] + runs[at + 1] - 1 >> _SEQUENCE_BITS)
                if isinstance(event.lanes, list):
                    for sending in event.arrival().sendings:
                        if sending.prefix:  # `_stem`, without a call for each
                            ends = {each[:-1] for each in cast(list[str], sending.messages)}
                            stems.update(map(sending.prefix.__add__, ends))
                        else:
                            for each in sending.messages:
                                keys.update([each] if isinstance(each, str) else each.keys())
                        keys.add(sending.note.commit)
                elif event.what == "dropped":
                    keys.add(event.lanes)
                elif event.detail and event.what == "acknowledged":
                    keys.add(event.note().commit)
        stems.update(map(_stem, keys), map(str, ticks))
        return cls(packed, records, _hashes(stems, number), ticks)


def read_page(data: bytes) -> list[Record] | None:
    """None if it is damaged."""
    with suppress(zstandard.ZstdError):
        return _decode_records(zstandard.decompress(data))
    return None


class Draft:
    """A volume that is being put together, a page at a time."""

    def __init__(self, start: int) -> None:
        self.start = self.end = start
        self.pieces: list[bytes] = []
        self._compressor = zstandard.ZstdCompressor(1, write_checksum=True)
        self._index: list[int] = []
        self._times: list[int] = []
        self._ticks: list[int] = []

    def add(self, stored: Sequence[bytes]) -> None:
        page = Page.of(stored, len(self.pieces))
        self.pieces.append(self._compressor.compress(page.packed))
        self.end += sum(map(len, stored))
        self._index += sorted(page.index)  # so that the last sort has only to merge
        self._times += page.records[0].at_us // 1000, page.records[-1].at_us // 1000
        self._ticks += (min(page.ticks), max(page.ticks)) if page.ticks else ()

    def finish(self, shard: int, *, in_spool: bool) -> Volume:
        """Adds the index to `pieces`."""
        index, cuts = sorted(self._index), [0]
        for number in range(1, 2**_BUCKET_BITS + 1):
            cuts.append(bisect_left(index, number << (32 - _BUCKET_BITS)))
        packed = struct.pack(f">{len(index)}I", *index)
        buckets = [packed[4 * start : 4 * end] for start, end in itertools.pairwise(cuts)]
        self.pieces += buckets
        ends = list(itertools.accumulate(map(len, self.pieces)))
        least, most = min(self._ticks, default=0), max(self._ticks, default=-1) + 1
        return Volume(
            f"{shard}-{time.time_ns() // 1_000_000}-{secrets.token_hex(6)}.timeline", in_spool,
            ends[-1], self.start, self.end, min(self._times), max(self._times),
            (least << _SEQUENCE_BITS, (most << _SEQUENCE_BITS) - 1), ends,
            list(map(zlib.crc32, buckets)),
        )  # fmt: skip
