"""Finds the pages of the timeline that may have what is wanted. Each step of it is short."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from messaging.model.errors import SpoolFailed
from messaging.model.timeline import Record, Wanted
from messaging.store.shard import Shard
from messaging.store.timeline import keeping, volumes
from messaging.store.timeline.volumes import Page, Volume

_PAGE_BYTES = 128 * 1024
_VOLUMES_A_STEP = 48


class Place(NamedTuple):
    """Of a page. They sort by time, roughly across shards and exactly within one."""

    last_ms: int
    shard: int
    volume: int  # its position among the shard's; the stream comes after them all
    page: int


@dataclass
class _Shelf:
    """One shard's timeline at one moment."""

    shard: Shard
    volumes: list[Volume]
    stream: list[Page]
    held: dict[str, bytes] = field(default_factory=dict)  # volumes that were read from Redis


class Snapshot:
    """The timeline as it was when this was opened.

    `trouble` says why something later than `since_ms` may be missing.
    """

    def __init__(self, now_ms: int) -> None:
        self._now_ms = self._began_ms = now_ms
        self._gap_ended_ms = 0
        self.trouble = ""
        self._shelves: dict[int, _Shelf] = {}

    @property
    def since_ms(self) -> int:
        """How far back it is whole."""
        return max(self._began_ms, self._gap_ended_ms)

    async def add(self, shard: Shard) -> None:
        # The stream first. What leaves it meanwhile is in a volume by the time those are listed.
        extent, pages = await keeping.extent(shard), []
        offset = extent.start
        while offset < extent.end:
            start, stored = await keeping.records_after(shard, offset, _PAGE_BYTES)
            if not stored:
                break
            pages.append((start, offset := start + sum(map(len, stored)), stored, Page.of(stored)))
        listed = await keeping.listing(shard)
        sealed = listed[-1].end if listed else 0
        stretches = [(each.start, each.end, each.first_ms) for each in listed]
        stream = []
        for start, end, stored, page in pages:
            if end > sealed:
                count = len(stored)
                while start < sealed:
                    start += len(stored.pop(0))
                stream.append(page := page if len(stored) == count else Page.of(stored))
                stretches.append((start, end, page.records[0].at_us // 1000))
        self._shelves[shard.number] = _Shelf(shard, listed, stream)
        self._began_ms = min([self._began_ms, *(first_ms for _, _, first_ms in stretches[:1])])
        self._gap_ended_ms = max(self._gap_ended_ms, _gap_end(stretches, extent.end, self._now_ms))

    async def find(self, wanted: Wanted) -> list[Place]:
        """Newest first."""
        by_key, by_sequence = volumes.hashes_of(wanted)
        least, most = min(wanted.sequences, default=0), max(wanted.sequences, default=-1)
        asked = _by_bucket(by_key), _by_bucket(by_key | by_sequence)
        found = []
        for number, shelf in self._shelves.items():
            for at, page in enumerate(shelf.stream):
                if not (page.index.isdisjoint(by_key) and page.index.isdisjoint(by_sequence)):
                    last_ms = page.records[-1].at_us // 1000
                    found.append(Place(last_ms, number, len(shelf.volumes), at))
            looks = [
                (at, bucket, hashes)
                for at, volume in enumerate(shelf.volumes)
                for bucket, hashes in asked[
                    volume.sequences[0] <= most and least <= volume.sequences[1]
                ].items()
            ]
            for start in range(0, len(looks), _VOLUMES_A_STEP):
                found += await self._look(shelf, looks[start : start + _VOLUMES_A_STEP])
        return sorted(set(found), reverse=True)

    async def read(self, place: Place) -> list[Record]:
        shelf = self._shelves[place.shard]
        if place.volume == len(shelf.volumes):
            return shelf.stream[place.page].records
        volume = shelf.volumes[place.volume]
        [data] = await self._read(shelf, [(volume, *volume.page(place.page))])
        if (records := volumes.read_page(data)) is None:
            self._note_damage(volume)
        return records or []

    async def _look(self, shelf: _Shelf, looks: list[tuple[int, int, list[int]]]) -> list[Place]:
        spans = [(shelf.volumes[at], *shelf.volumes[at].bucket(bucket)) for at, bucket, _ in looks]
        found: list[Place] = []
        for (at, bucket, hashes), data in zip(looks, await self._read(shelf, spans), strict=True):
            volume = shelf.volumes[at]
            if zlib.crc32(data) != volume.checksums[bucket]:
                self._note_damage(volume)
                continue
            pages = volumes.pages_with(data, hashes)
            found += (Place(volume.last_ms, shelf.shard.number, at, page) for page in pages)
        return found

    async def _read(self, shelf: _Shelf, spans: list[tuple[Volume, int, int]]) -> list[bytes]:
        shard, found = shelf.shard, {}
        if filed := [(v.name, at, size) for v, at, size in spans if v.in_spool and size]:
            try:
                found = dict(zip(filed, await shard.segments.read_spans(filed), strict=True))
            except SpoolFailed as error:
                self.trouble = str(error)
        for volume, at, size in spans:
            if not volume.in_spool:
                if volume.name not in shelf.held:
                    held = await shard.ask("HGET", shard.keys.volume_bytes, volume.name)
                    shelf.held[volume.name] = held or b""
                found[volume.name, at, size] = shelf.held[volume.name][at : at + size]
        return [found.get((volume.name, at, size), b"") for volume, at, size in spans]

    def _note_damage(self, volume: Volume) -> None:
        self._gap_ended_ms = max(self._gap_ended_ms, volume.last_ms + 1)
        self.trouble = self.trouble or f"{volume.name} is damaged, or has just been dropped."


def _by_bucket(hashes: Iterable[int]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    for each in hashes:
        found.setdefault(volumes.bucket_of(each), []).append(each)
    return found


def _gap_end(stretches: list[tuple[int, int, int]], end: int, now_ms: int) -> int:
    """When the last gap ends, or 0. Each stretch is its two offsets and its first time."""
    since_ms = now_ms
    for start, its_end, first_ms in reversed(stretches):
        if its_end < end:
            break
        end, since_ms = start, first_ms
    return since_ms if end else 0
