"""What every form keeps to: it undoes nobody's change, acts once, and loses nothing typed."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.console import axe
from tests.console.driving import address_of, bodies, fill, http_session, log_in, submit, text_of
from tests.support.naming import unique
from tests.support.server import Login


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def page_of(admin, listing, name):
    """The path of a user's or a factory's page, from the list of them."""
    for number in itertools.count(1):
        listed = admin.get(listing, params={"page": number}).text
        if found := re.search(rf'href="(/\w+/\d+/)">(<[^>]*>)*{name}<', listed):
            return found[1]
        assert f"page={number + 1}" in listed, f"{name} is not in {listing}"


def open_in_admin(page, server, model, name):
    page.goto(f"{server.url}/admin/{model}/?q={name}")
    page.locator("#result_list").get_by_role("link", name=name, exact=True).click()


@pytest.mark.parametrize("site", ["console", "admin"])
def test_a_stale_form_saves_only_what_was_changed_in_it(server, console, visit, admin, site):
    queue, factory, user = server.queue(), server.factory(), server.login().user
    for resource, model, name, theirs, field, mine in [
        ("queues", "registry/queue", queue, {"paused": True}, "description", "Mine"),
        ("factories", "registry/connectionfactory", factory, {"prefetch": 7}, "description", "My"),
        ("users", "auth/user", user, {"is_active": False}, "username", f"{user}-2"),
    ]:  # fmt: skip
        if site == "admin":
            open_in_admin(console, server, model, name)
        elif resource == "queues":
            visit(name, "edit/")
        else:
            listing = "/access/" if resource == "users" else "/factories/"
            console.goto(f"{server.url}{page_of(admin, listing, name)}edit/")
        server.api("PATCH", f"{resource}/{name}", theirs)
        console.locator(f"[name={field}]").fill(mine)
        with console.expect_navigation():
            press(console, "Save")
        saved = server.api("GET", f"{resource}/{mine if field == 'username' else name}")
        assert (theirs | {field: mine}).items() <= saved.items()


def test_a_real_conflict_is_shown_and_can_be_overruled(server, console, visit):
    visit(queue := server.queue(), "edit/")
    server.api("PATCH", f"queues/{queue}", {"description": "Theirs"})
    console.get_by_label("Description").fill("Mine")
    press(console, "Save")
    expect(console.get_by_text("Someone has changed this to “Theirs”")).to_be_visible()
    assert axe.serious_faults(console) == []
    assert server.api("GET", f"queues/{queue}")["description"] == "Theirs"
    press(console, "Save")
    expect(console.get_by_text("is saved")).to_be_visible()
    assert server.api("GET", f"queues/{queue}")["description"] == "Mine"


def test_a_form_that_is_sent_again_acts_once(server, admin):
    source, target = server.queue(), server.queue()
    at = address_of(admin, source)

    def send_at_once(path, **fields):
        fields["once"] = re.search(r'name="once" value="([^"]+)"', admin.get(path).text)[1]
        with ThreadPoolExecutor(4) as threads:
            return set(threads.map(lambda _: submit(admin, path, **fields), range(4)))

    assert send_at_once(f"{at}send/", body_type="text", body="one") == {at}
    send_at_once(f"{at}act/?action=copy", to=target)
    assert bodies(server, source) == bodies(server, target) == ["one"]


def test_a_double_click_and_a_reload_make_one_token(server, page):
    log_in(page, server, server.login("viewer"))
    page.get_by_role("link", name="Your page").click()
    page.get_by_role("link", name="New token").click()
    page.get_by_label("Label").fill("script")
    page.get_by_role("button", name="Create").dblclick()
    secret = page.locator("#secret").inner_text()
    assert axe.serious_faults(page) == []
    page.reload()
    expect(page.get_by_text("was not done again")).to_be_visible()
    tokens = server.client(Login("token", secret)).get("/api/v1/tokens").json()
    assert sorted(each["label"] for each in tokens) == ["script", "test"]


def test_everyone_changes_their_password_with_the_old_one(server):
    login, new = server.login(), unique("password")
    session = http_session(server, login)
    form = {"old_password": "a guess", "password": new, "again": new}
    assert "not your present password" in text_of(session.post("/password/", data=form))
    own = submit(session, "/password/", **form | {"old_password": login.password})
    assert session.get(own).status_code == 200
    passwords = [server.client(Login(login.user, each)) for each in (login.password, new)]
    assert [each.get("/api/v1/whoami").status_code for each in passwords] == [401, 200]


def test_an_operator_needs_their_old_password_too(server, admin):
    login = server.login("operator")
    own = page_of(admin, "/access/", login.user)
    form = {"new_password": unique("password"), "is_active": "on"}
    answer = http_session(server, login).post(f"{own}edit/", data=form)
    assert "with the old one" in text_of(answer)


def test_a_second_create_after_a_short_password_makes_no_user(server, console):
    console.goto(f"{server.url}/users/new/")
    expect(console.get_by_text("A role that is ticked here holds on every name")).to_be_visible()
    console.get_by_label("Username").fill(name := unique("u"))
    console.get_by_label("Password", exact=True).fill("short")
    for _ in range(2):
        with console.expect_navigation():
            press(console, "Create")
        expect(console.get_by_text("too short")).to_be_visible()
    assert server.http.get(f"/api/v1/users/{name}").status_code == 404


def test_what_was_typed_outlasts_an_ended_session(server, console, visit):
    visit(queue := server.queue(), "send/")
    console.get_by_label("Body", exact=True).fill("typed with care")
    console.context.clear_cookies(name="waypost_session")
    press(console, "Send")
    console.get_by_label("Username").fill(server.user)
    console.get_by_label("Password").fill(server.password)
    press(console, "Log in")
    expect(console.get_by_text("Your session had ended, so this was not sent")).to_be_visible()
    press(console, "Send")
    expect(console.get_by_text("Sent ID:")).to_be_visible()
    assert bodies(server, queue) == ["typed with care"]


def test_a_refusal_keeps_what_was_typed(server, admin):
    taken, name = server.queue(), unique("q")
    form = {"name": name, "bind": taken, "description": "typed with care"}
    answer = admin.post("/admin/registry/queue/add/", data=form)
    assert "already bound" in text_of(answer)
    assert "typed with care" in answer.text
    assert server.http.get(f"/api/v1/queues/{name}").status_code == 404

    file = "queues:\n  typed.with.care: {max_dept: 1}"
    for given in ({"data": {"text": file}}, {"files": {"file": ("a.yaml", file)}}):
        assert (
            "typed.with.care: {max_dept: 1}</textarea>" in admin.post("/definitions/", **given).text
        )


def test_an_action_leads_back_to_its_tab(server, console, visit):
    queue = server.queue()
    fill(server, queue, "ab", delay=3600)
    visit(queue, "?state=delayed")
    tab = console.url
    press(console, "Pause")
    expect(console.get_by_role("button", name="Resume")).to_be_visible()
    assert console.url == tab
    press(console, "Delete")
    press(console, "Delete 2 messages")
    expect(console.get_by_role("button", name="Undo")).to_be_visible()
    assert console.url == tab


def test_the_api_and_admin_are_linked_for_those_who_may_use_them(server, admin):
    for session, expected in (
        (admin, ["REST API", "Django admin"]),
        (http_session(server, server.login("viewer")), ["REST API"]),
    ):
        links = re.findall(r'href="([^"]+)">.*?(REST API|Django admin)</a>', session.get("/").text)
        assert [label for _, label in links] == expected
        assert all(session.get(path).status_code == 200 for path, _ in links)


def test_wrong_input_is_refused_in_plain_words(server, admin):
    queue, user = server.queue(), page_of(admin, "/access/", server.login().user)
    fill(server, queue, ["kept"])
    at = address_of(admin, queue)
    for path, form, words in [
        ("/factories/new/", {"name": unique(), "openwire_url": "not a url"}, "Give a URL"),
        (f"{user}grant/", {"pattern": "teama*", "role": "viewer"}, "only part"),
        (f"{at}act/?action=move", {"to": queue}, "Name another target"),
        (f"{at}edit/", {"forward_to": "queue://a.typo"}, "There is no queue://a.typo"),
        (
            f"{at}send/",
            {"body_type": "text", "properties": "{region: 'eu'}"},
            "goes wrong at “region: 'eu'}” on line 1. Text goes in double quotes",
        ),
    ]:
        answer = admin.post(path, data=form)
        assert (answer.status_code, words in text_of(answer)) == (400, True), text_of(answer)
    assert bodies(server, queue) == ["kept"]


def test_an_emptied_number_in_admin_is_a_field_error(server, console):
    open_in_admin(console, server, "registry/connectionfactory", name := server.factory(prefetch=7))
    console.locator("[name=prefetch]").fill("")
    press(console, "Save")
    expect(console.locator(".field-prefetch .errorlist")).to_be_visible()
    assert server.api("GET", f"factories/{name}")["prefetch"] == 7


def test_nothing_is_offered_that_would_be_refused(server, admin):
    queue = server.queue()
    fill(server, queue, ["one"])
    session = http_session(server, server.login(grants={queue: ["browse", "repair"]}))
    at = address_of(admin, queue)
    listing = session.get(at).text
    message = session.get(re.search(r'href="([^"]*/messages/[^"]*)"', listing)[1]).text
    links = set(re.findall(r'href="(/[^"#]*)"', listing + message))
    links |= {f"{at}act/?action={a}" for a in re.findall(r'name="action" value="(\w+)"', listing)}
    assert f"{at}act/?action=delete" in links
    refused = [path for path in links if session.get(path.replace("&amp;", "&")).is_client_error]
    assert refused == []
    assert not re.search(r"Move|Copy to|resend|/health/", listing + message)
