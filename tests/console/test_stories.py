"""What operators come to the console for, done in Chromium."""

import itertools
import re
import threading
import time
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import waypost
from messaging.store.shard import _SILENCE_SECONDS
from tests.console.driving import address_of, bodies, browse, connect, fill, log_in, status
from tests.support.naming import unique
from tests.support.waiting import wait_until


@pytest.fixture(scope="module", autouse=True)
def idle(browser, server, admin):
    """A page that is left alone while the other stories run."""
    page, queue, sockets = browser.new_page(), server.queue(), []
    log_in(page, server)
    page.goto(server.url + address_of(admin, queue))
    expect(page.locator("#pulse")).to_have_text("Live")
    page.on("websocket", lambda socket: sockets.append(socket))
    yield page, queue, sockets, time.monotonic()
    page.close()


def click(page, name):
    """The link or the button with this text."""
    role = page.get_by_role
    role("button", name=name, exact=True).or_(role("link", name=name, exact=True)).click()


def rows(page):
    return page.locator("main tbody tr")


def create_queue(page, name, bind):
    click(page, "New queue")
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Bind to").fill(bind)
    click(page, "Create")


def test_create_a_queue_watch_it_fill_browse_it_and_purge_it(console, server):
    queue = unique("orders")
    create_queue(console, queue, f"{queue}-jms/orders")
    expect(console.locator("#depth")).to_have_text("0")
    fill(server, queue, ["first", "second", "third"])
    expect(console.locator("#depth")).to_have_text("3")
    expect(rows(console)).to_contain_text(["first", "second", "third"])

    console.goto(f"{server.url}/?q={queue}")
    depth = rows(console).locator("td").nth(1)
    expect(depth).to_have_text("3")
    fill(server, queue, [{"id": 7}], properties={"weight": 1.5})
    expect(depth).to_have_text("4")

    click(console, queue)
    click(console, '{"id": 7}')
    expect(console.locator("#content")).to_have_text('{ "id": 7 }')
    expect(rows(console)).to_contain_text([re.compile(r"weight\s*double\s*1.5")])
    click(console, "Hex")
    expect(console.locator("#content")).to_contain_text("81 a2 69 64 07")
    assert [each["deliveries"] for each in browse(server, queue, kind="queue")] == [0] * 4

    click(console, queue)
    click(console, "Purge")
    expect(console.get_by_role("button", name="Purge 4 messages")).to_be_visible()
    fill(server, queue, ["sent after the question"])
    click(console, "Purge 4 messages")
    expect(console.locator("#depth")).to_have_text("1")
    assert bodies(server, queue, kind="queue") == ["sent after the question"]


def test_find_one_order_among_100_000(console, visit, server):
    queue = server.queue()
    fill(server, queue, (f"order {number:06}" for number in range(100_000)))
    visit(queue)
    click(console, "Last")
    expect(rows(console).last).to_contain_text("order 099999")

    # Each step of the search is held back, so that its progress can be read, and cancelled.
    steps = []
    console.route("**/search/*", lambda route: steps.append(route))
    console.get_by_label("Search for").fill("order 098765")
    click(console, "Search")
    expect(console.locator(".steps")).to_contain_text("Searched 0 of 100,000")
    click(console, "Cancel")
    steps.pop().continue_()
    expect(console.locator(".steps")).to_contain_text(
        re.compile(r"Searched [1-9][\d,]+ of 100,000")
    )
    assert steps == []
    console.unroute("**/search/*")
    if console.locator(".step").count():  # A fast machine has finished in that one step.
        click(console, "Continue")
    expect(console.locator(".steps")).to_contain_text("Searched 100,000 of 100,000: 1 match")
    expect(rows(console)).to_contain_text(["order 098765"])

    console.keyboard.press("/")
    console.keyboard.type(browse(server, queue, position=99_500)[0]["id"] + "\n")
    console.get_by_role("link", name="waiting").click()
    expect(console.locator("#content")).to_have_text("order 099500")
    server.api("POST", f"purge/{queue}", for_good=True)


def test_diagnose_a_stuck_queue_and_free_it(console, visit, server):
    queue, app = server.queue(), server.login("application")
    fill(server, queue, ["one", "two", "three"])
    visit(queue)
    sentence = console.locator("#diagnosis")
    expect(sentence).to_have_text("No consumer is connected, and 3 messages are waiting.")
    with connect(server, app) as connection:
        consumer = connection.session(ack="client").consumer(waypost.Queue(queue), prefetch=0)
        held = consumer.receive(timeout=20)
        expect(sentence).to_contain_text(re.compile(f"Prefetch is full.* by {app.user} at 127"))
        click(console, "In flight 1")
        expect(rows(console)).to_contain_text([app.user])
        rows(console).get_by_role("button", name="Release").click()
        expect(console.get_by_text("Released 1 message")).to_be_visible()
        with pytest.raises(waypost.IllegalState):
            held.acknowledge()

        click(console, "Pause")
        expect(sentence).to_contain_text("It is paused")
        (before,) = status(server, queue)["readers"]
        click(console, "Consumers")
        click(console, "Close")
        click(console, "Close")
        wait_until(lambda: before not in status(server, queue)["readers"])
    assert bodies(server, queue) == ["one", "two", "three"]


def test_retry_one_causes_dead_letters(console, visit, server):
    queue = server.queue()
    reasons = {"a": "No customer 17", "b": "Timeout", "c": "No customer 4711"}
    fill(server, queue, reasons)
    with connect(server) as connection:
        consumer = connection.session(ack="individual").consumer(waypost.Queue(queue))
        for reason in reasons.values():
            consumer.receive(timeout=20).reject(reason)
    visit(queue)
    click(console, "Dead 3")
    expect(rows(console)).to_contain_text([re.compile(r"2\s+No customer #"), "Timeout"])
    rows(console).first.get_by_role("link", name="Retry").click()
    click(console, "Retry 2 messages")
    expect(console.get_by_text("Retried 2 messages")).to_be_visible()
    assert (bodies(server, queue), bodies(server, f"DLQ.{queue}")) == (["a", "c"], ["b"])


def test_purge_and_undo_and_delete_by_keyboard(console, visit, server):
    queue, texts = server.queue(), [f"m{number}" for number in range(30)]
    fill(server, queue, texts)
    visit(queue)
    click(console, "Purge")
    click(console, "Purge 30 messages")
    expect(console.get_by_text("The chance to undo ends in 14 min")).to_be_visible()
    assert bodies(server, queue) == []
    click(console, "Undo")
    expect(console.locator("#depth")).to_have_text("30")
    assert bodies(server, queue) == texts

    console.wait_for_load_state()
    console.keyboard.type("jxjjx")
    expect(console.get_by_text("2 ticked")).to_be_visible()
    click(console, "Delete")
    click(console, "Delete 2 messages")
    expect(console.locator("#depth")).to_have_text("28")
    assert bodies(server, queue) == ["m1", *texts[3:]]


def test_watch_a_long_move_and_cancel_it(console, visit, server):
    source, target = server.queue(), server.queue(max_depth=1500)
    fill(server, source, ["order"] * 3000)
    visit(source)
    click(console, "Move")
    console.get_by_label("To", exact=True).fill(target)
    click(console, "Move 3,000 messages")
    expect(console.locator("#summary")).to_contain_text("Moved 1,000 messages")
    expect(console.get_by_role("progressbar")).to_have_attribute("max", "3000")
    click(console, "Cancel")
    expect(console.get_by_text("cancelling")).to_be_visible()
    server.api("PATCH", f"queues/{target}", {"max_depth": 0})
    expect(console.get_by_text("cancelled")).to_be_visible()
    assert [status(server, queue)["depth"] for queue in (source, target)] == [1000, 2000]


def test_swap_a_binding_under_load(console, server):
    name = unique("orders")
    old, new = server.queue(bind=[name]), server.queue(bind=[])
    sent, received, stop = [], [], threading.Event()

    def produce(session):
        for number in itertools.takewhile(lambda _: not stop.wait(0.002), range(100_000)):
            session.send(waypost.Name(name), str(number))
            sent.append(str(number))

    def count(queue):
        return status(server, queue, kind="queue")["sent"]

    with connect(server) as connection:
        connection.session().consumer(waypost.Name(name)).listen(lambda m: received.append(m.body))
        producer = threading.Thread(target=produce, args=[connection.session()])
        producer.start()
        try:
            console.goto(f"{server.url}/names/?name={name}")
            click(console, "Rebind")
            console.get_by_label("Target").fill(new)
            click(console, "Rebind")
            expect(rows(console).first).to_contain_text(
                re.compile(rf"admin\s+queue {old}\s+queue {new}")
            )
            wait_until(lambda: count(new) > 20)
            first_stint = count(old)
            rows(console).first.get_by_role("link", name="Revert").click()
            click(console, "Revert")
            wait_until(lambda: count(old) > first_stint + 20)
        finally:
            stop.set()
            producer.join()
        wait_until(lambda: len(received) >= len(sent))
    assert first_stint > 0
    assert received == sent


def test_a_viewer_is_refused_every_change_and_every_body(page, server, admin):
    queue = server.queue()
    fill(server, queue, ["top secret"], properties={"pin": "top secret"})
    at, ticket = address_of(admin, queue), browse(server, queue)[0]["ticket"]
    log_in(page, server, server.login("viewer"))
    expect(page.get_by_role("link", name="New queue")).to_have_count(0)
    page.goto(server.url + at)
    expect(page.locator("#depth")).to_have_text("1")
    expect(page.get_by_text("Messages are hidden")).to_be_visible()
    expect(page.locator("main .button")).to_have_text(["Map"])

    token = page.locator("#act [name=csrfmiddlewaretoken]").input_value()
    message = f"{at}messages/{ticket}/"
    changes = [
        f"{at}{verb}/" for verb in ("edit", "delete", "pause", "resume", "send", "act", "import")
    ]
    changes += [
        f"{message}resend/",
        "/queues/new/",
        "/topics/new/",
        "/factories/new/",
        "/users/new/",
    ]
    changes += [f"/names/{verb}/?name={queue}" for verb in ("bind", "rename", "unbind")]
    changes += ["/definitions/", "/users/1/edit/", "/users/1/token/", "/groups/1/grant/"]
    for path in changes:
        form = {"csrfmiddlewaretoken": token, "name": unique("x"), "body": "x", "force": "on"}
        refused = page.request.post(server.url + path, form=form)
        assert (path, refused.status, "Not allowed" in refused.text()) == (path, 403, True)
    for path in (
        message,
        f"{message}body/",
        f"{message}body/?download",
        f"{at}export/",
        f"{at}search/?q=top",
    ):
        refused = page.request.get(server.url + path)
        assert (path, refused.status, "top secret" in refused.text()) == (path, 403, False)
    page.goto(f"{server.url}/go/?q={browse(server, queue)[0]['id']}")
    expect(page.get_by_text("No message has this id")).to_be_visible()
    assert bodies(server, queue) == ["top secret"]


def test_message_content_stays_text(console, visit, server):
    attack = '</pre></a><img src=x onerror="alert(1)"><script>alert(1)</script>'
    topic, queue = server.topic(), server.queue()
    options = {"properties": {"p": attack}, "correlation_id": attack, "type": attack}
    fill(server, queue, [attack], **options)
    response = visit(queue)
    assert "script-src 'self';" in response.headers["content-security-policy"]
    click(console, attack)
    expect(console.locator("#content")).to_have_text(attack)
    expect(console.locator("main img, main script")).to_have_count(0)

    visit(topic, "tail/")
    expect(console.locator("#pulse")).to_have_text("Live")
    with connect(server) as connection:
        connection.session().send(waypost.Topic(topic), attack, **options)
    expect(rows(console)).to_contain_text([attack])
    expect(console.locator("main img, main script")).to_have_count(0)
    console.goto(server.url)
    wait_until(lambda: status(server, topic)["consumers"] == 0)  # A closed page costs nothing.


def test_edit_and_resend_keeps_what_is_left_alone(console, visit, server):
    queue = server.queue()
    properties = {"small": waypost.Short(7), "real": waypost.Float(1.1), "fix": "me"}
    fill(server, queue, ["\none\r\ntwo\nthree\r"], properties=properties, type=" a\nb ", ttl=3600)
    (before,) = browse(server, queue)
    visit(queue, f"messages/{before['ticket']}/resend/")
    for label, old, new in (("Body", "two", "2"), ("Properties", '"me"', '"done"')):
        console.get_by_label(label).fill(
            console.get_by_label(label).input_value().replace(old, new)
        )
    click(console, "Resend")
    expect(console.get_by_text("Sent the edited copy")).to_be_visible()
    (after,) = browse(server, queue)
    changed = {key for key in before if before[key] != after[key]}
    assert changed == {"id", "ticket", "timestamp_ms", "body", "properties"}
    assert after["body"] == "\none\r\n2\nthree\r"
    assert after["properties"] == before["properties"] | {"fix": "done"}


def test_a_long_and_odd_name_works(console, server):
    name = f'{unique("q")} a.b a:b a+b #%2F {{x}} заказы <i>&"'.ljust(150, "n")
    bound = f"{unique('jms')}/{name}"
    create_queue(console, name, bound)
    click(console, "Send a message")
    console.get_by_label("Body", exact=True).fill("from the console")
    click(console, "Send")
    expect(console.locator("#depth")).to_have_text("1")
    assert server.http.post(f"/api/v1/send/{quote(bound)}", content="over REST").status_code == 201
    expect(console.locator("#depth")).to_have_text("2")
    assert bodies(server, quote(bound)) == ["from the console", "over REST"]
    click(console, bound)
    click(console, name)
    click(console, "Purge")
    click(console, "Purge 2 messages")
    expect(console.locator("#depth")).to_have_text("0")


def test_an_idle_page_is_still_live_and_ends_with_its_login(idle, server):
    page, queue, sockets, since = idle
    time.sleep(max(since + _SILENCE_SECONDS + 1 - time.monotonic(), 0))  # The idling is the test.
    fill(server, queue, ["after the silence"])
    expect(page.locator("#depth")).to_have_text("1")
    assert sockets == []  # It has not had to reconnect.

    token = page.locator("#act [name=csrfmiddlewaretoken]").input_value()
    page.request.post(f"{server.url}/logout/", form={"csrfmiddlewaretoken": token})
    expect(page.get_by_role("button", name="Log in")).to_be_visible()
