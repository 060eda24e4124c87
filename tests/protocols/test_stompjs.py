"""@stomp/stompjs in Chromium, over WebSocket. The checks are in stompjs_checks.js."""

from pathlib import Path

import pytest

from messaging.gateways.stomp.frames import WEBSOCKET_PATH
from tests.support import npm
from tests.support.naming import unique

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
    bundle = npm.installed("@stomp/stompjs/bundles/stomp.umd.min.js")
    context = browser.new_context(bypass_csp=True)
    page = context.new_page()
    page.goto(f"{server.url}/healthz")  # any page of the server's origin
    page.add_script_tag(path=bundle)
    page.add_script_tag(path=Path(__file__).with_name("stompjs_checks.js"))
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
