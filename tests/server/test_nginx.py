"""The manual's nginx snippet, in a real nginx for which 90 s pass in 3."""

import json

import httpx
import pytest

import waypost
from tests.server.passing import log_in
from tests.server.test_manual import blocks
from tests.support.nginx import SPEED, Nginx, find_faketime, find_program


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    if not (find_program() and find_faketime()):
        pytest.skip("nginx or libfaketime is not installed (apt install nginx libfaketime).")
    [snippet] = blocks("docs/deployment.md", "nginx")
    snippet = snippet.replace("127.0.0.1:8161", f"127.0.0.1:{server.http_port}")
    with Nginx(tmp_path_factory.mktemp("nginx"), snippet) as running:
        yield running


@pytest.fixture
def http(proxy):
    with httpx.Client(base_url=proxy.url, trust_env=False, timeout=30) as client:
        yield client


def test_a_long_poll_outlasts_nginxs_default_timeout(server, proxy):
    waiting = ("receive", server.queue(), "--wait", 90 / SPEED)
    ended = server.cli("--url", proxy.url, *waiting, check=False)
    assert "No message came" in ended.stderr


def test_a_tail_is_passed_on_at_once_and_never_falls_silent(server, http):
    topic, watching = server.topic(), {"params": {"seconds": 20}, "auth": server.admin.auth}
    with http.stream("GET", f"/api/v1/tail/{topic}", **watching) as response:
        lines = response.iter_lines()
        assert [next(lines), next(lines)] == ["", ""]
        server.cli("send", topic, "news")
        assert json.loads(next(filter(None, lines)))["body"] == "news"


def test_the_console_websockets_and_large_bodies_pass(server, proxy, http):
    log_in(http, server.admin)
    queue, body = server.queue(), "x" * 2_000_000
    headers = {"Content-Type": "text/plain"}
    sent = http.post(f"/api/v1/send/{queue}", content=body, headers=headers, auth=server.admin.auth)
    assert sent.status_code == 201
    with waypost.InitialContext(proxy.url, user=server.user, password=server.password) as names:
        factory = names.lookup("ConnectionFactory")
    assert list(factory.endpoints) == [proxy.url.replace("http", "ws")]
    with factory.connect() as connection:
        assert connection.session().consumer(waypost.Queue(queue)).receive(timeout=20).body == body
