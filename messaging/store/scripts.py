"""Loads the Lua sources.

Each operation has its own file. They run as one Redis function, so that a whole batch pays once for
the lease check, the lanes' counts and the record that makes it repeatable. Unlike a script, a
function keeps its definitions from call to call.
"""

import hashlib
from pathlib import Path

from messaging.model import counts, tallies, tickets
from messaging.model.spooling import SpoolPolicy
from messaging.model.stored import STEP
from messaging.store.spool.parts import STRUCK

_LUA = Path(__file__).parent / "lua"
_INCLUDES = (
    "context", "tickets", "lanes", "timeline", "tallies", "groups", "log", "parts", "waiting",
    "oldest", "holding", "senders", "trash", "branches", "checking", "storing",
)  # fmt: skip

# What Lua has in common with Python is written only there.
_CONSTANTS = {
    "STEP": STEP,
    "HISTORY_RANK": tickets.HISTORY_RANK,
    "ALONE": tickets.ALONE,
    "ENTRY_END": tickets.ENTRY_END,
    "INDEX_END": tickets.INDEX_END,
    "PLAIN_LENGTH": tickets.PLAIN_LENGTH,
    "COUNT_FIELDS": counts.FIELDS,
    "INDEX_BYTES": counts.INDEX_BYTES,
    "QUIET_MS": SpoolPolicy.quiet_ms,
    "PARTS_A_PAGE": 16,
    "STRUCK": STRUCK,
    "LEAST_US": tallies.LEAST_US,
    "STEPS_TO_DOUBLE": tallies.STEPS_TO_DOUBLE,
}

_BODY = "".join(f"local {name} = {value!r}\n" for name, value in _CONSTANTS.items())
_BODY += "\n".join(
    [
        *((_LUA / "includes" / f"{name}.lua").read_text() for name in _INCLUDES),
        # Each in a block of its own, since a Lua function may have only 200 local names.
        *(f"do\n{path.read_text()}end" for path in sorted((_LUA / "ops").glob("*.lua"))),
        (_LUA / "batch.lua").read_text(),
    ]
)

# Named after its source, so that nodes of two releases can share a Redis.
BATCH = "waypost_" + hashlib.sha256(_BODY.encode()).hexdigest()[:16]

# Redis hides Lua's own libraries while it loads one, so the definitions wait for the first call.
# The node refuses sends well below the memory limit; all else must work at the limit.
BATCH_LIBRARY = f"""#!lua name={BATCH}
local function define()
{_BODY}
end
local batch
redis.register_function{{
  function_name = '{BATCH}',
  flags = {{'allow-oom'}},
  callback = function(keys, arguments)
    batch = batch or define()
    return batch(keys, arguments)
  end,
}}
"""

JOIN = (_LUA / "join.lua").read_text()
UPGRADE = (_LUA / "upgrade.lua").read_text()
