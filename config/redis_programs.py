"""The Redis and Valkey servers on the PATH, and which of them can read given data.

Their snapshot formats have parted, and each rises with the releases. Rather than keep a table of
those, this lets a program try.
"""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from config.environment import StartError
from config.snapshots import Header

_OLDEST = 7


@dataclass(frozen=True)
class Program:
    path: str
    name: str  # Redis or Valkey, whatever the file is called: Valkey installs a redis-server too
    version: str

    def __str__(self) -> str:
        return f"{self.path} ({self.name} {self.version})"

    @property
    def is_too_old(self) -> bool:
        return bool(self.version) and int(self.version.partition(".")[0]) < _OLDEST


class CannotLoad(Exception):
    """Says why, in Redis's words."""


def choose(header: Header | None, subject: str = "") -> Program:
    """The program to run. For existing data, that is its writer, or else the nearest that reads it.

    Raises StartError if there is none. `subject` is what the error calls the data.
    """
    found = list(_on_the_path())
    if not found:
        raise StartError(
            "Neither redis-server nor valkey-server is on the PATH. Install one "
            "(apt install redis-server, or brew install redis), or set WAYPOST_REDIS_URL."
        )
    if not (usable := [program for program in found if not program.is_too_old]):
        raise StartError(
            f"{found[0].path} is version {found[0].version}; Waypost needs 7.0 or later."
        )
    if header is None:
        return usable[0]
    for program in usable:
        if (program.name, program.version) == (header.name, header.version):
            return program
    for program in sorted(usable, key=lambda program: program.name != header.name):
        if _reads_format(program, header):
            return program
    raise StartError(
        f"{subject} was written by {header.name} {header.version}, in a format that "
        f"{' and '.join(map(str, usable))} cannot read. Put {header.name.lower()}-server "
        f"{header.version} or later on the PATH."
    )


def load(program: Program, snapshot: Path, settings: Sequence[str] = ()) -> int:
    """Load a snapshot in a throwaway server that writes nothing. Returns the bytes it took."""
    with tempfile.TemporaryDirectory(prefix="waypost-", dir="/tmp") as folder:  # a short path
        address, log = f"{folder}/redis.sock", Path(folder, "redis.log")
        command = [
            *(program.path, *settings, "--port", "0", "--unixsocket", address),
            *("--appendonly", "no", "--save", "", "--loglevel", "warning", "--logfile", str(log)),
            *("--dir", str(snapshot.parent), "--dbfilename", snapshot.name),
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            try:
                while run.poll() is None:
                    if (used := _memory_once_loaded(address)) is not None:
                        return used
                    time.sleep(0.01)
            finally:
                run.kill()
        raise CannotLoad(complaint(log) or f"It ended with status {run.returncode}.")


def complaint(log: Path) -> str:
    """Why a server ended, as its log has it."""
    with suppress(OSError, IndexError):
        lines = log.read_text(errors="replace").splitlines()
        return [line.partition(" # ")[2] for line in lines if " # " in line][-1]
    return ""


def _on_the_path() -> Iterator[Program]:
    seen = set()
    for command in ("redis-server", "valkey-server"):
        for folder in os.get_exec_path():
            path = shutil.which(command, path=folder)
            if path and (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                banner = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
                version = re.search(r"v=(\d+\.\S*)", banner)
                # Valkey 7 calls itself just "Server".
                name = "Redis" if banner.startswith("Redis") else "Valkey"
                yield Program(path, name, version[1] if version else "")


def _reads_format(program: Program, header: Header) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        (empty := Path(folder, "empty.rdb")).write_bytes(header.without_data())
        try:
            load(program, empty)
        except CannotLoad:
            return False
    return True


def _memory_once_loaded(address: str) -> int | None:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        server.sendall(b"INFO persistence memory\r\nQUIT\r\n")
        with server.makefile("rb") as replies:
            info = replies.read()
        if b"\nloading:0" in info and (used := re.search(rb"\nused_memory:(\d+)", info)):
            return int(used[1])
    return None
