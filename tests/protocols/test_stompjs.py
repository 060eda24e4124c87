"""@stomp/stompjs in Chromium, over WebSocket. The checks are in stompjs/checks.js."""

from pathlib import Path

import pytest

from messaging.gateways.stomp.frames import WEBSOCKET_PATH
from tests.support.naming import unique

FOLDER = Path(__file__).parent / "stompjs"
BUNDLE = FOLDER / "node_modules/@stomp/stompjs/bundles/stomp.umd.min.js"

EXPECTED = {
    "textBytesAndHeaders": ["1.2", "v12.stomp", "é 😀", "a:b\nc", [0, 255]],
    "olderVersions": [["1.0", "1.0"], ["1.1", "1.1"]],
    "nackAndTransactions": ["commit", "true"],
    "largeMessage": 16 * 1024 * 1024,
    "heartBeats": True,
    "noLogin": "A WebSocket needs a user name and password, or a token.",
}


@pytest.fixture(scope="module")
def tab(server, browser):
    if not BUNDLE.exists():
        pytest.skip("@stomp/stompjs is not installed (scripts/test installs it with npm).")
    context = browser.new_context(bypass_csp=True)
    page = context.new_page()
    page.goto(f"{server.url}/healthz")  # any page of the server's origin
    page.add_script_tag(path=BUNDLE)
    page.add_script_tag(path=FOLDER / "checks.js")
    yield page
    context.close()


@pytest.mark.parametrize("check", EXPECTED)
def test_stompjs(server, tab, check):
    settings = {
        "url": server.url.replace("http", "ws", 1) + WEBSOCKET_PATH,
        "user": server.user,
        "password": server.password,
        "queue": f"/queue/{unique('q')}",
    }
    assert tab.evaluate(f"(settings) => checks.{check}(settings)", settings) == EXPECTED[check]
