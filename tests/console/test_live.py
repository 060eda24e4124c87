"""A page that is left open stays true, or says that it is not."""

import re

from playwright.sync_api import expect

import waypost
from tests.console.driving import address_of, connect, fill, log_in, status, submit, text_of
from tests.faults.rigs import frozen
from tests.support.waiting import wait_until


def reject_one(server, queue):
    with connect(server) as connection:
        consumer = connection.session(ack="individual").consumer(waypost.Queue(queue), prefetch=1)
        consumer.receive(timeout=20).reject("ValueError: no such customer")


def test_figures_are_marked_as_old_while_the_node_or_redis_is_frozen(make_server, page):
    server = make_server().start()
    log_in(page, server)
    page.goto(f"{server.url}/health/")
    for process in ("node", "redis"):
        expect(page.locator("#pulse")).to_have_text("Live")
        with frozen(server.pid(process)):
            expect(page.locator("#stale")).to_contain_text("figures here are as of", timeout=15_000)
            expect(page.locator("#pulse")).not_to_have_text("Live")
    expect(page.locator("#stale")).to_be_hidden()


def test_the_lists_and_buttons_follow_the_figures(server, console, visit):
    visit(queue := server.queue())
    console.mouse.move(0, 0)
    fill(server, queue, ["first", "second"])
    expect(console.locator("#depth")).to_have_text("2")
    expect(console.locator("#rows tr")).to_have_count(2)
    server.api("PATCH", f"queues/{queue}", {"paused": True})
    expect(console.get_by_role("button", name="Resume")).to_be_visible()
    server.api("PATCH", f"queues/{queue}", {"paused": False})
    expect(console.get_by_role("button", name="Pause")).to_be_visible()
    visit(queue, "dead/")
    reject_one(server, queue)
    expect(console.locator("#causes")).to_contain_text("no such customer")


def test_an_update_keeps_the_focus(server, console, visit):
    visit(queue := server.queue())
    tab = console.get_by_role("link", name="Settings", exact=True)
    tab.focus()
    fill(server, queue, ["with no consumer"])
    expect(console.locator("#diagnosis")).to_be_visible()
    expect(tab).to_be_focused()


def test_a_phone_shows_depth_and_the_way_to_ones_own_page(server, console):
    queue = server.queue("a.rather.long.name.for.so.narrow.a.screen." + server.queue())
    fill(server, queue, "x" * 17)
    console.set_viewport_size({"width": 360, "height": 900})
    console.goto(f"{server.url}/?q={queue}")
    expect(console.get_by_role("link", name="Your page")).to_be_in_viewport(ratio=1)
    depth = console.get_by_role("cell", name="17", exact=True).bounding_box()
    assert depth["x"] + depth["width"] <= 360


def test_a_tail_is_no_consumer_and_says_that_its_topic_is_paused(server, console, visit, admin):
    topic = server.topic()
    visit(topic, "tail/")

    def is_tailed():
        server.http.post(f"/api/v1/send/{topic}", content="heard")
        return console.get_by_role("cell", name="heard").count()

    wait_until(is_tailed, interval=0.2)
    assert status(server, topic)["consumers"] == 0
    server.api("POST", f"receive/{topic}", subscription=topic)
    server.api("PATCH", f"topics/{topic}", {"paused": True})
    expect(console.locator("#diagnosis")).to_contain_text("paused")
    listed = admin.get(address_of(admin, topic)).text
    subscription = re.search(r'href="(/destinations/s\w+/)"', listed)[1]
    assert f"topic {topic} is paused" in text_of(admin.get(subscription))


def test_a_dead_letter_that_is_moved_home_is_no_longer_marked_as_one(server, admin):
    fill(server, queue := server.queue(), ["poison"])
    reject_one(server, queue)
    dead = address_of(admin, f"DLQ.{queue}")
    assert "no such customer" in admin.get(dead).text
    submit(admin, f"{dead}act/?action=move", to=queue)
    home = admin.get(address_of(admin, queue)).text
    assert ("poison" in home, "no such customer" in home) == (True, False)
