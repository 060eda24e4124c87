"""How the private Redis is found and configured."""

import math
import os
from contextlib import suppress
from pathlib import Path

from config import redis_programs, snapshots
from config.environment import Environment, StartError, private_folder
from config.redis_programs import CannotLoad, Program

_MIB = 1024 * 1024
_HEADROOM = 1.5  # Sends stop at four fifths of the limit.
_SETTINGS = {
    "port": "0",
    "unixsocketperm": "700",
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "auto-aof-rewrite-min-size": "512mb",
    "save": "",
    "maxmemory-policy": "noeviction",
    # Small collections are searched linearly, which is slow for ones that change all the time.
    "hash-max-listpack-entries": "16",
    "zset-max-listpack-entries": "16",
    "loglevel": "warning",
}


def binary() -> str:
    """The program for a new data folder."""
    return redis_programs.choose(None).path


def program(env: Environment) -> Program:
    """The program for this data folder. Raises StartError if none on the PATH can read it."""
    return redis_programs.choose(snapshots.of_folder(env.redis_dir), str(env.redis_dir))


def command(env: Environment) -> list[str]:
    """Make Redis's folders, and give the command that runs it."""
    private_folder(env.redis_dir)
    private_folder(env.redis_socket.parent)
    settings = _SETTINGS | {
        "dir": str(env.redis_dir),
        "unixsocket": str(env.redis_socket),
        "logfile": str(log_file(env)),
        "maxmemory": str(memory_limit(env)),
    }
    return [program(env).path, *_arguments(settings)]


def check_restorable(env: Environment, snapshot: Path, subject: str) -> None:
    """Raise StartError unless the private Redis could run on this snapshot, here."""
    if (header := snapshots.read(snapshot)) is None:
        raise StartError(f"{subject} is damaged: its messages are not a Redis snapshot.")
    chosen = redis_programs.choose(header, subject)
    needed, limit = header.used_bytes, min(memory_limit(env), machine_memory())
    # The writer's figure includes its clients' buffers, so it only rules out the hopeless.
    if needed < min(4 * limit, machine_memory()):
        try:
            needed = redis_programs.load(chosen, snapshot, _arguments(_SETTINGS))
        except CannotLoad as error:
            raise StartError(f"{chosen} cannot load the messages in {subject}: {error}") from None
    if needed > limit:
        wanted = math.ceil(needed * _HEADROOM / _MIB)
        raise StartError(
            f"The messages in {subject} take {math.ceil(needed / _MIB):,} MiB of memory, and Redis "
            f"may use {limit // _MIB:,} MiB here. Set WAYPOST_REDIS_MAXMEMORY to {wanted}mb or "
            "more, on a machine that has it."
        )


def _arguments(settings: dict[str, str]) -> list[str]:
    return [word for name, value in settings.items() for word in (f"--{name}", value)]


def log_file(env: Environment) -> Path:
    return env.data_dir / "redis.log"


def last_words(env: Environment) -> str:
    """Why Redis ended, as its log has it."""
    return redis_programs.complaint(log_file(env))


def memory_limit(env: Environment) -> int:
    # Rewriting its log forks Redis, which can double its use.
    return env.redis_maxmemory_bytes or machine_memory() * 2 // 5


def machine_memory() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # a container's limit, where there is one
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory
