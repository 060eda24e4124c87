"""OpenID Connect against a real provider: browsers, and access tokens on every protocol."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect

import waypost
from tests.console import axe
from tests.console.driving import connect, log_in
from tests.faults.rigs import frozen
from tests.protocols.stomp_client import StompClient
from tests.protocols.test_openwire import Client as OpenWireClient
from tests.support.naming import free_port, unique
from tests.support.providers import OpenIdProvider
from tests.support.server import Login, Server
from tests.support.waiting import wait_until

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def provider():
    with OpenIdProvider(free_port()) as own:
        yield own


@pytest.fixture(scope="module")
def server(tmp_path_factory, provider):
    with Server(
        tmp_path_factory.mktemp("oidc"), WAYPOST_SIGN_ON_RECHECK="1s", **provider.env
    ) as own:
        own.api("PATCH", "groups/application", {"provider_groups": ["programs"]})
        yield own


def whoami(server, token):
    return server.client().get("/api/v1/whoami", headers={"Authorization": f"Bearer {token}"})


def users_connected(server):
    return {each["user"] for each in server.api("GET", "connections")}


def test_two_teams_side_by_side(server, provider, browser):
    """Neither can read, change or starve the other."""
    pages = {}
    for team, person in (("billing", "bea"), ("shipping", "sam")):
        file = f"""
        groups: {{{team}-leads: {{provider_groups: /org/{team}}}}}
        teams:
          {team}:
            owns: ["{team}.>", "jms/{team}/>"]
            max_bytes: 20kb
            max_destinations: 1
            max_connections: 1
            groups: {{{team}-leads: operator}}
        """
        assert server.http.post("/api/v1/apply", content=file).is_success
        provider.set_user(person, f"/org/{team}", "operator")  # which is not ours of that name
        pages[team] = page = browser.new_context().new_page()
        page.goto(f"{server.url}/queues/new/")
        provider.sign_on(page, person)
        page.get_by_label("Name", exact=True).fill(f"{team}.orders")
        page.get_by_role("button", name="Create").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"team {team}")
    billing, shipping = pages.values()
    queues = {team: page.url for team, page in pages.items()}

    def send(team, body):
        pages[team].goto(f"{queues[team]}send/")
        pages[team].get_by_label("Body", exact=True).fill(body)
        pages[team].get_by_role("button", name="Send", exact=True).click()
        return pages[team].locator(".notice:visible").first

    def application(team):
        page = pages[team]
        page.goto(f"{server.url}/teams/")
        page.get_by_role("link", name=team).click()
        page.get_by_role("link", name="Add an application").click()
        page.get_by_label("Name", exact=True).fill(f"{team}-api")
        page.get_by_role("button", name="Add").click()
        page.get_by_role("link", name=f"{team}-api").click()
        page.get_by_role("link", name="New token").click()
        page.get_by_label("Label").fill("production")
        page.get_by_role("button", name="Create").click()
        return Login("token", page.locator("#secret").inner_text())

    expect(send("billing", "card 4711 " * 1500)).to_contain_text("Sent ID:")

    # Reading.
    for path in ("/", "/names/", "/teams/", "/go/?q=orders", "/suggest/?of=address", "/metrics"):
        assert "billing" not in shipping.request.get(server.url + path).text(), path
    for below in ("", "export/", "settings/", "audit/"):
        assert shipping.goto(queues["billing"] + below).status == 404

    # Changing.
    mark = {
        "csrfmiddlewaretoken": shipping.locator("#act [name=csrfmiddlewaretoken]").input_value()
    }
    for address, form in [
        (queues["billing"] + "act/", {}),
        (queues["billing"] + "pause/", {}),
        (queues["billing"] + "delete/", {"messages": "9"}),
        (f"{server.url}/queues/new/", {"name": "billing.mine"}),
        (f"{server.url}/policies/new/", {"name": "billing.>", "paused": "True"}),
        (f"{server.url}/teams/1/applications/set/", {"name": "billing-spy", "role": "operator"}),
        (f"{server.url}/teams/2/edit/", {"max_bytes": "0"}),
    ]:
        assert shipping.request.post(address, form=form | mark).status in (403, 404), address
    assert server.api("GET", "status/billing.orders")["ready"] == 1

    # Starving.
    expect(send("billing", "x" * 15_000)).to_contain_text("Team 'billing' may have 20,480 bytes")
    billing.goto(f"{server.url}/topics/new/")
    billing.get_by_label("Name", exact=True).fill("billing.more")
    billing.get_by_role("button", name="Create").click()
    expect(billing.get_by_role("alert")).to_contain_text("may have 1 destination")
    greedy, modest = application("billing"), application("shipping")
    with connect(server, greedy), connect(server, modest) as connection:
        with pytest.raises(waypost.ResourceAllocation):
            connect(server, greedy)
        expect(send("shipping", "y" * 15_000)).to_contain_text("Sent ID:")
        assert connection.session().consumer(waypost.Queue("shipping.orders")).receive(timeout=20)

    # Someone who is removed at the provider loses the page that they have open.
    billing.goto(queues["billing"])
    expect(billing.locator("#pulse")).to_have_text("Live")
    provider.remove("bea")
    expect(billing.get_by_role("link", name="Use single sign-on")).to_be_visible()
    provider.set_user("sam")
    wait_until(lambda: shipping.request.get(queues["shipping"]).status == 404)
    for page in pages.values():
        page.context.close()


def test_a_session_outlasts_many_requests_at_once_and_an_outage(server, provider, page):
    """The provider takes a refresh token that is used twice for a theft."""
    provider.set_user(name := unique(), "programs")
    page.goto(server.url)
    provider.sign_on(page, name)
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    page.goto("about:blank")
    with server.client() as browser:
        browser.cookies.update(cookies)
        with ThreadPoolExecutor(6) as threads:
            assert set(threads.map(lambda _: browser.get("/names/").status_code, range(200))) == {
                200
            }
        headers = {"X-CSRFToken": cookies["csrftoken"]}
        assert (
            browser.post("/api/v1/tokens", json={"label": "x"}, headers=headers).status_code == 409
        )
        provider.set_user("robot", "programs")
        robot = Login("token", provider.token("robot", "opaque"))
        with connect(server, robot) as connection, frozen(provider.process.pid):
            wait_until(lambda: browser.get("/names/").status_code == 503)
            connection.session().send(waypost.Queue(server.queue()), "still flowing")
            log_in(page.context.browser.new_page(), server)
    wait_until(lambda: whoami(server, provider.token("robot", "opaque")).is_success)


def test_no_local_user_is_taken_over_and_no_callback_is_forged(server, provider, page):
    provider.set_user("admin")
    page.goto(server.url)
    provider.sign_on(page, "admin")
    expect(page.get_by_role("alert")).to_contain_text("Waypost has another user named 'admin'")
    assert axe.serious_faults(page) == []
    forged = server.client().get("/login/oidc/callback/", params={"code": "x", "state": "y"})
    assert (forged.status_code, "not begun in this browser" in forged.text) == (403, True)


@pytest.mark.parametrize("format", ["jwt", "opaque"])
def test_an_access_token_is_a_login_on_every_protocol(server, provider, format):
    provider.set_user("robot", "programs")
    token, queue = provider.token("robot", format), waypost.Queue(server.queue())
    assert whoami(server, token).json()["user"] == "robot"
    for endpoint in (
        f"ws://127.0.0.1:{server.http_port}",
        f"tcp://127.0.0.1:{server.openwire_port}",
    ):
        with waypost.ConnectionFactory(endpoint, token=token).connect() as connection:
            connection.session().send(queue, "Python")
    with closing(StompClient(server, login=Login("token", token))) as stomp:
        stomp.send(queue.name, "STOMP")
    with closing(OpenWireClient(server, unique("ID:"), Login("token", token))) as java:
        java.send(queue, b"OpenWire", 1)
    assert [m["user"] for m in server.api("GET", f"browse/{queue.name}")["messages"]] == [
        "robot"
    ] * 4
    assert "audience 'waypost'" in whoami(server, provider.token("robot", format, "other")).text


def test_a_token_that_is_not_the_providers_is_refused(server, provider):
    head, claims, signature = provider.token("robot").split(".")

    def part(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    raised = json.loads(base64.urlsafe_b64decode(claims + "==")) | {"sub": "someone else"}
    for token in (
        f"{head}.{part(raised)}.{signature}",
        f"{part({'alg': 'none'})}.{claims}.",
        "eyJ..",
        "guess",
    ):
        assert whoami(server, token).status_code == 401, token


def test_connections_end_with_their_token(server, provider):
    provider.set_user("drone", "programs")
    with closing(StompClient(server, login=Login("token", provider.token("drone", "opaque")))):
        assert "drone" in users_connected(server)
        provider.remove("drone")
        wait_until(lambda: "drone" not in users_connected(server))

    # A client that is given a function asks it for a new token, and goes on.
    provider.set_user("robot", "programs")
    given, queue = [], waypost.Queue(server.queue())

    def fresh():
        given.append(provider.token("robot", seconds=2))
        return given[-1]

    with waypost.ConnectionFactory(
        f"tcp://127.0.0.1:{server.openwire_port}", token=fresh
    ).connect() as connection:
        wait_until(lambda: len(given) > 1)
        connection.session().send(queue, "with the second")
    assert "expired" in whoami(server, given[0]).text
