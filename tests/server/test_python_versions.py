"""The server uses nothing that the newest Python deprecates."""

import os

from tests.server.passing import round_trip
from tests.support.waiting import wait_until

# Gives an older Python the warnings of 3.14, and has the node say which loop it listens on.
SITE = """
import asyncio, sys, warnings

def deprecate(name, function):
    def warning(*arguments):
        warnings.warn(f"asyncio.{name} is deprecated", DeprecationWarning, stacklevel=2)
        return function(*arguments)
    setattr(asyncio, name, warning)

if sys.version_info < (3, 14):
    for name in ("get_event_loop_policy", "set_event_loop_policy", "iscoroutinefunction"):
        deprecate(name, getattr(asyncio, name))

def audit(event, _):
    if event == "socket.bind" and (loop := asyncio._get_running_loop()):
        print("listening on", type(loop).__module__, flush=True)

sys.addaudithook(audit)
"""


def test_a_start_warns_of_nothing_and_runs_on_uvloop(make_server, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE)
    server = make_server()
    server.env["PYTHONPATH"] += f"{os.pathsep}{tmp_path}"
    round_trip(server.start())
    wait_until(lambda: "worker.ready" in server.log(), message=server.log)
    assert "Warning" not in server.log()
    assert "listening on uvloop" in server.log()
