"""Ways to use a running Waypost's console, and to fill it."""

import html
import json
import re

import waypost


def log_in(page, server, login=None):
    user, password = (login or server.admin).auth
    page.goto(f"{server.url}/login/")
    page.get_by_label("Username").fill(user)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("heading", name="Destinations", exact=True).wait_for()


def http_session(server, login=None):
    """An httpx client that is logged in to the console, and may post its forms."""
    client = server.client()
    user, password = (login or server.admin).auth
    token = re.search(r'csrfmiddlewaretoken" value="(\w+)"', client.get("/login/").text)[1]
    form = {"username": user, "password": password, "csrfmiddlewaretoken": token}
    assert client.post("/login/", data=form).status_code == 302
    client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
    return client


def address_of(session, name):
    """The path of a destination's page, as the box at the top finds it."""
    found = session.get("/go/", params={"q": name}).headers["location"]
    assert found.startswith("/destinations/"), found
    return found


def connect(server, login=None, **options):
    user, password = (login or server.admin).auth
    endpoint = f"tcp://127.0.0.1:{server.openwire_port}"
    return waypost.ConnectionFactory(endpoint, user=user, password=password).connect(**options)


def fill(server, queue, bodies, **options):
    """Send many messages quickly, in order."""
    with connect(server) as connection:
        session = connection.session(ack="transacted")
        for number, body in enumerate(bodies, 1):
            session.send(waypost.Queue(queue), body, **options)
            if number % 1000 == 0:
                session.commit()
        session.commit()


def status(server, name, **params):
    return server.api("GET", f"status/{name}", **params)


def browse(server, name, **params):
    return server.api("GET", f"browse/{name}", limit=1000, **params)["messages"]


def bodies(server, name, **params):
    """Every waiting message's body, through an export."""
    lines = server.http.get(f"/api/v1/export-messages/{name}", params=params).text.split("\n")
    return [json.loads(line)["body"] for line in lines if line]


def text_of(response):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def submit(admin, path, **fields):
    response = admin.post(path, data=fields)
    assert response.status_code == 302, text_of(response)
    return response.headers["location"]
