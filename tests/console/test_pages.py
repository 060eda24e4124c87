"""Every page, and the forms that the stories do not reach."""

import json
import re
from contextlib import closing

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect as open_socket

from tests.console import axe
from tests.console.driving import (
    address_of,
    bodies,
    browse,
    fill,
    http_session,
    log_in,
    status,
    submit,
    text_of,
)
from tests.console.shop import Shop
from tests.support.naming import unique
from tests.support.waiting import wait_until


@pytest.mark.timeout(400)
def test_every_page_of_a_busy_broker(make_server, make_redis, page):
    """XA-8"""
    forgetful = make_redis(appendfsync="everysec")
    server = make_server(
        WAYPOST_REDIS_URL=forgetful.url, WAYPOST_ALLOW_WEAK_DURABILITY="true"
    ).start()
    with closing(Shop(server)) as shop:
        shop.delete_some()
        log_in(page, server)
        problems, faults = [], []
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        for name, path in shop.pages().items():
            assert page.goto(server.url + path).status == 200, name
            faults += [(name, fault) for fault in axe.serious_faults(page)]
            is_too_wide, text, unlabelled = page.evaluate(
                """() => [
                    document.documentElement.scrollWidth > innerWidth,
                    document.body.innerText,
                    [...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
                        .filter((each) => !each.labels.length && !each.ariaLabel).length,
                ]"""
            )
            assert (name, is_too_wide, unlabelled, problems) == (name, False, 0, [])
            assert name == "login" or "weaker durability. In Redis, appendfsync" in text
        assert faults == [], "\n".join(map(str, faults))

        page.goto(f"{server.url}/transactions/")
        page.get_by_role("link", name="Commit").click()
        page.get_by_role("button", name="Commit").click()
        page.get_by_text("committed by an operator").wait_for()
        assert status(server, "jms/emails")["sent"] == 1
        assert server.api("GET", "audit")[0]["action"] == "commit branch"

        def flagged():
            page.goto(f"{server.url}/?q=emails")
            return "invoices holds 119 messages; the threshold is 100" in page.inner_text("main")

        wait_until(flagged, interval=0.5)
        assert any(server.api("GET", "series/jms/invoices", span="1w")["depth"])

    forgetful.kill()
    wait_until(lambda: not server.is_ready())
    assert page.goto(server.url).status == 503
    assert axe.serious_faults(page) == []
    assert page.goto(f"{server.url}/names/").status == 200
    assert "Redis does not answer" in page.inner_text("main")


def test_nothing_is_shown_without_a_login(server, admin):
    at, nobody = address_of(admin, server.queue()), server.client()
    assert nobody.get(at).headers["location"] == f"/login/?next={at}"
    url = f"ws://{server.host}:{server.http_port}/ws/console"
    cookie = {"Cookie": f"waypost_session={admin.cookies['waypost_session']}"}
    for options in ({}, {"additional_headers": cookie, "origin": "http://127.0.0.1:1"}):
        with pytest.raises(InvalidStatus):
            open_socket(url, proxy=None, **options)
    with open_socket(url, proxy=None, additional_headers=cookie) as socket:
        socket.send(json.dumps(["not signed"]))
        with pytest.raises(ConnectionClosed):
            socket.recv(timeout=20)


def test_a_user_sees_only_the_destinations_that_they_have_a_right_on(server, admin):
    mine, other = server.queue(), server.queue()
    session = http_session(server, server.login(grants={mine: ["consume"]}))
    listed = session.get("/").text
    assert (mine in listed, other in listed) == (True, False)
    assert session.get(address_of(admin, other)).status_code == 404


def test_a_get_changes_nothing(server, admin):
    queue = server.queue()
    fill(server, queue, ["kept"])
    at = address_of(admin, queue)
    assert [admin.get(f"{at}{verb}/").status_code for verb in ("pause", "act", "delete")] == [
        405,
        200,
        200,
    ]
    assert (status(server, queue)["paused"], bodies(server, queue)) == (False, ["kept"])


def test_deleting_a_queue_asks_with_the_count(server, admin):
    queue = server.queue()
    at = address_of(admin, queue)
    assert "It is empty." in text_of(admin.get(f"{at}delete/"))
    fill(server, queue, "ab")
    assert admin.post(f"{at}delete/").status_code == 409
    assert "Delete it and 2 messages" in text_of(admin.get(f"{at}delete/"))
    submit(admin, f"{at}delete/", messages="2")
    assert admin.get(at).status_code == 404


def test_a_large_body_loads_only_on_demand(server, admin):
    queue, body = server.queue(), "x" * (10 * 1024 * 1024) + "the end"
    fill(server, queue, [body])
    at = address_of(admin, queue)
    message = re.search(r'href="([^"]*/messages/[^"]*)"', admin.get(at).text)[1]
    assert all(len(admin.get(path).content) < 20_000 for path in (at, message))
    assert "the end" in admin.get(f"{message}body/", params={"offset": len(body)}).text
    download = admin.get(f"{message}body/?download")
    assert (download.text, download.headers["content-type"]) == (body, "application/octet-stream")
    server.api("POST", f"purge/{queue}", for_good=True)


def test_delayed_messages_are_cancelled_or_delivered_now(server, admin):
    queue = server.queue()
    fill(server, queue, ["now", "never", "later"], delay=3600)
    now, never, _ = (each["ticket"] for each in browse(server, queue, state="delayed"))
    at = address_of(admin, queue)
    submit(admin, f"{at}act/?action=deliver_now&ticket={now}")
    submit(admin, f"{at}act/?action=delete&ticket={never}")
    assert [bodies(server, queue, state=s) for s in ("ready", "delayed")] == [["now"], ["later"]]


def test_export_and_import(server, admin):
    source, target = server.queue(), server.queue()
    fill(server, source, ["red", "blue"])
    exported = admin.get(address_of(admin, source) + "export/?text=blue").content
    path = address_of(admin, target) + "import/"
    assert "Line 2" in text_of(admin.post(path, files={"file": exported + b"oops"}))
    assert admin.post(path, files={"file": exported}).status_code == 302
    assert bodies(server, target) == ["blue"]


def test_a_durable_subscription_is_browsed_and_deleted(server, admin):
    topic = server.topic()
    server.api("POST", f"receive/{topic}", subscription=topic)
    server.http.post(f"/api/v1/send/{topic}", content="for the ledger")
    at = re.search(r'href="(/destinations/s\w+/)"', admin.get(address_of(admin, topic)).text)[1]
    assert "for the ledger" in admin.get(at).text
    submit(admin, f"{at}delete/", messages="1")
    assert status(server, topic)["depth"] == 0


def test_a_file_is_applied_only_after_its_diff(server, admin):
    queue = unique("q")
    assert "Line 3" in text_of(
        admin.post("/definitions/", data={"text": f"queues:\n  {queue}:\n    nope: 1"})
    )
    diff = admin.post(
        "/definitions/", files={"file": ("jndi.properties", f"queue.{queue}={queue}")}
    )
    assert f"+ queue {queue}" in text_of(diff)
    assert server.http.get(f"/api/v1/queues/{queue}").status_code == 404
    submit(
        admin,
        "/definitions/",
        **dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', diff.text)),
    )
    assert f"queue.{queue}" in admin.get("/definitions/jndi.properties").text


def test_a_user_is_made_granted_rights_and_given_a_token(server, admin):
    queue, name = server.queue(), unique("u")
    user = submit(admin, "/users/new/", username=name, is_active="on", without_password="on")
    submit(admin, f"{user}grant/", pattern=queue, role="application")
    secret = re.search(r"wp_[\w-]+", admin.post(f"{user}token/", data={"label": "script"}).text)[0]
    shown = admin.get(user).text
    assert secret not in shown

    def send():
        headers = {"Authorization": f"Bearer {secret}"}
        return server.client().post(f"/api/v1/send/{queue}", headers=headers).status_code

    assert send() == 201
    submit(admin, re.search(r"/grants/\d+/revoke/", shown)[0])
    assert send() == 403
    submit(admin, re.search(r"/tokens/\d+/revoke/", shown)[0])
    assert send() == 401


def test_factories_and_names_are_edited(server, admin):
    name = unique("f")
    factory = submit(admin, "/factories/new/", name=name, prefetch="7")
    submit(admin, f"{factory}edit/", name=name, transport="tcp")
    submit(admin, f"/names/rename/?name={name}", name=name, to=f"{name}-moved/cf")
    found = server.api("GET", f"lookup/{name}-moved/cf")
    assert (found["prefetch"], found["transport"]) == (7, "tcp")
    page = f"/names/?name={name}-moved/cf"
    wait_until(lambda: "admin at 127.0.0.1" in text_of(admin.get(page)))
    assert f"{name}-moved/cf" in admin.get(factory, params={"from": "Qpid JMS"}).text
    submit(admin, f"/names/unbind/?name={name}-moved/cf")
    submit(admin, f"{factory}delete/")
    assert admin.get(factory).status_code == 404
