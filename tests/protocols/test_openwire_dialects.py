"""Each release of the Java client gets a map's strings as it reads them.

The Java suite runs three of them. Here a socket poses as each.
"""

from contextlib import closing

import pytest

from messaging.gateways.openwire.commands import MAGIC, VERSION
from messaging.gateways.openwire.primitives import I32, blob, pack_map
from tests.protocols import wire
from tests.protocols.test_openwire import DISPATCH, Client
from tests.support.naming import unique
from waypost import Queue

STANDARD, MODIFIED = "😀".encode(), bytes.fromhex("eda0bdedb880")
EARLIER = {"key": MODIFIED, "top": STANDARD, "nested": MODIFIED, "big": MODIFIED}
BETWEEN = {"key": STANDARD, "top": STANDARD, "nested": STANDARD, "big": MODIFIED}
LATER = BETWEEN | {"nested": MODIFIED}


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        *((version, EARLIER) for version in (None, "5.17.2", "5.19.7", "6.1.8", "6.2.6")),
        *((version, BETWEEN) for version in ("5.19.8", "5.19.10", "6.2.7", "6.3.0-SNAPSHOT")),
        *((version, LATER) for version in ("6.3.3", "6.4.0")),
    ],
    ids=lambda value: "" if isinstance(value, dict) else str(value),
)
def test_strings_are_written_as_that_release_reads_them(server, monkeypatch, version, expected):
    options = blob(pack_map({"ProviderVersion": version}))
    handshake = blob(b"\1" + MAGIC + I32.pack(VERSION) + options)[1:]
    monkeypatch.setattr(wire, "wire_format", lambda: handshake)
    values = {"key😀": "top😀", "list": ["nested😀", "big😀" + "." * 33_000]}
    queue = Queue(server.queue())
    with closing(Client(server, unique("ID:"))) as client:
        address = {"destination": queue, "connection": client.name}
        client.call(wire.message(25, pack_map(values), properties=values, **address))
        client.consume(queue)
        frame = client.next(DISPATCH)
    for place, emoji in expected.items():
        assert frame.count(place.encode() + emoji) == 2, place  # in the body and the properties
