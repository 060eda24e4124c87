"""The spool's part of a backup. Its files are streamed, a little at a time."""

import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import redis

from config.environment import Environment, StartError
from messaging.model.limits import MIB
from messaging.store import survey
from messaging.store.keys import HOME
from messaging.store.spool.files import Folder, open_files
from messaging.store.spool.segments import Segments, is_segment
from messaging.store.timeline import volumes

_FOLDER = "spool/"
_PIECE_BYTES = 8 * MIB
_KEEP_SECONDS = 120  # after which the hold of a backup that was killed ends by itself

# Returns whether the hold was there already. A plain SET would be refused at the memory limit.
_KEEP = """#!lua flags=allow-oom
return redis.call('SET', KEYS[1], 1, 'EX', ARGV[1], 'GET') and 1 or 0"""


@contextmanager
def kept(client: redis.Redis) -> Iterator[Callable[[], None]]:
    """Keep the server from deleting segments, so that all which a snapshot names can be copied.

    Gives a function that raises StartError if the hold has had a gap.
    """
    ended, had_gap = threading.Event(), threading.Event()

    def renew() -> bool:
        return bool(client.eval(_KEEP, 1, HOME.keep_spool, str(_KEEP_SECONDS)))

    def keep() -> None:
        while not ended.wait(_KEEP_SECONDS / 10):
            with suppress(redis.RedisError):  # The next try shows whether that mattered.
                if not renew():
                    had_gap.set()

    def check() -> None:
        if had_gap.is_set() or not renew():
            raise StartError("The backup was held up for too long, and may lack messages.")

    renew()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield check
    finally:
        ended.set()
        keeper.join()
        with suppress(redis.RedisError):
            client.delete(HOME.keep_spool)


def _is_ours(name: str) -> bool:
    return name == Segments.LABEL or is_segment(name) or volumes.parse_name(name) is not None


def pack(client: redis.Redis, env: Environment, zipped: zipfile.ZipFile) -> None:
    """Add every file. Those that the snapshot does not name are collected after a restore."""
    files = open_files(env.spool_url)
    in_use = survey.in_use({f.decode(): value for f, value in client.hscan_iter(HOME.segments)})
    sizes = files.sizes()
    # It may be about to replace the only backup that has them.
    lacking = {name for name in in_use if sizes.get(name) != in_use[name]}
    lacking.update(name.decode() for name, _ in client.hscan_iter(HOME.damaged))
    if lacking:
        raise StartError(
            f"The backup would lack messages: {min(lacking)} in {files} is missing or damaged. "
            "Put it back, or give it up on the Health page."
        )
    for name, size in sorted(sizes.items()):
        if not _is_ours(name):
            continue
        # One that vanishes had been given up before the hold began.
        member = zipfile.ZipInfo(_FOLDER + name)  # stored as it is: compressing would take hours
        with suppress(FileNotFoundError), zipped.open(member, "w", force_zip64=True) as packed:
            for offset in range(0, size, _PIECE_BYTES):
                packed.write(files.read(name, [(offset, min(_PIECE_BYTES, size - offset))])[0])


def unpack(env: Environment, zipped: zipfile.ZipFile, staging: Path) -> None:
    """The data folder's own spool goes to `staging`. Any other is filled where it is."""
    members = {
        name: member
        for member in zipped.infolist()
        if _is_ours(name := member.filename.removeprefix(_FOLDER))
    }
    if not members:
        return
    files = open_files(env.spool_url) if env.chosen_spool_url else Folder(staging)
    with suppress(FileNotFoundError):
        if any(map(is_segment, files.sizes())):
            raise StartError(f"{files} holds segments already. Name an empty WAYPOST_SPOOL_URL.")
    files.delete(Segments.LABEL)
    files.create(Segments.LABEL, zipped.read(members.pop(Segments.LABEL)))
    needed, free = sum(member.file_size for member in members.values()), files.free_bytes()
    if free is not None and needed > free:
        raise StartError(
            f"Its spool takes {needed // MIB:,} MiB, but only {free // MIB:,} are free."
        )
    for name, member in members.items():
        files.write(name, [zipped.read(member)])
