"""Segments: the spool's files. Each is written once, and holds blobs and the indexes of parts.

A segment is `_MAGIC` and then those, back to back. Redis knows where each index lies, and an index
where its blobs lie. Each of these extents has its own checksum, so damage costs only what it hits.
"""

import asyncio
import re
import secrets
import time
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import msgspec

from messaging.model.errors import SpoolFailed
from messaging.store.spool.files import Files, open_files
from messaging.store.spool.parts import Contents, Extent, Index

R = TypeVar("R")

_MAGIC = b"Waypost segment 2\n"
_NAME = re.compile(r"(\d{1,3})-\d{13}-[0-9a-f]{12}\.segment")  # its shard, its time, and chance
_GAP_BYTES = 64 * 1024  # Extents nearer to each other than this are read as one.
_KEPT_INDEXES = 64
_THREADS = 4

_encode_index = msgspec.msgpack.Encoder().encode
_decode_index = msgspec.msgpack.Decoder(Index).decode


def is_segment(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def shard_of_segment(name: str) -> int | None:
    """None if this is no segment's name."""
    found = _NAME.fullmatch(name)
    return int(found[1]) if found else None


def in_shard(name: str, shard: int) -> str:
    """The name of a segment's copy for another shard."""
    return f"{shard}-{name.partition('-')[2]}"


class Draft:
    """A segment that is being put together."""

    def __init__(self, shard: int) -> None:
        self.name = f"{shard}-{time.time_ns() // 1_000_000}-{secrets.token_hex(6)}.segment"
        self.pieces, self.size = [_MAGIC], len(_MAGIC)
        self._indexes: dict[bytes, Extent] = {}

    def add(self, blob: bytes) -> Extent:
        extent = Extent(self.size, len(blob), zlib.crc32(blob))
        self.pieces.append(blob)
        self.size += len(blob)
        return extent

    def add_index(self, index: Index) -> Extent:
        """Subscriptions that hold the same messages share an index too."""
        encoded = _encode_index(index)
        if encoded not in self._indexes:
            self._indexes[encoded] = self.add(encoded)
        return self._indexes[encoded]


class Segments:
    """Only threads wait for the files. Each method raises SpoolFailed if they are out of reach."""

    LABEL = "waypost-spool"  # the file that says whose spool this is

    def __init__(self, url: str) -> None:
        self.expected_label = ""
        self._files = open_files(url) if url else None
        self._threads = ThreadPoolExecutor(_THREADS, "waypost-spool")
        self._contents: OrderedDict[tuple[str, int], Contents] = OrderedDict()

    def __str__(self) -> str:
        return str(self._files or "")

    @property
    def exist(self) -> bool:
        return self._files is not None

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def label(self) -> str | None:
        return await self._run(self._label)

    async def set_label(self, label: str) -> str | None:
        """Returns the label that it has then, which another node may have given it first."""
        await self._run(lambda files: files.create(self.LABEL, label.encode() + b"\n"))
        return await self.label()

    async def check(self) -> None:
        await self._run(self._require_label)

    async def write(self, name: str, pieces: Sequence[bytes]) -> None:
        def write(files: Files) -> None:
            self._require_label(files)
            files.write(name, pieces)

        await self._run(write)

    async def read(self, name: str, extents: Iterable[Extent]) -> dict[Extent, bytes]:
        """Leaves out those that are damaged, and all if the segment is missing."""
        spans: list[list[Extent]] = []
        for extent in sorted(set(extents)):
            if spans and extent.offset - spans[-1][-1].end < _GAP_BYTES:
                spans[-1].append(extent)
            else:
                spans.append([extent])

        def read(files: Files) -> list[bytes]:
            try:
                return files.read(name, [(s[0].offset, s[-1].end - s[0].offset) for s in spans])
            except FileNotFoundError:
                self._require_label(files)
                return []

        found = {}
        for span, data in zip(spans, await self._run(read) if spans else (), strict=False):
            start = span[0].offset
            for extent in span:
                blob = data[extent.offset - start : extent.end - start]
                if len(blob) == extent.length and zlib.crc32(blob) == extent.checksum:
                    found[extent] = blob
        return found

    async def read_spans(self, wanted: Sequence[tuple[str, int, int]]) -> list[bytes]:
        """Each is a file, an offset and a length. A missing file gives no bytes."""

        def read(some: Sequence[tuple[str, int, int]], files: Files) -> list[bytes]:
            found = []
            for name, offset, length in some:
                try:
                    found += files.read(name, [(offset, length)])
                except FileNotFoundError:
                    self._require_label(files)
                    found.append(b"")
            return found

        size = len(wanted) // (_THREADS - 1) + 1  # One is left for messages.
        shares = (wanted[at : at + size] for at in range(0, len(wanted), size))
        read_all = await asyncio.gather(*(self._run(partial(read, some)) for some in shares))
        return [data for some in read_all for data in some]

    async def names(self) -> list[str]:
        await self.check()
        return list(await self._run(lambda files: files.sizes()))

    async def contents(self, name: str, extent: Extent, *, afresh: bool = False) -> Contents | None:
        """What a part's index lists; None if that cannot be read."""
        key, kept = (name, extent.offset), self._contents
        if afresh or key not in kept:
            if not (read := await self.read(name, [extent])):
                kept.pop(key, None)
                return None
            kept[key] = Contents(_decode_index(read[extent]))
            if len(kept) > _KEPT_INDEXES:
                kept.popitem(last=False)
        kept.move_to_end(key)
        return kept[key]

    async def is_missing(self, name: str) -> bool:
        def is_missing(files: Files) -> bool:
            try:
                files.read(name, [(0, 1)])
            except FileNotFoundError:
                return True
            return False

        return await self._run(is_missing)

    async def delete(self, name: str) -> None:
        await self._run(lambda files: files.delete(name))

    async def sizes(self, *shards: int) -> dict[str, int]:
        """Of every segment of these shards, by name."""

        def sizes(files: Files) -> dict[str, int]:
            self._require_label(files)
            return {
                name: size
                for name, size in files.sizes().items()
                if shard_of_segment(name) in shards
            }

        return await self._run(sizes)

    async def free_bytes(self) -> int | None:
        return await self._run(lambda files: files.free_bytes())

    def _label(self, files: Files) -> str | None:
        try:
            return files.read(self.LABEL, [(0, 200)])[0].decode(errors="replace").strip()
        except FileNotFoundError:
            return None

    def _require_label(self, files: Files) -> None:
        """A share that is not mounted looks like an empty folder, and is no place to write to."""
        if self._label(files) != self.expected_label:
            raise OSError(f'its file "{self.LABEL}" is missing or has changed, as when unmounted')

    async def _run(self, work: Callable[[Files], R]) -> R:
        if self._files is None:
            raise SpoolFailed("Messages wait in a spool, but WAYPOST_SPOOL_URL is not set here.")
        try:
            running = asyncio.get_running_loop().run_in_executor(self._threads, work, self._files)
        except RuntimeError:  # which is how an executor says that it has been shut down
            raise SpoolFailed("The node is stopping.") from None
        try:
            return await running
        except OSError as error:
            cause = (error.strerror or str(error)).rstrip(".")
            raise SpoolFailed(f"The spool at {self} cannot be used: {cause}.") from None
