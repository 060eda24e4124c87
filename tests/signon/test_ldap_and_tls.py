"""LDAP against slapd, client certificates, a renewed certificate, and API tokens that expire."""

import os
import socket
import ssl
import subprocess
import sys
from contextlib import closing

import httpx
import pytest
import trustme

import waypost
from config.environment import StartError
from config.sign_on import SignOn
from tests.console.driving import connect, http_session
from tests.protocols.stomp_client import Refused, StompClient
from tests.support.naming import unique
from tests.support.providers import Directory
from tests.support.server import Login, Server
from tests.support.waiting import wait_until

AUTHORITY = trustme.CA()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    own = tmp_path_factory.mktemp("signon")
    AUTHORITY.cert_pem.write_to_path(own / "ca.pem")
    AUTHORITY.issue_cert("localhost", "127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        own / "host.pem"
    )
    return own


@pytest.fixture(scope="module")
def directory(folder):
    with Directory(folder / "slapd", folder / "host.pem") as own:
        yield own


@pytest.fixture(scope="module")
def server(folder, directory):
    env = directory.env | {"WAYPOST_LDAP_CA": folder / "ca.pem", "WAYPOST_SIGN_ON_RECHECK": "1s"}
    with Server(folder / "server", **env) as own:
        yield own


def status_of(server, user, password):
    return server.client(Login(user, password)).get("/api/v1/whoami").status_code


def is_connected(server, user):
    return any(each["user"] == user for each in server.api("GET", "connections"))


def test_the_directorys_users_and_groups(server, directory):
    login, group, queue = Login(unique("u"), "pässword (ok)*"), unique("g"), server.queue()
    directory.add_user(*login.auth, group)
    with closing(http_session(server, login)) as console, connect(server, login) as connection:
        with pytest.raises(waypost.JMSSecurity):
            connection.session().send(waypost.Queue(queue), "too soon")
        server.cli("group", "map", "application", group)
        connection.session().send(waypost.Queue(queue), "mapped")
        assert (
            server.client(Login(login.user.upper(), login.password))
            .get("/api/v1/whoami")
            .json()["user"]
            == login.user
        )
        assert server.api("GET", f"users/{login.user}")["provider"] == "ldap"
        assert (
            server.http.post("/api/v1/tokens", json={"user": login.user, "label": "x"}).status_code
            == 409
        )
        assert (
            server.http.patch(
                f"/api/v1/users/{login.user}", json={"password": "a local one"}
            ).status_code
            == 409
        )

        directory.remove(f"cn={group}")
        wait_until(lambda: not console.get("/api/v1/whoami").json()["rights"])
        directory.remove(f"uid={login.user}")
        wait_until(lambda: console.get("/").is_redirect and not is_connected(server, login.user))
    assert status_of(server, *login.auth) == 401
    # A newcomer who gets the name does not get what was granted to it.
    directory.add_user(*login.auth)
    assert "another user named" in server.client(login).get("/api/v1/whoami").text


def test_what_the_directory_must_not_let_in(server, directory):
    directory.add_user(name := unique("u"), "the right one")
    directory.add_user("admin", "the directory's own")
    for user, password in [
        (name, "wrong"),
        (name, ""),
        (f"{name[:-1]}*", "the right one"),
        (f"{name})(uid=*", "the right one"),
        ("admin", "the directory's own"),
        ("ADMIN", "the directory's own"),
    ]:
        assert status_of(server, user, password) == 401, user
    for n in range(10):
        status_of(server, name.upper() if n % 2 else name, f"guess {n}")
    assert status_of(server, name, "the right one") == 429
    assert "the right one" not in server.log()


def test_a_directory_whose_certificate_is_not_trusted_gets_no_password(server, directory, tmp_path):
    trustme.CA().cert_pem.write_to_path(stranger := tmp_path / "stranger.pem")

    def doctor(**env):
        command = [sys.executable, "-m", "waypost.cli", "doctor"]
        return subprocess.run(command, env=server.env | env, capture_output=True, text=True).stdout

    assert "can be searched" in doctor()
    assert "certificate verify failed" in doctor(WAYPOST_LDAP_CA=str(stranger))


@pytest.mark.parametrize(
    ("env", "problem"),
    [
        ({"WAYPOST_OIDC_ISSUER": "http://id.example.com"}, "must start with https://"),
        ({"WAYPOST_OIDC_ISSUER": "https://id.example.com"}, "WAYPOST_OIDC_CLIENT_ID"),
        ({"WAYPOST_LDAP_URL": "ldaps://ldap.example.com"}, "needs a base"),
        ({"WAYPOST_SIGN_ON_RECHECK": "60"}, "with its unit"),
    ],
)
def test_a_mistake_in_the_variables_is_named(env, problem):
    with pytest.raises(StartError, match=problem):
        SignOn.read(env)


def test_a_token_shows_its_start_and_last_use_and_expires(server):
    user = server.login("application").user
    made = server.api("POST", "tokens", {"user": user, "label": "brief", "expires_in": "2s"})
    assert (made["prefix"], made["last_used_at"]) == (made["token"][:9], None)
    with closing(StompClient(server, login=Login("any", made["token"]))):
        wait_until(lambda: server.api("GET", "tokens")[-1]["last_used_at"])
        wait_until(lambda: not is_connected(server, user))
    with pytest.raises(Refused, match="The token has expired"):
        StompClient(server, login=Login("any", made["token"]))


def test_client_certificates_and_a_renewal(make_server, folder, tmp_path):
    clients, pem = trustme.CA(), tmp_path / "server.pem"
    clients.cert_pem.write_to_path(tmp_path / "clients.pem")
    pem.write_bytes((folder / "host.pem").read_bytes())
    server = make_server(
        ca_file=folder / "ca.pem",
        WAYPOST_TLS_CERT=pem,
        WAYPOST_TLS_CLIENT_CA=tmp_path / "clients.pem",
    ).start()
    user, queue = server.login("application").user, waypost.Queue(server.queue())
    endpoints = f"wss://127.0.0.1:{server.http_port}", f"tls://127.0.0.1:{server.openwire_port}"

    def context_of(name, issuer=clients):
        AUTHORITY.configure_trust(context := ssl.create_default_context())
        issuer.issue_cert("client.example.com", common_name=name).configure_cert(context)
        return context

    def whoami(context, **headers):
        return httpx.get(
            f"{server.url}/api/v1/whoami", verify=context, headers=headers, trust_env=False
        )

    def served():
        ports = server.http_port, server.openwire_port, server.stomp_port
        return {ssl.get_server_certificate(("127.0.0.1", port)).strip() for port in ports}

    def use_everywhere(context):
        assert whoami(context).json()["user"] == user
        for endpoint in endpoints:
            with waypost.ConnectionFactory(endpoint, ssl_context=context).connect() as connection:
                connection.session().send(queue, "by certificate")
        with context.wrap_socket(
            socket.create_connection(("127.0.0.1", server.stomp_port)), server_hostname="localhost"
        ) as stomp:
            stomp.sendall(b"CONNECT\naccept-version:1.2\n\n\0")
            assert stomp.recv(100).startswith(b"CONNECTED")

    use_everywhere(own := context_of(user))
    assert whoami(own, Origin="https://elsewhere.example.com").status_code == 403
    assert "no active user" in whoami(context_of("nobody")).text
    with pytest.raises(httpx.TransportError):
        whoami(context_of("admin", AUTHORITY))
    clients.issue_cert(
        "x.example.com", common_name=user
    ).private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    env = {
        "PATH": os.defpath,
        "WAYPOST_URL": server.url,
        "SSL_CERT_FILE": folder / "ca.pem",
        "WAYPOST_CLIENT_CERT": tmp_path / "own.pem",
    }
    assert user in subprocess.check_output(
        [sys.executable, "-m", "waypost.cli", "whoami"], env=env, text=True
    )

    before, renewed = served(), AUTHORITY.issue_cert("localhost", "127.0.0.1")
    with waypost.ConnectionFactory(
        endpoints[1], ssl_context=own, reconnect_timeout=0
    ).connect() as older:
        renewed.cert_chain_pems[0].write_to_path(pem)  # as yet without its key
        wait_until(lambda: "The certificate in use is kept" in server.log())
        assert served() == before
        renewed.private_key_pem.write_to_path(pem, append=True)
        wait_until(
            lambda: served() == {renewed.cert_chain_pems[0].bytes().decode().strip()}, interval=0.2
        )
        older.session().send(queue, "over the old connection")
    use_everywhere(own)
