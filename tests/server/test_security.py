"""TLS in both directions, the choice to listen beyond loopback, proxies and origins."""

import asyncio
import ipaddress
import os
import shutil
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import trustme
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import waypost
from config import listening
from config.edge import ProxyHeaders
from config.environment import Environment, StartError
from tests.server.passing import bodies, log_in, round_trip, session_on
from tests.support.clients import Client, take
from tests.support.naming import free_port
from tests.support.postgres import Postgres
from tests.support.redis_server import RedisServer
from tests.support.server import ROOT, Server
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """A root, and a certificate for 127.0.0.1 that needs its intermediate sent along."""
    folder, root = tmp_path_factory.mktemp("pki"), trustme.CA()
    issued = root.create_child_ca().issue_cert("127.0.0.1")
    root.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "stranger.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    for link in issued.cert_chain_pems:
        link.write_to_path(folder / "cert.pem", append=True)
    return folder


@pytest.fixture(scope="module")
def tls_redis(pki, tmp_path_factory):
    port = free_port()
    files = {"tls_cert_file": pki / "cert.pem", "tls_key_file": pki / "key.pem"}
    with RedisServer(tmp_path_factory.mktemp("r"), tls_port=port, tls_auth_clients="no", **files):
        yield f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={pki / 'ca.pem'}"


@pytest.fixture(scope="module")
def tls_postgres(pki, postgres):
    own = Postgres()
    for name in ("cert.pem", "key.pem"):
        copy = own.folder / name
        shutil.copy(pki / name, copy)
        copy.chmod(0o600)
        if own.owner:
            shutil.chown(copy, own.owner)
    own.settings |= {"ssl": "on", "ssl_cert_file": "../cert.pem", "ssl_key_file": "../key.pem"}
    with own:
        yield own


@pytest.fixture(scope="module")
def secure(pki, tls_redis, tls_postgres, tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("secure"),
        ca_file=pki / "ca.pem",
        WAYPOST_TLS_CERT=pki / "cert.pem",
        WAYPOST_TLS_KEY=pki / "key.pem",
        WAYPOST_REDIS_URL=tls_redis,
        WAYPOST_DATABASE_URL=f"{tls_postgres.url()}?sslrootcert={pki / 'ca.pem'}",
    ) as server:
        yield server


@pytest.mark.parametrize("transport", ["websocket", "tcp"])
def test_messages_pass_with_tls_on_every_hop(secure, pki, transport):
    trusting = ssl.create_default_context(cafile=pki / "ca.pem")
    round_trip(secure, factory=secure.factory(transport=transport), ssl_context=trusting)
    wait_until(lambda: "worker.ready" in secure.log(), message=secure.log)


@pytest.mark.parametrize(("kind", "transport"), [("sync", "tcp"), ("aio", "websocket")])
def test_messaging_sockets_verify_the_server_and_carry_large_bodies(secure, pki, kind, transport):
    trusting, client = (
        ssl.create_default_context(cafile=pki / "ca.pem"),
        Client(secure, kind, transport),
    )
    endpoint = client.endpoint().replace("tcp:", "tls:").replace("ws:", "wss:")
    with closing(client):
        for bad in (
            {"endpoints": [endpoint]},
            {"endpoints": [endpoint.replace("127.0.0.1", "localhost")], "ssl_context": trusting},
        ):
            with pytest.raises(waypost.ConnectionLost, match="CERTIFICATE_VERIFY_FAILED"):
                client.connect(**bad)
        session = client.session(endpoints=[endpoint], ssl_context=trusting)
        queue, body = secure.queue(), os.urandom(8 << 20)
        session.send(queue, body)
        assert take(session.consumer(queue)).body == body


def test_every_listener_speaks_tls_and_clients_verify_it(secure, pki):
    trusting = ssl.create_default_context(cafile=pki / "ca.pem")
    for port in (secure.http_port, secure.openwire_port, secure.stomp_port):
        with (
            socket.create_connection(("127.0.0.1", port), 20) as plain,
            trusting.wrap_socket(plain, server_hostname="127.0.0.1") as wrapped,
        ):
            assert wrapped.version() in ("TLSv1.2", "TLSv1.3")
    with pytest.raises(waypost.ConnectionLost, match="CERTIFICATE_VERIFY_FAILED"):
        waypost.InitialContext(secure.url, user="admin", password=secure.password).lookup("x")


@pytest.mark.parametrize("variable", ["WAYPOST_REDIS_URL", "WAYPOST_DATABASE_URL"])
def test_a_store_with_a_strangers_certificate_is_refused(secure, make_server, variable):
    url = secure.env[variable].replace("ca.pem", "stranger.pem")
    assert "certificate verify failed" in make_server(**{variable: url}).refusal()


def test_djangos_deployment_checks_pass_and_cookies_are_secure(secure):
    check = [sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level", "WARNING"]
    ended = subprocess.run(check, env=secure.env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    with secure.client() as browser:
        log_in(browser, secure.admin)
        queue = secure.queue()
        large = {"content": "x" * 500_000, "headers": {"Origin": secure.url}}
        large["headers"]["X-CSRFToken"] = browser.cookies["csrftoken"]
        assert browser.post(f"/api/v1/send/{queue}", **large).status_code == 201
        assert [cookie.secure for cookie in browser.cookies.jar] == [True, True]


def test_a_node_outlives_a_restart_of_postgresql(secure, tls_postgres, pki):
    tls_postgres.stop()
    assert not secure.is_ready()
    assert secure.http.get("/api/v1/queues").json()["code"] == "ConnectionLost"
    tls_postgres.start()
    secure.wait_until_ready()
    round_trip(secure, ssl_context=ssl.create_default_context(cafile=pki / "ca.pem"))


@pytest.mark.parametrize(
    "choice",
    [{"WAYPOST_TLS_CERT": "c"}, {"WAYPOST_PROXY": "::1"}, {"WAYPOST_ALLOW_PLAINTEXT": "1"}],
)
def test_listening_beyond_loopback_takes_a_choice(choice):
    # Only the check runs: nothing listens.
    with pytest.raises(StartError, match="WAYPOST_ALLOW_PLAINTEXT"):
        listening.check_exposure(Environment.read({"WAYPOST_HOST": "0.0.0.0"}))
    listening.check_exposure(Environment.read({"WAYPOST_HOST": "0.0.0.0", **choice}))


@pytest.mark.parametrize(
    ("peer", "seen"),
    [
        ("192.0.2.1", ("198.51.100.7", "https", b"mq.test")),
        ("127.0.0.1", ("127.0.0.1", "https", b"mq.test")),
        ("203.0.113.9", ("203.0.113.9", "http", b"node")),
    ],
)
def test_forwarded_headers_count_only_from_a_proxy(settings, peer, seen):
    settings.WAYPOST_PROXIES = [ipaddress.ip_network("192.0.2.0/24")]
    headers = {
        b"host": b"node",
        b"x-forwarded-for": b"10.0.0.1, 198.51.100.7, 192.0.2.2",
        b"x-forwarded-proto": b"https",
        b"x-forwarded-host": b"mq.test",
    }
    scope = {"type": "http", "scheme": "http", "client": [peer, 1], "headers": [*headers.items()]}
    asyncio.run(ProxyHeaders(lambda *_: asyncio.sleep(0))(scope, None, None))
    assert (scope["client"][0], scope["scheme"], dict(scope["headers"])[b"host"]) == seen


def test_a_websocket_from_another_sites_page_is_refused(server):
    url = f"ws://127.0.0.1:{server.http_port}/ws/v1/native"
    for origin in ("http://elsewhere.test", "http://127.0.0.1:1", "null"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(url, origin=origin, proxy=None)
    for origin in (server.url, None):
        with connect(url, origin=origin, proxy=None) as opened:
            assert opened.response.status_code == 101


def test_another_sites_page_cannot_ride_on_a_browsers_login(server):
    call = {"url": "/api/v1/apply", "content": "queues: [planted]"}
    foreign = {"Origin": "http://elsewhere.test"}
    assert server.http.post(**call, headers=foreign).status_code == 403
    with server.client() as browser:
        log_in(browser, server.admin)
        assert browser.post(**call, headers=foreign).status_code == 403
    assert server.http.get("/api/v1/queues/planted").status_code == 404


def test_long_polls_hold_no_postgresql_connections(secure, tls_postgres):
    queue, polls = secure.queue(), 30
    with ThreadPoolExecutor(polls) as pool, psycopg.connect(tls_postgres.url()) as database:
        waiting = [
            pool.submit(secure.api, "POST", f"receive/{queue}", wait=60) for _ in range(polls)
        ]
        wait_until(lambda: secure.api("GET", f"status/{queue}")["consumers"] == polls)
        query = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        [held] = database.execute(query).fetchone()
        secure.api("POST", "send", {"messages": [{"destination": queue, "body": "x"}] * polls})
    assert [poll.result()["body"] for poll in waiting] == ["x"] * polls
    assert held < polls / 2


@pytest.mark.parametrize("what", ["grants", "tokens"])
def test_revoking_reaches_an_open_connection(server, what):
    queue = server.queue()
    login = server.login(grants={queue: ["send"], "ConnectionFactory": ["lookup"]})
    with session_on(server, user=None, password=None, token=login.token) as session:
        session.send(waypost.Queue(queue), "allowed")
        for row in server.api("GET", what):
            if row["user"] == login.user:
                server.api("DELETE", f"{what}/{row['id']}")
        with pytest.raises(waypost.JMSError, match=r"lacks the send right|revoked"):
            session.send(waypost.Queue(queue), "refused")
    assert bodies(server, queue) == ["allowed"]
