"""Loads the Lua sources.

Each operation has its own file. They run as one script, so that a whole batch pays once for the
lease check, the lanes' counts and the record that makes it repeatable.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

_LUA = Path(__file__).parent / "lua"
_INCLUDES = (
    "context", "tickets", "lanes", "log", "waiting", "holding", "senders", "trash", "branches",
)  # fmt: skip


@dataclass(frozen=True)
class Script:
    source: str
    sha: str


def _script(source: str) -> Script:
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())


def _batch_source() -> str:
    # The node refuses sends well below the memory limit; all else must work at the limit.
    parts = ["#!lua flags=allow-oom"]
    parts += [(_LUA / "includes" / f"{name}.lua").read_text() for name in _INCLUDES]
    # Lua makes its functions anew on every call, so an operation is defined only if it is used.
    for path in sorted((_LUA / "ops").glob("*.lua")):
        parts.append(f"if used.{path.stem} then\n{path.read_text()}end")
    parts.append((_LUA / "batch.lua").read_text())
    return "\n".join(parts)


BATCH = _script(_batch_source())
JOIN = _script((_LUA / "join.lua").read_text())
