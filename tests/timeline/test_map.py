"""The map, its export, and the percentiles that are sampled beside its traffic."""

import itertools
import json
import math
import re
import time
from contextlib import closing

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from messaging.model import tallies
from tests.console.driving import address_of, connect, http_session, log_in
from tests.support import npm
from tests.support.server import Server
from tests.support.waiting import wait_until
from waypost import Queue

DEFINITIONS = """
teams:
  shop: {owns: ["shop.>", "jms/shop/>"]}
queues:
  shop.in: {bind: jms/shop/in, forward_to: [shop.orders, {name: secret.audit, selector: "n > 1"}]}
  shop.orders: {max_deliveries: 1, alert_depth: 1, bind: []}
  secret.audit: {bind: jms/secret/audit}
  shop.archive: {subscribes_to: ["shop.events.>"]}
  shop.loop: {forward_to: [shop.pool, shop.loop]}
  shop.pool: {dead_letter_queue: shop.loop}
  "odd{name}<b>": {}
topics:
  shop.events.paid: {bind: jms/shop/paid}
  wide.news: {}
subscriptions:
  mailer: {topic: shop.events.paid, selector: "n > 0"}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), SAMPLE_SECONDS=3) as own:
        own.http.post("/api/v1/apply", content=DEFINITIONS).raise_for_status()
        own.web, own.worker = own.login("application"), own.login("application")
        with connect(own, own.web) as web, connect(own, own.worker) as worker:
            sending, working = web.session(), worker.session("individual")
            sending.send_batch("jms/shop/in", range(21), properties={"n": 2})
            sending.send("jms/shop/paid", "x", properties={"n": 1})
            with working.consumer(Queue("shop.orders"), prefetch=0) as consumer:
                for number in range(20):
                    message = consumer.receive(20)
                    time.sleep(0.4 if number == 0 else 0)  # One in twenty is slow to handle.
                    message.acknowledge()
            working.consumer("jms/shop/paid", subscription="mailer", shared=True, selector="n > 0")
            wait_until(lambda: len(own.api("GET", "asyncapi")["operations"]) >= 4)
            yield own


def uses(document):
    channels = document["channels"]
    return {
        (
            o["x-user"],
            o["action"],
            channels[o["channel"]["$ref"].rpartition("/")[2]]["title"],
            o.get("x-name") or o.get("x-subscription"),
        )
        for o in document["operations"].values()
    }


def titles(document):
    return {channel["title"] for channel in document["channels"].values()}


def test_the_export_is_valid_asyncapi_with_the_real_traffic(server):
    document = json.loads(server.cli("asyncapi").stdout)
    schema = json.loads(npm.installed("@asyncapi/specs/schemas/3.0.0-without-$id.json").read_text())
    validator = jsonschema.Draft7Validator(schema)
    validator.validate(document)
    assert not validator.is_valid(document | {"operations": {"x": {"action": "publish"}}})
    assert uses(document) == {
        (server.web.user, "send", "shop.in", "jms/shop/in"),
        (server.web.user, "send", "shop.events.paid", "jms/shop/paid"),
        (server.worker.user, "receive", "shop.orders", None),
        (server.worker.user, "receive", "shop.events.paid", "mailer"),
    }
    assert document["channels"]["queue.shop.in"]["x-forwards-to"] == [
        {"channel": "queue.shop.orders"},
        {"channel": "queue.secret.audit", "selector": "n > 1"},
    ]
    assert titles(server.api("GET", "asyncapi", start="queue://shop.orders")) == {
        "shop.in",
        "shop.orders",
    }
    of_team = titles(server.api("GET", "asyncapi", team="shop"))
    assert ("secret.audit" in of_team, "wide.news" in of_team) == (True, False)


def test_a_user_sees_only_their_own(server):
    user = server.login(grants={"shop.>": ["browse"], "jms/shop/paid": ["lookup"]})
    with closing(http_session(server, user)) as session:
        shown = [session.get(path).text for path in ("/map/", "/map/asyncapi.json")]
        with closing(http_session(server)) as admin:
            secret = address_of(admin, "secret.audit").split("/")[2]
        assert session.get(f"/map/?start={secret}").status_code == 404
    for text in shown:
        assert all(name in text for name in ("shop.in", "jms/shop/paid", "mailer"))
        assert not any(name in text for name in ("secret", "wide.news", "jms/shop/in"))


def test_percentiles_reach_the_charts_and_the_metrics(server):
    def percentiles():
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        return {
            (each.name, each.labels["quantile"]): each.value
            for family in families
            for each in family.samples
            if "quantile" in each.labels and each.labels["destination"] == "shop.orders"
        }

    found = wait_until(lambda: len(its := percentiles()) == 6 and its)
    assert (
        found["waypost_handling_seconds", "0.5"] < 0.36 < found["waypost_handling_seconds", "0.99"]
    )
    assert found["waypost_waiting_seconds", "0.5"] > 0.36
    series = server.api("GET", "series/shop.orders", kind="queue")
    assert max(filter(None, series["handling_ms"]["p99"])) > 360


def test_a_percentile_is_within_a_tenth():
    for us in (150, 999, 40_000, 3_600_000_000):
        bucket = int(tallies.STEPS_TO_DOUBLE * math.log2(us / tallies.LEAST_US))
        assert tallies.percentile_ms({0: 49, bucket: 2, 200: 49}, 0.5) == pytest.approx(
            us / 1000, 0.1
        )


_BOXES = """() => [...document.querySelectorAll(".box")].map((box) => {
    const { left, right, top, bottom } = box.querySelector("rect").getBoundingClientRect();
    const ends = [...box.querySelectorAll("text")].map((t) => t.getBoundingClientRect().right);
    return { left, right, top, bottom, text: Math.max(...ends) };
})"""


def assert_readable(page):
    page.locator(".map").wait_for()
    boxes = page.evaluate(_BOXES)
    assert 2 < len(boxes) <= 90
    assert all(box["text"] < box["right"] for box in boxes)
    for a, b in itertools.combinations(boxes, 2):
        assert max(a["left"], b["left"]) >= min(a["right"], b["right"]) or max(
            a["top"], b["top"]
        ) >= min(a["bottom"], b["bottom"])


def test_the_page_is_live_and_stays_readable_when_wide(server, page):
    log_in(page, server)
    page.get_by_role("link", name="Map").click()
    assert_readable(page)
    assert "the threshold is 1" in page.locator(".box.error title").first.text_content()
    page.locator(".box", has_text="shop.archive").last.click()
    page.get_by_role("heading", name="Around shop.archive").wait_for()
    assert page.locator(".box", has_text="shop.orders").count() == 0
    newcomer = server.login("application")
    with connect(server, newcomer) as connection:
        connection.session().send_batch(Queue("shop.archive"), range(500))
    page.locator(".box.sender", has_text=newcomer.user).wait_for()
    page.locator(".rate", has_text=re.compile(r"^[1-9][\d.,]*k?/s$")).first.wait_for()

    wide = {f"wide.reader{n}": {"subscribes_to": ["wide.>"], "bind": []} for n in range(150)}
    server.http.post("/api/v1/apply", content=json.dumps({"queues": wide})).raise_for_status()
    page.goto(f"{server.url}/map/?q=wide.news")
    assert_readable(page)
    assert page.locator(".box.more text").first.text_content() == "142 more"
    page.goto(f"{server.url}/map/")
    assert_readable(page)
    page.get_by_text("more destinations and subscriptions are not drawn").wait_for()


def test_a_sender_stays_with_the_destination_when_its_name_is_rebound(server):
    old, new, user = server.queue(bind=["jms/turning"]), server.queue(), server.login("application")

    def its():
        return {each[2:] for each in uses(server.api("GET", "asyncapi")) if each[0] == user.user}

    with connect(server, user) as connection:
        connection.session().send("jms/turning", "x")
    server.bind("jms/turning", "queue", new)
    assert wait_until(its) == {(old, None)}
