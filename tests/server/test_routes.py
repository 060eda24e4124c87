"""Every route against every role, on a real server with real objects."""

import base64
import json
import re
import sqlite3
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import pytest
from django.urls import get_resolver, resolve
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import waypost
from tests.server import route_table
from tests.server.passing import log_in, session_on
from tests.server.route_table import ROLES
from tests.support.naming import unique

SECRET = "secret-body-7f3a"
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def routes(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(pattern.pattern).removeprefix("^" if prefix else "")
        if hasattr(pattern, "url_patterns"):
            yield from routes(pattern.url_patterns, route)
        else:
            yield route, pattern.callback


def methods_of(view):
    if hasattr(view, "actions"):
        return [method for method in _METHODS if method.lower() in view.actions]
    if hasattr(view, "cls"):
        return [method for method in _METHODS if hasattr(view.cls, method.lower())] or ["GET"]
    return ["GET", "POST"]  # a function answers 405 to the one that it does not have


def calls(rows, objects):
    """Each row's method, address, body and route."""

    def filled(text):
        return re.sub(r"\{(\w+)\}", lambda found: str(objects[found[1]]), text)

    for row in rows:
        text, body = row if isinstance(row, tuple) else (row, None)
        *methods, url = filled(text).split()
        body = body and filled(body if isinstance(body, str) else json.dumps(body))
        match = resolve(urlsplit(url).path)
        for method in methods or methods_of(match.func):
            yield method, url, body, match.route


def test_the_table_has_every_route():
    tables = [
        *route_table.API.values(),
        *route_table.CONSOLE.values(),
        route_table.FOR_NO_ROLE,
        route_table.SIGN_ON,
    ]
    rows = [row for table in tables for row in table]
    listed = [(method, route) for method, *_, route in calls(rows, defaultdict(lambda: 1))]
    existing = {
        (method, route)
        for route, view in routes()
        if not route.startswith("admin/")  # these are all the operator's, and are tried below
        for method in methods_of(view)
    }
    assert {*listed} | {("POST", "logout/")} == existing
    assert len(listed) == len({*listed})


@pytest.fixture
def objects(server):
    """One of everything, all admin's."""

    def row_id(table, column, name, key="id"):
        with closing(sqlite3.connect(server.data_dir / "registry.sqlite3")) as database:
            query = f"SELECT {key} FROM {table} WHERE {column} = ?"
            return database.execute(query, [name]).fetchone()[0]

    queue, spare, topic, context = server.queue(), server.queue(), server.topic(), unique()
    factory, user, group = server.factory(), server.login().user, unique()
    server.api("POST", "groups", {"name": group})
    server.bind(f"{context}/old", "queue", queue)
    server.api("POST", f"receive/{topic}", subscription=topic)
    team, policy, notifier, declared = (unique() for _ in range(4))
    server.api("POST", "teams", {"name": team, "owns": [f"{team}.>"]})
    server.api("POST", "policies", {"name": policy})
    server.api("POST", "notifiers", {"name": notifier, "match": [notifier]})
    server.api("POST", "declared-subscriptions", {"name": declared, "topic": server.topic()})
    with session_on(server) as session:
        for name in (spare, topic, queue, queue):
            session.send(name, SECRET)
        repeating = session.send(queue, SECRET, properties={"AMQ_SCHEDULED_CRON": "0 0 29 2 *"}).id
    own_url = f"tcp://127.0.0.1:{server.openwire_port}"
    server.api("POST", "bridges", {"name": queue, "url": own_url, "from": "none", "paused": True})
    server.api("POST", "schedules", {"name": queue, "to": queue, "cron": "0 0 29 2 *"})
    receipt = server.api("POST", f"receive/{queue}", lease=600)["receipt"]
    [message] = server.api("GET", f"browse/{queue}")["messages"]
    with session_on(server, ack="xa") as session:
        xid = waypost.Xid(1, unique().encode(), b"")
        session.xa.start(xid)
        session.send(spare, SECRET)
        session.xa.end(xid)
        session.xa.prepare(xid)
        yield {
            "queue": queue,
            "spare": spare,
            "topic": topic,
            "queue_uid": server.api("GET", f"queues/{queue}")["uid"],
            "spare_uid": server.api("GET", f"queues/{spare}")["uid"],
            "topic_uid": server.api("GET", f"topics/{topic}")["uid"],
            "factory": factory,
            "factory_id": row_id("registry_connectionfactory", "name", factory),
            "context": context,
            "change": server.api("GET", f"history/{context}/old")[0]["id"],
            "user": user,
            "user_id": row_id("auth_user", "username", user),
            "group": group,
            "group_id": row_id("auth_group", "name", group),
            "grant": server.api("POST", "grants", {"group": group, "role": "viewer"})["id"],
            "token": server.api("POST", "tokens", {"user": user, "label": "theirs"})["id"],
            "own_token": 0,
            "team": team,
            "team_id": row_id("registry_team", "name", team),
            "policy": policy,
            "policy_id": row_id("registry_policy", "name", policy),
            "notifier": notifier,
            "notifier_id": row_id("registry_notifier", "name", notifier),
            "own_url": own_url,
            "bridge": queue,
            "bridge_uid": row_id("registry_bridge", "name", queue, "uid"),
            "schedule": queue,
            "schedule_uid": row_id("registry_schedule", "name", queue, "uid"),
            "repeating": repeating,
            "declared": declared,
            "declared_id": row_id("registry_declaredsubscription", "name", declared),
            "silence": server.api("POST", "silences", {"pattern": queue, "span": "5min"})["id"],
            "file": base64.b64encode(f"queues: [{unique()}]".encode()).decode(),
            "fresh": unique(),
            "message": message["id"],
            "ticket": message["ticket"],
            "receipt": receipt,
            "job": server.api("POST", f"purge/{spare}")["id"],
            "segment": "0-1767225600000-0123456789ab.segment",
            "xid": server.api("GET", "transactions")[-1]["xid"],
            "connection": server.api("GET", "connections")[-1]["id"],
            "subscription": next(
                row["id"] for row in server.api("GET", "subscriptions") if row["topic"] == topic
            ),
        }
    with session_on(server, ack="xa") as session, suppress(waypost.XAError):
        session.xa.forget(xid)  # if an operator has settled it


@pytest.fixture(scope="module")
def callers(server):
    """For each role, a client with a token and a browser with a session."""
    with ExitStack() as stack:
        programs = {role: stack.enter_context(server.client()) for role in ROLES}
        browsers = {role: stack.enter_context(server.client()) for role in ROLES}
        browsers["nobody"].get("/login/")
        for role in ROLES[1:]:
            login = server.login(None if role == "stranger" else role)
            programs[role].headers["Authorization"] = f"Bearer {login.token}"
            log_in(browsers[role], login)
        for browser in browsers.values():  # so that no refusal is merely the CSRF check's
            browser.headers["X-CSRFToken"] = browser.cookies["csrftoken"]
        yield {"API": programs, "CONSOLE": browsers}


def attempt(client, method, url, body):
    content = {} if method == "GET" else {"content": body or "{}"}
    return client.request(method, url, headers={"Content-Type": "application/json"}, **content)


def is_refusal(response):
    to_login = response.is_redirect and "/login/" in response.headers["Location"]
    return to_login or response.status_code in (401, 403)


def state(server, objects):
    depths = [server.api("GET", f"status/{objects[name]}") for name in ("queue", "spare", "topic")]
    return server.api("GET", "audit", limit=1), [(d["ready"], d["held"]) for d in depths]


@pytest.mark.parametrize("part", ["API", "CONSOLE"])
def test_each_role_may_use_its_routes_and_no_others(server, objects, callers, part):
    clients, wrong = callers[part], []
    cases = [
        (role, ROLES.index(role) >= ROLES.index(least), call[:3])
        for least, rows in getattr(route_table, part).items()
        for call in calls(rows, objects)
        for role in ROLES
    ]

    def run(chosen, is_right):
        for role, _, call in chosen:
            response = attempt(clients[role], *call)
            leaks = SECRET in response.text and ROLES.index(role) < ROLES.index("developer")
            if leaks or not is_right(role, response):
                wrong.append(f"{role} {call[0]} {call[1]}: {response.status_code}, leaks: {leaks}")

    def is_turned_away(role, response):
        hidden = response.status_code == 404 and (
            role == "stranger" or "/tokens/" in str(response.url)
        )
        return is_refusal(response) or hidden or response.status_code == 405

    def is_let_in(role, response):
        return not is_refusal(response) and not response.is_server_error

    def is_shown(role, response):
        absent = response.status_code == 404 and "no-such-route" not in response.url.path
        return is_let_in(role, response) and not absent

    before = state(server, objects)
    run([case for case in cases if not case[1]], is_turned_away)
    assert state(server, objects) == before, wrong
    run([case for case in cases if case[1] and case[2][0] == "GET"], is_shown)
    assert state(server, objects)[1] == before[1]  # an export is audited, but moves nothing
    # These use the objects up, so a later role may find one gone, but is never refused.
    run([case for case in cases if case[1] and case[2][0] != "GET"], is_let_in)
    assert server.api("GET", "audit", limit=1) != before[0]
    assert not wrong, "\n".join(wrong)


def test_no_role_writes_to_the_root(server, callers):
    for method, url, body, _ in calls(route_table.FOR_NO_ROLE, {"queue": server.queue()}):
        for role, client in callers["API"].items():
            assert attempt(client, method, url, body).is_client_error, (role, method)


def test_django_admin_is_for_operators(callers):
    plain = [route for route, _ in routes() if route.startswith("admin/") and "(" not in route]
    for url in sorted({"/" + re.sub("<.*?>", "1", route) for route in plain} - {"/admin/logout/"}):
        for role in ROLES[:-1]:
            assert is_refusal(callers["CONSOLE"][role].get(url)), (role, url)
    assert callers["CONSOLE"]["operator"].get("/admin/").status_code == 200


def test_the_consoles_websocket_needs_a_session(server, callers):
    url = f"ws://127.0.0.1:{server.http_port}/ws/console"
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, proxy=None)
    session = callers["CONSOLE"]["viewer"].cookies["waypost_session"]
    with connect(
        url, proxy=None, additional_headers={"Cookie": f"waypost_session={session}"}
    ) as ws:
        assert ws.response.status_code == 101
