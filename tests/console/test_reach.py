"""Before a name or a destination is changed, the console says whom that reaches."""

import re

import pytest

import waypost
from tests.console.driving import address_of, connect, submit, text_of
from tests.support.naming import unique
from tests.support.server import Login
from tests.support.waiting import wait_until


@pytest.fixture
def root(server):
    """`{root}/old/orders` holds the queue `{root}.orders`, and `{root}/inbox` links to that."""
    root = unique("r")
    server.queue(f"{root}.orders", bind=[f"{root}/old/orders"])
    server.bind(f"{root}/inbox", "link", f"{root}/old/orders")
    return root


def reach_of(response):
    return text_of(response).partition("What this reaches")[2]


def test_each_question_about_a_name_shows_its_links_and_users(server, admin, root):
    login = server.login("application")
    with connect(server, Login(login.user, login.password)) as connection:
        connection.session().consumer(waypost.Name(f"{root}/inbox"))
        wait_until(lambda: login.user in reach_of(admin.get(f"/names/unbind/?name={root}/old")))
        for question in (
            f"rename/?name={root}/old",
            f"unbind/?name={root}/old/orders",
            f"bind/?name={root}/old/orders&replace=on",
        ):
            shown = reach_of(admin.get(f"/names/{question}"))
            assert f"{root}/inbox leads to {root}/old/orders" in shown, question
            assert re.search(f"Connected now {login.user} at .* consumes {root}.orders", shown)

    # Nor can the question be skipped, by ticking "replace" on the plain form.
    form = {
        "name": f"{root}/old/orders",
        "type": "queue",
        "target": server.queue(),
        "replace": "on",
    }
    assert f"{root}/inbox" in reach_of(admin.post("/names/bind/", data=form))
    assert server.api("GET", f"lookup/{root}/inbox")["name"] == f"{root}.orders"


def test_each_question_about_a_destination_shows_what_depends_on_it(server, admin, root):
    sender = server.queue(forward_to=[{"name": f"{root}.orders"}])
    at = address_of(admin, f"{root}.orders")
    renaming = admin.post(f"{at}edit/", data={"name": f"{root}.new"})
    assert server.api("GET", f"lookup/{root}/inbox")["name"] == f"{root}.orders"
    for shown in map(reach_of, (renaming, admin.get(f"{at}delete/"))):
        assert f"Links {root}/inbox" in shown
        assert f"Routes {sender} forwards" in shown

    topic = server.topic()
    server.api("POST", f"receive/{topic}", subscription=f"{root}-ledger")
    assert f"{root}-ledger" in reach_of(admin.get(address_of(admin, topic) + "delete/"))


def test_a_diff_names_what_it_would_break(server, admin, root):
    file = f"queues: {{{root}.front: {{forward_to: {root}.ordres}}}}"
    assert f"{root}.ordres" in re.search(
        r"[^.]*\S* forwards .*?fail", text_of(admin.post("/definitions/", data={"text": file}))
    )[0]  # fmt: skip


def test_a_rename_is_one_entry_that_breaks_links_visibly_and_reverts_whole(server, admin, root):
    def is_marked_broken():
        return "broken" in text_of(admin.get(f"/names/?name={root}"))

    assert not is_marked_broken()
    submit(admin, f"/names/rename/?name={root}/old", name=f"{root}/old", to=f"{root}/new")
    assert is_marked_broken()
    history = admin.get(f"/names/?name={root}/new/orders")
    assert f"called {root}/old/orders renamed to {root}/new/orders" in text_of(history)
    revert = re.search(r"/names/revert/\d+/", history.text)[0]
    assert f"It will be called {root}/old again" in text_of(admin.get(revert))
    submit(admin, revert)
    assert server.api("GET", f"lookup/{root}/inbox")["name"] == f"{root}.orders"
    assert server.http.get(f"/api/v1/lookup/{root}/new").status_code == 404
    assert not is_marked_broken()


def test_a_names_page_lists_those_who_send_through_it_or_come_by_a_link(server, admin, root):
    page = f"/names/?name={root}/old/orders"
    assert f"Links {root}/inbox" in text_of(admin.get(page))
    sender, rest, seeker = (server.login("application") for _ in range(3))
    with connect(server, Login(sender.user, sender.password)) as connection:
        connection.session().send(waypost.Name(f"{root}/old/orders"), "no lookup")
    server.client(rest).post(f"/api/v1/send/{root}/old/orders")
    server.client(seeker).get(f"/api/v1/lookup/{root}/inbox")
    wait_until(
        lambda: all(each.user in admin.get(page).text for each in (sender, rest, seeker)),
        interval=0.2,
    )
    assert f"{seeker.user} at 127.0.0.1 as {root}/inbox" in text_of(admin.get(page))
