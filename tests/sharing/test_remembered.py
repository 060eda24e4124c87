"""A node remembers logins, names and routes for speed. A change must reach the very next call."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.sharing.acts import latest_job, rename
from tests.support.clients import drain
from tests.support.naming import unique
from waypost import Queue


@pytest.fixture
def name():
    return unique("jms/n")


@pytest.fixture
def queue(server, name):
    return server.queue(bind=[name])


@pytest.fixture
def login(server, name, queue):
    return server.login(grants={name: ["lookup"], queue: ["send"]})


@pytest.fixture
def call(server, name, login):
    """The statuses of a lookup and of a send. Both have succeeded once already."""
    with closing(server.client(login)) as http:

        def both(body="refused"):
            found = http.get(f"/api/v1/lookup/{name}")
            return found.status_code, http.post(f"/api/v1/send/{name}", json=body).status_code

        assert both("first") == (200, 201)
        yield both


def test_a_rebind_gives_no_right_on_the_new_queue(server, session, name, queue, call):
    other = server.queue()
    server.bind(name, "queue", other)
    assert call() == (200, 403)
    server.bind(name, "queue", queue)
    assert call("second") == (200, 201)
    assert drain(session.consumer(Queue(queue))) == ["first", "second"]
    assert drain(session.consumer(Queue(other))) == []


def test_a_rename_takes_a_queue_out_of_a_grants_reach(server, session, queue, call):
    renamed = rename(server, "queue", queue)
    assert call() == (200, 403)
    assert drain(session.consumer(Queue(renamed))) == ["first"]


def test_a_deleted_queue_takes_nothing_until_that_is_undone(server, session, queue, call):
    server.api("DELETE", f"queues/{queue}", force=True)
    assert call() == (404, 404)
    server.api("POST", f"jobs/{latest_job(server, queue)['id']}/undo")
    assert call("second") == (200, 201)
    assert drain(session.consumer(Queue(queue))) == ["first", "second"]


def test_a_grant_ends_at_once(server, login, call):
    for grant in server.api("GET", "grants"):
        if grant["user"] == login.user:
            server.api("DELETE", f"grants/{grant['id']}")
    assert call() == (403, 403)


@pytest.mark.parametrize("change", [{"password": "another password 1"}, {"is_active": False}])
def test_a_login_ends_at_once(server, login, call, change):
    server.api("PATCH", f"users/{login.user}", change)
    assert call() == (401, 401)


def test_one_users_route_is_not_anothers(server, name, call):
    with closing(server.client(server.login(grants={name: ["lookup"]}))) as http:
        assert http.post(f"/api/v1/send/{name}", json="refused").status_code == 403


def test_sends_during_rebinds_each_arrive_once(server, session, name, queue):
    other, sent = server.queue(), [str(number) for number in range(300)]
    with ThreadPoolExecutor(4) as pool:
        sends = [pool.submit(server.api, "POST", f"send/{name}", body) for body in sent]
        for turn in range(10):
            server.bind(name, "queue", (other, queue)[turn % 2])
        for send in sends:
            send.result()
    arrived = [body for each in (queue, other) for body in drain(session.consumer(Queue(each)))]
    assert sorted(arrived, key=int) == sent
