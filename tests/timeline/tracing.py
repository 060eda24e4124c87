"""Reading timelines over REST."""

from tests.support.waiting import wait_until


def trace(server, key, login=None):
    auth = (login or server.admin).auth
    answer = server.http.get("/api/v1/trace", params={"key": key}, auth=auth)
    assert answer.status_code == 200, answer.text
    return answer.json()


def events(steps):
    return " ".join(step["event"] for step in steps)


def steps_when(server, key, expected, login=None):
    """The steps, once their events are these."""
    found = []

    def has_come():
        found[:] = trace(server, key, login)["steps"]
        return events(found) == expected

    wait_until(has_come, 20, message=lambda: events(found), interval=0.05)
    return found


def ids(server, key, login=None):
    return list(dict.fromkeys(step["id"] for step in trace(server, key, login)["steps"]))
