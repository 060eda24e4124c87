"""The registry's REST API and command line, on a real server."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.support.naming import free_port, unique
from tests.support.server import Login
from tests.support.waiting import wait_until


def test_the_standard_factories_are_bound(server):
    prefixes = {"": "both", "Queue": "queue", "Topic": "topic"}
    for prefix, domain in prefixes.items():
        found = server.api("GET", f"lookup/{prefix}ConnectionFactory")
        assert (found["type"], found["domain"]) == ("connection_factory", domain)
        assert found["endpoints"] == [f"ws://127.0.0.1:{server.http_port}"]


def test_a_lookup_needs_a_login_and_tells_errors_apart(server):
    queue, viewer = server.queue(), server.login("viewer")
    with server.client() as nobody:

        def answer(name, **options):
            response = nobody.get(f"/api/v1/lookup/{name}", **options)
            return response.status_code, response.json().get("code")

        bearer = {"Authorization": f"Bearer {viewer.token}"}
        assert answer(queue) == (401, "JMSSecurity")
        assert answer(queue, auth=(viewer.user, "wrong")) == (401, "JMSSecurity")
        assert answer(queue, headers={"Authorization": "Bearer wp_x"}) == (401, "JMSSecurity")
        assert answer(queue, auth=server.login().auth) == (403, "JMSSecurity")
        assert answer(queue, auth=viewer.auth) == answer(queue, headers=bearer) == (200, None)
        assert answer("absent/x", headers=bearer) == (404, "NameNotFound")
        assert answer(f"{queue}/x", headers=bearer) == (409, "NotContext")
        assert (
            answer("a//b", headers=bearer)
            == answer("a%0Ab", headers=bearer)
            == (400, "InvalidName")
        )
        assert nobody.get("/api/v1/no-such-route", headers=bearer).json()["code"] == "NameNotFound"


def test_an_etag_holds_until_the_name_is_rebound_and_readers_are_noted(server):
    name, reader = server.queue(), server.login("viewer")
    with server.client(reader) as http:
        etag = {"If-None-Match": http.get(f"/api/v1/lookup/{name}").headers["ETag"]}
        other = server.queue()
        assert http.get(f"/api/v1/lookup/{name}", headers=etag).status_code == 304
        server.bind(name, "queue", other)
        assert http.get(f"/api/v1/lookup/{name}", headers=etag).json()["name"] == other
    readers = wait_until(lambda: server.api("GET", f"lookups/{name}"))
    assert [(row["user"], row["peer"]) for row in readers] == [(reader.user, "127.0.0.1")]


def test_a_factorys_setting_can_be_unset(server):
    name = server.factory(amqp_url="amqp://a.test", prefetch=5, endpoints=["ws://a.test"])
    server.cli("factory", "update", name, *(f"--unset={s}" for s in ("amqp_url", "endpoints")))
    found = server.api("PATCH", f"factories/{name}", {"prefetch": None})
    assert (found["amqp_url"], found["endpoints"], found["prefetch"]) == ("", [], 1000)


def test_a_factorys_addresses_are_those_that_the_client_used(server):
    def found(name="ConnectionFactory", **headers):
        headers = {key.replace("_", "-"): value for key, value in headers.items()}
        return server.http.get(f"/api/v1/lookup/{name}", headers=headers).json()

    assert found(Host="[::1]:9000")["endpoints"] == ["ws://[::1]:9000"]
    proxied = found(X_Forwarded_Host="mq.test", X_Forwarded_Proto="https")
    assert proxied["endpoints"] == ["wss://mq.test:443"]
    assert proxied["openwire_url"] == f"tcp://mq.test:{server.openwire_port}"
    assert found(server.factory(transport="tcp"))["endpoints"] == [
        f"tcp://127.0.0.1:{server.openwire_port}"
    ]
    assert found(server.factory(endpoints=["wss://a.test"]))["endpoints"] == ["wss://a.test"]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("queues", {"name": "a,b"}, "name"),
        ("queues", {"name": "never.made", "max_dept": 1}, "max_dept"),
        ("queues", {"name": "never.made", "max_depth": 10**30}, "max_depth"),
        ("queues", {"name": "never.made", "forward_to": {"x": 1}}, "forward_to"),
        ("queues", {"name": "never.made", "when_full": "\ud800"}, "when_full"),
        (
            "queues",
            {"name": "never.made", "forward_to": [{"name": "b", "selector": "a='\0'"}]},
            "forward_to",
        ),
        ("topics", {"name": "never.made", "exclusive": True}, "exclusive"),
        ("factories", {"name": "never.made", "endpoints": ["tcp://h:1"]}, "endpoints"),
        ("factories", {"name": "never.made", "openwire_url": "tcp://u:secret@h:1"}, "openwire_url"),
        ("factories", {"name": "never.made", "heartbeat": "nan"}, "heartbeat"),
        ("users", {"username": "a", "password": "short"}, "password"),
        ("users", {"username": "waypost"}, "username"),
        ("grants", {"user": "admin", "rights": []}, "rights"),
    ],
)
def test_bad_settings_are_refused_by_field(server, path, body, field):
    headers = {"Content-Type": "application/json"}
    response = server.http.post(f"/api/v1/{path}", content=json.dumps(body), headers=headers)
    assert (response.status_code, [*response.json()["fields"]]) == (400, [field])
    assert response.json()["message"].startswith(f"{field}: ")


@pytest.mark.parametrize("name", ["a.b/c", "a:b", "a+b #%2F?", "{x}", "заказы", "x" * 150])
def test_odd_names_can_be_created_looked_up_and_deleted(server, name):
    name = server.queue(unique() + name)
    assert server.api("GET", f"lookup/{quote(name)}") == {"type": "queue", "name": name}
    assert server.api("PATCH", f"queues/{quote(name)}", {"max_depth": 1})["names"] == [name]
    server.api("DELETE", f"queues/{quote(name)}")
    assert server.http.get(f"/api/v1/lookup/{quote(name)}").status_code == 404


def test_of_racing_creations_exactly_one_wins(server):
    body = {"name": unique()}
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: server.http.post("/api/v1/queues", json=body), range(8))
    assert sorted(answer.status_code for answer in answers) == [201] + [409] * 7


def test_a_large_body_is_refused_before_it_is_read(server):
    for login in ("", "Authorization: Bearer wp_wrong\r\n", "Cookie: waypost_session=wrong\r\n"):
        head = f"POST /api/v1/apply HTTP/1.1\r\nHost: h\r\n{login}Content-Length: 9999999\r\n\r\n"
        with socket.create_connection(("127.0.0.1", server.http_port), 20) as raw:
            raw.sendall(head.encode())
            assert raw.recv(100).startswith(b"HTTP/1.1 401")
    chunks = (b"#" * 2**20 for _ in range(130))
    response = server.http.post("/api/v1/apply", content=chunks)
    assert (response.status_code, response.json()["code"]) == (413, "MessageTooLarge")


def test_large_bodies_with_a_login_arrive_whole_one_after_another(server):
    queue = server.queue()
    for size in (65_537, 70_000, 3_000_000):
        assert server.http.post(f"/api/v1/send/{queue}", content="x" * size).status_code == 201
        assert len(server.api("POST", f"receive/{queue}")["body"]) == size


def test_the_page_to_try_the_api_makes_a_real_call(server, page):
    problems = []
    page.on("pageerror", problems.append)
    page.goto(f"{server.url}/api/v1/docs")
    page.fill("[name=username]", server.user)
    page.fill("[name=password]", server.password)
    page.keyboard.press("Enter")
    page.wait_for_selector("[data-path]")
    route = page.locator("[data-path='/api/v1/whoami']")
    wait_until(lambda: route.count() or page.mouse.wheel(0, 400))  # It draws only what is in view.
    route.click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    assert '"operator": true' in page.inner_text(".live-responses-table .highlight-code")
    assert problems == []


def test_the_command_line_manages_names(server):
    queue, context = unique(), unique()
    name = f"{context}/orders"
    server.cli("queue", "create", queue, "--bind", name, "--set", "max-depth=5")
    assert json.loads(server.cli("queue", "show", queue, "--json").stdout)["max_depth"] == 5
    server.cli("name", "rebind", name, "--link", "ConnectionFactory")
    assert server.cli("name", "list", context).stdout.split()[3:] == [
        name,
        "link",
        "ConnectionFactory",
    ]
    swap = json.loads(server.cli("name", "history", name, "--json").stdout)[0]
    server.cli("name", "revert", swap["id"])
    assert json.loads(server.cli("lookup", name, "--json").stdout)["name"] == queue


def test_the_command_line_manages_logins(server):
    login = Login(unique(), "a long password")
    server.cli("user", "create", login.user, "--role", "viewer", input=f"{login.password}\r\n")
    server.cli("grant", "add", "orders.>", "--user", login.user, "--right", "send,consume")
    token = server.cli("token", "create", "ci", login=login).stdout.strip()
    who = server.http.get("/api/v1/whoami", auth=("", token)).json()
    assert who["rights"] == {"send": ["orders.>"], "consume": ["orders.>"], "lookup": [">"]}
    audited = json.loads(server.cli("audit", "--kind=user", "--name", login.user, "--json").stdout)
    assert [row["action"] for row in audited] == ["create token", "grant", "add groups", "create"]
    assert login.password not in server.log()
    assert token not in server.log()


def test_apply_shows_its_diff_and_waits_for_a_yes(server, tmp_path):
    queue, file = unique(), tmp_path / "jndi.PROPERTIES"
    file.write_text(f"connectionFactoryNames =\nqueue.{queue} = {queue}\n")
    unasked = server.cli("apply", file, check=False)
    assert (unasked.returncode, unasked.stdout.splitlines()[0]) == (2, f"+ queue {queue}")
    assert server.http.get(f"/api/v1/queues/{queue}").status_code == 404
    assert "Applied 2 changes." in server.cli("apply", file, "--yes").stdout
    assert f"  {queue}:\n" in server.cli("export").stdout


def test_exit_codes_tell_failures_apart(server):
    failures = {
        2: server.cli("queue", "create", "a,b", check=False),
        3: server.cli("lookup", unique(), check=False),
        4: server.cli("user", "list", login=server.login("viewer"), check=False),
        5: server.cli("queue", "create", server.queue(), check=False),
        6: server.cli("--url", f"http://127.0.0.1:{free_port()}", "whoami", check=False),
    }
    for code, ended in failures.items():
        assert (ended.returncode, ended.stdout, len(ended.stderr.splitlines())) == (code, "", 1)
