"""One order of the example shop, followed in Chromium."""

import re
import sqlite3
from contextlib import closing

import httpx
from playwright.sync_api import expect

from tests.console.driving import log_in
from tests.support.naming import free_port
from tests.support.server import ROOT
from tests.support.waiting import wait_until

SHOP = ROOT / "examples" / "shop"


def test_an_order_fails_dies_is_retried_and_reaches_two_subscribers(make_server, programs, page):
    broker, file, port = make_server().start(), programs.folder / "shop.sqlite3", free_port()
    broker.http.post("/api/v1/apply", content=(SHOP / "definitions.yaml").read_bytes())
    broker.api("PATCH", "queues/shop.orders", {"max_deliveries": 2, "keep_consumed_ms": "1h"})

    def manage(*arguments):
        variables = {"SHOP_DATABASE_URL": f"sqlite:///{file}"}
        return programs.start("manage.py", *arguments, cwd=SHOP, server=broker, **variables)

    def rename_table(old, new):
        with closing(sqlite3.connect(file, timeout=30)) as database:
            database.execute(f"ALTER TABLE {old} RENAME TO {new}")

    def outcomes():
        page.reload()
        return [" ".join(each.split()) for each in page.locator(".leg > span").all_inner_texts()]

    def place():
        try:
            order = {"reference": "4711", "amount": 25}
            return httpx.post(
                f"http://127.0.0.1:{port}/orders", data=order, trust_env=False
            ).is_success
        except httpx.TransportError:
            return False

    assert manage("migrate").status() == 0
    rename_table("shop_invoice", "misplaced")  # a deployment that has gone wrong
    worker = manage("waypost_worker")
    manage("runserver", "--noreload", f"127.0.0.1:{port}")
    log_in(page, broker)
    wait_until(place, 60, interval=0.2)

    page.get_by_label("Go to a destination or message").fill("4711")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Timeline", exact=True)).to_be_visible()
    dead = ["shop.orders", "dead", "DLQ.shop.orders", "waiting"]
    wait_until(lambda: outcomes() == dead, 60, worker.log, 0.2)
    failures = page.locator("tr", has=page.get_by_text("failed", exact=True))
    expect(failures).to_contain_text(["no such table: shop_invoice"] * 2)
    assert page.locator(".leg .failed").count() == 2

    rename_table("misplaced", "shop_invoice")
    page.get_by_role("link", name="waiting").click()
    page.get_by_role("link", name="Retry").click()
    page.get_by_role("button", name=re.compile("^Retry")).click()
    page.goto(f"{broker.url}/timeline/?q=4711")
    wait_until(lambda: outcomes().count("acknowledged") == 3, 60, worker.log, 0.2)
    assert outcomes()[:6] == [*dead[:3], "retried", "shop.orders", "acknowledged"]
    assert sorted(outcomes()[6::2]) == ["notifications", "shipping"]
    expect(page.locator(".waterfall h2").last).to_contain_text("while handling message 1")

    # The queue has kept the order, and a replay of it bills nothing twice.
    page.get_by_role("link", name="shop.orders", exact=True).first.click()
    page.get_by_role("link", name="Consumed").click()
    page.get_by_label("consumed from").fill("2020-01-01T00:00")
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_text("Only those consumed from 2020-01-01")).to_be_visible()
    page.get_by_role("button", name="Replay 1 message").click()
    page.goto(f"{broker.url}/timeline/?q=4711")
    wait_until(lambda: outcomes().count("acknowledged") == 4, 60, worker.log, 0.2)
    assert page.locator(".waterfall h2").count() == 2
