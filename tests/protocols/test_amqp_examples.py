"""The examples for Spring Boot, Proton, rhea and go-amqp run as their manual page says."""

import contextlib
import subprocess
import sys

import pytest

from tests.protocols import clients
from tests.support.javac import QUICK_START
from tests.support.server import ROOT
from tests.support.waiting import wait_until

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def environment(server):
    server.cli("apply", EXAMPLES / "definitions.yaml", "--yes")
    url = server.api("GET", "lookup/ConnectionFactory")["amqp_url"]
    return server.client_env(server.login("application")) | {"WAYPOST_AMQP_URL": url}


@contextlib.contextmanager
def running(command, environment, greeting):
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as program:
        try:
            assert program.stdout.readline() == f"{greeting}\n"
            yield program
        finally:
            program.kill()


def test_spring_boot(server, environment):
    command = ["java", *QUICK_START, "-jar", clients.spring_boot_jar()]
    printed = subprocess.check_output(command, env=environment, text=True, timeout=100)
    assert printed.splitlines() == [
        "Invoice for tea, at attempt 1",
        "Invoice for coffee, at attempt 2",
        "Invoice for cocoa, at attempt 1",
    ]
    for name in ("examples/billable", "examples/billed"):
        assert server.api("GET", f"browse/{name}")["messages"] == []


def test_proton_asks_rhea_answers_and_go_watches(server, environment):
    pytest.importorskip("proton")
    watch = [clients.go_example()], environment, "Watching"
    quote = ["node", EXAMPLES / "amqp/quote.js"], environment | clients.rhea(), "Taking requests"
    ask = [sys.executable, EXAMPLES / "amqp/ask.py"]
    with running(*watch):
        pass  # Its subscription goes on collecting.
    with running(*quote):
        for count, total in ((2, 6), (5, 15)):
            answer = subprocess.check_output([*ask, "tea", str(count)], env=environment, text=True)
            assert answer == f"{count} tea: {total}\n"
        with subprocess.Popen([*ask, "milk", "1"], env=environment) as unanswered:
            try:
                browse = "/api/v1/browse/DLQ.examples.enquiries"
                (dead,) = wait_until(lambda: server.http.get(browse).json().get("messages"))
            finally:
                unanswered.kill()
    assert dead["properties"]["JMS_WaypostReason"] == "We have no milk."
    assert dead["body"] == {"item": "milk", "count": {"long": 1}}
    with running(*watch) as watcher:
        assert watcher.stdout.readline() == "5 tea: 15\n"


def test_rhea_over_a_browsers_websocket(server, browser):
    context = browser.new_context(bypass_csp=True)
    page = context.new_page()
    page.goto(f"{server.url}/healthz")  # any page of the server's origin
    page.add_script_tag(path=clients.npm.installed("rhea/dist/rhea.js"))
    echo = """([url, username, password, address]) => new Promise((resolve, reject) => {
        const container = require("rhea").create_container();
        const details = container.websocket_connect(WebSocket)(url, ["binary", "amqp"]);
        const connection = container.connect({connection_details: details, username, password});
        container.on("error", reject);
        container.on("message", ({message}) => resolve(message.body.length));
        container.once("sendable", ({sender}) => sender.send({body: "é".repeat(500000)}));
        connection.open_receiver(address);
        connection.open_sender(address);
    })"""
    url = server.url.replace("http", "ws", 1) + "/ws/v1/amqp"
    assert page.evaluate(echo, [url, *server.admin.auth, server.queue()]) == 500_000
    context.close()
