"""What a Redis snapshot says about itself: which program wrote it, and how much memory it took.

Redis's log always starts with a snapshot, so this is also how a data folder remembers its program.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

_MAGIC = re.compile(rb"REDIS\d{4}|VALKEY\d{3}")
_FIELD, _END, _NO_CHECKSUM = b"\xfa", b"\xff", bytes(8)
_INTEGER_BYTES = {0xC0: 1, 0xC1: 2, 0xC2: 4}
_SHORT_STRING = 64


@dataclass(frozen=True)
class Header:
    format: bytes  # such as REDIS0010 or VALKEY080
    name: str  # Redis or Valkey
    version: str
    used_bytes: int

    def without_data(self) -> bytes:
        """An empty snapshot in the same format."""
        return self.format + _END + _NO_CHECKSUM


def read(path: Path) -> Header | None:
    """None if this is no snapshot. Redis itself then says what is wrong with it."""
    fields = {}
    with path.open("rb") as file:
        if not _MAGIC.fullmatch(magic := file.read(9)):
            return None
        with suppress(ValueError):
            while file.read(1) == _FIELD:
                name = _string(file)
                fields[name] = _string(file)
    name = "Valkey" if "valkey-ver" in fields or magic.startswith(b"VALKEY") else "Redis"
    used = fields.get("used-mem", "")
    version = fields.get(f"{name.lower()}-ver", "")
    return Header(magic, name, version, int(used) if used.isdecimal() else 0)


def of_folder(redis_dir: Path) -> Header | None:
    """The snapshot that starts the log in a Redis's folder, if there is one."""
    log = redis_dir / "appendonlydir"
    with suppress(OSError):
        manifest = (log / "appendonly.aof.manifest").read_text(errors="replace")
        if base := re.search(r"^file (\S+) .*type b\b", manifest, re.MULTILINE):
            return read(log / base[1])
    return None


def _string(file: IO[bytes]) -> str:
    """A short string or a number, which is all that the fields above are."""
    [first] = file.read(1)
    if first in _INTEGER_BYTES:
        return str(int.from_bytes(file.read(_INTEGER_BYTES[first]), "little", signed=True))
    if first >= _SHORT_STRING:
        raise ValueError("a long or compressed string")
    return file.read(first).decode()
