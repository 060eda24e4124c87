"""Searches, filters and suggestions find what people mean."""

import json
import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

import waypost
from tests.console.driving import address_of, bodies, browse, connect, fill, submit, text_of
from tests.support.naming import unique
from tests.support.waiting import wait_until


def test_a_search_reads_every_tab_and_text_as_it_is_shown(server, console, visit):
    queue = server.queue()
    body = json.dumps({"customer": "Müller", "total": 5}, separators=(",", ":"))
    assert "M\\u00fcller" in body
    fill(server, queue, [body, body, '{"customer":"Meier"}'])
    fill(server, queue, [body], delay=3600)
    server.api("POST", f"receive/{queue}")  # which holds the first
    visit(queue)
    for text in ("Müller", '"total": 5'):
        console.get_by_label("Search for").fill(text)
        with console.expect_navigation():
            console.get_by_role("button", name="Search", exact=True).click()
        expect(console.locator("#rows tr")).to_have_count(3)
    assert bodies(server, queue, text="Müller") == [body] * 3


def test_the_box_at_the_top_takes_an_address_a_bare_id_and_part_of_a_name(server, console, admin):
    queue = server.queue(f"{unique()}.orders")
    fill(server, queue, ["wanted"])
    assert address_of(admin, f"queue://{queue}") == address_of(admin, queue)
    assert address_of(admin, queue) in admin.get("/go/", params={"q": queue[2:-2].upper()}).text
    console.locator("#jump").fill(browse(server, queue)[0]["id"].removeprefix("ID:"))
    console.keyboard.press("Enter")
    console.get_by_role("link", name="waiting").click()
    expect(console.locator("pre")).to_contain_text("wanted")


def test_the_audit_log_says_who_purged_and_when(server, admin):
    queue = server.queue()
    fill(server, queue, "abc")
    at = address_of(admin, queue)
    submit(admin, f"{at}act/?action=delete&ticket={browse(server, queue)[0]['ticket']}")
    submit(admin, f"{at}act/")
    submit(admin, f"{at}delete/")

    def acts(**filters):
        log = text_of(admin.get("/audit/", params={"q": queue.upper()[:-1], **filters}))
        return re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d admin ([a-z ]*?) queue q", log)

    assert acts() == [
        "delete", "purge", "start purge", "delete messages", "start delete messages", "create",
    ]  # fmt: skip
    assert acts(q=f"PURGE adm {queue}") == ["purge", "start purge"]
    today, days = datetime.now(UTC).date(), timedelta(days=1)
    assert acts(since=today - days, until=today) == acts()
    assert acts(since=today + days) == acts(until=today - 2 * days) == []


def test_targets_are_suggested_as_they_are_typed(server, console, visit):
    root = unique()
    queue, topic = (
        server.queue(f"{root}.q", bind=[f"jms/{root}"]),
        server.topic(f"{root}.t", bind=[]),
    )
    fill(server, queue, ["one"])

    def suggests(label, *expected):
        console.get_by_label(label, exact=True).fill(root[1:])
        offered = console.locator("datalist option")
        wait_until(lambda: sorted(offered.all_text_contents()) == sorted(expected))

    console.goto(f"{server.url}/names/bind/")
    suggests("Target", queue)
    console.get_by_label("Holds", exact=True).select_option("topic")
    suggests("Target", topic)
    visit(queue, "act/?action=move")
    suggests("To", f"jms/{root}", f"queue://{queue}", f"topic://{topic}")


def test_the_tree_is_filtered_and_opens_through_a_link(server, console):
    root = unique()
    server.queue(bind=[f"{root}/deep/needle", f"{root}/deep/straw"])
    server.bind(f"{root}/shortcut", "link", f"{root}/deep")
    console.goto(f"{server.url}/names/?name={root}/shortcut")
    expect(console.locator("#tree strong")).to_have_text(["needle", "straw"])
    console.goto(f"{server.url}/names/?name={root}")
    console.get_by_label("Filter the names").fill("NEED")
    expect(console.locator("#tree strong")).to_have_text([f"{root}/deep/needle"])


def test_connections_are_filtered_by_their_queue(server, admin):
    queue, wanted, other = server.queue(), unique("c"), unique("c")
    with connect(server, client_id=wanted) as connection, connect(server, client_id=other):
        connection.session().consumer(waypost.Queue(queue))
        wait_until(lambda: other in admin.get("/connections/").text)
        wait_until(lambda: wanted in admin.get("/connections/", params={"q": queue}).text)
        assert other not in admin.get("/connections/", params={"q": queue}).text
