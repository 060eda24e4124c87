"""The private parts of Daphne, Twisted and Autobahn that Waypost uses are still where it looks.

If this fails after an upgrade, mend messaging/gateways/daphne_internals.py, and nothing else.
"""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

from messaging.gateways import daphne_internals

# Each name, and a class whose own code must still use it.
PARTS = {
    "_response_started": "daphne.http_protocol:WebRequest",
    "_parsePOSTFormSubmission": "twisted.web.http:Request",
    "_waitingForTransport": "twisted.web.http:HTTPChannel",
    **dict.fromkeys(
        ["dataBuffer", "offset", "_tempDataBuffer", "_tempDataLen", "connected"],
        "twisted.internet.abstract:FileDescriptor",
    ),
    **dict.fromkeys(
        ["state", "STATE_OPEN", "STATE_CLOSED", "autoPingPendingCall"],
        "autobahn.websocket.protocol:WebSocketProtocol",
    ),
    "wrappedProtocol": "daphne.http_protocol:WebRequest",
    "create_application": "daphne.ws_protocol:WebSocketProtocol",
}

# Importing Daphne installs Twisted's reactor, so that is kept out of the tests' own process.
SOURCES = """
import inspect, pkgutil, sys
import daphne.server
print(repr({name: inspect.getsource(pkgutil.resolve_name(name)) for name in sys.argv[1:]}))
"""


def attributes(source):
    return {node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)}


@pytest.fixture(scope="module")
def used_by_class():
    printed = subprocess.check_output([sys.executable, "-c", SOURCES, *set(PARTS.values())])
    return {name: attributes(source) for name, source in ast.literal_eval(printed.decode()).items()}


@pytest.mark.parametrize(("name", "owner"), PARTS.items())
def test_the_part_is_where_waypost_looks(used_by_class, name, owner):
    assert name in used_by_class[owner], f"{owner} no longer uses {name}: see daphne_internals.py"


def test_every_private_part_is_listed_and_used_in_one_module():
    own = {"_tls", "_tcp", "__init__"}
    used = attributes(inspect.getsource(daphne_internals))
    private = {name for name in used if name.startswith("_")} - own
    assert private <= PARTS.keys()
    root = Path(__file__).parents[2]
    for path in [*root.glob("config/**/*.py"), *root.glob("messaging/**/*.py")]:
        if path.name != "daphne_internals.py":
            assert not private & attributes(path.read_text()), path
