"""Names and ports that no other test is using."""

import secrets
import socket
from contextlib import suppress

_given = set()


def unique(prefix="t"):
    return f"{prefix}{secrets.token_hex(5)}"


def free_port():
    """A port below the range of outgoing connections, so that it stays free across a restart."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port not in _given:
                _given.add(port)
                return port
