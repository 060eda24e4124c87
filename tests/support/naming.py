"""Names and ports that no other test is using."""

import os
import secrets
import socket
from contextlib import suppress

_given = set()


def unique(prefix="t"):
    return f"{prefix}{secrets.token_hex(5)}"


def free_port():
    """A port below the range of outgoing connections, so that it stays free across a restart.

    Each of pytest's workers has its own share, since a port is unbound until its server starts.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = max(int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)), worker + 1)
    while True:
        port = secrets.choice(range(10_000 + worker, 32_000, workers))
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port not in _given:
                _given.add(port)
                return port
