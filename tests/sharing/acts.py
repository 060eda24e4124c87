"""What operators do, over REST."""

from tests.support.naming import unique


def rename(server, kind, name, new=None):
    return server.api("PATCH", f"{kind}s/{name}", {"name": new or unique("renamed")})["name"]


def subscriptions(server, name):
    """Those whose name starts so: the live one, and any that were set aside."""
    return [each for each in server.api("GET", "subscriptions") if each["name"].startswith(name)]


def latest_job(server, subject):
    return next(job for job in server.api("GET", "jobs") if job["subject"] == subject)


def refusal(server, method, path, body=None, login=None, **params):
    """The message of a call that must fail."""
    auth = (login or server.admin).auth
    response = server.http.request(method, f"/api/v1/{path}", json=body, params=params, auth=auth)
    assert response.is_client_error, response.text
    return response.json()["message"]


def numbered(count, start=0):
    return [str(number) for number in range(start, start + count)]
