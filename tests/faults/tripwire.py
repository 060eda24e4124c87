"""Kills a node at a chosen step of the spool's work, of a crossing or of an upgrade.

A test writes "<step> before" or "<step> after" to the file that TRIPWIRE names. The first node to
reach that step takes the file and kills itself, just before Redis hears of the step or just after.
"""

import os
import signal
from pathlib import Path

from messaging.store.link import RedisLink
from messaging.store.scripts import BATCH, UPGRADE

VARIABLE = "TRIPWIRE"

# What the header of a batch holds when it has the step.
_SIGNS = {
    "listing": b"\xadbegin_segment",
    "spilling": b"\xa5spill",
    "reading_back": b"\xa7fetched",
    "repaying": b"\xa5repay",
    "rewriting": b"\xabnew_segment",
    "collecting": b"\xafreview_segments",
}
STEPS = tuple(_SIGNS)
_SIGNS |= {"staging": b"\xa5stage", "deciding": b"\xa6decide", "finishing": b"\xa6finish"}
CROSSING_STEPS = tuple(_SIGNS)[len(STEPS) :]


def _has(step, command):
    if step == "upgrading":
        return command[:2] == ("EVAL", UPGRADE) and command[2] > 1
    return command[:2] == ("FCALL", BATCH) and _SIGNS[step] in command[3 + command[2]]


def install():
    file, send = Path(os.environ[VARIABLE]), RedisLink.send

    def send_or_die(link, commands, callbacks):
        try:
            step, when = file.read_text().split()
            if any(_has(step, command) for command in commands):
                file.unlink()
                if when == "after":  # It dies when the answer comes, without reading it.
                    return send(link, commands, [*callbacks[:-1], _die])
                _die()
        except (FileNotFoundError, ValueError):
            pass
        return send(link, commands, callbacks)

    RedisLink.send = send_or_die


def _die(*_):
    os.kill(os.getpid(), signal.SIGKILL)
