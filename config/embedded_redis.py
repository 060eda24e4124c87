"""How the private Redis is found and configured."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from config.environment import Environment, StartError, private_folder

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
    found = shutil.which("redis-server") or shutil.which("valkey-server")
    if found is None:
        raise StartError(
            "Neither redis-server nor valkey-server is on the PATH. Install one "
            "(apt install redis-server, or brew install redis), or set WAYPOST_REDIS_URL."
        )
    banner = subprocess.run([found, "--version"], capture_output=True, text=True).stdout
    version = re.search(r"v=((\d+)\S*)", banner)
    if version and int(version[2]) < 7:
        raise StartError(f"{found} is version {version[1]}; Waypost needs 7.0 or later.")
    return found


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
    return [binary(), *(word for name, value in settings.items() for word in (f"--{name}", value))]


def log_file(env: Environment) -> Path:
    return env.data_dir / "redis.log"


def last_words(env: Environment) -> str:
    """Why Redis ended, as its log has it."""
    with suppress(OSError, IndexError):
        return log_file(env).read_text(errors="replace").splitlines()[-1].partition(" # ")[2]
    return ""


def memory_limit(env: Environment) -> int:
    # Rewriting its log forks Redis, which can double its use.
    return env.redis_maxmemory_bytes or machine_memory() * 2 // 5


def machine_memory() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # a container's limit, where there is one
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory
