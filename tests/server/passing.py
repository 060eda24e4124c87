"""Passing messages through a server with the Python client."""

from contextlib import contextmanager

import waypost


@contextmanager
def session_on(server, factory="ConnectionFactory", ack="auto", **options):
    login = {"user": server.user, "password": server.password, **options}
    with waypost.InitialContext(server.url, **login) as names:
        found = names.lookup(factory)
    with found.connect() as connection:
        yield connection.session(ack=ack)


def round_trip(server, **options):
    """Create a queue, send to it and receive from it."""
    queue = waypost.Queue(server.queue())
    with session_on(server, **options) as session, session.consumer(queue) as consumer:
        session.send(queue, "hello")
        assert consumer.receive(timeout=20).body == "hello"


def bodies(server, queue):
    with session_on(server) as session:
        return [message.body for message in session.browse(waypost.Queue(queue))]


def log_in(http, login):
    """Fill in the console's form with an httpx client."""
    token = http.get("/login/").cookies["csrftoken"]
    form = {"username": login.user, "password": login.password, "csrfmiddlewaretoken": token}
    origin = {"Origin": str(http.base_url).rstrip("/")}
    assert http.post("/login/", data=form, headers=origin).status_code == 302
